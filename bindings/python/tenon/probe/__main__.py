"""Makes small models, asks a vendor's tool about each, and prints where a target disagrees.

The status is 1 if tenon promised a model that the tool does not take.
"""

import argparse
import sys
from contextlib import closing
from pathlib import Path

import numpy as np

from .. import TenonError
from .drawing import OPERATORS, draw
from .notation import build
from .record import Record
from .scoring import Case, Score, score, score_conversions
from .tool import BUILT_IN, BrokenAdapter, Tool


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tenon.probe", description=__doc__)
    add = parser.add_argument
    add("target", help="a built-in target or a file, perhaps with variants")
    add("--adapter", help=f"a Python file that asks the tool, or one of {', '.join(BUILT_IN)}")
    add("--python", default=sys.executable, help="the Python that has the tool")
    add("--seed", type=int, default=0)
    add("--count", type=int, default=300, help="how many probes to draw")
    add("--ops", type=words, default=OPERATORS, help="draw only these, such as Conv,Pad")
    add("--opsets", type=words, default=words("13 17 17 17 17 18 20 21 23"), help="to draw from")
    add("--probe", action="append", default=[], help="one of your own, in place of drawn ones")
    add("--folders", nargs="+", type=Path, default=[], help="each with model.onnx and inputs.npz")
    add("--replay", type=Path, help="a record: its verdicts, or with --adapter its probes")
    add("--record", type=Path, help="write the tool's verdicts to this file")
    add("--convert", action="store_true", help="also ask about what `tenon convert` makes of each")
    add("--cache", type=Path, help="a folder that remembers the tool's answers")
    add("--timeout", type=int, default=120, help="seconds after which the tool has refused")
    args = parser.parse_args(arguments)
    if not args.adapter and (not args.replay or args.convert or args.record or args.probe):
        parser.error("give --adapter to ask a tool, or only --replay to use its recorded verdicts")
    if args.folders and (args.record or not args.adapter):
        parser.error("a record holds only probes, so --folders needs --adapter and no --record")
    return args


def probe_case(probe: str, objection: str = "") -> Case:
    model = build(probe)
    return Case(" ".join(probe.split()), model.proto.SerializeToString(), model.inputs, objection)


def folder_case(folder: Path) -> Case:
    with np.load(folder / "inputs.npz") as inputs:
        return Case(folder.name, (folder / "model.onnx").read_bytes(), dict(inputs))


def gather(args: argparse.Namespace) -> list[Case]:
    recorded = Record.read(args.replay).objections if args.replay else {}
    cases = [probe_case(*each) for each in (recorded | dict.fromkeys(args.probe, "")).items()]
    cases += map(folder_case, args.folders)
    opsets = [int(opset) for opset in args.opsets]
    return cases or [probe_case(each) for each in draw(args.seed, args.count, args.ops, opsets)]


def ask(args: argparse.Namespace) -> tuple[str, Score]:
    score([probe_case("Relu(x(1))")], args.target)  # a mistake in the target shows before the wait
    with closing(Tool(args.adapter, args.target, args.python, args.timeout, args.cache)) as tool:
        cases = gather(args)
        for case in cases:
            case.objection = tool.objection(case.model, case.inputs)
        if args.record:
            objections = {case.name: case.objection for case in cases}
            Record(args.target, tool.name, objections).write(args.record)
        result = score(cases, args.target)
        if args.convert:
            score_conversions(cases, args.target, tool, result)
        return tool.name, result


def main(arguments: list[str] | None = None) -> int:
    args = parse(arguments)
    try:
        if args.adapter:
            tool, result = ask(args)
        else:
            tool, result = Record.read(args.replay).tool, score(gather(args), args.target)
    except (BrokenAdapter, OSError, TenonError, ValueError) as error:
        print(f"tenon.probe: {error}", file=sys.stderr)
        return 2
    for kind, lines in (
        ("too strict", result.too_strict),
        ("not fitted", result.unfitted),
        ("false promise", result.false_promises),
        ("false promise, converted", result.false_conversions),
    ):
        for line in sorted(lines, key=lambda line: line.lstrip("0123456789: ")):
            print(f"{kind}: {line}")
    promises = len(result.false_promises) + len(result.false_conversions)
    after = "" if result.whole_converted is None else f", {result.whole_converted} converted"
    print(
        f"{args.target} against {tool}, {result.count} models: {result.agreed} agree, "
        f"{promises} false promises; whole: {result.whole} as written{after}"
    )
    return int(promises > 0)


if __name__ == "__main__":
    sys.exit(main())

"""Time tenon beside ONNX Runtime and OpenVINO, and write the figures of docs/performance.md.

Run it on an idle machine. With case names, it only prints their tables.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import report
from cases import CASES, MAIN, QUANTIZED, Array, Case
from peers import ONNX_RUNTIME, ONNX_RUNTIME_EXACT, OPENVINO, Peer, milliseconds
from results import TENON, TENON_FLOAT, Measurement, Results

from quantize import quantized_model

HERE = Path(__file__).resolve().parent
THREADS = (1, 2)
# A shared host changes its pace within seconds, so rounds are many and short.
ROUNDS = 9
ROUND_MS = 100
START_ROUNDS = 5

# The largest error over the largest magnitude. In 8 bits, one different rounding grows from layer
# to layer, so two right runtimes differ by about as much as each does from float32.
FLOAT_TOLERANCE = 1e-3
QUANTIZED_TOLERANCE = 0.15


def call(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


class Tenon:
    """Has the methods of `Peer`, over the command line."""

    def __init__(self, program: Path, package: Path, inputs: Path, threads: int) -> None:
        self.program, self.package = program, package
        self.arguments = (package, "-i", inputs, "--threads", threads)
        self.result = package.with_suffix(".npz")
        self.timing: dict[str, Any] = {}

    def output(self) -> Array:
        self.start_ms()
        return np.load(self.result)["output"]

    def latency_ms(self, runs: int) -> float:
        self.timing = json.loads(
            call(self.program, "bench", *self.arguments, "--runs", runs, "--json")
        )
        return self.timing["median_ms"]

    def memory_mb(self) -> float:
        return self.timing["peak_rss_mb"]

    def start_ms(self) -> float:
        return milliseconds(lambda: call(self.program, "run", *self.arguments, "-o", self.result))


def relative_error(got: Array, want: Array) -> float:
    return (
        float(np.abs(got - want).max() / np.abs(want).max()) if got.shape == want.shape else np.inf
    )


def measure(
    case: Case, threads: int, own: Mapping[str, Tenon], peers: Mapping[str, Peer], tolerance: float
) -> Measurement:
    """The first peer gives the right answer. Engines take turns, and it goes just before tenon."""
    engines: dict[str, Tenon | Peer] = {**dict(reversed(list(peers.items()))), **own}
    want, *_ = [peer.output() for peer in peers.values()]
    error = relative_error(own[TENON].output(), want)
    if not error <= tolerance:
        sys.exit(f"{case.name}: tenon's result is wrong, with a relative error of {error:.1e}")

    runs = max(2, round(ROUND_MS / next(iter(peers.values())).latency_ms(1)))
    rounds: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(ROUNDS):
        for name, engine in engines.items():
            rounds[name].append(engine.latency_ms(runs))
    memory = {name: engine.memory_mb() for name, engine in engines.items()}
    sizes = {name: engine.package.stat().st_size / 1e6 for name, engine in own.items()}
    found = Measurement(
        case.name, threads, own[TENON].timing["operations"], error, rounds, memory, sizes
    )

    if case in MAIN and threads == THREADS[-1] and OPENVINO in peers:
        for _ in range(START_ROUNDS):
            for name, engine in engines.items():
                found.starts_ms.setdefault(name, []).append(engine.start_ms())
    return found


@contextmanager
def one_core() -> Iterator[None]:
    """Keeps new processes on the same core, since a shared host slows each core at other times."""
    if sys.platform == "linux":
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {max(cores)})
    yield
    if sys.platform == "linux":
        os.sched_setaffinity(0, cores)


def measure_case(args: argparse.Namespace, case: Case, quantized: bool) -> list[Measurement]:
    print(f"timing {case.name}{' in 8 bits' if quantized else ''}", file=sys.stderr)
    inputs, models = case.inputs(args.folder), {TENON: case.model(args.folder)}
    names, tolerance = (ONNX_RUNTIME, OPENVINO), FLOAT_TOLERANCE
    if quantized:
        models = {TENON: quantized_model(case, args.folder), TENON_FLOAT: models[TENON]}
        names, tolerance = (ONNX_RUNTIME_EXACT, ONNX_RUNTIME), QUANTIZED_TOLERANCE

    found = []
    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        packages = {name: Path(scratch, f"{model.stem}.tenon") for name, model in models.items()}
        for name, model in models.items():
            call(args.tenon, "package", model, "-o", packages[name])
        for threads in THREADS:
            own = {
                name: Tenon(args.tenon, path, inputs, threads) for name, path in packages.items()
            }
            with one_core() if threads == 1 else nullcontext():
                peers = {name: Peer(name, models[TENON], inputs, threads) for name in names}
                found.append(measure(case, threads, own, peers, tolerance))
                for peer in peers.values():
                    peer.close()
    return found


def peak_gflops(folder: Path) -> float:
    program = folder / "peak"
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    call(
        os.environ.get("CC", "cc"),
        "-O2",
        native,
        "-ffp-contract=fast",
        HERE / "peak.c",
        "-o",
        program,
    )
    return float(call(program))


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    name = fields.get("model name", platform.machine())
    family = (
        f" (family {fields['cpu family']}, model {fields['model']})"
        if "cpu family" in fields
        else ""
    )
    return f"{name}{family}, {os.cpu_count()} cores, {platform.system()}"


def describe_versions(program: Path) -> str:
    packages = {ONNX_RUNTIME: "onnxruntime", OPENVINO: "openvino"}
    peers = [f"{name} {metadata.version(package)}" for name, package in packages.items()]
    return ", ".join([call(program, "--version").splitlines()[0], *peers])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(case.name for case in CASES)}")
    parser.add_argument("--tenon", type=Path, default=HERE.parent / "build/tenon")
    parser.add_argument(
        "--folder", type=Path, default=HERE.parent / "build/bench", help="keeps the exports"
    )
    parser.add_argument("--docs", type=Path, default=HERE.parent / "docs")
    args = parser.parse_args()
    cases = [case for case in CASES if case.name in args.cases or not args.cases]
    if unknown := set(args.cases) - {case.name for case in cases}:
        parser.error(f"there is no case {min(unknown)}")
    if missing := [case.name for case in cases if not case.inputs(args.folder).exists()]:
        subprocess.run([sys.executable, HERE / "export.py", args.folder, *missing], check=True)

    results = Results(describe_machine(), describe_versions(args.tenon), peak_gflops(args.folder))
    for case in cases:
        group = results.main if case in MAIN else results.variants
        group += measure_case(args, case, quantized=False)
        if case in QUANTIZED:
            results.quantized += measure_case(args, case, quantized=True)
        # One reading may fall in a slow spell, which would flatter every share of the peak.
        results.peak_gflops = max(results.peak_gflops, peak_gflops(args.folder))

    print(report.figures(results))
    if not args.cases:
        report.update_docs(results, args.docs)


if __name__ == "__main__":
    main()

"""Writes targets/onnxruntime.yaml from the wheels of each release: their kernels, and the newest
opset and IR version that each loads.

Usage: write_onnxruntime_target.py PYTHON...    oldest first; each has one release installed
"""

import json
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import onnx
from onnx import defs, helper

HEAD = """\
# Written by scripts/write_onnxruntime_target.py.
tenon_target: 1
name: onnxruntime
title: A release of ONNX Runtime, on the CPU
source: The kernels that each release's wheel registers, and the versions that it loads.
runs_on: host
define: {rounds_up_rightly: false}
fallback: none
unlisted_fix: use a newer release, or replace the operator in the model
"""
POOLS = """\
  AveragePool, MaxPool:
    types: [float32, float16]
    require:
      that: >-
        ceil_mode == 0 or rounds_up_rightly or (max(pads) == 0 and max(strides) <= min(kernel_shape)
        and "count_include_pad" not in node.attributes)
      note: with ceil_mode it may add a window, or count what lies beyond the padding
"""
ASK = """
import json, pathlib, sys
import onnxruntime as ort
get_all_opkernel_def = getattr(ort.capi.onnxruntime_pybind11_state, "get_all_opkernel_def", list)
def loads(path):
    try:
        session = ort.InferenceSession(str(path), providers=["CPUExecutionProvider"])
        return path.stem != "ceil" or session.run(None, {"x": [[[1.0] * 4]]})[0].min() == 1
    except Exception:
        return False
kernels = [[k.domain, k.op_name, k.version_range, k.type_constraints]
           for k in get_all_opkernel_def() if k.provider == "CPUExecutionProvider"]
loaded = [path.stem for path in pathlib.Path(sys.argv[1]).iterdir() if loads(path)]
print(json.dumps([ort.__version__, loaded, kernels]))
"""
NAMES = {"float": "float32", "double": "float64"}
TYPES = "float32 float16 float64 bfloat16 int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
TYPES += ["bool", "string"]
DOMAINS = ("", "ai.onnx.ml", "com.microsoft")
Kernel = tuple[str, str, list[int], dict[str, list[str]]]


def write_trials(folder: Path) -> None:
    """A Conv, because a release may take an opset for which it lacks the usual kernels."""
    x, w, y = (helper.make_tensor_value_info(name, 1, [1, 1, 1]) for name in "xwy")
    graph = helper.make_graph([helper.make_node("Conv", ["x", "w"], ["y"])], "trial", [x, w], [y])
    trials = [("opset", n, n, 8) for n in range(13, defs.onnx_opset_version() + 1)]
    trials += [("ir", n, 13, n) for n in range(8, onnx.IR_VERSION + 1)]
    for kind, number, opset, ir in trials:
        imports = [helper.make_opsetid("", opset)]
        model = helper.make_model(graph, opset_imports=imports, ir_version=ir)
        onnx.save(model, folder / f"{kind}_{number}.onnx")
    window = {"kernel_shape": [3], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    x, y = (helper.make_tensor_value_info(name, 1, [1, 1, None]) for name in "xy")
    pool = helper.make_node("AveragePool", ["x"], ["y"], "pool", None, None, None, **window)
    graph, imports = helper.make_graph([pool], "trial", [x], [y]), [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=imports, ir_version=8), folder / "ceil.onnx")


def data_types(schema: defs.OpSchema, kernels: list[Kernel]) -> str:
    """Those of the first input whose type is open, which is what a target's `types` describe."""
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    name = next((x.type_str for x in schema.inputs if len(allowed.get(x.type_str, "")) > 1), "")
    newest = max(versions[0] for _, _, versions, _ in kernels)
    found = [t for _, _, versions, types in kernels if versions[0] == newest
             for t in types.get(name, ["any"])]  # fmt: skip
    if any(not each.startswith("tensor(") for each in found):
        return "any"
    names = {NAMES.get(each[7:-1], each[7:-1]) for each in found}
    names |= {"float16"} if "float32" in names else set()  # it adds casts by itself
    return "any" if names >= set(TYPES) else f"[{', '.join(t for t in TYPES if t in names)}]"


def operator_types(kernels: list[Kernel], opset: int) -> dict[str, str]:
    table = {f"{domain}:{op}": "any" for domain, op, *_ in kernels if domain in DOMAINS[1:]}
    for op in sorted({each.name for each in defs.get_all_schemas() if not each.domain}):
        if not defs.has(op, opset) or (schema := defs.get_schema(op, opset)).deprecated:
            continue
        own = [kernel for kernel in kernels if kernel[:2] == ("", op) and kernel[2][0] <= opset]
        if own and max(versions[1] for _, _, versions, _ in own) >= opset:
            table[op] = data_types(schema, own)
        elif schema.has_function or schema.has_context_dependent_function:
            table[op] = "[float32, float16]"
    return {op: types for op, types in table.items() if op not in ("AveragePool", "MaxPool")}


def rows(table: dict[str, str], indent: int) -> str:
    lines = []
    for types in sorted(set(table.values())):
        ops = ", ".join(sorted(op for op in table if table[op] == types))
        entry = "unlisted" if types == "unlisted" else f"{{types: {types}}}"
        for line in textwrap.wrap(ops, 600, break_long_words=False):
            lines.append(f"{' ' * indent}{line.rstrip(',')}: {entry}\n")
    return "".join(lines)


def main(pythons: list[str]) -> None:
    text, earlier = HEAD, dict[str, str]()
    with tempfile.TemporaryDirectory() as folder:
        write_trials(Path(folder))
        answers = [json.loads(subprocess.check_output([py, "-c", ASK, folder])) for py in pythons]
    previous = ""
    for answer in answers:
        version, loaded, kernels = answer
        kernels = kernels or next(listed for *_, listed in answers if listed)  # 1.14 lists none
        opset, ir = (
            max(int(name.split("_")[1]) for name in loaded if name.startswith(kind))
            for kind in ("opset", "ir")
        )
        table = operator_types([tuple(kernel) for kernel in kernels], opset)
        changes = {op: types for op, types in table.items() if earlier.get(op) != types}
        changes |= dict.fromkeys(earlier.keys() - table.keys(), "unlisted")
        if not previous:
            text += f"operators:\n{POOLS}{rows(table, 2)}variants:\n  version:\n"
        name = version.rsplit(".", 1)[0]
        text += f'    "{name}":\n' + (f'      like: "{previous}"\n' if previous else "")
        text += "      default: true\n" * (answer is answers[-1])
        text += f'      evidence: {{tool: onnxruntime, version: "{version}"}}\n'
        text += f"      opsets: 7-{opset}\n      model: {{ir_version: {ir}}}\n"
        text += "      define: {rounds_up_rightly: true}\n" * ("ceil" in loaded)
        if previous and changes:
            text += f"      operators:\n{rows(changes, 8)}"
        previous, earlier = name, table
    Path(__file__).parents[1].joinpath("targets/onnxruntime.yaml").write_text(text)


if __name__ == "__main__":
    main(sys.argv[1:])

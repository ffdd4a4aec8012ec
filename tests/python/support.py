"""What the tests share: calling the program, building small models, comparing with ONNX Runtime.

model = make_model([node("Relu", "x", "y")], {"x": ("float32", ["batch", 3])}, ["y"])
assert_matches_ort(model, {"x": randn(2, 3)})
"""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

ROOT = Path(__file__).resolve().parents[2]
TENON = Path(os.environ.get("TENON", ROOT / "build/tenon")).resolve()
DIGITS = ROOT / "examples/digits"

# A sanitizer's default exit status, 1, would pass for a clean refusal.
SANITIZER_OPTIONS = dict.fromkeys(("ASAN_OPTIONS", "UBSAN_OPTIONS"), "exitcode=99:halt_on_error=1")


def tenon(*args, ok=0, env=None, cwd=None, timeout=120):
    """Runs the program and returns the finished process. `ok` is the status or statuses allowed."""
    done = subprocess.run(
        [TENON, *map(str, args)],
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | SANITIZER_OPTIONS | (env or {}),
        cwd=cwd,
        timeout=timeout,
        check=False,
    )
    allowed = (ok,) if isinstance(ok, int) else ok
    command = " ".join(map(str, args))
    assert done.returncode in allowed, f"tenon {command}\n{done.stderr}{done.stdout[:2000]}"
    assert "a fault in tenon" not in done.stderr + done.stdout
    return done


def tenon_json(*args, **kwargs):
    """Runs the program with --json and parses what it prints."""
    return json.loads(tenon(*args, "--json", **kwargs).stdout)


def randn(*shape, seed=0, dtype=np.float32):
    """Normal numbers that depend only on the shape and the seed."""
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(dtype)


def node(op, inputs, outputs, **attributes):
    """onnx.helper.make_node, which also takes names as one string: node("Add", "a b", "c")."""
    inputs, outputs = (x.split() if isinstance(x, str) else x for x in (inputs, outputs))
    return helper.make_node(op, inputs, outputs, **attributes)


def value_info(name, spec):
    """`spec` is an example array, (dtype, shape), an onnx.TypeProto, or None for no type."""
    if spec is None:
        return onnx.ValueInfoProto(name=name)
    if isinstance(spec, onnx.TypeProto):
        return helper.make_value_info(name, spec)
    dtype, shape = spec if isinstance(spec, tuple) else (spec.dtype, spec.shape)
    if not isinstance(dtype, int):
        dtype = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, dtype, shape)


def make_graph(nodes, inputs, outputs, initializers=None, name="test"):
    """`inputs` and `outputs` map names to what value_info takes; `outputs` may be a list."""
    outputs = outputs if isinstance(outputs, dict) else dict.fromkeys(outputs)
    return helper.make_graph(
        nodes,
        name,
        [value_info(*item) for item in inputs.items()],
        [value_info(*item) for item in outputs.items()],
        [numpy_helper.from_array(np.asarray(v), k) for k, v in (initializers or {}).items()],
    )


def _ir_version(opset):
    """The oldest that allows the opset, because ONNX Runtime refuses the newest."""
    versions = helper.OP_SET_ID_VERSION_MAP.items()
    return max(8, *(ir for (domain, at), ir in versions if domain == "ai.onnx" and at <= opset))


def make_model(nodes, inputs, outputs, initializers=None, *, opset=17, domains=None, functions=()):
    """Builds a model as make_graph does; ONNX's inference gives outputs the types they lack."""
    imports = [helper.make_opsetid(*item) for item in ({"": opset} | (domains or {})).items()]
    model = helper.make_model(
        make_graph(nodes, inputs, outputs, initializers),
        opset_imports=imports,
        functions=functions,
        ir_version=_ir_version(opset),
    )
    inferred = onnx.shape_inference.infer_shapes(model).graph.output
    for output, typed in zip(model.graph.output, inferred, strict=True):
        if not output.HasField("type"):
            output.CopyFrom(typed)
    return model


def one_node(op, inputs, initializers=None, *, outputs=("y",), opset=17, **attributes):
    """A model of one node, which reads `inputs` and then `initializers`."""
    only = node(op, [*inputs, *(initializers or {})], list(outputs), **attributes)
    domains = {only.domain: 1} if only.domain else None
    return make_model([only], inputs, outputs, initializers, opset=opset, domains=domains)


def save(model, path):
    """Writes the model and returns its path."""
    Path(path).write_bytes(model.SerializeToString())
    return Path(path)


def operators(model):
    """The operator of each node of a model or an ONNX file."""
    if not isinstance(model, onnx.ModelProto):
        model = onnx.load(model, load_external_data=False)
    return [each.op_type for each in model.graph.node]


@contextmanager
def _scratch_with(model):
    with tempfile.TemporaryDirectory() as name:
        in_memory = isinstance(model, onnx.ModelProto)
        yield Path(name), save(model, Path(name, "model.onnx")) if in_memory else model


def run_tenon(model, feeds, *flags, package=None, env=None):
    """Runs a ModelProto or a file on tensors; gives {name: array} in the order of the outputs.

    With `package`, True or a list of flags, the model is packaged first.
    """
    with _scratch_with(model) as (scratch, path):
        if package not in (None, False):
            source, path = path, scratch / "model.tenon"
            tenon("package", source, "-o", path, *(() if package is True else package), env=env)
        arrays = {name: np.asarray(value) for name, value in feeds.items()}
        storable = {k: v.astype(str) if v.dtype == object else v for k, v in arrays.items()}
        np.savez(scratch / "in.npz", **storable)
        tenon("run", path, "-i", scratch / "in.npz", "-o", scratch / "out.npz", *flags, env=env)
        with np.load(scratch / "out.npz") as results:
            return {k: v.astype(object) if v.dtype.kind == "U" else v for k, v in results.items()}


def run_ort(model, feeds, *, optimize=False):
    """The same in ONNX Runtime, by default as written. Feeds that the model lacks are left out."""
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = ort.InferenceSession(source, options, ["CPUExecutionProvider"])
    values = session.run(None, {x.name: np.asarray(feeds[x.name]) for x in session.get_inputs()})
    return {y.name: value for y, value in zip(session.get_outputs(), values, strict=True)}


def run_reference(model, feeds):
    """The same in ONNX's reference evaluator, for what ONNX Runtime lacks."""
    evaluator = ReferenceEvaluator(model)
    with np.errstate(all="ignore"):
        values = evaluator.run(None, {name: feeds[name] for name in evaluator.input_names})
    return dict(zip(evaluator.output_names, values, strict=True))


def assert_close(got, want, rtol=1e-4, atol=1e-5, label=""):
    """Compares arrays, or dicts of them. Shapes and types must match; only floats may differ."""
    if isinstance(want, dict):
        assert list(got) == list(want)
        for name in want:
            assert_close(got[name], want[name], rtol, atol, f"output {name}")
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), (
        f"{label}: {got.dtype}{got.shape}, expected {want.dtype}{want.shape}"
    )
    if "float" in want.dtype.name:
        wide_got, wide_want = got.astype(np.float64), want.astype(np.float64)
        np.testing.assert_allclose(wide_got, wide_want, rtol, atol, err_msg=label)
    else:
        np.testing.assert_array_equal(got, want, err_msg=label)


def assert_matches_ort(model, feeds, *flags, rtol=1e-4, atol=1e-5, package=None, env=None):
    """Runs the model in both and returns tenon's outputs."""
    got = run_tenon(model, feeds, *flags, package=package, env=env)
    assert_close(got, run_ort(model, feeds), rtol, atol)
    return got


def endless_loop():
    body = make_graph(
        [node("Identity", "go", "again"), node("Sin", "v", "w")],
        {"i": ("int64", []), "go": ("bool", []), "v": ("float32", [1])},
        {"again": ("bool", []), "w": ("float32", [1])},
    )
    nodes = [node("Neg", "x", "start"), node("Loop", ["", "yes", "start"], "y", body=body)]
    return make_model(nodes, {"x": randn(1)}, {"y": randn(1)}, {"yes": np.array(True)})

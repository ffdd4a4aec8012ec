"""Graph IR as a file: its spellings, its faults, its lost values, and the reports on it."""

import copy
import json
import os
import random
import re
import shutil
import struct
import subprocess
import sys

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from onnx import TensorProto, helper

from mlx_support import assert_matches_mlx, cnn, convert, normal, trace
from support import TENON, assert_close, run_ort, run_tenon, tenon, tenon_json
from tenon import InferenceSession

LARGE_MB = int(os.environ.get("TENON_LARGE_GRAPH_MB", "120"))
X = np.float32([1, 2])


def tensor(name, shape, dtype="float32", **more):
    return {"name": name, "shape": shape, "dtype": dtype, **more}


def node(op, inputs, outputs, *arguments):
    return {"op": op, "inputs": list(inputs), "outputs": list(outputs), "arguments": [*arguments]}


def graph(**changes):
    """B = A + C, unless changed."""
    return {
        "ir_version": 1,
        "shapeless": False,
        "inputs": [tensor("A", [2])],
        "keyword_inputs": [],
        "outputs": [tensor("B", [2])],
        "constants": [tensor("C", [2], values=[1.5, -2.0])],
        "nodes": [node("Add", "AC", "D"), node("Reshape", "D", "B", [2**64 - 1])],
    } | changes


def binary(description, weights):
    text = json.dumps(description).encode()
    head = b"\x89MLXIR\r\n" + struct.pack("<Q", len(text)) + text
    return head + bytes(-len(head) % 64) + weights


def reversed_keys(value):
    if isinstance(value, dict):
        return {key: reversed_keys(value[key]) for key in reversed(value)}
    return [reversed_keys(item) for item in value] if isinstance(value, list) else value


@pytest.fixture
def write(tmp_path):
    def save(content):
        text = json.dumps(content) if isinstance(content, dict) else content
        path = tmp_path / "graph.json"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return save


PLAIN = json.dumps(graph())
IN_BYTES = graph(constants=[tensor("C", [2], offset=0)], tensors=[tensor("D", [2])])
WEIGHTS = np.float32([1.5, -2]).tobytes()


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        "\r\n" + json.dumps(graph(), indent="\t").replace("\n", "\r\n"),
        reversed_keys(graph()),
        graph(nodes=graph()["nodes"][::-1]),
        PLAIN.replace("18446744073709551615", "-1"),
        PLAIN.replace("[1.5, -2.0]", "[[15E-1], [-2]]").replace("[2]", "[2.0]"),
        PLAIN.replace(', "arguments": []', "").replace('"ir_version": 1, ', ""),
        PLAIN.replace('"D"', r'"NaN \"Infinity\" \u00e9"'),
        binary(IN_BYTES, WEIGHTS),
    ],
    ids=lambda _: "",
)
def test_spellings_of_one_graph(write, content):
    assert_close(run_tenon(write(content), {"A": X}), {"B": np.float32([2.5, 0])})


@pytest.mark.parametrize(
    ("dtype", "values", "want"),
    [
        ("float32", "[NaN, -Infinity, Infinity]", [np.nan, -np.inf, np.inf]),
        ("float16", '["nan", "-inf", 6e-8]', [np.nan, -np.inf, 6e-8]),
        ("int64", f"[{2**63 - 1}, {-(2**63)}, {2**53 + 1}.0]", [2**63 - 1, -(2**63), 2**53 + 1]),
        ("uint64", f"[{2**64 - 1}, 0, 1e19]", [2**64 - 1, 0, 10**19]),
        ("bool_", "[true, false, 1]", [True, False, True]),
    ],
)
def test_values_are_exact(write, dtype, values, want):
    only = graph(
        outputs=[tensor("C", [3], dtype)], constants=[tensor("C", [3], dtype, values=7)], nodes=[]
    )
    got = run_tenon(write(json.dumps(only).replace('"values": 7', f'"values": {values}')), {"A": X})
    assert_close(got["C"], np.array(want, dtype.rstrip("_")), 0, 0)


def with_values(dtype, values):
    return graph(constants=[*graph()["constants"], tensor("W", [2], dtype, values=values)])


def with_node(*fields):
    return graph(nodes=[*graph()["nodes"], node(*fields)])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PLAIN[:-30], "line 1, column .*ends early"),
        (PLAIN.replace("],", "],\n,", 1), "line 2, column 1: not valid JSON"),
        (PLAIN + PLAIN, "not valid JSON"),
        ('{"a":' + "[" * 999, "nest more than 64"),
        ('{"model_type": "llama"}', "not MLX Graph IR"),
        (PLAIN.replace("{", '{"nodes": [],', 1), "'nodes' twice"),
        (PLAIN.replace('"values"', '"values": [0, 0], "values"'), "'values' twice"),
        (PLAIN.replace('"arguments"', '"args"'), r"node 0 \(Add\): unknown field 'args'"),
        (graph(ir_version=2), "ir_version is 2"),
        (graph(shapeless="no"), "'shapeless' is a string"),
        (graph(inputs={}), "'inputs' is an object, but must be a list"),
        (graph(inputs=[tensor("A", [-2])]), "input 'A'.*negative size -2"),
        (graph(inputs=[tensor("A", [2], "float33")]), "input 'A': unknown dtype 'float33'"),
        (graph(inputs=[tensor("A", [3])]), r"node 0 \(Add\).*\[3\] and \[2\]"),
        (graph(inputs=[tensor("A", [2], "int32")]), r"node 0 \(Add\).*float32.*int32"),
        (graph(inputs=[tensor("", [2])]), "input 0: a name is empty"),
        (graph(keyword_inputs=[{"name": "x", "tensor": "C"}]), "'x'.*'C', which is no input"),
        (graph(outputs=[tensor("Z", [2])]), "output 'Z'.*undefined"),
        (graph(outputs=[tensor("B", [5])]), r"'B'.*float32\[5\], but is float32\[2\]"),
        (graph(constants=[tensor("C", [2])]), "constant 'C'.*'values' is missing"),
        (graph(constants=[tensor("C", [10**12], values=[1])]), "constant 'C': has 1 values"),
        (reversed_keys(with_values("float32", [1, 2, 3])), "constant 'W': has 3 values"),
        (with_values("float32", [1, "2"]), "'W'.*'2' is not a number"),
        (with_values("uint8", [1, 256]), "'W'.*'256' is not a whole number"),
        (with_values("int32", [1, 0.5]), "'W'.*'0.5' is not a whole number"),
        (with_values("int32", [1, None]), "'W'.*null"),
        (with_values("complex64", [1, {"__mlx_complex__": [1]}]), "'W'.*two parts"),
        (graph(nodes=[node("Add", "AB", "D"), node("Exp", "D", "B")]), "cycle"),
        (with_node("Exp", "Z", "E"), r"node 2 \(Exp\).*'Z' is undefined"),
        (with_node("Exp", "A", "D"), r"'D' is defined twice.*node 0 \(Add\)"),
        (with_node("Exp", "AA", "E"), "has 2 inputs, but needs 1"),
        (with_node("Exp", "A", ""), "has 0 outputs"),
        (with_node("Sort", "A", "E", 3), "axis 3 is out of range"),
        (with_node("Sort", "A", "E"), "argument 'axis' is missing"),
        (with_node("Reshape", "A", "E", 2), "argument 'shape': expected a list"),
        (with_node("Reshape", "A", "E", [3]), r"\[3\] cannot hold"),
        (with_node("Broadcast", "A", "E", [1]), "cannot be broadcast"),
        (with_node("Slice", "A", "E", [0], [1], [0]), "step on axis 0 is 0"),
        (with_node("AsStrided", "A", "E", [2], [2], 0), "reach outside"),
        (with_node("Gather", "AA", "E", [0], [1]), "must be an integer"),
        (with_node("Arange", "", "E", 0.0, 1.0, 0.0), "step of 0"),
        (binary(IN_BYTES, WEIGHTS)[:40], "truncated"),
        (binary(IN_BYTES, WEIGHTS[:-1]), "constant 'C'.*past the end"),
        (binary(IN_BYTES | {"tensors": [tensor("D", [1])]}, WEIGHTS), r"'D'.*float32\[1\]"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and value[0] != "{" else "",
)
def test_a_fault_is_named(write, content, cause):
    message = tenon("inspect", write(content), ok=2).stderr
    assert re.search(cause, message), message


def test_damaged_arguments_never_crash(tmp_path):
    def function(x, w):
        y = cnn()(x)
        return [mx.sort(y)[:, ::-2], mx.cummax(y[mx.array([1, 0])], 1), mx.split(w, [1])[1]]

    path = trace(tmp_path / "good.json", function, normal(2, 16, 16, 3), normal(3)).path
    sound, pick = json.loads(path.read_text()), random.Random(0)
    for _ in range(60):
        nodes = copy.deepcopy(sound["nodes"])
        place = pick.choice([n["arguments"] for n in nodes if n["arguments"]])
        index = pick.randrange(len(place))
        if isinstance(place[index], list):
            place, index = place[index], pick.randrange(len(place[index]))
        place[index] = pick.choice([-1, 0, 1, 2, 13, 2**31, 2**63, [], [0] * 13])
        path.write_text(json.dumps(sound | {"nodes": nodes}))
        tenon("convert", path, "-o", tmp_path / "m.onnx", ok=(0, 1, 2))


# What an export loses.


def without_infinities(graph):
    graph["constants"] = json.loads(re.sub('"-?inf"', "null", json.dumps(graph["constants"])))


@pytest.mark.parametrize("pool", [nn.MaxPool2d(3, 2, 1), nn.MaxPool2d(2, 2, 1)])
def test_the_fill_of_a_max_pooling_is_recovered(tmp_path, pool):
    def function(x):
        return [pool(x), mx.where(x > -9, x, -mx.inf)]

    traced = trace(tmp_path / "g.json", function, normal(1, 4, 4, 2) - 9, edit=without_infinities)
    assert "pads a max pooling, so it was -inf" in tenon("inspect", traced.path).stderr
    traced.check(run_ort(convert(traced.path), traced.feeds))


def test_any_other_null_needs_the_users_word(tmp_path):
    def function(x):
        return mx.pad(x, 1, constant_values=-mx.inf) + mx.array([0, -mx.inf, 1, 2])

    traced = trace(tmp_path / "g.json", function, normal(2), edit=without_infinities)
    output = tmp_path / "m.onnx"
    assert "--null-as" in tenon("convert", traced.path, "-o", output, ok=1).stderr
    assert (
        "but got 'x'" in tenon("convert", traced.path, "-o", output, "--null-as", "x", ok=2).stderr
    )
    report = json.loads(tenon("check", traced.path, "--compat-report", ok=1).stdout)
    assert report["unsupported_ops"] == ["Add", "Pad"]
    traced.check(run_ort(convert(traced.path, "--null-as", "-inf"), traced.feeds))


def test_nulls_can_be_set_one_by_one(tmp_path):
    x = mx.array([mx.inf, -mx.inf, 1])
    traced = trace(tmp_path / "g.json", mx.isinf, x, edit=without_infinities)
    assert "probably differed" in tenon("inspect", traced.path, "--null-as", "inf").stderr
    name = json.loads(traced.path.read_text())["constants"][0]["name"]
    traced.check(
        run_tenon(traced.path, traced.feeds, "--null-as", f"{name}=-inf", "--null-as", "inf")
    )


def test_casts_without_their_dtype_take_it_from_their_neighbours(write):
    def as_before_0_31(graph):
        for cast in (n for n in graph["nodes"] if n["op"] in ("AsType", "View")):
            cast["arguments"] = []

    def function(x, n):
        return [(x * 9).astype(mx.int16).T + n, x.view(mx.int32)]

    assert_matches_mlx(function, normal(2, 2), mx.array(1, mx.int16), edit=as_before_0_31)
    unknowable = write(graph(nodes=[node("AsType", "A", "D"), node("AsType", "D", "B")]))
    assert "export again" in tenon("run", unknowable, ok=1).stderr


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:, ::2],
        lambda x: (x[:, ::2] * x[:, 1::2]).sum(),
        lambda x: mx.concatenate([x[:, ::2], x], 1).exp(),
        lambda x: x[:1][::-1].sum(),
    ],
)
def test_a_step_that_mlx_dropped_is_recovered(function):
    def as_mlx_writes_it(graph):
        records = []
        mx.export_function(records.append, function, normal(3, 2))
        primitives = (r for r in records if r["type"] == "primitive")
        for written, given in zip(graph["nodes"], primitives, strict=True):
            written["arguments"] = given["arguments"]

    assert_matches_mlx(function, normal(3, 2), edit=as_mlx_writes_it)


# Reports.


def test_the_compatibility_report_field_for_field(write):
    nodes = [
        node("Inverse", "A", "D", False, False),
        node("Flatten", "D", "E", 0, 1),
        node("Mystery", "E", "F"),
        node("Slice", "F", "G", [0], [2], [1]),
        node("Arange", "", "H", 0.0, 2.0, 1.0),
        node("Log", "H", "I", 7),
        node("Add", "GI", "B"),
        node("Mystery", "A", "J"),
    ]
    path = write(graph(inputs=[tensor("A", [2, 2])], nodes=nodes))
    onnx_ops = [None, "Reshape", None, "Slice", "Constant", "Log", "Add", None]
    supported = [False, True, False, True, True, False, True, False]
    want = {
        "format": "webgpu_compat_report_v1",
        "ir_version": 1,
        "total_nodes": 8,
        "supported_nodes": 4,
        "unsupported_nodes": 4,
        "unsupported_ops": ["Inverse", "Log", "Mystery"],
        "ready_for_stub_conversion": False,
        "nodes": [
            {"index": i, "op": n["op"], "supported": supported[i], "onnx_op_type": onnx_ops[i]}
            for i, n in enumerate(nodes)
        ],
    }
    printed = tenon("check", path, "--compat-report", ok=1).stdout
    assert printed.strip() == json.dumps(want, separators=(",", ":"))
    assert (
        json.loads(tenon("check", write(graph()), "--compat-report").stdout)["unsupported_ops"]
        == []
    )


def test_nodes_after_a_refused_one_are_not_blamed(tmp_path):
    def function(x):
        q, r = mx.linalg.qr(x + mx.linalg.inv(x[:3]).sum())
        u, s, v = mx.linalg.svd(q @ r)
        return [u[1:].T, s.reshape(1, 3), v.flatten(), mx.linalg.eigh(r)[0][:1]]

    path = trace(tmp_path / "g.json", function, normal(4, 3)).path
    refused = ["Eigh", "Inverse", "QRF", "SVD"]
    assert tenon_json("check", path, ok=1)["unsupported_ops"] == refused
    message = tenon("convert", path, "-o", tmp_path / "m.onnx", ok=1).stderr
    assert all(name in message for name in refused)


@pytest.mark.parametrize(
    ("function", "refused", "cause"),
    [
        (mx.fft.rfft, "FFT", "no complex inputs or outputs"),
        (lambda x: mx.sqrt(mx.fft.rfft(x)).real, "Sqrt", "cannot do this to complex"),
    ],
)
def test_what_complex_numbers_cannot_do(tmp_path, function, refused, cause):
    path = trace(tmp_path / "g.json", function, normal(4)).path
    assert json.loads(tenon("check", path, "--compat-report", ok=1).stdout)["unsupported_ops"] == [
        refused
    ]
    assert cause in tenon("convert", path, "-o", tmp_path / "m.onnx", ok=1).stderr


@pytest.mark.parametrize("rest", [lambda y, x: nn.relu(-y), lambda y, x: y + x])
def test_the_shape_of_an_unknown_primitive_is_taken_from_its_readers(tmp_path, rest):
    def as_custom(graph):
        next(n for n in graph["nodes"] if n["op"] == "Exp")["op"] = "CustomKernel"

    def function(x):
        return rest(mx.exp(x), x)[:, 1:].flatten()

    path = trace(tmp_path / "g.json", function, normal(3, 4), edit=as_custom).path
    assert tenon_json("check", path, ok=1)["unsupported_ops"] == ["CustomKernel"]


def test_a_refused_node_on_constants_is_refused_too(write):
    nodes = [node("Inverse", "C", "B", False, False)]
    constant = tensor("C", [1, 1], values=[[2.0]])
    path = write(graph(constants=[constant], outputs=[tensor("B", [1, 1])], nodes=nodes))
    assert tenon_json("check", path, ok=1)["unsupported_ops"] == ["Inverse"]


def model_of_stub(stub):
    def port(t):
        return helper.make_tensor_value_info(
            t["name"], getattr(TensorProto, t["onnx_elem_type"]), t["shape"]
        )

    def initializer(t):
        values = np.array(t["values"], t["dtype"]).ravel()
        return helper.make_tensor(
            t["name"], getattr(TensorProto, t["onnx_elem_type"]), t["shape"], values
        )

    def operator(n):
        attributes = {
            k: getattr(TensorProto, v) if k == "to" else v for k, v in n["attributes"].items()
        }
        return helper.make_node(n["op_type"], n["inputs"], n["outputs"], n["name"], **attributes)

    g = stub["graph"]
    ports = ([port(t) for t in g[side]] for side in ("inputs", "outputs"))
    whole = helper.make_graph(
        map(operator, g["nodes"]), g["name"], *ports, map(initializer, g["initializers"])
    )
    return helper.make_model(
        whole, opset_imports=[helper.make_opsetid("", stub["opset"])], ir_version=10
    )


def test_the_json_form_holds_the_whole_model(tmp_path):
    model, quantized = cnn(), nn.QuantizedLinear(64, 3)

    def function(x):
        y = model(x)
        return [mx.where(y > 0, y, -mx.inf), y.astype(mx.float16), quantized(x.reshape(-1, 64))]

    traced = trace(tmp_path / "g.json", function, normal(2, 16, 16, 3))
    tenon("convert", traced.path, "-o", tmp_path / "stub.json")
    stub = json.loads((tmp_path / "stub.json").read_text())
    head = {"format": "onnx_stub_v1", "ir_version": 1, "opset": 18, "producer_name": "mlx-ruby"}
    assert list(stub.items())[:-1] == list(head.items())
    assert list(stub["graph"]) == ["name", "inputs", "outputs", "initializers", "nodes"]
    assert (
        list(stub["graph"]["initializers"][0]) == "name shape dtype onnx_elem_type values".split()
    )
    for entry in stub["graph"]["nodes"]:
        assert list(entry) == ["name", "op_type", "inputs", "outputs", "attributes"]
    traced.check(run_ort(model_of_stub(stub), traced.feeds))


@pytest.mark.skipif("asan" in str(TENON), reason="the sanitizer has memory of its own")
@pytest.mark.parametrize("command", ["convert", "package", "run"][: 3 if LARGE_MB > 120 else 1])
def test_memory_stays_within_three_times_the_weights(large_graph, command):
    path, weight_bytes = large_graph
    output = [] if command == "run" else ["-o", path.with_suffix(".out")]
    # A child starts with its parent's peak, so a small program must stand between.
    measure = (
        "import subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=2); "
        "import resource; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = subprocess.run(
        [sys.executable, "-c", measure, TENON, command, path, *output],
        capture_output=True,
        check=True,
    )
    print(f"{command}: {int(done.stdout) * 1024 / weight_bytes:.2f} times the weights")
    assert int(done.stdout) * 1024 < 3 * weight_bytes


@pytest.fixture(scope="module")
def large_graph(tmp_path_factory):
    """Dense layers on [1, 2, 1024], in about $TENON_LARGE_GRAPH_MB of text."""
    count = LARGE_MB // 21
    row = json.dumps(
        (np.random.default_rng(0).standard_normal(1024, "f") / 32).tolist(), separators=(",", ":")
    )
    nodes = []
    for i in range(count):
        nodes += [
            node("Transpose", [f"W{i}"], [f"T{i}"], [1, 0]),
            node("Matmul", [f"X{i}", f"T{i}"], [f"X{i + 1}"]),
        ]
    whole = graph(
        inputs=[tensor("X0", [1, 2, 1024])],
        outputs=[tensor(f"X{count}", [1, 2, 1024])],
        constants=[tensor(f"W{i}", [1024, 1024], values="@") for i in range(count)],
        nodes=nodes,
    )
    path = tmp_path_factory.mktemp("large") / "graph.json"
    with path.open("w") as file:
        head, *rest = json.dumps(whole).split('"@"')
        file.write(head)
        for part in rest:
            file.write(f"[{','.join([row] * 1024)}]{part}")
    yield path, count * 4 * 1024 * 1024
    shutil.rmtree(path.parent)


@pytest.mark.parametrize("form", ["binary", "json"])
def test_large_constants_outlive_their_file(form, tmp_path):
    weights = np.arange(20000, dtype=np.float32)
    content = {"offset": 0} if form == "binary" else {"values": weights.tolist()}
    paths = {rows: tmp_path / f"graph{rows}" for rows in (2, 3)}
    for rows, path in paths.items():
        description = graph(
            inputs=[tensor("A", [rows, weights.size])],
            outputs=[tensor("B", [rows, weights.size])],
            constants=[tensor("C", weights.shape, **content)],
            nodes=[node("Add", "AC", "B")],
        )
        text = json.dumps(description).encode()
        path.write_bytes(binary(description, weights.tobytes()) if form == "binary" else text)
    sessions = [InferenceSession(paths[2]), InferenceSession(paths[2], second_trace=paths[3])]
    for path in paths.values():
        os.truncate(path, 0)
    x = np.ones((2, weights.size), np.float32)
    for session in sessions:
        assert_close(session.run(None, {"A": x})[0], x + weights, 0, 0)

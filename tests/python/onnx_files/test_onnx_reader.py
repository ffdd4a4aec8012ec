"""The ONNX reader: encodings, external data, subgraphs and functions."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import (
    assert_close,
    assert_matches_ort,
    make_graph,
    make_model,
    node,
    one_node,
    randn,
    run_tenon,
    save,
    tenon,
)

X = randn(2, 3)
UNSTORABLE = {TensorProto.UNDEFINED, TensorProto.STRING}


def refusal(model, tmp_path, *flags, ok=2):
    return tenon("run", save(model, tmp_path / "model.onnx"), *flags, ok=ok).stderr


def constants_as_outputs(tensors):
    outputs = {each.name: (each.data_type, list(each.dims)) for each in tensors}
    model = make_model([], {}, outputs, opset=25)
    model.graph.initializer.extend(tensors)
    return model


def test_every_type_in_raw_and_listed_form(tmp_path):
    tensors = []
    for dtype in sorted(set(TensorProto.DataType.values()) - UNSTORABLE):
        for count in (0, 5, 1031):
            values = (np.arange(count) % 4 - 2).astype(helper.tensor_dtype_to_np_dtype(dtype))
            if dtype == TensorProto.FLOAT8E8M0:
                values = (2.0 ** (np.arange(count) % 4)).astype(values.dtype)
            tensors.append(numpy_helper.from_array(values, f"raw{dtype}x{count}"))
            tensors.append(helper.make_tensor(f"list{dtype}x{count}", dtype, [count], values))
    tensors.append(
        helper.make_tensor("text", TensorProto.STRING, [3], [b"", b"a\tb", "é".encode()])
    )
    tenon("run", save(constants_as_outputs(tensors), tmp_path / "m.onnx"), "-o", f"{tmp_path}/")
    for index, tensor in enumerate(tensors):
        got = numpy_helper.to_array(onnx.load_tensor(tmp_path / f"output_{index}.pb"))
        want = numpy_helper.to_array(tensor)
        assert (got.dtype, got.tolist()) == (want.dtype, want.tolist()), tensor.name


def test_any_nonzero_byte_is_true():
    flags = TensorProto(name="f", data_type=TensorProto.BOOL, dims=[3], raw_data=b"\0\2\xff")
    model = make_model([node("Xor", "x f", "y")], {"x": ("bool", [3])}, {"y": ("bool", [3])})
    model.graph.initializer.append(flags)
    assert run_tenon(model, {"x": np.ones(3, bool)})["y"].tolist() == [True, False, False]


def sparse_sum(indices):
    values = numpy_helper.from_array(np.float32([7, 9]), "w")
    model = make_model([node("Add", "x w", "y")], {"x": X}, {"y": X})
    positions = numpy_helper.from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, positions, [2, 3]))
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializer(indices):
    assert_matches_ort(sparse_sum(indices), {"x": X})


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 2]], [1], [[0], [1]]])
def test_sparse_indices_are_checked(indices, tmp_path):
    assert "tensor 'w'" in refusal(sparse_sum(indices), tmp_path)


@pytest.mark.parametrize("name", ["?", "None", "-1", "", -1])
def test_placeholder_dimensions_are_independent(name):
    model = one_node("Relu", {"x": ("float32", [name, name])})
    assert_close(run_tenon(model, {"x": X})["y"], np.maximum(X, 0))


def test_long_name_of_the_default_domain():
    model = one_node("Relu", {"x": X})
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    assert_close(run_tenon(model, {"x": X})["y"], np.maximum(X, 0))


# ---- External data ----


def with_external_weight(folder, location, **entries):
    model = one_node("Add", {"x": X}, {"w": X})
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in ({"location": location} | entries).items():
        weight.external_data.add(key=key, value=str(value))
    folder.mkdir(parents=True, exist_ok=True)
    return save(model, folder / "model.onnx")


def assert_doubles(path):
    assert_close(run_tenon(path, {"x": X})["y"], 2 * X)


@pytest.mark.parametrize("location", ["sub/w.bin", "./sub//w.bin", "sub/../sub/w.bin"])
def test_external_data_at_an_odd_offset(location, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/w.bin").write_bytes(b"abc" + X.tobytes() + b"rest")
    assert_doubles(with_external_weight(tmp_path, location, offset=3))


def test_cache_of_symbolic_links(tmp_path):
    blob = with_external_weight(tmp_path / "blobs", "model.onnx_data")
    (tmp_path / "blobs/1f2e").write_bytes(X.tobytes())
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to(os.path.relpath(blob, snapshot))
    (snapshot / "model.onnx_data").symlink_to("../../blobs/1f2e")
    assert_doubles(snapshot / "model.onnx")


@pytest.mark.parametrize(
    "location", ["../secret", "a/../../secret", "ABSOLUTE", "link", "up/secret", "../absent"]
)
def test_external_data_stays_in_the_folder(location, tmp_path):
    secret = tmp_path / "secret"
    secret.write_bytes(X.tobytes())
    path = with_external_weight(tmp_path / "s", location.replace("ABSOLUTE", str(secret)))
    (path.parent / "link").symlink_to(secret)
    (path.parent / "up").symlink_to(tmp_path)
    assert "outside the model's folder" in tenon("run", path, ok=2).stderr


@pytest.mark.parametrize(
    ("location", "entries", "cause"),
    [
        ("absent.bin", {}, "'absent.bin' cannot be found"),
        ("w.bin", {"offset": 4}, "too short: it has 24 bytes"),
        ("w.bin", {"offset": 2**63 - 1, "length": 2**63 - 1}, "too short"),
        ("w.bin", {"offset": -8}, "must be a count of bytes"),
        ("w.bin", {"length": 20}, "holds 20 bytes"),
        ("pipe", {}, "not a plain file"),
        ("", {}, "names no file"),
    ],
)
def test_broken_external_data(location, entries, cause, tmp_path):
    (tmp_path / "w.bin").write_bytes(X.tobytes())
    os.mkfifo(tmp_path / "pipe")
    assert cause in tenon("run", with_external_weight(tmp_path, location, **entries), ok=2).stderr


# ---- Subgraphs ----


def branch(nodes, output, initializers=None):
    return make_graph(nodes, {}, {output: X}, initializers)


def choice(output, then, otherwise):
    return node("If", "c", output, then_branch=then, else_branch=otherwise)


@pytest.mark.parametrize("package", [False, True])
@pytest.mark.parametrize("condition", [False, True])
def test_captures_through_two_levels_of_values_defined_later(condition, package):
    inner = choice(
        "i", branch([node("Sub", "late w", "t")], "t"), branch([node("Abs", "x", "t")], "t")
    )
    other = branch([node("Mul", "own late", "t")], "t", {"own": randn(2, 3, seed=2)})
    nodes = [choice("y", branch([inner], "i"), other), node("Neg", "x", "late")]
    feeds = {"x": X, "c": np.array(condition)}
    model = make_model(nodes, feeds, {"y": X}, {"w": randn(2, 3, seed=1)})
    assert_matches_ort(model, feeds, package=package)


def test_a_subgraph_s_names_are_not_visible_outside(tmp_path):
    inner = branch([node("Abs", "x", "t")], "t")
    nodes = [choice("i", inner, inner), node("Add", "i t", "y", name="after")]
    message = refusal(make_model(nodes, {"x": X, "c": np.array(True)}, {"y": X}), tmp_path)
    assert "node 'after' (Add): 't' is not defined" in message


def test_cycle_through_a_capture(tmp_path):
    inner = branch([node("Abs", "y", "t")], "t")
    model = make_model([choice("y", inner, inner)], {"c": np.array(True)}, {"y": X})
    assert "cycle" in refusal(model, tmp_path)


# ---- Functions ----


def function(name, inputs, outputs, nodes, opset=17, **more):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("f", 1)]
    return helper.make_function("f", name, inputs.split(), outputs.split(), nodes, imports, **more)


def call(name, inputs, outputs, **attributes):
    return node(name, inputs, outputs, domain="f", **attributes)


def referring(owner, name, target, kind=onnx.AttributeProto.FLOAT):
    owner.attribute.add(name=name, ref_attr_name=target, type=kind)
    return owner


def calling(nodes, functions, outputs="y", inputs=None):
    model = make_model([], inputs or {"x": X}, {}, domains={"f": 1})
    model.graph.node.extend(nodes)
    model.graph.output.extend(make_graph([], {}, dict.fromkeys(outputs.split(), X)).output)
    model.functions.extend(functions)
    return model


def leaky(x, alpha):
    return np.where(x < 0, np.float32(alpha) * x, x)


def test_attributes_are_passed_on_or_take_their_defaults():
    inner = function(
        "Inner",
        "a",
        "b",
        [referring(node("LeakyRelu", "a", "b"), "alpha", "slope")],
        attribute_protos=[helper.make_attribute("slope", 0.5)],
    )
    outer = function("Outer", "a", "b", [referring(call("Inner", "a", "b"), "slope", "k")])
    bare = function("Bare", "a", "b", inner.node)
    nodes = [call("Outer", "x", "y", k=0.25), call("Outer", "x", "z"), call("Bare", "x", "w")]
    got = run_tenon(calling(nodes, [outer, inner, bare], "y z w"), {"x": X})
    assert_close(got, {"y": leaky(X, 0.25), "z": leaky(X, 0.5), "w": leaky(X, 0.01)})


def test_overloads():
    functions = [
        function("F", "a", "b", [node(op, "a", "b")], overload=op) for op in ("Neg", "Abs")
    ]
    nodes = [call("F", "x", "y", overload="Abs"), call("F", "x", "z", overload="Neg")]
    assert_close(run_tenon(calling(nodes, functions, "y z"), {"x": X}), {"y": abs(X), "z": -X})


def test_a_function_keeps_its_own_opset():
    flattening = function("F", "a", "b", [node("Softmax", "a", "b", axis=0)], opset=11)
    got = run_tenon(calling([call("F", "x", "y")], [flattening]), {"x": X})
    assert_close(got["y"], np.exp(X) / np.exp(X).sum())


def test_omitted_repeated_and_passed_through_ports():
    body = [node("Clip", "a low high", "t"), node("Neg", "t", "b")]
    clip = function("F", "a low high", "t b b a", body)
    feeds = {"x": X, "top": np.float32(0.25)}
    nodes = [call("F", ["x", "", "top"], ["", "y", "z", "w"]), call("F", "x", "v")]
    got = run_tenon(calling(nodes, [clip], "y z w v", feeds), feeds)
    assert_close(got, {"y": -X.clip(max=0.25), "z": -X.clip(max=0.25), "w": X, "v": X})


@pytest.mark.parametrize("condition", [False, True])
def test_a_graph_passed_to_a_function_keeps_the_caller_s_names(condition):
    own = branch([referring(node("LeakyRelu", "x", "t"), "alpha", "k")], "t")
    chooser = referring(node("If", "c", "b", else_branch=own), "then_branch", "g", 5)
    passed = branch([node("Abs", "x", "t")], "t")
    nodes = [node("Neg", "x", "n"), call("F", "n c", "y", g=passed, k=0.5)]
    feeds = {"x": X, "c": np.array(condition)}
    got = run_tenon(calling(nodes, [function("F", "x c", "b", [chooser])], inputs=feeds), feeds)
    assert_close(got["y"], abs(X) if condition else leaky(-X, 0.5))


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        ([function("F", "a", "b", [call("F", "a", "b")])], "calls itself"),
        ([function("F", "a", "b", [node("Neg", "a", "c")])], "makes its output 'b'"),
        ([function("F", "a", "b", [node("Neg", "x", "b")])], "'x' is not defined"),
        ([function("F", "", "b", [])], "the function has 0 and 1"),
        (2 * [function("F", "a", "b", [node("Neg", "a", "b")])], "defined twice"),
    ],
)
def test_broken_functions(functions, cause, tmp_path):
    assert cause in refusal(calling([call("F", "x", "y")], functions), tmp_path)


def test_calls_that_double_at_each_level_are_refused_before_inlining(tmp_path):
    functions = [function("F0", "a", "b", [node("Neg", "a", "b")])]
    for i in range(30):
        twice = [call(f"F{i}", "a", "t"), call(f"F{i}", "t", "b")]
        functions.append(function(f"F{i + 1}", "a", "b", twice))
    message = refusal(calling([call("F30", "x", "y")], functions), tmp_path, ok=(1, 2))
    assert "once functions are inlined" in message
    assert "--max-nodes" in message


def test_a_model_can_come_through_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    model = one_node("Neg", {}, {"w": np.arange(50000)})
    with ThreadPoolExecutor() as writer:
        writer.submit(save, model, pipe)
        tenon("run", pipe, "-o", tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text())["y"] == list(range(0, -50000, -1))

"""The ONNX writer, through `convert`: what it writes is valid, and runs the same elsewhere."""

from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import (
    assert_close,
    make_graph,
    make_model,
    node,
    one_node,
    randn,
    run_ort,
    run_tenon,
    save,
    tenon,
)

X = randn(2, 300)


def convert(model, tmp_path, *flags):
    output = tmp_path / "out.onnx"
    tenon("convert", save(model, tmp_path / "in.onnx"), "-o", output, *flags)
    onnx.checker.check_model(output, full_check=True)
    return output


def assert_same(model, feeds, tmp_path, *flags):
    output = convert(model, tmp_path, *flags)
    assert_close(run_ort(output, feeds), run_ort(model, feeds))
    return onnx.load(output)


def test_keeps_the_interface_and_the_metadata(tmp_path):
    inputs = {"unused": X, "x y/é": ("float32", ["batch", None])}
    model = make_model([node("Relu", ["x y/é"], "y")], inputs, {"y": ("float32", ["rows", None])})
    model.doc_string, model.domain, model.model_version = "About.", "org.example", 7
    helper.set_model_props(model, {"labels": "a\nb", "empty": ""})
    written = assert_same(model, dict.fromkeys(inputs, X), tmp_path)
    for field in ("doc_string", "domain", "model_version", "metadata_props"):
        assert getattr(written, field) == getattr(model, field)
    assert (written.graph.input, written.graph.output) == (model.graph.input, model.graph.output)


def test_outputs_that_are_inputs_constants_or_copies(tmp_path):
    nodes = [node("Relu", "x", "a"), node("Relu", "x", "b"), node("Identity", "x", "c")]
    model = make_model(nodes, {"x": X}, dict.fromkeys("abcxw", X), {"w": X})
    assert_same(model, {"x": X}, tmp_path)


def test_made_up_names_avoid_the_model_s_own(tmp_path):
    names = ["x"] + [f"{op}_{i}" for op in ("Erf", "Mul", "constant") for i in range(1, 12)]
    nodes = [node("Gelu", a, b, name=b) for a, b in pairwise(names)]
    model = make_model(nodes, {"x": X}, names[1:], opset=20)
    assert_same(model, {"x": X}, tmp_path, "--opset", 17)


def test_unused_outputs_keep_their_places(tmp_path):
    nodes = [node("Split", "x", "a b c", axis=1), node("Unique", "b", ["u", "", "", "counts"])]
    assert_same(make_model(nodes, {"x": X}, {"counts": ("int64", ["n"])}), {"x": X}, tmp_path)


@pytest.mark.parametrize("condition", [False, True])
def test_a_weight_that_subgraphs_share_is_written_once(condition, tmp_path):
    then = make_graph([node("Mul", "s w", "t"), node("Identity", "s", "k")], {}, {"t": X, "k": X})
    otherwise = make_graph([node("Sub", "s w", "t"), node("Neg", "w", "k")], {}, {"t": X, "k": X})
    nodes = [
        node("Add", "x w", "s"),
        node("If", "c", "y z", then_branch=then, else_branch=otherwise),
    ]
    feeds = {"x": X, "c": np.array(condition)}
    written = assert_same(make_model(nodes, feeds, {"y": X, "z": X}, {"w": X}), feeds, tmp_path)
    assert written.SerializeToString().count(X.tobytes()) == 1


def test_packed_types_and_their_ir_version(tmp_path):
    packed = (np.arange(3001) % 16 - 8).astype(helper.tensor_dtype_to_np_dtype(TensorProto.INT4))
    model = make_model(
        [node("DequantizeLinear", "q s", "y")], {"s": np.float32(2)}, ["y"], {"q": packed}, opset=21
    )
    assert assert_same(model, {"s": np.float32(2)}, tmp_path).ir_version == 10


@pytest.mark.parametrize("opset", [13, 15, 19, 21, 23, 24])
def test_onnx_runtime_loads_each_opset(opset, tmp_path):
    written = assert_same(one_node("Add", {"x": X}, {"w": X}), {"x": X}, tmp_path, "--opset", opset)
    assert written.ir_version == helper.find_min_ir_version_for(written.opset_import)


def test_external_data(tmp_path):
    weights = {"w": X, "small": np.float32(3), "large": randn(300, 1000)}
    nodes = [node("Add", "x w", "a"), node("Pow", "a small", "b"), node("MatMul", "b large", "y")]
    model = make_model(nodes, {"x": X}, ["y"], weights)
    assert_same(model, {"x": X}, tmp_path, "--external-data")
    output = tmp_path / "out.onnx"
    assert output.stat().st_size < 1000
    assert_close(run_tenon(output, {"x": X}), run_ort(model, {"x": X}), atol=1e-2)


def test_an_unknown_operator_passes_through_whole(tmp_path):
    table = numpy_helper.from_array(np.arange(3))
    attributes = {
        "f": 0.5,
        "i": -1,
        "s": b"a\0b",
        "fs": [1.5],
        "ss": ["", "b"],
        "t": table,
        "ts": [table],
    }
    custom = node("Fancy", ["x", "", "x"], "t", domain="com.example", **attributes)
    model = make_model(
        [custom, node("Relu", "t", "y")], {"x": X}, {"y": X}, domains={"com.example": 3}
    )
    model.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.FLOAT, X.shape))
    written = onnx.load(convert(model, tmp_path))
    assert written.opset_import == model.opset_import
    assert (written.graph.node[0].input, written.graph.node[0].attribute) == (
        custom.input,
        custom.attribute,
    )
    assert list(written.graph.value_info) == [
        helper.make_tensor_value_info("t", TensorProto.FLOAT, None)
    ]

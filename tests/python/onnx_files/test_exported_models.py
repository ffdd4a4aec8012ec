"""What PyTorch's exporters, ONNX Runtime's tools and scikit-learn's converter really write."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support import (
    assert_close,
    assert_matches_ort,
    make_model,
    node,
    one_node,
    randn,
    run_ort,
    run_tenon,
    save,
    tenon,
)


def convert(model, tmp_path, *flags):
    output = tmp_path / "out.onnx"
    tenon("convert", save(model, tmp_path / "in.onnx"), "-o", output, *flags)
    onnx.checker.check_model(output, full_check=True)
    return output


def refusal(model, tmp_path, command, *flags):
    path = save(model, tmp_path / "in.onnx")
    return tenon(command, path, "-o", tmp_path / "out.onnx", *flags, ok=1).stderr


@pytest.mark.parametrize("opset", [11, 16])
def test_layer_normalization_that_the_optimizer_puts_in_older_opsets(tmp_path, opset):
    feeds, weights = {"x": randn(2, 3, 8)}, {"s": randn(3, 8, seed=1), "b": randn(3, 8, seed=2)}
    norm = node("LayerNormalization", "x s b", "y", axis=1, epsilon=0.1, stash_type=1)
    model = make_model([norm], feeds, {"y": feeds["x"]}, weights, opset=opset)
    want = assert_matches_ort(model, feeds, package=True)
    for flags in [], ["--opset", 23]:
        assert_close(run_ort(convert(model, tmp_path, *flags), feeds), want)


def test_that_layer_normalization_takes_halves_with_a_float32_scale():
    feeds, weights = {"x": randn(2, 8, dtype=np.float16)}, {"s": randn(8, seed=1)}
    outputs = {"y": (np.float32, [2, 8])}
    model = make_model([node("LayerNormalization", "x s", "y")], feeds, outputs, weights, opset=14)
    x = feeds["x"].astype(np.float32)
    want = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * weights["s"]
    assert_close(run_tenon(model, feeds)["y"], want)


@pytest.mark.parametrize("name", ["Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu"])
def test_each_activation_that_the_optimizer_fuses_with_a_product(name):
    numbers = {"activation_alpha": 0.7, "activation_gamma": 1.3}
    gemm = node("FusedGemm", "x w", "y", domain="com.microsoft", activation=name, **numbers)
    feeds, outputs = {"x": randn(3, 4)}, {"y": (np.float32, [3, 5])}
    model = make_model([gemm], feeds, outputs, {"w": randn(4, 5)}, domains={"com.microsoft": 1})
    assert_matches_ort(model, feeds)


def pooling(op, shape, kernel, stride, pad, opset, **attributes):
    window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
    pool = node(op, "x", "y", ceil_mode=1, **window, **attributes)
    return make_model(
        [pool], {"x": (np.float32, shape)}, {"y": (np.float32, [None] * 4)}, opset=opset
    )


@pytest.mark.parametrize("window", [(2, 2, 0), (2, 3, 0), (3, 2, 1), (5, 3, 2)])
def test_an_average_that_counts_its_padding_keeps_its_value_below_opset_19(tmp_path, window):
    model = pooling("AveragePool", [1, 2, "h", "w"], *window, 19, count_include_pad=1)
    written = convert(model, tmp_path, "--opset", 17)
    for size in 6, 8, 10:
        feeds = {"x": randn(1, 2, size, size + 1)}
        assert_close(run_ort(written, feeds), run_ort(model, feeds))


def test_an_average_that_may_drop_a_window_needs_fixed_sizes_below_opset_19(tmp_path):
    model = pooling("AveragePool", [1, 2, "h", "w"], 3, 3, 1, 22, count_include_pad=1)
    assert "it needs opset 19" in refusal(model, tmp_path, "convert", "--opset", 17)
    feeds = {"x": randn(1, 2, 8, 9)}
    written = convert(model, tmp_path, "--opset", 17, "--shape", "x=1x2x8x9")
    assert_close(run_ort(written, feeds), run_ort(model, feeds))


def test_fixing_sizes_that_drop_a_window_gives_a_valid_model(tmp_path):
    model, feeds = pooling("MaxPool", [1, 2, "h", "w"], 2, 3, 1, 14), {"x": randn(1, 2, 8, 9)}
    written = convert(model, tmp_path, "--shape", "x=1x2x8x9")
    assert_close(run_ort(written, feeds), run_ort(model, feeds))


@pytest.mark.parametrize("batch", [1, 2])
def test_an_output_may_have_another_rank_than_the_one_that_was_traced(batch):
    nodes = [node("Squeeze", "x", "s"), node("Sigmoid", "s", "y")]
    model = make_model(nodes, {"x": (np.float32, ["n", 1, 3])}, {"y": (np.float32, ["n", 3])})
    assert_matches_ort(model, {"x": randn(batch, 1, 3)}, package=True)


@pytest.mark.parametrize("shape", [(2, 1, 3, 4), (2, 5, 3, 4), (2, 0, 3, 4)])
def test_an_old_softmax_of_unknown_rank_converts(tmp_path, shape):
    nodes = [node("Squeeze", "x", "s"), node("Softmax", "s", "y", axis=2)]
    inputs, outputs = {"x": (np.float32, [2, "n", 3, 4])}, {"y": (np.float32, [None] * 3)}
    model, feeds = make_model(nodes, inputs, outputs, opset=11), {"x": randn(*shape)}
    assert_close(run_ort(convert(model, tmp_path), feeds), run_ort(model, feeds))


def test_the_opset_that_a_refusal_asks_for_allows_for_rewrites(tmp_path):
    model = one_node("GridSample", {"x": randn(1, 2, 4, 4), "grid": randn(1, 2, 2, 2)}, opset=20)
    assert "it needs opset 16" in refusal(model, tmp_path, "convert", "--opset", 13)
    convert(model, tmp_path, "--opset", 16)


def test_a_renamed_sequence_is_refused_where_identity_takes_none(tmp_path):
    items = helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, [2]))
    model = make_model([node("Identity", "x", "y")], {"x": items}, {"y": items})
    assert "output 'y' only renames" in refusal(model, tmp_path, "convert", "--opset", 13)
    convert(model, tmp_path, "--opset", 14)


@pytest.mark.parametrize("command", ["convert", "split"])
def test_an_output_of_maps_keeps_its_type(tmp_path, command):
    score = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    maps = helper.make_sequence_type_proto(helper.make_map_type_proto(TensorProto.INT64, score))
    nodes = [
        node("Relu", "x", "r"),
        node("ZipMap", "r", "y", domain="ai.onnx.ml", classlabels_int64s=[4, 7]),
    ]
    feeds = {"x": randn(3, 2)}
    model = make_model(nodes, feeds, {"y": maps}, domains={"ai.onnx.ml": 1})
    if command == "convert":
        written = convert(model, tmp_path)
    else:
        tenon("split", save(model, tmp_path / "in.onnx"), "--target", "metis", "-o", tmp_path / "p")
        written = tmp_path / "p" / "postamble.onnx"
    assert onnx.load(written).graph.output[0].type == maps
    assert run_ort(written, feeds | {"r": np.maximum(feeds["x"], 0)}) == run_ort(model, feeds)

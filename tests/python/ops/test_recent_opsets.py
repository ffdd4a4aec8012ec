"""What the node tests leave out of opsets 28 and 29, and settings that must not be ignored."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from support import (
    assert_close,
    assert_matches_ort,
    make_model,
    node,
    one_node,
    randn,
    run_ort,
    run_reference,
    run_tenon,
    save,
    tenon,
)


def assert_matches_reference(model, feeds, **tolerances):
    got = run_tenon(model, feeds, package=True)
    assert_close(got, run_reference(model, feeds), **tolerances)
    return got


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_gguf_formats(name, rng):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    feeds = {"x": rng.integers(0, 256, 24 * size, np.uint8)}
    model = one_node("DequantizePacked", feeds, opset=29, format=name, shape=[12, 2 * elements])
    if name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3")):
        with pytest.raises(AssertionError, match=f"no codebook for the format {name}"):
            run_tenon(model, feeds)
    else:
        assert_matches_reference(model, feeds, rtol=0, atol=0)


@pytest.mark.parametrize("words", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(("radix", "group"), [(2, 1), (8, 1), (3, 5), (3, 39), (256, 7), (5, 14)])
def test_unpack_undoes_pack(radix, group, words, rng):
    codes = rng.integers(0, radix, (2, 83, 3), np.uint8)
    settings = {"radix": radix, "group_size": group, "axis": 1}
    nodes = [
        node("Pack", "x", "words", output_type=words, **settings),
        node("Unpack", "words count", "y", **settings),
    ]
    feeds = {"x": codes, "count": np.array(83)}
    got = assert_matches_reference(make_model(nodes, feeds, ["words", "y"], opset=29), feeds)
    assert_close(got["y"], codes)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", [ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn])
def test_6_bit_weights_are_read_and_written(dtype, raw, tmp_path):
    weights = (np.arange(4099) % 64).astype(np.uint8).view(dtype)
    model = one_node("DequantizeLinear", {}, {"w": weights, "scale": np.float32(1)}, opset=28)
    stored = model.graph.initializer[0]
    if not raw:
        stored.CopyFrom(helper.make_tensor("w", stored.data_type, weights.shape, weights))
    want = {"y": weights.astype("f")}
    assert_close(run_tenon(model, {}, package=True), want, 0, 0)
    tenon("convert", save(model, tmp_path / "in.onnx"), "-o", tmp_path / "out.onnx")
    written = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(written, full_check=True)
    assert (written.ir_version, written.opset_import[0].version) == (14, 28)
    (kept,) = (each for each in written.graph.initializer if each.name == "w")
    assert numpy_helper.to_array(kept).tobytes() == weights.tobytes()


@pytest.mark.parametrize("dtype", [ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn])
def test_casts_to_6_bits_round_and_saturate(dtype):
    feeds = {"x": np.arange(-40, 40, 1 / 64, dtype="f")}
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [node("Cast", "x", "small", to=to), node("Cast", "small", "y", to=TensorProto.FLOAT)]
    assert_matches_reference(make_model(nodes, feeds, ["y"], opset=28), feeds, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [[3, 4, 4], None])
@pytest.mark.parametrize("transposed", [0, 1])
def test_a_gemm_of_a_stack_is_not_taken_for_a_layer(shape, transposed):
    nodes = [node("Gemm", "x w c", "p", transA=transposed), node("Mul", "p scale", "y")]
    weights = {"w": randn(4, 4), "c": randn(4), "scale": randn(4, 1)}
    model = make_model(
        nodes, {"x": ("float32", shape)}, {"y": ("float32", None)}, weights, opset=29
    )
    assert_matches_reference(model, {"x": randn(3, 4, 4)})


@pytest.mark.parametrize("opset", [28, 29])
def test_by_default_onnx_runtime_loads_what_is_written(opset, tmp_path):
    nodes = [node("SwiGLU", "x x", "g"), node("QuantizeLinear", "g scale", "y")]
    feeds = {"x": randn(2, 3)}
    model = make_model(nodes, feeds, ["y"], {"scale": np.float32(0.1)}, opset=opset)
    tenon("convert", save(model, tmp_path / "in.onnx"), "-o", tmp_path / "out.onnx")
    assert_close(run_ort(tmp_path / "out.onnx", feeds), run_reference(model, feeds))


def test_integer_logarithms_from_before_opset_28_still_run():
    feeds = {"x": np.int32([[3, 50], [700, 9]])}
    model = one_node("ReduceLogSum", feeds, opset=13, axes=[1], keepdims=0)
    assert_close(run_tenon(model, feeds, package=True)["y"], np.int32([3, 6]))


def test_old_batch_normalization_trains_when_it_names_its_statistics():
    weights = {name: np.abs(randn(3, seed=seed)) for seed, name in enumerate("sbmv")}
    only = node("BatchNormalization", "x s b m v", "y mean var saved_mean saved_var")
    feeds = {"x": randn(4, 3, 2)}
    assert_matches_ort(make_model([only], feeds, ["y"], weights, opset=11), feeds, package=True)


def test_a_stash_of_doubles_holds_huge_squares():
    feeds = {"x": randn(2, 40) * np.float32(1e30)}
    model = one_node("RMSNormalization", feeds, {"s": np.ones(40, "f")}, opset=23, stash_type=11)
    x = feeds["x"].astype(float)
    assert_close(run_tenon(model, feeds)["y"], np.float32(x / np.sqrt((x * x).mean(1))[:, None]))


def test_quantizing_in_doubles_makes_no_false_tie():
    scale = np.float32(0.1)
    feeds = {"x": (np.arange(200, dtype="f") + np.float32(0.5)) * scale}
    model = one_node("QuantizeLinear", feeds, {"s": scale}, opset=23, precision=11)
    assert_close(run_tenon(model, feeds)["y"], np.uint8(np.rint(feeds["x"] / np.float64(scale))))


IMAGE, HEADS, CODES = randn(1, 1, 4, 4), [randn(1, 2, 3, 4)] * 3, np.uint8([1, 9])
REFUSALS = [
    ("Attention", 25, HEADS, {"left_window_size": -2}, "left_window_size is -2"),
    ("Attention", 23, HEADS, {"softmax_precision": 7}, "softmax_precision is 7"),
    ("Attention", 23, HEADS, {"q_num_heads": 4}, "q_num_heads is 4"),
    ("BatchNormalization", 6, [IMAGE, *[randn(1)] * 4], {"is_test": 0}, "is_test is 0"),
    ("Conv", 17, [IMAGE, IMAGE], {"auto_pad": "VALID", "pads": [1] * 4}, "pads differs"),
    (
        "MaxPool",
        17,
        [IMAGE],
        {"auto_pad": "SAME_UPPER", "pads": [1, 1, 0, 0], "kernel_shape": [2, 2]},
        "pads differs",
    ),
    ("GeGLU", 29, [randn(2), randn(2)], {"approximate": "fast"}, "approximate is 'fast'"),
    ("Gemm", 28, [randn(2, 2, 2), randn(2, 2)], {}, "input 'A'"),
    ("LayerNormalization", 17, [IMAGE, randn(4)], {"stash_type": 6}, "stash_type is 6"),
    ("Mod", 28, [randn(2), randn(2)], {"fmod": 2}, "fmod is 2"),
    ("Pack", 29, [CODES], {"bits": 3}, "a code is 9"),
    ("Pack", 29, [CODES], {"bits": 4, "radix": 16}, "either 'bits'"),
    ("Pack", 29, [CODES], {"radix": 3, "group_size": 40}, "'group_size' is 40"),
    ("QuantizeLinear", 23, [IMAGE, np.float32(1)], {"precision": 3}, "precision is 3"),
    ("SpaceToDepth", 28, [IMAGE], {"blocksize": 2, "mode": "RCD"}, "mode is 'RCD'"),
    ("SwiGLU", 28, [randn(2, 2), randn(2)], {}, "must have the same"),
    ("Unpack", 29, [CODES, np.array(9)], {"bits": 3}, "not what 9 codes take"),
]


@pytest.mark.parametrize(("op", "opset", "inputs", "attributes", "message"), REFUSALS)
def test_refusals(op, opset, inputs, attributes, message):
    feeds = {f"x{index}": x for index, x in enumerate(inputs)}
    with pytest.raises(AssertionError, match=message):
        run_tenon(one_node(op, feeds, opset=opset, **attributes), feeds)

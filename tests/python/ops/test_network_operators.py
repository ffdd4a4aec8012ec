"""The network operators where random nodes do not reach: empty and half-precision data, symbolic
sizes, the choices that ONNX leaves open, and what a wrong node is told."""

import numpy as np
import pytest

from support import assert_close, assert_matches_ort, node, one_node, randn, run_tenon, save, tenon

IMAGE, VECTOR = randn(2, 4, 6, 6), randn(4)
NODES = {
    "Conv": (IMAGE, [randn(3, 4, 3, 3)], {}),
    "ConvTranspose": (IMAGE, [randn(4, 3, 2, 2)], {"strides": [2, 2]}),
    "MatMul": (IMAGE, [randn(6, 5)], {}),
    "Gemm": (randn(2, 4), [randn(4, 4), VECTOR], {}),
    "Einsum": (IMAGE, [randn(6, 4)], {"equation": "bchw,wc->bh"}),
    "MaxPool": (IMAGE, [], {"kernel_shape": [2, 2]}),
    "AveragePool": (IMAGE, [], {"kernel_shape": [2, 2]}),
    "GlobalLpPool": (IMAGE, [], {}),
    "Softmax": (IMAGE, [], {"axis": 1}),
    "Hardmax": (IMAGE, [], {}),
    "LayerNormalization": (IMAGE, [randn(6)], {}),
    "RMSNormalization": (IMAGE, [randn(6)], {}),
    "GroupNormalization": (IMAGE, [VECTOR, VECTOR], {"num_groups": 2}),
    "InstanceNormalization": (IMAGE, [VECTOR, VECTOR], {}),
    "BatchNormalization": (IMAGE, [VECTOR, VECTOR, VECTOR, VECTOR**2], {}),
    "LpNormalization": (IMAGE, [], {}),
    "LRN": (IMAGE, [], {"size": 3}),
    "Det": (IMAGE, [], {}),
    "DFT": (randn(2, 12, 2), [], {}),
    "GRU": (randn(2, 3, 4), [randn(1, 6, 4), randn(1, 6, 2)], {"hidden_size": 2, "layout": 1}),
}


def run_node(op, x, convert=np.asarray):
    _, weights, attributes = NODES[op]
    declared = {"x": (x.dtype, ["batch", *x.shape[1:]])}
    named = {f"w{i}": convert(weight) for i, weight in enumerate(weights)}
    return run_tenon(one_node(op, declared, named, opset=23, **attributes), {"x": x})["y"]


@pytest.mark.parametrize("op", NODES)
def test_an_empty_batch_gives_an_empty_result_of_the_usual_shape(op):
    x = NODES[op][0]
    assert run_node(op, x[:0]).shape == (0, *run_node(op, x).shape[1:])


@pytest.mark.parametrize("op", NODES)
def test_half_precision_is_rounded_once_at_the_end(op):
    x = (NODES[op][0] * (1 if op == "Det" else 300)).astype(np.float16)  # its squares overflow
    exact = run_node(op, x.astype(np.float64), lambda w: w.astype(np.float16).astype(np.float64))
    got = run_node(op, x, lambda w: w.astype(np.float16))
    assert_close(got, exact.astype(np.float16), rtol=1e-3, atol=1e-3)


def test_a_sum_over_nothing_leaves_the_bias():
    feeds = {"a": randn(2, 0), "b": randn(0, 4), "c": VECTOR}
    assert_close(run_tenon(one_node("Gemm", feeds), feeds)["y"], np.tile(VECTOR, (2, 1)))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "size"),
    [
        ("Conv", {"w": randn(4, 4, 3)}, {"pads": [1, 1]}, "length"),
        ("Conv", {"w": randn(4, 4, 4)}, {"auto_pad": "SAME_LOWER"}, "length"),
        ("ConvTranspose", {"w": randn(4, 4, 4)}, {"strides": [2], "pads": [1, 1]}, "length*2"),
        ("MaxPool", {}, {"kernel_shape": [2], "strides": [2]}, "length/2"),
        ("Resize", {"roi": randn(0), "scales": np.float32([1, 1, 0.5])}, {}, "length/2"),
    ],
)
def test_a_symbolic_size_stays_exact(op, inputs, attributes, size, tmp_path):
    model = one_node(op, {"x": ("float32", [1, 4, "length"])}, inputs, **attributes)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    assert tenon("inspect", save(model, tmp_path / "m.onnx")).stdout.count(f"[1,4,{size}]") >= (
        2 if size == "length" else 1
    )


@pytest.mark.parametrize("flags", [[], ["--no-optimize"]])
def test_a_query_that_may_see_no_key_gives_zeros(flags):
    feeds = {name: randn(1, 2, 3, 4, seed=i) for i, name in enumerate("qkv")}
    feeds["mask"] = np.array([[True, False, True], [False] * 3, [True] * 3])
    y = run_tenon(one_node("Attention", feeds, opset=23), feeds, *flags)["y"]
    assert not y[:, :, 1].any()
    assert np.isfinite(y).all() and y[:, :, 0].all()


def test_quantizing_rounds_ties_to_even_and_saturates():
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 300, -300, 3e38, np.inf, -np.inf])
    model = one_node("QuantizeLinear", {"x": x}, {"scale": np.float32(1), "zero": np.int8(1)})
    got = run_tenon(model, {"x": x})["y"]
    assert got.tolist() == [1, 3, 3, 1, -1, 127, -128, 127, 127, -128]


def test_matmul_integer_takes_a_zero_point_for_each_row(rng):
    a, b = rng.integers(0, 256, (70, 90), np.uint8), rng.integers(-128, 128, (90, 5), np.int8)
    feeds = {"a": a, "b": b, "a_zero": a[:, 0].copy(), "b_zero": b[0]}
    want = (a.astype(np.int32) - a[:, :1]) @ (b.astype(np.int32) - b[0])
    assert_close(run_tenon(one_node("MatMulInteger", feeds), feeds)["y"], want)


def test_einsum_broadcasts_ellipses_of_different_ranks():
    feeds = {"a": randn(2, 1, 3, 4), "b": randn(5, 4), "c": randn()}
    model = one_node("Identity", feeds)  # ONNX's own inference crashes on this equation
    model.graph.node[0].CopyFrom(node("Einsum", "a b c", "y", equation="...ij,...j,->i..."))
    model.graph.output[0].ClearField("type")
    assert_close(run_tenon(model, feeds)["y"], np.einsum("...ij,...j,->i...", *feeds.values()))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_takes_channels_last_images(mode):
    constants = {"roi": randn(0), "scales": np.float32([1, 1.5, 0.5, 1])}
    assert_matches_ort(one_node("Resize", {"x": IMAGE}, constants, mode=mode), {"x": IMAGE})


@pytest.mark.parametrize(
    ("op", "weights", "attributes", "message"),
    [
        ("Conv", [randn(3, 5, 3, 3)], {}, "input has 4 channels, but the weights expect 5"),
        ("Conv", [randn(3, 4, 7, 7)], {}, "spans 7 elements, but the input has only 6"),
        ("Conv", [randn(3, 4, 3, 3)], {"kernel_shape": [1, 1]}, "kernel_shape is [1,1], but"),
        ("Conv", [randn(3, 4, 3, 3), VECTOR], {}, "'B' is float32[4], but must have the shape [3]"),
        ("MaxPool", [], {"kernel_shape": [2, 2], "auto_pad": "SAME"}, "auto_pad is 'SAME', but"),
        ("MatMul", [randn(5, 6)], {}, "cannot multiply float32[2,4,6,6] by float32[5,6]"),
        ("Einsum", [], {"equation": "abc->a"}, "the equation 'abc->a' is malformed"),
        ("Resize", [], {}, "exactly one of the inputs 'scales' and 'sizes'"),
        ("Resize", [randn(0), VECTOR**2], {"mode": "area"}, "one of nearest, linear, cubic"),
    ],
)
def test_a_wrong_node_is_told_what_was_expected(op, weights, attributes, message, tmp_path):
    named = {f"w{i}": weight for i, weight in enumerate(weights)}
    path = save(one_node(op, {"x": IMAGE}, named, **attributes), tmp_path / "m.onnx")
    assert message in tenon("run", path, ok=2).stderr

"""Valid models of the kinds that converters and runtimes are known to get wrong."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support import assert_close, assert_matches_ort, make_model, node, randn, run_ort, run_tenon

IMAGE = randn(1, 2, 7, 6)
LARGE = np.float32([[-3e38, -1e4, -104, -89, 0, 89, 104, 1e4, 3e38]])
LOWEST, HIGHEST = -(2**63), 2**63 - 1


def check(nodes, feeds, constants=None, *, outputs=None, **options):
    """Packages and runs. Unless they are listed, every result of a node is an output."""
    outputs = outputs or [name for each in nodes for name in each.output if name]
    assert_matches_ort(make_model(nodes, feeds, outputs, constants, **options), feeds, package=True)


def test_activations_on_large_inputs():
    kinds = ["Sigmoid", "Tanh", "Softplus", "Softmax", "Elu", "Erf", "HardSwish"]
    check([node(kind, "x", kind) for kind in kinds], {"x": LARGE})


@pytest.mark.parametrize("side", ["SAME_UPPER", "SAME_LOWER"])
def test_auto_pad_follows_the_input_size(side):
    conv = node("Conv", "x w", "y", auto_pad=side, strides=[2, 2])
    model = make_model(
        [conv], {"x": ("float32", [1, 2, "h", "w"])}, ["y"], {"w": randn(3, 2, 3, 4)}
    )
    for size in (7, 8):
        assert_matches_ort(model, {"x": randn(1, 2, size, size + 1)}, package=True)


def test_an_empty_cache():
    nodes = [
        node("Concat", "past x", "joined", axis=1),
        node("MatMul", "past w", "none"),
        node("Transpose", "past", "turned", perm=[0, 2, 1]),
        node("MatMul", "turned past", "zeros"),
        node("ReduceSum", "past axes", "sums"),
    ]
    check(nodes, {"past": randn(2, 0, 4), "x": randn(2, 3, 4)}, {"w": randn(4, 5), "axes": [1]})


def test_weights_in_a_side_file(tmp_path):
    feeds, weights = {"x": IMAGE}, {"w": randn(3, 2, 3, 3), "b": randn(3)}
    model = make_model([node("Conv", "x w b", "y")], feeds, ["y"], weights)
    want = run_ort(model, feeds)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert_close(run_tenon(tmp_path / "m.onnx", feeds, package=True), want)


def test_float16_weights_stored_as_integers():
    feeds = {"x": randn(4, dtype=np.float16)}
    model = make_model([node("Mul", "x w", "y")], feeds, {"y": feeds["x"]})
    model.graph.initializer.append(
        helper.make_tensor("w", TensorProto.FLOAT16, [4], [1, -2, 0.5, 8])
    )
    assert model.graph.initializer[0].int32_data
    assert_matches_ort(model, feeds, package=True)


@pytest.mark.parametrize("bias", [(), (3,), (3, 1), (1, 3), (3, 3)])
def test_gemm_bias_shapes(bias):
    gemm = node("Gemm", "x w c", "y", alpha=0.5, beta=2.0, transA=1, transB=1)
    check([gemm], {"x": randn(4, 3)}, {"w": randn(3, 4), "c": randn(*bias)})


def test_weights_listed_as_inputs():
    feeds, weights = {"x": randn(2, 3)}, {"w": randn(3, 4)}
    model = make_model([node("MatMul", "x w", "y")], feeds | weights, ["y"], weights, opset=8)
    model.ir_version = 3
    assert_matches_ort(model, feeds, package=True)


def test_int64_stays_exact():
    kinds = ["Add", "Sub", "Mul", "Div", "Mod", "Max", "Equal"]
    check(
        [node(kind, "x k", kind) for kind in kinds],
        {"x": np.int64([2**60 + 1, -(2**53) - 1, -7])},
        {"k": [3, -5, 2]},
    )


def test_intermediates_that_are_outputs():
    nodes = [
        node("Conv", "x w", "a"),
        node("Relu", "a", "b"),
        node("Add", "b a", "c"),
        node("Neg", "c", "d"),
    ]
    check(nodes, {"x": IMAGE}, {"w": randn(4, 2, 3, 3)})


def test_a_backward_lstm_starts_at_the_end_of_each_sequence():
    lstm = node(
        "LSTM", ["x", "w", "r", "", "lengths"], "y h c", hidden_size=3, direction="bidirectional"
    )
    check(
        [lstm],
        {"x": randn(5, 3, 4), "lengths": np.int32([5, 2, 1])},
        {"w": randn(2, 12, 4), "r": randn(2, 12, 3)},
    )


def test_ceil_mode_drops_a_window_that_starts_in_the_padding():
    pool = node("MaxPool", "x", "y", kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    check([pool], {"x": IMAGE}, outputs={"y": ("float32", None)})


def test_attributes_pass_through_nested_functions():
    def function(name, body, attribute, inner_attribute):
        body[0].attribute.append(
            onnx.AttributeProto(
                name=inner_attribute, ref_attr_name=attribute, type=onnx.AttributeProto.FLOAT
            )
        )
        imports = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
        return helper.make_function("local", name, ["a"], ["b"], body, imports, [attribute])

    inner = function(
        "Inner", [node("LeakyRelu", "a", "t"), node("Add", "t a", "b")], "slope", "alpha"
    )
    outer = function(
        "Outer", [node("Inner", "a", "t", domain="local"), node("Neg", "t", "b")], "gain", "slope"
    )
    nodes = [
        node("Outer", "x", "t", domain="local", gain=0.25),
        node("Outer", "t", "y", domain="local", gain=3.0),
    ]
    check(nodes, {"x": IMAGE}, domains={"local": 1}, functions=[inner, outer])


def test_names_that_are_no_identifiers():
    names = ["a.b:0", "a_b_0", "a b 0", "é" * 40]
    nodes = [
        node("Add", [source, "x"], [name])
        for source, name in zip(["x", *names], names, strict=False)
    ]
    check(nodes, {"x": IMAGE})


def test_omitted_inputs_keep_their_places():
    nodes = [
        node("Clip", ["x", "", "top"], "clipped"),
        node("Slice", ["x", "from", "to", "", "by"], "sliced"),
    ]
    check(nodes, {"x": randn(5, 2)}, {"top": np.float32(0.1), "from": [0], "to": [5], "by": [2]})


def test_outputs_that_are_inputs_constants_or_copies():
    nodes = [node("Relu", "x", "a"), node("Identity", "a", "b"), node("Identity", "k", "c")]
    outputs = dict.fromkeys(["x", "a", "b", "c", "k"], IMAGE)
    check(nodes, {"x": IMAGE}, {"k": -IMAGE}, outputs=outputs)


def test_rank_0_is_not_rank_1():
    nodes = [
        node("Gather", "x i", "picked"),
        node("ReduceSum", "picked", "total", keepdims=0),
        node("Shape", "total", "shape"),
        node("Unsqueeze", "total axes", "listed"),
    ]
    check(nodes, {"x": randn(4), "i": np.array(2)}, {"axes": [0]})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "align_corners", "asymmetric"])
def test_resize_grows_one_axis_and_shrinks_another(mode, coordinates):
    resize = node(
        "Resize", ["x", "", "", "sizes"], "y", mode=mode, coordinate_transformation_mode=coordinates
    )
    check([resize], {"x": IMAGE}, {"sizes": [1, 2, 3, 11]})


@pytest.mark.parametrize(("start", "end", "step"), [(-1, LOWEST, -1), (HIGHEST, 0, -2), (1, 3, -1)])
def test_slice_backward(start, end, step):
    check(
        [node("Slice", "x a b axes c", "y")],
        {"x": IMAGE},
        {"a": [start], "b": [end], "axes": [2], "c": [step]},
    )


def test_softmax_before_opset_13_flattens():
    check([node("Softmax", "x", "y"), node("LogSoftmax", "x", "z", axis=2)], {"x": IMAGE}, opset=11)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("dtype", "margin"), [("float32", 18), ("float64", 40)])
def test_log_softmax_keeps_the_small_logarithm_of_a_sure_class(dtype, margin, axis):
    x = (margin * (np.eye(21) - 1)).astype(dtype)
    model = make_model([node("LogSoftmax", "x", "y", axis=axis)], {"x": x}, ["y"])
    want = x - np.log1p(20 * np.exp(-float(margin)))
    np.testing.assert_allclose(run_tenon(model, {"x": x})["y"], want, rtol=1e-5, atol=0)


def test_nodes_out_of_order():
    check(
        [node("Add", "b a", "y"), node("Exp", "a", "b"), node("Neg", "x", "a")],
        {"x": IMAGE},
        outputs={"y": IMAGE},
    )


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
def test_zeros_padded_before_a_pool_count(kind):
    nodes = [node("Pad", "x pads", "padded"), node(kind, "padded", "y", kernel_shape=[3, 3])]
    check(nodes, {"x": -abs(IMAGE)}, {"pads": [0, 0, 1, 1] * 2}, outputs=["y"])


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [2, 33, 999])
def test_top_k_of_long_lines_with_ties_and_nans(k, largest):
    x = np.round(randn(4, 1000) * 20)
    x[1, ::97], x[2, :40], x[3, 500:503] = np.nan, np.nan, [np.inf, -np.inf, -0.0]
    model = make_model(
        [node("TopK", "x k", "y i", largest=largest)], {"x": x}, ["y", "i"], {"k": [k]}
    )
    ranks = np.nan_to_num(x.astype(float), nan=1e99, posinf=1e98, neginf=-1e98)
    want = np.argsort(-ranks if largest else ranks, kind="stable")[:, :k]
    np.testing.assert_array_equal(run_tenon(model, {"x": x})["i"], want)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_division_near_the_largest_int32(dtype):
    rng = np.random.default_rng(0)
    x = (2**31 - 1 - rng.integers(0, 99, (3, 700))).astype(dtype)
    z = (2 ** rng.uniform(0, 31, (3, 700))).astype(dtype)
    check([node("Div", "x z", "y"), node("Mod", "x z", "m")], {"x": x, "z": z})
    check([node("Div", "x z", "y"), node("Mod", "x z", "m")], {"x": -x, "z": z})

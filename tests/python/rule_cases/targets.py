"""Cases for the rewrites that fit nodes to accelerators."""

import numpy as np
from onnx import TensorProto

from rule_cases import Case, const, floats, ints
from support import node, randn


def calm(*shape):
    """For sums of products, where extreme values overflow in an order of their own."""
    return floats(*shape, extreme=False)


def weights(*shape):
    return const(randn(*shape) / 2)


def number(value):
    return const(np.float32(value))


def listed(*values):
    return const(np.array(values, np.int64))


IMAGE = calm(1, 4, 7, 6)
PAD_FIRST = {"before": [node("Pad", "x0 x1", "padded")]}


def window_cases():
    for mode in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        automatic = {"auto_pad": mode, "strides": [2, 2]}
        yield Case("write_pads_out", "Conv", 17, [IMAGE, weights(3, 4, 3, 3)], automatic)
        yield Case("write_pads_out", "ConvTranspose", 17, [IMAGE, weights(4, 2, 3, 3)], automatic)
        for op in ("MaxPool", "AveragePool"):
            yield Case("write_pads_out", op, 17, [IMAGE], automatic | {"kernel_shape": [3, 2]})
    ceiling = {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1}
    yield Case("write_pads_out", "MaxPool", 17, [IMAGE], ceiling)
    yield Case("write_pads_out", "AveragePool", 17, [IMAGE], ceiling)
    shaped = {"strides": [2, 2], "output_shape": [14, 12]}
    yield Case("write_pads_out", "ConvTranspose", 17, [IMAGE, weights(4, 2, 3, 3)], shaped)

    lopsided = {"pads": [2, 0, 1, 2]}
    counted = lopsided | {"kernel_shape": [3, 3], "count_include_pad": 1}
    yield Case("pad_beforehand", "Conv", 17, [IMAGE, weights(2, 4, 3, 3)], lopsided)
    yield Case("pad_beforehand", "AveragePool", 17, [IMAGE], counted)
    overhanging = {"kernel_shape": [3, 3], "strides": [3, 2], "pads": [1] * 4, "ceil_mode": 1}
    yield Case("count_pads_as_input", "AveragePool", 19, [IMAGE], counted | overhanging)
    pads, window = listed(0, 0, 1, 2, 0, 0, 0, 1), {"kernel_shape": [3, 3]}
    inputs = [IMAGE, pads, weights(2, 4, 3, 3)]
    yield Case(
        "absorb_pad", "Conv", 17, inputs, lopsided, node_inputs=["padded", "x2"], **PAD_FIRST
    )
    yield Case(
        "absorb_pad", "AveragePool", 17, [IMAGE, pads], window, node_inputs=["padded"], **PAD_FIRST
    )
    rectified = [node("Relu", "x0", "above"), node("Pad", "above x1", "padded")]
    yield Case(
        "absorb_pad", "MaxPool", 17, [IMAGE, pads], window, before=rectified, node_inputs=["padded"]
    )
    yield Case("drop_unused_indices", "MaxPool", 17, [IMAGE], window | {"storage_order": 1})

    for op in ("ReduceMean", "ReduceMax"):
        yield Case("reduce_by_pooling", op, 18, [IMAGE, listed(-1, 2)])
        yield Case("reduce_by_pooling", op, 18, [IMAGE, listed(2)], {"keepdims": 0})
    yield Case("sum_as_scaled_mean", "ReduceSum", 18, [IMAGE, listed(2, 3)], {"keepdims": 0})
    yield Case("average_channels_by_convolution", "ReduceMean", 18, [IMAGE, listed(1)])
    yield Case("global_pool_as_window", "GlobalAveragePool", 17, [IMAGE])
    yield Case("global_pool_as_window", "GlobalMaxPool", 17, [floats(2, 3, 5)])


def arithmetic_cases():
    x, truths = floats(2, 3, 4, 4), ints(3, 5, high=2, dtype=bool)
    yield Case("operand_as_scalar", "Add", 17, [x, weights(1, 1)])
    yield Case("operand_with_every_axis", "Sub", 17, [weights(3, 1, 1), x])
    yield Case("scalar_for_each_channel", "Div", 17, [x, number(3)])
    yield Case("difference_as_sum", "Sub", 17, [x, floats(4)])
    yield Case("difference_as_sum", "Sub", 17, [ints(5), ints(5)])
    yield Case("sum_as_difference", "Add", 17, [weights(4), x])
    yield Case("quotient_as_product", "Div", 17, [x, const(np.float32([255, -7, 3, 1e20]))])
    yield Case("square_from_two_tensors", "Mul", 17, [x], node_inputs=["x0", "x0"])
    for exponent in (1, 2, 3, 4):
        yield Case("power_as_products", "Pow", 17, [x, number(exponent)])
    yield Case("power_as_roots", "Pow", 17, [floats(2, 3, 4, low=0), number(0.75)])
    yield Case("dividend_from_divisor", "Div", 17, [number(3), x])
    yield Case("abs_as_two_relus", "Abs", 17, [x])
    for op in ("And", "Or", "Xor"):
        yield Case("logic_as_arithmetic", op, 17, [truths, truths])
    expanded = {"before": [node("Expand", "x1 x2", "wide")], "node_inputs": ["wide", "x0"]}
    yield Case(
        "broadcast_without_expand", "Sub", 17, [x, floats(3, 1, 1), listed(2, 3, 4, 4)], **expanded
    )


def activation_cases():
    x = floats(6, 20)
    yield Case("clip_as_hard_tanh", "Clip", 17, [x, number(-0.5), number(0.5)])
    for low, high in ((0, 1), (-1, 6), (0, 1e6)):
        yield Case("clip_as_relu6", "Clip", 17, [x, number(low), number(high)])
    yield Case("hard_sigmoid_with_slope_one_sixth", "HardSigmoid", 17, [x], {"beta": 0.6})
    with_nan = np.float32([np.nan, 1, -np.inf, 2])
    for op in ("Max", "Min"):
        yield Case("bound_as_clip", op, 17, [x, number(0)])
        yield Case("bound_as_clip", op, 17, [number(-2), x])
        yield Case("bound_as_shifted_relu", op, 17, [x, number(1.5)])
        yield Case("extreme_by_choosing", op, 17, [with_nan, with_nan[::-1].copy()])
        yield Case("extreme_by_choosing", op, 17, [x, floats(20)])
    yield Case("elu_from_selu", "Elu", 17, [x], {"alpha": 0.7})
    # The bound that the report promises.
    grid = np.linspace(-6, 6, 4001, dtype=np.float32)
    yield Case("erf_by_tanh", "Erf", 17, [grid], rtol=0, atol=3.7e-4)
    yield Case("erf_by_tanh", "Erf", 17, [x], rtol=0, atol=3.7e-4)


def matrix_cases():
    for shape in ((5,), (3, 5), (2, 3, 5)):
        yield Case("matmul_as_gemm", "MatMul", 17, [calm(*shape), weights(5, 4)])
    product = {"before": [node("MatMul", "x0 x1", "product")], "node_inputs": ["x2", "product"]}
    yield Case(
        "matmul_and_bias_as_gemm", "Add", 17, [calm(2, 3, 5), weights(5, 4), weights(4)], **product
    )
    yield Case("left_matmul_as_convolution", "MatMul", 17, [weights(4, 3), calm(2, 3, 5)])
    for shape in ((5, 3), (5, 1)):
        yield Case(
            "transpose_first_operand", "Gemm", 17, [calm(*shape), weights(5, 4)], {"transA": 1}
        )
    turned = {"before": [node("Transpose", "x0", "turned")], "node_inputs": ["turned", "x1"]}
    yield Case(
        "transpose_first_operand", "Gemm", 17, [calm(3, 5), weights(5, 4)], {"transA": 1}, **turned
    )
    scaled = {"alpha": 0.5, "beta": 2.0}
    for rule in ("gemm_with_plain_weights", "gemm_with_transposed_weights", "gemm_as_convolution"):
        yield Case(rule, "Gemm", 17, [calm(3, 5), weights(5, 4), weights(4)], scaled)
        yield Case(
            rule, "Gemm", 17, [calm(3, 5), weights(4, 5), calm(3, 1)], scaled | {"transB": 1}
        )


def movement_cases():
    x = floats(2, 3, 4, 5)
    yield Case("axis_from_front", "Concat", 17, [x, x], {"axis": -3})
    yield Case("axis_from_front", "Softmax", 17, [calm(2, 3, 4)])
    yield Case("axes_from_front", "Unsqueeze", 17, [x, listed(-1, 1)])
    yield Case("axes_from_front", "ReduceMax", 18, [x, listed(-2)])
    yield Case("reshape_to_literal_sizes", "Reshape", 17, [x, listed(0, -1, 5)])
    yield Case("reshape_as_flatten", "Reshape", 17, [x, listed(6, 20)])
    yield Case("reshape_as_flatten", "Reshape", 17, [x, listed(1, -1)])
    yield Case("reshape_as_change_of_axes", "Reshape", 17, [x, listed(1, 2, 3, 1, 4, 5)])
    yield Case("reshape_as_change_of_axes", "Reshape", 17, [floats(1, 3, 1, 1), listed(1, 3)])
    yield Case(
        "transpose_as_reshape", "Transpose", 17, [floats(2, 3, 1, 1)], {"perm": [0, 2, 3, 1]}
    )
    bounds = [listed(1, 0, -1), listed(3, 9, -9), listed(-3, 2, 3), listed(1, 1, -2)]
    yield Case("slice_axis_by_axis", "Slice", 17, [x, *bounds])
    yield Case("slice_axis_by_axis", "Slice", 17, [x, listed(0, 1), listed(1, 3)])
    yield Case("split_as_slices", "Split", 18, [x], {"axis": -1, "num_outputs": 3}, outputs=3)
    yield Case("gather_as_slice", "Gather", 17, [x, const(np.int64(-1))], {"axis": 2})
    yield Case("pad_as_concat", "Pad", 17, [x, listed(0, 1, -1, 2, 1, 0, 2, -2), number(7)])
    yield Case("pad_as_concat", "Pad", 17, [x, listed(0, 0, 1, 1, 0, 0, 1, 1), floats()])
    for rule in ("pad_as_gather", "pad_as_slices"):
        for mode in ("reflect", "edge", "wrap"):
            yield Case(rule, "Pad", 19, [x, listed(0, 0, 2, 0, 0, 1, 3, 2)], {"mode": mode})


def resize_cases():
    x, doubled = calm(1, 2, 4, 5), const(np.float32([1, 1, 2, 3]))
    empty = const(np.float32([]))
    linear = {"mode": "linear", "nearest_mode": "ceil"}
    yield Case("drop_idle_resize_settings", "Resize", 17, [x, empty, doubled], linear)
    yield Case("resize_as_plain_repeats", "Resize", 17, [x, None, doubled])
    yield Case("resize_as_plain_repeats", "Resize", 17, [x, None, None, listed(1, 2, 4, 5)], linear)
    for coordinates in ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"):
        modes = [{"mode": "linear"}, {"mode": "cubic"}]
        modes += [{"nearest_mode": each} for each in ("floor", "ceil", "round_prefer_ceil")]
        for mode in [*modes, {}]:
            settings = mode | {"coordinate_transformation_mode": coordinates}
            yield Case(
                "resize_by_gathering", "Resize", 17, [x, None, None, listed(1, 2, 8, 3)], settings
            )


def recurrence_cases():
    for op, gates, outputs in (("RNN", 1, 2), ("GRU", 3, 2), ("LSTM", 4, 3)):
        for rule, batch in (("unroll_recurrence", 2), ("unroll_recurrence_sideways", 1)):
            for direction, both in (("forward", 1), ("reverse", 1), ("bidirectional", 2)):
                learned = [weights(both, gates * 3, 5), weights(both, gates * 3, 3)]
                settings = {"hidden_size": 3, "direction": direction}
                yield Case(rule, op, 17, [calm(4, batch, 5), *learned], settings, outputs)
            lengths = ints(batch, low=1, high=4, dtype=np.int32)
            inputs = [
                calm(4, batch, 5),
                *learned,
                weights(2, gates * 6),
                lengths,
                calm(2, batch, 3),
            ]
            inputs += [calm(2, batch, 3), weights(2, 9)] if op == "LSTM" else []
            settings = settings | ({"linear_before_reset": 1} if op == "GRU" else {"clip": 0.8})
            yield Case(rule, op, 17, inputs, settings, outputs)
    inputs = [calm(3, 2, 5), weights(1, 12, 5), weights(1, 12, 3)]
    odd = {"hidden_size": 3, "input_forget": 1, "activations": ["Sigmoid", "Relu", "Softsign"]}
    yield Case("unroll_recurrence", "LSTM", 17, inputs, odd, 3)


def index_cases():
    widened = [node("Cast", "x0", "wide", to=TensorProto.INT64)]
    small = ints(6, high=5, dtype=np.uint8)
    for op in ("Mul", "Sub", "Less"):
        yield Case(
            "compute_in_int32",
            op,
            17,
            [small, listed(3)],
            before=widened,
            node_inputs=["wide", "x1"],
        )
    yield Case("narrow_indices", "Gather", 17, [floats(5, 2), listed(4, -1, 0)])
    yield Case(
        "skip_widening_of_indices",
        "Gather",
        17,
        [small, floats(5, 2)],
        before=widened,
        node_inputs=["x1", "wide"],
    )


def rank_cases():
    rule, line = "raise_to_four_axes", calm(2, 4, 9)
    spaced = {"pads": [1, 2], "strides": [2]}
    yield Case(
        rule,
        "Conv",
        17,
        [line, weights(4, 2, 3), weights(4)],
        spaced | {"group": 2, "dilations": [2]},
    )
    yield Case(
        rule, "Conv", 17, [floats(2, 4, 9, extreme=False, dims=["n", 4, "t"]), weights(3, 4, 3)]
    )
    yield Case(
        rule, "ConvTranspose", 17, [line, weights(4, 2, 3)], spaced | {"output_padding": [1]}
    )
    yield Case(rule, "MaxPool", 17, [line], {"kernel_shape": [2], "strides": [2], "ceil_mode": 1})
    yield Case(rule, "AveragePool", 17, [line], spaced | {"kernel_shape": [3]})
    yield Case(rule, "GlobalAveragePool", 17, [line])
    statistics = [weights(4), weights(4), weights(4), const(np.float32([1, 2, 3, 4]))]
    yield Case(rule, "BatchNormalization", 17, [calm(3, 4), *statistics])
    yield Case(rule, "Concat", 17, [line, line], {"axis": -1})
    yield Case(rule, "Split", 18, [line], {"axis": 1, "num_outputs": 2}, outputs=2)
    yield Case(rule, "Slice", 17, [line, listed(1), listed(8), listed(2), listed(3)])
    yield Case(rule, "Mul", 17, [line, calm(2, 4, 1)])
    yield Case(rule, "Sub", 17, [weights(4), floats(3, 4)])
    yield Case(rule, "Clip", 17, [floats(5), None, number(1)])
    yield Case("last_axis_as_channels", "Add", 17, [line, weights(9)])
    viewed = {"before": [node("Reshape", "x0 x1", "flat")], "node_inputs": ["flat", "x2"]}
    yield Case("compute_before_view", "Sub", 17, [IMAGE, listed(4, 42), weights(4, 1)], **viewed)


def sparse_cases():
    depthwise = {"group": 4, "pads": [0, 1, 1, 2], "dilations": [1, 2]}
    for kernel in ((1, 3), (4, 1), (2, 3)):
        yield Case("make_kernel_square", "Conv", 17, [IMAGE, weights(4, 1, *kernel)], depthwise)
    yield Case(
        "make_kernel_square",
        "Conv",
        17,
        [calm(1, 4, 1, 9), weights(4, 1, 1, 3)],
        {"group": 4, "strides": [1, 2]},
    )
    yield Case("join_groups", "Conv", 17, [IMAGE, weights(6, 2, 2, 3), weights(6)], {"group": 2})
    yield Case("join_groups", "ConvTranspose", 17, [IMAGE, weights(4, 3, 2, 2)], {"group": 2})
    uneven = {"pads": [0, 2, 1, 0], "strides": [2, 2], "output_padding": [0, 1]}
    yield Case(
        "even_out_transposed_pads", "ConvTranspose", 17, [IMAGE, weights(4, 2, 3, 3)], uneven
    )
    for start, end, axis, step in ((0, 99, 2, 2), (1, 99, 3, 2), (-5, -1, 2, 1), (2, 5, 3, 3)):
        bounds = [listed(each) for each in (start, end, axis, step)]
        yield Case("slice_as_convolution", "Slice", 17, [IMAGE, *bounds])
    yield Case(
        "space_to_depth_as_convolution", "SpaceToDepth", 17, [floats(2, 3, 4, 6)], {"blocksize": 2}
    )
    for mode in ("DCR", "CRD"):
        yield Case(
            "depth_to_space_as_convolution",
            "DepthToSpace",
            17,
            [floats(1, 12, 2, 3)],
            {"blocksize": 2, "mode": mode},
        )
    yield Case(
        "gather_channels_by_convolution", "Gather", 17, [IMAGE, listed(2, -1, 2)], {"axis": 1}
    )
    shuffle = [
        node("Reshape", "x0 x1", "groups"),
        node("Transpose", "groups", "swapped", perm=[0, 2, 1, 3, 4]),
    ]
    inputs = [floats(2, 6, 2, 2), listed(2, 2, 3, 2, 2), listed(2, 6, 2, 2)]
    yield Case(
        "channel_shuffle_as_gather",
        "Reshape",
        17,
        inputs,
        before=shuffle,
        node_inputs=["swapped", "x2"],
    )


CASES = [
    *window_cases(),
    *arithmetic_cases(),
    *activation_cases(),
    *matrix_cases(),
    *movement_cases(),
    *resize_cases(),
    *recurrence_cases(),
    *index_cases(),
    *rank_cases(),
    *sparse_cases(),
]

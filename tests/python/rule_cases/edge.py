"""Cases for the rewrites that work across channels, in pieces, or through small windows."""

import itertools

import numpy as np

from rule_cases import Case, floats
from rule_cases.targets import calm, listed, weights
from support import node


def after_view(rule, op, shape, view, *others, draw=calm, **attributes):
    """The operator reads an image of `shape` that is reshaped to `view`."""
    names = ["viewed", *(f"x{2 + index}" for index in range(len(others)))]
    before = [node("Reshape", "x0 x1", "viewed")]
    inputs = [draw(*shape), listed(*view), *others]
    return Case(rule, op, 18, inputs, attributes, before=before, node_inputs=names)


def moved(rule, shape, view, perm, result):
    before = [node("Reshape", "x0 x1", "viewed"), node("Transpose", "viewed", "turned", perm=perm)]
    inputs = [calm(*shape), listed(*view), listed(*result)]
    return Case(rule, "Reshape", 17, inputs, before=before, node_inputs=["turned", "x2"])


def channel_cases():
    image = (2, 12, 2, 3)
    for op in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"):
        yield after_view("reduce_blocks_of_channels", op, image, (2, 2, 3, 2, 6), listed(2))
    for op in ("ReduceMax", "ReduceMin"):
        yield Case("extreme_by_halving", op, 18, [floats(2, 11, 2, 3), listed(-3)])
    yield after_view("extreme_by_halving", "ReduceMax", image, (2, 3, 24), listed(1), keepdims=0)
    yield after_view(
        "softmax_of_two_as_sigmoids", "Softmax", image, (6, 2, 12), draw=floats, axis=1
    )
    for shape in ((2, 1, 4, 5), (2, 3, 1, 5), (2, 1, 1, 1)):
        inputs = [floats(*shape), listed(2, 3, 4, 5)]
        yield Case("expand_by_convolution_and_resizing", "Expand", 17, inputs)
    yield Case("expand_operands", "Sub", 17, [floats(1, 3, 4, 1), floats(1, 1, 4, 5)])
    yield after_view("compute_before_view", "Mul", image, (2, 3, 4, 2, 3), calm(2, 3, 4, 1, 1))
    for op in ("Max", "Min"):
        yield Case("extreme_by_relu", op, 17, [calm(3, 9), calm(9)])


def move_cases():
    yield moved("moves_as_one_view", (1, 6, 1, 1), (1, 1, 2, 3), [0, 2, 1, 3], (1, 6))
    yield moved("channel_shuffle_as_gather", (2, 12, 1, 1), (2, 3, 2, 2), [0, 2, 1, 3], (2, 2, 6))
    for rows, columns in ((8, 3), (6, 6)):
        image, band = (2, 3, rows, columns), rows * columns // 4
        yield moved("stack_bands_as_channels", image, (2, 3, 4, band), [0, 2, 1, 3], (8, 3, band))
        yield moved(
            "unstack_bands_from_channels", (8, 3, band), (2, 4, 3, band), [0, 2, 1, 3], image
        )


def piece_cases():
    x = floats(2, 3, 7, 4)
    for start, end in ((0, 3), (2, 99), (-5, -1), (-99, 7)):
        yield Case("slice_as_split", "Slice", 17, [x, listed(start), listed(end), listed(-2)])
    yield Case("gather_as_pieces", "Gather", 17, [x, listed(6, -1, 0, 2)], {"axis": 2})
    for mode, coordinates in (
        ("linear", "align_corners"),
        ("linear", "half_pixel"),
        ("cubic", "half_pixel"),
        ("nearest", "asymmetric"),
    ):
        settings = {"mode": mode, "coordinate_transformation_mode": coordinates}
        inputs = [calm(1, 2, 5, 7), None, None, listed(1, 2, 9, 4)]
        yield Case("resize_line_by_line", "Resize", 17, inputs, settings)


def window_cases():
    for kernel, settings in (
        ((2, 2), {"strides": [2, 2]}),
        ((4, 4), {"strides": [2, 2], "pads": [1] * 4, "group": 2}),
        ((3, 3), {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 1]}),
        ((5, 3), {"strides": [3, 2], "pads": [4, 0, 1, 2]}),
        ((3, 2), {"pads": [0, 1, 2, 0]}),
        ((7,), {"strides": [4], "auto_pad": "SAME_UPPER"}),
    ):
        bias = weights(3 * settings.get("group", 1))
        inputs = [calm(2, 4, *(5, 6)[: len(kernel)]), weights(4, 3, *kernel), bias]
        yield Case("transposed_convolution_by_phases", "ConvTranspose", 17, inputs, settings)
    for kernel, (strides, pads) in itertools.product(
        ([5, 5], [8, 2]), (([1, 1], [2, 1, 2, 1]), ([3, 2], [4, 0, 0, 1]))
    ):
        settings = {"kernel_shape": kernel, "strides": strides, "pads": pads}
        yield Case("large_pool_as_chain", "MaxPool", 17, [floats(1, 2, 9, 8)], settings)


def erf_cases():
    for x in (np.linspace(-8, 8, 4001, dtype=np.float32), floats(200)):
        yield Case("erf_as_tanh_of_polynomial", "Erf", 17, [x], rtol=0, atol=5e-7)


CASES = [*channel_cases(), *move_cases(), *piece_cases(), *window_cases(), *erf_cases()]

"""The rewrites that the proved targets call for."""

import numpy as np

from . import Case, const, floats


def plain(*shape):
    return floats(*shape, extreme=False)


FIVE = floats(1, 2, 3, 4, 5)
ALONG_ONE_RUN = [
    ("Softmax", [FIVE], {"axis": 2}, 1),
    ("ArgMax", [plain(1, 2, 3, 4, 5)], {"axis": -1, "keepdims": 0}, 1),
    ("Concat", [FIVE, floats(1, 7, 3, 4, 5)], {"axis": 1}, 1),
    ("Split", [FIVE, const([1, 3])], {"axis": 3}, 2),
    ("Gather", [FIVE, const([[2, 0], [1, -1]])], {"axis": 2}, 1),
    ("Slice", [FIVE, const([-1]), const([0]), const([3]), const([-2])], {}, 1),
    ("Pad", [FIVE, const([0, 0, 0, 2, 0, 0, 0, 0, 1, 0])], {"mode": "reflect"}, 1),
    ("CumSum", [plain(1, 2, 3, 4, 5), const(-3)], {"reverse": 1}, 1),
    ("ReduceMax", [FIVE, const([2, 1])], {"keepdims": 0}, 1),
]
UNEVEN = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 2, 1], "ceil_mode": 1}
DILATED = {"kernel_shape": [3, 2], "strides": [2, 1], "dilations": [2, 3]}
BOX = {"kernel_shape": [2, 3, 2], "strides": [1, 2, 2], "pads": [0, 1, 1, 1, 1, 0], "ceil_mode": 1}
SPREAD = {"strides": [3, 2], "dilations": [2, 1], "pads": [5, 0, 1, 2], "output_padding": [1, 0]}
WEIGHTS = const(np.linspace(-1, 1, 72, dtype=np.float32).reshape(4, 3, 3, 2))

CASES = [
    *(
        Case(rule, op, 18, inputs, attributes, outputs)
        for rule in ("compute_on_fewest_axes", "compute_along_rows", "compute_along_channels")
        for op, inputs, attributes, outputs in ALONG_ONE_RUN
    ),
    *(
        Case(rule, "Max", 18, [FIVE, floats(*other)])
        for rule in ("broadcast_on_fewest_axes", "broadcast_on_four_axes")
        for other in [(1, 2, 3, 4, 5), (3, 4, 1), (2, 1, 4, 1), ()]
    ),
    Case("transpose_on_fewest_axes", "Transpose", 18, [FIVE], {"perm": [3, 4, 0, 2, 1]}),
    Case("reduce_axis_by_axis", "ReduceL2", 18, [plain(2, 3, 4, 5), const([1, 3])]),
    Case("reduce_axis_by_axis", "ReduceMean", 18, [plain(2, 3, 4)], {"keepdims": 0}),
    Case("pad_axis_by_axis", "Pad", 18, [floats(3, 4), const([1, 2, 2, 0])], {"mode": "edge"}),
    Case("pool_axis_by_axis", "MaxPool", 19, [floats(2, 3, 5, 8, 7)], BOX),
    Case("pool_axis_by_axis", "AveragePool", 19, [plain(2, 3, 5, 8, 7)], BOX),
    Case("pad_maximum_beforehand", "MaxPool", 19, [floats(1, 2, 9, 9)], UNEVEN),
    *(
        Case(
            "average_and_correct",
            "AveragePool",
            19,
            [plain(1, 2, 9, 9)],
            UNEVEN | {"count_include_pad": counts},
        )
        for counts in (0, 1)
    ),
    *(
        Case("lp_pool_by_average", "LpPool", 18, [plain(1, 2, 9, 9)], UNEVEN | {"p": p})
        for p in (1, 2, 3)
    ),
    Case("pool_by_shifted_slices", "MaxPool", 19, [floats(1, 2, 10, 9)], DILATED),
    Case("pool_by_shifted_slices", "AveragePool", 19, [plain(1, 2, 10, 9)], DILATED),
    Case(
        "transposed_convolution_by_spreading",
        "ConvTranspose",
        18,
        [plain(2, 4, 5, 6), WEIGHTS, plain(6)],
        SPREAD | {"group": 2},
    ),
    Case(
        "convolve_group_by_group", "Conv", 18, [plain(2, 6, 5, 6), WEIGHTS, plain(4)], {"group": 2}
    ),
    Case(
        "stride_by_slicing",
        "Conv",
        18,
        [plain(1, 3, 12, 11), WEIGHTS, plain(4)],
        {"dilations": [2, 2], "strides": [3, 2], "pads": [0, 1, 2, 1]},
    ),
    Case("slice_as_gather", "Slice", 18, [FIVE, const([-1]), const([-9]), const([4]), const([-2])]),
    Case("tile_as_concat", "Tile", 18, [floats(2, 3), const([3, 2])]),
    Case("product_of_pieces", "ReduceProd", 18, [plain(2, 5, 3), const([1])], {"keepdims": 0}),
    Case("running_sum_of_pieces", "CumSum", 18, [plain(2, 5, 3), const(1)]),
    Case("running_sum_of_pieces", "CumSum", 18, [plain(2, 5, 3), const(-1)], {"reverse": 1}),
    Case("drop_default_attributes", "HardSigmoid", 18, [floats(9)], {"alpha": 0.4, "beta": 0.5}),
    Case("add_zero_bias", "LayerNormalization", 18, [plain(2, 5), const(np.ones(5, "f"))]),
    Case("minimum_by_maximum", "Min", 18, [floats(3), floats(2, 3)]),
    Case("minimum_by_maximum", "ReduceMin", 18, [floats(2, 3), const([1])]),
    Case("celu_as_scaled_elu", "Celu", 18, [floats(9)], {"alpha": 2.0}),
]

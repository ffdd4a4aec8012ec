"""Rules of the operators that make, move and reduce elements."""

import numpy as np
from onnx import helper, numpy_helper

from rule_cases import Case, const, floats, ints
from support import node


def plain(*shape, **options):
    return floats(*shape, extreme=False, **options)


def reduction(rule, op, function, **options):
    """Over the last axis, against NumPy in float64, with the axes known only at run time."""

    def oracle(x, _):
        return [function(x.astype(np.float64)).astype(x.dtype)]

    infinite = np.float32([[np.inf, 1], [-np.inf, -np.inf], [0, 0], [np.nan, 1]])
    return [
        Case(rule, op, 18, [x, np.int64([-1])], {"keepdims": 0}, oracle=oracle, **options)
        for x in (floats(200, 3), infinite, plain(2, 0))
    ]


def sequence_item(position, split=None, **attributes):
    inputs = [plain(2, 7), const(position), *([] if split is None else [const(split)])]
    source = node("SplitToSequence", ["x0", "x2"][: len(inputs) - 1], "s", axis=1, **attributes)
    return Case("item_of_split", "SequenceAt", 18, inputs, before=[source], node_inputs=["s", "x1"])


def written_to_cache(cache, update, starts):
    result = cache.copy()
    for batch, start in enumerate(starts):
        for step in range(update.shape[2]):
            result[batch, :, (start + step) % cache.shape[2]] = update[batch, :, step]
    return [result]


SEVEN = numpy_helper.from_array(np.int32([7]))
ON_OFF = np.float32([-1, 5])
FLAGS = ints(4, 3, high=2, dtype=bool)
CERTAIN = np.float32([[-np.inf, 0, -np.inf], [-200, -200, 100]])

CASES = [
    Case("constant_as_its_value", "Constant", 13, [], {"value_floats": [1.5, 2]}),
    Case("constant_as_its_value", "Constant", 13, [], {"value_int": 2**62 + 1}),
    Case("constant_as_its_value", "Constant", 13, [], {"value_strings": ["a", "", "bc"]}),
    Case(
        "constant_of_shape_as_expand", "ConstantOfShape", 20, [np.int64([2, 3])], {"value": SEVEN}
    ),
    Case("constant_of_shape_as_expand", "ConstantOfShape", 9, [np.int64([])]),
    Case(
        "shape_part_as_slice",
        "Shape",
        15,
        [plain(2, 3, 4, dims=["a", "b", "c"])],
        {"start": -9, "end": -1},
    ),
    Case(
        "half_range_in_float32",
        "Range",
        27,
        [np.float16(x) for x in (2040, 2056, 1)],
        oracle=lambda *_: [np.arange(2040, 2056).astype(np.float16)],
    ),
    Case("size_as_product", "Size", 13, [plain(2, 3, dims=["a", "b"])]),
    *(
        Case(
            "reshape_without_allowzero",
            "Reshape",
            14,
            [plain(*source), np.int64(target)],
            {"allowzero": 1},
        )
        for source, target in [((2, 6), (3, 1, 4)), ((3, 0), (0, 5, 0)), ((0, 4), (4, 0))]
    ),
    Case(
        "reshape_without_allowzero", "Reshape", 14, [plain(2, 6), const([-1, 4])], {"allowzero": 1}
    ),
    Case("flatten_as_reshape", "Flatten", 13, [plain(2, 3, 4, dims=["a", 3, 4])]),
    Case("flatten_as_reshape", "Flatten", 13, [plain(0, 3, 4, dims=["a", "b", 4])]),
    Case("flatten_as_reshape", "Flatten", 13, [plain(2, 3, 4, dims=["a", "b", "c"])], {"axis": -1}),
    Case("axes_as_input", "Squeeze", 11, [plain(1, 3, 1)]),
    Case("axes_as_input", "Unsqueeze", 11, [plain(2, 3)], {"axes": [-1, 0]}),
    Case("axes_change_as_reshape", "Squeeze", 13, [plain(1, 3, 2, dims=[1, "a", 2]), const([0])]),
    Case("axes_change_as_reshape", "Unsqueeze", 13, [plain(2, 3, dims=["a", "b"]), const([2])]),
    Case("tile_as_expand", "Tile", 13, [plain(2, 3, 2), const([2, 1, 3])]),
    *(
        Case(
            "depth_to_space_as_transpose",
            "DepthToSpace",
            13,
            [plain(2, 8, 2, 3, dims=["n", 8, "h", "w"])],
            {"blocksize": 2, "mode": mode},
        )
        for mode in ("DCR", "CRD")
    ),
    Case("space_to_depth_as_transpose", "SpaceToDepth", 13, [plain(2, 2, 3, 6)], {"blocksize": 3}),
    Case("split_with_part_count", "Split", 11, [plain(2, 5)], {"axis": 1, "split": [2, 0, 3]}, 3),
    Case("split_with_part_count", "Split", 13, [plain(6, 2)], outputs=3),
    Case("split_with_sizes", "Split", 18, [plain(7, 2, dims=["a", 2])], {"num_outputs": 3}, 3),
    Case(
        "slice_bounds_as_inputs", "Slice", 9, [plain(4, 5)], {"starts": [1, -3], "ends": [99, -1]}
    ),
    Case("pad_amounts_as_inputs", "Pad", 10, [plain(2, 3)], {"pads": [1, -1, 0, 2], "value": 2.5}),
    Case(
        "pad_every_axis",
        "Pad",
        18,
        [plain(2, 3, 4), np.int64([1, 0, 2, 1]), None, const([-1, 0])],
        {"mode": "edge"},
    ),
    Case(
        "wrap_as_gather",
        "Pad",
        19,
        [plain(2, 3), const([0, 4, 1, 2])],
        {"mode": "wrap"},
        oracle=lambda x, _: [np.pad(x, [(0, 1), (4, 2)], "wrap")],
    ),
    Case(
        "center_crop_pad_as_pad",
        "CenterCropPad",
        18,
        [plain(7, 2, 4), np.int64([7, 4])],
        {"axes": [-1, 0]},
    ),
    Case(
        "compress_as_gather",
        "Compress",
        11,
        [plain(2, 4), np.array([True, False, True])],
        {"axis": -1},
    ),
    Case("compress_as_gather", "Compress", 11, [plain(2, 4), ints(7, high=2, dtype=bool)]),
    Case(
        "reverse_sequence_as_gather", "ReverseSequence", 10, [plain(4, 3, 2), np.int64([1, 4, 3])]
    ),
    Case(
        "reverse_sequence_as_gather",
        "ReverseSequence",
        10,
        [plain(2, 4), np.int64([3, 2])],
        {"batch_axis": 0, "time_axis": 1},
    ),
    Case(
        "scatter_as_scatter_elements",
        "Scatter",
        9,
        [plain(2, 4), np.int64([[3, 0]]), plain(1, 2)],
        {"axis": 1},
    ),
    Case(
        "tensor_scatter_by_elements",
        "TensorScatter",
        24,
        [plain(2, 3, 4, 2), plain(2, 3, 2, 2), np.int64([3, 1])],
        {"mode": "circular"},
        oracle=written_to_cache,
    ),
    Case(
        "reduce_axes_as_input", "ReduceMean", 13, [plain(2, 3, 4)], {"axes": [0, -1], "keepdims": 0}
    ),
    Case("reduce_axes_as_input", "ReduceSum", 11, [plain(2, 3)]),
    Case("reduce_axes_as_attribute", "ReduceProd", 18, [plain(2, 3), const([1])]),
    Case(
        "reduce_axes_as_attribute",
        "ReduceL1",
        18,
        [plain(2, 3)],
        {"noop_with_empty_axes": 1},
        oracle=lambda x: [abs(x)],
    ),
    Case("bool_extreme_as_uint8", "ReduceMin", 20, [FLAGS, const([1])]),
    *reduction("l1_as_sum", "ReduceL1", lambda x: abs(x).sum(-1), atol=0),
    *reduction("sum_square_as_sum", "ReduceSumSquare", lambda x: (x * x).sum(-1), atol=1e-37),
    *reduction("l2_by_scaled_squares", "ReduceL2", lambda x: np.sqrt((x * x).sum(-1)), atol=0),
    *reduction("log_sum_exp_by_shifting", "ReduceLogSumExp", lambda x: np.logaddexp.reduce(x, -1)),
    Case("l2_by_scaled_squares", "ReduceL2", 18, [np.int32([[3, 4], [5, 12], [1, 1]]), const([1])]),
    Case("log_sum_as_sum", "ReduceLogSum", 18, [floats(50, 3, low=0, high=1e30), const([1])]),
    Case("top_k_count_as_input", "TopK", 9, [floats(3, 9)], {"k": 4}, 2),
    Case("trilu_as_where", "Trilu", 14, [floats(2, 3, 5), np.array(1)]),
    Case("trilu_as_where", "Trilu", 14, [np.full((3, 2), np.inf, np.float32)], {"upper": 0}),
    Case("eye_like_as_comparison", "EyeLike", 9, [ints(3, 4)], {"k": -1, "dtype": 1}),
    Case(
        "one_hot_as_where",
        "OneHot",
        11,
        [ints(3, 9, low=-6, high=6), np.array(4), ON_OFF],
        {"axis": 1},
    ),
    Case(
        "one_hot_without_negatives",
        "OneHot",
        9,
        [np.int64([-1, 1]), np.array(2), ON_OFF],
        oracle=lambda *_: [np.float32([[-1, -1], [-1, 5]])],
    ),
    # Random rules, where the result is certain; test_tensor_random.py checks distributions.
    Case(
        "random_like_a_shape", "RandomNormal", 13, [], {"shape": [2, 3], "mean": 4.0, "scale": 1e-9}
    ),
    Case(
        "bernoulli_as_comparison",
        "Bernoulli",
        15,
        [np.float32([0, 1] * 20)],
        oracle=lambda chance: [chance],
    ),
    Case("multinomial_by_gumbel_noise", "Multinomial", 7, [CERTAIN], {"sample_size": 9}),
    Case("dropout_at_inference", "Dropout", 13, [floats(2, 3), const(np.float32(0.5))], outputs=2),
    Case(
        "dropout_by_mask",
        "Dropout",
        13,
        [floats(2, 3), np.float32(0.5), np.array(False)],
        outputs=2,
    ),
    Case(
        "item_of_construct",
        "SequenceAt",
        11,
        [plain(2), plain(3, 1), const(-1)],
        before=[helper.make_node("SequenceConstruct", ["x0", "x1"], ["s"])],
        node_inputs=["s", "x2"],
    ),
    sequence_item(-2, keepdims=0),
    sequence_item(2, split=3),
    sequence_item(1, split=[2, 4, 1]),
]

"""The rules that take opsets 25 to 29 to older ones. Their oracle is ONNX's reference evaluator."""

import numpy as np

from rule_cases import Case, const, floats, ints
from rule_cases.elementwise import SPECIAL, formula
from rule_cases.network import plain
from support import run_reference


def by_reference(rule, op, inputs, outputs=1, opset=29, **attributes):
    case = Case(rule, op, opset, inputs, attributes, outputs)

    def oracle(*arrays):
        model = case.model()
        feeds = {each.name: arrays[int(each.name[1:])] for each in model.graph.input}
        return run_reference(model, feeds).values()

    case.oracle = oracle
    return case


def any_of(dtype, *shape):
    return ints(*shape, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max, dtype=dtype)


def codes(*shape, below):
    return ints(*shape, high=below, dtype=np.uint8)


def linear_attention(rule, heads, outputs=2, state=True, decays=3, **attributes):
    queries, keys, values = heads
    inputs = [
        *(
            plain(2, 4, count * size, low=-1, high=1)
            for count, size in zip(heads, (3, 3, 2), strict=True)
        ),
        plain(2, values, 3, 2) if state else None,
        plain(2, 4, values * decays, high=0),
        plain(2, 4, values, low=0, high=1),
    ]
    attributes |= {"q_num_heads": queries, "kv_num_heads": keys}
    return by_reference(rule, "LinearAttention", inputs, outputs, **attributes)


def attention(*extra, keys=7, **attributes):
    inputs = [plain(2, 4, 5, 3), plain(2, 2, keys, 3), plain(2, 2, keys, 3), *extra]
    return by_reference("decompose_attention", "Attention", inputs, opset=25, **attributes)


LENGTHS = (None, None, None, np.array([7, 3]))
TUPLES = np.int32([[0, 1], [-1, 2], [0, 1], [0, 1]])

CASES = [
    *formula("expm1_as_product", "Expm1", 29, np.expm1),
    *formula("log1p_by_log", "Log1p", 29, np.log1p),
    by_reference("floored_mod_by_fmod", "Mod", [floats(200), floats(200)]),
    by_reference("floored_mod_by_fmod", "Mod", [SPECIAL[:, None], SPECIAL]),
    *(
        by_reference(
            "signed_shift_as_unsigned",
            "BitShift",
            [any_of(dtype, 6, 1), np.array([-1, 0, 1, 7, 8, 33, 63, 64], dtype)],
            direction=direction,
        )
        for dtype in (np.int8, np.int64)
        for direction in ("LEFT", "RIGHT")
    ),
    by_reference("log_cum_sum_exp_by_doubling", "LogCumSumExp", [floats(3, 11, 2)], axis=1),
    by_reference(
        "log_cum_sum_exp_by_doubling",
        "LogCumSumExp",
        [np.float32([-np.inf, -np.inf, 1, np.inf, np.inf, np.nan, 0])],
    ),
    by_reference("tn_tuples_as_int64", "GatherND", [plain(2, 3, 2), TUPLES]),
    by_reference("tn_tuples_as_int64", "ScatterND", [plain(2, 3), TUPLES[:2], plain(2)]),
    *(
        by_reference("scatter_mean_as_sum_of_shares", op, inputs, reduction="mean", **attributes)
        for draw in (plain, lambda *shape: ints(*shape, low=-99, high=99, dtype=np.int8))
        for op, inputs, attributes in [
            ("ScatterND", [draw(2, 3, 2), TUPLES, draw(4, 2)], {}),
            ("ScatterElements", [draw(4, 3), TUPLES, draw(4, 2)], {"axis": 1}),
        ]
    ),
    Case(
        "scatter_mean_as_sum_of_shares",
        "ScatterElements",
        29,
        [np.array([2**63 - 1, -(2**63)]), np.array([0, 1]), np.array([2**63 - 2, 1 - 2**63])],
        {"reduction": "mean"},
        oracle=lambda *_: [np.array([2**63 - 2, -(2**63)])],
    ),
    by_reference("decompose_general_hamming_window", "HammingWindow", [const(9)], alpha=0.6),
    by_reference("gated_unit_as_product", "SwiGLU", [plain(3, 4), plain(3, 4)], alpha=1.7),
    by_reference("gated_unit_as_product", "GeGLU", [plain(3, 4), plain(3, 4)], approximate="tanh"),
    by_reference("decompose_gemm", "Gemm", [plain(2, 4, 3), plain(4, 5), plain(3, 1)], transA=1),
    by_reference("decompose_gemm", "Gemm", [plain(4), plain(5, 4)], transA=1, transB=1),
    by_reference(
        "space_to_depth_as_transpose", "SpaceToDepth", [plain(2, 3, 4, 6)], blocksize=2, mode="CRD"
    ),
    by_reference(
        "grouped_matmul_by_selection",
        "GroupedMatMul",
        [plain(3, 4), plain(5, 6, 4), ints(3, 2, high=5, dtype=np.int32), plain(5, 6)],
        transB=1,
    ),
    by_reference(
        "decompose_causal_conv",
        "CausalConvWithState",
        [plain(2, 3, 5, dims=[2, 3, "length"]), plain(3, 1, 3), plain(3), plain(2, 3, 4)],
        outputs=2,
        dilation=2,
    ),
    by_reference("packing_by_single_bits", "Pack", [codes(7, 2, below=32)], bits=5, axis=0),
    by_reference(
        "packing_by_single_bits",
        "Pack",
        [codes(2, 50, below=3)],
        radix=3,
        group_size=39,
        output_type=12,
    ),
    by_reference(
        "packing_by_single_bits", "Unpack", [any_of(np.uint32, 2, 3), const(7)], bits=7, axis=0
    ),
    by_reference(
        "packing_by_single_bits",
        "Unpack",
        [codes(2, 3, below=243), const(13)],
        radix=3,
        group_size=5,
    ),
    by_reference(
        "decode_packed_weights",
        "DequantizePacked",
        [const(np.arange(36, dtype=np.uint8))],
        format="gguf:q4_0",
        shape=[2, 32],
    ),
    linear_attention("linear_attention_with_equal_heads", (2, 2, 6), v_num_heads=6),
    linear_attention("unroll_linear_attention", (2, 2, 6), outputs=3, v_num_heads=6),
    linear_attention("unroll_linear_attention", (4, 2, 2), state=False, decays=1, scale=0.5),
    Case(
        "attention_without_head_counts",
        "Attention",
        23,
        [plain(1, 2, 3, 4)] * 3,
        {"q_num_heads": 2, "kv_num_heads": 2},
    ),
    Case(
        "decompose_flex_attention",
        "FlexAttention",
        1,
        [plain(1, 2, 1, 4), plain(1, 1, 1, 4), plain(1, 1, 1, 3)],
        domain="ai.onnx.preview",
        oracle=lambda _q, _k, values: [values.repeat(2, 1)],  # one key has all the weight
    ),
    attention(*LENGTHS, is_causal=1),
    attention(*LENGTHS, left_window_size=1, right_window_size=2),
    attention(keys=2, left_window_size=1),
    attention(None, plain(2, 2, 3, 3), plain(2, 2, 3, 3), is_causal=1, left_window_size=2),
]

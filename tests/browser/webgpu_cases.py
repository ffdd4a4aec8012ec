"""One-node cases for each operator, attribute and optional port that the webgpu target claims.

A case names inputs and attributes alike, by their names in the operator's schema, and is tried at
each version of the operator that has them all. So `axes` serves both as attribute and as input.
"""

import math
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from support import make_graph, node, randn


@dataclass
class Case:
    op: str
    data: list  # the first inputs, which are fed
    given: dict  # attributes, and inputs that are constants unless they are Fed
    outputs: int | list = 1  # a count, or the positions of those to ask for
    since: int = 1  # for a value that is newer than its attribute
    until: int = 1000
    oracle: object = None  # of the feeds, where ONNX Runtime has no kernel for the CPU


@dataclass
class Fed:
    value: np.ndarray


CASES: list[Case] = []


def add(ops, data, *settings, base=None, **options):
    """A case for each operator with `base` alone, and one more for each of `settings`."""
    for op in ops.split():
        for given in ({}, *settings):
            CASES.append(Case(op, data, (base or {}) | given, **options))


def floats(*values):
    return np.array(values, np.float32)


def int32(*values):
    return np.array(values, np.int32)


def r(*shape, seed=1):
    return randn(*shape, seed=seed)


X, Y, IMAGE = r(2, 3, 4), r(2, 3, 4, seed=2), r(1, 4, 7, 7)
POSITIVE, UNIT = np.abs(X) + 1, np.tanh(X) * 0.9

# ---- Element by element ----

add("Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor HardSwish Neg Relu Sigmoid Sin Sinh Tanh", [X])
add("Acos Asin Atanh Tan", [UNIT])
add("Acosh Log Reciprocal Sqrt", [POSITIVE])
add("Elu LeakyRelu ThresholdedRelu", [X], {"alpha": 0.3})
add("HardSigmoid", [X], {"alpha": 0.4, "beta": 0.3})
add("Gelu", [X * 2], {"approximate": "tanh"})
add("Add Sub Mul Greater GreaterOrEqual Less LessOrEqual", [X, r(3, 1)])
add("Div", [X, POSITIVE])
add("Pow", [POSITIVE, np.full(4, 2, np.float32)])
add("Equal", [int32(1, 2, 3), int32(1, 0, 3)])
add("Equal", [np.round(X), np.round(Y)], since=11)
add("Not", [X > 0])
add("Where", [X > 0, X, Y])
add("Clip", [X], {"min": np.float32(-0.5)}, {"max": np.float32(0.5)})
TYPES = (TensorProto.UINT32, TensorProto.BOOL, TensorProto.INT64, TensorProto.FLOAT)
add(
    "Cast",
    [POSITIVE],
    {"saturate": 1},
    *({"to": to} for to in TYPES),
    base={"to": TensorProto.INT32},
)

# ---- Reductions ----

REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
add(
    " ".join(f"Reduce{name}" for name in REDUCTIONS.split()),
    [POSITIVE / 1.5],
    {"axes": [0, 2], "keepdims": 0},
    {"noop_with_empty_axes": 1},
)
add("ArgMax ArgMin", [np.sign(X)], {"axis": 2, "keepdims": 0}, {"select_last_index": 1})
add("Softmax", [X], {"axis": 0}, {"axis": 1})
add("CumSum", [X], {"exclusive": 1}, {"reverse": 1}, base={"axis": np.array(1)})
add("GlobalAveragePool GlobalMaxPool", [IMAGE])
add("DFT", [r(2, 4, 8, 1)], {"axis": np.array(2)}, {"onesided": 1}, {"dft_length": np.array(6)})
add("DFT", [r(2, 8, 2)], base={"inverse": 1})

# ---- Moving data ----

add("Concat", [X, Y], {"axis": 0}, base={"axis": 2})
add("DepthToSpace", [r(1, 8, 2, 3)], {"mode": "CRD"}, base={"blocksize": 2})
add("Expand", [r(3, 1)], base={"shape": [2, 3, 4]})
add("Flatten", [X], {"axis": 2})
add("Gather", [X], {"axis": 2}, base={"indices": [1, 0, -1]})
add("GatherElements", [r(2, 2)], {"axis": 1}, base={"indices": [[1, 0], [0, 0]]})
add("GatherND", [X], {"batch_dims": 1}, base={"indices": [[1], [0]]})
add("Reshape", [X], {"shape": [4, 6], "allowzero": 1}, base={"shape": [0, -1]})
add("Shape", [X], {"start": 1}, {"end": -1})
add("Squeeze", [r(1, 3, 1)], {"axes": [2]})
add("Unsqueeze", [X], base={"axes": [1]})
add("Tile", [X], base={"repeats": [1, 2, 3]})
add("Transpose", [X], {"perm": [1, 0, 2]})
add("Range", [np.float32(1), np.float32(9), np.float32(2)])
add(
    "Slice",
    [X],
    {"axes": [2, 1]},
    {"axes": [2, 1], "steps": [2, 1]},
    base={"starts": [1, 0], "ends": [4, 2]},
)
add("Split", [X], {"axis": 2}, outputs=2, until=17)
add("Split", [X], base={"axis": 2, "split": [1, 3]}, outputs=2)
add("Split", [r(5, 2)], base={"num_outputs": 2}, outputs=2)
SCATTER = {"indices": [[1], [1], [0]], "updates": Fed(r(3, 3, 4, seed=3))}
add("ScatterND", [X], base={"indices": [[1]], "updates": Fed(Y[:1])})
add("ScatterND", [X], {"reduction": "mul"}, base=SCATTER | {"reduction": "add"})
add("ScatterND", [X], {"reduction": "min"}, base=SCATTER | {"reduction": "max"}, since=18)
PADS = {"pads": [0, 1, 2, 0, 2, 1]}
add(
    "Pad",
    [X],
    {"mode": "reflect"},
    {"mode": "edge"},
    {"value": 1.5},
    {"constant_value": np.float32(1.5)},
    {"pads": [1, 2], "axes": [2]},
    base=PADS,
)
add("Pad", [X], base=PADS | {"mode": "wrap"}, since=19)


def branch(op):
    return make_graph([node(op, "outer", op)], {}, {op: X})


add("If", [np.array(False)], base={"then_branch": branch("Relu"), "else_branch": branch("Tanh")})

# ---- Windows ----

WINDOWS = (
    {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
    {"auto_pad": "SAME_LOWER", "strides": [2, 2]},
    {"auto_pad": "VALID"},
    {"pads": [1, 0, 0, 1]},
    {"strides": [2, 3]},
    {"dilations": [2, 3]},
)
KERNEL = {"kernel_shape": [2, 2]}
FILTERS = (*WINDOWS, KERNEL, {"B": r(4)}, {"group": 2, "W": r(4, 2, 2, 2), "B": r(4)})
WEIGHTS = {"W": r(4, 4, 2, 2)}
add("Conv com.microsoft:FusedConv", [IMAGE], *FILTERS, base=WEIGHTS)
add("Conv ConvTranspose", [r(1, 4, 7)], base={"W": r(4, 4, 2)})
add("ConvTranspose", [IMAGE], *FILTERS, base=WEIGHTS)
add(
    "ConvTranspose",
    [IMAGE],
    {"output_padding": [1, 0]},
    {"output_shape": [13, 12]},
    base=WEIGHTS | {"strides": [2, 2], "kernel_shape": [2, 2]},
)
add("AveragePool MaxPool", [IMAGE], *WINDOWS, {"ceil_mode": 1, "strides": [2, 2]}, base=KERNEL)
add("AveragePool", [IMAGE], base=KERNEL | {"count_include_pad": 1, "pads": [1, 1, 1, 1]})
add("MaxPool", [IMAGE], base=KERNEL | {"storage_order": 1})
add("MaxPool", [IMAGE], base=KERNEL, outputs=2, since=8)

# ---- Resampling ----

GROW, SHRINK = {"scales": floats(1, 1, 2, 1.5)}, {"scales": floats(1, 1, 0.6, 0.5)}
NO_ROI = {"roi": floats()}
TRANSFORMS = ("pytorch_half_pixel", "align_corners", "asymmetric")
add("Resize", [IMAGE], {"mode": "linear"}, base=GROW, until=10)
add(
    "Resize",
    [IMAGE],
    *({"nearest_mode": mode} for mode in ("round_prefer_ceil", "floor", "ceil")),
    *({"mode": "linear", "coordinate_transformation_mode": mode} for mode in TRANSFORMS),
    {"mode": "linear"},
    {"mode": "cubic"},
    {"mode": "cubic", "cubic_coeff_a": -0.5},
    {"mode": "cubic", "exclude_outside": 1},
    {"mode": "linear", "antialias": 1} | SHRINK,
    {"scales": floats(), "sizes": [1, 4, 9, 5]},
    {"scales": floats(2, 3), "axes": [3, 2]},
    {
        "mode": "linear",
        "coordinate_transformation_mode": "tf_crop_and_resize",
        "roi": floats(0, 0, 0.2, -0.3, 1, 1, 0.9, 1.2),
        "extrapolation_value": 7.0,
        "scales": floats(),
        "sizes": [1, 4, 9, 5],
    },
    base=NO_ROI | GROW,
)
add(
    "Resize",
    [IMAGE],
    {"keep_aspect_ratio_policy": "not_smaller"},
    base={"sizes": [14, 21], "axes": [2, 3], "keep_aspect_ratio_policy": "not_larger"},
)
add(
    "Resize",
    [IMAGE],
    base=GROW | {"mode": "linear", "coordinate_transformation_mode": "half_pixel_symmetric"},
    since=19,
)
add(
    "GridSample",
    [IMAGE, r(1, 3, 3, 2)],
    {"align_corners": 1},
    {"mode": "nearest"},
    {"mode": "bicubic"},
    {"padding_mode": "border"},
    {"padding_mode": "reflection"},
    until=19,
)

# ---- Products and norms ----

add("MatMul", [X, r(4, 5)])
add(
    "Gemm",
    [r(3, 3), r(3, 3, seed=2)],
    {"alpha": 0.5, "beta": 2.0},
    {"transA": 1},
    {"transB": 1},
    base={"C": r(3)},
)
add("Einsum", [X, Y], {"equation": "...i,...i->..."}, base={"equation": "bij,bkj->bik"})
SCALED = {"scale": r(4), "B": r(4, seed=2)}
add("InstanceNormalization", [IMAGE], {"epsilon": 0.5}, base=SCALED)
STATISTICS = [IMAGE, r(4), r(4, seed=2), r(4, seed=3), np.abs(r(4)) + 1]
add("BatchNormalization", STATISTICS, {"epsilon": 0.5, "momentum": 0.5})
add("BatchNormalization", [X, *[POSITIVE[0]] * 4], base={"spatial": 0})
add("BatchNormalization", STATISTICS, base={"training_mode": 1}, outputs=3)
add("BatchNormalization", STATISTICS, outputs=5, until=13)
NORMS = ({"epsilon": 0.5}, {"stash_type": 1})
add("LayerNormalization", [X, r(4)], *NORMS, {"B": r(4, seed=2)})
add("SimplifiedLayerNormalization", [X, r(4)], *NORMS)
add("LayerNormalization SimplifiedLayerNormalization", [X, r(3, 4)], base={"axis": 1})
add("LayerNormalization", [X, r(4)], outputs=3)
add("SimplifiedLayerNormalization", [X, r(4)], outputs=2)
BYTES = np.arange(24, dtype=np.uint8).reshape(2, 3, 4) * 9
add(
    "DequantizeLinear",
    [BYTES],
    {"x_zero_point": np.uint8(7)},
    {"x_scale": floats(1, 2, 3, 4), "axis": 2},
    {"x_scale": r(2, 3, 2), "axis": 2, "block_size": 2},
    base={"x_scale": np.float32(0.5)},
)

# ---- ONNX Runtime's own operators ----


def contrib(ops, *args, **kwargs):
    add(" ".join(f"com.microsoft:{op}" for op in ops.split()), *args, **kwargs)


def gated_gelu(x, bias):
    left, right = np.split(x + bias, 2, axis=-1)
    return left * right * (1 + np.vectorize(math.erf)(right / math.sqrt(2))).astype(x.dtype) / 2


contrib("Gelu", [X])
contrib("FastGelu", [X], {"bias": r(4)})
contrib("QuickGelu", [X], {"alpha": 0.7})
contrib("BiasAdd", [r(1, 2, 320), r(320), r(1, 2, 320, seed=2)], oracle=lambda *terms: sum(terms))
contrib("BiasSplitGelu", [r(1, 2, 2560), r(2560, seed=2)], oracle=gated_gelu)
contrib(
    "FusedConv",
    [IMAGE],
    {"activation": "Tanh"},
    {"activation": "Sigmoid"},
    {"activation": "LeakyRelu", "activation_params": [0.3]},
    {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    {"activation": "Clip", "activation_params": [-0.3, 0.4]},
    {"B": r(4), "Z": Fed(r(1, 4, 6, 6))},
    base=WEIGHTS | {"activation": "Relu"},
)
SKIPS = "SkipLayerNormalization SkipSimplifiedLayerNormalization"
contrib(SKIPS, [X, Y, r(4)], {"epsilon": 0.5}, {"bias": r(4, seed=2)})
contrib("SkipLayerNormalization", [X, Y, r(4)], base={"beta": r(4, seed=3)})
contrib(SKIPS, [X, Y, r(4)], outputs=[0, 3])
contrib(SKIPS, [X, Y, r(4)], outputs=3)


def random_bytes(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


contrib(
    "MatMulNBits",
    [r(2, 64)],
    {"accuracy_level": 1},
    {"weight_prepacked": 0},
    {"zero_points": random_bytes(8, 1)},
    {"bias": r(8)},
    {"g_idx": int32(*[1, 0] * 32)},
    {"bits": 8, "B": random_bytes(8, 2, 32)},
    {"bits": 2, "B": random_bytes(8, 2, 8)},
    {"block_size": 16, "B": random_bytes(8, 4, 8), "scales": r(8, 4)},
    base={
        "K": 64,
        "N": 8,
        "bits": 4,
        "block_size": 32,
        "B": random_bytes(8, 2, 16),
        "scales": r(8, 2),
    },
)
contrib(
    "GatherBlockQuantized",
    [random_bytes(4, 32)],
    {"zero_points": random_bytes(4, 2)},
    {"bits": 4, "scales": r(4, 4)},
    base={
        "indices": [2, 0],
        "scales": r(4, 2),
        "bits": 8,
        "block_size": 16,
        "gather_axis": 0,
        "quantize_axis": 1,
    },
)

TOKENS, KEYS, VALUES = (r(1, 3, 32, seed=seed) for seed in range(3))
ROTARY = {"cos_cache": np.cos(r(8, 8)), "sin_cache": np.sin(r(8, 8))}
contrib(
    "RotaryEmbedding",
    [TOKENS],
    {"interleaved": 1},
    {"scale": 0.5},
    {"is_packed_batching": 1},
    {"num_heads": 1, "rotary_embedding_dim": 16},
    base={"position_ids": [[4, 1, 2]]} | ROTARY,
)

PAST, BIAS = r(1, 2, 2, 16), Fed(r(1, 2, 3, 3))
HEADS = (
    {"scale": 0.1},
    {"unidirectional": 1},
    {"attention_bias": BIAS},
    {"mask_filter_value": -1.0, "unidirectional": 1},
)
PROJECTED = {"num_heads": 2, "weights": r(32, 96) / 6, "bias": r(96)}
contrib(
    "Attention",
    [TOKENS],
    *HEADS,
    {"mask_index": Fed(int32(2))},
    {"qkv_hidden_sizes": [16, 16, 64]},
    {"do_rotary": 1, "rotary_embedding_dim": 32, "num_heads": 1},
    base=PROJECTED,
)
contrib("Attention", [TOKENS], base=PROJECTED, outputs=2)
contrib(
    "Attention",
    [TOKENS],
    {
        "past_present_share_buffer": 1,
        "past": Fed(r(2, 1, 2, 8, 16)),
        "past_sequence_length": int32(2),
    },
    base=PROJECTED | {"past": Fed(r(2, 1, 2, 2, 16))},
    outputs=2,
)
QKV = [TOKENS, KEYS, VALUES]
CACHE = {"past_key": Fed(PAST), "past_value": Fed(PAST * 2)}
contrib(
    "MultiHeadAttention",
    QKV,
    *HEADS,
    {"bias": r(96)},
    {"key_padding_mask": Fed(int32([1, 1, 0]))},
    base={"num_heads": 2},
)
contrib("MultiHeadAttention", QKV, CACHE, base={"num_heads": 2}, outputs=3)
contrib("MultiHeadAttention", QKV, base={"num_heads": 2}, outputs=4)
contrib(
    "MultiHeadAttention",
    [each[:, :1] for each in QKV],
    base=CACHE
    | {"num_heads": 2, "past_sequence_length": int32(1), "cache_indirection": Fed(int32([[0, 0]]))},
    outputs=3,
)
GROUPED = {
    "num_heads": 2,
    "kv_num_heads": 1,
    "seqlens_k": Fed(int32(2)),
    "total_sequence_length": Fed(int32(3)),
}
HEAD_NORMS = {"q_norm_weight": r(16), "k_norm_weight": r(16, seed=2)}
SHARED = [TOKENS, KEYS[..., :16], VALUES[..., :16]]
contrib(
    "GroupQueryAttention",
    SHARED,
    {"scale": 0.1},
    {"softcap": 0.5},
    {"smooth_softmax": 1},
    {"local_window_size": 1},
    {"attention_bias": BIAS},
    {"head_sink": r(2)},
    {"causal": 0},
    {"sliding_window_cache": 1, "local_window_size": 2},
    {"query_seqlens": Fed(int32(2))},
    HEAD_NORMS | {"qk_norm_epsilon": 0.5},
    HEAD_NORMS | {"q_norm_epsilon": 0.5, "k_norm_epsilon": 0.2},
    ROTARY | {"do_rotary": 1},
    ROTARY | {"do_rotary": 1, "rotary_interleaved": 1},
    ROTARY | {"do_rotary": 1, "position_ids": [[4, 1, 2]]},
    {
        "past_key": Fed(PAST[:, :1]),
        "past_value": Fed(PAST[:, 1:]),
        "seqlens_k": Fed(int32(4)),
        "total_sequence_length": Fed(int32(5)),
    },
    {
        "k_quant_type": "PER_TENSOR",
        "v_quant_type": "PER_TENSOR",
        "kv_cache_bit_width": 8,
        "k_scale": floats(0.1),
        "v_scale": floats(0.1),
    },
    base=GROUPED,
    outputs=3,
)
contrib("GroupQueryAttention", SHARED, base=GROUPED | {"qk_output": 1}, outputs=4)

"""Cases for the rules of src/ops/network/."""

import numpy as np

import microsoft_cases  # noqa: F401 (it adds its generators)
from network_cases import GENERATORS, Dice
from rule_cases import Case, const, floats, ints


def drawn(rule, family, op, opset=None, where=lambda node: True):
    """The first random node of that operator; see network_cases.py."""
    nodes = (GENERATORS[family](Dice(seed)) for seed in range(1000))
    node = next(
        n
        for n in nodes
        if n.op == op and opset in (None, n.opset) and not n.ort_is_wrong and where(n)
    )
    inputs = [np.asarray(node.inputs[0])] + [
        None if x is None else const(x) for x in node.inputs[1:]
    ]
    while inputs[-1] is None:
        inputs.pop()
    oracle = node.oracle and (lambda *_: node.oracle(*node.inputs))
    return Case(
        rule,
        op,
        node.opset,
        inputs,
        node.attributes,
        node.outputs,
        node.domain,
        oracle,
        node.tolerance,
        node.levels_off or node.tolerance,
    )


def plain(*shape, **settings):
    return floats(*shape, extreme=False, **settings)


def squarable(*shape, **settings):
    """Extremes whose squares are finite, as every float32 runtime needs for a variance."""
    return floats(*shape, low=-1e15, high=1e15, **settings)


def in_float64(formula):
    return lambda *arrays: [
        formula(*(x.astype(np.float64) for x in arrays)).astype(arrays[0].dtype)
    ]


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def channels(vector):
    return vector[:, None, None]


def norm(x, p, axes):
    return (np.abs(x) ** p).sum(axes, keepdims=True) ** (1 / p)


def batch_norm(x, scale, bias, mean, variance):
    return (x - mean) / np.sqrt(variance + 1e-5) * scale + bias


def causal_conv(x, weights, bias):
    history = np.pad(x, [(0, 0), (0, 0), (2, 0)])
    y = sum(history[..., k : k + x.shape[2]] * weights[:, :, k] for k in range(3)) + bias[:, None]
    return [y / (1 + np.exp(-y)), history[..., -2:]]


def plain_rnn(x, w, r):
    """Gives the states of a forward RNN over (time, batch, width)."""
    states = [np.zeros((x.shape[1], r.shape[1]), np.float32)]
    for step in x:
        states.append(np.tanh(step @ w[0].T + states[-1] @ r[0].T))
    return np.stack(states[1:])


def batch_first_rnn(x, w, r):
    states = plain_rnn(x.swapaxes(0, 1), w, r).swapaxes(0, 1)
    return [states[:, :, None], states[:, -1:]]


def padded_attention(q, k, v, mask, *past_and_lengths):
    lengths = past_and_lengths[-1][:, None, None, None]
    bias = np.pad(mask, [(0, 0), (0, 2)], constant_values=-np.inf)
    bias = bias + np.where(np.arange(5) < lengths, 0, -np.inf)
    weights = np.nan_to_num(softmax(q @ k.swapaxes(2, 3) / 2 + bias, -1))
    return [(weights @ v).astype(np.float32)]


FREE = ["batch", 4, "height", "width"]
AFFINE = [plain(4), plain(4)]
STATISTICS = [plain(4), plain(4, low=0.1)]
RNN_INPUTS = [plain(3, 2, 4), plain(1, 5, 4), plain(1, 5, 5)]
LEVELS = ints(3, 7, low=-128, high=128, dtype=np.int8)

PRODUCTS = [
    drawn("decompose_gemm", "gemm", "Gemm", where=lambda n: n.attributes["transA"]),
    Case(
        "decompose_gemm",
        "Gemm",
        13,
        [ints(2, 3, high=2**40), ints(3, 4), ints(4)],
        {"alpha": 3.0},
        oracle=lambda a, b, c: [3 * a @ b + c],
    ),
    Case(
        "upgrade_gemm",
        "Gemm",
        6,
        [plain(2, 3), plain(3, 4), plain(4)],
        {"broadcast": 1},
        oracle=lambda a, b, c: [a @ b + c],
    ),
    Case(
        "decompose_einsum",
        "Einsum",
        12,
        [plain(2, 4, 3, 5, dims=FREE), plain(5, 3, 3)],
        {"equation": "bchw,whh->cb"},
    ),
    Case(
        "decompose_causal_conv",
        "CausalConvWithState",
        27,
        [plain(2, 4, 5), plain(4, 1, 3), plain(4)],
        {"activation": "silu"},
        2,
        oracle=causal_conv,
    ),
]

POOLING = [
    Case("reduce_planes", "GlobalMaxPool", 13, [floats(2, 4, 3, 5, dims=FREE)]),
    Case("reduce_planes", "GlobalAveragePool", 13, [plain(2, 4, 3, 5, dims=FREE)]),
    Case(
        "decompose_global_lp_pool",
        "GlobalLpPool",
        13,
        [floats(2, 4, 1, 2, low=-1e38, high=1e38)],
        {"p": 3},
        oracle=in_float64(lambda x: norm(x, 3, (2, 3))),
        atol=0,
    ),
    Case(
        "upgrade_lp_pool",
        "LpPool",
        1,
        [plain(1, 2, 4)],
        {"p": 2.0, "kernel_shape": [4]},
        oracle=in_float64(lambda x: norm(x, 2, 2)),
    ),
    Case(
        "drop_idle_dilations",
        "AveragePool",
        19,
        [plain(1, 2, 5)],
        {"kernel_shape": [2], "dilations": [1]},
    ),
    drawn("decompose_max_unpool", "max_unpool", "MaxUnpool"),
]

SOFTMAX = [
    Case(
        "decompose_softmax",
        "Softmax",
        13,
        [floats(9, 3, 4)],
        {"axis": 1},
        oracle=in_float64(lambda x: softmax(x, 1)),
    ),
    Case(
        "decompose_softmax",
        "LogSoftmax",
        13,
        [floats(9, 4)],
        oracle=in_float64(lambda x: log_softmax(x, -1)),
    ),
    Case("decompose_hardmax", "Hardmax", 13, [floats(2, 4, 3, 5, dims=FREE)], {"axis": 2}),
    Case("upgrade_flattening", "Softmax", 11, [plain(2, 4, 3, 5, dims=FREE)], {"axis": 2}),
    drawn("decompose_likelihood_loss", "loss", "NegativeLogLikelihoodLoss"),
    drawn("decompose_cross_entropy", "loss", "SoftmaxCrossEntropyLoss"),
]

NORMS = [
    Case(
        "decompose_layer_norm",
        "LayerNormalization",
        17,
        [squarable(9, 4), *AFFINE],
        oracle=in_float64(lambda x, scale, bias: standardized(x, -1) * scale + bias),
    ),
    Case(
        "decompose_layer_norm",
        "LayerNormalization",
        17,
        [plain(2, 3, 4), plain(3, 4)],
        {"axis": 1},
        3,
    ),
    Case(
        "decompose_layer_norm",
        "LayerNormalization",
        17,
        [floats(9, 8, dtype=np.float16), plain(8, dtype=np.float16)],
        oracle=in_float64(lambda x, scale: standardized(x, -1) * scale),
        rtol=2e-3,
        atol=1e-3,
    ),
    Case("decompose_rms_norm", "RMSNormalization", 23, [squarable(9, 4), plain(4)]),
    Case(
        "decompose_instance_norm",
        "InstanceNormalization",
        13,
        [squarable(2, 4, 3, 5, dims=FREE), *AFFINE],
        oracle=in_float64(lambda x, s, b: standardized(x, (2, 3)) * channels(s) + channels(b)),
    ),
    Case(
        "upgrade_instance_norm",
        "InstanceNormalization",
        1,
        [plain(2, 4, 3, 5), *AFFINE],
        oracle=in_float64(lambda x, s, b: standardized(x, (2, 3)) * channels(s) + channels(b)),
    ),
    Case(
        "decompose_group_norm",
        "GroupNormalization",
        21,
        [plain(2, 4, 3, 5, dims=FREE), *AFFINE],
        {"num_groups": 2},
    ),
    drawn("upgrade_group_norm", "channel_norm", "GroupNormalization", 18),
    Case(
        "decompose_batch_norm",
        "BatchNormalization",
        15,
        [squarable(2, 4, 3, 5, dims=FREE), *AFFINE, *STATISTICS],
    ),
    drawn(
        "decompose_batch_norm", "channel_norm", "BatchNormalization", where=lambda n: n.outputs > 1
    ),
    drawn("upgrade_batch_norm", "channel_norm", "BatchNormalization", 7),
    Case(
        "upgrade_batch_norm",
        "BatchNormalization",
        7,
        [plain(2, 4, 3), *[plain(4, 3, low=0.1)] * 4],
        {"spatial": 0},
        oracle=in_float64(batch_norm),
    ),
    Case(
        "decompose_lp_norm",
        "LpNormalization",
        13,
        [floats(40, 2)],
        oracle=in_float64(lambda x: np.nan_to_num(x / norm(x, 2, -1))),
    ),
    Case(
        "decompose_mean_variance_norm",
        "MeanVarianceNormalization",
        13,
        [floats(9, 6, low=-1e37, high=1e37)],
        {"axes": [1]},
        oracle=in_float64(
            lambda x: (x - x.mean(1, keepdims=True)) / (x.std(1, keepdims=True) + 1e-9)
        ),
    ),
    drawn("decompose_lrn", "other_norm", "LRN"),
]

SAMPLING = [
    Case(
        "state_disputed_sizes",
        "Resize",
        18,
        [floats(1, 2, 10, 7, extreme=False), None, const(np.float32([0.9, 0.9]))],
        {"mode": "linear", "axes": [3, 2]},
    ),
    drawn("spell_out_axes", "resize", "Resize", where=lambda n: len(n.inputs) == 3),
    drawn(
        "spell_out_axes",
        "resize",
        "Resize",
        where=lambda n: len(n.inputs) == 4 and n.inputs[1] is None,
    ),
    Case(
        "upgrade_resize", "Resize", 10, [floats(1, 1, 5, 5), np.array([1, 1, 0.6, 1.7], np.float32)]
    ),
    drawn("upgrade_upsample", "old_resize", "Upsample", 7),
    drawn("upgrade_grid_sample", "grid_sample", "GridSample", 16),
    drawn(
        "downgrade_grid_sample", "grid_sample", "GridSample", 20, lambda n: n.inputs[0].ndim == 4
    ),
    drawn("decompose_affine_grid", "affine_grid", "AffineGrid"),
    drawn("upgrade_roi_align", "roi_align", "RoiAlign", 10),
    drawn(
        "downgrade_roi_align",
        "roi_align",
        "RoiAlign",
        16,
        lambda n: "output_half_pixel" in n.attributes.values(),
    ),
]

SEQUENCES = [
    Case(
        "upgrade_recurrence",
        "RNN",
        6,
        RNN_INPUTS,
        {"hidden_size": 5, "output_sequence": 1},
        oracle=lambda *arrays: [plain_rnn(*arrays)[:, None]],
    ),
    Case(
        "put_time_first",
        "RNN",
        14,
        RNN_INPUTS,
        {"hidden_size": 5, "layout": 1},
        2,
        oracle=batch_first_rnn,
    ),
    drawn("decompose_attention", "attention", "Attention", where=lambda n: n.outputs == 3),
    Case(
        "decompose_attention",
        "Attention",
        24,
        [
            plain(3, 2, 2, 4),
            plain(3, 1, 5, 4),
            plain(3, 1, 5, 3),
            plain(2, 3),
            None,
            None,
            np.array([0, 2, 3]),
        ],
        oracle=padded_attention,
    ),
    drawn("decompose_rotary_embedding", "rotary_embedding", "RotaryEmbedding"),
    drawn("upgrade_dft", "dft", "DFT", 17),
    drawn("downgrade_dft", "dft", "DFT", 20),
    drawn("dft_as_product", "dft", "DFT", 20, lambda n: not any(n.attributes.values())),
    drawn("dft_as_product", "dft", "DFT", 20, lambda n: all(n.attributes.values())),
    drawn("decompose_stft", "stft", "STFT"),
    drawn("decompose_hann_window", "cosine_window", "HannWindow"),
    drawn("decompose_hamming_window", "cosine_window", "HammingWindow"),
    drawn("decompose_blackman_window", "cosine_window", "BlackmanWindow"),
]

QUANTIZATION = [
    Case("decompose_dequantize", "DequantizeLinear", 21, [LEVELS, plain(3, 2)], {"block_size": 4}),
    Case(
        "decompose_quantize",
        "QuantizeLinear",
        21,
        [floats(3, 7), plain(3, low=0.01, high=0.1), ints(3, dtype=np.int16)],
        {"axis": 0},
    ),
    Case(
        "type_by_zero_point",
        "QuantizeLinear",
        21,
        [floats(3, 7), const(np.float32(0.1))],
        {"output_dtype": 3},
    ),
    Case("move_to_onnx_domain", "DequantizeLinear", 17, [LEVELS, plain()], domain="com.microsoft"),
]


def quantized_lstm(*parameters):
    weights = [ints(2, depth, 20, low=-60, high=60, dtype=np.int8) for depth in (4, 5)]
    scale, zero = plain(*parameters, low=0.005, high=0.01), const(np.zeros(parameters, np.int8))
    inputs = [plain(3, 1, 4), *weights, plain(2, 40), *[None] * 4, scale, zero, scale, zero]
    attributes = {"hidden_size": 5, "direction": "bidirectional"}
    # The rule is approximate: it leaves out the rounding of activations to 8 bits.
    return Case(
        "lstm_in_floats",
        "DynamicQuantizeLSTM",
        17,
        inputs,
        attributes,
        3,
        "com.microsoft",
        atol=0.01,
    )


QUANTIZATION += [quantized_lstm(2), quantized_lstm(2, 20)]


def packed_product(bits, zero_type, rounds=False):
    def suits(node):
        zeros = node.inputs[3]
        form = node.attributes["bits"], None if zeros is None else zeros.dtype
        is_plain = node.inputs[1].size and node.inputs[4] is None
        allows_rounding = node.attributes["accuracy_level"] == 4
        return is_plain and form == (bits, zero_type) and allows_rounding == rounds

    rule = "round_then_multiply" if rounds else "dequantize_then_multiply"
    return drawn(rule, "matmul_nbits", "MatMulNBits", where=suits)


QUANTIZATION += [packed_product(bits, zeros) for bits in (2, 4, 8) for zeros in (None, np.uint8)]
QUANTIZATION += [packed_product(4, np.float32), packed_product(4, None, rounds=True)]

MICROSOFT = [
    drawn(rule, family, op)
    for rule, family, op in [
        ("unfuse_gelu", "fused_activation", "FastGelu"),
        ("unfuse_quick_gelu", "fused_activation", "QuickGelu"),
        ("unfuse_matmul", "fused_matmul", "FusedMatMul"),
        ("unfuse_gemm", "fused_gemm", "FusedGemm"),
        ("unfuse_conv", "fused_conv", "FusedConv"),
        ("unfuse_rms_norm", "fused_norm", "SimplifiedLayerNormalization"),
        ("standardize_layer_norm", "fused_norm", "LayerNormalization"),
        ("unfuse_skip_norm", "fused_norm", "SkipLayerNormalization"),
        ("unfuse_embedding", "fused_embedding", "EmbedLayerNormalization"),
        ("unfuse_attention", "fused_attention", "Attention"),
        ("unfuse_quantized_attention", "quantized_attention", "QAttention"),
        ("unfuse_group_query", "group_query_attention", "GroupQueryAttention"),
        ("convert_rotary_embedding", "microsoft_rotary_embedding", "RotaryEmbedding"),
        ("unfuse_integer_matmul", "integer_matmul", "MatMulIntegerToFloat"),
        ("unfuse_dynamic_matmul", "integer_matmul", "DynamicQuantizeMatMul"),
        ("unfuse_quantized_gemm", "integer_matmul", "QGemm"),
        ("requantize_unary", "requantized", "QLinearLeakyRelu"),
        ("requantize_binary", "requantized", "QLinearAdd"),
        ("requantize_where", "requantized", "QLinearWhere"),
        ("requantize_softmax", "requantized", "QLinearSoftmax"),
        ("requantize_pool", "quantized_pool", "QLinearGlobalAveragePool"),
        ("pool_channels_first", "quantized_pool", "NhwcMaxPool"),
        ("convolve_channels_first", "microsoft_quantized_conv", "QLinearConv"),
        ("requantize_concat", "requantized", "QLinearConcat"),
        ("gather_then_dequantize", "gather_block_quantized", "GatherBlockQuantized"),
    ]
]
MICROSOFT += [
    drawn(
        "unfuse_multi_head",
        "multi_head_attention",
        "MultiHeadAttention",
        where=lambda n: n.outputs == 3,
    )
]

CASES = PRODUCTS + POOLING + SOFTMAX + NORMS + SAMPLING + SEQUENCES + QUANTIZATION + MICROSOFT

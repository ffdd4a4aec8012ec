"""Random valid nodes of the com.microsoft operators; see network_cases.py."""

from functools import partial

import numpy as np

from network_cases import Node, convolution, generator, quantized, window


def microsoft(op, inputs, attributes=None, outputs=1, **settings):
    return Node(op, 21, inputs, attributes or {}, outputs, "com.microsoft", **settings)


@generator
def fused_activation(d):
    x, bias = d.normal(2, 3, 5, scale=3), d.normal(5)
    return d.pick(
        microsoft("Gelu", [x]),
        microsoft("BiasGelu", [x, bias]),
        microsoft("FastGelu", [x, d.maybe(bias)]),
        microsoft("QuickGelu", [x], {"alpha": d.maybe(1.0)}),
    )


@generator
def fused_matmul(d):
    batch, (m, k, n) = d.ints(d.int(1, 2), 1, 3), d.ints(3, 1, 5)
    attributes, inputs = {"alpha": d.pick(1.0, 0.3)}, []
    for side, sizes in (("A", (m, k)), ("B", (k, n))):
        flips = attributes[f"trans{side}"] = d.coin()
        leads = attributes[f"transBatch{side}"] = d.coin()
        rows, columns = sizes[::-1] if flips else sizes
        inputs.append(d.normal(rows, *batch, columns) if leads else d.normal(*batch, rows, columns))
    return microsoft("FusedMatMul", inputs, attributes)


@generator
def fused_gemm(d):
    activation = d.pick("Relu", "Tanh", "LeakyRelu")
    attributes = {"transB": 1, "activation": activation, "activation_alpha": 0.2}
    return microsoft("FusedGemm", [d.normal(3, 4), d.normal(5, 4), d.normal(5)], attributes)


@generator
def fused_conv(d):
    attributes, image, weights = convolution(d)
    name, numbers = d.pick(("Relu", None), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4]))
    attributes |= {"activation": name, "activation_params": numbers}
    inputs = [d.normal(*image), d.normal(*weights), d.maybe(d.normal(weights[0]))]
    return microsoft("FusedConv", inputs, attributes)


@generator
def fused_norm(d):
    x, skip, vector = d.normal(2, 3, 8), d.normal(*d.pick((2, 3, 8), (3, 8))), partial(d.normal, 8)
    epsilon = {"epsilon": d.maybe(0.01)}
    return d.pick(
        microsoft(
            "SkipLayerNormalization", [x, skip, vector(), vector(), d.maybe(vector())], epsilon
        ),
        microsoft(
            "SkipSimplifiedLayerNormalization", [x, skip, vector(), d.maybe(vector())], epsilon
        ),
        Node("SimplifiedLayerNormalization", 14, [x, vector()], epsilon),
        Node("LayerNormalization", 14, [x, vector(), d.maybe(vector())], epsilon),
    )


def padding_mask(d, batch, length):
    return (np.arange(length) < d.below(length + 1, batch, 1, low=1)).astype(np.int32)


@generator
def fused_embedding(d):
    ids = partial(d.below, dtype=np.int32)
    segments, segment_table = d.pick((ids(2, 2, 5), d.normal(2, 8)), (None, None))
    inputs = [ids(9, 2, 5), segments, d.normal(9, 8), d.normal(7, 8), segment_table]
    inputs += [d.normal(8), d.normal(8), d.maybe(padding_mask(d, 2, 5)), d.maybe(ids(7, 2, 5))]
    return microsoft("EmbedLayerNormalization", inputs, outputs=d.int(2, 3))


def attention_mask(d, batch, queries, total):
    ends = d.below(total + 1, batch, low=1, dtype=np.int32)
    each = np.stack([padding_mask(d, queries, total) for _ in range(batch)])
    return d.pick(None, ends, padding_mask(d, batch, total), each)


@generator
def fused_attention(d):
    batch, heads, length, size = d.ints(4, 2, 3)
    past = d.pick(0, 2)
    sizes = [heads * size] * 2 + [heads * (size if past else d.int(1, 4))]
    attributes = {"num_heads": heads, "unidirectional": d.coin(), "scale": d.maybe(0.4)}
    inputs = [d.normal(batch, length, 6), d.normal(6, sum(sizes)), d.normal(sum(sizes))]
    inputs.append(attention_mask(d, batch, length, past + length))
    if past:
        inputs.append(d.normal(2, batch, heads, past, size))
    else:
        inputs += [None, d.maybe(d.normal(batch, heads, length, length))]
        attributes["qkv_hidden_sizes"] = sizes
    return microsoft("Attention", inputs, attributes, outputs=2 if past else 1)


@generator
def quantized_attention(d):
    x, weights = quantized(d, np.uint8, (2, 3, 8)), quantized(d, np.int8, (8, 24))
    inputs = [x[0], weights[0], d.normal(24), x[1], weights[1], d.maybe(padding_mask(d, 2, 3))]
    attributes = {"num_heads": 2, "unidirectional": d.coin()}
    return microsoft("QAttention", [*inputs, x[2], weights[2]], attributes, tolerance=1e-3)


@generator
def multi_head_attention(d):
    batch, heads, length, size = d.ints(4, 2, 3)
    past = d.pick(0, 2)
    inputs = [d.normal(batch, length, heads * size) for _ in range(3)]
    inputs += [d.maybe(d.normal(3 * heads * size)), attention_mask(d, batch, length, past + length)]
    inputs.append(d.maybe(d.normal(1, heads, length, past + length)))
    if past:
        inputs += [d.normal(batch, heads, past, size) for _ in range(2)]
    attributes = {"num_heads": heads, "unidirectional": d.coin()}
    return microsoft("MultiHeadAttention", inputs, attributes, outputs=3 if past else 1)


@generator
def group_query_attention(d):
    batch, groups, sharing = d.ints(3, 1, 2)
    past, length = d.pick((0, 4), (3, 1), (3, 2 if batch == 1 else 1))
    widths = [16 * groups * sharing, 16 * groups, 16 * groups]
    inputs = d.pick(
        [d.normal(batch, length, width) for width in widths],
        [d.normal(batch, length, sum(widths)), None, None],
    )
    inputs += [d.normal(batch, groups, past, 16) for _ in range(2)]
    inputs += [np.full(batch, past + length - 1, np.int32), np.array(past + length, np.int32)]
    attributes = {"num_heads": groups * sharing, "kv_num_heads": groups, "softcap": d.maybe(2.0)}
    attributes["local_window_size"] = d.maybe(2)
    if d.coin():
        inputs += [d.normal(9, 8), d.normal(9, 8)]
        attributes |= {"do_rotary": 1, "rotary_interleaved": d.coin()}
    return microsoft("GroupQueryAttention", inputs, attributes, outputs=3)


@generator
def microsoft_rotary_embedding(d):
    half = d.int(1, 4)
    attributes = {"interleaved": d.coin(), "num_heads": 3, "rotary_embedding_dim": 2 * half}
    x = d.normal(*d.pick((2, 3, 5, 8), (2, 5, 24)))
    inputs = [x, d.pick(d.below(9, 2, 5), np.array([2])), d.normal(9, half), d.normal(9, half)]
    return microsoft("RotaryEmbedding", inputs, attributes)


@generator
def integer_matmul(d):
    a, b = quantized(d, np.uint8, (3, 9)), quantized(d, np.int8, (9, 5), d.pick([], [5]))
    bias, y = d.maybe(d.normal(5)), d.pick([], quantized(d, np.uint8, [], scale=0.1)[1:])
    gemm_inputs = [*a, b[0].T.copy(), *b[1:], d.maybe(d.below(999, 5, dtype=np.int32)), *y]
    return d.pick(
        microsoft("MatMulIntegerToFloat", [a[0], b[0], a[1], b[1], a[2], b[2], bias]),
        microsoft("DynamicQuantizeMatMul", [d.normal(2, 3, 9), *b, bias]),
        microsoft("QGemm", gemm_inputs, {"transB": 1, "alpha": d.pick(1.0, 0.5)}, levels_off=1),
    )


@generator
def requantized(d):
    dtype = d.pick(np.int8, np.uint8)
    attributes, sizes = window(d, 2, dilates=False)
    x, other = (quantized(d, dtype, (2, 3, *sizes)) for _ in range(2))
    y = quantized(d, dtype, [])[1:]
    probabilities = [np.float32(1 / 256), dtype(np.iinfo(dtype).min)]
    op, inputs, attributes = d.pick(
        ("Add", x + other + y, {}),
        ("Mul", x + other + y, {}),
        ("Sigmoid", x + probabilities, {}),
        ("LeakyRelu", x + y, {"alpha": 0.2}),
        ("Softmax", x + probabilities, {"axis": 2, "opset": d.pick(11, 13)}),
        ("GlobalAveragePool", x + y, {}),
        ("AveragePool", x + y, attributes),
        ("Concat", y + x + other, {"axis": 1}),
        ("Where", [d.normal(2, 3, *sizes) > 0, *x, *other, *y], {}),
    )
    return microsoft(f"QLinear{op}", inputs, attributes, levels_off=1)


@generator
def matmul_nbits(d):
    bits, block, k, n = d.pick(2, 4, 4, 8), d.pick(16, 32), d.int(1, 100), d.pick(1, 20, 70)
    blocks = -(-k // block)
    zeros = d.maybe(d.levels(np.uint8, n, -(-blocks * bits // 8)))
    if bits == 4 and d.coin():
        zeros = d.uniform(0, 15, n, blocks)
    inputs = [d.normal(2, d.int(1, 9), k), d.levels(np.uint8, n, blocks, block * bits // 8)]
    inputs += [d.normal(n, blocks, scale=2.0**-bits), zeros, None, d.maybe(d.normal(n))]
    return microsoft("MatMulNBits", inputs, {"K": k, "N": n, "bits": bits, "block_size": block})


@generator
def matmul_bnb4(d):
    k, n = d.int(1, 70), d.int(1, 70)
    inputs = [d.normal(3, k), d.levels(np.uint8, -(-k * n // 2)), d.uniform(0, 1, -(-k * n // 16))]
    return microsoft(
        "MatMulBnb4", inputs, {"K": k, "N": n, "block_size": 16, "quant_type": d.coin()}
    )


@generator
def gather_block_quantized(d):
    bits, blocks = d.pick(4, 8), d.pick(2, 4)
    zeros = d.maybe(d.levels(np.uint8, 6, blocks * bits // 8))
    inputs = [
        d.levels(np.uint8, 6, blocks * 2 * bits),
        d.below(6, 2, 3),
        d.normal(6, blocks),
        zeros,
    ]
    return microsoft("GatherBlockQuantized", inputs, {"bits": bits, "block_size": 16})

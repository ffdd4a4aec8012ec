"""Random valid nodes of the com.microsoft operators; see network_cases.py."""

from functools import partial

import ml_dtypes
import numpy as np
from onnx import TensorProto, numpy_helper

from network_cases import Node, convolution, generator, quantized, recurrence, window


def freeze(model, feeds, names):
    """Turns inputs into initializers."""
    for each in [each for each in model.graph.input if each.name in names]:
        model.graph.input.remove(each)
        model.graph.initializer.append(numpy_helper.from_array(feeds.pop(each.name), each.name))


class Contributed(Node):
    def model(self, dice, typed=True):
        model, feeds = super().model(dice, typed)
        if self.attributes.get("accuracy_level") == 4:  # it counts only for constant weights
            freeze(model, feeds, [name for name in feeds if name != "x0"])
        if self.op == "RotaryEmbedding" and "num_heads" not in self.attributes:
            model.graph.input[0].type.tensor_type.shape.dim[-1].dim_value = feeds["x0"].shape[-1]
        if self.op == "MultiHeadAttention" and self.outputs == 4:  # nothing infers this type
            model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
        return model, feeds


def microsoft(op, inputs, attributes=None, outputs=1, **settings):
    return Contributed(op, 21, inputs, attributes or {}, outputs, "com.microsoft", **settings)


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
    op = d.pick("FusedMatMul", "FusedMatMul", "TransposeMatMul")
    attributes, inputs = {"alpha": d.pick(1.0, 0.3)}, []
    for side, sizes in (("A", (m, k)), ("B", (k, n))):
        flips = attributes[f"trans{side}"] = d.coin()
        leads = attributes[f"transBatch{side}"] = d.coin() if op == "FusedMatMul" else None
        rows, columns = sizes[::-1] if flips else sizes
        inputs.append(d.normal(rows, *batch, columns) if leads else d.normal(*batch, rows, columns))
    return microsoft(op, inputs, attributes)


GEMM_ACTIVATIONS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
    **dict.fromkeys(("Celu", "Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",)),
    **dict.fromkeys(("HardSigmoid", "ParametricSoftplus", "ScaledTanh"), ("alpha", "beta")),
    "Selu": ("alpha", "gamma"),
}


@generator
def fused_gemm(d):
    name, flip_a, flip_b = d.pick(*GEMM_ACTIVATIONS), d.coin(), d.coin()
    attributes = {"transA": flip_a, "transB": flip_b, "alpha": d.maybe(0.5), "beta": d.maybe(2.0)}
    attributes["activation"] = name
    attributes |= {f"activation_{each}": d.pick(0.2, 0.7) for each in GEMM_ACTIVATIONS[name]}
    a, b = d.normal(*((4, 3) if flip_a else (3, 4))), d.normal(*((5, 4) if flip_b else (4, 5)))
    return microsoft("FusedGemm", [a, b, d.maybe(d.normal(*d.broadcastable([3, 5])))], attributes)


@generator
def fused_conv(d):
    attributes, image, weights = convolution(d)
    name, numbers = d.pick(
        *((name, None) for name in (None, "Relu", "Sigmoid", "Tanh", "HardSwish")),
        ("Clip", [-0.5, 1.0]),
        ("HardSigmoid", [0.3, 0.4]),
        ("LeakyRelu", [0.3]),
    )
    attributes |= {"activation": name, "activation_params": numbers}
    inputs = [d.normal(*image), d.normal(*weights), d.maybe(d.normal(weights[0]))]
    if attributes["auto_pad"].startswith("SAME"):
        sizes = [-(-n // step) for n, step in zip(image[2:], attributes["strides"], strict=True)]
        inputs.append(d.normal(image[0], weights[0], *sizes))
    return microsoft("FusedConv", inputs, attributes)


@generator
def fused_norm(d):
    x, vector = d.normal(2, 3, 8), partial(d.normal, 8)
    skip = d.normal(*d.pick((2, 3, 8), (1, 3, 8), (3, 8)))
    epsilon, axis = {"epsilon": d.maybe(0.01)}, d.pick(None, 1, -2)
    scale, own = d.normal(3, 8) if axis else vector(), epsilon | {"axis": axis}
    biases = [d.maybe(vector()), d.maybe(vector())]
    return d.pick(
        microsoft("SkipLayerNormalization", [x, skip, vector(), *biases], epsilon, d.int(1, 4)),
        microsoft(
            "SkipSimplifiedLayerNormalization", [x, skip, vector(), biases[0]], epsilon, d.int(1, 4)
        ),
        Node("SimplifiedLayerNormalization", 14, [x, scale], own, d.int(1, 2)),
        Node("LayerNormalization", 14, [x, scale, d.maybe(-scale)], own, d.int(1, 3)),
    )


def padding_mask(d, batch, length):
    return (np.arange(length) < d.below(length + 1, batch, 1, low=1)).astype(np.int32)


@generator
def fused_embedding(d):
    ids = partial(d.below, dtype=np.int32)
    segments, segment_table = d.pick((ids(2, 2, 5), d.normal(2, 8)), (None, None))
    inputs = [ids(9, 2, 5), segments, d.normal(9, 8), d.normal(7, 8), segment_table]
    inputs += [d.normal(8), d.normal(8), d.maybe(ids(3, 2, 5)), d.maybe(ids(7, d.int(1, 2), 5))]
    attributes = {"epsilon": d.maybe(0.1), "mask_index_type": d.maybe(1)}
    return microsoft("EmbedLayerNormalization", inputs, attributes, d.int(2, 3))


@generator
def quantized_embedding(d):
    ids, dtype = partial(d.below, dtype=np.int32), d.pick(np.uint8, np.int8)
    tables = [quantized(d, dtype, shape) for shape in ((9, 8), (7, 8), (2, 8), (8,), (8,))]
    segments, tables[2] = d.pick((ids(2, 2, 5), tables[2]), (None, [None] * 3))
    levels, scales, zeros = zip(*tables, strict=True)
    inputs = [ids(9, 2, 5), segments, *levels, d.maybe(padding_mask(d, 2, 5)), *scales, *zeros]
    return microsoft("QEmbedLayerNormalization", inputs, {"epsilon": d.maybe(0.1)}, 2)


def head_attributes(d, heads):
    """The filter is mild, because float32 keeps few digits of a score that is lowered by 10,000."""
    return {
        "num_heads": heads,
        "unidirectional": d.coin(),
        "scale": d.pick(None, 0.0, 0.4),
        "mask_filter_value": d.pick(-2.0, -30.0),
    }


def attention_mask(d, batch, queries, total, *others):
    levels = partial(d.below, dtype=np.int32)
    ends, offsets = levels(total + 2, batch), levels(total, 2 * batch + 2)
    masks = (
        ends,
        np.append(ends, offsets),
        levels(2, batch, total),
        levels(2, batch, queries, total),
    )
    return d.pick(None, *masks, *others)


def packed_mask(d, batch, queries, total):
    bounds = d.below(total + 1, 2 * batch, dtype=np.int32)
    return attention_mask(d, batch, queries, total, bounds, d.below(2, batch, 1, dtype=np.int32))


def score_bias(d, batch, heads, queries, total):
    return d.maybe(d.normal(d.pick(1, batch), d.pick(1, heads), queries, total))


@generator
def fused_attention(d):
    batch, heads, length, size = d.ints(4, 1, 3)
    past = d.pick(0, 2)
    sizes = [heads * size] * 2 + [heads * (size if past else d.int(1, 4))]
    attributes = head_attributes(d, heads)
    inputs = [d.normal(batch, length, 6), d.normal(6, sum(sizes)), d.normal(sum(sizes))]
    inputs.append(packed_mask(d, batch, length, past + length))
    if past:
        inputs.append(d.normal(2, batch, heads, past, size))
    else:
        inputs += [None, score_bias(d, batch, heads, length, length)]
        attributes["qkv_hidden_sizes"] = sizes
    return microsoft("Attention", inputs, attributes, outputs=2 if past else 1)


@generator
def quantized_attention(d):
    x, past = quantized(d, np.uint8, (2, 3, 8)), d.pick(0, 2)
    weights = quantized(d, d.pick(np.int8, np.uint8), (8, 24), d.pick([], [24]), scale=0.005)
    inputs = [x[0], weights[0], d.normal(24), x[1], weights[1], packed_mask(d, 2, 3, past + 3)]
    inputs += [d.maybe(x[2]), d.maybe(weights[2]), d.normal(2, 2, 2, past, 4) if past else None]
    return microsoft("QAttention", inputs, head_attributes(d, 2), 2 if past else 1, tolerance=1e-3)


@generator
def multi_head_attention(d):
    batch, heads, length, size = d.ints(4, 1, 3)
    keys = d.pick(length, d.int(1, 5))
    form = d.pick("plain", "split", "growing", "growing", "fixed")
    if form == "fixed":
        length = keys = 1
    past, width = 2 if form in ("growing", "fixed") else 0, 4 if form == "plain" else size
    inputs = [d.normal(batch, length, heads * size)]
    for each in (size, width):
        shape = (heads, keys, each) if form == "split" else (keys, heads * each)
        inputs.append(d.normal(batch, *shape))
    inputs.append(d.maybe(d.normal(heads * (2 * size + width))))
    inputs.append(attention_mask(d, batch, length, past + keys))
    inputs.append(score_bias(d, batch, heads, length, past + keys))
    if past:
        inputs += [d.normal(batch, heads, 5 if form == "fixed" else past, size) for _ in range(2)]
    if form == "fixed":
        inputs.append(np.int32([past]))
    outputs = d.pick(3, 4) if past else d.pick(1, 3, 4)
    return microsoft("MultiHeadAttention", inputs, head_attributes(d, heads), outputs)


def step_of_generation(d, batch):
    """The counts of queries, of new keys and of the cache's rows, and each sequence's length."""
    chunk = 3 if batch == 1 else 1
    return d.pick(
        (4, 4, d.pick(None, 0, 6), [4, *d.ints(batch - 1, 1, 4)]),  # a prompt, padded on the right
        (chunk, chunk, 3, [3 + chunk, *d.ints(batch - 1, 1, 4)]),  # a cache that grows
        (chunk, chunk, 7, d.ints(batch, chunk + 1, 7)),  # one of a fixed size
        (chunk, 0, 5, [5] * batch),  # another layer's
    )


def quantize_cache(d, inputs, attributes):
    bits, kind = d.pick(4, 8), d.pick("PER_TENSOR", "PER_CHANNEL")
    attributes |= {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    shape = [1] if kind == "PER_TENSOR" else [1, attributes["kv_num_heads"], 1, 16]
    for i in (3, 4):
        inputs[i] = d.levels(np.int8 if bits == 8 else np.uint8, *inputs[i].shape[:3], 2 * bits)
        inputs[i + 9] = d.uniform(2, 4, *shape) / 2 ** (bits - 1)


@generator
def group_query_attention(d):
    batch, groups, sharing = d.ints(3, 1, 2)
    heads = groups * sharing
    length, added, rows, ends = step_of_generation(d, batch)
    total = max(ends)
    inputs = [d.normal(batch, length, 16 * heads), *d.normal(2, batch, added, 16 * groups)]
    if added and d.coin():
        inputs = [np.concatenate(inputs, 2), None, None]
    inputs += [None] * 2 if rows is None else list(d.normal(2, batch, groups, rows, 16))
    inputs += [np.int32(ends) - 1, np.int32(total), *[None] * 10]
    attributes = {"num_heads": heads, "kv_num_heads": groups, "causal": d.pick(None, 1, 0)}
    attributes |= {"softcap": d.maybe(2.0), "scale": d.maybe(0.1), "qk_output": d.pick(0, 0, 1, 2)}
    if attributes["causal"] != 0 and min(ends) >= length:  # its kernels disagree about padding
        attributes["local_window_size"] = d.pick(None, 1, 3)
    attributes["smooth_softmax"] = d.pick(None, 0, 1)
    if d.coin():
        inputs[7:10] = *d.normal(2, 12, 8), d.maybe(d.below(8, batch, length))
        attributes |= {"do_rotary": 1, "rotary_interleaved": d.coin()}
    inputs[10:12] = score_bias(d, batch, heads, length, total), d.pick(None, None, d.normal(heads))
    if rows and added and not d.int(0, 3):
        quantize_cache(d, inputs, attributes)
        attributes["qk_output"] = 0
    return microsoft("GroupQueryAttention", inputs, attributes, 4 if attributes["qk_output"] else 3)


def normalized_heads(d):
    inputs = [d.normal(1, 3, 32), *d.normal(2, 1, 3, 16), None, None, np.int32([2]), np.int32(3)]
    inputs += [*d.normal(2, 3, 8), *[None] * 5, *d.normal(2, 16)]
    attributes = {f"{part}_norm_epsilon": d.maybe(d.pick(0.3, 0.7)) for part in ("q", "k", "qk")}
    attributes |= {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1}
    return microsoft("GroupQueryAttention", inputs, attributes, 3)


def padded_chunks(d):
    before, counts = d.below(5, 2, low=1, dtype=np.int32), d.below(4, 2, dtype=np.int32)
    inputs = [d.normal(2, 3, 32), *d.normal(2, 2, 3, 16), *d.normal(2, 2, 1, 8, 16)]
    inputs += [before + counts - 1, np.int32(8), *d.normal(2, 8, 8), d.maybe(d.below(8, 2, 3))]
    inputs += [d.maybe(d.normal(2, 1, 3, 8)), *[None] * 5, counts]
    attributes = {
        "num_heads": 2,
        "kv_num_heads": 1,
        "do_rotary": 1,
        "local_window_size": d.maybe(2),
    }
    return microsoft("GroupQueryAttention", inputs, attributes, 3)


@generator
def microsoft_rotary_embedding(d):
    half = d.int(1, 4)
    attributes = {"interleaved": d.coin(), "scale": d.maybe(2.0)}
    if half < 4 or d.coin():
        attributes |= {"num_heads": 3, "rotary_embedding_dim": 2 * half}
    x = d.normal(*d.pick((2, 3, 5, 8), (2, 5, 24)))
    attributes["is_packed_batching"] = d.coin()
    positions = d.pick(d.below(9, 2, 5), np.array([2]), np.array(3))
    return microsoft(
        "RotaryEmbedding", [x, positions, *d.normal(2, 9, d.pick(half, 4))], attributes
    )


@generator
def integer_matmul(d):
    dtype = d.pick(np.uint8, np.int8)
    a, b = quantized(d, dtype, (3, 9)), quantized(d, np.int8, (9, 5), d.pick([], [5]))
    bias, zeros = d.maybe(d.normal(5)), [d.maybe(a[2]), d.maybe(b[2])]
    flips = {"transA": d.coin(), "transB": d.coin()}
    left, right = (
        x.T.copy() if flips[f"trans{side}"] else x for side, x in (("A", a[0]), ("B", b[0]))
    )
    gemm_inputs = [left, *a[1:], right, *b[1:]]
    gemm_inputs.append(d.maybe(d.below(999, *d.broadcastable([3, 5]), dtype=np.int32)))
    gemm_inputs += quantized(d, dtype, [], scale=0.1)[1 : d.int(1, 3)]
    return d.pick(
        microsoft("MatMulIntegerToFloat", [a[0], b[0], a[1], b[1], *zeros, bias]),
        microsoft("DynamicQuantizeMatMul", [d.normal(2, 3, 9), *b[:2], zeros[1], bias]),
        microsoft("QGemm", gemm_inputs, flips | {"alpha": d.pick(1.0, 0.5)}),
    )


@generator
def requantized(d):
    dtype = d.pick(np.int8, np.uint8)
    x, other = quantized(d, dtype, (2, 3, 4)), quantized(d, dtype, (2, 3, 4))
    smaller, y = quantized(d, dtype, d.broadcastable([2, 3, 4])), quantized(d, dtype, [])[1:]
    probabilities = [np.float32(1 / d.pick(256, 200.5)), dtype(np.iinfo(dtype).min)]
    op, inputs, attributes = d.pick(
        ("Add", x + smaller + y, {}),
        ("Mul", x + smaller + y, {}),
        ("Sigmoid", x + probabilities, {}),
        ("LeakyRelu", x + y, {"alpha": d.maybe(0.2)}),
        ("Softmax", x + probabilities, {"axis": d.maybe(d.axis(3)), "opset": d.pick(11, 13)}),
        ("Concat", y + x + other, {"axis": d.axis(3)}),
        ("Where", [d.normal(3, 4) > 0, *x, *smaller, *y], {}),
    )
    return microsoft(f"QLinear{op}", inputs, attributes, levels_off=1)


def quantized_image(d, dtype, shape, channels_last):
    return quantized(d, dtype, [shape[0], *shape[2:], shape[1]] if channels_last else shape)


@generator
def quantized_pool(d):
    dtype, last = d.pick(np.int8, np.uint8), d.coin()
    op = d.pick(
        "NhwcMaxPool", "QLinearAveragePool", "QLinearAveragePool", "QLinearGlobalAveragePool"
    )
    attributes, sizes = window(d, d.int(1, 3), dilates=op == "NhwcMaxPool")
    attributes["ceil_mode"] = d.coin()
    if op == "NhwcMaxPool":
        return microsoft(op, quantized_image(d, dtype, [2, 3, *sizes], True)[:1], attributes)
    attributes = {} if "Global" in op else attributes | {"count_include_pad": d.coin()}
    inputs = quantized_image(d, dtype, [2, 3, *sizes], last) + quantized(d, dtype, [])[1:]
    return microsoft(op, inputs, attributes | {"channels_last": last}, levels_off=1)


@generator
def microsoft_quantized_conv(d):
    attributes, image, weights = convolution(d)
    dtype, last = d.pick(np.int8, np.uint8), d.coin()
    w = quantized(d, np.int8, weights, d.pick([], weights[:1]))
    inputs = [*quantized_image(d, dtype, image, last), *w[:2], np.zeros_like(w[2])]
    inputs += [
        *quantized(d, dtype, [], scale=0.2)[1:],
        d.maybe(d.below(999, weights[0], dtype=np.int32)),
    ]
    return microsoft("QLinearConv", inputs, attributes | {"channels_last": last}, levels_off=1)


@generator
def microsoft_quantizing(d):
    dtype, axis = d.pick(np.int8, np.uint8, np.int16, np.uint16), d.maybe(d.axis(3))
    levels, scale, zero = quantized(d, dtype, (2, 3, 4), [] if axis is None else [(2, 3, 4)[axis]])
    return d.pick(
        microsoft("QuantizeLinear", [d.normal(2, 3, 4), scale, zero], {"axis": axis}),
        microsoft("DequantizeLinear", [levels, scale, d.maybe(zero)], {"axis": axis}),
    )


@generator
def quantized_lstm(d):
    while (plain := recurrence(d)).op != "LSTM":
        pass
    inputs, dtype, by_column = plain.inputs, d.pick(np.int8, np.uint8), d.coin()
    for i in (1, 2):
        ways, rows, depth = inputs[i].shape
        parameters = (ways, rows) if by_column else (ways,)
        inputs[i], scale, zero = quantized(d, dtype, (ways, depth, rows), parameters, 0.005)
        inputs += [scale, np.full_like(zero, 0 if dtype == np.int8 else zero.flat[0])]
    return microsoft("DynamicQuantizeLSTM", inputs, plain.attributes, plain.outputs)


@generator
def matmul_nbits(d):
    bits, block, k, n = (
        d.pick(2, 4, 4, 8),
        d.pick(16, 32),
        d.int(1, 100),
        d.pick(1, 20, 70),
    )
    blocks = -(-k // block)
    zeros = d.maybe(d.levels(np.uint8, n, -(-blocks * bits // 8)))
    if bits == 4 and d.coin():
        zeros = d.uniform(0, 15, n, blocks)
    inputs = [d.normal(2, d.int(1, 9), k), d.levels(np.uint8, n, blocks, block * bits // 8)]
    may_group = bits == 4 and (zeros is None or zeros.dtype != np.uint8)  # see docs/operators.md
    groups = d.pick(None, None, d.below(blocks, k, dtype=np.int32)) if may_group else None
    inputs += [d.normal(n, blocks, scale=2.0**-bits), zeros, groups, d.maybe(d.normal(n))]
    if not d.int(0, 9):
        inputs[1] = inputs[1][:0]
    attributes = {"K": k, "N": n, "bits": bits, "block_size": block}
    attributes |= {"accuracy_level": d.pick(None, 1, 4, 4), "weight_prepacked": d.maybe(0)}
    return microsoft("MatMulNBits", inputs, attributes)


@generator
def matmul_bnb4(d):
    k, n = d.int(1, 70), d.int(1, 70)
    inputs = [d.normal(3, k), d.levels(np.uint8, -(-k * n // 2)), d.uniform(0, 1, -(-k * n // 16))]
    return microsoft(
        "MatMulBnb4", inputs, {"K": k, "N": n, "block_size": 16, "quant_type": d.coin()}
    )


@generator
def gather_block_quantized(d):
    bits, blocks = d.pick(2, 4, 8), d.int(1, 5)
    zeros = d.maybe(d.levels(np.uint8, 6, -(-blocks * bits // 8)))
    indices = d.below(8, *d.ints(d.int(0, 2), 1, 3), low=-8, dtype=d.pick(np.int32, np.int64))
    inputs = [d.levels(np.uint8, 6, blocks * 2 * bits), indices, d.normal(6, blocks), zeros]
    return microsoft("GatherBlockQuantized", inputs, {"bits": bits, "block_size": 16})


def narrow_table(d):
    """GatherBlockQuantized on types that NumPy's files cannot hold."""
    dtype = d.pick(ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)
    is_float = np.dtype(dtype).name.startswith("float")
    shape, axis, blocked = d.ints(3, 1, 4), d.axis(3), d.axis(3)
    shape[blocked], block = d.int(10, 40), d.pick(16, 0 if is_float else 32)
    sizes = [d.pick(size, 1) if is_float else size for size in shape]
    sizes[blocked] = -(-shape[blocked] // block) if block else 1
    zeros = None if is_float else d.maybe(d.below(8, *sizes).astype(dtype))
    indices = d.below(shape[axis] + 1, *d.ints(d.int(0, 2), 1, 3), low=-shape[axis] - 1)
    inputs = [d.below(8, *shape).astype(dtype), indices, d.normal(*sizes), zeros]
    attributes = {"gather_axis": axis, "quantize_axis": blocked, "block_size": block}
    return microsoft("GatherBlockQuantized", inputs, attributes)

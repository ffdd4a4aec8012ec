"""Random valid nodes of the network operators, with every attribute in play.

Each generator takes a Dice and gives a Node. They avoid only what ONNX Runtime cannot judge.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from support import make_model, node

GENERATORS = {}


def generator(function):
    GENERATORS[function.__name__] = function
    return function


class Dice:
    def __init__(self, *seed):
        self.rng = np.random.default_rng(seed)

    def int(self, low, high):
        """Both bounds are included."""
        return int(self.rng.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def coin(self):
        return self.int(0, 1)

    def maybe(self, value):
        return self.pick(value, None)

    def axis(self, rank):
        return self.int(-rank, rank - 1)

    def normal(self, *shape, scale=1.0):
        return np.asarray(scale * self.rng.standard_normal(shape), np.float32)

    def uniform(self, low, high, *shape):
        return np.asarray(self.rng.uniform(low, high, shape), np.float32)

    def below(self, high, *shape, low=0, dtype=np.int64):
        return np.asarray(self.rng.integers(low, high, shape), dtype)

    def levels(self, dtype, *shape):
        return self.below(np.iinfo(dtype).max + 1, *shape, low=np.iinfo(dtype).min, dtype=dtype)

    def broadcastable(self, shape):
        return [self.pick(size, size, 1) for size in shape[self.int(0, len(shape)) :]]


@dataclass
class Node:
    op: str
    opset: int
    inputs: list  # None for an omitted one
    attributes: dict = field(default_factory=dict)  # None for one that is left out
    outputs: int = 1
    domain: str = ""
    tolerance: float = 1e-4
    levels_off: int = 0  # for quantized results
    oracle: object = None  # gives the outputs where ONNX Runtime cannot
    ort_is_wrong: bool = False  # onnx.reference judges instead

    def model(self, dice, typed=True):
        """The model and its feeds. Inputs after the first may be constants, and sizes symbols.

        ONNX's inference, which types the outputs, can crash on an invalid node.
        """
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        while not names[-1]:
            names.pop()
        arrays = {name: np.asarray(x) for name, x in zip(names, self.inputs, strict=False) if name}
        constant = dice.coin()
        feeds = {k: v for k, v in arrays.items() if k == "x0" or not constant or not dice.int(0, 4)}
        declared = dict(feeds)
        if dice.coin():
            sizes = [dice.pick(size, f"size{axis}") for axis, size in enumerate(feeds["x0"].shape)]
            declared["x0"] = (feeds["x0"].dtype, sizes)
        outputs = [f"y{i}" for i in range(self.outputs)]
        only = node(self.op, names, outputs, domain=self.domain, **self.attributes)
        weights = {k: v for k, v in arrays.items() if k not in feeds}
        domains = {self.domain: 1} if self.domain else None
        model = make_model(
            [only] * typed, declared, outputs, weights, opset=self.opset, domains=domains
        )
        if not typed:
            model.graph.node.append(only)
        return model, feeds


# ---- Products -----------------------------------------------------------------------------------


def matmul_shapes(d):
    batch, (m, k, n) = d.ints(d.int(0, 2), 1, 3), (d.pick(1, 3, 7, 70) for _ in range(3))
    left = d.pick([k], *[[*d.broadcastable(batch), m, k]] * 3)
    return left, d.pick([k], *[[*d.broadcastable(batch), k, n]] * 3)


@generator
def matmul(d):
    left, right = matmul_shapes(d)
    dtype = d.pick(np.float32, np.float64, np.int32, np.int64)
    if dtype in (np.int32, np.int64):
        inputs = [d.levels(dtype, *left), d.levels(dtype, *right)]
        return Node("MatMul", 13, inputs, oracle=lambda a, b: [a @ b])
    return Node("MatMul", 13, [d.normal(*left).astype(dtype), d.normal(*right).astype(dtype)])


@generator
def gemm(d):
    m, k, n = (d.pick(1, 4, 67) for _ in range(3))
    flip_a, flip_b = d.coin(), d.coin()
    a, b = d.normal(*((k, m) if flip_a else (m, k))), d.normal(*((n, k) if flip_b else (k, n)))
    inputs = [a, b, d.maybe(d.normal(*d.broadcastable([m, n])))]
    dtype = d.pick(np.float32, np.float64)
    scales = {"alpha": d.pick(1.0, -0.5), "beta": d.pick(1.0, 0.0, 2.5)}
    inputs = [x if x is None else x.astype(dtype) for x in inputs]
    return Node("Gemm", 13, inputs, {"transA": flip_a, "transB": flip_b} | scales)


@generator
def einsum(d):
    sizes = dict(zip("abcdE", d.ints(5, 1, 4), strict=True))
    batch = d.pick([], d.ints(2, 2, 3))
    terms = ["".join(d.pick(*sizes) for _ in range(d.int(1, 3))) for _ in range(d.int(1, 3))]
    inputs = [d.normal(*(d.pick(1, n, n) for n in batch), *map(sizes.get, term)) for term in terms]
    dots = "..." if batch else ""
    kept = d.rng.permutation([label for label in sorted(set("".join(terms))) if d.coin()])
    equation = ", ".join(dots + term for term in terms) + d.pick("", f"->{''.join(kept)}{dots}")

    def oracle(*arrays):
        return [np.einsum(equation, *arrays)]

    return Node("Einsum", 12, inputs, {"equation": equation}, oracle=oracle)


@generator
def det(d):
    size = d.int(1, 5)
    return Node("Det", 11, [d.normal(*d.ints(d.int(0, 2), 1, 3), size, size)])


# ---- Windows ------------------------------------------------------------------------------------


def window(d, rank, dilates=True):
    """Attributes, and spatial sizes that are large enough for them."""
    kernel, mode = (
        d.ints(rank, 1, 3),
        d.pick("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
    )
    same = mode.startswith("SAME")
    attributes = {
        "kernel_shape": kernel,
        "auto_pad": mode,
        "strides": [d.int(1, size if same else 3) for size in kernel],
        "dilations": d.ints(rank, 1, 2) if dilates and not same else None,
        "pads": [d.int(0, size - 1) for size in kernel * 2] if mode == "NOTSET" else None,
    }
    return attributes, d.ints(rank, 5, 9)


def convolution(d):
    """Attributes and the shapes of the image and the weights."""
    attributes, sizes = window(d, d.int(1, 3))
    group, inputs, outputs = d.ints(3, 1, 3)
    weights = [group * outputs, inputs, *attributes["kernel_shape"]]
    return attributes | {"group": group}, [d.int(1, 2), group * inputs, *sizes], weights


@generator
def conv(d):
    attributes, image, weights = convolution(d)
    inputs = [d.normal(*image), d.normal(*weights), d.maybe(d.normal(weights[0]))]
    return Node("Conv", d.pick(11, 22), inputs, attributes)


@generator
def conv_transpose(d):
    attributes, image, weights = convolution(d)
    bias, image[1] = d.maybe(d.normal(image[1])), weights[0]
    strides = attributes["strides"]
    attributes["output_padding"] = d.maybe([d.int(0, stride - 1) for stride in strides])
    if attributes["auto_pad"] == "NOTSET" and d.coin():
        wanted = [(size - 1) * s + d.int(0, 1) for size, s in zip(image[2:], strides, strict=True)]
        attributes |= {"pads": None, "output_shape": wanted}
    return Node("ConvTranspose", 11, [d.normal(*image), d.normal(*weights), bias], attributes)


def window_counts(attributes, sizes):
    rank, get = len(sizes), attributes.get
    pads, dilations = get("pads") or [0] * 2 * rank, get("dilations") or [1] * rank
    spans = [
        (k - 1) * dilation + 1 for k, dilation in zip(get("kernel_shape"), dilations, strict=True)
    ]
    return [
        (sizes[i] + pads[i] + pads[rank + i] - spans[i]) // get("strides")[i] + 1
        for i in range(rank)
    ]


@generator
def deform_conv(d):
    attributes, sizes = window(d, 2)
    batch, group, offset_group, outputs = d.ints(4, 1, 2)
    attributes |= {"auto_pad": None, "group": group, "offset_group": offset_group}
    kernel, counts = attributes["kernel_shape"], window_counts(attributes, sizes)
    taps = offset_group * math.prod(kernel)
    inputs = [
        d.normal(batch, 4, *sizes),
        d.normal(group * outputs, 4 // group, *kernel),
        d.normal(batch, 2 * taps, *counts, scale=2),
        d.maybe(d.normal(group * outputs)),
        d.maybe(d.uniform(0, 1, batch, taps, *counts)),
    ]
    return Node("DeformConv", 19, inputs, attributes)


@generator
def col2im(d):
    attributes, sizes = window(d, d.int(2, 3))
    blocks, kernel = math.prod(window_counts(attributes, sizes)), attributes["kernel_shape"]
    inputs = [
        d.normal(2, d.int(1, 2) * math.prod(kernel), blocks),
        np.array(sizes),
        np.array(kernel),
    ]
    attributes |= {"auto_pad": None, "kernel_shape": None}
    # In three dimensions, ONNX Runtime 1.26 adds to memory that it has not cleared.
    return Node("Col2Im", 18, inputs, attributes, ort_is_wrong=len(sizes) == 3)


@generator
def pool(d):
    op = d.pick("MaxPool", "AveragePool", "LpPool")
    attributes, sizes = window(d, d.int(1, 3))
    x, outputs = d.normal(d.int(1, 2), d.pick(1, 3, 10), *sizes), 1
    attributes["ceil_mode"] = d.coin() if attributes["auto_pad"] == "NOTSET" else 0
    if op == "MaxPool":
        x = d.pick(x, x.astype(np.float64), d.levels(np.int8, *x.shape))
        outputs, attributes["storage_order"] = d.int(1, 2), d.coin()
    elif op == "AveragePool":
        attributes["count_include_pad"] = d.coin()
    else:
        attributes["p"] = d.int(1, 3)
    return Node(op, d.pick(19, 22), [x], attributes, outputs)


@generator
def global_pool(d):
    op = d.pick("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
    attributes = {"p": d.int(1, 3)} if op == "GlobalLpPool" else {}
    return Node(op, 13, [d.normal(*d.ints(d.int(3, 5), 1, 5))], attributes)


@generator
def max_unpool(d):
    kernel = d.ints(d.int(1, 3), 2, 3)
    x = d.normal(2, 2, *d.ints(len(kernel), 1, 3))
    indices = d.rng.permutation(x.size * math.prod(kernel))[: x.size].reshape(x.shape)
    wider = [np.array([2, 2, *(np.multiply(x.shape[2:], kernel) + 1)])] if d.coin() else []
    return Node("MaxUnpool", 11, [x, indices, *wider], {"kernel_shape": kernel, "strides": kernel})


# ---- Normalization ------------------------------------------------------------------------------


@generator
def softmax(d):
    x = d.normal(*d.ints(d.int(1, 4), 1, 5), scale=d.pick(1, 50))
    op = d.pick("Softmax", "LogSoftmax", "Hardmax")
    return Node(op, d.pick(11, 13), [x], {"axis": d.axis(x.ndim)})


@generator
def layer_norm(d):
    x = d.normal(*d.ints(d.int(1, 4), 3, 5)) + np.float32(d.pick(0, 3))
    axis = d.axis(x.ndim)
    attributes = {"axis": axis, "epsilon": d.pick(None, 0.1)}
    scale, bias = d.normal(*x.shape[axis:]), d.normal(*x.shape[axis:])
    if d.coin():
        return Node("RMSNormalization", 23, [x, scale], attributes)
    inputs = [x, scale, d.maybe(bias)]
    return Node("LayerNormalization", 17, inputs, attributes, d.pick(1, 3), tolerance=1e-3)


@generator
def channel_norm(d):
    groups = d.int(1, 3)
    channels = groups * d.int(1, 3)
    x = d.normal(d.int(1, 3), channels, *d.ints(d.int(1, 3), 3, 4))
    affine, epsilon = [d.normal(channels), d.normal(channels)], {"epsilon": d.pick(None, 0.1)}
    statistics = [d.normal(channels), d.uniform(0.1, 2, channels)]
    per_group, grouped = [d.normal(groups), d.normal(groups)], epsilon | {"num_groups": groups}
    training = epsilon | {"training_mode": 1, "momentum": 0.7}
    return d.pick(
        Node("InstanceNormalization", 13, [x, *affine], epsilon),
        Node("BatchNormalization", d.pick(7, 9, 15), [x, *affine, *statistics], epsilon),
        Node("BatchNormalization", 15, [x, *affine, *statistics], training, outputs=3),
        Node("GroupNormalization", 21, [x, *affine], grouped),
        Node("GroupNormalization", 18, [x, *per_group], grouped),
    )


@generator
def other_norm(d):
    x = d.normal(*d.ints(4, 2, 5))
    return d.pick(
        Node("LpNormalization", 13, [x], {"axis": d.axis(4), "p": d.int(1, 2)}),
        Node("MeanVarianceNormalization", 13, [x], {"axes": d.pick(None, [1, 2], [0, 1, 3])}),
        Node("LRN", 13, [x], {"size": d.pick(1, 3, 5), "alpha": 0.3, "beta": 0.6, "bias": 1.5}),
    )


@generator
def loss(d):
    op = d.pick("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
    extra = d.ints(d.int(0, 2), 1, 3)
    inputs = [d.normal(8, 4, *extra), d.below(4, 8, *extra), d.maybe(d.uniform(0.5, 2, 4))]
    attributes = {"reduction": d.pick("none", "sum", "mean"), "ignore_index": d.maybe(1)}
    return Node(op, 13, inputs, attributes)


# ---- Sampling -----------------------------------------------------------------------------------


@generator
def resize(d):
    x, mode = d.normal(1, 2, *d.ints(2, 2, 12)), d.pick("nearest", "linear", "cubic")
    coordinates = d.pick(
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric", "align_corners",
        "tf_crop_and_resize",
    )  # fmt: skip
    cropped = coordinates == "tf_crop_and_resize"
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": coordinates,
        "nearest_mode": d.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "axes": d.pick([2, 3], [3, 2]),
        "antialias": d.coin() if mode != "nearest" and not cropped else 0,
        "exclude_outside": d.coin() if mode == "cubic" else 0,
        "cubic_coeff_a": d.pick(-0.75, -0.5),
        "extrapolation_value": 7.0,
    }
    roi = np.concatenate([d.uniform(-0.2, 0.4, 2), d.uniform(0.6, 1.2, 2)]) if cropped else None
    sizes = np.array([d.pick(*range(1, size), *range(size + 1, 25)) for size in x.shape[2:]])
    if attributes["axes"] == [3, 2]:
        sizes = sizes[::-1]

    # With align_corners and scales, ONNX Runtime departs from the node tests.
    if cropped or coordinates == "align_corners" or d.coin():
        return Node("Resize", 19, [x, roi, None, sizes], attributes)
    scales = np.array([d.pick(0.5, 0.7, 1.5, 2, 2.3, 3) for _ in range(2)], np.float32)
    return Node("Resize", 19, [x, None, scales], attributes)


@generator
def old_resize(d):
    op, opset, least = d.pick(("Upsample", 9, 1), ("Upsample", 7, 1), ("Resize", 10, 0.5))
    scales = np.array([1, 1, d.pick(least, 1.5, 2), d.pick(least, 2.5, 3)], np.float32)
    x, attributes = d.normal(1, 2, *d.ints(2, 4, 7)), {"mode": d.pick("nearest", "linear")}
    if opset == 7:
        return Node(op, opset, [x], attributes | {"scales": scales.tolist()})
    return Node(op, opset, [x, scales], attributes)


@generator
def grid_sample(d):
    rank = d.int(2, 3)
    mode = d.pick("nearest", "linear", "cubic" if rank == 2 else "linear")
    opset = d.pick(16, 20) if rank == 2 else 20
    attributes = {
        "mode": f"bi{mode}" if opset == 16 and mode != "nearest" else mode,
        "padding_mode": d.pick("zeros", "border", "reflection"),
        "align_corners": d.coin(),
    }
    grid = d.uniform(-2.5, 2.5, 2, *d.ints(rank, 1, 6), rank)
    return Node("GridSample", opset, [d.normal(2, 3, *d.ints(rank, 2, 5)), grid], attributes)


@generator
def affine_grid(d):
    rank = d.int(2, 3)
    inputs = [d.normal(2, rank, rank + 1), np.array([2, 3, *d.ints(rank, 2, 5)])]
    return Node("AffineGrid", 20, inputs, {"align_corners": d.coin()})


def boxes(d, *shape):
    corners = d.uniform(-3, 12, *shape, 2)
    return np.concatenate([corners, corners + d.uniform(0, 12, *shape, 2)], -1)


@generator
def roi_align(d):
    opset = d.pick(10, 16)
    attributes = {
        "mode": d.pick("avg", "max"),
        "output_height": d.int(1, 4),
        "output_width": d.int(1, 4),
        "sampling_ratio": d.int(0, 3),
        "spatial_scale": d.pick(1.0, 0.4),
    }
    if opset == 16:
        attributes["coordinate_transformation_mode"] = d.pick("half_pixel", "output_half_pixel")
    return Node("RoiAlign", opset, [d.normal(2, 3, 9, 11), boxes(d, 5), d.below(2, 5)], attributes)


@generator
def max_roi_pool(d):
    rois = np.concatenate([d.below(2, 5, 1, dtype=np.float32), boxes(d, 5)], 1)
    attributes = {"pooled_shape": d.ints(2, 1, 4), "spatial_scale": d.pick(1.0, 0.4)}
    return Node("MaxRoiPool", 13, [d.normal(2, 3, 9, 11), rois], attributes)


@generator
def suppression(d):
    batch, classes, count = d.int(1, 2), d.int(1, 3), d.int(1, 120)
    scores = d.uniform(0, 1, batch, classes, count).round(d.pick(1, 6))
    limits = [np.array([d.int(0, 70)]), d.uniform(0, 0.7, 1), d.maybe(d.uniform(0, 0.7, 1))]
    inputs = [np.abs(boxes(d, batch, count)), scores, *limits]
    return Node("NonMaxSuppression", 11, inputs, {"center_point_box": d.coin()})


# ---- Sequences ----------------------------------------------------------------------------------


@generator
def recurrence(d):
    op, gates, functions = d.pick(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction = d.pick("forward", "reverse", "bidirectional")
    ways = 2 if direction == "bidirectional" else 1
    steps, batch, width, units = d.ints(4, 1, 5)
    inputs = [
        d.normal(steps, batch, width),
        d.normal(ways, gates * units, width, scale=0.5),
        d.normal(ways, gates * units, units, scale=0.5),
        d.maybe(d.normal(ways, 2 * gates * units)),
        d.maybe(d.below(steps + 1, batch, low=op == "RNN", dtype=np.int32)),
        d.maybe(d.normal(ways, batch, units)),
    ]
    attributes = {"hidden_size": units, "direction": direction, "clip": d.maybe(0.8)}
    if d.coin():
        names = ("Sigmoid", "Tanh", "Softsign", "HardSigmoid", "ScaledTanh", "LeakyRelu", "Elu")
        attributes["activations"] = [d.pick(*names)] * functions * ways
        attributes["activation_alpha"] = d.uniform(0.1, 0.6, functions * ways).tolist()
        attributes["activation_beta"] = d.uniform(0.1, 0.6, functions * ways).tolist()
    if op == "GRU":
        attributes["linear_before_reset"] = d.coin()
    if op == "LSTM":
        inputs += [d.maybe(d.normal(ways, batch, units)), d.maybe(d.normal(ways, 3 * units))]
        attributes["input_forget"] = d.coin()
    return Node(op, 14, inputs, attributes, d.int(1, 3 if op == "LSTM" else 2), tolerance=1e-3)


@generator
def attention(d):
    batch, kv_heads, sharing, queries, keys, depth, width = d.ints(7, 1, 3)
    heads, past = kv_heads * sharing, d.pick(0, d.int(1, 3))
    shapes = [(heads, queries, depth), (kv_heads, keys, depth), (kv_heads, keys, width)]
    attributes = {"is_causal": d.coin(), "scale": d.maybe(0.3), "softcap": d.maybe(1.5)}
    if d.coin():
        inputs = [d.normal(batch, *shape) for shape in shapes]
    else:
        inputs = [d.normal(batch, length, count * size) for count, length, size in shapes]
        attributes |= {"q_num_heads": heads, "kv_num_heads": kv_heads}
    bias = d.normal(*d.broadcastable([batch, heads]), queries, past + keys)
    visible = (bias > 0) | (np.arange(past + keys) == 0)
    # ONNX Runtime 1.26 caps scores after masking them, and lets a single query see every new key.
    disputed = bool(attributes["softcap"] or (attributes["is_causal"] and queries == 1))
    inputs.append(d.pick(None, bias, bias if disputed else visible))
    if past:
        inputs += [d.normal(batch, kv_heads, past, size) for size in (depth, width)]
    return Node(
        "Attention", 23, inputs, attributes, outputs=3 if past else 1, ort_is_wrong=disputed
    )


@generator
def rotary_embedding(d):
    batch, heads, length, half = d.ints(4, 1, 3)
    turned = d.int(1, half)
    attributes = {"interleaved": d.coin(), "rotary_embedding_dim": 2 * turned, "num_heads": heads}
    x = d.normal(*d.pick((batch, heads, length, 2 * half), (batch, length, heads * 2 * half)))
    positions = d.maybe(d.below(9, batch, length))
    shape = (batch, length, turned) if positions is None else (9, turned)
    return Node(
        "RotaryEmbedding", 23, [x, d.normal(*shape), d.normal(*shape), positions], attributes
    )


@generator
def dft(d):
    inverse, onesided = d.coin(), d.coin()
    parts = 1 + inverse if onesided else d.int(1, 2)
    shape, axis = d.ints(3, 2, 3), d.int(0, 2)
    shape[axis] = d.pick(2, 7, 12, 37, 64, 90, 146)
    length = d.maybe(np.array(d.int(2, 80)))
    transform = [[np.fft.fft, np.fft.rfft], [np.fft.ifft, np.fft.irfft]][inverse][onesided]

    def oracle(x, *_):
        y = transform(x[..., 0] + 1j * x[..., 1] if parts == 2 else x[..., 0], length, axis)
        results = [y] if inverse and onesided else [y.real, y.imag]
        return [np.stack(results, -1).astype(np.float32)]

    x, attributes = d.normal(*shape, parts), {"inverse": inverse, "onesided": onesided}
    if d.coin():
        return Node("DFT", 17, [x, length], attributes | {"axis": axis}, oracle=oracle)
    return Node("DFT", 20, [x, length, np.array(axis - 4)], attributes, oracle=oracle)


@generator
def stft(d):
    length = d.int(2, 20)
    taper, stated = d.pick((d.normal(length), None), (None, np.array(length)))
    inputs = [d.normal(2, d.int(20, 60), 1), np.array(d.int(1, 9)), taper, stated]
    return Node("STFT", 17, inputs, {"onesided": d.coin()}, tolerance=1e-3)


@generator
def cosine_window(d):
    op = d.pick("HannWindow", "HammingWindow", "BlackmanWindow")
    attributes = {"periodic": d.coin(), "output_datatype": d.pick(1, 11)}
    return Node(op, 17, [np.array(d.int(2, 50))], attributes)


@generator
def mel_weights(d):
    counts = [np.array(n) for n in (d.int(1, 40), d.pick(64, 400, 511), 16000)]
    return Node("MelWeightMatrix", 17, [*counts, d.uniform(0, 300), d.uniform(3000, 7900)])


# ---- Quantization -------------------------------------------------------------------------------


@generator
def quantize(d):
    shape = [d.pick(1, 3, 5, 40) for _ in range(d.int(1, 3))]
    axis, dtype = d.axis(len(shape)), d.pick(np.int8, np.uint8, np.int16, np.uint16)
    block, blocked = d.int(2, 4), list(shape)
    blocked[axis] = -(-shape[axis] // block)
    parameters, block = d.pick(([], 0), ([shape[axis]], 0), (blocked, block))
    if math.prod(parameters) == 1:
        block, parameters = 0, []
    scale, zero = d.uniform(0.01, 0.1, *parameters), d.levels(dtype, *parameters)
    attributes = {"axis": axis, "block_size": block}
    return d.pick(
        Node("QuantizeLinear", 21, [d.normal(*shape, scale=3), scale, zero], attributes),
        Node("DequantizeLinear", 21, [d.levels(dtype, *shape), scale, d.maybe(zero)], attributes),
        Node("DynamicQuantizeLinear", 11, [d.normal(*shape) + d.normal(scale=3)], outputs=3),
    )


def quantized(d, dtype, shape, parameters=(), scale=0.02):
    """Values, scale and zero point. Signed values stay in 7 bits, where no peer's sums saturate."""
    values, zero = (d.levels(dtype, *each) // dtype(2) for each in (shape, parameters))
    return [values, d.uniform(scale, 2 * scale, *parameters), zero]


@generator
def quantized_matmul(d):
    left, right = matmul_shapes(d)
    a = quantized(d, np.uint8, left)
    b = quantized(
        d, d.pick(np.int8, np.uint8), right, d.pick([], right[1:2]) if len(right) == 2 else []
    )
    if d.coin():
        return Node("MatMulInteger", 10, [a[0], b[0], d.maybe(a[2]), d.maybe(b[2])])
    return Node("QLinearMatMul", 10, [*a, *b, *quantized(d, np.uint8, [], scale=0.3)[1:]])


@generator
def quantized_conv(d):
    attributes, image, weights = convolution(d)
    x, w = quantized(d, np.uint8, image), quantized(d, np.uint8, weights)
    if d.coin():
        return Node("ConvInteger", 10, [x[0], w[0], d.maybe(x[2]), d.maybe(w[2])], attributes)
    w[1] = d.uniform(0.01, 0.03, *d.pick([], weights[:1]))
    bias = d.maybe(d.below(3000, weights[0], low=-3000, dtype=np.int32))
    y = quantized(d, np.uint8, [], scale=0.2)[1:]
    return Node("QLinearConv", 10, [*x, *w, *y, bias], attributes)

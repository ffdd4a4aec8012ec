"""Seeded random models, made of the patterns that the compiler folds and fuses."""

import numpy as np

from support import make_model, node


class Graph:
    """Grows a chain of blocks from the input "x". Values of one shape may meet again later."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights, self.taps = [], {}, []
        self.last, self.peers = "x", ["x"]
        self.width = self.one([3, 8, 16, 20, 32])

    def one(self, choices):
        return choices[self.rng.integers(len(choices))]

    def constant(self, value):
        name = f"w{len(self.weights)}"
        value = np.asarray(value)
        self.weights[name] = value.astype(np.float32) if value.dtype.kind == "f" else value
        return name

    def weight(self, *shape, fan_in=1):
        return self.constant(self.rng.standard_normal(shape) / np.sqrt(fan_in))

    def op(self, kind, *inputs, outputs=1, **attributes):
        """An input that is no name is a constant. Now and then a result is an output too."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        made = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(node(kind, names, made, **attributes))
        if self.rng.random() < 0.04:
            self.taps.append(made[0])
        return made[0] if outputs == 1 else made

    def grow(self, block):
        """A block gives its result, or (result, width) if the shape has changed."""
        result = block(self, self.last)
        if isinstance(result, tuple):
            (result, self.width), self.peers = result, []
        self.last = result
        self.peers.append(result)


def activation(g, x):
    return g.one(
        [
            lambda: g.op(g.one(["Relu", "Tanh", "Sigmoid", "HardSwish", "Softplus", "Elu"]), x),
            lambda: g.op("Clip", x, g.one([0.0, -1.0]), g.one([6.0, 0.5])),
            lambda: g.op("LeakyRelu", x, alpha=g.one([0.1, 2.0, -0.5])),
            lambda: g.op("HardSigmoid", x, alpha=0.3),
            lambda: g.op("Mul", x, g.op("Sigmoid", g.one([x, x, g.one(g.peers)]))),
            lambda: gelu(g, x),
        ]
    )()


def gelu(g, x):
    """As exporters write it, or with one number changed, which must not be taken for it."""
    curve = g.op("Add", g.op("Erf", g.op("Div", x, g.one([2**0.5, 2**0.5, 1.5]))), 1.0)
    return g.op("Mul", g.op("Mul", x, curve), g.one([0.5, 0.5, 0.4]))


def residual(g, x):
    operands = g.rng.permutation([x, g.one(g.peers)]).tolist()
    return g.op(g.one(["Add", "Add", "Sub", "Max"]), *operands)


def with_constant(g, x, shapes):
    operand = g.one([g.weight(*g.one(shapes)), g.constant(g.one([0.0, 1.0, 0.5]))])
    return g.op(g.one(["Add", "Mul", "Sub"]), *g.rng.permutation([x, operand]).tolist())


# Images: [batch, width, rows, columns]


def channel_constant(g, x):
    return with_constant(g, x, [(g.width, 1, 1), (1, g.width, 1, 1), (1,)])


def convolution(g, x):
    group = g.one([1, 1, g.width, 2 - g.width % 2])
    width = g.one([g.width, g.width, group * g.one([1, 2] if group > 2 else [4, 12, 17])])
    size, stride, dilation = g.one([1, 1, 3, 3, 5]), g.one([1, 1, 1, 2]), g.one([1, 1, 1, 2])
    pad = size // 2 * dilation
    if pad and g.one([True, False, False]):
        x, pad = g.op("Pad", x, [0, 0, pad, pad] * 2, g.one([0.0, 0.0, 1.0])), 0
    depth = g.width // group
    weights = [g.weight(width, depth, size, size, fan_in=depth * size * size), g.weight(width)]
    attributes = {"pads": [pad] * 4, "strides": [stride] * 2, "dilations": [dilation] * 2}
    y = g.op("Conv", x, *weights[: g.one([1, 2])], group=group, **attributes)
    return y if (width, stride) == (g.width, 1) else (y, width)


def batch_norm(g, x):
    variance = g.rng.uniform(0.5, 2, g.width)
    return g.op("BatchNormalization", x, *(g.weight(g.width) for _ in range(3)), variance)


def pool(g, x):
    kind, stride = g.one(["MaxPool", "AveragePool"]), g.one([1, 2])
    y = g.op(kind, x, kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2)
    return y if stride == 1 else (y, g.width)


def excitation(g, x):
    means = g.op("GlobalAveragePool", x) if g.one([0, 1]) else g.op("ReduceMean", x, axes=[2, 3])
    gate = g.op("Conv", means, g.weight(g.width, g.width, 1, 1, fan_in=g.width))
    return g.op("Mul", x, g.op("Sigmoid", gate))


def joined_channels(g, x):
    both = g.op("Concat", x, g.one(g.peers), axis=1)
    return (both, 2 * g.width) if g.width < 32 else g.op("Slice", both, [1], [g.width + 1], [1])


def channel_norm(g, x):
    y = g.op("LayerNormalization", g.op("Transpose", x, perm=[0, 2, 3, 1]), g.weight(g.width))
    return g.op("Transpose", y, perm=[0, 3, 1, 2])


# Tokens: [batch, length, width]


def feature_constant(g, x):
    return with_constant(g, x, [(g.width,), (1, 1, g.width), (1,)])


def project(g, x, width):
    y = g.op("MatMul", x, g.weight(g.width, width, fan_in=g.width))
    return g.op("Add", g.weight(width), y) if g.one([0, 1]) else y


def linear(g, x):
    width = g.one([g.width, g.width, 12, 40])
    y = project(g, x, width)
    return y if width == g.width else (y, width)


def sized_like(g, x, *last):
    """The batch and length of x, computed as PyTorch's exports do, and then `last`."""
    shape = g.op("Shape", x)
    sizes = [g.op("Unsqueeze", g.op("Gather", shape, axis), [0]) for axis in (0, 1)]
    return g.op("Concat", *sizes, list(last), axis=0)


def flattened_gemm(g, x):
    rows = g.op("Reshape", x, [-1, g.width])
    matrix = g.weight(g.width, g.width, fan_in=g.width)
    y = g.op("Gemm", rows, matrix, g.weight(g.width), transB=g.one([0, 1]), alpha=g.one([1.0, 0.5]))
    return g.op("Reshape", y, sized_like(g, x, g.width))


def layer_norm(g, x):
    if g.one([0, 1]):
        return g.op("LayerNormalization", x, g.weight(g.width), g.weight(g.width), epsilon=1e-2)
    axes = [g.one([-1, 2, 1])]
    centred = g.op("Sub", x, g.op("ReduceMean", x, axes=axes))
    variance = g.op("ReduceMean", g.op("Pow", centred, 2.0), axes=axes)
    return g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, 1e-2)))


def causal(g, x, scores):
    steps = g.op("Range", 0, g.op("Gather", g.op("Shape", x), 1), 1)
    allowed = g.op("LessOrEqual", steps, g.op("Unsqueeze", steps, [1]))
    if g.one([0, 1]):
        return g.op("Where", allowed, scores, -1e4)
    return g.op("Add", scores, g.op("Where", allowed, 0.0, -np.inf))


def attention(g, x):
    heads, size = g.one([1, 2, 3]), g.one([4, 8, 16])
    inner, shape = heads * size, sized_like(g, x, heads, size)
    if g.one([0, 1]):
        parts = g.op("Split", project(g, x, 3 * inner), axis=-1, outputs=3)
    else:
        parts = [project(g, x, inner) for _ in range(3)]
    perms = [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]]
    q, k, v = (
        g.op("Transpose", g.op("Reshape", part, shape), perm=perm)
        for part, perm in zip(parts, perms, strict=True)
    )
    scores = g.op(g.one(["Div", "Mul"]), g.op("MatMul", q, k), g.one([2.0, 0.5]))
    scores = causal(g, x, scores) if g.one([0, 1]) else scores
    mixed = g.op("MatMul", g.op("Softmax", scores, axis=g.one([-1, -1, -1, 2])), v)
    return g.op("Reshape", g.op("Transpose", mixed, perm=perms[0]), sized_like(g, x, -1)), inner


def shifted(g, x):
    """Moves every token one place on, through sizes that are 0 for a length of 1."""
    return g.op(
        "Concat", g.op("Slice", x, [-1], [2**63 - 1], [1]), g.op("Slice", x, [0], [-1], [1]), axis=1
    )


SHARED = [activation, activation, residual]
IMAGE = [
    *SHARED,
    *[convolution] * 4,
    batch_norm,
    channel_constant,
    pool,
    excitation,
    joined_channels,
    channel_norm,
]
TOKENS = [*SHARED, linear, linear, flattened_gemm, feature_constant, layer_norm, attention, shifted]


def random_model(seed):
    """Gives the model and a list of feeds, of different sizes if the model takes such."""
    g = Graph(seed)
    width, is_image = g.width, seed % 2 == 0
    for _ in range(g.rng.integers(4, 14)):
        g.grow(g.one(IMAGE if is_image else TOKENS))

    def shape(batch, length):
        return (batch, width, length, length) if is_image else (batch, length, width)

    sizes = [(g.one([1, 2]), g.one([5, 9, 16, 19]))]
    declared = shape(*sizes[0])
    if g.one([0, 1]):
        declared, sizes = shape("batch", "length"), [*sizes, (3, 1)]
    outputs = list(dict.fromkeys([g.last, *g.taps]))
    model = make_model(g.nodes, {"x": ("float32", declared)}, outputs, g.weights)
    return model, [{"x": g.rng.standard_normal(shape(*each), np.float32)} for each in sizes]

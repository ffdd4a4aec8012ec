"""For each operator, how to draw its attributes and its other operands."""

import math
import random
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Text(str):
    """A part of a probe, which is written without quotes."""

    def __repr__(self) -> str:
        return str(self)


def call(name: str, *operands: object, **attributes: object) -> Text:
    """Attributes that are None are left out, and so are operands at the end."""
    while operands and operands[-1] is None:
        operands = operands[:-1]
    parts = [repr(operand) for operand in operands]
    parts += [f"{key}={value!r}" for key, value in attributes.items() if value is not None]
    return Text(f"{name}({','.join(parts)})".replace(" ", ""))


class Draw(random.Random):
    """One node in the making: `op`, which reads `x` of this `shape` and `dtype`."""

    op: str
    opset: int
    x: Text
    shape: list[int]
    dtype: str

    def pick(self, *choices: T) -> T:
        return self.choice(choices)

    def node(self, *operands: object, **attributes: object) -> Text:
        return call(self.op, self.x, *operands, **attributes)

    def tensor(self, kind: str, *shape: int, **options: object) -> Text:
        """`kind` is x for an input, or w for a constant."""
        dtype = options.pop("dtype", self.dtype)
        if str(dtype).startswith("uint"):
            options = {"low": 0, "high": 9} | options
        return call(kind, *shape, dtype=None if dtype == "float32" else dtype, **options)

    def weight(self, *shape: int, **options: object) -> Text:
        return self.tensor("w", *shape, **options)

    def positive(self, kind: str, *shape: int) -> Text:
        return self.tensor(kind, *shape, low=1, high=3)

    def number(self, value: float) -> object:
        return float(value) if self.dtype == "float32" else call("c", value, dtype=self.dtype)

    def axis(self) -> int:
        rank = len(self.shape)
        axis = self.randrange(1 if rank > 1 and self.random() < 0.9 else 0, rank)
        return axis - self.pick(0, 0, rank)

    def axes(self) -> list[int]:
        rank = len(self.shape)
        chosen = sorted({self.axis() % rank for _ in range(self.pick(1, 1, 2, 3))})
        shift = self.pick(0, 0, rank)
        return [axis - shift for axis in chosen]

    def broadcast(self) -> list[int]:
        """A shape that broadcasts to that of `x`."""
        shape, rank = self.shape, len(self.shape)
        per_channel = [size if axis == 1 else 1 for axis, size in enumerate(shape)]
        some = [self.pick(1, size) for size in shape]
        tail = self.randrange(rank)
        return self.pick(
            shape, shape, [], [1] * rank, shape[-1:], per_channel, per_channel[1:], some, some,
            some[tail:],
        )  # fmt: skip

    def batch(self) -> int:
        return self.pick(*[1] * 8, 2, 3)

    def any_shape(self) -> list[int]:
        rank = self.pick(1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 5, 5)
        sizes = [self.pick(1, 2, 3, 4, 4, 6, 8, 9, 16) for _ in range(rank)]
        return sizes if rank == 1 else [self.batch(), *sizes[1:]]

    def image(self) -> list[int]:
        sides = [self.pick(6, 8, 12, 15, 16, 21) for _ in range(2)]
        return [self.batch(), self.pick(1, 3, 4, 8, 12, 16, 32), *sides]

    def signal(self) -> list[int]:
        """An image, or the same with one or three axes of space."""
        shape = self.image()
        return self.pick(shape, shape, shape, shape, shape[:3], [*shape[:2], 7, 9, 10])

    def sequence(self) -> list[int]:
        return [self.pick(1, 3, 5), self.pick(1, 1, 2), self.pick(4, 8)]


def unary(d: Draw) -> Text:
    alpha = {"alpha": d.pick(None, 0.5, 2.0)}
    attributes: dict[str, dict[str, Any]] = {
        **dict.fromkeys(("Celu", "Elu", "LeakyRelu", "ThresholdedRelu"), alpha),
        "HardSigmoid": {"alpha": d.pick(None, 1 / 6, 0.5), "beta": d.pick(None, None, 0.3)},
        "Selu": d.pick({}, {"alpha": 1.5, "gamma": 0.75}),
        "Gelu": {"approximate": d.pick(None, "none", "tanh")},
        "Shrink": {"bias": d.pick(None, 0.25)},
        "Cast": {"to": d.pick(1, 1, 6, 7, 9, 10)},
        "Trilu": {"upper": d.pick(0, 1)},
    }
    return d.node(**attributes.get(d.op, {}))


def binary(d: Draw) -> Text:
    make = d.positive if d.op in ("Div", "Pow", "Mod") else d.tensor
    other: object = make(d.pick("x", "w"), *d.broadcast())
    if d.op == "Pow" and d.random() < 0.4:
        other = d.number(d.pick(2, 2, 3, 0.5, -1))
    operands = [other, d.x] if d.random() < 0.2 else [d.x, other]
    if d.op in ("Max", "Min", "Sum", "Mean") and d.random() < 0.2:
        operands.append(d.tensor("x", *d.shape))
    return call(d.op, *operands, fmod=1 if d.op == "Mod" else None)


def logic(d: Draw) -> Text:
    other = d.tensor(d.pick("x", "w"), *d.broadcast())
    test = call(d.pick("Greater", "Less"), d.x, other)
    if d.op == "Where":
        mask = d.pick(test, d.weight(*d.broadcast(), dtype="bool"))
        return call("Where", mask, d.tensor("x", *d.shape) if mask is test else d.x, other)
    second = None if d.op == "Not" else call("Less", d.tensor("x", *d.shape), d.number(0))
    return call(d.op, test, second)


def reduction(d: Draw) -> Text:
    axes, keeps = None if d.random() < 0.1 else d.axes(), d.pick(None, 0, 1)
    if d.opset >= (13 if d.op == "ReduceSum" else 18):
        return d.node(axes, keepdims=keeps)
    return d.node(axes=axes, keepdims=keeps)


def window(d: Draw, dilates: bool) -> dict[str, Any]:
    axes = len(d.shape) - 2

    def each(*choices: int) -> list[int]:
        same = d.random() < 0.75
        return [d.pick(*choices)] * axes if same else [d.pick(*choices) for _ in range(axes)]

    kernel = each(1, 2, 3, 3, 3, 4, 5, 7)
    half = [(size - 1) // 2 for size in kernel]
    uneven = [d.randrange(size) for size in kernel * 2]
    automatic = {"auto_pad": d.pick("SAME_UPPER", "SAME_UPPER", "SAME_LOWER", "VALID")}
    even = {"pads": half * 2}
    padding: dict[str, Any] = d.pick(
        {}, even, even, {"pads": [0] * axes + half}, {"pads": uneven}, automatic
    )
    dilations = d.pick(None, each(1), each(1, 2, 3)) if dilates else None
    return {
        "kernel_shape": kernel,
        "strides": each(1, 1, 2, 2, 3),
        "dilations": dilations,
    } | padding


def convolution(d: Draw) -> Text:
    channels, attributes = d.shape[1], window(d, dilates=True)
    group = d.pick(1, 1, 1, 2, channels)
    filters = group * d.pick(1, 1, 2, 4, 8)
    sizes = (filters, channels // group) if d.op == "Conv" else (channels, filters // group)
    kernel = d.tensor("x" if d.random() < 0.04 else "w", *sizes, *attributes["kernel_shape"])
    if d.op == "ConvTranspose" and d.random() < 0.25:
        attributes["output_padding"] = [d.randrange(stride) for stride in attributes["strides"]]
    if d.random() < 0.1:
        del attributes["kernel_shape"]
    return d.node(kernel, d.pick(d.weight(filters), None), group=group, **attributes)


def pool(d: Draw) -> Text:
    attributes = window(d, dilates=d.op == "MaxPool" or d.opset >= 19)
    if d.op == "AveragePool":
        attributes["count_include_pad"] = d.pick(None, 0, 1, 1)
    if d.op == "LpPool":
        return d.node(p=d.pick(None, 1, 2, 3), **attributes)
    return d.node(ceil_mode=d.pick(None, 0, 1), **attributes)


def resize(d: Draw) -> Text:
    choices = (0.5, 0.75, 1.0, 1.5, 2.0, 2.0, 2.0, 3.0, 4.0)
    common = d.pick(*choices)
    factors = [common if d.random() < 0.85 else d.pick(*choices) for _ in d.shape[2:]]
    sizes = [
        int(size * factor) + d.pick(0, 0, 0, 1)
        for size, factor in zip(d.shape[2:], factors, strict=True)
    ]
    ways: list[list[object]] = [[[1.0, 1.0, *factors]], [None, d.shape[:2] + sizes]]
    mode = d.pick("nearest", "nearest", "linear", "linear", "cubic")
    coordinates = d.pick(None, "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    rounding = d.pick(None, "floor", "floor", "round_prefer_floor", "round_prefer_ceil", "ceil")
    return d.node(
        None,
        *d.pick(*ways),
        mode=mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode=rounding if mode == "nearest" else d.pick(None, "floor"),
        cubic_coeff_a=d.pick(None, None, -0.75, -0.5) if mode == "cubic" else None,
        antialias=d.pick(None, None, None, 1) if d.opset >= 18 and mode != "nearest" else None,
    )


def along_axis(d: Draw) -> Text:
    axis = d.axis()
    size = d.shape[axis]
    match d.op:
        case "ArgMax" | "ArgMin":
            last = d.pick(None, None, None, 1)
            return d.node(axis=axis, keepdims=d.pick(None, 0), select_last_index=last)
        case "Concat":
            other = list(d.shape)
            other[axis] = d.pick(size, 1, 3)
            rest = [d.tensor(d.pick("x", "x", "w"), *other) for _ in range(d.pick(1, 1, 2))]
            return d.node(*rest, axis=axis)
        case "CumSum":
            return d.node(axis, reverse=d.pick(None, None, 1), exclusive=d.pick(None, None, 1))
        case "Gather":
            computed = d.tensor("x", 3, dtype="int64", low=0, high=size)
            table = d.weight(2, 3, dtype="int64", low=0, high=size)
            some = [d.randrange(size) for _ in range(d.pick(1, 3, 5))]
            return d.node(d.pick(0, size - 1, -1, some, some, table, computed), axis=axis)
        case "GatherElements":
            indices = d.tensor(d.pick("x", "w"), *d.shape, dtype="int64", low=0, high=size)
            return d.node(indices, axis=axis)
        case "Split":
            first = d.randrange(1, max(size, 2))
            if size % 2 or d.random() < 0.6:
                return d.node([first, size - first], axis=axis, outputs=2)
            return d.node(axis=axis, outputs=2, num_outputs=2 if d.opset >= 18 else None)
        case "TopK":
            return d.node([d.randint(1, size)], axis=axis, largest=d.pick(None, 0), outputs=2)
        case "LpNormalization":
            return d.node(axis=axis, p=d.pick(None, 1, 2))
    return d.node(axis=d.pick(axis, axis, axis, None))


def slicing(d: Draw) -> Text:
    axes = d.axes()
    far = 2**63 - 1
    plain = [(0, 1, 1), (1, far, 1), (1, -1, 1), (0, 2, 1), (-2, 99, 1)]
    bounds = [d.pick(*plain, (0, far, 2), (1, 99, 3), (-1, -far, -1), (-1, 0, -2)) for _ in axes]
    starts, ends, steps = map(list, zip(*bounds, strict=True))
    return d.node(starts, ends, axes, d.pick(steps, None) if set(steps) == {1} else steps)


def padding(d: Draw) -> Text:
    rank = len(d.shape)
    first = d.pick(0, 1, 1, 1, 2, 2, 2, 2)
    amounts = (0, 1, 1, 2, -1) if d.random() < 0.1 else (0, 1, 1, 2)
    pads = [d.pick(*amounts) if axis % rank >= first else 0 for axis in range(2 * rank)]
    mode = d.pick(None, "constant", "reflect", "edge", "wrap" if d.opset >= 19 else "edge")
    value = d.pick(None, d.number(0), d.number(1.5)) if mode == "constant" else None
    return d.node(pads, value, mode=mode)


def movement(d: Draw) -> Text:
    shape, rank = d.shape, len(d.shape)
    match d.op:
        case "Transpose":
            kept = d.pick(1, 1, 1, 1, 0)
            return d.node(perm=[*range(kept), *d.sample(range(kept, rank), rank - kept)])
        case "Tile":
            return d.node(
                [d.pick(1, 1, 2, 3) if axis else d.pick(1, 1, 1, 2) for axis in range(rank)]
            )
        case "Expand":
            wider = [d.pick(1, 3) if size == 1 else d.pick(1, size) for size in shape[1:]]
            return d.node(d.pick([1, *wider], [1, *wider], [2, *wider], [1, 1, *wider]))
        case "Squeeze":
            return d.node(d.pick(None, *([axis] for axis, size in enumerate(shape) if size == 1)))
        case "Unsqueeze":
            return d.node([d.randint(-rank - 1, rank)])
    cut = d.randrange(rank)
    merged = [*shape[:cut], math.prod(shape[cut : cut + 2]), *shape[cut + 2 :]]
    halved = [*shape[:cut], 2, shape[cut] // 2, *shape[cut + 1 :]]
    return d.node(
        d.pick([shape[0], -1], [0, 2, -1], [1, -1, 2, 1], [-1], [-1, shape[-1]], merged, halved)
    )


def product(d: Draw) -> Text:
    *lead, depth = d.shape
    width = d.pick(1, 5, 8, 16)
    kind = d.pick("w", "w", "x")
    if d.op == "Gemm":
        flips_a, flips_b = d.pick(None, None, None, 1), d.pick(None, 1)
        rows, depth = (depth, lead[0]) if flips_a else (lead[0], depth)
        other = d.tensor(kind, *((width, depth) if flips_b else (depth, width)))
        bias = d.weight(*d.pick([width], [width], [1, width], [rows, width], [1]))
        factors = d.pick({}, {}, {}, {"alpha": 0.5, "beta": 2.0})
        return d.node(other, d.pick(bias, bias, None), transA=flips_a, transB=flips_b, **factors)
    if d.op == "Einsum":
        letters = "abcde"[: len(lead)]
        return d.node(d.tensor(kind, depth, width), equation=f"{letters}i,ij->{letters}j")
    if lead and d.random() < 0.15:
        return call("MatMul", d.weight(width, lead[-1]), d.x)
    other_shape = d.pick([depth, width], [depth, width], [*lead[:-1], depth, width])
    return d.node(d.tensor(kind, *([depth] if d.random() < 0.05 else other_shape)))


def normalization(d: Draw) -> Text:
    if d.op in ("LayerNormalization", "RMSNormalization"):
        axis = d.pick(-1, -1, d.axis())
        bias = d.pick(d.weight(*d.shape[axis:]), None) if d.op[0] == "L" else None
        return d.node(d.weight(*d.shape[axis:]), bias, axis=axis, epsilon=d.pick(None, 0.01))
    each = d.weight(d.shape[1])
    statistics = [each, d.positive("w", d.shape[1])] if d.op == "BatchNormalization" else []
    groups = d.pick(1, 2, 4) if d.op == "GroupNormalization" else None
    return d.node(each, each, *statistics, epsilon=d.pick(None, 0.01), num_groups=groups)


def with_bounds(d: Draw) -> Text:
    if d.op == "PRelu":
        per_channel = [d.shape[1], *[1] * (len(d.shape) - 2)] if d.shape[1:] else [1]
        return d.node(d.weight(*d.pick([1], per_channel, per_channel, d.broadcast())))
    low, high = d.pick((0, 6), (0, 1), (-1, 1), (0, None), (None, 1))
    return d.node(*(None if bound is None else d.number(bound) for bound in (low, high)))


def on_image(d: Draw) -> Text:
    match d.op:
        case "DepthToSpace":
            return d.node(blocksize=d.pick(2, 2, 4), mode=d.pick(None, "DCR", "CRD"))
        case "SpaceToDepth":
            return d.node(blocksize=d.pick(2, 2, 3))
        case "LRN":
            return d.node(size=d.pick(3, 5), alpha=d.pick(None, 0.5), bias=d.pick(None, 2.0))
    linear, cubic = ("linear", "cubic") if d.opset >= 20 else ("bilinear", "bicubic")
    return d.node(
        d.tensor(d.pick("x", "w"), d.shape[0], 5, 4, 2),
        mode=d.pick(None, linear, "nearest", cubic),
        padding_mode=d.pick(None, "zeros", "border", "reflection"),
        align_corners=d.pick(None, 0, 1),
    )


def recurrence(d: Draw) -> Text:
    direction, hidden = d.pick(None, "reverse", "bidirectional"), d.pick(4, 6)
    ways = 2 if direction == "bidirectional" else 1
    rows = hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[d.op]
    return d.node(
        d.weight(ways, rows, d.shape[2]),
        d.weight(ways, rows, hidden),
        d.pick(d.weight(ways, 2 * rows), None),
        hidden_size=hidden,
        direction=direction,
        linear_before_reset=d.pick(None, 1, 1) if d.op == "GRU" else None,
    )


def matrix(d: Draw) -> list[int]:
    return [d.pick(1, 1, 4), d.pick(8, 16)]


# Each row: how to draw the node and the shape of its input, its share of the probes, its operators.
Family = tuple[Callable[[Draw], Text], Callable[[Draw], list[int]], int, str]
FAMILIES: list[Family] = [
    (unary, Draw.any_shape, 16,
     "Abs Acos Acosh Asin Asinh Atan Atanh Cast Ceil Celu Cos Cosh Dropout Elu Erf Exp Floor Gelu "
     "HardSigmoid HardSwish Identity LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink "
     "Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh ThresholdedRelu Trilu"),
    (binary, Draw.any_shape, 10, "Add Add Div Div Max Mean Min Mod Mul Mul Pow Sub Sub Sum"),
    (binary, Draw.any_shape, 1, "Equal Greater GreaterOrEqual Less LessOrEqual"),
    (logic, Draw.any_shape, 1, "And Not Or Where Where Xor"),
    (reduction, Draw.any_shape, 8,
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMean ReduceMin "
     "ReduceProd ReduceSum ReduceSumSquare"),
    (convolution, Draw.signal, 10, "Conv Conv ConvTranspose"),
    (pool, Draw.signal, 9, "AveragePool AveragePool LpPool MaxPool MaxPool"),
    (unary, Draw.signal, 1, "GlobalAveragePool GlobalAveragePool GlobalMaxPool"),
    (resize, Draw.image, 6, "Resize"),
    (resize, Draw.signal, 1, "Resize"),
    (along_axis, Draw.any_shape, 11,
     "ArgMax ArgMin Concat Concat CumSum Flatten Gather Gather GatherElements Hardmax LogSoftmax "
     "LpNormalization Softmax Softmax Split TopK"),
    (slicing, Draw.any_shape, 3, "Slice"),
    (padding, Draw.any_shape, 3, "Pad"),
    (movement, Draw.any_shape, 7,
     "Expand Reshape Reshape Squeeze Tile Transpose Transpose Unsqueeze"),
    (product, Draw.any_shape, 4, "Einsum MatMul MatMul MatMul MatMul"),
    (product, matrix, 2, "Gemm"),
    (normalization, Draw.signal, 2, "BatchNormalization GroupNormalization InstanceNormalization"),
    (normalization, Draw.any_shape, 2,
     "BatchNormalization LayerNormalization LayerNormalization RMSNormalization"),
    (with_bounds, Draw.any_shape, 2, "Clip PRelu"),
    (on_image, Draw.image, 3, "DepthToSpace GridSample LRN SpaceToDepth"),
    (recurrence, Draw.sequence, 1, "GRU LSTM RNN"),
]  # fmt: skip

# The numbers that an operator needs, where those around zero will not do.
DOMAINS = {
    **dict.fromkeys("Acosh Div Log Mod Pow Reciprocal ReduceLogSum Sqrt".split(), (1, 3)),
    **dict.fromkeys("Acos Asin Atanh Tan".split(), (-0.9, 0.9)),
}

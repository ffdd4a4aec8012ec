"""The element-wise, movement and reduction kernels against NumPy, on random shapes and types.

Each operator is tried on many nodes in one model. Any input may be a constant, have fixed sizes,
have named sizes or have no declared shape, so folding and inference are tried too.
"""

import zlib

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from support import assert_close, make_model, node, run_tenon

NODES = 60
FLOATS = [np.float32, np.float64]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint32, np.int32, np.int64, np.uint64]
NUMBERS = FLOATS + INTEGERS
MOVABLE = [np.float32, np.float16, np.int64, np.uint8, bool, object]


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def one(self, choices):
        return choices[self.rng.integers(len(choices))]

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def shape(self, least_rank=0, least_size=0):
        """Mostly small; sometimes with two axes longer than a tile or a block of lanes."""
        sizes = [least_size, 1, 1, 2, 2, 3, 3, 4, 5, 7]
        shape = [self.one(sizes) for _ in range(self.int(least_rank, 4))]
        if shape and self.int(0, 4) == 0:
            shape[self.int(0, len(shape) - 1)] = self.one([17, 70])
            shape[self.int(0, len(shape) - 1)] = self.one([33, 300])
        return shape

    def array(self, shape, dtype):
        if dtype in INTEGERS:
            limits = np.iinfo(dtype)
            wide = self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
            edges = self.rng.choice(np.array([limits.min, limits.max, 0, 1, 2], dtype), shape)
            return np.where(self.rng.random(shape) < 0.3, edges, wide)
        numbers = np.asarray(self.rng.integers(-8, 9, shape) / 4)
        if dtype is object:
            return numbers.astype(str).astype(object)
        return np.asarray(numbers > 0) if dtype is bool else numbers.astype(dtype)

    def tensor(self, dtypes, **bounds):
        return self.array(self.shape(**bounds), self.one(dtypes))

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        return [self.one([size, size, 1]) for size in shape[self.int(0, len(shape)) // 2 :]]

    def axis(self, rank):
        return self.int(-rank, rank - 1)

    def axes(self, rank, least=1):
        chosen = self.rng.permutation(rank)[: self.int(least, rank)]
        return [int(axis) - self.one([0, rank]) for axis in chosen]


def listed(items):
    return np.array(items, np.int64)


def truncated_quotient(x, y):
    return (x - np.fmod(x, y)) // y if x.dtype.kind != "f" else x / y


def binary(op, function, dtypes=NUMBERS, **attributes):
    def case(d):
        shape, dtype = d.shape(), d.one(dtypes)
        x, y = (d.array(d.narrowed(shape), dtype) for _ in range(2))
        if op in ("Div", "Mod"):
            y = np.where(y == 0, np.array(3, dtype), y)
        return op, [x, y], attributes, [function(x, y)]

    return case


def reduction(op, function, dtypes, least_size=0):
    def case(d):
        x = d.tensor(dtypes, least_rank=1, least_size=least_size)
        axes, keep = d.axes(x.ndim), d.int(0, 1)
        if op == "ReduceProd" and x.dtype.kind == "f":
            x = np.sign(x)
        result = function(x, axis=tuple(axes), keepdims=bool(keep))
        return op, [x, listed(axes)], {"keepdims": keep}, [result.astype(x.dtype)]

    return case


def arg_extreme(d):
    x = d.tensor(NUMBERS, least_rank=1, least_size=1)
    op, function = d.one([("ArgMax", np.argmax), ("ArgMin", np.argmin)])
    axis, last = d.axis(x.ndim), d.int(0, 1)
    found = function(np.flip(x, axis) if last else x, axis, keepdims=True)
    result = x.shape[axis] - 1 - found if last else found
    return op, [x], {"axis": axis, "select_last_index": last}, [result]


def top_k(d):
    x = d.tensor(NUMBERS, least_rank=1)
    axis, largest = d.axis(x.ndim), d.int(0, 1)
    k = d.int(0, x.shape[axis])
    keys = x if not largest else -x if x.dtype.kind == "f" else ~x
    order = np.argsort(keys, axis, kind="stable").take(range(k), axis)
    outputs = [np.take_along_axis(x, order, axis), order]
    return "TopK", [x, listed([k])], {"axis": axis, "largest": largest}, outputs


def cum_sum(d):
    x = d.tensor([*FLOATS, np.int32, np.int64], least_rank=1)
    axis, reverse, exclusive = d.axis(x.ndim), d.int(0, 1), d.int(0, 1)
    flip = (lambda a: np.flip(a, axis)) if reverse else (lambda a: a)
    totals = flip(np.cumsum(flip(x), axis, x.dtype))
    attributes = {"reverse": reverse, "exclusive": exclusive}
    return "CumSum", [x, listed(axis)], attributes, [totals - x if exclusive else totals]


def unique(d):
    x = d.tensor([np.float32, np.int8, bool], least_rank=1, least_size=1)
    axis = d.one([None, d.axis(x.ndim)])
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    attributes = {} if axis is None else {"axis": axis}
    return "Unique", [x], attributes, [values, first, inverse.ravel(), counts]


def non_zero(d):
    x = d.tensor([*NUMBERS, bool], least_rank=1)
    return "NonZero", [x], {}, [np.array(np.nonzero(x))]


def where(d):
    shape, dtype = d.shape(), d.one(MOVABLE)
    inputs = [d.array(d.narrowed(shape), each) for each in (bool, dtype, dtype)]
    return "Where", inputs, {}, [np.where(*inputs)]


def cast(d):
    x, to = d.tensor([*INTEGERS, bool]), np.dtype(d.one([*NUMBERS, np.float16, bool]))
    return "Cast", [x], {"to": helper.np_dtype_to_tensor_dtype(to)}, [x.astype(to)]


def transpose(d):
    x = d.tensor(MOVABLE, least_rank=1)
    perm = d.rng.permutation(x.ndim).tolist()
    return "Transpose", [x], {"perm": perm}, [x.transpose(perm)]


def expand(d):
    shape = d.shape()
    x, wanted = d.array(d.narrowed(shape), d.one(MOVABLE)), d.narrowed(shape)
    result = np.broadcast_to(x, np.broadcast_shapes(x.shape, wanted))
    return "Expand", [x, listed(wanted)], {}, [result]


def tile(d):
    x = d.tensor(MOVABLE, least_rank=1)
    repeats = [d.one([0, 1, 1, 1, 2, 2, 3]) for _ in x.shape]
    return "Tile", [x, listed(repeats)], {}, [np.tile(x, repeats)]


def reshape(d):
    x = d.tensor(MOVABLE, least_rank=1, least_size=1)
    sizes = d.rng.permutation(x.shape).tolist()
    written = [
        d.one([0, new]) if new == old else new for new, old in zip(sizes, x.shape, strict=True)
    ]
    written[d.axis(x.ndim)] = -1
    return "Reshape", [x, listed(written)], {}, [x.reshape(sizes)]


def concat(d):
    shape, dtype = d.shape(least_rank=1), d.one(MOVABLE)
    axis, parts = d.axis(len(shape)), []
    for _ in range(d.int(1, 4)):
        shape[axis] = d.int(0, 5)
        parts.append(d.array(shape, dtype))
    return "Concat", parts, {"axis": axis}, [np.concatenate(parts, axis)]


def split(d):
    x = d.tensor(MOVABLE, least_rank=1)
    axis = d.axis(x.ndim)
    cuts = sorted(d.int(0, x.shape[axis]) for _ in range(d.int(0, 3)))
    sizes = np.diff([0, *cuts, x.shape[axis]])
    return "Split", [x, sizes], {"axis": axis}, np.split(x, cuts, axis)


def slice_(d):
    x = d.tensor(MOVABLE, least_rank=1)
    axes = d.axes(x.ndim)
    far = [2**63 - 1, -(2**63), 2**31 - 1, -(2**62) - 5]
    starts, ends = ([d.one([d.int(-8, 8), d.one(far)]) for _ in axes] for _ in range(2))
    steps = [d.one([1, 1, 1, 2, 3, -1, -1, -2, d.one(far)]) for _ in axes]
    slices = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backward, ONNX moves a start before the first element onto it; Python does not.
        slices[axis] = slice(max(start, -x.shape[axis]), end, step)
    return "Slice", [x, *map(listed, (starts, ends, axes, steps))], {}, [x[tuple(slices)]]


def pad(d):
    x = d.tensor(MOVABLE, least_rank=1, least_size=1)
    mode, fill = (
        d.one(["constant", "reflect", "edge", "wrap"]),
        d.array([], x.dtype.type if x.dtype != object else object),
    )
    fill = fill.astype(x.dtype)
    pads = [[d.one([0, 0, d.int(-((size - 1) // 2), 6)]) for size in x.shape] for _ in range(2)]
    bounds = zip(*pads, x.shape, strict=True)
    kept = x[tuple(slice(max(-before, 0), size + min(after, 0)) for before, after, size in bounds)]
    constant = {"constant_values": fill} if mode == "constant" else {}
    result = np.pad(kept, np.maximum(pads, 0).T, mode, **constant)
    return "Pad", [x, listed(pads).ravel(), fill], {"mode": mode}, [result]


def gather(d):
    x = d.tensor(MOVABLE, least_rank=1, least_size=1)
    axis = d.axis(x.ndim)
    shape = [d.int(0, 4) for _ in range(d.int(0, 2))]
    indices = np.asarray(
        d.rng.integers(-x.shape[axis], x.shape[axis], shape, d.one([np.int32, np.int64]))
    )
    return "Gather", [x, indices], {"axis": axis}, [np.asarray(x.take(indices, axis), x.dtype)]


def element_indices(d, x, axis):
    """Indices for GatherElements, and the NumPy index that means the same."""
    shape = [d.int(1, size) for size in x.shape]
    shape[axis] = d.int(0, 9)
    indices = d.rng.integers(-x.shape[axis], x.shape[axis], shape)
    places = list(np.indices(shape))
    places[axis] = indices
    return indices, tuple(places)


def gather_elements(d):
    x = d.tensor(MOVABLE, least_rank=1, least_size=1)
    axis = d.axis(x.ndim)
    indices, places = element_indices(d, x, axis)
    return "GatherElements", [x, indices], {"axis": axis}, [x[places]]


def scattered(d, x, places):
    name, function = d.one([("add", np.add), ("max", np.maximum), ("min", np.minimum)])
    updates, result = d.array(x[places].shape, x.dtype.type), x.copy()
    function.at(result, places, updates)
    return updates, name, result


def scatter_elements(d):
    x = d.tensor(NUMBERS, least_rank=1, least_size=1)
    axis = d.axis(x.ndim)
    indices, places = element_indices(d, x, axis)
    updates, name, result = scattered(d, x, places)
    return "ScatterElements", [x, indices, updates], {"axis": axis, "reduction": name}, [result]


def index_tuples(d, x, batch_dims):
    shape = [*x.shape[:batch_dims], d.int(0, 5)]
    sizes = x.shape[batch_dims : d.int(batch_dims + 1, x.ndim)]
    columns = [d.rng.integers(-size, size, shape) for size in sizes]
    return np.stack(columns, -1), (*np.indices(shape)[:batch_dims], *columns)


def gather_nd(d):
    x = d.tensor(MOVABLE, least_rank=1, least_size=1)
    batch_dims = d.int(0, x.ndim - 1)
    indices, places = index_tuples(d, x, batch_dims)
    return "GatherND", [x, indices], {"batch_dims": batch_dims}, [x[places]]


def scatter_nd(d):
    x = d.tensor(NUMBERS, least_rank=1, least_size=1)
    indices, places = index_tuples(d, x, 0)
    updates, name, result = scattered(d, x, places)
    return "ScatterND", [x, indices, updates], {"reduction": name}, [result]


SUMMABLE = [*FLOATS, np.int32, np.int64, np.uint64]
GENERATORS = {
    "add": binary("Add", np.add),
    "sub": binary("Sub", np.subtract),
    "mul": binary("Mul", np.multiply),
    "div": binary("Div", truncated_quotient),
    "mod": binary("Mod", np.mod, INTEGERS),
    "fmod": binary("Mod", np.fmod, fmod=1),
    "min": binary("Min", np.minimum),
    "max": binary("Max", np.maximum),
    "less": binary("Less", np.less),
    "equal": binary("Equal", np.equal, [*NUMBERS, bool]),
    "reduce_sum": reduction("ReduceSum", np.sum, SUMMABLE),
    "reduce_prod": reduction("ReduceProd", np.prod, SUMMABLE),
    "reduce_mean": reduction("ReduceMean", np.mean, FLOATS, least_size=1),
    "reduce_max": reduction("ReduceMax", np.max, [*SUMMABLE, np.int8, bool], least_size=1),
    "reduce_min": reduction("ReduceMin", np.min, [*SUMMABLE, np.uint8, bool], least_size=1),
} | {
    case.__name__: case
    for group in [
        (arg_extreme, top_k, cum_sum, unique, non_zero, where, cast),
        (transpose, expand, tile, reshape, concat, split, slice_, pad),
        (gather, gather_elements, gather_nd, scatter_elements, scatter_nd),
    ]
    for case in group
}


def check_operator(generate, seed):
    d = Draw(seed)
    nodes, inputs, initializers, feeds, want = [], {}, {}, {}, {}
    for index in range(NODES):
        with np.errstate(all="ignore"):
            op, arrays, attributes, results = generate(d)
        named = {f"x{index}_{k}": array for k, array in enumerate(arrays)}
        outputs = {f"y{index}_{k}": np.asarray(result) for k, result in enumerate(results)}
        nodes.append(node(op, list(named), list(outputs), **attributes))
        want |= outputs
        for name, array in named.items():
            if d.int(0, 2) == 0:
                initializers[name] = array
                continue
            sizes = [d.one([size, f"{name}_{axis}"]) for axis, size in enumerate(array.shape)]
            inputs[name] = (array.dtype, d.one([array.shape, array.shape, sizes, sizes, None]))
            feeds[name] = array

    # Shapes are outputs too, since the compiler folds them from what it has inferred.
    for name, result in list(want.items()):
        nodes.append(node("Shape", name, f"{name}_shape"))
        want[f"{name}_shape"] = listed(result.shape)
    declared = {name: (result.dtype, None) for name, result in want.items()}
    model = make_model(nodes, inputs, declared, initializers, opset=21)
    assert_close(run_tenon(model, feeds, "--threads", 2), want, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", GENERATORS)
def test_kernel_matches_numpy(name):
    check_operator(GENERATORS[name], zlib.crc32(name.encode()))


@pytest.mark.parametrize("perm", [(0, 2, 1), (2, 1, 0), (1, 0, 2)])
def test_threads_share_a_large_tensor(perm):
    x = np.arange(67 * 131 * 45, dtype=np.float64).reshape(67, 131, 45)
    nodes = [
        node("Transpose", "x", "turned", perm=perm),
        node("Concat", "turned turned", "joined", axis=1),
        node("Pad", "joined pads", "padded"),
        node("Gather", "padded picks", "picked", axis=1),
        node("Sub", "picked one", "lowered"),
        node("ReduceSum", "lowered axes", "y", keepdims=0),
    ]
    picks = np.arange(80)[::-1]
    constants = {"pads": [1, 0, 2, 0, 1, 0], "picks": picks, "one": 1.0, "axes": [perm[0]]}
    padded = np.pad(np.concatenate([x.transpose(perm)] * 2, 1), [(1, 0), (0, 1), (2, 0)])
    got = run_tenon(make_model(nodes, {"x": x}, ["y"], constants), {"x": x}, "--threads", 3)
    assert_close(got["y"], (padded[:, picks] - 1).sum(perm[0]), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:invalid value")  # signalling NaNs are among the inputs
@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_every_half_and_every_tie_is_cast_exactly(half):
    bits = np.arange(2**16, dtype=np.uint16)
    with np.errstate(all="ignore"):
        exact = bits.view(half).astype(np.float32)
        ties = exact[:-1] / 2 + exact[1:] / 2
        nearby = [np.nextafter(ties, toward) for toward in np.float32([-np.inf, np.inf])]
        x = np.concatenate([exact, ties, *nearby, np.float32([65519, 65520, 3.4e38] * 32)])
        want = x.astype(half).astype(np.float32)
    nodes = [
        node("Cast", "x", "narrow", to=helper.np_dtype_to_tensor_dtype(np.dtype(half))),
        node("Cast", "narrow", "y", to=TensorProto.FLOAT),
    ]
    got = run_tenon(make_model(nodes, {"x": x}, ["y"]), {"x": x})
    assert_close(got["y"], want, rtol=0, atol=0)

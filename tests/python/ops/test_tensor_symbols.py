"""Computed shapes resolve to the input's named sizes, and what is folded holds at every size."""

import numpy as np
import pytest

from random_graphs import Graph
from support import assert_close, make_model, node, run_ort, run_tenon, save, tenon

INPUT = {"x": ("float32", ["batch", "length", 12])}
SIZES = [node("Shape", "x", "shape"), node("Split", "shape", "b n d")]
END = 2**63 - 1

RESOLVED = [
    ([node("Reshape", "x k", "y")], {"k": [-1, 4]}, "batch*length*3,4"),
    (
        [node("Concat", "b n k", "s", axis=0), node("Reshape", "x s", "y")],
        {"k": [-1, 4]},
        "batch,length,3,4",
    ),
    (
        [node("Mul", "b n", "m"), node("Concat", "m d", "s", axis=0), node("Reshape", "x s", "y")],
        {},
        "batch*length,12",
    ),
    ([node("Size", "x", "m"), node("Range", "z m o", "y")], {"z": 0, "o": 1}, "batch*length*12"),
    ([node("Slice", "x z e a", "y")], {"z": [0], "e": [END], "a": [1]}, "batch,length,12"),
    ([node("Slice", "t z n", "y")], {"t": np.zeros(64, np.float32), "z": [0]}, "min(length,64)"),
    ([node("Tile", "x k", "y")], {"k": [1, 2, 1]}, "batch,length*2,12"),
    ([node("Pad", "x k", "y")], {"k": [0, 1, 0, 0, 2, 0]}, "batch,length+3,12"),
    (
        [
            node("Concat", "b k n", "s", axis=0),
            node("Equal", "s k", "is_kept"),
            node("Where", "is_kept o s", "wanted"),
            node("Expand", "t wanted", "y"),
        ],
        {"k": [-1], "o": [1], "t": np.zeros((5, 1), np.float32)},
        "batch,5,length",
    ),
]


@pytest.mark.parametrize(("nodes", "constants", "shape"), RESOLVED)
def test_shape_is_given_in_the_input_sizes(nodes, constants, shape, tmp_path):
    model = make_model(SIZES + nodes, INPUT, {"y": None}, constants)
    assert (
        f"[{shape}]"
        in tenon("inspect", save(model, tmp_path / "m.onnx")).stdout.split("Outputs")[1]
    )


def random_size_arithmetic(seed):
    """Integers computed from the sizes; each is used as a bound, and the sizes made are read."""
    g = Graph(seed)
    g.nodes += SIZES
    numbers = ["b", "n"]

    def operand():
        return g.one([g.one(numbers), g.one(numbers), [g.one([-2, -1, 0, 1, 2, 3])]])

    def size_of(x):
        return g.op("Shape", x, start=1, end=2)

    def sliced():
        bounds = [g.one([operand(), operand(), [END - 1]]) for _ in range(2)]
        return size_of(g.op("Slice", "x", *bounds, [1], [g.one([1, 1, 2, -1])]))

    def counted():
        ends = [g.op("Squeeze", g.op("Clip", operand(), -50, 50)) for _ in range(2)]
        return g.op("Shape", g.op("Range", *ends, g.one([1, 2, -1])))

    makers = [
        lambda: g.op(g.one(["Add", "Sub", "Mul", "Min", "Max"]), g.one(numbers), operand()),
        lambda: g.op(g.one(["Add", "Sub"]), operand(), g.one(numbers)),
        lambda: g.op(g.one(["Div", "Mod"]), g.one(numbers), [g.one([2, 3, -2])]),
        lambda: g.op(g.one(["Neg", "Abs"]), g.one(numbers)),
        lambda: g.op(
            "Where",
            g.op(g.one(["Equal", "Less", "GreaterOrEqual"]), g.one(numbers), operand()),
            operand(),
            operand(),
        ),
        lambda: g.op("Cast", g.op("Cast", g.one(numbers), to=g.one([6, 9])), to=7),
        sliced,
        counted,
    ]
    for _ in range(60):
        numbers.append(g.one(makers)())
    g.nodes.append(node("Concat", numbers, "y", axis=0))
    return make_model(g.nodes, INPUT, {"y": ("int64", None)}, g.weights)


@pytest.mark.parametrize("seed", range(12))
def test_size_arithmetic_holds_at_every_size(seed):
    model = random_size_arithmetic(seed)
    for batch, length in [(0, 0), (1, 0), (1, 1), (3, 2), (2, 7)]:
        feeds = {"x": np.zeros((batch, length, 12), np.float32)}
        assert_close(run_tenon(model, feeds), run_ort(model, feeds))


def test_a_computed_zero_still_copies_a_size():
    nodes = [
        node("Shape", "e", "s"),
        node("Concat", "s k", "to", axis=0),
        node("Reshape", "x to", "r"),
        node("Shape", "r", "y"),
    ]
    model = make_model(
        nodes, {"x": ("float32", [3, 4]), "e": ("float32", ["n"])}, ["y"], {"k": [-1]}
    )
    feeds = {"x": np.zeros((3, 4), np.float32), "e": np.zeros(0, np.float32)}
    assert run_tenon(model, feeds)["y"].tolist() == [3, 4]

"""Sequences and optionals that a graph makes for itself."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from support import assert_matches_ort, make_model, node, randn, run_tenon

X = {"x": randn(2, 7)}


def with_shapes(nodes, names):
    return [*nodes, *(node("Shape", name, f"{name}_shape") for name in names)], {
        **dict.fromkeys(names, ("float32", None)),
        **{f"{name}_shape": ("int64", None) for name in names},
    }


@pytest.mark.parametrize("declared", [[2, 7], ["a", "b"]])
@pytest.mark.parametrize(("split", "keepdims"), [(None, 0), (None, 1), (3, 1), ([2, 0, 5], 1)])
def test_items_of_a_split(declared, split, keepdims):
    constants = {"first": 0, "last": -1} | ({} if split is None else {"split": split})
    nodes = [
        node("SplitToSequence", ["x", *list(constants)[2:]], "s", axis=-1, keepdims=keepdims),
        node("SequenceAt", "s first", "a"),
        node("SequenceAt", "s last", "b"),
        node("SequenceAt", "s at", "c"),
        node("SequenceErase", "s first", "shorter"),
        node("SequenceInsert", "shorter a", "turned"),
        node("ConcatFromSequence", "turned", "joined", axis=-1, new_axis=1 - keepdims),
    ]
    nodes, outputs = with_shapes(nodes, ["a", "b", "c", "joined"])
    model = make_model(nodes, {"x": ("float32", declared), "at": ("int64", [])}, outputs, constants)
    assert_matches_ort(model, X | {"at": np.array(-2)}, package=True)


def test_items_of_different_ranks_and_constant_ones():
    nodes = [node("SequenceConstruct", "x k x", "s"), node("SequenceAt", "s at", "y")]
    nodes, outputs = with_shapes(nodes, ["y"])
    model = make_model(nodes, X | {"at": ("int64", [])}, outputs, {"k": randn(3)})
    for position in range(3):
        assert_matches_ort(model, X | {"at": np.array(position)}, package=True)


@pytest.mark.parametrize("kind", ["SequenceAt", "SequenceErase"])
def test_a_position_outside_is_an_error(kind):
    nodes = [
        node("SequenceConstruct", "x", "s"),
        node(kind, "s at", "t"),
        node("Identity", "t", "y"),
    ]
    if kind == "SequenceErase":
        nodes[-1] = node("SequenceLength", "t", "y")
    with pytest.raises(AssertionError, match="position 1 is outside a sequence of 1"):
        run_tenon(make_model(nodes, X, ["y"], {"at": 1}), X)


def test_optionals_made_in_the_graph():
    floats = helper.make_tensor_type_proto(TensorProto.FLOAT, [2, 7])
    nodes = [
        node("Optional", "x", "some"),
        node("Optional", [], "none", type=floats),
        node("OptionalHasElement", "some", "has_some"),
        node("OptionalHasElement", "none", "has_none"),
        node("OptionalGetElement", "some", "y"),
    ]
    assert_matches_ort(make_model(nodes, X, ["has_some", "has_none", "y"]), X, package=True)

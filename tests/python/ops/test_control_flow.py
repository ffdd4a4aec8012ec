"""If, Loop and Scan: outer values, changing shapes, and branches that are never taken."""

import numpy as np
import pytest

from support import (
    assert_matches_ort,
    make_graph,
    make_model,
    node,
    randn,
    run_tenon,
    save,
    tenon,
    tenon_json,
)

FLOATS = ("float32", None)
TURN, FLAG = ("int64", []), ("bool", [])


def branch(nodes, output):
    return make_graph(nodes, {}, {output: FLOATS})


@pytest.mark.parametrize("package", [False, True])
@pytest.mark.parametrize("condition", [False, True])
def test_nested_branches_read_outer_values_and_weights(condition, package):
    inner = node(
        "If",
        "c",
        "deep",
        then_branch=branch([node("MatMul", "t w", "a")], "a"),
        else_branch=branch([node("Neg", "x", "b")], "b"),
    )
    outer = node(
        "If",
        "c",
        "y",
        then_branch=branch([node("Relu", "x", "t"), inner], "deep"),
        else_branch=branch([node("MatMul", "x w", "e"), node("Transpose", "e", "f")], "f"),
    )
    feeds = {"x": randn(3, 64), "c": np.array(condition)}
    model = make_model([outer], feeds, {"y": FLOATS}, {"w": randn(64, 40)})
    assert_matches_ort(model, feeds, package=package)


def squeeze_if_single(size):
    """As PyTorch exports squeeze(1): the Squeeze is invalid unless its branch is taken."""
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape one", "size"),
        node("Equal", "size one", "single"),
        node(
            "If",
            "single",
            "y",
            then_branch=branch([node("Squeeze", "x one", "a")], "a"),
            else_branch=branch([node("Identity", "x", "b")], "b"),
        ),
    ]
    return make_model(nodes, {"x": ("float32", [2, size])}, {"y": FLOATS}, {"one": np.array([1])})


@pytest.mark.parametrize("flags", [(), ("--no-optimize",)])
@pytest.mark.parametrize(("declared", "size"), [(1, 1), (3, 3), ("n", 1), ("n", 3)])
def test_a_branch_need_be_valid_only_when_taken(declared, size, flags):
    x = randn(2, size)
    got = run_tenon(squeeze_if_single(declared), {"x": x}, *flags)["y"]
    np.testing.assert_array_equal(got, x[:, 0] if size == 1 else x, strict=True)


def test_an_if_on_a_constant_folds_away(tmp_path):
    tenon("package", save(squeeze_if_single(3), tmp_path / "m.onnx"), "-o", tmp_path / "m.tenon")
    assert "If" not in tenon_json("inspect", tmp_path / "m.tenon")["operators"]


@pytest.mark.parametrize("turns", [1, 2, 7])
def test_carried_values_may_grow_and_change_places(turns):
    body = make_graph(
        [
            node("Identity", "go", "again"),
            node("Concat", "b x", "longer", axis=0),
            node("Identity", "a", "same"),
            node("ReduceSum", "longer", "total", keepdims=0),
        ],
        {"i": TURN, "go": FLAG, "a": FLOATS, "b": FLOATS},
        {"again": FLAG, "longer": FLOATS, "same": FLOATS, "total": ("float32", [])},
    )
    feeds = {"n": np.array(turns), "x": randn(2, 3), "z": randn(1, 3)}
    loop = node("Loop", ["n", "", "x", "z"], "p q totals", body=body)
    model = make_model([loop], feeds, dict.fromkeys(["p", "q", "totals"], FLOATS))
    assert_matches_ort(model, feeds, package=True)


def doubling_loop():
    body = make_graph(
        [node("Add", "v v", "w"), node("Less", "w limit", "again"), node("Neg", "v", "seen")],
        {"i": TURN, "go": FLAG, "v": ("float32", [])},
        {"again": FLAG, "w": ("float32", []), "seen": ("float32", [])},
    )
    inputs = {"start": FLAG, "x": ("float32", []), "limit": ("float32", [])}
    loop = node("Loop", ["", "start", "x"], "y trail", body=body)
    return make_model([loop], inputs, {"y": FLOATS, "trail": FLOATS})


@pytest.mark.parametrize(("start", "last", "trail"), [(True, 24, [-3, -6, -12]), (False, 3, [])])
def test_a_loop_runs_until_its_condition_fails(start, last, trail):
    got = run_tenon(doubling_loop(), {"start": start, "x": np.float32(3), "limit": np.float32(20)})
    assert (got["y"], got["trail"].tolist()) == (last, trail)


@pytest.mark.parametrize("axes", [(0, 0), (1, 2), (-1, -2)])
@pytest.mark.parametrize("directions", [(0, 0), (1, 0), (0, 1)])
def test_scan_along_any_axis_in_either_direction(axes, directions):
    body = make_graph(
        [node("Mul", "s decay", "kept"), node("Add", "kept item", "t"), node("Tanh", "t", "out")],
        {"s": FLOATS, "item": FLOATS},
        {"t": FLOATS, "out": FLOATS},
    )
    scan = node(
        "Scan",
        "s0 x",
        "last all",
        body=body,
        num_scan_inputs=1,
        scan_input_axes=[axes[0]],
        scan_output_axes=[axes[1]],
        scan_input_directions=[directions[0]],
        scan_output_directions=[directions[1]],
    )
    x = randn(3, 4, 5)
    feeds = {"s0": np.take(x, 0, axes[0]) * 2, "x": x, "decay": np.float32(0.5)}
    assert_matches_ort(make_model([scan], feeds, {"last": FLOATS, "all": FLOATS}), feeds)

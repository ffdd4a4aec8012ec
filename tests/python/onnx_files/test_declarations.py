"""What a file declares of shapes is a hint: only its inputs and operators decide a result."""

import os

import numpy as np
import onnx
import pytest
from onnx import helper

import tenon as library
from random_graphs import random_model
from support import (
    ROOT,
    assert_close,
    make_graph,
    make_model,
    node,
    randn,
    run_ort,
    run_tenon,
    save,
    tenon,
    tenon_json,
    value_info,
)

F = "float32"


def ints(**lists):
    return {name: np.int64(items) for name, items in lists.items()}


def convert(model, tmp_path, *flags):
    """The result must pass the checker."""
    path = tmp_path / "converted.onnx"
    tenon("convert", save(model, tmp_path / "source.onnx"), "-o", path, *flags)
    onnx.checker.check_model(path, full_check=True)
    return path


def assert_every_way_gives(want, model, feeds, tmp_path, *flags):
    assert_close(run_tenon(model, feeds, *flags), want)
    assert_close(run_tenon(model, feeds, *flags, "--no-optimize"), want)
    assert_close(run_tenon(model, feeds, package=list(flags)), want)
    converted = convert(model, tmp_path, *flags)
    assert_close(run_ort(converted, feeds), want)
    assert_close(run_ort(converted, feeds, optimize=True), want)


# ---- One name for two sizes ----


def mask_slice():
    nodes = [
        node("Shape", "x", "n", start=1),
        node("Slice", "mask zero n one", "m"),
        node("Mul", "x m", "y"),
    ]
    inputs = dict.fromkeys(["x", "mask"], (F, ["batch", "length"]))
    return make_model(nodes, inputs, {"y": (F, ["batch", None])}, ints(zero=[0], one=[1]))


def test_one_name_across_inputs(tmp_path):
    x, mask = randn(2, 1), randn(2, 5)
    want = {"y": x * mask[:, :1]}
    assert_every_way_gives(want, mask_slice(), {"x": x, "mask": mask}, tmp_path)


def test_a_range_bounds_each_axis_of_a_name_and_joins_none(tmp_path):
    feeds, flags = {"x": randn(2, 3), "mask": randn(2, 5)}, ["--dim", "length=1..5"]
    want = {"y": feeds["x"] * feeds["mask"][:, :3]}
    assert_close(run_tenon(mask_slice(), feeds, package=flags), want)
    with pytest.raises(AssertionError, match=r"input 'mask' has length = 6"):
        run_tenon(mask_slice(), feeds | {"mask": randn(2, 6)}, package=flags)


def test_one_name_within_an_input(tmp_path):
    nodes = [
        node("Shape", "x", "h", end=1),
        node("Shape", "x", "w", start=1),
        node("Sub", "w h", "y"),
    ]
    model = make_model(nodes, {"x": (F, ["size", "size"])}, ["y"])
    assert_every_way_gives({"y": np.int64([2])}, model, {"x": randn(4, 6)}, tmp_path)


@pytest.mark.parametrize("sizes", [(1, 4), (4, 1), (1, 0)])
def test_a_broadcast_of_two_sizes_is_the_larger(tmp_path, sizes):
    nodes = [node("Add", "a b", "c"), node("Shape", "c", "s"), node("Expand", "a s", "y")]
    model = make_model(nodes, dict.fromkeys("ab", (F, ["n"])), {"y": (F, [None])})
    a, b = randn(sizes[0]), randn(sizes[1])
    want = {"y": np.broadcast_to(a, (a + b).shape)}
    assert_every_way_gives(want, model, {"a": a, "b": b}, tmp_path)


def test_a_package_that_was_compiled_for_equal_sizes_still_demands_them():
    """Release 0.1.0 made it from mask_slice(), and dropped the Slice."""
    package = ROOT / "tests/golden/1/equal_sizes/mask_slice.tenon"
    x = randn(2, 3)
    assert_close(run_tenon(package, {"x": x, "mask": x}), {"y": x * x})
    for again in (None, ["--dim", "batch=2"]):
        with pytest.raises(AssertionError, match="length is 1 elsewhere"):
            run_tenon(package, {"x": randn(2, 1), "mask": x}, package=again)


# ---- Stale sizes and traced ranks ----


def traced_squeeze(reader, opset, **weights):
    model = make_model(
        [node("Squeeze", "x", "q"), reader], {"x": (F, ["n", "t", 4])}, {"y": (F, ["t", 4])},
        weights, opset=opset,
    )  # fmt: skip
    model.graph.value_info.append(value_info("q", (F, ["t", 4])))
    return model


@pytest.mark.parametrize("batch", [1, 2])
def test_a_traced_rank_decides_nothing(tmp_path, batch):
    model = traced_squeeze(node("Softmax", "q", "y", axis=1), 11)
    feeds = {"x": randn(batch, 3, 4)}
    assert_every_way_gives(run_ort(model, feeds), model, feeds, tmp_path)


@pytest.mark.parametrize("package", [False, True])
def test_a_rank_that_a_rule_needs_is_checked_on_each_run(package):
    reader = node("Einsum", "q", "y", equation="...i->i...")
    model = traced_squeeze(reader, 13)
    x = randn(1, 3, 4)
    assert_close(run_tenon(model, {"x": x}, package=package), {"y": x[0].T})
    with pytest.raises(AssertionError, match="the input has 3 axes"):
        run_tenon(model, {"x": randn(2, 3, 4)}, package=package)


def after_unknown_operator(*nodes, x, t, y, **weights):
    unknown = node("Inverse", "x", "t", domain="com.microsoft")
    model = make_model(
        [unknown, *nodes], {"x": (F, x)}, {"y": y}, weights, domains={"com.microsoft": 1}
    )
    model.graph.value_info.append(value_info("t", (F, t)))
    return model


@pytest.mark.parametrize("declared", [[1, 2], ["n", "n"], [6]])
def test_a_stale_shape_after_an_unknown_operator(tmp_path, declared):
    model = after_unknown_operator(node("Shape", "t", "y"), x=[3, 3], t=declared, y=("int64", [2]))
    feeds, want = {"x": randn(3, 3)}, np.int64([3, 3])
    assert_close(run_ort(convert(model, tmp_path), feeds)["y"], want)


def test_the_user_may_give_the_shape_after_an_unknown_operator(tmp_path):
    shape = [1, 8, 6, 6]
    model = after_unknown_operator(
        node("Conv", "t w", "y"), x=shape, t=shape, y=(F, shape), w=randn(8, 8, 1, 1)
    )
    split = ["split", save(model, tmp_path / "m.onnx"), "--target", "metis", "-o", tmp_path / "p"]
    parts = tenon_json(*split, "--shape", "t=1x8x6x6")["parts"]
    assert [part["name"] for part in parts] == ["preamble", "core"]
    assert parts[1]["inputs"][0]["shape"] == shape


# ---- Branches ----


def guarded_product():
    """Each branch is valid for one length only, and a flag tells which is meant."""
    fold = [node("Reshape", "x pairs", "r"), node("MatMul", "r w", "a")]
    branches = {
        "then_branch": make_graph(fold, {}, {"a": (F, None)}),
        "else_branch": make_graph([node("MatMul", "x w", "b")], {}, {"b": (F, None)}),
    }
    return make_model(
        [node("If", "is_long", "y", **branches)],
        {"x": (F, [1, "t"]), "is_long": ("bool", [])},
        {"y": (F, [None, 5])},
        {"w": randn(4, 5)} | ints(pairs=[2, 4]),
    )


@pytest.mark.parametrize("length", [4, 8])
def test_a_branch_may_be_invalid_at_a_size_where_it_is_not_taken(tmp_path, length):
    model, flags = guarded_product(), ["--dim", f"t={length}"]
    feeds = {"x": randn(1, length), "is_long": np.array(length == 8)}
    assert_every_way_gives(run_ort(model, feeds), model, feeds, tmp_path, *flags)

    feeds["is_long"] = ~feeds["is_long"]
    cause = "else_branch.*MatMul" if length == 8 else "then_branch.*cannot reshape"
    with pytest.raises(AssertionError, match=cause):
        run_tenon(model, feeds, *flags)
    with pytest.raises(Exception, match=cause):
        run_ort(tmp_path / "converted.onnx", feeds)


# ---- Weights listed twice, and Resize ----


@pytest.mark.parametrize("as_node", [False, True])
def test_the_last_of_two_weights_of_one_name_counts(tmp_path, as_node):
    model = make_model([node("Add", "x w", "y")], {"x": randn(3)}, ["y"], {"w": randn(3, seed=1)})
    again = onnx.numpy_helper.from_array(randn(3, seed=2), "w")
    if as_node:
        model.graph.node.insert(0, node("Constant", [], "w", value=again))
    else:
        model.graph.initializer.append(again)
    feeds = {"x": randn(3)}
    assert_every_way_gives({"y": feeds["x"] + randn(3, seed=2)}, model, feeds, tmp_path)


@pytest.mark.parametrize(
    ("op", "opset", "mode", "scales"),
    [
        ("Resize", 13, "nearest", [0.9, 0.7]),
        ("Resize", 13, "linear", [0.9, 0.55]),
        ("Resize", 10, "nearest", [0.9, 1.3]),
        ("Upsample", 9, "nearest", [1.3, 1.9]),
        ("Upsample", 9, "linear", [1.3, 2]),
    ],
)
def test_a_scale_that_is_not_exact_in_float32(tmp_path, op, opset, mode, scales):
    resize = node(op, ["x", *[""] * (opset > 10), "s"], "y", mode=mode)
    weights = {"s": np.float32([1, 1, *scales])}
    model = make_model([resize], {"x": (F, ["n", 2, "h", "h"])}, ["y"], weights, opset=opset)
    feeds = {"x": randn(2, 2, 10, 10)}
    assert_every_way_gives(run_ort(model, feeds), model, feeds, tmp_path, "--dim", "h=10")


# ---- Any declaration may be wrong ----


def corrupt(graph, rng):
    """Gives every tensor but the model's inputs a random shape, and all free sizes one name."""

    def random_info(name, dtype=F):
        sizes = [[1, 2, 7, "size", None][i] for i in rng.integers(5, size=rng.integers(6))]
        return value_info(name, (dtype, sizes))

    del graph.value_info[:]
    for each in graph.node:
        graph.value_info.extend(random_info(name) for name in each.output if name)
        for attribute in each.attribute:
            if attribute.HasField("g"):
                corrupt(attribute.g, rng)
                for info in attribute.g.input[2:]:
                    info.CopyFrom(random_info(info.name))
    for info in graph.output:
        info.CopyFrom(random_info(info.name, info.type.tensor_type.elem_type))
    for info in graph.input:
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = "size"


def with_open_shapes(model):
    """Adds results whose shapes only the run decides, where a declaration would be tempting."""
    last = model.graph.output[0].name
    branches = {
        "then_branch": make_graph(
            [node("Flatten", "thin", "flat", axis=0)], {}, {"flat": (F, None)}
        ),
        "else_branch": make_graph([node("Identity", "thin", "same")], {}, {"same": (F, None)}),
    }
    body = make_graph(
        [node("Identity", "go", "again"), node("Concat", "v v", "doubled", axis=0)],
        {"i": ("int64", []), "go": ("bool", []), "v": (F, None)},
        {"again": ("bool", []), "doubled": (F, None)},
    )
    constants = [helper.make_node("Constant", [], ["two"], value_int=2)]
    model.graph.node.extend(
        [
            *constants,
            node("Squeeze", last, "thin"),
            node("Shape", "thin", "thin_shape"),
            node("Size", "thin_shape", "rank"),
            node("Greater", "rank two", "is_deep"),
            node("If", "is_deep", "chosen", **branches),
            node("Flatten", "chosen", "row", axis=0),
            node("Loop", ["two", "", "row"], "grown", body=body),
            node("Shape", "grown", "grown_shape"),
            node("Shape", "chosen", "chosen_shape"),
        ]
    )
    sizes = ["thin_shape", "chosen_shape", "grown_shape"]
    model.graph.output.extend(value_info(name, ("int64", [None])) for name in sizes)
    return model


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENON_GRAPHS", "24"))))
def test_corrupting_the_declarations_keeps_the_result(seed, tmp_path):
    model, all_feeds = random_model(seed)
    clean = library.InferenceSession(with_open_shapes(model).SerializeToString(), threads=1)
    corrupt(model.graph, np.random.default_rng(seed))
    source = save(model, tmp_path / "model.onnx")
    written = tmp_path / ("out.tenon" if seed % 4 < 2 else "out.onnx")
    tenon("package" if seed % 4 < 2 else "convert", source, "-o", written)
    for feeds in all_feeds:
        want = clean.run(None, feeds)
        for path in (source, written):
            got = library.InferenceSession(path, threads=1).run(None, feeds)
            for ours, theirs in zip(got, want, strict=True):
                assert_close(ours, theirs, atol=1e-4 * np.abs(theirs).max(initial=1))

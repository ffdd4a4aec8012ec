"""Each limit refuses by name what is beyond it, and lets through what is within it."""

import numpy as np
import pytest

from support import make_graph, make_model, node, one_node, operators, randn, save, tenon

X = randn(2, 3)
TRUE = np.array(True)


def chain(length):
    nodes = [node("Sin", f"t{i}", f"t{i + 1}") for i in range(length)]
    return make_model(nodes, {"t0": X}, {f"t{length}": X})


def nested(depth):
    inner = node("Neg", "x", "t0")
    for i in range(depth):
        then = make_graph([inner], {}, {f"t{i}": X})
        otherwise = make_graph([node("Abs", "x", "other")], {}, {"other": X})
        inner = node("If", "c", f"t{i + 1}", then_branch=then, else_branch=otherwise)
    return make_model([inner], {"x": X, "c": TRUE}, {f"t{depth}": X})


def expanded(rows):
    nodes = [node("Expand", "x shape", "large"), node("CumSum", "large axis", "y")]
    constants = {"shape": np.int64([rows, 2, 3]), "axis": np.int64(0)}
    return make_model(nodes, {"x": X}, ["y"], constants)


def of_rank(rank):
    return one_node("Relu", {"x": ("float32", [1] * rank)})


def widened(axes):
    return one_node("Unsqueeze", {"x": X}, {"axes": np.arange(axes)})


def sparse(count):
    model = make_model([node("ReduceMax", "w", "y")], {}, {"y": ("float32", [1])})
    weight = model.graph.sparse_initializer.add(dims=[count])
    weight.values.name, weight.values.data_type = "w", 1
    weight.values.dims.append(0)
    return model


@pytest.mark.parametrize(
    ("flag", "limit", "within", "beyond"),
    [
        ("--max-nodes", 100, chain(50), chain(101)),
        ("--max-depth", 5, nested(5), nested(6)),
        ("--max-rank", 4, of_rank(4), of_rank(5)),
        ("--max-rank", 4, widened(2), widened(3)),
        ("--max-memory", "4M", expanded(10000), expanded(1000000)),
        ("--max-fold-growth", "1M", sparse(1000), sparse(1000000)),
    ],
    ids=["nodes", "depth", "rank", "inferred rank", "memory", "sparse"],
)
def test_limit(flag, limit, within, beyond, tmp_path):
    tenon("run", save(within, tmp_path / "m"), flag, limit)
    assert flag in tenon("run", save(beyond, tmp_path / "m"), flag, limit, ok=(1, 2)).stderr
    tenon("run", tmp_path / "m")


@pytest.mark.parametrize(
    ("model", "flag"),
    [(of_rank(13), "--max-rank"), (expanded(2**40), "--max-memory"), (sparse(2**40), "--max-fold")],
    ids=["rank", "memory", "sparse"],
)
def test_default_limit(model, flag, tmp_path):
    assert flag in tenon("run", save(model, tmp_path / "m"), ok=(1, 2)).stderr


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def test_nesting_deeper_than_any_stack(tmp_path):
    """Encoded from the inside out, since Protocol Buffers' own library refuses such depth."""
    prefixes, size = [], 0
    graph_in_attribute, attribute_in_node, node_in_graph = b"\x0a\1g\x32", b"\x22\2If\x2a", b"\x0a"
    for opening in 30000 * [graph_in_attribute, attribute_in_node, node_in_graph] + [b"\x3a"]:
        prefixes.append(opening + varint(size))
        size += len(prefixes[-1])
    (tmp_path / "m").write_bytes(b"\x08\x08\x42\2\x10\x11" + b"".join(reversed(prefixes)))
    for flags in ((), ("--max-depth", 256)):
        assert "--max-depth" in tenon("run", tmp_path / "m", *flags, ok=(1, 2)).stderr


def test_a_long_chain_needs_no_deep_stack(tmp_path):
    model = chain(30000)
    model.graph.node.reverse()
    tenon("package", save(model, tmp_path / "m"), "-o", tmp_path / "p")
    tenon("run", tmp_path / "p")


def test_folding_does_not_inflate_a_package(tmp_path):
    nodes = [node("ConstantOfShape", "shape", "zeros"), node("Add", "x zeros", "y")]
    model = make_model(nodes, {"x": X}, ["y"], {"shape": np.int64([2**30, 2, 3])})
    tenon("package", save(model, tmp_path / "m"), "-o", tmp_path / "p")
    assert (tmp_path / "p").stat().st_size < 10000


def test_unrolling(tmp_path):
    weights = {"w": randn(1, 4, 3), "r": randn(1, 4, 4)}
    model = save(one_node("RNN", {"x": randn(20, 1, 3)}, weights, hidden_size=4), tmp_path / "m")
    command = ("convert", model, "-o", tmp_path / "out.onnx", "--target", "coelanox")
    assert "max-unroll" in tenon(*command, "--max-unroll", 19, ok=(1, 2)).stderr
    tenon(*command, "--max-unroll", 20)
    assert "RNN" not in operators(tmp_path / "out.onnx")


@pytest.mark.parametrize("constant", [False, True])
def test_timeout_stops_an_endless_loop(constant, tmp_path):
    ports = {"i": np.int64(0), "go": TRUE, "v": X}
    steps = [node("Identity", "go", "again"), node("Neg", "v", "w")]
    body = make_graph(steps, ports, {"again": TRUE, "w": X})
    nodes = [node("Loop", ["", "true", "x"], "y", body=body)]
    given, fixed = ({}, {"x": X}) if constant else ({"x": X}, {})
    model = make_model(nodes, given, {"y": X}, {"true": TRUE} | fixed)
    done = tenon("run", save(model, tmp_path / "m"), "--timeout", 0.05, ok=(1, 2), timeout=60)
    assert "--timeout" in done.stderr


def test_a_compressed_npz_counts_against_the_limit(tmp_path):
    rows = ("float32", ["batch", 256])
    model = save(one_node("Add", {"a": rows, "b": rows}), tmp_path / "m.onnx")
    zeros = np.zeros((100, 256), np.float32)  # 100 KiB
    np.savez_compressed(tmp_path / "small.npz", a=zeros, b=zeros)
    np.savez(tmp_path / "stored.npz", a=zeros, b=zeros)
    for command in (("run", model), ("compare", model, model)):
        small = (*command, "-i", tmp_path / "small.npz", "--max-decompressed")
        assert "--max-decompressed" in tenon(*small, "150K", ok=1).stderr
        tenon(*small, "0.2 MiB")
        tenon(*command, "-i", tmp_path / "stored.npz", "--max-decompressed", "1K")
    one_by_one = ("--dim", "batch=1", "--max-decompressed", "4K")
    tenon("compare", model, model, "-i", tmp_path / "small.npz", *one_by_one)

"""Choosing a core, and writing the parts."""

import itertools
import json
import os

import numpy as np
import onnx
import pytest
from onnx import helper

from detector import detector
from random_graphs import random_model
from support import DIGITS, make_graph, make_model, node, operators, randn, save, tenon
from target_support import PARTS, Net, check, feeds_for, split, write_target

IMAGE = [1, 4, 8, 8]


def sections(part):
    return {(each.name.split("/")[0], each.op_type) for each in part.graph.node}


@pytest.mark.parametrize("with_attention", [False, True])
def test_detector_keeps_its_layers_in_the_core_and_decodes_on_the_host(with_attention, tmp_path):
    model = detector(with_attention)
    parts = split(model, tmp_path)
    assert list(parts) == ["core", "postamble"]
    assert {section for section, _ in sections(parts["core"])} == {"backbone", "neck", "head"}
    assert {section for section, _ in sections(parts["postamble"])} == {"decode"}
    report = check(model, tmp_path, "metis")
    assert report["accelerated_compute"] > 0.99
    products = [each for each in report["nodes"] if each["op"] == "MatMul"]
    assert [each["uncertain"] for each in products] == [True] * 2 * with_attention


@pytest.mark.parametrize(("before", "after", "host"), [(1, 3, "preamble"), (3, 1, "postamble")])
def test_obstacle_goes_to_the_cheaper_side(before, after, host, tmp_path):
    net = Net(x=IMAGE)
    y = net.conv(net.op("Sin", net.conv("x", 4, 4, before)), 4, 4, after)
    parts = split(net.model(y), tmp_path)
    assert set(parts) == {"core", host}
    assert sorted(operators(parts[host])) == ["Conv", "Sin"]
    stranded = [
        each for each in check(net.model(y), tmp_path, "metis")["nodes"] if each["blocked_by"]
    ]
    assert [(each["verdict"], each["part"], each["blocked_by"]) for each in stranded] == [
        ("supported", host, "Sin_1")
    ]


def random_dag(rng):
    """Concat and Slice vary the sizes, and the few sizes make cores of equal compute common."""
    net, widths = Net(x=[1, 2]), {"x": 2}
    for _ in range(rng.integers(4, 9)):
        recent = list(widths)[-4:]
        a, b = (str(name) for name in rng.choice(recent, 2))
        kind = rng.choice(["Concat", "Slice", "Relu", "Sin", "Sin"])
        if kind == "Concat":
            widths[net.op("Concat", a, b, axis=1)] = widths[a] + widths[b]
        elif kind == "Slice":
            widths[net.op("Slice", a, [0], [1], [1])] = 1
        else:
            widths[net.op(kind, a)] = widths[a]
    read = {name for each in net.nodes for name in each.input}
    return net, widths, [name for name in widths if name not in read]


def best_cores(net, widths, outputs, compute):
    """Tries every way to put the nodes in three parts."""
    scores = {}
    choices = [(0, 2) if each.op_type == "Sin" else (0, 1, 2) for each in net.nodes]
    for parts in itertools.product(*choices):
        made = {"x": 0} | {
            each.output[0]: part for each, part in zip(net.nodes, parts, strict=True)
        }
        reads = [
            (name, made[each.output[0]])
            for each in net.nodes
            for name in each.input
            if name in made
        ]
        if any(made[name] > part for name, part in reads):
            continue
        last_use = made | dict(sorted(reads, key=lambda read: read[1])) | dict.fromkeys(outputs, 2)
        crossing = sum(widths[name] * (last_use[name] - made[name]) for name in made)
        core = frozenset(index for index, part in enumerate(parts) if part == 1)
        scores.setdefault((sum(compute[index] for index in core), -crossing), set()).add(core)
    return scores[max(scores)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENON_GRAPHS", "100"))))
def test_core_is_the_best_by_brute_force(seed, tmp_path):
    net, widths, outputs = random_dag(np.random.default_rng(seed))
    chip = write_target(tmp_path, "fallback: split\noperators: [Concat, Slice, Relu]")
    nodes = check(net.model(*outputs), tmp_path, chip, "--as-written")["nodes"]
    core = frozenset(each["index"] for each in nodes if each["part"] == "core")
    assert core in best_cores(net, widths, outputs, [each["compute"] for each in nodes])
    legal_on_host = [each for each in nodes if each["op"] != "Sin" and each["part"] != "core"]
    assert all(each["blocked_by"].startswith("Sin") for each in legal_on_host)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENON_GRAPHS", "20"))))
def test_parts_of_random_models_give_the_result(seed, tmp_path):
    model, (feeds, *_) = random_model(seed)
    shape = "x=" + "x".join(map(str, feeds["x"].shape))
    split(model, tmp_path, "metis", "--shape", shape, feeds=feeds, rtol=3e-4)


def test_split_may_not_open_the_core(tmp_path):
    net = Net(x=IMAGE)
    left, right = net.op("Split", net.op("Sin", "x"), axis=1, outputs=2)
    model = net.model(net.conv(net.op("Add", left, right), 2, 8, 3))
    nodes = check(model, tmp_path, "metis", "--as-written")["nodes"]
    assert [each["part"] for each in nodes] == ["preamble", "preamble", "core", "core"]
    assert "node.first = true" in nodes[1]["reason"]
    assert operators(split(model, tmp_path)["core"]) == ["Slice", "Slice", "Add", "Conv"]


@pytest.mark.parametrize(("following", "in_core"), [("Gemm", True), ("Relu", False)])
def test_flatten_is_judged_on_the_core(following, in_core, tmp_path):
    net = Net(x=IMAGE)
    flat = net.op("Flatten", net.conv("x", 4, 4, 3))
    y = net.op(following, flat, *([net.weight(256, 2)] if following == "Gemm" else []))
    assert operators(split(net.model(y), tmp_path)["core"]) == [
        "Conv",
        "Flatten",
        *[following] * in_core,
    ]
    last = check(net.model(y), tmp_path, "metis")["nodes"][-1]
    assert last["blocked_by"] == (None if in_core else "Flatten_1")


def test_condition_that_wants_a_neighbour(tmp_path):
    chip = write_target(
        tmp_path,
        """
        fallback: split
        operators:
          Conv:
          Relu: {require: '"Conv" in node.producers'}
          Pad: {require: not node.last}
        """,
    )
    net = Net(x=IMAGE)
    y = net.op("Relu", net.conv(net.op("Relu", "x"), 4, 4))
    model = net.model(net.op("Pad", net.op("Relu", y), [0, 0, 1, 1] * 2))
    nodes = check(model, tmp_path, chip, "--as-written")["nodes"]
    assert [each["part"] for each in nodes] == [
        "preamble",
        "core",
        "core",
        "postamble",
        "postamble",
    ]


def test_host_nodes_are_not_rewritten(tmp_path):
    net = Net(x=IMAGE)
    y = net.op("Erf", net.op("Neg", net.op("Sin", net.op("Neg", net.conv("x", 4, 4, 3)))))
    parts = split(net.model(y), tmp_path, "metis", "--allow-approximate")
    assert operators(parts["postamble"]) == ["Sin", "Neg", "Erf"]


def test_every_kind_of_output_has_a_part(tmp_path):
    nodes = [
        node("Relu", "x", "y"),
        node("Identity", "y", "again"),
        node("Identity", "x", "passed"),
        node("Identity", "w", "fixed"),
        node("Sin", "y", "late"),
    ]
    outputs = ["late", "y", "again", "passed", "fixed"]
    model = make_model(nodes, {"x": randn(*IMAGE)}, outputs, {"w": randn(2)})
    assert operators(split(model, tmp_path)["core"]) == ["Relu"]


def test_subgraph_reads_across_the_cut(tmp_path):
    def branch(op):
        return make_graph([node(op, "y", op)], {}, {op: ("float32", IMAGE)})

    choice = node(
        "If", "flag", "z", then_branch=branch("Relu"), else_branch=branch("Cos"), name="choice"
    )
    feeds = {"x": randn(*IMAGE), "flag": np.array(False)}
    model = make_model([node("Tanh", "x", "y"), choice], feeds, ["z"])
    assert list(split(model, tmp_path, feeds=feeds)) == ["core", "postamble"]
    inner = check(model, tmp_path, "metis")["nodes"][1]["nodes"]
    assert {each["op"]: each["blocked_by"] for each in inner} == {"Relu": "choice", "Cos": None}


def test_unknown_operator_passes_through(tmp_path):
    nodes = [
        node("Relu", "x", "y"),
        node("Mystery", "y", "z", domain="lab", gain=2.0),
        node("Sin", "z", "out"),
    ]
    model = make_model(nodes, {"x": randn(*IMAGE)}, {"out": ("float32", IMAGE)}, domains={"lab": 3})
    tenon("split", save(model, tmp_path / "model.onnx"), "--target", "metis", "-o", tmp_path)
    postamble = onnx.load(tmp_path / "postamble.onnx")
    assert operators(postamble) == ["Mystery", "Sin"]
    assert helper.make_opsetid("lab", 3) in postamble.opset_import
    assert postamble.graph.node[0].attribute == nodes[1].attribute


def test_host_keeps_a_newer_opset(tmp_path):
    net = Net(x=IMAGE)
    parts = split(net.model(net.op("Gelu", net.conv("x", 4, 4)), opset=20), tmp_path)
    assert [part.opset_import[0].version for part in parts.values()] == [17, 20]
    assert operators(parts["postamble"]) == ["Gelu"]


def test_second_split_leaves_no_stale_part(tmp_path):
    net = Net(x=IMAGE)
    y = net.conv("x", 4, 4)
    whole = net.model(y)
    assert list(split(net.model(net.op("Sin", y)), tmp_path)) == ["core", "postamble"]
    assert list(split(whole, tmp_path)) == ["core"]


def test_manifest_describes_the_boundary(tmp_path):
    net = Net(x=["batch", 4, 8, 8])
    model = net.model(net.op("Sin", net.conv(net.op("Cos", "x"), 4, 6)))
    split(model, tmp_path, "metis", "--dim", "batch=2", feeds=feeds_for(model, batch=2))
    preamble, core, postamble = json.loads((tmp_path / "parts/manifest.json").read_text())["parts"]
    assert (preamble["name"], core["name"], postamble["name"]) == PARTS
    assert (
        core["inputs"]
        == preamble["outputs"]
        == [{"name": "Cos_0:0", "dtype": "float32", "shape": [2, 4, 8, 8]}]
    )
    assert core["outputs"] == postamble["inputs"]


def test_calibration_adds_an_int8_core_and_its_scales(tmp_path):
    flags = ["--target", "metis", "--dim", "batch=1", "--calibrate", DIGITS / "calibration.npz"]
    done = tenon("split", DIGITS / "model.onnx", "-o", tmp_path, *flags)
    assert "compiled by the vendor's tool" in done.stdout
    assert "QuantizeLinear" in operators(tmp_path / "core.int8.onnx")
    assert "QuantizeLinear" not in operators(tmp_path / "core.onnx")
    parts = json.loads((tmp_path / "manifest.json").read_text())["parts"]
    (core,) = (part for part in parts if part["name"] == "core")
    for tensor in core["inputs"] + core["outputs"]:
        assert tensor["scale"] > 0 and -128 <= tensor["zero_point"] <= 127


def test_target_without_a_core_cannot_split(tmp_path):
    done = tenon(
        "split", DIGITS / "model.onnx", "--target", "coelanox", "-o", tmp_path / "parts", ok=2
    )
    assert "nothing to split" in done.stderr
    assert not (tmp_path / "parts").exists()

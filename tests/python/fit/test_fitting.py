"""`convert`: fitting models to targets and opsets."""

import json
import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from random_graphs import random_model
from support import DIGITS, make_model, node, one_node, operators, randn, run_ort, save, tenon
from target_support import (
    Net,
    assert_same_results,
    check,
    convert,
    feeds_for,
    load_valid,
    split,
    write_target,
)

IMAGE = [1, 4, 8, 8]
DIRECT = {
    row["op"]
    for row in json.loads(tenon("targets", "coelanox", "--json").stdout)["operators"]
    if row["level"] == "direct"
}


def built(shape, build, opset=17):
    net = Net(x=shape)
    return net.model(build(net), opset=opset)


def shuffle(n):
    groups = n.op("Reshape", n.conv("x", 4, 4), [1, 2, 2, 8, 8])
    return n.op("Reshape", n.op("Transpose", groups, perm=[0, 2, 1, 3, 4]), IMAGE)


def focus(n):
    corners = [n.op("Slice", "x", [i, j], [8, 8], [2, 3], [2, 2]) for i in (0, 1) for j in (0, 1)]
    return n.op("Concat", *corners, axis=1)


def shape_arithmetic(n):
    batch = n.op("Slice", n.op("Shape", "x"), [0], [1])
    flat = n.op("Reshape", n.op("Relu", "x"), n.op("Concat", batch, [-1], axis=0))
    return n.op("Gemm", flat, n.weight(256, 3))


def perceptron(n):
    hidden = n.op("Add", n.op("MatMul", "x", n.weight(6, 5)), n.weight(5))
    return n.op("MatMul", n.op("Mul", n.op("Relu", hidden), n.weight(5)), n.weight(5, 2))


def recurrence(op, gates, **attributes):
    def build(n):
        both = 2 if attributes.get("direction") == "bidirectional" else 1
        learned = n.weight(both, gates * 3, 5), n.weight(both, gates * 3, 3)
        return n.op(op, "x", *learned, hidden_size=3, **attributes)

    return build


# Each is refused as written, and wholly accelerated once rewritten into these operators.
METIS_CASES = {
    "auto_pad": (
        IMAGE,
        lambda n: n.op("Conv", "x", n.weight(2, 4, 2, 2), auto_pad="SAME_UPPER"),
        "Conv",
    ),
    "mean": (IMAGE, lambda n: n.op("ReduceMean", "x", axes=[-1, -2]), "GlobalAveragePool"),
    "bias": (IMAGE, lambda n: n.op("Add", "x", n.weight(4, 1, 1)), "Add"),
    "negative_axis": (
        IMAGE,
        lambda n: n.op("Split", n.op("Relu", "x"), axis=-1, outputs=2)[1],
        "Relu Split",
    ),
    "square": (IMAGE, lambda n: n.op("Mul", "x", "x"), "Mul"),
    "neg": (IMAGE, lambda n: n.op("Neg", "x"), "Mul"),
    "abs": (IMAGE, lambda n: n.op("Abs", "x"), "Add Mul Relu"),
    "div": (IMAGE, lambda n: n.op("Div", "x", 255.0), "Mul"),
    "sub": (IMAGE, lambda n: n.op("Sub", "x", n.op("Relu", "x")), "Add Mul Relu"),
    "clip": (IMAGE, lambda n: n.op("Clip", "x", 0.0, 1.0), "Clip Mul"),
    "hard_sigmoid": (IMAGE, lambda n: n.op("HardSigmoid", "x"), "HardSigmoid Mul"),
    "slice": ([1, 64, 4, 4], lambda n: n.op("Slice", "x", [1, 1], [3, 3], [1, 2]), "Slice"),
    "matmul": ([3, 5], lambda n: n.op("MatMul", "x", n.weight(5, 2)), "Gemm"),
    "shapes": (IMAGE, shape_arithmetic, "Flatten Gemm Relu"),
    "shuffle": (IMAGE, shuffle, "Conv"),
    "focus": (IMAGE, focus, "Concat Conv"),
    "pixel_shuffle": (
        IMAGE,
        lambda n: n.op("DepthToSpace", "x", blocksize=2, mode="CRD"),
        "ConvTranspose",
    ),
    "strip": (IMAGE, lambda n: n.op("Conv", "x", n.weight(4, 1, 1, 5), group=4), "Conv"),
    "perceptron": ([3, 6], perceptron, "Gemm Mul Relu Reshape Unsqueeze"),
}


@pytest.mark.parametrize("name", METIS_CASES)
def test_rewrite_reaches_the_accelerator(name, tmp_path):
    shape, build, expected = METIS_CASES[name]
    model = built(shape, build)
    target = "metis:1.6" if "Unsqueeze" in expected else "metis"
    assert not check(model, tmp_path, target, "--as-written", "--strict", ok=1)["passed"]
    parts = split(model, tmp_path, target)
    assert list(parts) == ["core"]
    assert set(operators(parts["core"])) == set(expected.split())


def test_transposed_operand_is_turned_on_the_host(tmp_path):
    parts = split(built([5, 3], lambda n: n.op("Gemm", "x", n.weight(5, 2), transA=1)), tmp_path)
    assert {name: operators(part) for name, part in parts.items()} == {
        "preamble": ["Transpose"],
        "core": ["Gemm"],
    }


def test_one_dimensional_network_becomes_one_core_of_planes(tmp_path):
    net = Net(x=[1, 4, 32])
    y = net.op("Relu", net.conv("x", 4, 8, 5, stride=2, axes=1))
    y = net.op("Add", y, net.op("Sigmoid", net.conv(y, 8, 8, 3, group=8, axes=1)))
    y = net.op("Concat", y, net.op("Mul", y, net.weight(8, 1)), axis=1)
    y = net.op("GlobalAveragePool", net.op("MaxPool", y, kernel_shape=[2], strides=[2]))
    parts = split(net.model(net.op("Gemm", net.op("Flatten", y), net.weight(16, 3))), tmp_path)
    assert list(parts) == ["preamble", "core"]
    graph = parts["core"].graph
    ranks = {each.name: len(each.dims) for each in graph.initializer}
    assert [ranks[each.input[1]] for each in graph.node if each.op_type == "Conv"] == [4, 4]
    assert operators(parts["preamble"]) == ["Reshape"]


def test_tokens_pass_a_perceptron_without_leaving_the_core(tmp_path):
    parts = split(built([2, 7, 6], perceptron), tmp_path, "metis:1.6")
    assert operators(parts["core"]).count("Gemm") == 2


def test_matmul_becomes_a_convolution_where_there_is_no_gemm(tmp_path):
    chip = write_target(tmp_path, "extends: metis\noperators: {Gemm: unlisted}")
    assert operators(split(built([2, 7, 6], perceptron), tmp_path, chip)["core"]).count("Conv") == 2


COELANOX_CASES = {
    "clip": (IMAGE, lambda n: n.op("Clip", "x", 1.0, -1.0)),
    "mean": (IMAGE, lambda n: n.op("Mean", "x", n.op("Neg", "x"), n.op("Abs", "x"))),
    "reciprocal": (IMAGE, lambda n: n.op("Reciprocal", "x")),
    "l1": (IMAGE, lambda n: n.op("ReduceL1", "x", axes=[1])),
    "l2": (IMAGE, lambda n: n.op("ReduceL2", "x", axes=[1, 3], keepdims=0)),
    "leaky": (IMAGE, lambda n: n.op("LeakyRelu", "x", alpha=0.2)),
    "hard_swish": (IMAGE, lambda n: n.op("HardSwish", "x")),
    "layer_norm": (IMAGE, lambda n: n.op("LayerNormalization", "x", n.weight(8))),
    "normalize": (IMAGE, lambda n: n.op("MeanVarianceNormalization", "x")),
    "pad": (IMAGE, lambda n: n.op("Pad", "x", [0, 1, 2, 0, 0, 0, 1, 3], 0.5)),
    "reflect": (IMAGE, lambda n: n.op("Pad", "x", [0, 0, 2, 2] * 2, mode="reflect")),
    "nearest": (IMAGE, lambda n: n.op("Resize", "x", "", [1.0, 1.0, 2.0, 3.0])),
    "bilinear": (IMAGE, lambda n: n.op("Resize", "x", "", [1.0, 1.0, 2.0, 2.0], mode="linear")),
    "views": (IMAGE, lambda n: n.op("Unsqueeze", n.op("Relu", n.op("Flatten", "x")), [0])),
    "rnn": ([4, 2, 5], recurrence("RNN", 1, direction="reverse")),
    "gru": ([4, 2, 5], recurrence("GRU", 3)),
    "lstm": ([4, 2, 5], recurrence("LSTM", 4, direction="bidirectional")),
}


@pytest.mark.parametrize("name", COELANOX_CASES)
def test_rewrite_reaches_the_direct_operators(name, tmp_path):
    converted = convert(built(*COELANOX_CASES[name]), tmp_path, "--target", "coelanox")
    assert converted.opset_import[0].version == 13
    assert set(operators(converted)) <= DIRECT


def test_pad_joins_the_convolution(tmp_path):
    model = built(IMAGE, lambda n: n.conv(n.op("Pad", "x", [0, 0, 1, 2] * 2), 4, 4, 3))
    assert operators(convert(model, tmp_path, "--target", "coelanox")) == ["Conv"]


def test_partly_supported_model_is_refused_by_name(tmp_path):
    model = built(IMAGE, lambda n: n.op("ArgMax", n.op("Tan", n.op("Round", "x"))))
    source, out = save(model, tmp_path / "model.onnx"), tmp_path / "out"
    for command in ("convert", "package"):
        message = tenon(command, source, "--target", "coelanox", "-o", out, ok=1).stderr
        assert 'Custom("ArgMax")' in message and "'Round_0' (Round)" in message
        assert not out.exists()


def test_approximation_needs_consent_and_reports_its_error(tmp_path):
    model = built(IMAGE, lambda n: n.op("Gelu", "x"), opset=20)
    target = tmp_path / "int8.yaml"
    target.write_text(
        "tenon_target: 1\nquantization: {activations: minmax}\noperators: [Add, Mul, Tanh]\n"
    )
    assert "--allow-approximate" in check(model, tmp_path, target, ok=1)["nodes"][0]["fix"]
    flags = ["--target", target, "--allow-approximate"]
    convert(model, tmp_path, *flags, rtol=1e-3)
    done = tenon(
        "convert", tmp_path / "source.onnx", "-o", tmp_path / "out.onnx", "--verify", *flags
    )
    assert "error below 3.7e-4" in done.stderr
    assert "Gelu_0:0" in done.stdout


def test_webgpu_gets_kernel_shape_and_no_ceil_mode(tmp_path):
    def build(n):
        return n.op(
            "MaxPool", n.conv("x", 4, 4, 3), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1
        )

    conv, pool = convert(built(IMAGE, build), tmp_path, "--target", "webgpu").graph.node
    assert helper.get_node_attr_value(conv, "kernel_shape") == [3, 3]
    assert "ceil_mode" not in [each.name for each in pool.attribute]


@pytest.mark.parametrize(
    ("dtype", "is_safe"), [(np.uint8, True), (np.int32, False), (np.int64, False)]
)
def test_indices_become_int32_only_where_provably_safe(dtype, is_safe, tmp_path):
    nodes = [
        node("Cast", "ids", "wide", to=TensorProto.INT64),
        node("Add", "wide one", "shifted"),
        node("Gather", "table shifted", "y"),
    ]
    feeds = {"ids": np.array([0, 3, 1], dtype)}
    model = make_model(nodes, feeds, ["y"], {"one": np.int64(1), "table": randn(5, 2)})
    chip = write_target(tmp_path, "extends: webgpu\noperators: {Cast: {types: [uint8, int32]}}")
    converted = convert(model, tmp_path, "--target", chip, feeds=feeds)
    integers = {each.data_type for each in converted.graph.initializer} - {TensorProto.FLOAT}
    assert integers == {TensorProto.INT32 if is_safe else TensorProto.INT64}


SEEDS = range(int(os.environ.get("TENON_GRAPHS", "15")))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_models_keep_their_results(seed, tmp_path):
    model, all_feeds = random_model(seed)
    for flags in (["--opset", 13 + seed % 11], ["--target", "webgpu"]):
        converted = convert(model, tmp_path, *flags, feeds=all_feeds[0], rtol=3e-4)
        assert converted.graph.input == model.graph.input
        assert_same_results(run_ort(converted, all_feeds[-1]), run_ort(model, all_feeds[-1]), 3e-4)


@pytest.mark.parametrize("opset", range(13, 28))
def test_every_opset_is_valid(opset, tmp_path):
    def build(n):
        y = n.op("Gelu", n.op("Split", n.op("Mish", "x"), axis=1, num_outputs=2, outputs=2)[0])
        return n.op("ReduceMax", n.op("LayerNormalization", y, n.weight(8)), [1])

    source = save(built(IMAGE, build, opset=20), tmp_path / "model.onnx")
    done = tenon(
        "convert", source, "--opset", opset, "-o", tmp_path / "out.onnx", "--verify", "--json"
    )
    assert json.loads(done.stdout)["agrees"]
    assert load_valid(tmp_path / "out.onnx").opset_import[0].version == opset


def test_pooling_that_drops_a_window_is_valid_below_opset_22(tmp_path):
    window = {"kernel_shape": [1, 1], "strides": [2, 2], "ceil_mode": 1}
    convert(
        built([1, 1, 2, 2], lambda n: n.op("MaxPool", "x", **window), 22), tmp_path, "--opset", 17
    )


def test_node_that_an_opset_cannot_express_is_named(tmp_path):
    model = one_node("GridSample", {"x": randn(*IMAGE), "grid": randn(1, 2, 2, 2)}, name="warp")
    done = tenon(
        "convert", save(model, tmp_path / "m.onnx"), "--opset", 13, "-o", tmp_path / "o", ok=1
    )
    assert "'warp' (GridSample): it needs opset 16" in done.stderr


def test_names_metadata_and_free_sizes_survive(tmp_path):
    model = built(["batch", 4, 8, 8], lambda n: n.op("HardSwish", n.conv("x", 4, 4)))
    helper.set_model_props(model, {"author": "someone"})
    model.doc_string, model.model_version = "a test", 7
    converted = convert(model, tmp_path, "--opset", 13, feeds=feeds_for(model, batch=3))
    for field in ("metadata_props", "doc_string", "model_version"):
        assert getattr(converted, field) == getattr(model, field)
    assert converted.graph.output == model.graph.output
    assert converted.graph.node[0].name == "Conv_0"


def test_external_data_and_model_name(tmp_path):
    flags = [
        "--external-data-file",
        "weights.bin",
        "--external-data-threshold",
        64,
        "--model-name",
        "net",
    ]
    converted = convert(built(IMAGE, lambda n: n.conv("x", 4, 8, 3)), tmp_path, *flags)
    assert converted.graph.name == "net"
    assert (tmp_path / "weights.bin").stat().st_size >= 8 * 4 * 9 * 4


def test_package_converts_back_to_a_usual_opset(tmp_path):
    tenon("package", DIGITS / "model.onnx", "-o", tmp_path / "model.tenon")
    tenon("convert", tmp_path / "model.tenon", "-o", tmp_path / "back.onnx")
    source, back = onnx.load(DIGITS / "model.onnx"), load_valid(tmp_path / "back.onnx")
    assert back.opset_import[0].version == 18
    feeds = feeds_for(source, batch=2)
    assert_same_results(run_ort(back, feeds), run_ort(source, feeds))

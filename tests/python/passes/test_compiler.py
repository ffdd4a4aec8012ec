"""What packaging folds, merges and refuses, and the sizes that a package then serves."""

import numpy as np
import pytest

from fusion_support import Graph
from support import (
    TENON,
    assert_close,
    assert_matches_ort,
    make_model,
    node,
    randn,
    run_ort,
    run_tenon,
    save,
    tenon,
    tenon_json,
)


@pytest.fixture
def packaged(tmp_path):
    def make(model, *flags):
        tenon("package", save(model, tmp_path / "m.onnx"), "-o", tmp_path / "m.tenon", *flags)
        return tmp_path / "m.tenon"

    return make


@pytest.fixture
def operators_left(packaged):
    """Checks the package against ONNX Runtime, and counts its nodes."""

    def count(g, *outputs):
        path = packaged(g.model(*outputs))
        assert_close(run_tenon(path, g.feeds), run_ort(g.model(*outputs), g.feeds))
        return tenon_json("inspect", path)["operators"]

    return count


def batch_norm(g, x, channels):
    variance = np.linspace(0.5, 2, channels, dtype=np.float32)
    lists = [g.weights(channels) for _ in range(3)]
    return g.BatchNormalization(x, *lists, variance, epsilon=0.01)


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("layer", ["Conv", "ConvTranspose", "Gemm"])
def test_batch_norm_and_channel_scales_fold_into_the_weights(operators_left, layer, has_bias):
    g = Graph()
    image, kernel = ((), ()) if layer == "Gemm" else ((7, 7), (3, 3))
    shape = (24, 16) if layer == "Conv" else (16, 24)
    bias = [g.weights(24)] if has_bias else []
    y = batch_norm(
        g, getattr(g, layer)(g.input(2, 16, *image), g.weights(*shape, *kernel), *bias), 24
    )
    y = g.Sub(g.Mul(g.weights(24, *[1] * len(image)), y), 0.25)
    assert operators_left(g, y) == {layer: 1}


def test_a_scale_along_the_width_is_not_taken_for_one_of_the_channels(operators_left):
    g = Graph()
    y = g.Mul(g.Conv(g.input(1, 4, 4, 4), g.weights(4, 4, 1, 1)), g.weights(4))
    assert operators_left(g, y) == {"Conv": 1, "Mul": 1}


def test_a_convolution_with_another_reader_is_not_scaled(operators_left):
    g = Graph()
    y = g.Conv(g.input(1, 4, 5, 5), g.weights(4, 4, 3, 3))
    assert operators_left(g, y, batch_norm(g, y, 4)) == {"Conv": 1, "BatchNormalization": 1}


def test_constants_fold_and_dead_duplicate_and_idle_nodes_go(operators_left):
    g = Graph()
    x = g.input(("batch", 3), 80)
    g.Exp(x)
    w = g.Transpose(g.Mul(g.weights(50, 80), 2.0))
    twice = g.Add(g.Relu(g.Mul(x, 1.0)), g.Relu(g.Transpose(g.Transpose(g.Identity(x)))))
    assert operators_left(g, g.MatMul(twice, w)) == {"Relu": 1, "Add": 1, "MatMul": 1}


def test_folding_neither_inflates_nor_dequantizes(packaged):
    g = Graph()
    x = g.input(1000, 1000)
    codes = np.ones((1000, 1000), np.int8)
    y = g.Add(g.Mul(x, g.DequantizeLinear(codes, 0.5)), g.Expand(g.weights(1000), [1000, 1000]))
    assert packaged(g.model(y)).stat().st_size < 1.1e6


def test_half_precision_is_not_rounded_between_nodes():
    x = np.array([60000, 1], np.float16)
    nodes = [node("Add", "x x", "twice"), node("Sub", "twice x", "y")]
    assert_close(run_tenon(make_model(nodes, {"x": x}, ["y"]), {"x": x})["y"], x)


def split_heads():
    g = Graph()
    x = g.input(("batch", 2), ("sequence", 5), 12)
    shape = g.Concat(g.Slice(g.Shape(x), [0], [2]), [3, -1], axis=0)
    return g.model(g.Softmax(g.Transpose(g.Reshape(x, shape), perm=[0, 2, 1, 3])))


def test_shapes_are_inferred_in_terms_of_the_inputs(packaged):
    outputs = tenon_json("inspect", packaged(split_heads()))["outputs"]
    assert outputs[0]["shape"] == ["batch", 3, "sequence", 4]


def test_a_size_beyond_its_bound_is_refused_by_name(packaged, tmp_path):
    path = packaged(split_heads(), "--dim", "sequence=2..8")
    for batch, length in [(1, 2), (7, 8)]:
        feeds = {"input0": randn(batch, length, 12)}
        assert_close(run_tenon(path, feeds), run_ort(split_heads(), feeds))
    for length in (1, 9):
        np.save(tmp_path / "x.npy", randn(1, length, 12))
        message = tenon("run", path, "-i", tmp_path / "x.npy", ok=2).stderr
        assert f"sequence = {length}" in message and "sequence=2..8" in message


def test_inputs_may_differ_on_a_named_size(tmp_path):
    inputs = {"a": ("float32", ["n"]), "b": ("float32", ["n"])}
    path = save(
        make_model([node("Concat", "a b", "y", axis=0)], inputs, ["y"]), tmp_path / "m.onnx"
    )
    feeds = {"a": randn(2), "b": randn(3)}
    assert run_tenon(path, feeds)["y"].shape == (5,)
    assert run_tenon(path, feeds, "--shape", "a=2", "--shape", "b=3")["y"].shape == (5,)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--dim", "lenght=4"], "no input has a dimension of that name"),
        (["--dim", "sequence=9..2"], "expected a size"),
        (["--shape", "input0=2x5x13"], "does not allow that shape"),
        (["--shape", "other=2x5x12"], "no input has that name"),
        (["--outputs", "nothing"], "no tensor named 'nothing'"),
    ],
)
def test_a_wrong_size_or_name_is_explained(tmp_path, flags, cause):
    assert cause in tenon("inspect", save(split_heads(), tmp_path / "m.onnx"), *flags, ok=2).stderr


def test_a_part_can_be_cut_from_between_unknown_operators():
    nodes = [
        node("Decode", "bytes", "x", domain="com.example"),
        node("Relu", "x", "r"),
        node("Mul", "r gain", "m"),
        node("Encode", "m", "y", domain="com.example"),
    ]
    inputs = {"bytes": ("uint8", ["n"]), "gain": ("float32", [])}
    model = make_model(nodes, inputs, {"y": ("uint8", ["k"])}, domains={"com.example": 1})
    model.graph.value_info.extend(make_model([], {"x": ("float32", ["w"])}, []).graph.input)
    feeds = {"x": randn(6), "gain": np.float32(3)}
    got = run_tenon(model, feeds, package=["--inputs", "x", "--outputs", "m,r"])
    assert_close(got, {"m": np.maximum(feeds["x"], 0) * 3, "r": np.maximum(feeds["x"], 0)})


def test_all_that_cannot_run_is_named_at_once(tmp_path):
    nodes = [
        node("Warp", "x", "a", domain="com.example", name="first_warp"),
        node("Softplus", "a", "b"),
        node("Warp", "b", "c", domain="com.example"),
        node("Blur", "c", "y", domain="org.other", name="blur"),
    ]
    types = {"x": ("float32", [4])}, {"y": ("float32", [4])}
    model = make_model(nodes, *types, domains={"com.example": 1, "org.other": 1})
    path, out = save(model, tmp_path / "m.onnx"), tmp_path / "m.tenon"
    message = tenon("package", path, "-o", out, ok=1).stderr
    assert "Custom(\"Warp\"), domain com.example: 2 nodes, first node 'first_warp'" in message
    assert 'Custom("Blur"), domain org.other: 1 node' in message
    assert "--allow-custom" in message and "Softplus" not in message and not out.exists()


def test_a_package_names_the_custom_operator_that_it_needs(packaged):
    nodes = [node("Warp", "x", "a", domain="com.example"), node("Relu", "a", "y")]
    model = make_model(nodes, {"x": randn(4)}, {"y": randn(4)}, domains={"com.example": 1})
    path = packaged(model, "--allow-custom", "com.example:Warp")
    assert 'Custom("Warp"), domain com.example' in tenon("run", path, ok=1).stderr


def test_data_dependent_shapes_flow_through_later_nodes():
    g = Graph()
    x = g.input(40, 8)
    rows = g.Squeeze(g.NonZero(g.Greater(g.ReduceMax(x, [1], keepdims=0), 1.5)), [0])
    y = g.Relu(g.MatMul(g.Gather(x, rows), g.weights(8, 20)))
    got = assert_matches_ort(g.model(y), g.feeds, package=True)[y]
    assert 0 < len(got) < 40


def test_inspect_counts_parameters_and_compute(tmp_path):
    g = Graph()
    y = g.Relu(g.Conv(g.input(1, 3, 10, 10), g.weights(8, 3, 3, 3)))
    report = tenon_json("inspect", save(g.model(y), tmp_path / "m.onnx"))
    assert (report["parameters"], report["weight_bytes"]) == (216, 864)
    assert report["operations"] == 8 * 8 * 8 * (2 * 27 + 1)
    assert report["activation_bytes"] == 2 * 8 * 8 * 8 * 4


def test_folding_that_keeps_doubling_is_refused_by_its_limit(tmp_path):
    g = Graph()
    grown = g.weights(2000)
    for _ in range(30):
        grown = g.Concat(grown, grown, axis=0)
    path = save(g.model(g.Add(g.input(1), grown)), tmp_path / "m.onnx")
    done = tenon("package", path, "-o", tmp_path / "m.tenon", "--max-fold-growth", "4M", ok=1)
    assert "--max-fold-growth" in done.stderr


def test_weights_are_not_held_twice_when_a_model_runs_straight_from_its_file(tmp_path):
    if "asan" in str(TENON):
        pytest.skip("the sanitizer's own memory hides the weights'")
    g = Graph()
    y = g.input(1, 1024)
    for _ in range(12):
        y = g.MatMul(y, g.weights(1024, 1024))
    path = save(g.model(y), tmp_path / "m.onnx")
    assert tenon_json("bench", path, "--runs", 1)["peak_rss_mb"] < 1.6e-6 * path.stat().st_size

"""Calibration, the int8 pipe, and what `compare` says of it."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from fusion_support import Graph
from mlx_support import cnn, normal, trace
from support import (
    DIGITS,
    operators,
    randn,
    run_ort,
    run_tenon,
    save,
    tenon,
    tenon_json,
)

MODEL, HELD_OUT = DIGITS / "model.onnx", DIGITS / "held_out.npz"
CALIBRATE = ("--calibrate", DIGITS / "calibration.npz")
METIS = ("--target", "metis", "--dim", "batch=1")


def snr(got, want):
    return 10 * np.log10((want.astype(np.float64) ** 2).sum() / ((got - want) ** 2).sum())


def held_out():
    with np.load(HELD_OUT) as data:
        return {"image": data["image"]}, data["labels"]


@pytest.mark.parametrize("method", ["minmax", "histogram"])
def test_the_example_keeps_its_accuracy_within_one_point(tmp_path, method):
    feeds, labels = held_out()
    tenon("convert", MODEL, *CALIBRATE, "--calibration", method, "-o", tmp_path / "int8.onnx")
    onnx.checker.check_model(tmp_path / "int8.onnx", full_check=True)
    assert "QuantizeLinear" in operators(tmp_path / "int8.onnx")
    results = [
        run_ort(MODEL, feeds),
        run_ort(tmp_path / "int8.onnx", feeds),
        run_tenon(MODEL, feeds, package=[*CALIBRATE, "--calibration", method]),
    ]
    scores = [result["probabilities"] for result in results]
    accuracies = [(each.argmax(1) == labels).mean() for each in scores]
    assert accuracies[0] > 0.98 and min(accuracies) >= accuracies[0] - 0.01
    assert snr(scores[2], scores[1]) > 50

    report = tenon_json("compare", MODEL, "-i", HELD_OUT, *CALIBRATE, "--calibration", method)
    assert [report["reference_accuracy"], report["accuracy"]] == accuracies[::2]
    assert report["agreement"] == (scores[0].argmax(1) == scores[2].argmax(1)).mean()
    assert report["outputs"][0]["snr_db"] == pytest.approx(snr(scores[2], scores[0]), abs=0.01)


def test_weights_are_per_channel_and_activations_per_tensor(tmp_path):
    tenon("convert", MODEL, *CALIBRATE, "-o", tmp_path / "int8.onnx")
    graph = onnx.load(tmp_path / "int8.onnx").graph
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    makers = {each.output[0]: each for each in graph.node}
    for layer in (each for each in graph.node if each.op_type in ("Conv", "Gemm")):
        x, w, bias = ([constants.get(i) for i in makers[name].input] for name in layer.input)
        assert (x[1].shape, x[2].dtype) == ((), np.int8)
        assert (w[0].dtype, w[1].shape, bias[0].dtype) == (np.int8, w[0].shape[:1], np.int32)
        assert (np.abs(w[0].reshape(len(w[0]), -1)).max(1) >= 125).all()
        np.testing.assert_array_equal(bias[1], x[1] * w[1])


def test_a_partitioned_package_has_both_pipes(tmp_path):
    path = tmp_path / "m.tenon"
    tenon("package", MODEL, *METIS, *CALIBRATE, "-o", path)
    feeds = {"image": held_out()[0]["image"][3:4]}
    want = run_ort(MODEL, feeds)["probabilities"]
    exact, rounded = (
        run_tenon(path, feeds, "--pipe", p)["probabilities"] for p in ("float", "int8")
    )
    assert snr(exact, want) > 100 and not np.array_equal(rounded, exact) and snr(rounded, want) > 25
    assert "simulat" in tenon("run", path, "--pipe", "int8").stderr
    report = tenon_json("compare", path, "-i", HELD_OUT)
    assert report["simulated"] == "metis" and report["agreement"] > 0.98


def test_split_writes_both_cores_and_the_boundary_scales(tmp_path):
    tenon("split", MODEL, *METIS, *CALIBRATE, "--calibration", "minmax", "-o", tmp_path)
    assert "QuantizeLinear" not in operators(tmp_path / "core.onnx")
    images = np.load(DIGITS / "calibration.npz")["image"]
    core = next(
        p
        for p in json.loads((tmp_path / "manifest.json").read_text())["parts"]
        if p["name"] == "core"
    )
    assert core["inputs"][0]["scale"] == pytest.approx(images.max() / 255)
    assert core["inputs"][0]["zero_point"] == -128


def test_a_missing_pipe_is_explained(tmp_path):
    assert "--calibrate" in tenon("run", MODEL, "--pipe", "int8", ok=2).stderr
    tenon("package", MODEL, *CALIBRATE, "-o", tmp_path / "m.tenon")
    assert "only int8" in tenon("run", tmp_path / "m.tenon", "--pipe", "float", ok=2).stderr


@pytest.fixture
def fragile(tmp_path):
    """Three layers. Nothing but a small ripple on a large constant passes through `lifted`."""
    g = Graph()
    y = g.Tanh(g.MatMul(g.input(("batch", 1), 16), g.weights(16, 16), name="first"))
    y = g.MatMul(g.Add(y, np.float32(32), name="lifted"), np.eye(16, dtype=np.float32))
    y = g.MatMul(g.Sub(y, np.float32(32)), g.weights(16, 16), name="last")
    np.savez(tmp_path / "data.npz", input0=np.sign(randn(50, 16)))
    return save(g.model(y), tmp_path / "m.onnx"), "-i", tmp_path / "data.npz"


def test_compare_finds_the_layer_to_keep_in_float(fragile):
    before = tenon_json("compare", *fragile)
    assert before["worst_layers"][0]["node"] == "lifted"
    after = tenon_json("compare", *fragile, "--keep-float", "lifted")
    assert after["outputs"][0]["snr_db"] > before["outputs"][0]["snr_db"] + 10
    assert "no node" in tenon("compare", *fragile, "--keep-float", "lfted", ok=2).stderr


def test_thresholds_make_compare_a_gate(fragile):
    assert "below --min-snr" in tenon("compare", *fragile, "--min-snr", 33, ok=1).stdout
    assert "below --min-agreement" in tenon("compare", *fragile, "--min-agreement", 1, ok=1).stdout
    tenon("compare", *fragile, "--min-snr", 33, "--keep-float", "lifted")


def test_a_sample_with_nan_is_refused(fragile, tmp_path):
    samples = randn(5, 16)
    samples[3, 2] = np.nan
    np.savez(tmp_path / "bad.npz", input0=samples)
    done = tenon(
        "package", fragile[0], "--calibrate", tmp_path / "bad.npz", "-o", tmp_path / "p", ok=2
    )
    assert "sample 4" in done.stderr and "NaN" in done.stderr


def test_a_refused_sample_in_a_folder_is_named(fragile, tmp_path):
    (tmp_path / "set").mkdir()
    for name, value in (("a", 1), ("b", np.inf), ("c", 2)):
        np.save(tmp_path / "set" / name, np.full((1, 16), value, np.float32))
    done = tenon("compare", *fragile, "--calibrate", tmp_path / "set", ok=2)
    assert "sample 2" in done.stderr and "b.npy" in done.stderr


def test_quantizing_again_for_an_accelerator_is_pointed_out(tmp_path):
    calibrate = ("--calibrate", DIGITS / "calibration.npz")
    on_metis = ("--target", "metis", "--dim", "batch=1", *calibrate, "-o", tmp_path / "p")
    tenon("convert", DIGITS / "model.onnx", *calibrate, "-o", tmp_path / "int8.onnx")
    for command in ("convert", "package"):
        assert "quantized already" not in tenon(command, DIGITS / "model.onnx", *on_metis).stderr
        assert "quantized already" in tenon(command, tmp_path / "int8.onnx", *on_metis).stderr


def test_calibrating_on_zeros_is_pointed_out(fragile, tmp_path):
    np.save(tmp_path / "zeros.npy", np.zeros((3, 16), np.float32))
    assert "every sample" not in tenon("compare", *fragile).stderr
    done = tenon("compare", *fragile, "--calibrate", tmp_path / "zeros.npy")
    assert "0 in every sample, first at input 'input0'" in done.stderr


@pytest.fixture
def with_host_work(tmp_path):
    """A convolution between nodes that metis leaves to the host; the last magnifies any noise."""
    g = Graph()
    y = g.Conv(g.Sin(g.input(1, 4, 8, 8)), g.weights(8, 4, 3, 3), name="conv")
    y = g.Sin(g.Mul(g.Sin(y), np.float32(20)))
    np.savez(tmp_path / "data.npz", **g.feeds)
    return save(g.model(y), tmp_path / "m.onnx"), tmp_path / "data.npz", g.feeds


def test_converting_for_an_accelerator_writes_its_int8_pipe(with_host_work, tmp_path):
    model, data, feeds = with_host_work
    flags = ["--target", "metis", "--calibrate", data]
    tenon("convert", model, *flags, "-o", tmp_path / "int8.onnx")
    assert operators(tmp_path / "int8.onnx").count("QuantizeLinear") == 2
    (got,), (want,) = (
        run_ort(tmp_path / "int8.onnx", feeds).values(),
        run_tenon(model, feeds, package=flags).values(),
    )
    assert snr(got, want) > 80


@pytest.mark.parametrize("target", ["cpu", "metis"])
def test_only_int8_layers_are_blamed(with_host_work, target):
    model, data, _ = with_host_work
    report = tenon_json("compare", model, "-i", data, "--calibrate", data, "--target", target)
    blamed = {layer["op"] for layer in report["worst_layers"]}
    assert blamed == ({"Sin"} if target == "cpu" else {"Sin", "Conv"})


def test_a_target_without_quantizelinear_gets_no_qdq_file(tmp_path):
    flags = ("--target", "coelanox", "--dim", "batch=1", *CALIBRATE, "-o", tmp_path / "int8.onnx")
    assert "QuantizeLinear" in tenon("convert", MODEL, *flags, ok=1).stderr
    assert not (tmp_path / "int8.onnx").exists()


def test_verify_reports_the_loss_as_numbers(fragile, tmp_path):
    model, _, data = fragile
    report = tenon_json(
        "convert", model, "--calibrate", data, "--verify", "-o", tmp_path / "q.onnx"
    )
    (got,), (want,) = (
        run_ort(path, np.load(data)).values() for path in (tmp_path / "q.onnx", model)
    )
    assert report["outputs"][0]["snr_db"] == pytest.approx(snr(got, want), abs=0.1)


def test_two_models_take_no_options_for_pipes(fragile):
    assert "two pipes" in tenon("compare", fragile[0], *fragile, "--target", "metis", ok=2).stderr


def test_a_large_bias_on_tiny_weights_does_not_overflow(tmp_path):
    g = Graph()
    w = randn(4, 4, 1, 1)
    w[0] *= 1e-12
    w[1] = 0
    y = g.Conv(g.input(1, 4, 6, 6), w, np.array([3, -2, 1, 0], np.float32))
    np.savez(tmp_path / "data.npz", **g.feeds)
    got = run_tenon(g.model(y), g.feeds, package=["--calibrate", tmp_path / "data.npz"])
    assert snr(got[y], run_ort(g.model(y), g.feeds)[y]) > 35


def test_embeddings_shrink_too(tmp_path):
    g = Graph()
    ids = g.input(value=np.arange(0, 2000, 50).reshape(1, -1))
    y = g.MatMul(g.Gather(g.weights(2000, 128), ids), g.weights(128, 64))
    np.savez(tmp_path / "data.npz", **g.feeds)
    source, path = save(g.model(y), tmp_path / "m.onnx"), tmp_path / "m.tenon"
    tenon("package", source, "--calibrate", tmp_path / "data.npz", "-o", path)
    assert path.stat().st_size < 0.3 * source.stat().st_size
    assert snr(run_tenon(path, g.feeds)[y], run_ort(source, g.feeds)[y]) > 30


def test_layers_without_names_can_be_found_and_kept(tmp_path):
    traced = trace(tmp_path / "cnn.json", cnn(), normal(2, 16, 16, 3))
    np.savez(tmp_path / "data.npz", **traced.feeds)
    data = tmp_path / "data.npz"
    command = ("compare", traced.path, "--target", "metis", "-i", data, "--calibrate", data)
    layers = {x["name"]: x for x in tenon_json(*command)["tensors"] if x["op"] == "Convolution"}
    name = next(name for name, layer in layers.items() if layer["added_noise"] > 0)
    kept = {x["name"]: x for x in tenon_json(*command, "--keep-float", name)["tensors"]}
    assert len(layers) >= 2 and kept[name]["max_error"] < layers[name]["max_error"]

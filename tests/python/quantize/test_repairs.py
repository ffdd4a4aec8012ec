"""Quantizing measures its result, repairs it, and refuses what it cannot repair."""

import json

import numpy as np
import onnx
import pytest

from support import randn, run_ort, save, tenon
from target_support import Net, assert_same_results

CHANNELS = 16
SPREAD = np.geomspace(1, 300, CHANNELS).astype(np.float32)


def uneven(activation):
    """The channels of the middle tensor differ widely, and the next layer evens them out."""
    net = Net(x=[1, 4, 8, 8])
    first = randn(CHANNELS, 4, 1, 1) * SPREAD[:, None, None, None]
    y = net.op("Conv", "x", first, randn(CHANNELS))
    y = net.op("Relu", y) if activation == "Relu" else net.op("Mul", y, net.op("Sigmoid", y))
    second = randn(CHANNELS, 1, 3, 3) / SPREAD[:, None, None, None]
    y = net.op("Conv", y, second, randn(CHANNELS), group=CHANNELS, pads=[1] * 4)
    return net.model(net.conv(net.op("Relu", y), CHANNELS, 4))


def lifted(count):
    """`count` layers of four see only a ripple on a large constant."""
    net, y = Net(x=[1, 4, 8, 8]), "x"
    for index in range(4):
        lift = np.float32(500 * (index < count))
        y = net.op("Conv", net.op("Add", y, lift), np.eye(4, dtype=np.float32)[..., None, None])
        y = net.op("Sub", y, lift)
    return net.model(y)


@pytest.fixture
def quantize(tmp_path):
    def run(model, *flags, command="convert", output="int8.onnx", ok=0):
        shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
        np.savez(tmp_path / "data.npz", x=randn(40, *shape[1:]))
        files = ("--calibrate", tmp_path / "data.npz", "-o", tmp_path / output)
        done = tenon(command, save(model, tmp_path / "m.onnx"), *files, *flags, "--json", ok=ok)
        if ok or command != "convert":
            return done
        feeds = {"x": randn(*shape, seed=9)}
        (got,), (want,) = (run_ort(each, feeds).values() for each in (tmp_path / output, model))
        decibels = 10 * np.log10((want**2).sum() / ((got - want) ** 2).sum())
        return json.loads(done.stdout)["int8"], decibels

    return run


@pytest.mark.parametrize("activation", ["Relu", "SiLU"])
def test_uneven_channels_keep_all_their_bits(activation, quantize, tmp_path):
    figures, decibels = quantize(uneven(activation))
    assert figures["balanced_tensors"] > 0 and figures["spared_tensors"] == 0
    assert decibels > 28 and figures["snr_db"] == pytest.approx(decibels, abs=4)
    assert figures["held_out"] and figures["samples"] == 10
    recorded = {each.key: each.value for each in onnx.load(tmp_path / "int8.onnx").metadata_props}
    assert f"{figures['snr_db']:.1f} dB" in recorded["tenon.int8"]


def test_outlier_channels_of_a_transformer_move_into_the_weights(quantize):
    net = Net(x=[1, 12, CHANNELS])
    gains = np.where(np.arange(CHANNELS) == 3, 80, 1).astype(np.float32)
    y = net.op("LayerNormalization", "x", gains, np.zeros(CHANNELS, np.float32))
    figures, decibels = quantize(net.model(net.op("MatMul", y, randn(16, 8) / gains[:, None])))
    assert figures["balanced_tensors"] == 1 and figures["spared_tensors"] == 0 and decibels > 30


def test_weights_are_rounded_for_the_inputs_that_they_meet(quantize):
    """Rounded to the nearest, all the small weights would become 0."""
    net = Net(x=[1, 1])
    alike = net.op("Concat", *["x"] * 64, axis=1)
    weights = np.full((64, 4), 0.003, np.float32)
    weights[0] = 1
    assert quantize(net.model(net.op("MatMul", alike, weights)))[1] > 30


def test_the_fewest_tensors_are_spared(quantize):
    figures, decibels = quantize(lifted(1))
    assert figures["spared_tensors"] == 1 and decibels > 25


@pytest.mark.parametrize("command", ["convert", "package"])
def test_a_model_beyond_repair_is_refused(command, quantize, tmp_path):
    message = quantize(lifted(4), command=command, ok=1).stderr
    assert "Add_" in message and "--min-snr" in message
    assert not (tmp_path / "int8.onnx").exists()
    quantize(lifted(4), "--min-snr=-40", command=command)
    assert (tmp_path / "int8.onnx").exists()


def test_a_chip_spares_nothing(quantize):
    quantize(lifted(1), "--target", "metis", ok=1)


def test_the_best_of_the_vendors_schemes_is_named(quantize):
    figures, decibels = quantize(uneven("SiLU"), "--target", "metis")
    assert figures["scheme"] == "hybrid_per_tensor_per_channel" and len(figures["schemes"]) == 3
    flags = ("--target", "metis", "--calibration", "minmax", "--min-snr", 0)
    assert decibels > quantize(uneven("SiLU"), *flags)[1] + 10


def test_the_float_core_is_balanced_exactly(quantize, tmp_path):
    model, feeds = uneven("Relu"), {"x": randn(1, 4, 8, 8)}
    quantize(model, "--target", "metis", command="split", output="parts")
    core = onnx.load(tmp_path / "parts/core.onnx")
    assert_same_results(run_ort(core, feeds), run_ort(model, feeds))
    weights = {each.name: each for each in core.graph.initializer}[core.graph.node[0].input[1]]
    sizes = np.linalg.norm(onnx.numpy_helper.to_array(weights).reshape(CHANNELS, -1), axis=1)
    assert sizes.max() / sizes.min() < 30

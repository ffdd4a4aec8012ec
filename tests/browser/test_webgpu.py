"""Converted models on ONNX Runtime Web's WebGPU provider: where nodes run, and what they give."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from webgpu import run_in_browser

from detector import detector
from mlx_support import cnn, integers, normal, trace, transformer
from random_graphs import random_model
from support import DIGITS, make_model, node, randn, run_ort, save, tenon, tenon_json
from target_support import Net, assert_same_results, feeds_for


@dataclass
class Source:
    path: Path
    feeds: dict
    expected: dict


def from_onnx(folder, model, feeds=None):
    feeds = feeds or feeds_for(model, batch=2)
    return Source(save(model, folder / "source.onnx"), feeds, run_ort(model, feeds))


def from_mlx(folder, function, x):
    traced = trace(folder / "source.json", function, x)
    return Source(traced.path, traced.feeds, traced.expected)


def rewritten_operators():
    """Most of these are not in the published table as they stand."""
    net = Net(x=[1, 4, 8, 8])
    y = net.op("MaxPool", net.conv("x", 4, 4, 3), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    y = net.op(
        "Mean", net.op("Selu", y), net.op("PRelu", y, net.weight(4, 1, 1)), net.op("Softplus", y)
    )
    y = net.op("SpaceToDepth", net.op("Max", y, net.op("Softsign", y)), blocksize=2)
    inside = net.op("And", net.op("Greater", y, 0.0), net.op("Less", y, 0.5))
    y = net.op("Where", inside, net.op("LogSoftmax", y, axis=1), y)
    return net.model(y)


def falling_back():
    net = Net(x=[1, 4, 8, 8])
    return net.model(net.conv(net.op("Round", net.op("Relu", "x")), 4, 4, 3))


def recurrence():
    net = Net(x=[3, 2, 5])
    return net.model(
        net.op(
            "LSTM",
            "x",
            net.weight(2, 16, 5),
            net.weight(2, 16, 4),
            hidden_size=4,
            direction="bidirectional",
        )
    )


def lookup(folder):
    """int64 indices, from outside and from arithmetic that int32 can do, and a size as a float."""
    nodes = [
        node("Gather", "table ids", "rows"),
        node("Greater", "rows zero", "positive"),
        node("Cast", "positive", "bits", to=TensorProto.INT64),
        node("Add", "bits one", "shifted"),
        node("Gather", "table shifted", "picked"),
        node("Shape", "ids", "length"),
        node("Cast", "length", "count", to=TensorProto.FLOAT),
        node("Sqrt", "count", "root"),
        node("Div", "picked root", "y"),
    ]
    constants = {"table": randn(5, 4), "zero": np.float32(0), "one": np.int64(1)}
    model = make_model(nodes, {"ids": ("int64", ["length"])}, ["y"], constants)
    return from_onnx(folder, model, {"ids": np.array([4, 0, 2])})


def random_source(folder, seed):
    model, (feeds, *_) = random_model(seed)
    return from_onnx(folder, model, feeds)


SOURCES = {
    "digits": lambda folder: from_onnx(folder, onnx.load(DIGITS / "model.onnx")),
    "detector": lambda folder: from_onnx(folder, detector(with_attention=True)),
    "rewritten": lambda folder: from_onnx(folder, rewritten_operators()),
    "fallback": lambda folder: from_onnx(folder, falling_back()),
    "recurrence": lambda folder: from_onnx(folder, recurrence()),
    "lookup": lookup,
    "random_images": lambda folder: random_source(folder, 2),
    "random_tokens": lambda folder: random_source(folder, 3),
    "mlx_cnn": lambda folder: from_mlx(folder, cnn(), normal(2, 16, 16, 3)),
    "mlx_transformer": lambda folder: from_mlx(folder, transformer(), integers(0, 20, 2, 6)),
}
# The JavaScript kernels are tried where tenon works around their faults.
JOBS = [(name, "native") for name in SOURCES] + [
    ("rewritten", "javascript"),
    ("mlx_cnn", "javascript"),
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """For each job: the source, the converted model's path, and what the browser made of it."""
    folder = tmp_path_factory.mktemp("webgpu")
    sources = {name: make(tmp_path_factory.mktemp(name)) for name, make in SOURCES.items()}
    for name, source in sources.items():
        tenon("convert", source.path, "--target", "webgpu", "-o", folder / f"{name}.onnx")
    results = run_in_browser(
        folder, [(f"{name}.onnx", kernels, sources[name].feeds) for name, kernels in JOBS]
    )
    return {
        job: (sources[job[0]], folder / f"{job[0]}.onnx", result)
        for job, result in zip(JOBS, results, strict=True)
    }


@pytest.mark.parametrize("job", JOBS, ids="-".join)
def test_nodes_are_where_tenon_says_and_results_match(job, runs):
    source, converted, result = runs[job]
    assert result.get("error") is None
    report = tenon_json("check", converted, "--target", "webgpu", "--as-written")
    promised = {each["name"] for each in report["nodes"] if each["placement"] == "accelerator"}
    assert report["accelerated_compute"] > 0.9
    assert promised.isdisjoint(result["on_cpu"]) and result["on_cpu"] != ["*"]
    assert_same_results(result["outputs"], source.expected, rtol=1e-3)


def test_log_shows_a_node_that_falls_back(runs):
    _, _, result = runs["fallback", "native"]
    assert [name.split("_")[0] for name in result["on_cpu"]] == ["Round"]

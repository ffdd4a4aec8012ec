"""What the tests of targets share: building networks, and running what convert and split write."""

import json
import textwrap
from pathlib import Path

import numpy as np
import onnx

from support import assert_close, make_model, node, randn, run_ort, save, tenon, tenon_json

PARTS = ("preamble", "core", "postamble")


class Net:
    """Builds a model whose nodes are named for their section and operator: "head/Conv_7"."""

    def __init__(self, **inputs):
        self.inputs, self.nodes, self.weights, self.section = inputs, [], {}, ""

    def constant(self, value):
        value = np.asarray(value)
        name = f"w{len(self.weights)}"
        self.weights[name] = value.astype(np.float32) if value.dtype == np.float64 else value
        return name

    def weight(self, *shape):
        fan_in = np.prod(shape[1:]) if len(shape) > 2 else shape[0]
        return self.constant(randn(*shape, seed=len(self.weights)) / np.sqrt(fan_in))

    def op(self, kind, *inputs, outputs=1, **attributes):
        """An input that is no name is a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = f"{self.section}{kind}_{len(self.nodes)}"
        made = [f"{name}:{index}" for index in range(outputs)]
        self.nodes.append(node(kind, names, made, name=name, **attributes))
        return made[0] if outputs == 1 else made

    def conv(self, x, before, after, kernel=1, stride=1, group=1, axes=2):
        weights = self.weight(after, before // group, *[kernel] * axes)
        geometry = {"pads": [kernel // 2] * 2 * axes, "strides": [stride] * axes}
        return self.op("Conv", x, weights, self.weight(after), group=group, **geometry)

    def model(self, *outputs, opset=17):
        inputs = {name: ("float32", shape) for name, shape in self.inputs.items()}
        return make_model(self.nodes, inputs, outputs, self.weights, opset=opset)


def feeds_for(model, **sizes):
    """Random floats for each input."""
    return {
        each.name: randn(
            *(dim.dim_value or sizes[dim.dim_param] for dim in each.type.tensor_type.shape.dim),
            seed=seed,
        )
        for seed, each in enumerate(model.graph.input)
    }


def write_target(folder, text, name="chip.yaml"):
    path = Path(folder, name)
    path.write_text("tenon_target: 1\n" + textwrap.dedent(text))
    return path


def check(model, folder, target, *flags, ok=None):
    """Unless `ok` says otherwise, it must fit, or fail only because all of it runs on the host."""
    path = save(model, folder / "source.onnx")
    report = tenon_json("check", path, "--target", target, *flags, ok=(0, 1) if ok is None else ok)
    if ok is None and not report["passed"]:
        assert {each["placement"] for each in report["nodes"]} == {"host"}
        assert not report["model_problems"]
    return report


def assert_same_results(got, want, rtol=1e-4):
    """Rounding errors follow the largest values of a tensor, not each value."""
    for name, values in want.items():
        scale = np.abs(values[np.isfinite(values)].astype(float)).max(initial=1)
        assert_close(got[name], values, rtol, rtol * scale, label=name)


def load_valid(path):
    onnx.checker.check_model(path, full_check=True)
    return onnx.load(path)


def convert(model, folder, *flags, feeds=None, rtol=1e-4):
    """Gives the converted model, once it has proved valid and equal in ONNX Runtime."""
    path = folder / "converted.onnx"
    tenon("convert", save(model, folder / "source.onnx"), "-o", path, *flags)
    converted = load_valid(path)
    feeds = feeds or feeds_for(model)
    got, want = run_ort(path, feeds), run_ort(model, feeds)
    assert list(got) == list(want)
    assert_same_results(got, want, rtol)
    return converted


def split(model, folder, target="metis", *flags, feeds=None, rtol=1e-4):
    """Gives the parts by name, once they have proved valid, equal when chained, and legal."""
    out = folder / "parts"
    tenon("split", save(model, folder / "source.onnx"), "--target", target, "-o", out, *flags)
    manifest = json.loads((out / "manifest.json").read_text())
    assert sorted(each["file"] for each in manifest["parts"]) == sorted(
        path.name for path in out.glob("*.onnx")
    )
    tensors = dict(feeds or feeds_for(model))
    want, parts = run_ort(model, tensors), {}
    for part in manifest["parts"]:
        parts[part["name"]] = load_valid(out / part["file"])
        tensors |= run_ort(out / part["file"], tensors)
    assert_same_results(tensors, want, rtol)
    for core in out.glob("core*.onnx"):
        tenon("check", core, "--target", target, "--as-written", "--strict")
    return parts

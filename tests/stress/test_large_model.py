"""A 5 GB model: one weight above 4 GB, and one behind it that folding must transpose.

It needs 6 GB of disk, so run it by name: pytest tests/stress/test_large_model.py
"""

import resource
import subprocess

import numpy as np
import pytest
from onnx import TensorProto

from support import TENON, assert_close, make_model, node, randn, run_tenon, save, tenon

SHAPES = {"table": (1_100_000, 1024), "w": (140_000, 1024)}
ROWS = np.int64([0, 1_048_576, 1_099_999])
HEAP = 10**9


@pytest.fixture
def large(tmp_path):
    """The model and its answer. Its weights are zeros, which take no disk, but for a few rows."""
    nodes = [
        node("Gather", "table rows", "e"),
        node("Transpose", "w", "t"),
        node("MatMul", "e t", "y"),
    ]
    model = make_model(nodes, {"rows": ROWS}, {"y": ("float32", [3, SHAPES["w"][0]])})
    arrays = {}
    for name, shape in SHAPES.items():
        arrays[name] = np.memmap(tmp_path / name, np.float32, "w+", shape=shape)
        weight = model.graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=shape)
        weight.data_location = TensorProto.EXTERNAL
        weight.external_data.add(key="location", value=name)
    used = [0, 70_000, 139_999]
    arrays["table"][ROWS] = randn(3, 1024)
    arrays["w"][used] = randn(3, 1024, seed=1) / 32
    answer = np.zeros((3, SHAPES["w"][0]), np.float32)
    answer[:, used] = arrays["table"][ROWS] @ arrays["w"][used].T
    yield save(model, tmp_path / "model.onnx"), answer
    for path in tmp_path.iterdir():
        path.unlink()


def with_little_heap(*args):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (HEAP, HEAP))

    subprocess.run([TENON, *args], preexec_fn=limit, check=True)


@pytest.mark.parametrize("flags", [[], ["--compress"]])
def test_packages_verifies_and_runs(large, flags, tmp_path):
    model, answer = large
    package = tmp_path / "model.tenon"
    with_little_heap("package", model, "-o", package, *flags)
    assert (package.stat().st_size > 5e9) == (not flags)
    tenon("verify", package)
    assert_close(run_tenon(package, {"rows": ROWS})["y"], answer)


def test_converts_with_external_data_unasked(large, tmp_path):
    model, answer = large
    with_little_heap("convert", model, "-o", tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").stat().st_size > 5e9
    assert_close(run_tenon(tmp_path / "out.onnx", {"rows": ROWS})["y"], answer)

"""An export gives MLX's answers, or is refused with its cause."""

import collections

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest

import tenon
from mlx_support import normal, to_numpy
from support import assert_close, run_ort
from tenon import mlx as exporter


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = mx.zeros(2)

    def __call__(self, x):
        self.total = self.total + x.sum(0)
        return x + self.total


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (Counter(), "keeps state in .*total"),
        (lambda x: x + mx.random.normal(x.shape), "without a key"),
        (nn.Dropout(0.5), "call eval"),
    ],
    ids=["state", "random", "dropout"],
)
def test_what_a_trace_cannot_see_is_refused(tmp_path, function, cause):
    with pytest.raises(NotImplementedError, match=cause):
        exporter.export_onnx(tmp_path / "m.onnx", function, normal(5, 2))
    assert not list(tmp_path.iterdir())


def test_a_refused_export_leaves_the_state_as_it_was(tmp_path):
    counter = Counter()
    with pytest.raises(NotImplementedError):
        exporter.export_onnx(tmp_path / "m.onnx", counter, normal(5, 2))
    assert counter.total.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("function", "refused"),
    [
        (lambda x: -x if len(x) == 1 else x.exp(), 1),
        (lambda x: -x if len(x) > 2 else x.exp(), 2),
        (lambda x: -x if len(x) > 100 else x.exp(), 101),
    ],
)
def test_a_model_refuses_the_sizes_at_which_its_trace_does_not_hold(tmp_path, function, refused):
    with pytest.warns(tenon.TenonWarning, match="refuses batch outside"):
        path = exporter.export_onnx(
            tmp_path / "m.onnx", function, normal(5, 2), dynamic_axes={0: [0]}
        )
    x, other = normal(9, 2), {"A": to_numpy(normal(refused, 2))}
    session = tenon.InferenceSession(path)
    assert_close(session.run(None, {"A": to_numpy(x)})[0], to_numpy(function(x)))
    with pytest.raises(tenon.InvalidInputError):
        session.run(None, other)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run_ort(path, other)


@pytest.mark.parametrize("function", [lambda x: x[-512:].sum(0), lambda x: x[:512]])
def test_a_window_longer_than_the_example_is_found(tmp_path, function):
    path = exporter.export_onnx(tmp_path / "m.onnx", function, normal(5, 2), dynamic_axes={0: [0]})
    for x in (normal(3, 2), normal(600, 2)):
        assert_close(list(run_ort(path, {"A": to_numpy(x)}).values()), [to_numpy(function(x))])


def test_names_and_trees(tmp_path):
    pair = collections.namedtuple("Pair", "sum product")

    def function(both, extra):
        return pair(both["a"] + both["b"], extra[0] * extra[1])

    a, b = normal(2, 3), normal(2, 3) + 1
    names = {"input_names": list("abcd"), "output_names": ["sum", "product"]}
    path = exporter.export_onnx(tmp_path / "m.onnx", function, {"a": a, "b": b}, (a, b), **names)
    got = run_ort(path, dict(zip("abcd", map(to_numpy, (a, b, b, b)), strict=True)))
    assert_close(got, {"sum": to_numpy(a + b), "product": to_numpy(b * b)})


def test_a_reshape_may_leave_a_size_open(tmp_path):
    def function(x):
        return x.reshape(-1, 4) * 2

    path = exporter.export_onnx(tmp_path / "m.onnx", function, normal(3, 8), dynamic_axes={0: [0]})
    x = normal(7, 8)
    assert_close(list(run_ort(path, {"A": to_numpy(x)}).values()), [to_numpy(function(x))])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: list(mx.divmod(x, 3)),
        lambda x: [x // -4],
        lambda x: [~x],
        lambda x: [(x / 7).astype(mx.bfloat16).astype(mx.float32)],
    ],
    ids=["divmod", "floor", "invert", "bfloat16"],
)
def test_rounding_is_that_of_mlx(tmp_path, function):
    x = mx.arange(-9, 9)
    path = exporter.export_onnx(tmp_path / "m.onnx", function, x, verify=False)
    for got, want in zip(run_ort(path, {"A": to_numpy(x)}).values(), function(x), strict=True):
        np.testing.assert_array_equal(got, to_numpy(want))

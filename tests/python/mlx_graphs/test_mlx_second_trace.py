"""Two traces at different sizes make one model with dynamic dimensions, or a clear refusal."""

import re

import mlx.core as mx
import mlx.nn as nn
import pytest

from mlx_support import assign, cnn, convert, each, integers, normal, trace, trained, transformer
from support import operators, run_ort, run_tenon, tenon


def merge_and_run(folder, function, make, traced, tried, **settings):
    """`make` gives the argument for some sizes."""
    first, second = (
        trace(folder / f"{i}.json", function, make(*sizes), **settings).path
        for i, sizes in enumerate(traced)
    )
    model = convert(first, "--second-trace", second)
    for sizes in tried:
        fresh = trace(folder / "fresh.json", function, make(*sizes))
        names = dict(zip([y.name for y in model.graph.output], fresh.expected, strict=True))
        for results in (
            run_ort(model, fresh.feeds),
            run_tenon(first, fresh.feeds, "--second-trace", second),
        ):
            fresh.check({names[name]: value for name, value in results.items()})
    return model


def dims(port):
    return [d.dim_param or d.dim_value for d in port.type.tensor_type.shape.dim]


def tokens(*shape):
    return integers(0, 20, *shape)


@pytest.mark.parametrize("traced", [[[2], [3]], [[1], [2]]], ids=str)
def test_a_cnn_at_other_batches(tmp_path, traced):
    model = merge_and_run(tmp_path, cnn(), lambda n: normal(n, 16, 16, 3), traced, [[1], [7]])
    assert (dims(model.graph.input[0]), dims(model.graph.output[0])) == (
        ["batch", 16, 16, 3],
        ["batch", 5],
    )
    assert "Shape" not in operators(model)


def test_a_transformer_at_other_batches(tmp_path):
    model = merge_and_run(tmp_path, transformer(), lambda n: tokens(n, 6), [[2], [3]], [[1], [7]])
    assert "Shape" not in operators(model)


@pytest.mark.parametrize(
    "traced", [[(2, 5), (3, 9)], [(2, 4), (3, 6)], [(3, 5), (2, 4)], [(1, 3), (2, 8)]], ids=str
)
def test_a_transformer_at_other_lengths(tmp_path, traced):
    model = merge_and_run(tmp_path, transformer(), tokens, traced, [(1, 1), (7, 12)])
    assert dims(model.graph.output[0]) == ["batch", "sequence", 20]


def test_a_convolutional_network_at_other_image_sizes(tmp_path):
    layers = [nn.Conv2d(3, 4, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(2), nn.Upsample(2)]
    model = trained(nn.Sequential(*layers, nn.GroupNorm(2, 4), lambda x: x.mean((1, 2))))
    sizes = [(2, 16, 20, 3), (3, 26, 36, 3)]
    merge_and_run(tmp_path, model, normal, sizes, [(1, 9, 31, 3)])


def test_sizes_in_arguments(tmp_path):
    table, experts = normal(40, 4), normal(3, 4, 5)
    function = each(
        lambda x: x[:, -1],
        lambda x: x[:, 1:] - x[:, :-1],
        lambda x: x[::-1, ::-1],
        lambda x: x[:, ::2],
        lambda x: x + table[: x.shape[1]],
        lambda x: mx.arange(x.shape[1] + 1) * 2,
        lambda x: mx.concatenate([mx.ones((x.shape[0], 1, 4)), x], 1),
        lambda x: x.reshape(x.shape[0] * x.shape[1], 2, 2).mean(0),
        lambda x: mx.tril(x @ x.swapaxes(1, 2)),
        lambda x: mx.roll(x, 1, 1),
        lambda x: mx.cummax(x, 1, inclusive=False),
        lambda x: mx.sort(x, 1),
        lambda x: mx.var(x, 1),
        lambda x: mx.repeat(x, 2, 0),
        lambda x: mx.pad(x, 1, mode="edge"),
        lambda x: assign(x, (slice(None), 0), 1.0),
        lambda x: mx.take_along_axis(x, x.argmax(1, keepdims=True), 1),
        lambda x: mx.gather_mm(x[..., None, :], experts, rhs_indices=x[..., :3].argmax(-1)),
        lambda x: mx.random.uniform(shape=x.shape[:2], key=mx.random.key(1)),
    )
    merge_and_run(tmp_path, function, normal, [(2, 5, 4), (4, 12, 4)], [(1, 2, 4), (7, 19, 4)])


@pytest.mark.parametrize("traced", [[(8, 2), (5, 2)], [(5, 2), (8, 2)]], ids=str)
def test_a_slice_that_one_trace_leaves_out(tmp_path, traced):
    table = normal(8, 2)
    merge_and_run(tmp_path, lambda x: x + table[: len(x)], normal, traced, [(1, 2), (7, 2)])


def test_shapeless_traces(tmp_path):
    w = normal(1, 4, 5)

    def function(x):
        return (x @ w + w[0, 0]).mean(1)

    merge_and_run(tmp_path, function, normal, [(2, 3, 4), (3, 7, 4)], [(1, 9, 4)], shapeless=True)


@pytest.mark.parametrize("flags", [("--dim", "batch=4", "--dim", "sequence=7"), ("--shape", "4x7")])
def test_the_dimensions_can_be_fixed_again(tmp_path, flags):
    function = transformer()
    first = trace(tmp_path / "a.json", function, tokens(2, 5))
    second = trace(tmp_path / "b.json", function, tokens(3, 9))
    model = convert(first.path, "--second-trace", second.path, *flags)
    assert dims(model.graph.output[0]) == [4, 7, 20]
    fresh = trace(tmp_path / "c.json", function, tokens(4, 7))
    fresh.check(run_ort(model, fresh.feeds))


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (mx.exp, mx.sin, "comes from Exp, and in the second from Sin"),
        (lambda x: x * 2, lambda x: x * 3, "constant '.*' changes"),
        (lambda x: x * normal(4), lambda x: x * normal(4, seed=1), "constant '.*' changes"),
        (lambda x: x / x.shape[0], None, "constant '.*' changes"),
        (lambda x: x.sum(0), lambda x: x.sum(1), "argument 'axes' changes"),
        (lambda x: sum([x] * x.shape[0], x), None, "Loops over a varying size"),
        (lambda x: x[: x.shape[0] // 2], None, "holds 2 and then 5, which follows from no size"),
        (mx.exp, lambda x: [mx.exp(x), x], "number of inputs or outputs"),
    ],
)
def test_any_other_difference_is_refused(tmp_path, first, second, cause):
    a = trace(tmp_path / "a.json", first, normal(5, 4))
    b = trace(tmp_path / "b.json", second or first, normal(11, 4))
    done = tenon("convert", a.path, "--second-trace", b.path, "-o", tmp_path / "m.onnx", ok=1)
    assert re.search(cause, done.stderr), done.stderr


def test_one_trace_keeps_its_sizes(tmp_path):
    path = trace(tmp_path / "a.json", lambda x: x.mean(0), normal(2, 4)).path
    output = tmp_path / "m.onnx"
    assert "not allow" in tenon("convert", path, "--shape", "3x4", "-o", output, ok=2).stderr
    assert (
        "another size" in tenon("convert", path, "--second-trace", path, "-o", output, ok=2).stderr
    )


def test_the_user_is_told_what_two_traces_cannot_show(tmp_path):
    first, second = (trace(tmp_path / f"{n}.json", mx.exp, normal(n, 4)).path for n in (2, 3))
    done = tenon("convert", first, "--second-trace", second, "-o", tmp_path / "model.onnx")
    assert "third size" in done.stderr

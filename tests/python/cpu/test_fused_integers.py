"""Integers, booleans, casts and searches on their vector kernels, against NumPy."""

import numpy as np
import pytest
from onnx import helper

from fusion_support import Graph, run_unfused
from support import assert_close, randn, run_tenon

OPERATIONS = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Min": np.minimum,
    "Max": np.maximum,
    "Less": np.less,
    "Equal": np.equal,
    "BitwiseAnd": np.bitwise_and,
}
KINDS = [np.float32, np.float16, np.float64, np.int32, np.int64, np.uint8, np.bool_]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("shapes", [((3, 1100), (1100,)), ((45, 1), (1, 7)), ((70,), ())])
def test_integers_wrap_and_broadcast(rng, shapes, dtype):
    g, edges = Graph(), np.array([0, 1, -1, 77, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    a, b = (np.asarray(rng.choice(edges, shape)) for shape in shapes)
    x, y = g.input(value=a), g.input(value=b)
    want = {getattr(g, op)(x, y): compute(a, b) for op, compute in OPERATIONS.items()}
    assert_close(run_tenon(g.model(*want), g.feeds), want, rtol=0, atol=0)


@pytest.mark.parametrize("source", KINDS)
@pytest.mark.parametrize("extra", [0, 300.7, -(2.0**31), 2.0**40, np.nan])
def test_casts_give_the_results_of_the_plain_kernel(source, extra):
    g, values = Graph(), abs(randn(75)) * np.logspace(-9, 1.5, 75)
    values[40] = extra
    with np.errstate(all="ignore"):
        x = g.input(value=values.astype(source))
    codes = (helper.np_dtype_to_tensor_dtype(np.dtype(kind)) for kind in KINDS if kind != source)
    model = g.model(*(g.Cast(x, to=code) for code in codes))
    assert_close(run_tenon(model, g.feeds), run_unfused(model, g.feeds), rtol=0, atol=0)


def test_a_search_finds_the_first_extreme_or_nan():
    g, values = Graph(), np.round(randn(6, 83))
    values[1, [40, 70]], values[2, 82], values[3], values[4] = np.nan, 9, -np.inf, 0
    x = g.input(value=values)
    want = {
        g.ArgMax(x, axis=1, keepdims=0): values.argmax(1),
        g.ArgMin(x, axis=-1, keepdims=0): values.argmin(1),
    }
    assert_close(run_tenon(g.model(*want), g.feeds), want)


def test_rows_are_gathered_from_two_parts_without_joining_them(rng):
    g = Graph()
    joined = g.Concat(g.input(2, 3, 4, 5), g.input(2, 3, 6, 5), axis=2)
    indices = rng.integers(-10, 10, (2, 3, 10, 1))
    indices[0, :, :, 0] = np.arange(10), np.arange(-5, 5), np.arange(-10, 0)
    assert g.check(g.GatherND(joined, g.input(value=indices), batch_dims=2)) == {"JoinedGather": 1}


def test_the_single_largest_is_the_first_or_nan():
    g, values = Graph(), np.round(randn(5, 83))
    values[1, [40, 70]], values[2, 82], values[3] = np.nan, 9, -np.inf
    best, where = g.TopK(g.input(value=values), g.constant(np.array([1])), outputs=2)
    found = values.argmax(1)[:, None]
    want = {best: np.take_along_axis(values, found, 1), where: found}
    assert_close(run_tenon(g.model(*want), g.feeds), want, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(3, 70, 5), (2, 9, 1103)])
def test_running_sums_are_taken_in_doubles(shape):
    g, values = Graph(), randn(*shape)
    x = g.input(value=values)
    want = {
        g.CumSum(x, g.constant(np.array(axis))): values.cumsum(axis, "d").astype("f")
        for axis in (0, 1, -1)
    }
    assert_close(run_tenon(g.model(*want), g.feeds), want, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(7, 21), (2, 21, 1), (2, 21, 5, 9)])
def test_a_lone_batch_norm_centres_before_it_scales(shape):
    g, values = Graph(), randn(*shape) + 1e4
    lists = randn(21), randn(21, seed=1), randn(21, seed=2) + 1e4, abs(randn(21, seed=3))
    y = g.BatchNormalization(g.input(value=values), *(g.input(value=x) for x in lists))
    scale, bias, mean, variance = (x.reshape(-1, *[1] * (len(shape) - 2)) for x in lists)
    want = {y: (values - mean) / np.sqrt(variance + 1e-5) * scale + bias}
    assert_close(run_tenon(g.model(y), g.feeds), want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("k", [0, 2, -3, 99, np.iinfo(np.int64).min, np.iinfo(np.int64).max])
@pytest.mark.parametrize("dtype", [np.float16, np.int64, np.bool_])
def test_triangles_for_any_diagonal(k, dtype):
    g, values = Graph(), (9 * randn(2, 5, 7)).astype(dtype)
    x, diagonal, near = g.input(value=values), g.input(value=np.array(k)), np.clip(k, -9, 9)
    want = {
        g.Trilu(x, diagonal, upper=1): np.triu(values, near),
        g.Trilu(x, diagonal, upper=0): np.tril(values, near),
    }
    assert_close(run_tenon(g.model(*want), g.feeds), want, rtol=0, atol=0)

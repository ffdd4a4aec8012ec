"""Seeded random CNNs, judged by the same network in float64. TENON_RANDOM_CNNS says how many."""

import os
import random
from functools import partial

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest

from mlx_support import normal, trace, trained
from support import run_tenon

# Each maker gives a layer, and a function of the trained layer and x that is the same in NumPy.


def wide(array):
    return np.array(array).astype(np.float64)


def halves(channels):
    return 2 - channels % 2


def windows(x, kernel, stride, pad, fill=0, dilation=1):
    padded = np.pad(x, [(0, 0), (pad, pad), (pad, pad), (0, 0)], constant_values=fill)
    span = (kernel - 1) * dilation + 1
    view = np.lib.stride_tricks.sliding_window_view(padded, (span, span), (1, 2))
    return view[:, ::stride, ::stride, :, ::dilation, ::dilation]


def convolution(draw, shape):
    channels = shape[3]
    groups = draw.choice([1, 1, 1, halves(channels), channels])
    outputs = channels if groups > 2 else groups * draw.choice([1, 2, 3, 8, 12])
    kernel, stride, dilation = (draw.choice(c) for c in ([1, 3, 3, 5], [1, 1, 2], [1, 1, 2]))
    if kernel // 2 * dilation > min(shape[1:3]):  # MLX 0.31.1 would write outside its result
        kernel = 1
    pad = kernel // 2 * dilation

    def plain(layer, x):
        parts = np.split(windows(x, kernel, stride, pad, 0, dilation), groups, 3)
        pairs = zip(parts, np.split(wide(layer.weight), groups), strict=True)
        sums = [np.einsum("nhwcij,oijc->nhwo", *pair) for pair in pairs]
        return np.concatenate(sums, 3) + wide(layer.bias)

    return nn.Conv2d(channels, outputs, kernel, stride, pad, dilation, groups), plain


def pooling(draw, shape):
    geometry = draw.choice([(2, 2, 1), (3, 2, 1), (3, 1, 1), (min(shape[1:3]),) * 2 + (0,)])
    if draw.random() < 0.5:
        return nn.MaxPool2d(*geometry), lambda _, x: windows(x, *geometry, -np.inf).max((4, 5))
    return nn.AvgPool2d(*geometry), lambda _, x: windows(x, *geometry).mean((4, 5))


def standard(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def norm(draw, shape):
    def in_groups(_, x):
        return standard(x.reshape(*x.shape[:3], halves(shape[3]), -1), (1, 2, 4)).reshape(x.shape)

    def running(layer, x):
        return (x - wide(layer.running_mean)) / np.sqrt(wide(layer.running_var) + 1e-5)

    make, plain = draw.choice(
        [
            (nn.BatchNorm, running),
            (nn.LayerNorm, lambda _, x: standard(x, 3)),
            (partial(nn.InstanceNorm, affine=True), lambda _, x: standard(x, (1, 2))),
            (partial(nn.GroupNorm, halves(shape[3]), pytorch_compatible=True), in_groups),
        ]
    )
    return make(shape[3]), lambda layer, x: plain(layer, x) * wide(layer.weight) + wide(layer.bias)


def simple(draw, shape):
    return draw.choice(
        [
            (nn.ReLU(), lambda _, x: np.maximum(x, 0)),
            (nn.SiLU(), lambda _, x: x / (1 + np.exp(-x))),
            (nn.Tanh(), lambda _, x: np.tanh(x)),
            (nn.Hardswish(), lambda _, x: x * np.clip(x + 3, 0, 6) / 6),
            (nn.Softmax(), lambda _, x: np.exp(x) / np.exp(x).sum(3, keepdims=True)),
            (nn.Upsample(2), lambda _, x: x.repeat(2, 1).repeat(2, 2)),
        ]
    )


def random_cnn(seed):
    """Gives the layers with their NumPy twins, and an input."""
    mx.random.seed(seed)
    draw, layers = random.Random(seed), []
    y = x = normal(draw.randint(1, 2), draw.randint(3, 14), draw.randint(3, 14), 4, seed=seed)
    for _ in range(draw.randint(3, 9)):
        layers.append(
            draw.choice([convolution, convolution, pooling, norm, norm, simple])(draw, y.shape)
        )
        y = layers[-1][0].eval()(y)
    if draw.random() < 0.5:
        trained(nn.Sequential(*(layer for layer, _ in layers)))
    return layers, x


def in_float64(layers, x, noise=0):
    """With `noise`, each layer's result is off by about that share of its size."""
    x, rng = wide(x), np.random.default_rng(0)
    for layer, plain in layers:
        x = plain(layer, x)
        x = x * (1 + noise * rng.standard_normal(x.shape))
    return x


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENON_RANDOM_CNNS", "25"))))
def test_a_random_cnn_is_as_precise_as_float32_allows(seed, tmp_path):
    layers, x = random_cnn(seed)
    traced = trace(tmp_path / "graph.json", nn.Sequential(*(layer for layer, _ in layers)), x)
    (got,) = run_tenon(traced.path, traced.feeds).values()
    exact = in_float64(layers, x)
    # A norm of nearly equal numbers amplifies the rounding before it, in any runtime.
    rounding = abs(in_float64(layers, x, mx.finfo(mx.float32).eps) - exact).max()
    assert abs(got - exact).max() <= 30 * rounding

"""Small networks of the usual kinds, on the plainest kernels and on the processor's best."""

import numpy as np
import pytest

from fusion_support import Graph
from support import assert_matches_ort, randn


def conv(g, x, channels, filters, size, stride=1, group=1):
    scale = (channels // group * size * size) ** -0.5
    weights = g.weights(filters, channels // group, size, size, scale=scale), g.weights(filters)
    return g.Conv(x, *weights, pads=[size // 2] * 4, strides=[stride] * 2, group=group)


def dense(g, x, depth, width):
    return g.Add(g.MatMul(x, g.weights(depth, width, scale=depth**-0.5)), g.weights(width))


def residual_network(g):
    x = g.Relu(conv(g, g.input(1, 3, 64, 64), 3, 32, 7, stride=2))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for _ in range(2):
        x = g.Relu(g.Add(x, conv(g, g.Relu(conv(g, x, 32, 32, 3)), 32, 32, 3)))
    return g.Softmax(dense(g, g.Flatten(g.GlobalAveragePool(x)), 32, 10))


def mobile_network(g):
    x = g.HardSwish(conv(g, g.input(2, 3, 40, 40), 3, 16, 3, stride=2))
    wide = g.Clip(conv(g, g.Relu(conv(g, x, 16, 72, 1)), 72, 72, 5, group=72), 0.0, 6.0)
    gate = g.Sigmoid(conv(g, g.GlobalAveragePool(wide), 72, 72, 1))
    x = g.Concat(x, conv(g, g.Mul(wide, gate), 72, 16, 1), axis=1)
    return conv(g, g.Resize(x, "", np.float32([1, 1, 2, 2]), mode="linear"), 32, 4, 1)


def transformer(g):
    x = g.Gather(g.weights(50, 64), g.input(value=np.arange(70).reshape(2, 35) % 50))
    for _ in range(2):
        normal = g.LayerNormalization(x, g.weights(64), g.weights(64))
        q, k, v = (
            g.Transpose(g.Reshape(dense(g, normal, 64, 64), [0, 0, 4, 16]), perm=perm)
            for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        mixed = g.MatMul(g.Softmax(g.Div(g.MatMul(q, k), 4.0)), v)
        x = g.Add(x, dense(g, g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, 64]), 64, 64))
        x = g.Add(x, dense(g, g.Gelu(dense(g, x, 64, 128)), 128, 64))
    return x


def recurrent_network(g):
    weights = g.weights(2, 96, 20), g.weights(2, 96, 24), g.weights(2, 192)
    x = g.LSTM(g.input(9, 2, 20), *weights, hidden_size=24, direction="bidirectional")
    return dense(g, x, 24, 5)


def quantized_network(g):
    def rounded(x):
        return g.DequantizeLinear(g.QuantizeLinear(x, 1 / 16, np.int8(0)), 1 / 16, np.int8(0))

    x = g.input(1, 16, 12, 12)
    for size, group in ((3, 1), (3, 16), (1, 1)):  # powers of two keep every sum exact
        codes = (randn(16, 16 // group, size, size) * 9).astype(np.int8)
        weights = g.DequantizeLinear(codes, 1 / 128, np.int8(0))
        x = g.Conv(rounded(x), weights, pads=[size // 2] * 4, group=group)
    return x


@pytest.mark.parametrize("isa", ["portable", ""])
@pytest.mark.parametrize(
    "build", [residual_network, mobile_network, transformer, recurrent_network, quantized_network]
)
def test_a_packaged_network_agrees_with_onnx_runtime(build, isa):
    g = Graph(opset=20)
    model = g.model(build(g))
    assert_matches_ort(model, g.feeds, package=True, env={"TENON_ISA": isa}, atol=1e-4)

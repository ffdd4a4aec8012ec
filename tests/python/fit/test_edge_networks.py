"""Blocks of the networks that edge users bring, which must reach the accelerator whole."""

import numpy as np
import pytest

from support import assert_matches_ort
from target_support import Net, convert, feeds_for, split


def ints(*values):
    return np.array(values, np.int64)


def aligned_resize(net, x):
    settings = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    return net.op("Resize", x, "", "", ints(1, 8, 11, 13), **settings)


def channel_gate(net, x):
    pooled = [net.op(op, x, axes=[1]) for op in ("ReduceMean", "ReduceMax")]
    return net.op("Mul", x, net.op("Sigmoid", net.conv(net.op("Concat", *pooled, axis=1), 2, 1, 3)))


def area_attention(net, x):
    rows = net.op("Reshape", net.conv(x, 8, 24), ints(1, 24, 36))
    areas = net.op("Reshape", net.op("Transpose", rows, perm=[0, 2, 1]), ints(4, 9, 2, 12))
    heads = net.op("Transpose", areas, perm=[0, 2, 3, 1])
    q, k, v = net.op("Split", heads, ints(4, 4, 4), axis=2, outputs=3)
    scores = net.op("MatMul", net.op("Transpose", net.op("Mul", q, 0.5), perm=[0, 1, 3, 2]), k)
    weights = net.op("Transpose", net.op("Softmax", scores, axis=-1), perm=[0, 1, 3, 2])

    def image(y):
        pixels = net.op("Reshape", net.op("Transpose", y, perm=[0, 3, 1, 2]), ints(1, 6, 6, 8))
        return net.op("Transpose", pixels, perm=[0, 3, 1, 2])

    return net.op("Add", image(net.op("MatMul", v, weights)), net.conv(image(v), 8, 8, 3, group=8))


@pytest.mark.parametrize("block", [aligned_resize, channel_gate, area_attention])
def test_block_is_all_in_the_core(block, tmp_path):
    net = Net(x=[1, 3, 6, 6])
    model = net.model(net.conv(block(net, net.conv("x", 3, 8, 3)), 8, 4, 3))
    assert list(split(model, tmp_path)) == ["core"]


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_same_padding_of_a_kernel_shorter_than_its_stride(mode, tmp_path):
    net = Net(x=[1, 2, 4, 4])
    y = net.op("ConvTranspose", "x", net.weight(2, 3, 5, 1), strides=[3, 3], auto_pad=mode)
    model = net.model(y)
    assert assert_matches_ort(model, feeds_for(model))[y].shape == (1, 3, 12, 10)
    convert(model, tmp_path, "--target", "opencv")

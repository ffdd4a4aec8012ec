"""Quantized graphs in each form run on the 8-bit kernels and give ONNX Runtime's results."""

import numpy as np
import pytest

from fusion_support import Graph
from support import assert_close, run_ort, run_tenon

BYTES = [np.uint8, np.int8]


def codes(dtype, *shape, seed=0):
    info = np.iinfo(dtype)
    return np.random.default_rng([seed, *shape]).integers(info.min, info.max + 1, shape, dtype)


def middle(dtype, offset=0):
    return dtype(np.iinfo(dtype).min + 128 + offset)


def rounded(g, x, scale, zero):
    return g.DequantizeLinear(g.QuantizeLinear(x, scale, zero), scale, zero)


def weights(g, dtype, *shape, axis=0, per_channel=True):
    """Gives the dequantized weights and their scales."""
    count = (shape[axis],) if per_channel else ()
    scales = np.linspace(0.001, 0.003, shape[axis], dtype=np.float32) if count else np.float32(2e-3)
    zeros = (codes(dtype, *count) // 16 + dtype(120 * (dtype == np.uint8))).astype(dtype)
    return g.DequantizeLinear(codes(dtype, *shape), scales, zeros, axis=axis), scales


def check_codes(g, y, step):
    """Rounding a sum in another order may move a rare tie by one code."""
    model = g.model(y)
    got, want = (
        run_tenon(model, g.feeds, "--threads", 3, package=True)[y],
        run_ort(model, g.feeds)[y],
    )
    errors = np.abs(got.astype(np.float64) - want) / step
    assert got.dtype == want.dtype and errors.max() < 1.01 and (errors > 0.01).mean() < 0.002
    assert len(np.unique(want)) > 20
    return [each["op"] for each in g.bench(y)["steps"]]


CONVOLUTIONS = [
    ((2, 3, 17, 15), (20, 3, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((1, 24, 9, 9), (70, 24, 1, 1), {}),
    ((1, 40, 20, 19), (40, 1, 3, 3), {"group": 40, "auto_pad": "SAME_UPPER", "strides": [2, 1]}),
    ((1, 12, 9, 8), (18, 4, 3, 2), {"group": 3, "dilations": [2, 1], "pads": [2, 0, 1, 1]}),
    ((2, 33, 11, 9), (20, 33, 3, 3), {"pads": [1, 0, 1, 2]}),
    ((1, 16, 9, 9), (8, 16, 3, 3), {"dilations": [1, 2]}),
    ((2, 8, 50), (16, 8, 5), {"pads": [2, 2]}),
]


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(("image", "kernel", "attributes"), CONVOLUTIONS)
def test_convolution_between_conversions(dtype, image, kernel, attributes):
    g = Graph()
    x = rounded(g, g.input(("batch", image[0]), *image[1:]), 0.03, middle(dtype, -9))
    w, scales = weights(g, dtype, *kernel)
    units = np.float32(0.03) * scales
    bias = g.DequantizeLinear(codes(np.int16, kernel[0]).astype(np.int32) // 8, units, axis=0)
    y = rounded(g, g.Relu(g.Conv(x, w, bias, **attributes)), 0.011, middle(dtype, -100))
    steps = check_codes(g, y, 0.011)
    assert steps.count("Int8Conv") == 1 and "Relu" not in steps


@pytest.mark.parametrize(("image", "kernel", "attributes"), CONVOLUTIONS)
def test_biases_at_the_limits_of_int32(image, kernel, attributes):
    """Quantizers give them to channels whose weights are nearly zero."""
    g = Graph()
    x = rounded(g, g.input(*image), 0.03, middle(np.uint8))
    scales = np.linspace(1e-9, 1e-8, kernel[0], dtype=np.float32)
    w = g.DequantizeLinear(codes(np.int8, *kernel), scales, axis=0)
    limits = np.resize(np.int32([-(2**31), 2**31 - 1]), kernel[0])
    bias = g.DequantizeLinear(limits, np.float32(0.03) * scales, axis=0)
    y = rounded(g, g.Conv(x, w, bias, **attributes), 0.011, middle(np.uint8))
    model = g.model(y)
    assert_close(run_tenon(model, g.feeds), run_ort(model, g.feeds), atol=0.0111)
    assert "Int8Conv" in [each["op"] for each in g.bench(y)["steps"]]


@pytest.mark.parametrize(("image", "kernel", "attributes"), CONVOLUTIONS)
def test_qlinear_and_integer_convolutions(image, kernel, attributes):
    g = Graph()
    x, w = g.input(value=codes(np.uint8, *image)), codes(np.uint8, *kernel)
    bias = codes(np.int16, kernel[0]).astype(np.int32)
    zeros = np.uint8(120), np.uint8(131), np.uint8(100)
    y = g.QLinearConv(x, 0.02, zeros[0], w, 0.003, zeros[1], 0.05, zeros[2], bias, **attributes)
    assert "Int8Conv" in check_codes(g, y, 1)
    assert g.check(g.ConvInteger(x, w, *zeros[:2], **attributes))["Int8Conv"] == 1


@pytest.mark.parametrize("weight", [127, -128])
def test_extreme_products_do_not_saturate(weight):
    g = Graph()
    x = g.input(value=np.full((7, 4096), 255, np.uint8))
    y = g.MatMulInteger(x, np.full((4096, 33), weight, np.int8))
    want = {y: np.full((7, 33), 255 * weight * 4096, np.int32)}
    assert g.check(y, oracle=lambda *_: want) == {"Int8MatMul": 1}


@pytest.mark.parametrize("dtype", BYTES)
def test_dynamic_quantization_is_one_product(dtype):
    g = Graph()
    x = g.input(2, ("length", 13), 48)
    q, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
    w, w_zero = codes(dtype, 48, 48) // dtype(2), codes(dtype, 48) // dtype(16)
    scale = g.Mul(scale, np.linspace(0.001, 0.002, 48, dtype=np.float32))
    y = g.Mul(g.Cast(g.MatMulInteger(q, w, zero, w_zero), to=1), scale)
    y = g.Add(g.Add(g.weights(48), y), x)
    assert g.check(y, package=True) == {"DynamicQuantizeLinear": 1, "Int8MatMul": 1}


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["Gemm", "MatMul", "Transpose"])
def test_products_between_conversions(form, per_channel):
    g = Graph()
    x = rounded(g, g.input(9, 37), 0.03, np.int8(4))
    shape, axis = ((37, 70), 1) if form == "MatMul" else ((70, 37), 0)
    w, _ = weights(g, np.int8, *shape, axis=axis, per_channel=per_channel)
    if form == "Gemm":
        y = g.Gemm(x, w, g.weights(70), transB=1)
    else:
        y = g.Add(g.MatMul(x, w if form == "MatMul" else g.Transpose(w)), g.weights(70))
    assert g.check(g.Tanh(y))["Int8MatMul"] == 1


def test_scales_along_the_depth_are_not_taken_for_those_of_the_outputs():
    g = Graph()
    x = rounded(g, g.input(5, 32), 0.03, np.int8(0))
    assert "Int8MatMul" not in g.check(g.MatMul(x, weights(g, np.int8, 32, 32, axis=0)[0]))


def test_a_residual_block_stays_in_codes():
    g = Graph()
    x = rounded(g, g.input(1, 16, 12, 12), 0.03, np.uint8(128))
    x = rounded(g, g.Conv(x, weights(g, np.int8, 16, 16, 3, 3)[0]), 0.04, np.uint8(128))
    y = rounded(g, g.Conv(x, weights(g, np.int8, 16, 16, 1, 1)[0]), 0.02, np.uint8(120))
    y = rounded(g, g.Relu(g.Add(x, y)), 0.017, np.uint8(0))
    steps = check_codes(g, y, 0.017)
    assert [steps.count(op) for op in ("Int8Conv", "Int8Add", "DequantizeLinear")] == [2, 1, 1]


def test_a_result_that_is_also_an_output_keeps_its_floats():
    g = Graph()
    x = rounded(g, g.input(1, 8, 6, 6), 0.03, np.int8(0))
    y = g.Conv(x, weights(g, np.int8, 8, 8, 3, 3)[0], g.weights(8))
    model = g.model(y, g.QuantizeLinear(y, 0.05, np.int8(0)))
    assert_close(run_tenon(model, g.feeds)[y], run_ort(model, g.feeds)[y])


@pytest.mark.parametrize("rows", [1, 49, 150])
@pytest.mark.parametrize("spread", [5, 40, 200])
def test_no_pair_of_products_saturates(rows, spread):
    """Few, some or most pairs of these weights would pass 16 bits beside a code of 255."""
    g, random = Graph(), np.random.default_rng(spread)
    x = np.maximum(codes(np.uint8, rows, 301), 255 * (random.random((rows, 301)) < 0.5))
    w = np.clip(random.normal(0, spread, (301, 150)), -128, 127).astype(np.int8)
    w[:4, :4] = [[64, 64, -64, -128], [64, 65, -65, -128]] * 2
    y = g.MatMulInteger(g.input(value=x.astype(np.uint8)), w)
    got = run_tenon(g.model(y), g.feeds, "--threads", 3)[y]
    np.testing.assert_array_equal(got, x.astype(np.int64) @ w)

"""Element-wise chains, written-out Gelu and norms, and the kernels that work along rows."""

import math

import numpy as np
import pytest

from fusion_support import Graph, run_unfused
from support import randn

ROOT_2, SLOPE, CUBIC = math.sqrt(2), math.sqrt(2 / math.pi), 0.044715


def gate(g, x, divisor=ROOT_2):
    return g.Add(g.Erf(g.Div(x, divisor)), 1.0)


def tanh_gate(g, x, cubic=CUBIC):
    return g.Add(1.0, g.Tanh(g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), cubic)), SLOPE)))


def factored_gate(g, x):
    return g.Add(g.Tanh(g.Mul(g.Mul(x, SLOPE), g.Add(g.Mul(g.Mul(CUBIC, x), x), 1.0))), 1.0)


GELUS = {
    "half last": (True, lambda g, x: g.Mul(g.Mul(x, gate(g, x)), 0.5)),
    "half first": (True, lambda g, x: g.Mul(g.Mul(x, 0.5), gate(g, x))),
    "halved gate": (True, lambda g, x: g.Mul(g.Div(gate(g, x), 2.0), x)),
    "tanh": (True, lambda g, x: g.Mul(g.Mul(x, 0.5), tanh_gate(g, x))),
    "factored": (True, lambda g, x: g.Mul(g.Mul(0.5, x), factored_gate(g, x))),
    "no half": (False, lambda g, x: g.Mul(x, gate(g, x))),
    "other divisor": (False, lambda g, x: g.Mul(g.Mul(x, gate(g, x, 1.41)), 0.5)),
    "other cubic": (False, lambda g, x: g.Mul(g.Mul(x, 0.5), tanh_gate(g, x, 0.05))),
    "other value": (False, lambda g, x: g.Mul(g.Mul(g.input(5, 33), gate(g, x)), 0.5)),
    "adds an axis": (False, lambda g, x: g.Mul(g.Mul(x, gate(g, x)), np.float32([[[0.5]]]))),
}


@pytest.mark.parametrize("name", GELUS)
def test_gelu_joins_the_layer_before_it(name):
    is_gelu, build = GELUS[name]
    g = Graph()
    steps = g.check(build(g, g.MatMul(g.input(5, 20), g.weights(20, 33))))
    assert (steps == {"Linear": 1}) == is_gelu


def mean(g, x, axis=-1):
    return g.ReduceMean(x, [axis])


def mean_by_sum(g, x, count=33):
    return g.Mul(g.ReduceSum(x, [2]), 1 / count)


def root_mean_square(g, x, average=mean):
    return g.Sqrt(g.Add(average(g, g.Pow(x, 2.0)), 1e-3))


def standardized(g, x, average=mean):
    centred = g.Sub(x, average(g, x))
    return g.Div(centred, root_mean_square(g, centred, average))


def affine(g, x, *shape):
    return g.Add(g.Mul(g.weights(*shape), x), g.weights(*shape))


LAYER, RMS = {"LayerNormalization": 1}, {"RMSNormalization": 1}
NORMS = {
    "layer": (LAYER, lambda g, x: affine(g, standardized(g, x), 33)),
    "bare": (LAYER, standardized),
    "by sums": (LAYER, lambda g, x: affine(g, standardized(g, x, mean_by_sum), 1, 33)),
    "rms": (RMS, lambda g, x: g.Mul(g.Mul(x, g.Reciprocal(root_mean_square(g, x))), g.weights(33))),
    "power": (RMS, lambda g, x: g.Mul(g.Pow(g.Add(mean(g, g.Mul(x, x)), 1e-3), -0.5), x)),
    "scale for each row": (
        LAYER | {"Elementwise": 1},
        lambda g, x: affine(g, standardized(g, x), 33, 1),
    ),
    "other axis": (None, lambda g, x: standardized(g, x, lambda g, y: mean(g, y, 1))),
    "unbiased": (None, lambda g, x: standardized(g, x, lambda g, y: mean_by_sum(g, y, 32))),
    "dropped axis": (
        None,
        lambda g, x: standardized(
            g, g.Gather(x, 0), lambda g, y: g.ReduceMean(y, [-1], keepdims=0)
        ),
    ),
    "other value": (None, lambda g, x: g.Div(g.input(2, 33, 33), root_mean_square(g, x))),
    "multiplied": (None, lambda g, x: g.Mul(x, root_mean_square(g, x))),
}


@pytest.mark.parametrize("name", NORMS)
def test_written_out_norms(name):
    wanted, build = NORMS[name]
    g = Graph()
    steps = g.check(build(g, g.input(("batch", 2), 33, 33)))
    assert steps == wanted if wanted else not steps.keys() & (LAYER | RMS).keys()


def test_norm_operators():
    g = Graph(opset=23)
    x, channels = g.input(2, 6, 5, 7), [g.weights(6), g.weights(6)]
    g.check(
        g.LayerNormalization(x, g.weights(5, 7), g.weights(5, 7), axis=2),
        g.LayerNormalization(x, g.weights(6, 1, 7)),
        *g.LayerNormalization(x, g.weights(7), outputs=3),
        g.RMSNormalization(x, g.weights(7), epsilon=0.1),
        g.InstanceNormalization(x, *channels),
        g.GroupNormalization(x, *channels, num_groups=2),
    )


def test_softmax_and_reductions_on_every_axis():
    g = Graph()
    x = g.input(3, 20, 2, 150)
    outputs = [op(x, axis=axis) for op in (g.Softmax, g.LogSoftmax) for axis in range(4)]
    for op in (g.ReduceSum, g.ReduceMean, g.ReduceMax, g.ReduceMin):
        outputs += [op(x, axes, keepdims=len(axes) % 2) for axes in ([0], [-1], [2, 1], [0, 2])]
    g.check(*outputs, g.ReduceMean(x), g.ReduceSum(x, noop_with_empty_axes=1))


def test_a_chain_is_one_step():
    g = Graph()
    x = g.input(("batch", 2), 3, 700)
    y = g.Sigmoid(g.Add(g.Mul(x, g.weights(3, 1)), g.input(700)))
    y = g.Where(g.Less(y, 0.5), g.Neg(y), g.Mul(y, x))
    assert g.check(g.Where(g.input(value=randn(3, 700) > 0), y, 2.0)) == {"Elementwise": 1}


def test_a_chain_may_end_in_booleans():
    g, x = Graph(), randn(5, 203)
    x[::2, ::7] = np.nan
    x, seen = g.input(value=x), g.input(value=randn(1, 203) > -1)
    y = g.Or(g.And(g.GreaterOrEqual(x, g.input(5, 1)), seen), g.IsNaN(x))
    assert g.check(g.Not(y)) == {"Elementwise": 1}


def test_a_value_that_others_read_survives():
    g = Graph()
    shared = g.Tanh(g.input(40))
    assert g.check(g.Exp(g.Neg(shared)), g.Mul(shared, 2.0), shared) == {"Elementwise": 3}


@pytest.mark.parametrize("seed", range(25))
def test_random_chains(seed):
    random = np.random.default_rng(seed)
    shape = random.choice([1, 2, 3, 17, 300], 3, replace=False)
    g = Graph()
    values = [
        g.input(*(int(n) if random.random() < 0.7 else 1 for n in shape[random.integers(3) :]))
        for _ in range(random.integers(1, 14))
    ]
    unary = [g.Neg, g.Abs, g.Tanh, g.Erf, g.Relu, g.Sigmoid, g.HardSwish, g.Softsign, g.Elu]
    binary = [g.Add, g.Sub, g.Max, g.Min, lambda a, b: g.Mul(g.Tanh(a), b)]
    for _ in range(random.integers(1, 40)):
        a, b = values[-1], values[random.integers(len(values))]
        ops, operands = (unary, [a]) if random.random() < 0.3 else (binary, [b, a])
        values.append(ops[random.integers(len(ops))](*operands))
    g.check(values[-1], g.Neg(values[random.integers(len(values))]))


def test_special_values():
    g = Graph(opset=20)
    special = np.float32([0, -0.0, 1e-40, -1, 89, -104, 3e38, -3e38, np.inf, -np.inf, np.nan])
    x, y = g.input(value=special), g.input(value=special[:, None])
    unary = [g.Exp, g.Log, g.Sqrt, g.Tanh, g.Erf, g.Sigmoid, g.Gelu, g.Relu, g.Softplus, g.Floor]
    outputs = [op(x) for op in unary] + [op(x, y) for op in (g.Max, g.Min, g.Div)]
    g.check(*outputs, g.Pow(x, 0.5), g.Pow(x, 3.0), oracle=run_unfused)

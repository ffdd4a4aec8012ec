"""The random operators have their distributions. Bounds are over five standard errors wide."""

import numpy as np
from pytest import approx

from support import make_model, node, one_node, run_tenon

N = 40_000
ZEROS = {"x": np.zeros(N, np.float32)}


def sample(op, feeds, constants=None, **attributes):
    return run_tenon(one_node(op, feeds, constants, **attributes), feeds)["y"]


def test_uniform_stays_below_its_upper_bound():
    y = sample("RandomUniformLike", ZEROS, low=1.0, high=3.0, dtype=10).astype(float)
    assert 1 <= y.min() < 1.01 and 2.99 < y.max() < 3
    assert y.mean() == approx(2, abs=0.02)


def test_normal():
    y = sample("RandomNormalLike", ZEROS, mean=5.0, scale=2.0)
    assert (y.mean(), y.std()) == approx((5, 2), abs=0.06)
    assert (abs(y - 5) < 2).mean() == approx(0.683, abs=0.015)


def test_bernoulli():
    assert sample("Bernoulli", {"x": ZEROS["x"] + 0.2}).mean() == approx(0.2, abs=0.012)


def test_multinomial():
    y = sample("Multinomial", {"x": np.log(np.float32([[1, 3, 6]]))}, sample_size=N)
    assert np.bincount(y[0]) / N == approx([0.1, 0.3, 0.6], abs=0.015)


def test_dropout_in_training():
    y = sample("Dropout", {"x": ZEROS["x"] + 3}, {"ratio": np.float32(0.25), "training": True})
    assert set(y.tolist()) == {0, 4}
    assert (y == 0).mean() == approx(0.25, abs=0.012)


def test_a_seed_repeats_across_runs_and_equal_nodes_stay_apart():
    nodes = [
        node("RandomNormalLike", "x", "a"),
        node("RandomNormalLike", "x", "b"),
        node("RandomNormalLike", "x", "seeded", seed=7.0),
    ]
    model = make_model(nodes, ZEROS, ["a", "b", "seeded"])
    first, second = (run_tenon(model, ZEROS) for _ in range(2))
    assert np.array_equal(first["seeded"], second["seeded"])
    assert not np.array_equal(first["a"], second["a"])
    assert not np.array_equal(first["a"], first["b"])

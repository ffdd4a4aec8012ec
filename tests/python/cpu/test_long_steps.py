"""Steps long enough to be cut into pieces, between which a run can stop, give the same results."""

import numpy as np
import pytest

import tenon
from support import assert_close, make_model, node, one_node, run_ort


def small_integers(*shape, seed):
    """Their sums are exact in any order."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float32)


def test_a_product():
    a, b = small_integers(1303, 1400, seed=0), small_integers(1400, 1411, seed=1)
    session = tenon.InferenceSession(one_node("MatMul", {"a": a}, {"b": b}), threads=1)
    assert_close(session.run(None, {"a": a})[0], a @ b, 0, 0)


@pytest.mark.parametrize("size, kernel", [((44, 2300), (40, 300)), ((12000,), (5000,))])
def test_a_depthwise_convolution_with_a_residual(size, kernel):
    out = [n - k + 1 for n, k in zip(size, kernel, strict=True)]
    feeds = {"x": small_integers(1, 2, *size, seed=0), "r": small_integers(1, 2, *out, seed=1)}
    nodes = [node("Conv", "x w", "c", group=2), node("Add", "c r", "y")]
    model = make_model(nodes, feeds, ["y"], {"w": small_integers(2, 1, *kernel, seed=2)})
    (result,) = tenon.InferenceSession(model, threads=1).run(None, feeds)
    assert_close(result, run_ort(model, feeds)["y"], 0, 0)

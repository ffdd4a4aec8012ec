"""Attention and rotary embeddings as exporters write them, and forms that only look so."""

import numpy as np
import pytest

from fusion_support import Graph, run_unfused
from support import randn

BATCH, HEADS, SIZE = 2, 4, 12
LOWEST = float(np.finfo(np.float32).min)


def heads(g, length, count=HEADS, perm=(0, 2, 1, 3)):
    x = g.input(("batch", BATCH), (f"length{length}", length), count * SIZE)
    return g.Transpose(g.Reshape(x, [0, 0, count, SIZE]), perm=perm)


def scores(g, queries=37, keys=150):
    return g.MatMul(heads(g, queries), heads(g, keys, perm=(0, 2, 3, 1)))


def attend(g, weights, keys=150):
    return g.Transpose(g.MatMul(weights, heads(g, keys)), perm=[0, 2, 1, 3])


def guarded(g, weights, fill=0.0):
    return g.Where(g.IsNaN(weights), fill, weights)


def visible(g, queries=37, keys=150):
    """Causal, with the first keys padded, so that some queries see nothing."""
    flags = np.tri(queries, keys, 60, dtype=bool) & (np.arange(keys) >= [[[[0]]], [[[70]]]])
    return g.input(value=flags)


MASKS = {
    "none": lambda g, s: g.Div(s, 3.0),
    "added flags": lambda g, s: g.Add(g.Mul(0.3, s), g.Where(visible(g), 0.0, -np.inf)),
    "lowest float": lambda g, s: g.Add(g.Where(visible(g), 0.0, LOWEST), s),
    "bias": lambda g, s: g.Add(s, g.weights(HEADS, 37, 150)),
    "for each key": lambda g, s: g.Add(s, g.input(150)),
    "for each query": lambda g, s: g.Add(s, g.input(37, 1)),
    "kept": lambda g, s: g.Where(visible(g), s, LOWEST),
    "filled": lambda g, s: g.Where(visible(g), -np.inf, s),
    "filled with little": lambda g, s: g.Where(visible(g), s, 1.5),
    "scaled after": lambda g, s: g.Mul(g.Add(g.Where(visible(g), s, -9.0), g.input(150)), -0.3),
    "capped": lambda g, s: g.Add(g.Mul(g.Tanh(g.Div(s, 4.0)), 5.0), g.input(150)),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("guard", [False, True])
def test_masks(mask, guard):
    g = Graph()
    weights = g.Softmax(MASKS[mask](g, scores(g)), axis=-1)
    assert g.check(attend(g, guarded(g, weights) if guard else weights)) == {"TiledAttention": 1}


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (1, 70), (4, 5), (5, 64), (300, 65)])
def test_lengths(queries, keys):
    g = Graph()
    assert g.check(attend(g, g.Softmax(scores(g, queries, keys)), keys)) == {"TiledAttention": 1}


def test_the_newer_exporter():
    g = Graph()
    q, k, v = (g.Transpose(g.input(BATCH, 20, HEADS, SIZE), perm=[0, 2, 1, 3]) for _ in range(3))
    k = g.Reshape(
        g.Transpose(g.Reshape(k, [-1, 20, SIZE]), perm=[0, 2, 1]), [BATCH, HEADS, SIZE, 20]
    )
    weights = g.Softmax(g.MatMul(g.Mul(q, 0.5), g.Mul(k, 0.5)))
    assert g.check(g.MatMul(weights, v)) == {"TiledAttention": 1}


@pytest.mark.parametrize(("axis", "fused"), [(2, True), (1, False)])
def test_grouped_heads_with_a_cache(axis, fused):
    """Repeating along axis 1 gives the heads in another order, which strides cannot."""
    g = Graph()
    wide = [BATCH, 2, 3, 9, SIZE] if axis == 2 else [BATCH, 3, 2, 9, SIZE]
    cached = [
        g.Concat(g.input(BATCH, 2, 7, SIZE), g.input(BATCH, 2, 2, SIZE), axis=2) for _ in "kv"
    ]
    k, v = (g.Reshape(g.Expand(g.Unsqueeze(x, [axis]), wide), [BATCH, 6, 9, SIZE]) for x in cached)
    weights = g.Softmax(g.MatMul(g.input(BATCH, 6, 2, SIZE), g.Transpose(k, perm=[0, 1, 3, 2])))
    steps = g.check(g.MatMul(weights, v), *cached)
    assert (steps["TiledAttention"], steps["Expand"]) == (1, 0 if fused else 2)


def test_grouped_heads_by_broadcasting():
    g = Graph()
    k = g.Transpose(g.Unsqueeze(g.input(1, 2, 19, SIZE), [2]), perm=[0, 1, 2, 4, 3])
    products = g.MatMul(g.input(1, 2, 3, 19, SIZE), g.Expand(k, [1, 2, 3, SIZE, 19]))
    flags = g.Expand(g.input(value=np.tri(19, dtype=bool)), [1, 2, 3, 19, 19])
    v = g.Expand(g.Unsqueeze(g.input(1, 2, 19, 5), [2]), [1, 2, 3, 19, 5])
    assert g.check(g.MatMul(g.Softmax(g.Where(flags, products, LOWEST)), v)) == {
        "TiledAttention": 1
    }


def test_a_mask_may_widen_the_scores():
    g = Graph()
    products = g.MatMul(g.input(1, SIZE), g.input(SIZE, 9))
    weights = g.Softmax(g.Add(products, g.Expand(g.input(3, 1, 9), [2, 3, 6, 9])))
    assert g.check(g.MatMul(weights, g.input(9, 5)))["TiledAttention"] == 1


@pytest.mark.parametrize("spoiled", range(3))
def test_nan_behind_a_mask_still_spreads(spoiled):
    g = Graph()
    y = attend(g, guarded(g, g.Softmax(MASKS["added flags"](g, scores(g)))))
    [x for x in g.feeds.values() if x.dtype == np.float32][spoiled][0, -1, 0] = np.nan
    assert g.check(y) == {"TiledAttention": 1}


@pytest.mark.parametrize("size", [1e-30, 1.0, 1e30])
def test_sharp_scores_over_values_of_any_size(size):
    g = Graph()
    weights = g.Softmax(g.Mul(scores(g), 6.0))
    values = np.abs(randn(BATCH, HEADS, 150, SIZE)) * np.float32(size)
    y = g.Div(g.MatMul(weights, g.input(value=values)), size)
    assert g.check(y)["TiledAttention"] == 1


NEAR_MISSES = {
    "another axis": lambda g, s: [g.Softmax(s, axis=2)],
    "logarithm": lambda g, s: [g.Mul(g.LogSoftmax(s), 0.01)],
    "scores are an output": lambda g, s: [g.Softmax(s), s],
    "weights are an output": lambda g, s: [w := g.Softmax(s), w],
    "guarded weights are read": lambda g, s: [guarded(g, w := g.Softmax(s)), g.Neg(w)],
    "guard fills with 1": lambda g, s: [guarded(g, g.Softmax(MASKS["added flags"](g, s)), 1.0)],
    "scale for each head": lambda g, s: [g.Softmax(g.Mul(s, g.weights(HEADS, 1, 1)))],
    "reciprocal": lambda g, s: [g.Softmax(g.Div(0.01, g.Abs(s)))],
    "capped after masking": lambda g, s: [g.Softmax(g.Tanh(g.Add(s, g.input(150))))],
    "filled from a tensor": lambda g, s: [g.Softmax(g.Where(visible(g), s, g.input(150)))],
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses(name):
    g = Graph()
    weights, *others = NEAR_MISSES[name](g, scores(g))
    assert "TiledAttention" not in g.check(attend(g, weights), *others)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("queries", [1, 21])
@pytest.mark.parametrize("extra", ["causal", "cache", "flags", "short mask", "lengths"])
def test_the_attention_operator(packed, queries, extra):
    g = Graph(opset=24)
    queries += extra == "causal"  # a lone query would only copy the first value
    shapes = [(6, queries), (2, 70), (2, 70)]
    operands = [
        g.input(BATCH, n, h * SIZE) if packed else g.input(BATCH, h, n, SIZE) for h, n in shapes
    ]
    operands += {
        "causal": list,
        "cache": lambda: [g.input(queries, 75), *(g.input(BATCH, 2, 5, SIZE) for _ in "kv")],
        "flags": lambda: [g.input(value=randn(BATCH, 1, queries, 70) > [[[[0]]], [[[9]]]])],
        "short mask": lambda: [g.input(queries, 66)],
        "lengths": lambda: ["", "", "", g.input(value=np.array([67, 0]))],
    }[extra]()
    attributes = {"q_num_heads": 6, "kv_num_heads": 2} if packed else {"softcap": 3.0}
    causal = int(extra in ("causal", "cache"))
    results = g.Attention(*operands, outputs=3, is_causal=causal, **attributes)
    g.check(*results[: 3 if extra == "cache" else 1], oracle=run_unfused)


def test_threads_do_not_change_the_bits():
    g = Graph()
    q, k, v = g.input(1, 200, SIZE), g.input(1, SIZE, 200), g.input(1, 200, SIZE)
    flags = g.input(value=np.tri(200, dtype=bool))
    g.check_threads(g.MatMul(g.Softmax(g.Where(flags, g.MatMul(q, k), LOWEST)), v))


@pytest.mark.parametrize("operator", [False, True])
def test_memory_is_linear_in_the_length(operator):
    def megabytes(length):
        g = Graph(opset=23)
        q, k, v = (g.input(1, 1, length, 4) for _ in range(3))
        if operator:
            return g.bench(g.Attention(q, k, v, is_causal=1))["peak_rss_mb"]
        flags = g.Expand(g.input(value=np.arange(length) < 64), [1, 1, length, length])
        products = g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2]))
        weights = g.Softmax(g.Add(products, g.Where(flags, 0.0, -np.inf)))
        return g.bench(g.MatMul(weights, v))["peak_rss_mb"]

    # The scores would take 38 MB, and the flags alone 9 MB.
    assert megabytes(3072) - megabytes(64) < 5


def halves(g, x, first=(0, 6), second=(6, 2**63 - 1)):
    return [g.Slice(x, [start], [end], [-1]) for start, end in (first, second)]


def turned(g, x, first, second):
    cos, sin = (g.input(("batch", BATCH), 1, ("length9", 9), SIZE) for _ in range(2))
    return g.Add(g.Mul(x, cos), g.Mul(g.Concat(g.Neg(second), first, axis=-1), sin))


def test_rotation_as_a_sum():
    g = Graph()
    x = heads(g, 9)
    assert g.check(turned(g, x, *halves(g, x))) == {"Rotation": 1}


@pytest.mark.parametrize("interleaved", [0, 1])
def test_the_rotary_embedding_operator(interleaved):
    g = Graph(opset=23)
    tables = g.input(BATCH, 9, SIZE // 2), g.input(BATCH, 9, SIZE // 2)
    y = g.RotaryEmbedding(g.input(BATCH, HEADS, 9, SIZE), *tables, interleaved=interleaved)
    assert g.check(y)["Rotation"] == 1 - interleaved


@pytest.mark.parametrize("bounds", [((6, 12), (0, 6)), ((1, 7), (6, 12)), ((0, 5), (5, 12))])
def test_other_slices_are_no_rotation(bounds):
    g = Graph()
    x = heads(g, 9)
    assert "Rotation" not in g.check(turned(g, x, *halves(g, x, *bounds)))

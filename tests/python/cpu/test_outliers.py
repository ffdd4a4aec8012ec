"""An outlier, NaN or infinity spoils only the results that read it."""

import numpy as np
import pytest

from support import assert_close, one_node, randn, run_ort, run_tenon

# One for each item of the batch.
SIZES = np.float32([1, 300, 3e3, 65535, 1e6, 1e9, 1e20])[:, None, None]


def convolve(x, w, dilation):
    pads = [size // 2 * dilation for size in w.shape[2:]]
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *((pad, pad) for pad in pads)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, [2 * n + 1 for n in pads], (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows[..., ::dilation, ::dilation], w, optimize=True)


def hot_pixels(x, w, share=0.02):
    x[:, 0] = np.where(np.random.default_rng(0).random(x[:, 0].shape) < share, SIZES, x[:, 0])


def many_hot_pixels(x, w):
    hot_pixels(x, w, 0.2)


def hidden_by_a_huge_unused_channel(x, w):
    many_hot_pixels(x, w)
    x[:, 1] *= SIZES
    w[:, 1] = w[1:, 0] = 0


def cancelled_between_two_frames(x, w):
    hot_pixels(x, w)
    x[:, 1], w[:, 1] = x[:, 0], -w[:, 0]


def huge_channel_and_sparse_weights(x, w):
    x[:, 0] *= SIZES
    w[randn(*w.shape, seed=1) < 0.8] = 0


def huge_columns_and_uneven_taps(x, w):
    x[:, 0, :, ::3] *= SIZES
    w[:, 0, :, :2] *= 1e-9


def huge_tap_beside_a_blank(x, w):
    x[:, 0, :9] = 0
    w[:, 0, -1, -1] = 1e9


def not_finite(x, w):
    x[[0, 1, 2], [0, 5, 23], [0, 9, 20], [7, 9, 21]] = np.nan, np.inf, -np.inf


@pytest.mark.parametrize(
    "spoil",
    [
        hot_pixels,
        many_hot_pixels,
        hidden_by_a_huge_unused_channel,
        cancelled_between_two_frames,
        huge_channel_and_sparse_weights,
        huge_columns_and_uneven_taps,
        huge_tap_beside_a_blank,
        not_finite,
    ],
)
@pytest.mark.parametrize(
    ("isa", "dilation", "taps"),
    [("", 1, (3, 3)), ("", 2, (3, 3)), ("portable", 1, (3, 3)), ("", 1, (1, 3)), ("", 2, (5, 1))],
)
def test_a_convolution_is_precise_beside_outliers(spoil, isa, dilation, taps):
    x, w = randn(len(SIZES), 24, 21, 22), randn(40, 24, *taps) / 15
    if taps != (3, 3):  # wide enough for the transforms to pay
        x, w = np.concatenate([x, -x[:, ::-1]] * 2, 1), np.concatenate([w, w[::-1]] * 2, 1)
    spoil(x, w)
    pads = [size // 2 * dilation for size in taps]
    model = one_node("Conv", {"x": x}, {"w": w}, pads=pads * 2, dilations=[dilation] * 2)
    y, threaded = (
        run_tenon(model, {"x": x}, "--threads", n, env={"TENON_ISA": isa})["y"] for n in (1, 5)
    )
    np.testing.assert_array_equal(threaded, y)

    with np.errstate(invalid="ignore"):
        exact = convolve(x, w, dilation)
        own_terms = np.sqrt(
            convolve(x.astype(np.float64) ** 2, w.astype(np.float64) ** 2, dilation)
        )
    finite = np.isfinite(exact)
    np.testing.assert_array_equal(y[~finite], exact[~finite])
    assert np.max(abs(y[finite] - exact[finite]) / own_terms[finite]) < 1e-3


def weighted(op, *shape, **attributes):
    return op, {"w": randn(*shape)}, attributes


LOCAL_OPERATORS = [
    weighted("Conv", 20, 1, 3, 3, group=20, pads=[1] * 4),
    weighted("Conv", 20, 4, 3, 3, group=5, strides=[2, 2]),
    weighted("Conv", 40, 1, 5, 5, group=20),
    weighted("Conv", 34, 10, 2, 3, group=2, dilations=[4, 1], pads=[4, 0, 4, 1]),
    weighted("ConvTranspose", 20, 7, 3, 3, strides=[2, 2]),
    weighted("ConvTranspose", 20, 1, 2, 2, strides=[3, 3], group=20),
    weighted("MatMul", 13, 21),
    ("AveragePool", {}, {"kernel_shape": [5, 5], "pads": [2] * 4}),
    ("LpPool", {}, {"kernel_shape": [3, 3]}),
    ("GlobalAveragePool", {}, {}),
    ("LRN", {}, {"size": 3}),
    ("Softmax", {}, {"axis": 1}),
    ("LayerNormalization", {"scale": randn(13)}, {}),
    ("InstanceNormalization", {"scale": randn(20), "bias": randn(20)}, {}),
    ("CumSum", {"axis": np.array(3)}, {"exclusive": 1}),
    ("Resize", {"roi": np.float32([]), "scales": np.float32([1, 1, 2, 2])}, {"mode": "linear"}),
    ("Resize", {"roi": np.float32([]), "scales": np.float32([1, 1, 1, 2])}, {"mode": "linear"}),
]


@pytest.mark.parametrize(("op", "constants", "attributes"), LOCAL_OPERATORS)
def test_results_that_do_not_read_an_outlier_keep_their_value(op, constants, attributes):
    clean = np.repeat(randn(1, 20, 12, 13), 3, 0)
    x, nudged = clean.copy(), clean.copy()
    x[:, 5, 6, 6], nudged[:, 5, 6, 6] = (1e15, np.inf, np.nan), 10
    model = one_node(op, {"x": x}, constants, **attributes)
    want = run_ort(model, {"x": clean})["y"]
    elsewhere = abs(run_ort(model, {"x": nudged})["y"] - want) < 1e-7
    assert elsewhere.mean() > 0.8
    assert_close(run_tenon(model, {"x": x})["y"][elsewhere], want[elsewhere])

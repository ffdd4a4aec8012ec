"""Each MLX primitive, in every type and at its edges, against MLX itself."""

from functools import partial

import mlx.core as mx
import numpy as np
import pytest

from mlx_support import (
    as_one_node,
    assert_matches_mlx,
    assign,
    convert,
    each,
    integers,
    normal,
    to_numpy,
    trace,
)
from support import run_ort, run_tenon

INF, NAN = float("inf"), float("nan")
INTEGERS = [mx.int8, mx.int16, mx.int32, mx.int64, mx.uint8, mx.uint16, mx.uint32, mx.uint64]
FLOATS = [mx.float32, mx.float16, mx.bfloat16, mx.float64]
EDGES = [0.0, -0.0, 1e-20, -1e-7, 3e-4, 0.2, -0.26, 0.5, -0.999, 1, -1, 1.5, -2.5, 7, 30, -30]
EDGES += [INF, -INF, NAN]


def named(names):
    return each(*(getattr(mx, name) for name in names.split()))


def whole_range(dtype, *shape, seed=0):
    """Values of every magnitude that the type has."""
    if dtype == mx.bool_:
        return integers(0, 2, *shape, dtype=dtype, seed=seed)
    if dtype in FLOATS:
        return normal(*shape, dtype=dtype, seed=seed)
    generator = np.random.default_rng(seed)
    values = generator.integers(-(2**63), 2**63, shape) >> (64 - 8 * dtype.size)
    return mx.array(values >> generator.choice([0, 0, 4, 4 * dtype.size - 1], shape)).astype(dtype)


def test_functions_at_their_edges():
    functions = named(
        "abs negative sign square sqrt rsqrt exp expm1 log log2 log10 log1p erfinv sigmoid tanh "
        "sinh cosh arcsin arccos arctan arcsinh arccosh arctanh floor ceil round isnan isinf"
    )
    assert_matches_mlx(functions, mx.array(EDGES))
    assert_matches_mlx(named("sin cos tan erf"), mx.array(EDGES[:-3]))


def test_functions_keep_their_relative_precision_near_zero():
    x = mx.array(np.float32(np.outer([-1, 1], np.logspace(-12, -0.01, 200))))
    assert_matches_mlx(lambda x: [f(x) / x for f in (mx.expm1, mx.log1p, mx.erfinv)], x)


def test_erfinv_up_to_the_last_float():
    assert_matches_mlx(mx.erfinv, mx.array(1 - np.float32(2.0) ** -np.arange(1, 25, dtype="f")))


def test_logarithms_of_exact_powers_are_whole():
    twos, tens = mx.array([2.0**i for i in range(-20, 30)]), mx.array([10.0**i for i in range(10)])
    assert_matches_mlx(lambda a, b: [mx.floor(mx.log2(a)), mx.ceil(mx.log10(b))], twos, tens)


def test_operators_on_every_pair_of_edges():
    functions = named(
        "add subtract multiply divide maximum minimum logaddexp arctan2 remainder power "
        "greater less_equal equal not_equal"
    )
    assert_matches_mlx(functions, mx.array(EDGES)[:, None], mx.array(EDGES))


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_functions_in_other_floats(dtype):
    x = (mx.tanh(normal(3, 5)) * 0.45 + 0.5).astype(dtype)
    functions = named(
        "sqrt rsqrt exp expm1 log log2 log1p erf erfinv sigmoid tanh sin cos tan sinh arcsin "
        "arctan floor ceil softmax logsumexp"
    )
    assert_matches_mlx(functions, x)
    assert_matches_mlx(named("logaddexp arctan2 power"), x, x[::-1] + 1)


@pytest.mark.parametrize("dtype", [mx.bool_, *INTEGERS, mx.float16, mx.float64], ids=str)
def test_operators_in_every_type(dtype):
    def everything(x, y, i):
        return [
            *named("add multiply maximum minimum greater less_equal equal not_equal")(x, y),
            *named("abs square sign min max argmin argmax all any sum")(x),
            *(f(x, axis=1) for f in (mx.min, mx.max, mx.prod, mx.argmax, mx.cumsum)),
            *(f(x, 0, inclusive=False, reverse=True) for f in (mx.cummax, mx.cummin, mx.cumprod)),
            *([] if dtype == mx.bool_ else [-x, x - y, mx.sort(x), mx.argsort(x, 0)]),
            mx.where(x > y, x, y),
            mx.pad(x, 1, constant_values=y[0, 0]),
            x[i],
            assign(x, i[:2], y[:2]),
            x.at[i].add(y[:3]),
            x.at[i].maximum(y[:3]),
            x.astype(mx.bool_),
            x.astype(mx.float32),
        ]

    x, y = whole_range(dtype, 4, 9), whole_range(dtype, 4, 9, seed=1)
    assert_matches_mlx(everything, x, y, mx.array([3, -4, 3]))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_arithmetic_wraps_and_truncates(dtype):
    def everything(x, y, small):
        bitwise = named("bitwise_and bitwise_or bitwise_xor floor_divide remainder")
        shifts = named("left_shift right_shift power")
        return [*bitwise(x, y), *mx.divmod(x, y), *shifts(x, small), x**3, x**0, mx.floor(x)]

    small = integers(0, 8 * dtype.size, 40, dtype=dtype)
    assert_matches_mlx(
        everything, whole_range(dtype, 40), whole_range(dtype, 40, seed=1) | 2, small
    )


def test_reductions_and_sorts_with_infinities_and_nan():
    x = mx.array([[1, NAN, -3, INF], [NAN, INF, NAN, 0], [-INF] * 4, [INF, 2, -INF, 2]])
    functions = [mx.max, mx.min, mx.sort, mx.argsort, mx.logsumexp]
    assert_matches_mlx(each(*(partial(f, axis=axis) for f in functions for axis in (0, 1))), x)


def with_many_nans(dtype, *shape):
    picks = integers(0, 12, *shape)
    return mx.where(picks < 3, mx.array([NAN, INF, -INF])[picks % 3], normal(*shape)).astype(dtype)


@pytest.mark.parametrize("dtype", [mx.float32, mx.float16], ids=str)
@pytest.mark.parametrize("name", ["argmax", "argmin", "cummax", "cummin"])
@pytest.mark.parametrize("axis", [0, 1])
def test_extremes_find_and_keep_nan(name, axis, dtype, tmp_path):
    """NumPy is the oracle: MLX agrees with it in 0.32.5, and before that differed by device."""
    x = with_many_nans(dtype, 21, 19)
    traced = trace(tmp_path / "graph.json", partial(getattr(mx, name), axis=axis), x)
    oracle = {"cummax": np.maximum.accumulate, "cummin": np.minimum.accumulate}.get(name)
    want = (oracle or getattr(np, name))(to_numpy(x), axis)
    traced.expected = {key: want.astype(old.dtype) for key, old in traced.expected.items()}
    traced.check(run_ort(convert(traced.path), traced.feeds))
    traced.check(run_tenon(traced.path, traced.feeds))


@pytest.mark.parametrize("dtype", [mx.float32, mx.float16], ids=str)
def test_scattered_extremes_of_nan(dtype):
    assert_matches_mlx(
        lambda x, at, y: [x.at[at].maximum(y), x.at[at].minimum(y)],
        with_many_nans(dtype, 30, 9),
        integers(-30, 30, 70),
        with_many_nans(dtype, 70, 9),
    )


def test_empty_tensors():
    def everything(x, y):
        reductions = [f(x, 0) for f in (mx.sum, mx.prod, mx.all, mx.any)]
        return [*reductions, x.T @ x, mx.concatenate([x, y]), mx.pad(x, 1), y[2:1], x.reshape(3, 0)]

    assert_matches_mlx(everything, normal(0, 3), normal(2, 3))


@pytest.mark.parametrize("dtype", [mx.float32, mx.float16, mx.bfloat16, *INTEGERS], ids=str)
def test_views_as_every_other_type(dtype):
    x = whole_range(dtype, 2, 16)
    if dtype in FLOATS:
        x = mx.array([*EDGES[:-1], 1e-40, 6e-8, 65504, 2.0**-14, 2 - 2.0**-23, 3e38]).astype(dtype)
    assert_matches_mlx(lambda x: [x.view(other) for other in INTEGERS if other != dtype], x)
    if dtype in FLOATS:
        assert_matches_mlx(
            lambda bits: [y := bits.view(dtype), y.view(mx.uint8)], x.view(mx.uint16)
        )


def test_random_bits_for_any_count_and_width():
    def draw(key):
        return [
            mx.random.split(key, 3),
            mx.random.uniform(shape=(3, 3), key=key),
            mx.random.uniform(shape=(7,), dtype=mx.float16, key=key),
            mx.random.normal((2, 5), key=key),
            mx.random.randint(0, 9, (1,), key=key),
            mx.random.categorical(mx.zeros((4, 6)), key=key),
            mx.random.permutation(9, key=key),
        ]

    key = mx.random.key(2**40 + 11)
    assert_matches_mlx(draw, key)
    assert_matches_mlx(lambda x: [x, *draw(key)], normal(1))


def test_slices_and_their_updates():
    generator = np.random.default_rng(0)

    def bound():
        return None if generator.random() < 0.3 else int(generator.integers(-5, 7))

    def cut():
        return slice(bound(), bound(), int(generator.choice([1, 1, 1, 2, -1, -3])))

    x = normal(5, 6)
    cuts = [(cut(), cut()) for _ in range(120)]
    assert_matches_mlx(lambda x: [x[c] for c in cuts], x)
    assert_matches_mlx(lambda x: [assign(x, c, -x[c]) for c in cuts if x[c].size], x)


def test_indexing():
    def everything(x, i, j, start):
        return [
            x[i, j],
            x[:, i],
            x[i, :, j],
            x[..., j[0]],
            x[1:3, i, ::2],
            x[i[0, 0]],
            x[i.astype(mx.int8), i % 2, j.astype(mx.int64)],
            mx.take(x, i),
            mx.take_along_axis(x, i[None], 1),
            mx.put_along_axis(x, j[None, None], mx.array(2.0), 2),
            assign(x, (i[0], slice(1, 3), j), 7.0),
            assign(x, x > 0, 0.5),
            x.at[:, i].multiply(3.0),
            x.at[i, j].minimum(0.0),
            mx.slice(x, start, (0, 2), (2, 3, 1)),
            mx.slice_update(x, x[:2, :3, :1], start, (0, 2)),
            mx.as_strided(x, (2, 3, 2), (7, -2, 0), 9),
            mx.diagonal(x, 1, 1, 2),
            mx.roll(x, 2, 1),
            mx.tile(x, (2, 1, 1)),
            mx.repeat(x, 2, 2),
            mx.tril(x),
            mx.pad(x, 2, mode="edge"),
        ]

    i, j = mx.array([[3], [-1], [0]]), mx.array([2, 0])
    assert_matches_mlx(everything, normal(4, 5, 3), i, j, mx.array([1, 2]))


def test_ranges_take_their_type_from_what_they_meet():
    def ranges(x, n):
        return [
            mx.arange(3, dtype=mx.int64) + n,
            mx.exp(mx.arange(3.0)).astype(mx.int32),
            (mx.arange(1.0, 4.0) / mx.arange(3.0, 0.0, -1.0) * mx.arange(3.0)).astype(mx.int32),
            (mx.arange(1, 4) // mx.arange(3, 0, -1)).astype(mx.float32),
            mx.arange(4.0).sum(),
            mx.arange(0, 900, 0.3),
            mx.arange(0.5, 6, 1.7, dtype=mx.int32),
            mx.arange(300000).reshape(-1, 3)[::1000] * x,
            mx.linspace(0, 1, 3) * x,
        ]

    assert_matches_mlx(ranges, normal(3), mx.array(2**40, mx.int64))


def test_convolutions_of_any_geometry():
    generator = np.random.default_rng(0)
    for spatial, groups in ((1, 1), (1, 2), (2, 1), (2, 2), (3, 1)):
        x, w = normal(2, *(7, 6, 5)[:spatial], 4), normal(6, *(3, 2, 2)[:spatial], 4 // groups)

        def draw(low, high, spatial=spatial):
            return generator.integers(low, high, spatial).tolist()

        settings = [
            (
                draw(1, 3),
                (draw(0, 6), draw(0, 6)),
                draw(1, 3),
                draw(1, 2 + i % 3),
                groups,
                i % 2 > 0,
            )
            for i in range(12)
        ]
        assert_matches_mlx(lambda x, w, s=settings: [mx.conv_general(x, w, *g) for g in s], x, w)


def test_products():
    def products(a, b, experts, rows, picks):
        return [
            a @ b,
            a[0, 0] @ b,
            mx.einsum("bij,jk->bki", a, b),
            mx.addmm(a[..., :1], a, b, 0.5, -2),
            mx.addmm(b[0], a[0], b, 3, 0.25),
            mx.gather_mm(a, experts, rows, picks),
            mx.gather_mm(a[..., None, None, :], experts, rhs_indices=picks[:, :1]),
            mx.gather_mm(a[0, :3, None, None], experts, rhs_indices=picks),
        ]

    rows, picks = integers(0, 2, 3, 2), integers(0, 4, 3, 2, seed=1)
    assert_matches_mlx(products, normal(2, 3, 8), normal(8, 5), normal(4, 8, 5), rows, picks)


def test_block_masks():
    def products(a, b, mask):
        halves = mask.T.astype(mx.float32) / 2
        masks = [(mask,), (None, mask, mask.T), (halves, halves.T, halves)]
        return [mx.block_masked_mm(a, b, 32, *chosen) for chosen in masks]

    mask = mx.array([[True, False], [True, True]])
    assert_matches_mlx(products, normal(2, 50, 40) / 4, normal(40, 35), mask)


@pytest.mark.parametrize("size", [2, 64, 256, 8192])
def test_hadamard(size):
    assert_matches_mlx(mx.hadamard_transform, normal(2, size))


@pytest.mark.parametrize("bits", [2, 3, 4, 5, 6, 8])
def test_quantized_weights(bits):
    scheme = {"group_size": 32 if bits % 2 else 64, "bits": bits}
    weights, stack = (
        mx.quantize(normal(6, 128) / 8, **scheme),
        mx.quantize(normal(3, 4, 128) / 8, **scheme),
    )
    mx.eval(weights, stack)

    def products(x, picks, *given):
        return [
            mx.quantized_matmul(x, *weights, **scheme),
            mx.quantized_matmul(x[0, 0], *weights, **scheme),
            mx.quantized_matmul(x, *given, **scheme),
            mx.quantized_matmul(x[..., :6], *weights, transpose=False, **scheme),
            mx.gather_qmm(x, *stack, rhs_indices=picks, **scheme),
            mx.dequantize(*given, **scheme),
            *mx.quantize(x, **scheme),
        ]

    assert_matches_mlx(
        products, normal(2, 3, 128), mx.array([2, 0]), *mx.quantize(normal(5, 128) / 8, **scheme)
    )


@pytest.mark.parametrize("mode", ["mxfp4", "mxfp8", "nvfp4"])
def test_floating_point_codes(mode):
    weights = mx.quantize(normal(6, 64) / 8, mode=mode)
    assert_matches_mlx(partial(mx.quantized_matmul, mode=mode), normal(2, 64), *weights)


def test_gradients_are_graphs_like_any_other():
    def loss(w, x):
        y = mx.tanh(mx.conv2d(x, w, stride=2, padding=1))
        return mx.logsumexp(y.max(axis=1)[:, mx.array([0, 0, 2])], -1).mean()

    assert_matches_mlx(mx.grad(loss, (0, 1)), normal(3, 3, 3, 2) / 4, normal(2, 6, 6, 2))


@pytest.mark.parametrize("dtype", [mx.float32, mx.float16], ids=str)
def test_fused_norms(dtype):
    x, row, one = normal(2, 3, 8, dtype=dtype) * 300, normal(8, dtype=dtype), mx.array(1, dtype)
    rms, layer = as_one_node("RMSNorm", 0.1), as_one_node("LayerNorm", 0.1)
    assert_matches_mlx(lambda x, w: mx.fast.rms_norm(x, w, 0.1), x, row, edit=rms)
    assert_matches_mlx(lambda x, _: mx.fast.rms_norm(x, None, 0.1), x, one, edit=rms)
    assert_matches_mlx(lambda x, _, b: mx.fast.layer_norm(x, None, b, 0.1), x, one, row, edit=layer)


@pytest.mark.parametrize("traditional", [False, True])
@pytest.mark.parametrize(
    ("shape", "dims", "offset"),
    [((2, 5, 8), 8, 0), ((2, 3, 4, 6), 4, [900, 3]), ((1, 1, 2, 1, 4), 2, 7)],
)
def test_fused_rope(traditional, shape, dims, offset):
    def rope(x, offset):
        return mx.fast.rope(x, dims, traditional=traditional, base=500, scale=0.25, offset=offset)

    edit = as_one_node("RoPE", dims, traditional, 500.0, 0.25, True)
    assert_matches_mlx(rope, normal(*shape), mx.array(offset), edit=edit)


@pytest.mark.parametrize("key_heads", [1, 2, 4])
@pytest.mark.parametrize("mask", [None, "causal", (2, 4, 3, 5), (3, 5), (2, 1, 1, 5)], ids=str)
def test_fused_attention(key_heads, mask):
    has_sinks, is_array = key_heads == 2, isinstance(mask, tuple)

    def attend(q, k, v, *rest):
        extras = {"mask": rest[0] if is_array else mask, "sinks": rest[-1] if has_sinks else None}
        return mx.fast.scaled_dot_product_attention(q, k, v, scale=0.4, **extras)

    inputs = [normal(2, 4, 3, 4), normal(2, key_heads, 5, 4), normal(2, key_heads, 5, 6)]
    if is_array:
        inputs.append(normal(*mask) > 0.3 if key_heads > 1 else normal(*mask))
    edit = as_one_node("ScaledDotProductAttention", 0.4, mask == "causal", has_sinks, False)
    assert_matches_mlx(attend, *inputs, *[normal(4)] * has_sinks, edit=edit)


def test_dequantizing_as_one_node():
    dequantize = partial(mx.dequantize, group_size=32, bits=6)
    edit = as_one_node("Quantize", 32, 6, 0, True)
    assert_matches_mlx(dequantize, *mx.quantize(normal(3, 64), 32, 6), edit=edit)


@pytest.mark.parametrize(
    ("mode", "method"), list(enumerate(["maximum", "minimum", "add", "multiply"]))
)
def test_slice_update_with_a_mode(mode, method):
    edit = as_one_node("SliceUpdate", mode, [1, 0], [3, 5], [1, 2])

    def update(x, u):
        return getattr(x.at[1:3, 0:5:2], method)(u)

    assert_matches_mlx(update, normal(4, 5), normal(2, 3), edit=edit)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("size", [1, 4, 7])
def test_search_sorted(side, size):
    """This MLX has no searchsorted, so NumPy gives the answer."""
    table, values = mx.array([-INF, -1, 0.5, 0.5, 7, INF, NAN][-size:]), mx.array([EDGES])
    want = mx.array(np.searchsorted(to_numpy(table), to_numpy(values), side).astype(np.uint32))
    edit = as_one_node("SearchSorted", side == "right")
    assert_matches_mlx(lambda *_: want, table, values, edit=edit)


@pytest.mark.parametrize("length", [16, 15, 400])
def test_spectra(length):
    def spectra(x, w):
        z = mx.fft.rfft(x)
        turned = z[::-1] * mx.exp(1j * w) / (mx.conj(z).sum(0) + 99)
        plane = mx.fft.ifft2(mx.fft.fft2(x) * (2 - 1j))
        gram = mx.concatenate([z, -z.square()]).T[:3] @ mx.pad(z, ((1, 2), (0, 0)))
        return [
            z.abs(),
            mx.fft.irfft(turned, length),
            plane.imag,
            mx.fft.irfft2(mx.fft.rfft2(x), x.shape),
            gram.astype(mx.float32),
        ]

    assert_matches_mlx(spectra, normal(3, length) / length**0.5, normal(length // 2 + 1))

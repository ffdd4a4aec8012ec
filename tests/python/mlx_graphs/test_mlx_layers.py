"""Layers and whole models: MLX's answers, in the operators that people want to deploy."""

import random
from functools import partial

import mlx.core as mx
import mlx.nn as nn
import pytest

from mlx_support import (
    assert_matches_mlx,
    assign,
    cnn,
    each,
    integers,
    normal,
    trace,
    trained,
    transformer,
)
from support import operators, tenon_json

IMAGE, SIGNAL, VOLUME = (2, 8, 9, 4), (2, 9, 4), (1, 4, 6, 4, 2)


def lowered(layer, *shape):
    return operators(assert_matches_mlx(layer, normal(*shape)))


@pytest.mark.parametrize(
    ("layer", "shape", "op"),
    [
        (nn.MaxPool1d(3, 2, 1), SIGNAL, "MaxPool"),
        (nn.MaxPool1d(3), SIGNAL, "MaxPool"),
        (nn.MaxPool2d(2), IMAGE, "MaxPool"),
        (nn.MaxPool2d((2, 3)), IMAGE, "MaxPool"),
        (nn.MaxPool2d((1, 3), (2, 1), (0, 1)), IMAGE, "MaxPool"),
        (nn.MaxPool2d(2, 2, 1), (1, 6, 6, 1), "MaxPool"),
        (nn.MaxPool2d((8, 9)), IMAGE, "MaxPool"),
        (nn.MaxPool3d(2), VOLUME, "MaxPool"),
        (nn.AvgPool1d(2, 1, 1), SIGNAL, "AveragePool"),
        (nn.AvgPool2d(3, 2, 1), IMAGE, "AveragePool"),
        (nn.AvgPool3d(3, 1), VOLUME, "AveragePool"),
        (lambda x: x.reshape(2, 4, 2, 3, 3, 4).mean((2, 4)), IMAGE, "AveragePool"),
        (nn.Upsample((2, 3)), IMAGE, "Resize"),
        (trained(nn.ConvTranspose2d(4, 3, 3, 2, 1, output_padding=1)), IMAGE, "ConvTranspose"),
        (trained(nn.Conv1d(4, 4, 3, groups=4)), SIGNAL, "Conv"),
        (trained(nn.Conv3d(2, 3, 2)), VOLUME, "Conv"),
    ],
)
def test_a_channels_last_layer_is_one_operator(layer, shape, op):
    assert lowered(layer, *shape) == ["Transpose", op, "Transpose"]


@pytest.mark.parametrize(
    ("layer", "op"),
    [
        (nn.relu, "Relu"),
        (nn.relu6, "Clip"),
        (nn.leaky_relu, "LeakyRelu"),
        (nn.hardswish, "HardSwish"),
        (nn.softplus, "Softplus"),
        (trained(nn.PReLU(4)), "PRelu"),
        (trained(nn.LayerNorm(4)), "LayerNormalization"),
        (nn.LayerNorm(4, affine=False), "LayerNormalization"),
        (partial(mx.softmax, axis=1), "Softmax"),
        (partial(mx.mean, axis=1, keepdims=True), "ReduceMean"),
    ],
)
def test_a_formula_is_one_operator(layer, op):
    assert lowered(lambda x: layer(x * 4), *SIGNAL) == ["Mul", op]


def test_lookalikes_keep_their_meaning():
    def windows(x, strides, offset=0):
        return mx.as_strided(x, (2, 3, 2, 4), strides, offset)

    lookalikes = each(
        lambda x: windows(x, (36, 12, 8, 1)).max(2),
        lambda x: windows(x, (36, 12, 4, 1), 4).max(2),
        lambda x: windows(x, (36, 8, 4, 1)).mean(2),
        lambda x: windows(x, (4, 12, 4, 1)).mean(2),
        lambda x: x.reshape(2, 3, 3, 4).max(1),
        lambda x: x.reshape(2, 3, 3, 4).transpose(0, 3, 2, 1).max(2),
        lambda x: x.reshape(2, 3, 3, 4).sum(2) * 0.3,
        lambda x: nn.MaxPool1d(3, 2)(mx.pad(x - 9, ((0, 0), (1, 1), (0, 0)))),
        lambda x: nn.AvgPool1d(2, 1, 2)(x),
        lambda x: mx.maximum(x, 2 * x),
        lambda x: mx.minimum(mx.maximum(x, 1), -1),
        lambda x: mx.maximum(x[0, 0], mx.zeros((3, 4))),
        lambda x: mx.broadcast_to(x[:1, :1], (2, 9, 4)) + 1,
    )
    assert_matches_mlx(lookalikes, normal(*SIGNAL))


def test_every_activation():
    names = (
        "celu elu gelu gelu_approx gelu_fast_approx glu hard_shrink hard_tanh log_sigmoid "
        "log_softmax mish relu2 selu silu softmin softshrink softsign step"
    )
    assert_matches_mlx(each(*(getattr(nn, name) for name in names.split())), normal(3, 8) * 4)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.GroupNorm(2, 4), IMAGE),
        (nn.GroupNorm(2, 4, pytorch_compatible=True), SIGNAL),
        (nn.InstanceNorm(4, affine=True), IMAGE),
        (nn.BatchNorm(4, track_running_stats=False), SIGNAL),
        (nn.Upsample(1.5, "nearest"), IMAGE),
        (nn.Upsample(2, "linear", align_corners=True), IMAGE),
        (nn.Upsample(2, "cubic"), SIGNAL),
        (nn.RNN(4, 3), SIGNAL),
        (nn.GRU(4, 3), SIGNAL),
        (nn.LSTM(4, 3), SIGNAL),
        (nn.ALiBi(), IMAGE),
        (nn.SinusoidalPositionalEncoding(6), (5,)),
        (nn.RoPE(2, traditional=True), SIGNAL),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_layers(layer, shape):
    assert_matches_mlx(trained(layer), normal(*shape))


def test_an_encoder_and_decoder_with_a_mask():
    model = trained(nn.Transformer(8, 2, 1, 1, 16))
    mask = nn.MultiHeadAttention.create_additive_causal_mask(3)
    assert_matches_mlx(lambda a, b: model(a, b, None, mask, None), normal(2, 5, 8), normal(2, 3, 8))


def test_a_cnn_is_its_layers_and_fits_metis(tmp_path):
    layers = ["Conv", "Relu", "MaxPool", "Conv", "Relu", "AveragePool", "Flatten", "Gemm"]
    assert lowered(cnn(), 2, 16, 16, 3) == ["Transpose", *layers]
    traced = trace(tmp_path / "cnn.json", cnn(), normal(2, 16, 16, 3))
    assert tenon_json("check", traced.path, "--target", "metis")["accelerated_compute"] > 0.99


class Branches(nn.Module):
    """A residual, a squeeze and excitation, a skip connection and two global poolings."""

    def __init__(self):
        super().__init__()
        self.stem, self.depthwise = nn.Conv2d(3, 6, 3, padding=1), nn.Conv2d(6, 6, 3, groups=6)
        self.excite, self.down = nn.Linear(6, 6), nn.Conv2d(6, 4, 2, stride=2, bias=False)
        self.norm, self.head = nn.BatchNorm(7), nn.Linear(14, 3)

    def __call__(self, x):
        x = nn.relu6(self.stem(x))
        x = x + nn.silu(self.depthwise(mx.pad(x, ((0, 0), (0, 2), (1, 1), (0, 0)))))
        x = x * mx.sigmoid(self.excite(x.mean((1, 2))))[:, None, None]
        x = self.norm(mx.concatenate([mx.split(x, 2, -1)[1], nn.Upsample(2)(self.down(x))], -1))
        return self.head(mx.concatenate([x.mean((1, 2)), x.max((1, 2))], -1))


def test_transposes_cancel_across_branches():
    ops = lowered(trained(Branches()), 2, 6, 8, 3)
    assert (ops.count("Transpose"), ops.count("Expand")) == (1, 0)
    assert (ops.count("GlobalAveragePool"), ops.count("GlobalMaxPool")) == (2, 1)


@pytest.mark.parametrize("dtype", [mx.float32, mx.float16, mx.bfloat16], ids=str)
@pytest.mark.parametrize("shapeless", [False, True])
def test_whole_models(dtype, shapeless):
    layers = [nn.Linear(8, 8), nn.RMSNorm(8), nn.SiLU(), nn.Linear(8, 3), partial(mx.mean, axis=1)]
    model = trained(nn.Sequential(*layers))
    model.set_dtype(dtype)
    assert_matches_mlx(model, normal(2, 5, 8, dtype=dtype), shapeless=shapeless)


def test_a_transformer_has_no_broadcasts_left():
    ops = operators(assert_matches_mlx(transformer(), integers(0, 20, 2, 6)))
    assert "Expand" not in ops and ops.count("LayerNormalization") == 1


@pytest.mark.parametrize("bits", [3, 4, 8])
@pytest.mark.parametrize("is_evaluated", [False, True])
def test_quantized_weights_stay_small(bits, is_evaluated):
    model = trained(nn.Sequential(nn.Embedding(300, 256), nn.Linear(256, 300)))
    nn.quantize(model, bits=bits)
    if is_evaluated:
        mx.eval(model.parameters())
    written = assert_matches_mlx(lambda x: model(x), integers(0, 300, 2, 3))
    assert written.ByteSize() < 2 * 300 * 256 * (max(bits, 4) + 1.5) / 8


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
def test_weights_that_the_model_dequantizes_stay_small(bits):
    weights = mx.quantize(normal(300, 256) / 16, bits=bits)
    mx.eval(weights)
    written = assert_matches_mlx(lambda x: x @ mx.dequantize(*weights, bits=bits), normal(2, 300))
    assert written.ByteSize() < 300 * 256 * (bits + 1.5) / 8


def test_a_cnn_in_half_precision():
    model = cnn()
    model.set_dtype(mx.float16)
    assert "MaxPool" in operators(assert_matches_mlx(model, normal(2, 16, 16, 3, dtype=mx.float16)))


def test_weights_that_were_never_evaluated_become_constants():
    mx.random.seed(0)
    layer = nn.Linear(400, 500)
    assert lowered(lambda x: layer(x), 2, 400) == ["Gemm"]


def random_step(pick, x, others):
    """One more operation on `x`, chosen by shapes and seeds alone."""
    axis, seed = pick.randrange(x.ndim), pick.randrange(99)
    size, channels = x.shape[axis], x.shape[-1]
    before = (slice(None),) * axis
    alike = [y for y in others if y.shape == x.shape]
    weights = normal(pick.randint(1, 4), *[pick.randint(1, 3)] * (x.ndim - 2), channels, seed=seed)
    pools = {3: (nn.MaxPool1d, nn.AvgPool1d), 4: (nn.MaxPool2d, nn.AvgPool2d)}.get(x.ndim)
    steps = [
        lambda: pick.choice([nn.relu, mx.tanh, nn.gelu, mx.abs, nn.leaky_relu, nn.relu6])(x),
        lambda: pick.choice([mx.add, mx.subtract, mx.maximum])(pick.choice(alike), x),
        lambda: x * normal(*[pick.choice([1, n]) for n in x.shape[axis:]], seed=seed),
        lambda: mx.where(normal(channels, seed=seed) > 0, x, pick.choice(alike)),
        lambda: x.transpose(pick.sample(range(x.ndim), x.ndim)),
        lambda: pick.choice([mx.sum, mx.mean, mx.max, mx.logsumexp])(x, axis, keepdims=True),
        lambda: x - x.mean(axis, keepdims=True),
        lambda: pick.choice([mx.softmax, mx.cumsum, mx.cummax, mx.sort])(x, axis),
        lambda: mx.concatenate([x, pick.choice(alike)], axis),
        lambda: mx.pad(x, [(pick.randint(0, 1), pick.randint(0, 1)) for _ in x.shape]),
        lambda: x[(*before, slice(None, None, pick.choice([2, -1, -2])))],
        lambda: mx.split(x, [size // 2], axis)[1],
        lambda: assign(x, (*before, slice(size // 2, None)), 0.5),
        lambda: mx.take(x, integers(-size, size, 3, seed=seed), axis),
        lambda: mx.repeat(x, 2, axis),
        lambda: mx.flatten(x, axis, axis + 1) if x.ndim > 2 and axis < x.ndim - 1 else x,
        lambda: mx.expand_dims(x, axis) if x.ndim < 4 else x,
        lambda: x @ normal(channels, 3, seed=seed) / 2 + normal(3, seed=seed),
        lambda: x.flatten(1) @ normal(4, x.size // x.shape[0], seed=seed).T / 4,
    ]
    if pools:
        steps += [lambda: mx.conv_general(x, weights / 3, pick.randint(1, 2), 1)] * 4
        steps += [lambda: pick.choice(pools)(2, pick.randint(1, 2), 1)(x)] * 2
    return pick.choice(steps)()


@pytest.mark.parametrize("seed", range(12))
def test_random_compositions(seed):
    def chain(x, pick):
        values = [x]
        for _ in range(14):
            y = random_step(pick, values[-1], values)
            values.append(y if y.size < 4000 else values[-1])
        return [values[-1], pick.choice(values[1:])]

    def chains(x):
        return [y + 0 for i in range(4) for y in chain(x, random.Random(4 * seed + i))]

    assert_matches_mlx(chains, normal(2, 5, 4, 3))


@pytest.mark.parametrize("pool", [nn.MaxPool2d(3, 2), nn.MaxPool2d(2), nn.AvgPool2d(2)], ids=str)
def test_zeros_around_a_pooling_survive_onnx_runtimes_optimizer(pool):
    conv, border = trained(nn.Conv2d(4, 3, 1)), ((0, 0), (2, 2), (2, 2), (0, 0))
    assert_matches_mlx(lambda x: pool(mx.pad(conv(x), border)), normal(*IMAGE))

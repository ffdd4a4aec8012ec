"""Convolutional networks on the channels-last steps: their results, and which steps they become."""

import numpy as np
import pytest

from fusion_support import Graph, run_unfused
from support import assert_close, randn, run_ort, run_tenon, save, tenon


def conv(g, x, inputs, outputs, kernel=3, rank=2, **attributes):
    """A convolution that keeps the size, unless the attributes say otherwise."""
    group_inputs = inputs // attributes.get("group", 1)
    scale = (group_inputs * kernel**rank) ** -0.5
    weights = g.weights(outputs, group_inputs, *[kernel] * rank, scale=scale)
    if "auto_pad" not in attributes:
        attributes.setdefault("pads", [kernel // 2] * 2 * rank)
    return g.Conv(x, weights, g.weights(outputs), **attributes)


def batch_norm(g, x, channels):
    variance = np.abs(randn(channels)) + np.float32(0.5)
    return g.BatchNormalization(x, *(g.weights(channels) for _ in range(3)), variance)


def silu(g, x):
    return g.Mul(x, g.Sigmoid(x))


def test_a_residual_network_is_only_convolutions():
    g = Graph()
    x = g.input(("batch", 2), 3, ("height", 45), ("width", 38))
    x = g.Relu(conv(g, x, 3, 24, 7, strides=[2, 2]))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = g.Relu(g.Add(conv(g, g.Relu(conv(g, x, 24, 24)), 24, 24), x))
    main = conv(g, g.Relu(conv(g, x, 24, 40, strides=[2, 2])), 40, 40)
    x = g.Relu(g.Add(main, conv(g, x, 24, 40, 1, strides=[2, 2])))
    y = g.ReduceMean(x, [2, 3], keepdims=0)
    assert g.check(y, package=True) == {"Convolution": 6, "Pool": 1, "ImageMeans": 1}
    g.check_threads(y)


def test_an_inverted_residual_with_squeeze_and_excite():
    g = Graph()
    x = conv(g, g.input(2, 3, 30, 23), 3, 12)
    wide = silu(g, conv(g, silu(g, conv(g, x, 12, 40, 1)), 40, 40, 5, group=40))
    gate = conv(g, silu(g, conv(g, g.GlobalAveragePool(wide), 40, 6, 1)), 6, 40, 1)
    y = g.Add(conv(g, g.Mul(g.HardSigmoid(gate), wide), 40, 12, 1), x)
    assert g.check(y) == {"Convolution": 5, "Transpose": 1}
    g.check_threads(y)


@pytest.mark.parametrize("size", [(1, 9, 7), (3, 150, 41)])
@pytest.mark.parametrize(
    "tail",
    [
        lambda g, y, x: y,
        lambda g, y, x: g.Relu(g.Add(y, x)),
        lambda g, y, x: g.Add(silu(g, y), x),
    ],
)
def test_an_inverted_residual_is_one_step(size, tail):
    g = Graph()
    x = conv(g, g.input(("batch", size[0]), 3, *size[1:]), 3, 12)
    wide = silu(g, conv(g, g.Relu(conv(g, x, 12, 70, 1)), 70, 70, group=70))
    y = tail(g, conv(g, wide, 70, 12, 1), x)
    assert g.check(y, package=True) == {"Convolution": 2, "Transpose": 1}
    g.check_threads(y)


@pytest.mark.parametrize(("rank", "group"), [(1, 24), (2, 6), (2, 24)])
def test_narrow_groups_take_the_layer_after_them(rank, group):
    g = Graph()
    x = conv(g, g.input(2, 24, *[29] * rank), 24, 24, rank=rank, group=group, strides=[2] * rank)
    assert g.check(conv(g, g.Relu(x), 24, 17, 1, rank))["Convolution"] == 1


def test_a_dense_block_copies_no_concatenation():
    g = Graph()
    features = [conv(g, g.input(1, 3, 13, 14), 3, 10)]
    for _ in range(3):
        channels = 10 * len(features)
        x = g.Relu(batch_norm(g, g.Concat(*features, axis=1), channels))
        features.append(conv(g, x, channels, 10))
    y = g.AveragePool(g.Concat(*features, axis=1), kernel_shape=[2, 2], strides=[2, 2])
    assert g.check(y) == {"Convolution": 4, "Pool": 1, "Transpose": 1}


@pytest.mark.parametrize("groups", [2, 3])
def test_split_slice_and_shuffle(groups):
    g = Graph()
    x = conv(g, g.input(1, 3, 9, 8), 3, 18)
    kept, changed = g.Split(x, [7, 11], axis=1, outputs=2)
    x = g.Concat(kept, g.Relu(conv(g, changed, 11, 11, 1)), axis=1)
    x = g.Transpose(g.Reshape(x, [1, groups, -1, 9, 8]), perm=[0, 2, 1, 3, 4])
    y = conv(g, g.Slice(g.Reshape(x, [1, 18, 9, 8]), [-13], [16], [1]), 11, 4)
    assert g.check(y) == {"Convolution": 3, "ChannelShuffle": 1, "Transpose": 1}


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_an_encoder_and_decoder_stay_channels_last(mode):
    g = Graph()
    skip = conv(g, g.input(1, 3, 12, 10), 3, 8)
    x = conv(
        g,
        g.Pad(skip, [0, 0, 1, 2, 0, 0, 1, 0], mode="reflect"),
        8,
        16,
        pads=[0] * 4,
        strides=[2, 2],
    )
    x = silu(g, g.InstanceNormalization(x, g.weights(16), g.weights(16)))
    large = g.Resize(x, "", np.float32([1, 1, 2, 2]), mode=mode)
    spread = g.ConvTranspose(x, g.weights(16, 5, 4, 4), strides=[2, 2], pads=[1] * 4)
    y = conv(g, g.Concat(large, skip, spread, axis=1), 29, 2, 1)
    steps = g.check(g.Resize(y, "", "", [1, 2, 17, 31], mode=mode))
    assert (steps["Transpose"], steps["Concat"], steps["GroupStatistics"]) == (1, 0, 1)


def test_group_norm_as_pytorch_writes_it():
    g = Graph()
    x = conv(g, g.input(2, 3, 7, 6), 3, 12)
    grouped = g.InstanceNormalization(g.Reshape(x, [0, 4, -1]), g.weights(4), g.weights(4))
    x = g.Add(g.Mul(g.Reshape(grouped, g.Shape(x)), g.weights(12, 1, 1)), g.weights(12, 1, 1))
    steps = g.check(conv(g, x, 12, 3))
    assert (steps["Transpose"], steps["GroupStatistics"]) == (1, 1)


def test_norms_of_a_flat_image_do_not_amplify_rounding():
    g = Graph()
    ones, zeros = np.ones(20, np.float32), np.zeros(20, np.float32)
    x = conv(g, g.input(value=np.zeros((2, 3, 37, 30), np.float32)), 3, 20)
    for _ in range(3):
        x = conv(g, g.Relu(g.InstanceNormalization(x, ones, zeros)), 20, 20)
    y = g.InstanceNormalization(x, ones, zeros)
    steps = g.check(y, oracle=lambda *_: {y: np.zeros((2, 20, 37, 30), np.float32)})
    assert steps["GroupStatistics"] == 4


def test_a_model_that_is_already_channels_last_needs_no_transpose():
    g = Graph()
    x = g.input(1, 9, 8, 12)
    for _ in range(2):
        x = g.Transpose(conv(g, g.Transpose(x, perm=[0, 3, 1, 2]), 12, 12), perm=[0, 2, 3, 1])
        x = g.Max(g.Add(x, g.weights(12)), 0.0)
    assert g.check(x) == {"Convolution": 2}


def test_patches_become_tokens_without_a_transpose():
    g = Graph()
    x = conv(g, g.input(("batch", 2), 3, 16, 12), 3, 20, 4, strides=[4, 4], pads=[0] * 4)
    assert g.check(g.Transpose(g.Reshape(x, [0, 20, -1]), perm=[0, 2, 1])) == {"Convolution": 1}


def test_zero_padding_joins_the_convolution():
    g = Graph()
    x = g.Pad(g.Relu(conv(g, g.input(1, 3, 9, 8), 3, 20, 1)), [0, 0, 0, 1, 0, 0, 1, 2])
    y = conv(g, x, 20, 20, group=20, strides=[2, 2], pads=[1, 0, 0, 0])
    assert g.check(y) == {"Convolution": 2, "Transpose": 1}


def test_values_that_others_need_are_not_fused_away():
    g = Graph()
    first = conv(g, g.input(1, 8, 6, 6), 8, 16, 1)
    active = g.Relu(first)
    deep = conv(g, active, 16, 16, group=16)
    joined = g.Concat(deep, active, axis=1)
    g.check(first, active, g.Add(deep, deep), joined, conv(g, g.Relu(joined), 32, 4))


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_a_bad_pixel_spreads_no_further_than_its_windows(poison):
    g = Graph()
    image = randn(1, 32, 20, 20)
    image[0, 5, 9, 10] = poison
    x = g.input(value=image)
    dense = conv(g, x, 32, 32)
    outputs = [dense, g.Relu(conv(g, x, 32, 32, group=8)), g.MaxPool(dense, kernel_shape=[2, 2])]
    g.check(*outputs, oracle=run_unfused)
    assert (~np.isfinite(run_tenon(g.model(dense), g.feeds)[dense])).sum() == 9 * 32


def test_weights_that_are_inputs():
    g = Graph()
    x = g.input(1, 16, 11, 10)
    dense = g.Conv(x, g.input(value=randn(20, 16, 3, 3) / 12), g.input(20), pads=[1] * 4)
    deep = g.Conv(dense, g.input(20, 1, 3, 3), group=20)
    y = g.ConvTranspose(deep, g.input(value=randn(20, 3, 2, 2) / 8), strides=[2, 2], group=2)
    assert g.check(y)["Convolution"] == 3


def test_weights_shared_in_different_roles_survive_packaging():
    g = Graph()
    x, w = g.input(1, 6, 5, 5), g.weights(6, 6, 3, 3, scale=0.1)
    g.check(g.ConvTranspose(g.Conv(g.Conv(x, w), w), w), g.Mul(w, g.input(1)), package=True)


def test_a_wrong_channel_count_is_refused_when_it_is_known(tmp_path):
    g = Graph()
    y = conv(g, g.input(1, ("channels", 4), 5, 5), 3, 8)
    np.savez(tmp_path / "in.npz", **g.feeds)
    done = tenon("run", save(g.model(y), tmp_path / "m.onnx"), "-i", tmp_path / "in.npz", ok=(1, 2))
    assert "4" in done.stderr
    assert "channels" in done.stderr


def test_an_input_of_unknown_rank():
    g = Graph()
    x = g.input(1, 6, 5, 4)
    g.inputs[x] = (np.dtype("float32"), None)
    moved = g.Relu(g.Transpose(x, perm=[0, 3, 1, 2]))
    g.check(conv(g, moved, 4, 3), conv(g, x, 6, 2))


@pytest.mark.parametrize("stride", [1, 2])
def test_wide_pointwise_layers(stride):
    g = Graph()
    x = g.input(1, 100, 21, 20)
    x = g.Concat(x, g.Relu(conv(g, x, 100, 100, 1)), axis=1)
    y = g.Relu(conv(g, x, 200, 193, 1, strides=[stride] * 2))
    g.check(y, package=True)
    g.check_threads(y)


def test_an_empty_batch():
    g = Graph()
    x = conv(g, conv(g, g.input(("batch", 0), 8, 5, 5), 8, 8, 1), 8, 8, group=8)
    g.check(g.GlobalAveragePool(x), g.MaxPool(x, kernel_shape=[2, 2]), oracle=run_unfused)


class RandomNetwork:
    """Layers on random earlier tensors. ONNX Runtime is asked for the shape of each."""

    def __init__(self, seed):
        self.g, self.rng = Graph(), np.random.default_rng(seed)
        self.rank = self.pick(1, 2, 2, 2, 3)
        sizes = [self.between(3, 6 if self.rank == 3 else 14) for _ in range(self.rank)]
        shape = [self.pick(1, 2), self.pick(3, 8, 16), *sizes]
        is_free = self.pick(True, False)
        free = [(f"size{i}", n) if is_free and i != 1 else n for i, n in enumerate(shape)]
        self.shapes = {self.g.input(*free): tuple(shape)}

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def each_axis(self, *choices):
        return [self.pick(*choices) for _ in range(self.rank)]

    def convolution(self, x, shape):
        group = self.pick(1, 1, shape[1], *(n for n in (2, 4) if shape[1] % n == 0))
        outputs = self.pick(shape[1], group * self.between(1, 40 // group + 1))
        kernel, dilation = self.pick(1, 1, 3, 3, 5), self.pick(1, 1, 1, 2, 5)
        pads = [kernel // 2 * dilation] * 2 * self.rank
        return conv(
            self.g,
            x,
            shape[1],
            outputs,
            kernel,
            self.rank,
            group=group,
            pads=pads,
            dilations=[dilation] * self.rank,
            strides=self.each_axis(1, 1, 1, 1, 2),
        )

    def transposed(self, x, shape):
        weights = self.g.weights(shape[1], 5, *self.each_axis(2, 3), scale=shape[1] ** -0.5 / 2)
        return self.g.ConvTranspose(x, weights, strides=self.each_axis(1, 1, 2))

    def pool(self, x, shape):
        window = {
            "kernel_shape": [3] * self.rank,
            "pads": [1] * 2 * self.rank,
            "strides": self.each_axis(1, 2),
        }
        if self.pick(True, False):
            return self.g.MaxPool(x, **window)
        return self.g.AveragePool(x, count_include_pad=self.pick(0, 1), **window)

    def activation(self, x, shape):
        g = self.g
        return self.pick(
            g.Relu,
            g.Tanh,
            g.HardSwish,
            g.LeakyRelu,
            lambda x: silu(g, x),
            lambda x: g.Clip(x, -0.5, 1.0),
            lambda x: g.Relu(batch_norm(g, x, shape[1])),
        )(x)

    def arithmetic(self, x, shape):
        g = self.g
        alike = [name for name, other in self.shapes.items() if other == shape]
        other = self.pick(
            lambda: self.pick(*alike),
            lambda: g.weights(shape[1], *[1] * self.rank),
            lambda: g.weights(shape[-1]),
            lambda: g.Sigmoid(g.GlobalAveragePool(x)),
            lambda: g.ReduceMax(x, [self.between(1, self.rank + 1)]),
        )()
        return self.pick(g.Add, g.Add, g.Mul, g.Sub)(*self.pick((x, other), (other, x)))

    def concatenation(self, x, shape):
        axis = self.pick(1, 1, 1, 0, self.rank + 1)
        alike = [
            name
            for name, other in self.shapes.items()
            if np.array_equal(np.delete(other, axis), np.delete(shape, axis))
        ]
        return self.g.Concat(self.pick(*alike), x, axis=axis)

    def part(self, x, shape):
        axis = self.pick(1, 1, self.rank + 1)
        cut = shape[axis] // 2
        if cut == 0:
            return self.g.Pad(x, [1, 2], 0.5, [axis])
        if self.pick(True, False):
            return self.pick(*self.g.Split(x, [cut, shape[axis] - cut], axis=axis, outputs=2))
        return self.g.Slice(x, [self.pick(cut, -cut)], [1000], [axis], [self.pick(1, 1, 2)])

    def rearrangement(self, x, shape):
        g, swapped = self.g, [0, *self.rng.permutation(range(1, self.rank + 2)).tolist()]
        return self.pick(
            lambda: g.Pad(x, [0, 0, *self.each_axis(0, 1)] * 2, mode=self.pick("constant", "edge")),
            lambda: g.Resize(
                x,
                "",
                np.float32([1, 1, *self.each_axis(1, 2)]),
                mode=self.pick("nearest", "linear"),
            ),
            lambda: g.Softmax(x, axis=self.pick(1, -1)),
            lambda: g.Transpose(x, perm=swapped),
            lambda: g.Reshape(x, [0, shape[1], *shape[:1:-1]]),
        )()

    def grow(self):
        layers = [self.convolution] * 5 + [self.activation] * 3 + [self.arithmetic] * 2
        layers += [self.transposed, self.pool, self.concatenation, self.part, self.rearrangement]
        names = list(self.shapes)
        x = self.pick(names[-1], names[-1], names[-1], self.pick(*names))
        y = self.pick(*layers)(x, self.shapes[x])
        self.shapes[y] = run_ort(self.g.model(y), self.g.feeds)[y].shape


@pytest.mark.parametrize("seed", range(25))
def test_random_networks(seed):
    network = RandomNetwork(seed)
    for _ in range(14):
        network.grow()
    g = network.g
    read = {name for node in g.nodes for name in node.input}
    model = g.model(*(name for name in network.shapes if name not in read))
    got, want = (
        run_tenon(model, g.feeds, "--threads", 2, package=seed % 5 == 0),
        run_ort(model, g.feeds),
    )
    for name, expected in want.items():
        assert_close(got[name], expected, atol=1e-5 * max(1, np.abs(expected).max()), label=name)

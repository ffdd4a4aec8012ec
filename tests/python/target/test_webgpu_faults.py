"""What the browser would fail on or ignore does not fit as written, though the plain form does."""

import numpy as np
import pytest

from support import make_model, node, randn
from target_support import check

CONTRIB = {"domain": "com.microsoft"}
IMAGE = {"x": randn(1, 2, 6, 6)}


def attention(**attributes):
    feeds = {"q": randn(1, 3, 32), "k": randn(1, 3, 16), "v": randn(1, 3, 16)}
    feeds |= {"last": np.int32([2]), "total": np.int32([3])}
    inputs = ["q", "k", "v", "", "", "last", "total"]
    heads = {"num_heads": 2, "kv_num_heads": 1}
    return (
        node("GroupQueryAttention", inputs, "y pk pv", **CONTRIB, **heads, **attributes),
        feeds,
        {},
    )


def product(*more):
    weights = {"b": np.ones((8, 2, 16), "u1"), "s": randn(16), "g": np.int32([1, 0] * 32)}
    sizes = {"K": 64, "N": 8, "bits": 4, "block_size": 32}
    made = node("MatMulNBits", ["x", "b", "s", *more], "y", **CONTRIB, **sizes)
    return made, {"x": randn(1, 64)}, weights


def convolution(*more):
    made = node("FusedConv", ["x", "w", *more], "y", **CONTRIB, activation="Relu")
    return made, IMAGE, {"w": randn(2, 2, 1, 1)}


def resize(**attributes):
    made = node("Resize", ["x", "", "s"], "y", mode="linear", **attributes)
    return made, IMAGE, {"s": np.float32([1, 1, 0.5, 0.5])}


def norm(**attributes):
    return node("InstanceNormalization", "x s s", "y", **attributes), IMAGE, {"s": randn(2)}


def pool(**attributes):
    return node("MaxPool", "x", "y", kernel_shape=[2, 2], **attributes), IMAGE, {}


PAIRS = {
    "softcap": (attention(), attention(softcap=0.5)),
    "g_idx": (product(), product("", "g")),
    "Z": (convolution(), convolution("", "x")),
    "antialias": (resize(), resize(antialias=1)),
    "epsilon": (norm(epsilon=1e-5), norm(epsilon=1e-3)),
    "storage_order": (pool(), pool(storage_order=1)),
}


@pytest.mark.parametrize("fault", PAIRS)
def test_only_the_plain_form_fits(fault, tmp_path):
    plain, faulty = (
        make_model([only], feeds, ["y"], constants, opset=21, domains={"com.microsoft": 1})
        for only, feeds, constants in PAIRS[fault]
    )
    assert check(plain, tmp_path, "webgpu", "--as-written")["accelerated_compute"] == 1
    refusal = check(faulty, tmp_path, "webgpu", "--as-written", ok=1)
    assert fault in str(refusal["nodes"])

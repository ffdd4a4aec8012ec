"""Image models with their real weights, against ONNX Runtime."""

import re

import numpy as np
import pytest
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static
from pretrained import PHOTOGRAPHS, derived, exported, image_batch, photograph

from support import assert_close, run_ort, run_tenon, tenon

IMAGENET_CATS = range(281, 286)
COCO_CAT = 17


def top_five(logits):
    return np.argsort(-logits)[..., :5].tolist()


def test_resnet18_ranks_photographs_as_onnx_runtime_does():
    model = exported("resnet18")
    feeds = {"image": np.concatenate([image_batch(photograph(name)) for name in PHOTOGRAPHS])}
    got, want = run_tenon(model, feeds, package=True), run_ort(model, feeds)
    assert_close(got, want, atol=1e-3)
    assert top_five(got["logits"]) == top_five(want["logits"])


def test_resnet18_names_a_cat_straight_from_its_photograph():
    model, cat = exported("resnet18"), photograph("chelsea.png")
    printed = tenon("run", model, "-i", cat, "--normalize", "imagenet", "--top", 5).stdout
    classes = [int(number) for number in re.findall(r"^ *(\d+) ", printed, re.MULTILINE)]
    assert classes == top_five(run_ort(model, {"image": image_batch(cat)})["logits"][0])
    assert classes[0] in IMAGENET_CATS


class Photographs(CalibrationDataReader):
    def __init__(self):
        self.feeds = ({"image": image_batch(photograph(name))} for name in PHOTOGRAPHS)

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator], ids=str)
def test_resnet18_as_onnx_runtime_quantizes_it(form):
    def quantize(path):
        # With weights of 7 bits, no sum in ONNX Runtime's x86 kernels saturates.
        settings = {
            "activation_type": QuantType.QUInt8,
            "per_channel": form == QuantFormat.QDQ,
            "reduce_range": True,
        }
        quantize_static(exported("resnet18"), path, Photographs(), form, **settings)

    model, feeds = derived(f"resnet18_{form}", quantize), Photographs().get_next()
    got, want = (
        run_tenon(model, feeds, package=True)["logits"],
        run_ort(model, feeds, optimize=True)["logits"],
    )
    level = np.diff(np.unique(want)).min()
    assert np.abs(got - want).max() < 1.5 * level
    assert got.argmax() == want.argmax()


@pytest.mark.parametrize("size", [(320, 480), (250, 333)])
def test_detr_finds_the_same_cat(size):
    model, feeds = exported("detr"), {"image": image_batch(photograph("chelsea.png"), *size)}
    got = run_tenon(model, feeds, package=True)
    assert_close(got, run_ort(model, feeds), atol=2e-3)
    assert COCO_CAT in got["logits"].argmax(-1)

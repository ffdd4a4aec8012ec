"""Image models with their real weights, against ONNX Runtime."""

import re

import numpy as np
import onnx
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


def quantized_resnet18(form):
    def quantize(path):
        # With weights of 7 bits, no sum in ONNX Runtime's x86 kernels saturates.
        settings = {
            "activation_type": QuantType.QUInt8,
            "per_channel": form == QuantFormat.QDQ,
            "reduce_range": True,
        }
        quantize_static(exported("resnet18"), path, Photographs(), form, **settings)

    return derived(f"resnet18_{form}", quantize)


def test_resnet18_with_quantized_operators():
    model, feeds = quantized_resnet18(QuantFormat.QOperator), Photographs().get_next()
    got, want = (
        run_tenon(model, feeds, package=True)["logits"],
        run_ort(model, feeds, optimize=True)["logits"],
    )
    level = np.diff(np.unique(want)).min()
    assert np.abs(got - want).max() < 1.5 * level
    assert got.argmax() == want.argmax()


def test_every_layer_of_resnet18_in_qdq_form():
    """One tie rounded otherwise grows from layer to layer, so each gets the oracle's inputs.

    The oracle is not optimized: its integer kernels overflow on this model's largest biases.
    """
    model, feeds = onnx.load(quantized_resnet18(QuantFormat.QDQ)), Photographs().get_next()
    top_class = run_tenon(model, feeds, package=True)["logits"].argmax()
    graph, describe = model.graph, onnx.helper.make_tensor_value_info
    names = [node.output[0] for node in graph.node if node.op_type == "QuantizeLinear"]
    graph.output.extend(describe(name, onnx.TensorProto.UINT8, None) for name in names)
    want = run_ort(model, feeds)
    assert top_class == want["logits"].argmax()

    for node in graph.node:
        if node.input[0] in names:
            node.input[0] += "_given"
    for name in names:
        graph.input.append(describe(f"{name}_given", onnx.TensorProto.UINT8, want[name].shape))
        feeds[f"{name}_given"] = want[name]
    got = run_tenon(model, feeds, package=True)
    for name in names:
        levels = np.abs(got[name].astype(int) - want[name])
        assert levels.max() <= 1, name
        assert levels.mean() < 1e-3, name


@pytest.mark.parametrize("size", [(320, 480), (250, 333)])
def test_detr_finds_the_same_cat(size):
    model, feeds = exported("detr"), {"image": image_batch(photograph("chelsea.png"), *size)}
    got = run_tenon(model, feeds, package=True)
    assert_close(got, run_ort(model, feeds), atol=2e-3)
    assert COCO_CAT in got["logits"].argmax(-1)

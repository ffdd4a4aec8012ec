"""Export a pretrained PyTorch model to ONNX, downloading it by name.

Usage: export.py NAME OUT.onnx
"""

import sys
from functools import partial
from pathlib import Path

import timm
import torch
import transformers
from torch import Tensor, nn

OPSET = 17


def write(module, path, inputs, outputs, free_axes):
    torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        str(path),
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes=free_axes,
        opset_version=OPSET,
        dynamo=False,
    )


def resnet(name, path):
    model = timm.create_model(f"hf-hub:timm/{name}.a1_in1k", pretrained=True)
    write(model, path, {"image": torch.zeros(1, 3, 224, 224)}, ["logits"], {"image": {0: "batch"}})


class Detections(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        found = self.model(pixel_values=image)
        return found.logits, found.pred_boxes


def detr(path):
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    inputs, free_axes = {"image": torch.zeros(1, 3, 96, 128)}, {"image": {2: "height", 3: "width"}}
    write(Detections(model), path, inputs, ["logits", "boxes"], free_axes)


class CachedStep(nn.Module):
    """A language model whose keys and values come in and go out as plain tensors."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor, *past: Tensor) -> list[Tensor]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids=ids, attention_mask=mask, past_key_values=cache).logits
        return [logits] + [part for layer in cache.layers for part in (layer.keys, layer.values)]


def distilgpt2(path):
    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
    layers, heads, width = model.config.n_layer, model.config.n_head, model.config.n_embd
    parts = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
    inputs = {
        "input_ids": torch.tensor([[1, 2]]),
        "attention_mask": torch.tensor([[0, 1, 1, 1, 1]]),  # the tracer drops a mask of all ones
    } | {f"past.{part}": torch.zeros(1, heads, 3, width // heads) for part in parts}
    free_axes = {name: {2: "past"} for name in inputs}
    free_axes |= {"input_ids": {1: "sequence"}, "attention_mask": {1: "total"}}
    outputs = ["logits"] + [f"present.{part}" for part in parts]
    write(CachedStep(model), path, inputs, outputs, free_axes)


if __name__ == "__main__":
    exporters = {name: partial(resnet, name) for name in ("resnet18", "resnet50")}
    exporters |= {"detr": detr, "distilgpt2": distilgpt2}
    if len(sys.argv) != 3 or sys.argv[1] not in exporters:
        sys.exit(f"{__doc__}\nNAME is one of: {', '.join(exporters)}")
    exporters[sys.argv[1]](Path(sys.argv[2]))

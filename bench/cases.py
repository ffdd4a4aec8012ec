"""What the benchmark runs: networks, the sizes of their inputs, and where their files are."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]

PADDING_SHARE = 1 / 24  # of a text's tokens, masked out at its end


@dataclass(frozen=True)
class Case:
    name: str
    network: str
    sizes: dict[str, int] = field(default_factory=dict)  # of the network's free dimensions

    def model(self, folder: Path) -> Path:
        return folder / self.network / "model.onnx"

    def inputs(self, folder: Path) -> Path:
        return folder / self.network / f"{self.name}.npz"

    def make_inputs(self, folder: Path, seed: int) -> Arrays:
        graph = onnx.load(self.model(folder), load_external_data=False).graph
        random = np.random.default_rng(seed)
        arrays: Arrays = {}
        for value in graph.input:
            dims = value.type.tensor_type.shape.dim
            shape = [dim.dim_value or self.sizes[dim.dim_param] for dim in dims]
            if value.name == "input_ids":
                arrays[value.name] = random.integers(1000, size=shape)
            elif value.name == "attention_mask":
                padding = 0 if "past" in self.sizes else int(shape[-1] * PADDING_SHARE)
                arrays[value.name] = np.ones(shape, np.int64)
                arrays[value.name][:, shape[-1] - padding :] = 0
            else:
                arrays[value.name] = random.standard_normal(shape, np.float32)
        return arrays


def fixed(*networks: str) -> list[Case]:
    return [Case(network, network) for network in networks]


def text(name: str, network: str, length: int, batch: int = 1) -> Case:
    return Case(name, network, {"batch": batch, "sequence": length})


MAIN = [
    *fixed("resnet18", "resnet50", "squeezenet", "mobilenet_v2", "efficientnet_b0", "vit_small"),
    text("minilm", "minilm", 128),
    text("distilgpt2", "distilgpt2", 64),
    *fixed("whisper_encoder", "bilstm"),
]

VARIANTS = [
    *fixed("resnet18_batch8", "mobilenet_v2_batch8"),
    text("minilm_batch8", "minilm", 128, batch=8),
    text("minilm_length16", "minilm", 16),
    text("minilm_length512", "minilm", 512),
    Case("distilgpt2_decoding", "distilgpt2_cached", {"sequence": 1, "past": 127, "total": 128}),
    text("small_llama", "small_llama", 128),
    *fixed("bigru"),
]

CASES = MAIN + VARIANTS
QUANTIZED = [case for case in MAIN if case.name in ("resnet50", "mobilenet_v2", "minilm")]

"""Export the benchmark's networks to ONNX, each case with its inputs.

Usage: export.py DIR [CASE...]

The architectures are the real ones and the weights are seeded random numbers, so nothing is
downloaded. A case that is already in DIR is left alone.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torchvision
import transformers
from cases import CASES, Case
from torch import Tensor, nn

# Writes a network's ONNX file.
Exporter = Callable[[Path], None]

CLASSIC_OPSET = 17  # PyTorch's TorchScript exporter
DYNAMO_OPSET = 20  # its torch.export one


def write(
    path: Path,
    module: nn.Module,
    inputs: dict[str, Tensor],
    opset: int = CLASSIC_OPSET,
    free_axes: dict[str, dict[int, str]] | None = None,
    more_outputs: tuple[str, ...] = (),
) -> None:
    torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        str(path),
        input_names=list(inputs),
        output_names=["output", *more_outputs],
        dynamic_axes=free_axes,
        opset_version=opset,
        dynamo=opset == DYNAMO_OPSET,
        verbose=False,
    )


def classifier(name: str, path: Path, batch: int = 1, opset: int = CLASSIC_OPSET) -> None:
    module = torchvision.models.get_model(name)
    # With their initial statistics, batch norms shrink the activations to nothing.
    for norm in (layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)):
        norm.momentum = None
        norm.weight.data.uniform_(0.3, 0.7)
        norm.bias.data.normal_(std=0.2)
    with torch.no_grad():
        module.train()(torch.randn(4, 3, 224, 224))
    write(path, module, {"image": torch.randn(batch, 3, 224, 224)}, opset=opset)


class HiddenStates(nn.Module):
    """A Hugging Face model with positional inputs and one output."""

    def __init__(self, model: nn.Module, *names: str) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Tensor) -> Tensor:
        named = dict(zip(self.names, inputs, strict=True))
        return self.model(**named).last_hidden_state


class DecodingStep(nn.Module):
    """The next token's logits, with the cached keys and values as inputs and outputs."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
        step = self.model(input_ids=ids, attention_mask=mask, past_key_values=cache, use_cache=True)
        return step.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


class Tagger(nn.Module):
    """Labels each frame of speech with two bidirectional recurrent layers."""

    def __init__(self, cell: type[nn.LSTM] | type[nn.GRU]) -> None:
        super().__init__()
        self.recurrence = cell(80, 256, num_layers=2, bidirectional=True, batch_first=True)
        self.labels = nn.Linear(512, 32)

    def forward(self, frames: Tensor) -> Tensor:
        states, _ = self.recurrence(frames)
        return torch.log_softmax(self.labels(states), dim=-1)


def tagger(cell: type[nn.LSTM] | type[nn.GRU], path: Path) -> None:
    write(path, Tagger(cell), {"frames": torch.randn(1, 100, 80)})


def tokens(length: int, attended: int) -> dict[str, Tensor]:
    mask = torch.ones(1, attended, dtype=torch.int64)
    mask[0, 0] = 0  # keeps the tracer from dropping the mask
    return {"input_ids": torch.randint(1000, (1, length)), "attention_mask": mask}


def text_model(model: nn.Module, path: Path) -> None:
    inputs = tokens(16, 16)
    free_axes = {name: {0: "batch", 1: "sequence"} for name in inputs}
    write(path, HiddenStates(model, *inputs), inputs, free_axes=free_axes)


def decoder(model: nn.Module, path: Path, layers: int, heads: int, head_size: int) -> None:
    parts = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
    past = {f"past.{part}": torch.randn(1, heads, 8, head_size) for part in parts}
    free_axes = {"input_ids": {1: "sequence"}, "attention_mask": {1: "total"}}
    free_axes |= {name: {2: "past"} for name in past}
    present = tuple(f"present.{part}" for part in parts)
    write(path, DecodingStep(model), tokens(2, 10) | past, CLASSIC_OPSET, free_axes, present)


def vit_small(path: Path) -> None:
    config = transformers.ViTConfig(hidden_size=384, num_attention_heads=6, intermediate_size=1536)
    module = HiddenStates(transformers.ViTModel(config), "pixel_values")
    write(path, module, {"image": torch.randn(1, 3, 224, 224)}, opset=DYNAMO_OPSET)


def minilm(path: Path) -> None:
    config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    text_model(transformers.BertModel(config), path)


def distilgpt2(path: Path) -> None:
    text_model(transformers.GPT2Model(transformers.GPT2Config(n_layer=6, use_cache=False)), path)


def distilgpt2_cached(path: Path) -> None:
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6))
    decoder(model, path, layers=6, heads=12, head_size=64)


def small_llama(path: Path) -> None:
    config = transformers.LlamaConfig(
        vocab_size=8000,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=6,
        num_attention_heads=9,
        num_key_value_heads=3,
        use_cache=False,
    )
    text_model(transformers.LlamaModel(config), path)


def whisper_encoder(path: Path) -> None:
    encoder = transformers.WhisperModel(transformers.WhisperConfig()).encoder
    write(path, HiddenStates(encoder, "input_features"), {"frames": torch.randn(1, 80, 3000)})


EXPORTERS: dict[str, Exporter] = {
    "resnet18": partial(classifier, "resnet18"),
    "resnet18_batch8": partial(classifier, "resnet18", batch=8),
    "resnet50": partial(classifier, "resnet50"),
    "squeezenet": partial(classifier, "squeezenet1_1"),
    "mobilenet_v2": partial(classifier, "mobilenet_v2"),
    "mobilenet_v2_batch8": partial(classifier, "mobilenet_v2", batch=8),
    "efficientnet_b0": partial(classifier, "efficientnet_b0", opset=DYNAMO_OPSET),
    "vit_small": vit_small,
    "minilm": minilm,
    "distilgpt2": distilgpt2,
    "distilgpt2_cached": distilgpt2_cached,
    "small_llama": small_llama,
    "whisper_encoder": whisper_encoder,
    "bilstm": partial(tagger, nn.LSTM),
    "bigru": partial(tagger, nn.GRU),
}


def prepare(case: Case, folder: Path) -> None:
    model, inputs = case.model(folder), case.inputs(folder)
    finished = model.with_name("exported")
    if not finished.exists():
        print(f"exporting {case.network}", file=sys.stderr)
        model.parent.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        EXPORTERS[case.network](model)
        finished.touch()
    if not inputs.exists():
        np.savez(inputs, allow_pickle=False, **case.make_inputs(folder, seed=0))


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for case in CASES:
        if case.name in sys.argv[2:] or len(sys.argv) == 2:
            prepare(case, Path(sys.argv[1]))


if __name__ == "__main__":
    main()

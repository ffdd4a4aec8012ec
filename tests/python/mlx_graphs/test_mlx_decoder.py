"""export_decoder, on small models of mlx-lm with random weights."""

import importlib
import json
import subprocess
import sys

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import onnx
import onnxruntime
import pytest

import tenon
from support import ROOT, assert_close
from tenon import mlx as exporter

COMMON = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "intermediate_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-5,
    "vocab_size": 96,
}
KINDS = {
    "plain": {"model_type": "llama"},
    "window": {
        "model_type": "llama",
        "layer_types": ["sliding_attention", "full_attention"],
        "sliding_window": 4,
    },
    "experts": {"model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2},
}


def build(kind):
    mx.random.seed(0)
    module = importlib.import_module(f"mlx_lm.models.{KINDS[kind]['model_type']}")
    model = module.Model(module.ModelArgs.from_dict(COMMON | KINDS[kind]))
    mx.eval(model.parameters())
    return model.eval()


def stepwise_logits(session, tokens, steps):
    ports = session.get_inputs()[1:]
    cache = [np.zeros([0 if isinstance(n, str) else n for n in x.shape], "f") for x in ports]
    for part in np.split(tokens, np.cumsum(steps)[:-1], axis=1):
        feeds = dict(zip((x.name for x in ports), cache, strict=True))
        logits, *cache = session.run(None, {"input_ids": part} | feeds)
        yield logits


@pytest.mark.parametrize(("kind", "bits"), [*((kind, None) for kind in KINDS), ("plain", 4)])
def test_steps_with_a_cache_give_the_logits_of_the_whole_text(tmp_path, kind, bits):
    model, tokens = build(kind), np.random.default_rng(1).integers(0, 96, (1, 12))
    if bits:
        nn.quantize(model, 32, bits)
    path = exporter.export_decoder(tmp_path / "m.onnx", model)
    for engine in (tenon, onnxruntime):
        session = engine.InferenceSession(path)
        assert [x.name for x in session.get_outputs()][:2] == ["logits", "present.0.key"]
        got = np.concatenate(list(stepwise_logits(session, tokens, [6, 1, 1, 4])), axis=1)
        assert_close(got, np.array(model(mx.array(tokens))), 1e-3, 1e-4)
    assert ("MatMulNBits" in {x.op_type for x in onnx.load(path).graph.node}) == bool(bits)


def test_tied_weights_are_stored_once(tmp_path):
    model = build("plain")
    path = exporter.export_decoder(tmp_path / "m.onnx", model, verify=False)
    shapes = [sorted(x.dims) for x in onnx.load(path).graph.initializer]
    assert shapes.count([64, 96]) == 1


def test_something_else_is_no_decoder(tmp_path):
    with pytest.raises(TypeError, match="language model"):
        exporter.export_decoder(tmp_path / "m.onnx", nn.Linear(2, 2))


def test_the_command_exports_a_folder(tmp_path):
    build("plain").save_weights(str(tmp_path / "model.safetensors"))
    (tmp_path / "config.json").write_text(json.dumps(COMMON | KINDS["plain"]))
    command = [sys.executable, "-m", "tenon.mlx", tmp_path, "-o", tmp_path / "m.onnx"]
    subprocess.run(command, check=True, cwd=ROOT / "bindings/python")
    assert onnx.load(tmp_path / "m.onnx").graph.input[0].name == "input_ids"

"""Traces functions with real MLX, and compares what tenon makes of them with MLX's results.

assert_matches_mlx(lambda x: mx.cumsum(x, 1), normal(2, 3))
"""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import onnx
from mlx.utils import tree_map_with_path

from support import assert_close, run_ort, run_tenon, tenon
from tenon.mlx import export_ir_json

mx.set_default_device(mx.cpu)
mx.disable_compile()

HALF_TOLERANCES = {mx.float16: 1e-2, mx.bfloat16: 2e-2}


def normal(*shape, dtype=mx.float32, seed=0):
    values = np.random.default_rng([seed, *shape]).standard_normal(shape)
    return mx.array(np.asarray(values, np.float32)).astype(dtype)


def integers(low, high, *shape, dtype=mx.int32, seed=0):
    return mx.array(np.random.default_rng([seed, *shape]).integers(low, high, shape)).astype(dtype)


def each(*functions):
    return lambda *args: [function(*args) for function in functions]


def assign(x, index, value):
    y = mx.array(x)
    y[index] = value
    return y


def to_numpy(array):
    return np.array(array.astype(mx.float32) if array.dtype == mx.bfloat16 else array, order="C")


def trained(model):
    """Gives every parameter, running statistics included, a value that would show if misplaced."""
    seeds = iter(range(1000))

    def draw(path, parameter):
        values = normal(*parameter.shape, seed=next(seeds))
        if path.endswith("running_var") or (parameter.ndim == 1 and path.endswith("weight")):
            return 1 + 0.4 * mx.tanh(values)
        return values * (parameter.size / parameter.shape[0] if parameter.ndim > 1 else 16) ** -0.5

    model.update(tree_map_with_path(draw, model.parameters()))
    mx.eval(model.parameters())
    return model.eval()


def cnn():
    """Takes [batch, 16, 16, 3]."""
    first = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    second = [nn.Conv2d(8, 12, 3, padding=1), nn.BatchNorm(12), nn.ReLU(), nn.AvgPool2d(2)]
    return trained(nn.Sequential(*first, *second, lambda x: x.flatten(1), nn.Linear(192, 5)))


class Transformer(nn.Module):
    """A decoder with grouped keys and rotary positions. Takes [batch, sequence] tokens below 20."""

    def __init__(self):
        super().__init__()
        self.embed, self.rope = nn.Embedding(20, 16), nn.RoPE(4)
        self.norms = [nn.RMSNorm(16), nn.LayerNorm(16)]
        self.projections = [nn.Linear(16, 4 * heads, bias=False) for heads in (4, 2, 2)]
        self.out, self.up, self.down = nn.Linear(16, 16), nn.Linear(16, 24), nn.Linear(24, 16)

    def __call__(self, tokens):
        x = self.embed(tokens)
        h = self.norms[0](x)
        q, k, v = (f(h).reshape(*x.shape[:2], -1, 4).swapaxes(1, 2) for f in self.projections)
        q, k = self.rope(q), self.rope(k)
        h = mx.fast.scaled_dot_product_attention(q, k, v, scale=0.5, mask="causal")
        x = x + self.out(h.swapaxes(1, 2).reshape(x.shape))
        return self.embed.as_linear(x + self.down(nn.gelu(self.up(self.norms[1](x)))))


def transformer():
    return trained(Transformer())


@dataclass
class Traced:
    path: Path  # of the Graph IR
    feeds: dict
    expected: dict
    tolerances: dict

    def check(self, results):
        for name, want in self.expected.items():
            assert_close(results[name], want, *self.tolerances[name], label=f"output {name}")


def trace(path, function, *args, shapeless=False, edit=None):
    """Writes the Graph IR, and gives it with its inputs and MLX's results by name.

    `edit` changes the graph in place, into a form that this MLX does not write.
    """
    mx.eval(args)
    graph = json.loads(export_ir_json(function, *args, shapeless=shapeless))
    if edit:
        edit(graph)
    Path(path).write_text(json.dumps(graph))
    result = function(*args)
    results = [result] if isinstance(result, mx.array) else result
    outputs = {t["name"]: a for t, a in zip(graph["outputs"], results, strict=True)}
    halves = {name: HALF_TOLERANCES.get(a.dtype) for name, a in outputs.items()}
    return Traced(
        Path(path),
        {t["name"]: to_numpy(a) for t, a in zip(graph["inputs"], args, strict=True)},
        {name: to_numpy(a) for name, a in outputs.items()},
        {name: (half or 1e-4, half or 1e-5) for name, half in halves.items()},
    )


def as_one_node(op, *arguments):
    """An edit that leaves one node on all the inputs, as a trace on a GPU has for mx.fast."""

    def edit(graph):
        inputs, outputs = ([t["name"] for t in graph[side]] for side in ("inputs", "outputs"))
        graph["constants"] = []
        graph["nodes"] = [{"op": op, "inputs": inputs, "outputs": outputs, "arguments": arguments}]

    return edit


def convert(path, *flags):
    output = Path(path).with_suffix(".onnx")
    tenon("convert", path, "-o", output, *flags)
    model = onnx.load(output)
    onnx.checker.check_model(model, full_check=True)
    return model


def assert_matches_mlx(function, *args, **settings):
    """Both the ONNX model, in ONNX Runtime, and tenon's own run. Returns the model."""
    with tempfile.TemporaryDirectory() as folder:
        traced = trace(Path(folder, "graph.json"), function, *args, **settings)
        model = convert(traced.path)
        traced.check(run_ort(model, traced.feeds))
        traced.check(run_tenon(traced.path, traced.feeds))
    return model

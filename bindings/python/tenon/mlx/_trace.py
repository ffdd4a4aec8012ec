"""Traces an MLX function, and writes the trace as Graph IR or in tenon's binary form."""

import json
import math
import struct
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

import mlx.core as mx
import numpy as np
from mlx.nn.layers.base import Module
from mlx.nn.layers.dropout import Dropout, Dropout2d, Dropout3d
from mlx.nn.layers.normalization import BatchNorm
from mlx.utils import tree_flatten
from numpy.typing import NDArray

from ..errors import TenonWarning

MAGIC = b"\x89MLXIR\r\n"
ALIGNMENT = 64

Description = dict[str, Any]
Key = int | str  # the position or the keyword of an argument


def dtype_name(dtype: mx.Dtype) -> str:
    return str(dtype).rpartition(".")[2]


def to_numpy(array: mx.array) -> NDArray[Any]:
    """NumPy has no bfloat16; widening it is exact."""
    widened = array.astype(mx.float32) if array.dtype == mx.bfloat16 else array
    return np.asarray(widened, order="C")


def _describe(name: str, shape: Sequence[int], dtype: mx.Dtype) -> Description:
    return {"name": name, "shape": list(shape), "dtype": dtype_name(dtype)}


def _argument(value: Any, wraps: bool) -> Any:
    """A tuple holds sizes, and in JSON a negative one is written as 2^64 less its magnitude."""
    if isinstance(value, mx.Dtype):
        return dtype_name(value)
    if isinstance(value, tuple) and wraps and all(isinstance(item, int) for item in value):
        return [item % 2**64 for item in value]
    if isinstance(value, tuple | list):
        return [_argument(item, wraps) for item in value]
    return value


def _arguments(node: Description) -> list[Any]:
    """Where a slice takes one element MLX forgets the step, so the stop must say it instead."""
    arguments = list(node["arguments"])
    if node["name"] in ("Slice", "SliceUpdate"):
        _, sizes, _ = node["outputs"][0] if node["name"] == "Slice" else node["inputs"][1]
        axes = zip(*arguments[-3:], sizes, node["inputs"][0][1], strict=True)
        arguments[-2] = tuple(
            start + 1 if size == 1 and len(range(whole)[start:stop:step]) != 1 else stop
            for start, stop, step, size, whole in axes
        )
    return arguments


def _spelled(value: Any, as_text: bool) -> Any:
    if isinstance(value, list):
        return [_spelled(item, as_text) for item in value]
    if isinstance(value, complex):
        return {"__mlx_complex__": _spelled([value.real, value.imag], as_text)}
    return str(value) if as_text and not math.isfinite(value) else value


def _values(array: mx.array, as_text: bool) -> Any:
    values = to_numpy(array)
    is_plain = values.dtype.kind != "c" and np.isfinite(values).all()
    return values.tolist() if is_plain else _spelled(values.tolist(), as_text)


def _raw(array: mx.array) -> NDArray[np.uint8]:
    values = to_numpy(array).reshape(-1)
    if array.dtype == mx.bfloat16:
        values = (values.view(np.uint32) >> 16).astype(np.uint16)
    return values.view(np.uint8)


@dataclass
class Trace:
    """What MLX's export callback said."""

    records: list[Description]
    shapeless: bool
    keys: list[Key]  # of the argument behind each input

    def _section(self, kind: str, field: str = "") -> list[Any]:
        return [item for r in self.records if r["type"] == kind for item in r[field or kind]]

    @property
    def primitives(self) -> list[Description]:
        return [record for record in self.records if record["type"] == "primitive"]

    @property
    def input_names(self) -> list[str]:
        return [name for name, _, _ in self._section("inputs")]

    @property
    def longest_axis(self) -> int:
        shapes = (shape for node in self.primitives for _, shape, _ in node["outputs"])
        return max([1, *(size for shape in shapes for size in shape)])

    def _graph(self, wraps: bool) -> Description:
        keywords = self._section("keyword_inputs", "keywords")
        return {
            "ir_version": 1,
            "shapeless": self.shapeless,
            "inputs": [_describe(*tensor) for tensor in self._section("inputs")],
            "keyword_inputs": [{"name": name, "tensor": tensor} for name, tensor in keywords],
            "outputs": [_describe(*tensor) for tensor in self._section("outputs")],
            "constants": [_describe(n, a.shape, a.dtype) for n, a in self._section("constants")],
            "nodes": [
                {
                    "op": node["name"],
                    "inputs": [tensor[0] for tensor in node["inputs"]],
                    "outputs": [tensor[0] for tensor in node["outputs"]],
                    "arguments": _argument(_arguments(node), wraps and node["name"] != "AsStrided"),
                }
                for node in self.primitives
            ],
        }

    def graph_ir(self, as_text: bool) -> Description:
        """With `as_text`, in the spelling for a file: infinities and NaN are strings."""
        graph = self._graph(wraps=as_text)
        for entry, (_, array) in zip(graph["constants"], self._section("constants"), strict=True):
            entry["values"] = _values(array, as_text)
        return graph

    def binary(self, axis_names: Mapping[Key, Mapping[int, str]] | None = None) -> bytes:
        """The form that also has the type of every intermediate tensor."""
        graph = self._graph(wraps=False)
        graph["tensors"] = [_describe(*t) for node in self.primitives for t in node["outputs"]]
        for entry, key in zip(graph["inputs"], self.keys, strict=True):
            if axis_names and key in axis_names:
                entry["axis_names"] = [axis_names[key].get(i) for i in range(len(entry["shape"]))]
        weights: list[Any] = []
        offset = 0
        for entry, (_, array) in zip(graph["constants"], self._section("constants"), strict=True):
            raw = _raw(array)
            entry["offset"] = offset
            weights += [raw.data, bytes(-raw.size % ALIGNMENT)]
            offset += raw.size + len(weights[-1])
        text = json.dumps(graph, default=str).encode()
        head = MAGIC + struct.pack("<Q", len(text)) + text
        return b"".join([head, bytes(-len(head) % ALIGNMENT), *weights])


@contextmanager
def _settled(module: Any) -> Iterator[None]:
    """Weights are evaluated, so that they are traced as constants, and survive the trace."""
    if not isinstance(module, Module):
        yield
        return
    module = cast(Any, module)  # its methods have no types
    parameters = module.parameters()
    mx.eval(parameters)
    dropouts = (Dropout, Dropout2d, Dropout3d)
    for part in module.modules():
        drops = isinstance(part, dropouts) and getattr(part, "_p_1", 0) != 1
        if part.training and (drops or isinstance(part, BatchNorm)):
            message = f"{type(part).__name__} is in training mode; call eval() before exporting"
            warnings.warn(message, TenonWarning, stacklevel=2)
            break
    try:
        yield
    finally:
        module.update(parameters)


def gather_arguments(args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Key, Any]:
    """In the order of the model's inputs. NumPy arrays become MLX's."""
    given: list[tuple[Key, Any]] = [*enumerate(args), *sorted(kwargs.items())]
    return {key: mx.array(a) if isinstance(a, np.ndarray) else a for key, a in given}


def _leaves(tree: Any) -> list[Any]:
    pairs: Any = tree_flatten(tree)
    return [leaf for _, leaf in pairs if leaf is not None]


def _holds_arrays(value: Any) -> bool:
    is_tree = isinstance(value, list | tuple | dict) and not isinstance(value, Module)
    return is_tree and any(isinstance(leaf, mx.array) for leaf in _leaves(value))


def trace(fun: Callable[..., Any], arguments: Mapping[Key, Any], shapeless: bool) -> Trace:
    """Arrays become the inputs; any other argument is fixed."""
    if not callable(fun):
        raise TypeError(f"fun must be a function or a module, not {type(fun).__name__}")
    for key, value in arguments.items():
        if _holds_arrays(value):
            raise TypeError(f"argument {key!r} holds arrays; pass each as an argument of its own")
    arrays = {key: value for key, value in arguments.items() if isinstance(value, mx.array)}
    positions: list[Key] = [key for key in arrays if isinstance(key, int)]

    def call(*args: mx.array, **kwargs: mx.array) -> list[mx.array]:
        given = dict(arguments)
        given.update(zip(positions, args, strict=True))
        result = fun(
            *(value for key, value in given.items() if isinstance(key, int)),
            **{key: value for key, value in given.items() if isinstance(key, str)} | kwargs,
        )
        outputs = _leaves(result)
        if not outputs:
            raise ValueError(f"fun must return at least one array, but returned {result!r}")
        return outputs

    args = [arrays[key] for key in positions]
    kwargs = {key: value for key, value in arrays.items() if isinstance(key, str)}
    export: Callable[..., None] = mx.export_function

    def record() -> Trace:
        records: list[Description] = []
        export(records.append, call, *args, shapeless=shapeless, **kwargs)
        return Trace(records, shapeless, list(arrays))

    with _settled(getattr(fun, "__self__", fun)):
        try:
            return record()
        except ValueError as error:
            if "primitive Load" not in str(error):
                raise
        mx.eval(call(*args, **kwargs))  # reads the weights that are still in their files
        return record()

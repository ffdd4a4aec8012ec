"""Traces an MLX function, and gives the trace as Graph IR."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast
from unittest import mock

import mlx.core as mx
import numpy as np
from mlx.nn.layers.base import Module
from mlx.nn.layers.dropout import Dropout, Dropout2d, Dropout3d
from mlx.nn.layers.normalization import BatchNorm
from numpy.typing import NDArray

from ..errors import TenonWarning, UnsupportedError
from ._call import Arrays, Call, Key, uncompiled
from ._state import Snapshot

SMALL_CONSTANT = 4096  # bytes
PRODUCTS = {"Matmul", "AddMM", "QuantizedMatmul", "GatherMM", "GatherQMM"}
ELEMENT_WORK = 100  # as if in operations, so that a bound on work bounds memory too

Description = dict[str, Any]


def dtype_name(dtype: mx.Dtype) -> str:
    return str(dtype).rpartition(".")[2]


def to_numpy(array: mx.array) -> NDArray[Any]:
    """NumPy has no bfloat16; widening it is exact."""
    widened = array.astype(mx.float32) if array.dtype == mx.bfloat16 else array
    return np.asarray(widened, order="C")


def describe(name: str, shape: Sequence[int], dtype: mx.Dtype) -> Description:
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


def raw(array: mx.array) -> NDArray[np.uint8]:
    """The bytes of the elements; no copy if they lie in order."""
    if array.dtype == mx.bfloat16:
        array = array.view(mx.uint16)
    return np.asarray(array, order="C").reshape(-1).view(np.uint8)


def identity(data: NDArray[np.uint8]) -> bytes | tuple[int, int]:
    """Equal for the same bytes, for as long as both exist."""
    return data.tobytes() if data.size <= SMALL_CONSTANT else (data.ctypes.data, data.size)


@functools.cache
def _divmod_floors() -> bool:
    """It truncated before MLX 0.32, and that is what DivMod means in Graph IR."""
    return bool(mx.divmod(mx.array(-1), mx.array(2))[0].item() == -1)


def _nodes(node: Description, wraps: bool) -> Iterator[Description]:
    inputs, outputs = ([tensor[0] for tensor in node[side]] for side in ("inputs", "outputs"))
    if node["name"] == "DivMod" and _divmod_floors():
        for op, output in zip(("FloorDivide", "Remainder"), outputs, strict=True):
            yield {"op": op, "inputs": inputs, "outputs": [output], "arguments": []}
        return
    arguments = _argument(_arguments(node), wraps and node["name"] != "AsStrided")
    yield {"op": node["name"], "inputs": inputs, "outputs": outputs, "arguments": arguments}


def _work(node: Description) -> float:
    size = sum(math.prod(shape) for _, shape, _ in node["outputs"])
    if node["name"] == "Convolution":
        return 2 * size * math.prod(node["inputs"][1][1][1:])
    if node["name"] in PRODUCTS:
        return 2 * size * node["inputs"][0][1][-1]
    is_view = node["name"] in ("Broadcast", "Transpose", "Reshape", "Flatten", "Unflatten")
    return 0 if is_view else ELEMENT_WORK * size


@dataclass
class Trace:
    """What MLX's export callback said."""

    records: list[Description]
    shapeless: bool
    keys: list[Key]  # of the argument behind each input

    def _section(self, kind: str, field: str = "") -> list[Any]:
        return [item for r in self.records if r["type"] == kind for item in r[field or kind]]

    @functools.cached_property
    def primitives(self) -> list[Description]:
        return [record for record in self.records if record["type"] == "primitive"]

    @property
    def input_names(self) -> list[str]:
        return [name for name, _, _ in self._section("inputs")]

    @property
    def constants(self) -> list[tuple[str, mx.array]]:
        return self._section("constants")

    @property
    def operators(self) -> set[str]:
        return {node["name"] for node in self.primitives}

    @property
    def work(self) -> float:
        return sum(map(_work, self.primitives))

    @functools.cached_property
    def coarsest_float(self) -> str:
        found = {dtype_name(t[2]) for node in self.primitives for t in node["outputs"]}
        return next((name for name in ("bfloat16", "float16") if name in found), "float32")

    @property
    def is_coarse(self) -> bool:
        return self.coarsest_float != "float32"

    def graph(self, wraps: bool) -> Description:
        keywords = self._section("keyword_inputs", "keywords")
        return {
            "ir_version": 1,
            "shapeless": self.shapeless,
            "inputs": [describe(*tensor) for tensor in self._section("inputs")],
            "keyword_inputs": [{"name": name, "tensor": tensor} for name, tensor in keywords],
            "outputs": [describe(*tensor) for tensor in self._section("outputs")],
            "constants": [describe(n, a.shape, a.dtype) for n, a in self._section("constants")],
            "nodes": [each for node in self.primitives for each in _nodes(node, wraps)],
        }

    def graph_ir(self, as_text: bool) -> Description:
        """With `as_text`, in the spelling for a file: infinities and NaN are strings."""
        graph = self.graph(wraps=as_text)
        for entry, (_, array) in zip(graph["constants"], self._section("constants"), strict=True):
            entry["values"] = _values(array, as_text)
        return graph


def settle(call: Call) -> None:
    """Weights are evaluated, so that they are traced as constants."""
    module = getattr(call.fun, "__self__", call.fun)
    if not isinstance(module, Module):
        return
    mx.eval(cast(Any, module).parameters())  # its methods have no types
    for part in cast(Any, module).modules():
        drops = isinstance(part, Dropout | Dropout2d | Dropout3d) and getattr(part, "_p_1", 0) != 1
        if (drops or isinstance(part, BatchNorm)) and part.training:
            message = f"{type(part).__name__} is in training mode; call eval() before exporting"
            warnings.warn(message, TenonWarning, stacklevel=2)
            break


def snapshot_of(call: Call) -> Snapshot:
    roots = {f"the argument {key}": value for key, value in call.arguments.items()}
    return Snapshot(roots | {getattr(call.fun, "__name__", type(call.fun).__name__): call.fun})


def _inverted(array: mx.array, **_: object) -> mx.array:
    if array.dtype == mx.bool_:
        return mx.logical_not(array)
    return array ^ mx.array(-1).astype(array.dtype)


@contextmanager
def _exportable_primitives() -> Iterator[None]:
    """MLX cannot export these, nor a compiled function of constants."""
    with (
        uncompiled(),
        mock.patch.object(mx, "contiguous", lambda array, *_, **__: array),
        mock.patch.object(mx, "bitwise_invert", _inverted),
        mock.patch.object(mx.array, "__invert__", _inverted),
    ):
        yield


def trace(call: Call, arrays: Arrays, shapeless: bool) -> Trace:
    """Only the shapes and types of `arrays` count. What the function stores is taken back, since
    it holds no values."""
    blanks = {key: mx.zeros(array.shape, array.dtype) for key, array in arrays.items()}
    positions = [key for key in blanks if key in call.positional]
    keywords = {str(key): blanks[key] for key in blanks if key not in call.positional}
    has_returned = False

    def flat(*args: mx.array, **kwargs: mx.array) -> list[mx.array]:
        nonlocal has_returned
        with _exportable_primitives():
            outputs = call(dict([*zip(positions, args, strict=True), *kwargs.items()]))
        has_returned = True
        return outputs

    export: Callable[..., None] = mx.export_function
    records: list[Description] = []
    before = snapshot_of(call)
    try:
        export(records.append, flat, *map(blanks.get, positions), shapeless=shapeless, **keywords)
    except (ValueError, RuntimeError) as error:
        before.restore()
        if "primitive Load" in str(error):
            call.evaluate(call.example)  # reads the weights that are still in their files
            return trace(call, arrays, shapeless)
        if "[eval]" in str(error):
            raise UnsupportedError(
                "the function looks at an array's values, as item(), tolist() and `if array:` do, "
                "and a trace has none; choose with mx.where instead"
            ) from error
        if has_returned:
            raise UnsupportedError(f"MLX cannot trace the function: {error}") from error
        raise
    before.restore()
    return Trace(records, shapeless, list(blanks))

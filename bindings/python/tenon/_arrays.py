"""NumPy arrays as the library's arrays, and back."""

import ctypes
import functools
import importlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _abi
from ._abi import library
from ._native import call
from .errors import InvalidInputError

Feed = Mapping[str, Any]

FLOAT32, STRING = 1, 8

# By ONNX's number for the type: its name there, and in NumPy or ml_dtypes.
_TYPES = {
    1: ("float", "float32"),
    2: ("uint8", "uint8"),
    3: ("int8", "int8"),
    4: ("uint16", "uint16"),
    5: ("int16", "int16"),
    6: ("int32", "int32"),
    7: ("int64", "int64"),
    8: ("string", "object"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("double", "float64"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
    14: ("complex64", "complex64"),
    15: ("complex128", "complex128"),
    16: ("bfloat16", "bfloat16"),
    17: ("float8e4m3fn", "float8_e4m3fn"),
    18: ("float8e4m3fnuz", "float8_e4m3fnuz"),
    19: ("float8e5m2", "float8_e5m2"),
    20: ("float8e5m2fnuz", "float8_e5m2fnuz"),
    21: ("uint4", "uint4"),
    22: ("int4", "int4"),
    23: ("float4e2m1", "float4_e2m1fn"),
    24: ("float8e8m0", "float8_e8m0fnu"),
    25: ("uint2", "uint2"),
    26: ("int2", "int2"),
    27: ("float6e2m3", "float6_e2m3fn"),
    28: ("float6e3m2", "float6_e3m2fn"),
}
_FIRST_BEYOND_NUMPY = 16
_HELD_IN_A_BYTE = {21: np.uint8, 22: np.int8, 25: np.uint8, 26: np.int8}

DTYPE_OF_ONNX_TYPE = {f"tensor({names[0]})": dtype for dtype, names in _TYPES.items()}


@functools.cache
def numpy_type(dtype: int) -> np.dtype[Any]:
    """Without ml_dtypes, float32 or a byte stands for a type that NumPy lacks."""
    if dtype < _FIRST_BEYOND_NUMPY:
        return np.dtype(_TYPES[dtype][1])
    try:
        importlib.import_module("ml_dtypes")  # which teaches NumPy the names
        return np.dtype(_TYPES[dtype][1])
    except (ImportError, TypeError):
        return np.dtype(_HELD_IN_A_BYTE.get(dtype, np.float32))


def storage_types() -> tuple[np.dtype[Any], ...]:
    """By ONNX's number: the type, or for one that NumPy lacks, unsigned integers of its size."""
    return tuple(
        numpy_type(dtype)
        if 0 < dtype < _FIRST_BEYOND_NUMPY
        else np.dtype(f"u{library().tn_dtype_size(dtype) or 1}")
        for dtype in range(max(_TYPES) + 1)
    )


def onnx_type(dtype: np.dtype[Any]) -> int:
    name = "object" if dtype.kind in "UST" else dtype.name
    return next((number for number, names in _TYPES.items() if names[1] == name), 0)


@dataclass(frozen=True)
class Port:
    """A copy of a tn_port. `shape` has numbers, names, and None for sizes that have neither."""

    name: str
    dtype: int
    shape: tuple[int | str | None, ...]
    is_sequence: bool = False
    is_optional: bool = False
    is_scalar: bool = False
    default_kind: int = _abi.NO_DEFAULT
    key_dtype: int = 0  # of a map, or of an output's sequence of maps
    keys: tuple[Any, ...] | None = None  # of the latter

    @classmethod
    def read(cls, port: _abi.Port) -> "Port":
        names = [name and name.decode(errors="replace") for name in port.dim_names[: port.rank]]
        shape = tuple(port.shape[i] if port.shape[i] >= 0 else x for i, x in enumerate(names))
        name = port.name.decode(errors="surrogateescape")
        keys = tuple(to_python(port.keys.contents).tolist()) if port.keys else None
        shape = () if port.key_dtype else shape
        wrappers = port.is_sequence, port.is_optional, port.rank == 0
        return cls(name, port.dtype, shape, *wrappers, port.default_kind, port.key_dtype, keys)

    @property
    def is_plain(self) -> bool:
        """Whether it is a tensor of numbers that NumPy has."""
        is_wrapped = self.is_sequence or self.is_optional or self.key_dtype
        return not is_wrapped and self.dtype != STRING and self.dtype < _FIRST_BEYOND_NUMPY

    @property
    def type(self) -> str:
        """As ONNX spells it."""
        text = f"tensor({_TYPES.get(self.dtype, ['undefined'])[0]})"
        text = f"map({_TYPES[self.key_dtype][0]},{text})" if self.key_dtype else text
        text = f"seq({text})" if self.is_sequence or self.keys else text
        return f"optional({text})" if self.is_optional else text


def input_ports(model: object) -> list[Port]:
    count = library().tn_model_input_count(model)
    return [Port.read(library().tn_model_input(model, i).contents) for i in range(count)]


def default_ports(model: object) -> list[Port]:
    count = library().tn_model_default_count(model)
    return [Port.read(library().tn_model_default(model, i).contents) for i in range(count)]


def output_ports(model: object) -> list[Port]:
    count = library().tn_model_output_count(model)
    return [Port.read(library().tn_model_output(model, i).contents) for i in range(count)]


class Views:
    """Makes tn_arrays, and keeps alive the memory that they point to."""

    def __init__(self) -> None:
        self._kept: list[object] = []

    def _view(self, dtype: int, shape: Sequence[int], owner: Any, kind: int = 0) -> _abi.Array:
        sizes = (ctypes.c_int64 * len(shape))(*shape)
        self._kept += [sizes, owner]
        address = owner.ctypes.data if isinstance(owner, np.ndarray) else ctypes.addressof(owner)
        return _abi.Array(dtype, len(shape), sizes, address, kind)

    def _strings(self, array: NDArray[Any]) -> _abi.Array:
        texts = [x if isinstance(x, bytes) else str(x).encode() for x in array.flat]
        strings = (_abi.String * len(texts))(*(_abi.String(text, len(text)) for text in texts))
        return self._view(STRING, array.shape, strings)

    def _narrowed(self, array: NDArray[Any], dtype: int) -> _abi.Array:
        wide = self._view(FLOAT32, array.shape, np.array(array, np.float32, order="C"))
        room = np.empty(array.size * library().tn_dtype_size(dtype), np.uint8)
        narrow = self._view(dtype, array.shape, room)
        call(library().tn_array_convert, wide, narrow)
        return narrow

    def tensor(self, value: Any, port: Port) -> _abi.Array:
        """Copies only what is not dense, aligned and in this machine's byte order."""
        wanted = numpy_type(port.dtype)
        array = _from_lists(value, wanted) if _is_plain(value) else np.asarray(value)
        array = array.reshape(()) if port.is_scalar and array.size == 1 else array
        if port.dtype == STRING and array.dtype.kind in "OUST":
            return self._strings(array)
        if port.dtype >= _FIRST_BEYOND_NUMPY:
            if array.dtype in (wanted, _HELD_IN_A_BYTE.get(port.dtype, np.float32)):
                return self._narrowed(array, port.dtype)
        elif array.dtype == wanted or array.dtype == wanted.newbyteorder():
            if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
                array = np.array(array, wanted, order="C")
            return self._view(port.dtype, array.shape, array)
        raise InvalidInputError(f"input '{port.name}' is {array.dtype}, but must be {wanted}")

    def _map(self, value: Any, port: Port) -> _abi.Array:
        """ONNX Runtime also takes a list of one."""
        value = value[0] if isinstance(value, list | np.ndarray) and len(value) == 1 else value
        if not isinstance(value, Mapping):
            raise InvalidInputError(f"input '{port.name}' must be one dictionary")
        parts = (_abi.Array * 2)()
        for i, (items, dtype) in enumerate([(value, port.key_dtype), (value.values(), port.dtype)]):
            listed = list(items) or np.empty(0, numpy_type(dtype))
            parts[i] = self.tensor(listed, Port(port.name, dtype, ()))
        return self._view(port.dtype, [2], parts, _abi.MAP)

    def value(self, value: Any, port: Port) -> _abi.Array:
        if value is None:
            return _abi.Array(port.dtype, kind=_abi.NONE)
        if port.key_dtype:
            return self._map(value, port)
        if not port.is_sequence:
            return self.tensor(value, port)
        items = (_abi.Array * len(value))(*(self.tensor(item, port) for item in value))
        return self._view(port.dtype, [len(value)], items, _abi.SEQUENCE)

    def feed(self, feed: Feed, ports: Sequence[Port]) -> list[_abi.Array]:
        needed = [x for x in ports if x.default_kind == _abi.NO_DEFAULT]
        missing = [x.name for x in needed if feed.get(x.name) is None and not x.is_optional]
        unknown = feed.keys() - {port.name for port in ports}
        if missing or unknown:
            fault = f"has no input {sorted(unknown)}" if unknown else f"also needs {missing}"
            expected = ", ".join(f"{x.name}: {x.type} {list(x.shape)}" for x in needed)
            raise InvalidInputError(f"the model {fault}; it expects {expected}")
        return [self.value(feed.get(port.name), port) for port in ports]


def _is_plain(value: object) -> bool:
    return type(value) in (list, tuple, int, float, bool, str)


def _from_lists(value: object, wanted: np.dtype[Any]) -> NDArray[Any]:
    """Python's numbers have no width, so they take the input's unless that would change them."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        return array
    converted = array.astype(wanted)
    return converted if wanted.kind in "fcV" or (converted == array).all() else array


def to_python(array: _abi.Array) -> Any:
    """A copy: a NumPy array, a list of them, or None."""
    if array.kind == _abi.NONE:
        return None
    shape = array.shape[: array.rank]
    if array.kind == _abi.SEQUENCE:
        return [
            to_python(x) for x in ctypes.cast(array.data, ctypes.POINTER(_abi.Array))[: shape[0]]
        ]
    if array.dtype == STRING:
        words = ctypes.cast(array.data, ctypes.POINTER(ctypes.c_size_t))[: 2 * math.prod(shape)]
        texts = map(ctypes.string_at, words[::2], words[1::2])
        return np.array([x.decode(errors="surrogateescape") for x in texts], object).reshape(shape)
    if array.dtype >= _FIRST_BEYOND_NUMPY:
        wide = np.empty(shape, np.float32)
        view = _abi.Array(FLOAT32, array.rank, array.shape, wide.ctypes.data)
        call(library().tn_array_convert, array, view)
        return wide.astype(numpy_type(array.dtype))
    result = np.empty(shape, numpy_type(array.dtype))
    ctypes.memmove(result.ctypes.data, array.data, result.nbytes)
    return result


def finished(port: Port, stored: NDArray[Any]) -> Any:
    """An output that came as an array, but is maps or of a type that NumPy lacks."""
    if port.keys:
        return [dict(zip(port.keys, row)) for row in stored.tolist()]  # noqa: B905 - for speed
    if port.dtype < _FIRST_BEYOND_NUMPY:
        return stored
    views = Views()
    return to_python(views._view(port.dtype, stored.shape, stored))

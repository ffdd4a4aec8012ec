"""ONNX Runtime's OrtValue and IOBinding, over NumPy's arrays."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays
from .errors import InvalidArgumentError, InvalidInputError, UnsupportedError

if TYPE_CHECKING:
    from .session import InferenceSession


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise UnsupportedError(f"tenon runs on the CPU, and has no memory on {device_type!r}")


def _numpy_type(element_type: Any) -> np.dtype[Any]:
    """From NumPy's type, or ONNX's number for it."""
    is_number = isinstance(element_type, int)
    return _arrays.numpy_type(element_type) if is_number else np.dtype(element_type)


class OrtValue:
    """A tensor, a sequence or nothing. A tensor shares the memory of its array."""

    def __init__(self, value: Any) -> None:
        self.value = value

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        _require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], onnx_element_type: int
    ) -> "OrtValue":
        return cls(np.asarray(data, order="C").view(_numpy_type(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        _require_cpu(device_type)
        return cls(np.zeros(shape, _numpy_type(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        return cls(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        if not self.is_tensor():
            raise InvalidArgumentError("this OrtValue holds no tensor")
        return self.value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: Any) -> None:
        self.numpy().flat[:] = (
            np.asarray(data).astype(self.value.dtype, casting="no").reshape(self.value.size)
        )

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        return _arrays.onnx_type(self.numpy().dtype)

    def data_type(self) -> str:
        if self.is_tensor_sequence():
            return f"seq({OrtValue(self.value[0]).data_type()})" if self.value else "seq"
        return _arrays.Port("", self.element_type(), ()).type

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self.value is not None

    def is_tensor(self) -> bool:
        return isinstance(self.value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self.value, list)

    def is_sparse_tensor(self) -> bool:
        return False


def _at_address(address: int, element_type: Any, shape: Sequence[int]) -> OrtValue:
    dtype, count = _numpy_type(element_type), math.prod(shape)
    if dtype.hasobject or (count and not address):
        raise InvalidArgumentError("only numbers can be bound by an address, which must not be 0")
    if not count:
        return OrtValue(np.empty(shape, dtype))
    memory = (ctypes.c_char * (count * dtype.itemsize)).from_address(address)
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))


class IOBinding:
    """Inputs are read where they lie when a run starts, and bound outputs are written in place."""

    def __init__(self, session: "InferenceSession") -> None:
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = OrtValue(arr_on_cpu)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_cpu(device_type)
        self._inputs[name] = _at_address(buffer_ptr, element_type, shape)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_cpu(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise InvalidArgumentError("an output at an address needs its element_type and shape")
        else:
            self._outputs[name] = _at_address(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [x.value.copy() if x.is_tensor() else x.value for x in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """There is no device to wait for."""

    def synchronize_outputs(self) -> None:
        """There is no device to wait for."""

    def _run(self, session: "InferenceSession", run_options: Any) -> None:
        if not self._outputs:
            raise InvalidArgumentError("no output is bound")
        feed = {name: bound.value for name, bound in self._inputs.items()}
        results = session.run(list(self._outputs), feed, run_options)
        pairs = list(zip(self._outputs.items(), results, strict=True))
        for (name, bound), result in pairs:
            if bound and (bound.value.dtype, bound.value.shape) != (result.dtype, result.shape):
                raise InvalidInputError(
                    f"output '{name}' is {result.dtype}{list(result.shape)}, but is bound to "
                    f"{bound.value.dtype}{bound.shape()}"
                )
        for (_, bound), result in pairs:
            if bound:
                np.copyto(bound.value, result)
        self._results = [bound or OrtValue(result) for (_, bound), result in pairs]

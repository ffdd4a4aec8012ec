"""Running the nodes that tenon lacks in ONNX Runtime, through the custom-operator API."""

import ctypes
import importlib
import os
import types
from typing import Any

import numpy as np
import onnx

from . import _abi, _arrays, _native, _replace
from ._abi import library
from .errors import UnsupportedError
from .settings import SessionOptions

_UNKNOWN = -1


def _onnxruntime() -> Any:
    """The real one, even after replace_onnxruntime()."""
    module = importlib.import_module("onnxruntime")
    if module.SessionOptions is not SessionOptions:
        return module
    if not _replace.replaced:
        raise UnsupportedError("to fall back, import onnxruntime before replace_onnxruntime()")
    return types.SimpleNamespace(**_replace.replaced)


class _Node:
    """One node, in a session of its own."""

    def __init__(self, encoded: bytes, onnxruntime: Any) -> None:
        model = onnx.load_model_from_string(encoded)
        self.node = model.graph.node[-1]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # its idle threads would spin while tenon's work
        options.log_severity_level = 4
        try:
            self.session = onnxruntime.InferenceSession(encoded, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise UnsupportedError(f"ONNX Runtime cannot run it either: {error}") from error
        self.input_names = {port.name for port in self.session.get_inputs()}
        self.outputs = self.session.get_outputs()

    def position(self, output: Any) -> int:
        return list(self.node.output).index(output.name)


def _dtype(output: Any) -> int:
    dtype = _arrays.DTYPE_OF_ONNX_TYPE.get(output.type, _arrays.STRING)
    if dtype == _arrays.STRING:
        raise UnsupportedError(
            f"only numeric tensors can come back from a fallback, not {output.type}"
        )
    return dtype


def _set_output(call: int, index: int, dtype: int, shape: Any, data: object = None) -> None:
    rank = _UNKNOWN if shape is None else len(shape)
    sizes = (ctypes.c_int64 * max(rank, 0))(*shape or ())
    _native.call(library().tn_custom_set_output, call, index, dtype, rank, sizes, data)


def register(options: _native.Options) -> None:
    """Makes ONNX Runtime take every node that tenon cannot run."""
    onnxruntime = _onnxruntime()
    nodes: dict[tuple[int, bytes], _Node] = {}

    def find(call: int) -> _Node:
        size = ctypes.c_size_t()
        address = library().tn_custom_onnx(call, size)
        key = (os.getpid(), ctypes.string_at(address, size.value))
        if key not in nodes:
            nodes[key] = _Node(key[1], onnxruntime)
        return nodes[key]

    def declare(call: int) -> None:
        found = find(call)
        for output in found.outputs:
            # ONNX Runtime gives an empty shape for a scalar and for an unknown rank alike.
            shape = [x if isinstance(x, int) else _UNKNOWN for x in output.shape] or None
            _set_output(call, found.position(output), _dtype(output), shape)

    def run(call: int) -> None:
        found = find(call)
        feed = {
            name: _arrays.to_python(library().tn_custom_input(call, i).contents)
            for i, name in enumerate(found.node.input)
            if name in found.input_names
        }
        for output, value in zip(found.outputs, found.session.run(None, feed), strict=True):
            dense, data = np.asarray(value, order="C"), ctypes.c_void_p()
            _set_output(call, found.position(output), _dtype(output), dense.shape, data)
            ctypes.memmove(data, dense.ctypes.data, dense.nbytes)

    shape, kernel = options.callback(_abi.CUSTOM_FN, declare), options.callback(_abi.CUSTOM_FN, run)
    _native.call(library().tn_options_add_operator, options, b"", b"*", shape, kernel, None)

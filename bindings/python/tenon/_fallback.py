"""Running the nodes that tenon lacks in ONNX Runtime, through the custom-operator API."""

import ctypes
from typing import Any

import numpy as np

from . import _abi, _arrays, _native
from ._abi import library
from .errors import UnsupportedError


class Fallback:
    """Registers itself with `options` for every operator that tenon cannot run."""

    def __init__(self, options: _native.Options) -> None:
        self.nodes: list[str] = []
        self._sessions: dict[bytes, Any] = {}
        shape, kernel = (options.callback(_abi.CUSTOM_FN, f) for f in (self._declare, self._run))
        _native.call(library().tn_options_add_operator, options, b"", b"*", shape, kernel, None)

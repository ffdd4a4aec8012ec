"""Check a neural network against a target, fit it, seal it and run it."""

import importlib
from typing import TYPE_CHECKING

from .errors import (
    CancelledError,
    CorruptError,
    FileError,
    InvalidArgumentError,
    InvalidInputError,
    InvalidModelError,
    LimitError,
    OutOfMemoryError,
    TenonError,
    TenonWarning,
    UnsupportedError,
    UntrustedError,
)
from .settings import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from .tools import Report, check, compare, convert, inspect, keygen, package, split, verify

__version__ = "0.1.0"

__all__ = [
    "CancelledError",
    "CorruptError",
    "ExecutionMode",
    "FileError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgumentError",
    "InvalidInputError",
    "InvalidModelError",
    "LimitError",
    "NodeArg",
    "OutOfMemoryError",
    "Report",
    "RunOptions",
    "SessionOptions",
    "TenonError",
    "TenonWarning",
    "UnsupportedError",
    "UntrustedError",
    "check",
    "compare",
    "convert",
    "get_available_providers",
    "get_device",
    "inspect",
    "keygen",
    "package",
    "set_default_logger_severity",
    "split",
    "verify",
]

if TYPE_CHECKING:
    from .session import InferenceSession, NodeArg
else:

    def __getattr__(name: str) -> object:
        """Imports NumPy, ONNX and MLX on first use, so that the `tenon` command starts quickly."""
        if name in ("InferenceSession", "NodeArg"):
            return getattr(importlib.import_module(".session", __name__), name)
        if name in ("backend", "mlx"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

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
    ExecutionOrder,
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
    "ExecutionOrder",
    "FileError",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgumentError",
    "InvalidInputError",
    "InvalidModelError",
    "LimitError",
    "NodeArg",
    "OrtValue",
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
    "replace_onnxruntime",
    "set_default_logger_severity",
    "split",
    "verify",
]


def replace_onnxruntime() -> None:
    """From now on `import onnxruntime` gives tenon, whether or not ONNX Runtime is installed."""
    from ._replace import replace

    replace()


if TYPE_CHECKING:
    from .session import InferenceSession, NodeArg
    from .values import IOBinding, OrtValue
else:

    def __getattr__(name: str) -> object:
        """Imports NumPy, ONNX and MLX on first use, so that the `tenon` command starts quickly."""
        if name in ("IOBinding", "InferenceSession", "NodeArg", "OrtValue"):
            return getattr(importlib.import_module(".session", __name__), name)
        if name in ("backend", "mlx"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

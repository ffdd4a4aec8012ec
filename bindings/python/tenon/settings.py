"""ONNX Runtime's settings, so that a program written for it needs only another import."""

import enum
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from . import tools
from ._abi import library

CPU_PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """Other attributes may be set too. They only tune ONNX Runtime, and have no effect here."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.inter_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.log_severity_level = 2
        self._dims: dict[str, int] = {}

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Has no effect."""


def _overrides(options: SessionOptions, model: str | bytes) -> dict[str, int]:
    """Programs share options between models, so a name that this one lacks is no fault."""
    dims: dict[str, int] = getattr(options, "_dims", {})
    ports = tools.inspect(model)["inputs"] if dims else []
    return {
        name: size for name, size in dims.items() if any(name in (x["shape"] or ()) for x in ports)
    }


def tenon_options(options: SessionOptions, model: str | bytes) -> dict[str, object]:
    """Also reads onnxruntime.SessionOptions."""
    return {
        "threads": max(options.intra_op_num_threads, 0) or None,
        "optimize": None if int(options.graph_optimization_level) else False,
        "dim": _overrides(options, model),
    }


class RunOptions:
    """Setting `terminate`, from any thread, cancels the runs that were given this object."""

    def __init__(self) -> None:
        self._terminate = False
        self._lock = threading.RLock()  # a signal's handler may set `terminate`
        self._running: set[int] = set()

    @property
    def terminate(self) -> bool:
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        with self._lock:
            self._terminate = value
            for session in self._running if value else ():
                library().tn_session_cancel(session)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Has no effect."""

    @contextmanager
    def _watching(self, session: int) -> Iterator[None]:
        try:
            with self._lock:
                self._running.add(session)
                if self._terminate:
                    library().tn_session_cancel(session)
            yield
        finally:
            with self._lock:
                self._running.discard(session)
                # One that came too late for this run must not end the session's next.
                library().tn_session_withdraw_cancel(session)


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """Has no effect: tenon's notes are Python warnings."""

"""ONNX Runtime's settings. Each is honoured, is refused by name, or only tunes ONNX Runtime."""

import enum
import fnmatch
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from . import tools
from ._abi import library
from .errors import InvalidArgumentError, TenonWarning, UnsupportedError

CPU_PROVIDER = "CPUExecutionProvider"

_DATA_FILE = "session.optimized_model_external_initializers_file_name"
_DATA_THRESHOLD = "session.optimized_model_external_initializers_min_size_in_bytes"
# With the one value of each that asks for nothing.
_REFUSED_ENTRIES = {
    "ep.context_enable": "0",
    "session.collect_node_memory_stats_to_file": "",
    "session.disable_cpu_ep_fallback": "0",
    "session.load_model_format": "ONNX",
    "session.model_external_initializers_file_folder_path": "",
    "session.save_model_format": "ONNX",
}
_TUNING_ENTRIES = """disable_synchronize_execution_providers ep.* gpu_graph_id memory.* mlas.*
optimization.* qnn.* session.*affinities session.*spin* session.allow_released_opsets_only
session.disable_* session.dynamic_block_base session.enable_* session.graph_optimizations_loop_level
session.qdq* session.set_denormal_as_zero session.strict_shape_type_inference session.use_*
session.x64quantprecision""".split()


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def refused(name: str, advice: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise UnsupportedError(f"tenon does not have {name}; {advice}")

    return refuse


class _Settings:
    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self._entries: dict[str, str] = {}

    def _add_entry(self, key: str, value: str) -> None:
        if _REFUSED_ENTRIES.get(key, value) != value:
            raise UnsupportedError(f"tenon does not have the setting {key} = {value!r}")
        known = (*_REFUSED_ENTRIES, *_TUNING_ENTRIES, _DATA_FILE, _DATA_THRESHOLD)
        if not any(fnmatch.fnmatchcase(key, pattern) for pattern in known):
            warnings.warn(f"the setting {key!r} has no effect in tenon", TenonWarning, stacklevel=2)
        self._entries[key] = value

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise InvalidArgumentError(f"there is no setting {key!r}")
        return self._entries[key]


class SessionOptions(_Settings):
    def __init__(self) -> None:
        super().__init__()
        self.intra_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.optimized_model_filepath = ""
        self.enable_profiling = False
        self.profile_file_prefix = "onnxruntime_profile_"
        self._dims: dict[str, int] = {}
        # These only tune ONNX Runtime.
        self.inter_op_num_threads = 0
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.execution_order = ExecutionOrder.DEFAULT
        self.enable_cpu_mem_arena = self.enable_mem_pattern = self.enable_mem_reuse = True
        self.use_deterministic_compute = False
        self.use_per_session_threads = True

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Only tunes ONNX Runtime: the sizes stay free."""

    def has_providers(self) -> bool:
        return False

    add_session_config_entry = _Settings._add_entry
    get_session_config_entry = _Settings._entry
    add_initializer = refused("add_initializer", "list it among the model's inputs, and feed it")
    add_external_initializers = refused(
        "add_external_initializers", "put the data beside the model"
    )
    add_external_initializers_from_files_in_memory = add_external_initializers
    register_custom_ops_library = refused("register_custom_ops_library", "see docs/c-api.md")
    add_provider = add_provider_for_devices = refused("add_provider", "it runs on the CPU")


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


def write_optimized_model(options: SessionOptions, model: str | bytes) -> None:
    path, entries = options.optimized_model_filepath, getattr(options, "_entries", {})
    if str(path).lower().endswith(".ort"):
        raise UnsupportedError(
            "tenon does not write the ORT format; end optimized_model_filepath in .onnx"
        )
    if path:
        data: dict[str, Any] = {"external_data_file": entries.get(_DATA_FILE)}
        data["external_data_threshold"] = (
            entries.get(_DATA_THRESHOLD) if _DATA_FILE in entries else None
        )
        tools.convert(model, path, output_format="onnx", **data)


class RunOptions(_Settings):
    """Setting `terminate`, from any thread, cancels the runs that were given this object."""

    def __init__(self) -> None:
        super().__init__()
        self.only_execute_path_to_fetches = False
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

    add_run_config_entry = _Settings._add_entry
    get_run_config_entry = _Settings._entry
    add_active_adapter = refused("LoRA adapters", "feed their weights as inputs")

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

"""Modules with ONNX Runtime's names, whose sessions are tenon's."""

import functools
import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import pathlib
import sys
import types
from collections.abc import Iterator
from typing import Any

from . import errors, session, settings, values

NAME, VERSION = "onnxruntime", "1.32.0"  # the release whose interface this follows

_ERRORS: dict[str, object] = {
    "InvalidArgument": errors.ArgumentError,
    "NoSuchFile": errors.FileError,
    "NotImplemented": errors.UnsupportedError,
    **dict.fromkeys(("Fail", "RuntimeException"), errors.TenonError),
    **dict.fromkeys(("InvalidGraph", "InvalidProtobuf"), errors.InvalidModelError),
    **{
        name: type(name, (errors.TenonError,), {"__doc__": "tenon never raises it."})
        for name in "DeviceReset EPFail EngineError ModelLoadCanceled ModelLoaded "
        "ModelRequiresCompilation NoModel NotFound".split()
    },
}
# They concern telemetry, logs, libraries and pools that tenon does not have.
_IDLE = """disable_telemetry_events enable_telemetry_events preload_dlls set_default_logger_severity
set_default_logger_verbosity set_global_thread_pool_sizes print_debug_info""".split()
_ABSENT = """AdapterFormat LoraAdapter ModelCompiler SparseTensor create_and_register_allocator
register_execution_provider_library""".split()
_CAPI = "_pybind_state onnxruntime_pybind11_state onnxruntime_inference_collection".split()

replaced: dict[str, Any] = {}  # what ONNX Runtime's own module had, if it was imported


def _set_seed(seed: int) -> None:
    session.InferenceSession.default_seed = seed % 2**63


def _interface() -> dict[str, object]:
    classes = (
        *(session.InferenceSession, session.ModelMetadata, session.NodeArg),
        *(settings.ExecutionMode, settings.ExecutionOrder, settings.GraphOptimizationLevel),
        *(settings.RunOptions, settings.SessionOptions, values.IOBinding, values.OrtValue),
    )
    return {
        **{each.__name__: each for each in classes},
        **dict.fromkeys(_IDLE, lambda *_, **__: None),
        **{name: settings.refused(name, "it is ONNX Runtime's own") for name in _ABSENT},
        "Session": session.InferenceSession,
        "SessionIOBinding": values.IOBinding,
        "get_all_providers": settings.get_available_providers,
        "get_available_providers": settings.get_available_providers,
        "get_device": settings.get_device,
        "get_build_info": lambda: f"tenon, with the interface of ONNX Runtime {VERSION}",
        "get_ep_devices": list,
        "get_version_string": lambda: VERSION,
        "has_collective_ops": lambda: False,
        "set_seed": _set_seed,
        "cuda_version": "",
        "package_name": NAME,
        "version": VERSION,
        "__version__": VERSION,
    }


class _Installed(importlib.metadata.Distribution):
    """Libraries ask whether ONNX Runtime is installed before they import it."""

    def read_text(self, filename: str) -> str | None:
        metadata = f"Metadata-Version: 2.1\nName: {NAME}\nVersion: {VERSION}\n"
        return {"METADATA": metadata, "top_level.txt": NAME}.get(filename)

    def locate_file(self, path: Any) -> pathlib.Path:
        return pathlib.Path(__file__).parent / path


class _Finder(importlib.metadata.DistributionFinder):
    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[_Installed]:
        if getattr(context, "name", None) in (None, NAME):
            yield _Installed()


def _add_module(name: str, members: dict[str, object], folders: list[str] | None) -> None:
    spec = importlib.machinery.ModuleSpec(name, None, origin=__file__)
    spec.submodule_search_locations = folders
    module = importlib.util.module_from_spec(spec)
    vars(module).update(members, __file__=f"{folders[0]}/__init__.py" if folders else __file__)
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


def _rebind(members: dict[str, object]) -> None:
    """For modules that have said `from onnxruntime import InferenceSession`."""
    kinds = (type, types.FunctionType, types.BuiltinFunctionType)
    successors = {
        id(replaced[x]): members[x] for x in members if isinstance(replaced.get(x), kinds)
    }
    for name, module in list(sys.modules.items()) if successors else ():
        if isinstance(module, types.ModuleType) and not name.startswith(f"{NAME}.capi"):
            scope = object.__getattribute__(module, "__dict__")  # a lazy module stays unloaded
            scope.update(
                {k: successors[id(x)] for k, x in list(scope.items()) if id(x) in successors}
            )


@functools.cache
def replace() -> None:
    spec = sys.modules.get(NAME, True) and importlib.util.find_spec(NAME)
    # Its tools written in Python, such as onnxruntime.quantization, stay there, and run on tenon.
    folders = list(spec.submodule_search_locations or ()) if spec else []
    for name in (f"{NAME}.capi.onnxruntime_pybind11_state", NAME):
        replaced.update(vars(sys.modules[name]) if sys.modules.get(name) else {})
    members = _interface()
    tools = {x: y for x, y in replaced.items() if sys.modules.get(f"{NAME}.{x}") is y}
    _rebind(members | _ERRORS)
    if old := sys.modules.get(NAME):
        vars(old).update(members)  # for those who hold it already
    _add_module(NAME, tools | members, folders)
    _add_module(f"{NAME}.capi", {}, [])
    for name in _CAPI:
        _add_module(f"{NAME}.capi.{name}", members | _ERRORS, None)
    sys.meta_path.append(_Finder())

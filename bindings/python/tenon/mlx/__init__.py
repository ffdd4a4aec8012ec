"""Export MLX functions and modules to ONNX, through the functions that mlx-onnx has.

`fun` takes arrays and returns one or several. Its example arguments follow it: arrays become the
model's inputs, and anything else is fixed. Only the functions that trace need MLX installed.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from .. import tools
from ..errors import InvalidModelError, UnsupportedError

if TYPE_CHECKING:
    from ._call import Call
    from ._trace import Trace

__all__ = [
    "export_decoder",
    "export_ir",
    "export_ir_json",
    "export_onnx",
    "export_onnx_compatibility_report",
    "export_onnx_json",
    "ir_compatibility_report_json",
    "ir_to_onnx",
    "ir_to_onnx_json",
]

Function = Callable[..., Any]
FileName = str | os.PathLike[str]
Source = Mapping[str, Any] | FileName | bytes | IO[str] | IO[bytes]
DynamicAxes = Mapping[int | str, Mapping[int, str] | Sequence[int]]
Options = dict[str, Any]


def _require_bool(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}")


def _model_options(opset: int, model_name: str) -> Options:
    if opset <= 0:
        raise ValueError(f"opset must be positive, not {opset}")
    if not model_name:
        raise ValueError("model_name must not be empty")
    return {"opset": opset, "model_name": model_name}


def _target(target_path: FileName) -> str:
    if hasattr(target_path, "write"):
        raise ValueError("target_path must be a path, not an open file")
    path = os.fspath(target_path)
    if not path:
        raise ValueError("target_path must not be empty")
    return path if os.path.dirname(path) else os.path.abspath(path)


def _data_options(path: str, external_data: bool, file: FileName | None, threshold: int) -> Options:
    _require_bool("external_data", external_data)
    if threshold < 0:
        raise ValueError(f"external_data_size_threshold must not be negative, but is {threshold}")
    if not external_data:
        return {}
    name = f"{Path(path).stem}.data" if file is None else os.fspath(file)
    return {"external_data_file": name, "external_data_threshold": threshold}


def _read(source: Source) -> Path | bytes:
    if isinstance(source, Mapping):
        return json.dumps(dict(source)).encode()
    if isinstance(source, os.PathLike) or (isinstance(source, str) and os.path.isfile(source)):
        if not os.path.isfile(source):
            raise ValueError(f"there is no file {os.fspath(source)}")
        return Path(source)
    if not isinstance(source, str | bytes) and not hasattr(source, "read"):
        raise TypeError(f"ir_source is a dict, a path, a file or text, not {type(source).__name__}")
    content = source if isinstance(source, str | bytes) else source.read()
    return content.encode() if isinstance(content, str) else content


@contextmanager
def _errors_of_mlx_onnx(model: Path | bytes | None = None) -> Iterator[None]:
    """Text that is not JSON is a ValueError, and a malformed graph stays a RuntimeError."""
    try:
        yield
    except UnsupportedError as error:
        raise UnsupportedError(f"[ir.lowering] unsupported: {error}") from None
    except InvalidModelError:
        try:
            if model is not None:
                json.loads(model.read_bytes() if isinstance(model, Path) else model)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"ir_source is not JSON, nor a file of JSON: {error}") from None
        raise


def _as_call(fun: Function, args: Sequence[Any], kwargs: Options, shapeless: bool) -> "Call":
    from ._call import Call

    _require_bool("shapeless", shapeless)
    return Call.of(fun, args, kwargs)


def _trace_once(fun: Function, args: Sequence[Any], kwargs: Options, shapeless: bool) -> "Trace":
    from ._trace import settle, trace

    call = _as_call(fun, args, kwargs, shapeless)
    settle(call)
    return trace(call, call.example, shapeless)


def _folder_of(path: str) -> str:
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    except OSError as error:
        raise RuntimeError(f"cannot write {path}: {error}") from error
    return os.path.dirname(path)


def _write(model: Path | bytes, path: str, options: Options) -> str:
    _folder_of(path)
    tools.convert(model, path, output_format="onnx", **options)
    return path


def _as_json(model: Path | bytes, options: Options) -> str:
    return tools.convert(model, output_format="json", **options).decode().rstrip()


def _report(model: Path | bytes) -> str:
    return tools.check(model, format="compat-report").content.rstrip()


def export_ir(fun: Function, *args: Any, shapeless: bool = False, **kwargs: Any) -> dict[str, Any]:
    """Traces `fun` and returns its Graph IR."""
    return _trace_once(fun, args, kwargs, shapeless).graph_ir(as_text=False)


def export_ir_json(fun: Function, *args: Any, shapeless: bool = False, **kwargs: Any) -> str:
    """The same as JSON text, in which infinities and NaN are "inf", "-inf" and "nan"."""
    graph = _trace_once(fun, args, kwargs, shapeless).graph_ir(as_text=True)
    return json.dumps(graph, separators=(",", ":"), default=str)


def export_onnx_compatibility_report(
    fun: Function, *args: Any, shapeless: bool = False, **kwargs: Any
) -> dict[str, Any]:
    """Says which of the nodes of `fun` can be converted; see `ready_for_stub_conversion`."""
    from ._export import unchecked

    with unchecked(_as_call(fun, args, kwargs, shapeless), shapeless) as model:
        return json.loads(_report(model))


def export_onnx_json(
    fun: Function,
    *args: Any,
    shapeless: bool = False,
    opset: int = 18,
    model_name: str = "mlx_graph",
    dynamic_axes: DynamicAxes | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    verify: bool = True,
    **kwargs: Any,
) -> str:
    """Traces `fun` and returns its ONNX model as `onnx_stub_v1` text."""
    from ._export import Request, function

    options, call = _model_options(opset, model_name), _as_call(fun, args, kwargs, shapeless)
    request = Request(shapeless, dynamic_axes, input_names, output_names, verify)
    with _errors_of_mlx_onnx(), function(call, request, None) as (ir, more):
        return _as_json(ir, options | more)


def export_onnx(
    target_path: FileName,
    fun: Function,
    *args: Any,
    shapeless: bool = False,
    opset: int = 18,
    model_name: str = "mlx_graph",
    external_data: bool = False,
    external_data_file: FileName | None = None,
    external_data_size_threshold: int = 1024,
    dynamic_axes: DynamicAxes | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    verify: bool = True,
    **kwargs: Any,
) -> str:
    """Traces `fun`, compares the model with it, writes an ONNX file and returns the path.

    `dynamic_axes` maps an argument, by position or keyword, to the axes that may vary:
    `{0: {0: "batch", 1: "sequence"}}`.
    """
    from ._export import Request, function

    path = _target(target_path)
    options = _model_options(opset, model_name)
    options |= _data_options(path, external_data, external_data_file, external_data_size_threshold)
    call = _as_call(fun, args, kwargs, shapeless)
    request = Request(shapeless, dynamic_axes, input_names, output_names, verify)
    with _errors_of_mlx_onnx(), function(call, request, _folder_of(path)) as (ir, more):
        return _write(ir, path, options | more)


def export_decoder(
    target_path: FileName,
    model: Any,
    *,
    opset: int = 18,
    model_name: str = "mlx_graph",
    external_data: bool = False,
    verify: bool = True,
) -> str:
    """Writes a language model of mlx-lm with its cache, and returns the path.

    `input_ids` and `past_key_values.N.*` give `logits` and `present.N.*`.
    """
    from ._export import decoder

    path = _target(target_path)
    options = _model_options(opset, model_name) | _data_options(path, external_data, None, 1024)
    with _errors_of_mlx_onnx(), decoder(model, verify, _folder_of(path)) as (ir, more):
        return _write(ir, path, options | more)


def ir_to_onnx_json(ir_source: Source, *, opset: int = 18, model_name: str = "mlx_graph") -> str:
    """Converts Graph IR (a dict, a path, an open file or JSON text) to `onnx_stub_v1` text."""
    options = _model_options(opset, model_name)
    model = _read(ir_source)
    with _errors_of_mlx_onnx(model):
        return _as_json(model, options)


def ir_to_onnx(
    target_path: FileName,
    ir_source: Source,
    *,
    opset: int = 18,
    model_name: str = "mlx_graph",
    external_data: bool = False,
    external_data_file: FileName | None = None,
    external_data_size_threshold: int = 1024,
) -> str:
    """Converts Graph IR to an ONNX file and returns the path."""
    path = _target(target_path)
    options = _model_options(opset, model_name)
    options |= _data_options(path, external_data, external_data_file, external_data_size_threshold)
    model = _read(ir_source)
    with _errors_of_mlx_onnx(model):
        return _write(model, path, options)


def ir_compatibility_report_json(ir_source: Source) -> str:
    """Says which nodes of Graph IR can be converted, as `webgpu_compat_report_v1` text."""
    model = _read(ir_source)
    with _errors_of_mlx_onnx(model):
        return _report(model)

"""Running a model, with the interface of ONNX Runtime's InferenceSession."""

import ctypes
import json
import os
import warnings
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from . import _abi, _arrays, _native, _signals
from ._abi import library
from ._original import Original, nearest_copy
from .errors import InvalidArgumentError, TenonWarning
from .settings import CPU_PROVIDER, RunOptions, SessionOptions, tenon_options

_FOR_SESSIONS = {"threads", "seed"}
_FOR_BOTH = {"timeout", "max_memory"}
_OF_ONNX_RUNTIME = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]


@dataclass
class NodeArg:
    """An input or output. A size is a number, a name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    description: str
    graph_description: str
    domain: str
    version: int
    custom_metadata_map: dict[str, str]


class _Session:
    """A tn_session. It polls only on the main thread: others would wait for the GIL in vain."""

    def __init__(self, model: ctypes.c_void_p, options: _native.Options) -> None:
        handle = ctypes.c_void_p()
        _native.call(library().tn_session_create, model, options, handle)
        self.handle = handle.value or 0
        self._poll: object = None

    def _set_poll(self, poll: object) -> None:
        library().tn_session_on_poll(self.handle, poll or _abi.POLL_FN(), None)
        self._poll = poll

    def run(self, inputs: "ctypes.Array[_abi.Array]", options: _native.Options) -> None:
        if _signals.are_handled_here() == (self._poll is None):
            self._set_poll(None if self._poll else options.poll())
        try:
            options.call(library().tn_session_run, self.handle, inputs, len(inputs))
        except BaseException:
            self._set_poll(None)  # it may be spent
            raise


class _OpenModel:
    """A tn_model, and a tn_session for each run that has overlapped another."""

    def __init__(self, content: str | bytes, options: _native.Options) -> None:
        self.handle = ctypes.c_void_p()
        # By process: a forked child has none of the threads of its parent's sessions.
        self._idle: dict[int, list[_Session]] = {}
        weakref.finalize(self, self._free, self.handle, self._idle, content, options).atexit = False
        if isinstance(content, str):
            options.call(library().tn_model_open, _native.encode(content), options, self.handle)
        else:
            options.call(
                library().tn_model_open_memory, content, len(content), options, self.handle
            )

    @staticmethod
    def _free(handle: ctypes.c_void_p, idle: dict[int, list[_Session]], *_in_use: object) -> None:
        for session in idle.get(os.getpid(), []):
            library().tn_session_free(session.handle)
        library().tn_model_free(handle)

    def borrow(self, options: _native.Options) -> _Session:
        with suppress(LookupError):
            return self._idle[os.getpid()].pop()
        return _Session(self.handle, options)

    def give_back(self, session: _Session) -> None:
        self._idle.setdefault(os.getpid(), []).append(session)


class InferenceSession:
    """An ONNX model, MLX Graph IR or a package, ready to run from any number of threads.

    Keyword options are the flags of `tenon run`, such as `threads=2` or `key="key.pub.pem"`. With
    `fallback="onnxruntime"`, nodes that tenon lacks run there; `fallback_nodes` lists them.
    """

    def __init__(
        self,
        path_or_bytes: _native.Model,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        fallback: Literal["onnxruntime"] | None = None,
        **options: Any,
    ) -> None:
        if fallback not in (None, "onnxruntime"):
            raise InvalidArgumentError(
                f"fallback is {fallback!r}, but must be 'onnxruntime' or None"
            )
        _warn_unless_on_cpu(providers)
        content = _native.path_or_bytes(path_or_bytes)
        settings = tenon_options(sess_options or SessionOptions(), content)
        settings |= {name: x for name, x in options.items() if name not in _OF_ONNX_RUNTIME}
        self._open(content, fallback is not None, settings)
        if self.fallback_nodes:
            nodes = ", ".join(self.fallback_nodes)
            warnings.warn(f"ONNX Runtime will run {nodes}", TenonWarning, stacklevel=2)

    def _open(self, content: str | bytes, falls_back: bool, settings: dict[str, Any]) -> None:
        self._settings, self._falls_back = settings, falls_back
        self._options = _native.Options(
            {name: value for name, value in settings.items() if name not in _FOR_SESSIONS}
        )
        self._session_options = _native.Options(
            {name: value for name, value in settings.items() if name in _FOR_SESSIONS | _FOR_BOTH}
        )
        if falls_back:
            from . import _fallback  # it needs onnx and onnxruntime, which are optional

            _fallback.register(self._options)
        self._original = Original(content)
        self._model = _OpenModel(content, self._options)
        self._model.give_back(self._model.borrow(self._session_options))
        self._inputs = _arrays.input_ports(self._model.handle)
        self._defaults = {x.name: x for x in _arrays.default_ports(self._model.handle)}
        self._thawed: InferenceSession | None = None
        self._outputs = _arrays.output_ports(self._model.handle)
        self._output_indices = {port.name: i for i, port in enumerate(self._outputs)}
        custom = library().tn_model_property(self._model.handle, b"custom-nodes") or b""
        self.fallback_nodes: list[str] = custom.decode(errors="replace").splitlines()
        self._original.confirm()

    def __getstate__(self) -> dict[str, Any]:
        return {
            "path": self._original.path,
            "content": self._original.read(),
            "falls_back": self._falls_back,
            "settings": self._settings,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        content = nearest_copy(state["path"], state["content"])
        self._open(content, state["falls_back"], state["settings"])

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(port.name, port.type, list(port.shape)) for port in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(port.name, port.type, list(port.shape)) for port in self._outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default, which a run may replace."""
        ports = [x for x in self._defaults.values() if x.default_kind != _abi.DEFAULT_CONSTANT]
        return [NodeArg(port.name, port.type, list(port.shape)) for port in ports]

    def get_modelmeta(self) -> ModelMetadata:
        facts = json.loads(library().tn_model_property(self._model.handle, b"description"))
        return ModelMetadata(
            producer_name=facts.get("producer") or "",
            graph_name=facts.get("graph_name") or "",
            description=facts.get("description") or "",
            graph_description=facts.get("graph_description") or "",
            domain=facts.get("domain") or "",
            version=facts.get("model_version") or 0,
            custom_metadata_map=facts.get("metadata") or {},
        )

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        _warn_unless_on_cpu(providers)

    def disable_fallback(self) -> None:
        """Has no effect: it concerns ONNX Runtime's providers, not the `fallback` argument."""

    def _indices(self, output_names: Sequence[str] | None) -> Sequence[int]:
        try:
            return [self._output_indices[x] for x in output_names or ()] or range(
                len(self._outputs)
            )
        except KeyError as name:
            known = list(self._output_indices)
            raise InvalidArgumentError(f"the model has no output {name}; it has {known}") from None

    def _frozen_among(self, feed: Mapping[str, Any]) -> list[str]:
        ports = [self._defaults[name] for name in feed if name in self._defaults]
        return [port.name for port in ports if port.default_kind == _abi.DEFAULT_FROZEN]

    def _thaw(self, names: Sequence[str]) -> "InferenceSession":
        """A second session where these weights are inputs; this one stays fast for other runs."""
        thawed = self._thawed or self
        if thawed._frozen_among(dict.fromkeys(names)):
            kept = [
                port.name
                for port in thawed._defaults.values()
                if port.default_kind == _abi.DEFAULT_OVERRIDABLE
            ]
            state = self.__getstate__()
            state["settings"] = self._settings | {"overridable": [*kept, *names]}
            thawed = InferenceSession.__new__(InferenceSession)
            thawed.__setstate__(state)
            self._thawed = thawed
        return thawed

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Gives the named outputs, or all. A sequence is a list, and an empty optional None."""
        indices = self._indices(output_names)
        ports = self._inputs
        if not self._defaults.keys().isdisjoint(input_feed):
            if frozen := self._frozen_among(input_feed):
                return self._thaw(frozen).run(output_names, input_feed, run_options)
            ports = [*ports, *self._defaults.values()]
        views = _arrays.Views()
        inputs = (_abi.Array * len(ports))(*views.feed(input_feed, ports))
        session = self._model.borrow(self._session_options)
        try:
            if isinstance(run_options, RunOptions):
                with run_options._watching(session.handle):
                    session.run(inputs, self._options)
            else:
                session.run(inputs, self._options)
            output = library().tn_session_output
            return [_arrays.to_python(output(session.handle, i).contents) for i in indices]
        finally:
            self._model.give_back(session)


def _warn_unless_on_cpu(providers: Providers | None) -> None:
    listed = [providers] if isinstance(providers, str) else providers or [CPU_PROVIDER]
    names = [x if isinstance(x, str) else x[0] for x in listed]
    if CPU_PROVIDER not in names:
        warnings.warn(f"tenon runs on the CPU, not on {names}", TenonWarning, stacklevel=3)

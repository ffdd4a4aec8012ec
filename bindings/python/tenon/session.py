"""Running a model, with the interface of ONNX Runtime's InferenceSession."""

import ctypes
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from threading import get_ident
from typing import Any, ClassVar, Literal

from . import _abi, _arrays, _native, _runs
from ._abi import library
from ._original import Original, nearest_copy
from ._profile import Profile
from .errors import InvalidArgumentError, TenonError, TenonWarning
from .settings import CPU_PROVIDER, RunOptions, SessionOptions, tenon_options, write_optimized_model
from .values import IOBinding, OrtValue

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


class InferenceSession:
    """An ONNX model, MLX Graph IR or a package, ready to run from any number of threads.

    Keyword options are the flags of `tenon run`, such as `threads=2` or `key="key.pub.pem"`. With
    `fallback="onnxruntime"`, nodes that tenon lacks run there; `fallback_nodes` lists them.
    """

    default_seed: ClassVar[int | None] = None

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
        sess_options = sess_options or SessionOptions()
        settings = tenon_options(sess_options, content) | {"seed": self.default_seed}
        settings |= {name: x for name, x in options.items() if name not in _OF_ONNX_RUNTIME}
        self._open(content, fallback is not None, settings)
        self._sess_options = sess_options
        write_optimized_model(sess_options, content)
        if sess_options.enable_profiling:
            self._profile: Profile | None = Profile(sess_options.profile_file_prefix)
        if self.fallback_nodes:
            nodes = ", ".join(self.fallback_nodes)
            warnings.warn(f"ONNX Runtime will run {nodes}", TenonWarning, stacklevel=2)

    def _open(self, content: str | bytes, falls_back: bool, settings: dict[str, Any]) -> None:
        self._settings, self._falls_back = settings, falls_back
        self._options = _native.Options(
            {name: value for name, value in settings.items() if name not in _FOR_SESSIONS}
        )
        self._sess_options = SessionOptions()
        self._profile = None
        self._model_path = content if isinstance(content, str) else None
        self._model_bytes = None if isinstance(content, str) else content
        self._providers = [CPU_PROVIDER]
        if falls_back:
            from . import _fallback  # it needs onnx and onnxruntime, which are optional

            _fallback.register(self._options)
        self._original = Original(content)
        self._run_feed, self._run_arrays, _ = _runs.calls()
        for_sessions = {k: x for k, x in settings.items() if k in _FOR_SESSIONS | _FOR_BOTH}
        self._model = _runs.OpenModel(content, self._options, for_sessions)
        self._inputs = _arrays.input_ports(self._model.handle)
        self._defaults = {x.name: x for x in _arrays.default_ports(self._model.handle)}
        self._thawed: InferenceSession | None = None
        self._outputs = _arrays.output_ports(self._model.handle)
        self._output_indices = {port.name: i for i, port in enumerate(self._outputs)}
        self._all = tuple(range(len(self._outputs)))
        self._are_outputs_plain = all(port.is_plain for port in self._outputs)
        self._names = tuple(port.name for port in self._inputs)
        self._kinds = bytes(y for x in self._inputs for y in (x.dtype * x.is_plain, x.is_scalar))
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

    enable_fallback = disable_fallback

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_profiling_start_time_ns(self) -> int:
        return self._profile.start_ns if self._profile else 0

    def end_profiling(self) -> str:
        """Writes the trace, and gives its path."""
        profile, self._profile = self._profile, None
        return profile.write() if profile else ""

    def _indices(self, output_names: Sequence[str]) -> tuple[int, ...]:
        try:
            return tuple([self._output_indices[name] for name in output_names])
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

    def _execute(self, handle: int, indices: tuple[int, ...], feed: Mapping[str, Any]) -> Any:
        """For any feed: this converts what it can, and says what is wrong with the rest."""
        ports = self._inputs
        if not self._defaults.keys().isdisjoint(feed):
            ports = [*ports, *self._defaults.values()]
        views = _arrays.Views()
        plain = {name: x.value if isinstance(x, OrtValue) else x for name, x in feed.items()}
        inputs = (_abi.Array * len(ports))(*views.feed(plain, ports))
        return self._run_arrays(handle, indices, ctypes.addressof(inputs), len(ports))

    def _execute_watched(
        self, handle: int, indices: tuple[int, ...], feed: Mapping[str, Any], options: object
    ) -> Any:
        with ExitStack() as watchers:
            if isinstance(options, RunOptions):
                watchers.enter_context(options._watching(handle))
            if profile := self._profile:
                watchers.enter_context(profile.watching(handle))
            return self._execute(handle, indices, feed)

    def _finish(self, handle: int, indices: tuple[int, ...], results: list[Any]) -> None:
        for place, index in enumerate(indices):
            if results[place] is None:
                array = library().tn_session_output(handle, index).contents
                results[place] = _arrays.to_python(array)
            else:
                results[place] = _arrays.finished(self._outputs[index], results[place])

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Gives the named outputs, or all. A sequence is a list, a map a dictionary, and an empty
        optional None."""
        indices = self._indices(output_names) if output_names else self._all
        if self._defaults and (frozen := self._frozen_among(input_feed)):
            return self._thaw(frozen).run(output_names, input_feed, run_options)
        session = self._model.borrow()
        try:
            handle, results = session.handle, None
            if session.thread != get_ident():
                session.poll_for(get_ident(), self._options)
            if run_options is not None or self._profile:
                results = self._execute_watched(handle, indices, input_feed, run_options)
            elif type(input_feed) is dict:
                results = self._run_feed(handle, indices, input_feed, self._names, self._kinds)
            if results is None:
                results = self._execute(handle, indices, input_feed)
            if type(results) is tuple or self._options.raised:
                session.thread = 0  # its poll may be spent
                self._options.settle(lambda: type(results) is list or _native.fail(*results))
            if not self._are_outputs_plain:
                self._finish(handle, indices, results)
            return results
        finally:
            self._model.give_back(session)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(self, run_options)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback` with the outputs, `user_data`, and any error's text."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                results, fault = self.run(output_names, feed, run_options), ""
            except TenonError as error:
                results, fault = [], str(error)
            callback(results, user_data, fault)

        _runs.background().submit(work).add_done_callback(_report_failure)


def _report_failure(done: "Future[None]") -> None:
    """The pool logs what this raises, so that an error in a callback is seen."""
    done.result()


def _warn_unless_on_cpu(providers: Providers | None) -> None:
    listed = [providers] if isinstance(providers, str) else providers or [CPU_PROVIDER]
    names = [x if isinstance(x, str) else x[0] for x in listed]
    if CPU_PROVIDER not in names:
        warnings.warn(f"tenon runs on the CPU, not on {names}", TenonWarning, stacklevel=3)

"""Calling the library: errors, options, models to read, and reports."""

import ctypes
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn, Protocol

from . import _abi, _signals, errors
from ._abi import library

_ERRORS: dict[int, type[errors.TenonError]] = {
    1: errors.InvalidArgumentError,
    2: errors.FileError,
    3: errors.InvalidModelError,
    4: errors.InvalidInputError,
    5: errors.UnsupportedError,
    6: errors.CorruptError,
    7: errors.UntrustedError,
    8: errors.LimitError,
    9: errors.OutOfMemoryError,
    10: errors.CancelledError,
}
_STATUSES: dict[type, int] = {kind: status for status, kind in _ERRORS.items()}


class Serializable(Protocol):
    """An onnx.ModelProto, without importing onnx."""

    def SerializeToString(self) -> bytes: ...


Path = str | os.PathLike[str]
Model = Path | bytes | bytearray | memoryview | Serializable


def fail(status: int, message: bytes) -> NoReturn:
    raise _ERRORS.get(status, errors.TenonError)(message.decode(errors="replace"))


def call(function: Callable[..., int], *arguments: object) -> None:
    """Calls a function whose last parameter is the error, and raises that error."""
    error = _abi.Error()
    status = function(*arguments, error)
    if status != 0:
        fail(status, error.message)


def encode(text: Path) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise errors.InvalidArgumentError(f"{text!r:.80} has a zero byte in it")
    return encoded


def path_or_bytes(model: Model) -> str | bytes:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")


def source(model: Model) -> _abi.Source:
    content = path_or_bytes(model)
    if isinstance(content, str):
        return _abi.Source(encode(content))
    return _abi.Source(None, content, len(content))


def _spell(name: str, value: object) -> Iterator[str]:
    """The values of an option, as the command line would give them."""
    if isinstance(value, Mapping):
        separator = ".." if name == "dim" else "x"
        for key, size in value.items():
            sizes = size if isinstance(size, list | tuple) else [size]
            yield f"{key}={separator.join(map(str, sizes))}"
    elif isinstance(value, list | tuple):
        yield from map(str, value)
    elif value is not None:
        yield str(value).lower() if isinstance(value, bool) else str(value)


class Options:
    """A tn_options, and the callbacks that it points to. Underscores in names become dashes."""

    def __init__(self, settings: Mapping[str, object]) -> None:
        self._as_parameter_ = ctypes.c_void_p(library().tn_options_create())
        weakref.finalize(self, library().tn_options_free, self._as_parameter_).atexit = False
        for name, value in settings.items():
            for text in _spell(name, value):
                call(library().tn_options_set, self, encode(name.replace("_", "-")), encode(text))
        notes: list[bytes] = []
        self._notes = notes
        self._callbacks: list[object] = [_abi.NOTE_FN(lambda _, note: notes.append(note))]
        self.raised: dict[int, BaseException] = {}  # by thread
        library().tn_options_on_note(self, self._callbacks[0], None)
        if _signals.are_handled_here():
            self._callbacks.append(self.poll())
            library().tn_options_on_poll(self, self._callbacks[-1], None)

    def poll(self) -> object:
        """A tn_poll_fn that stops a call() when a signal's handler raises."""
        return _signals.poll(self.raised)

    def callback(self, prototype: Callable[..., object], function: Callable[..., None]) -> object:
        """Makes `function` a callback that gives a status. It gets neither context nor error."""
        raised = self.raised

        def guarded(_context: object, *arguments: Any) -> int:
            try:
                function(*arguments[:-1])
            except BaseException as exception:  # it must not unwind through C
                raised[threading.get_ident()] = exception
                error = arguments[-1].contents
                error.status = _STATUSES.get(type(exception), _STATUSES[errors.InvalidInputError])
                error.message = str(exception).encode(errors="replace")[:2000]
                return int(error.status)
            return 0

        self._callbacks.append(prototype(guarded))
        return self._callbacks[-1]

    def call(self, function: Callable[..., int], *arguments: object) -> None:
        """As call(), but also passes on the library's notes and what a callback raised."""
        self.settle(lambda: call(function, *arguments))

    def settle(self, work: Callable[[], object]) -> None:
        try:
            work()
        except errors.TenonError as error:
            cause = self.raised.pop(threading.get_ident(), None)
            is_signal = isinstance(error, errors.CancelledError) or not isinstance(cause, Exception)
            if cause is not None and is_signal:
                raise cause from None
            raise error from cause
        if threading.get_ident() in self.raised:  # a shape function may fail without ending a call
            raise self.raised.pop(threading.get_ident())
        while self._notes:
            note = self._notes.pop(0).decode(errors="replace")
            warnings.warn(note, errors.TenonWarning, stacklevel=5)


def run_tool(name: str, *arguments: object, options: Options) -> tuple[bytes, bool]:
    """Calls the tool tn_`name`, and gives its report's content and whether it passed."""
    report, size = ctypes.c_void_p(), ctypes.c_size_t()
    try:
        options.call(getattr(library(), f"tn_{name}"), *arguments, options, report)
        content = library().tn_report_content(report, size)
        return ctypes.string_at(content, size.value), library().tn_report_passed(report)
    finally:
        library().tn_report_free(report)

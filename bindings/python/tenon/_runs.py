"""An open model, and the library's sessions that run it for any number of threads."""

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from . import _abi, _arrays, _files, _native, _signals
from ._abi import library

_FUNCTIONS = ("tn_session_run", "tn_session_output", "tn_session_on_output_memory", "tn_dtype_size")


class _Setup(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in _FUNCTIONS),
        *((name, ctypes.py_object) for name in ("ndarray", "dtypes", "none")),
        ("object_size", ctypes.c_size_t),
    )


class Calls(NamedTuple):
    """bindings/python/native/run.c describes them."""

    run_feed: Callable[..., Any]
    run_arrays: Callable[..., Any]
    trim: Callable[[], None]


_starting = threading.Lock()


@functools.cache
def _start() -> Calls:
    start = ctypes.PyDLL(_files.glue_path()).tn_python_start
    start.restype = ctypes.py_object
    addresses = (ctypes.cast(getattr(library(), name), ctypes.c_void_p) for name in _FUNCTIONS)
    setup = _Setup(*addresses, np.ndarray, _arrays.storage_types(), None, object.__basicsize__)
    return Calls(*start(ctypes.byref(setup)))


def calls() -> Calls:
    with _starting:
        return _start()


@functools.cache
def background() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "tenon")


class Session:
    """A tn_session. It polls only on the main thread: others would wait for the GIL in vain."""

    def __init__(self, model: ctypes.c_void_p, options: _native.Options) -> None:
        handle = ctypes.c_void_p()
        _native.call(library().tn_session_create, model, options, handle)
        self.handle = handle.value or 0
        self.thread = 0  # that its poll was chosen for
        self._poll: object = None

    def poll_for(self, thread: int, options: _native.Options) -> None:
        poll = options.poll() if _signals.are_handled_here() else None
        library().tn_session_on_poll(self.handle, poll or _abi.POLL_FN(), None)
        self._poll, self.thread = poll, thread


class _Sessions:
    """One has the model's threads. A call that overlaps it works alone on its caller's thread, in a
    session that lasts until no call is left."""

    def __init__(self) -> None:
        self.first: Session | None = None
        self.idle: list[Session] = []  # the first, unless it is running
        self.spare: list[Session] = []
        self.spares_in_use: set[Session] = set()

    def free_spares(self) -> None:
        while True:
            try:
                library().tn_session_free(self.spare.pop().handle)
            except IndexError:
                return


class OpenModel:
    def __init__(
        self, content: str | bytes, options: _native.Options, settings: dict[str, Any]
    ) -> None:
        """`settings` are those of its sessions."""
        self.handle = ctypes.c_void_p()
        self._settings, self._sessions = settings, _Sessions()
        finalizer = weakref.finalize(
            self, self._free, self.handle, self._sessions, content, options
        )
        finalizer.atexit = False
        if isinstance(content, str):
            options.call(library().tn_model_open, _native.encode(content), options, self.handle)
        else:
            options.call(
                library().tn_model_open_memory, content, len(content), options, self.handle
            )
        self._begin()
        _open_models.add(self)

    def _begin(self) -> None:
        self._sessions.first = Session(self.handle, _native.Options(self._settings))
        self._sessions.idle.append(self._sessions.first)

    def after_fork(self) -> None:
        """A session that was running is lost with its thread."""
        self._sessions.spares_in_use.clear()
        if not self._sessions.idle:
            self._begin()
        self._sessions.idle[0].thread = 0

    @staticmethod
    def _free(handle: ctypes.c_void_p, sessions: _Sessions, *_in_use: object) -> None:
        sessions.spare += sessions.idle
        sessions.free_spares()
        library().tn_model_free(handle)
        _start().trim()

    def borrow(self) -> Session:
        sessions = self._sessions
        try:
            return sessions.idle.pop()
        except IndexError:
            pass
        try:
            session = sessions.spare.pop()
        except IndexError:
            session = Session(self.handle, _native.Options(self._settings | {"threads": 1}))
        sessions.spares_in_use.add(session)
        return session

    def give_back(self, session: Session) -> None:
        sessions = self._sessions
        if session is sessions.first:
            sessions.idle.append(session)
        else:
            sessions.spare.append(session)
            sessions.spares_in_use.discard(session)
        if sessions.spare and sessions.idle and not sessions.spares_in_use:
            sessions.free_spares()
            _start().trim()


_open_models: "weakref.WeakSet[OpenModel]" = weakref.WeakSet()


def _after_fork() -> None:
    background.cache_clear()
    for model in list(_open_models):
        model.after_fork()


os.register_at_fork(after_in_child=_after_fork)

"""Running Python's signal handlers, Ctrl-C's among them, while the library is at work."""

import ctypes
import threading
from collections.abc import Generator

from . import _abi


def are_handled_here() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def poll(raised: dict[int, BaseException]) -> object:
    """A tn_poll_fn for this thread. Once a handler raises, it notes that and stays false."""
    answers = _run_handlers(raised, threading.get_ident())
    next(answers)
    return _abi.POLL_FN(answers.send)


def _run_handlers(raised: dict[int, BaseException], thread: int) -> Generator[bool, None, None]:
    """A generator resumes inside its `try`. A function would raise on entry, and lose the error."""
    try:
        yield True
        while True:
            ctypes.pythonapi.PyErr_CheckSignals()
            yield True
    except GeneratorExit:
        raise
    except BaseException as exception:
        raised[thread] = exception
    while True:
        yield False

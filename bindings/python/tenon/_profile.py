"""The steps of a session's runs, as a trace in the form that ONNX Runtime's profiler writes."""

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import _abi
from ._abi import library

MOST_EVENTS = 1_000_000


class Profile:
    def __init__(self, prefix: str) -> None:
        self.path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{time.time_ns() % 10**9}.json"
        self.start_ns = time.time_ns()
        self._events: list[dict[str, Any]] = []

    def _now(self) -> float:
        return (time.time_ns() - self.start_ns) / 1e3

    def _add(self, category: str, name: str, start: float, length: float, **more: str) -> None:
        if len(self._events) < MOST_EVENTS:
            place = {"pid": os.getpid(), "tid": threading.get_native_id()}
            times = {"ts": round(start), "dur": round(length), "ph": "X"}
            self._events.append({"cat": category, "name": name, **place, **times, "args": more})

    @contextmanager
    def watching(self, session: int) -> Iterator[None]:
        start = self._now()

        def note(_: object, pointer: Any) -> bool:
            step = pointer.contents
            name, op = ((text or b"").decode(errors="replace") for text in (step.name, step.op))
            times = start + 1e3 * step.start_ms, 1e3 * step.time_ms
            self._add(
                "Node", f"{name}_kernel_time", *times, op_name=op, provider="CPUExecutionProvider"
            )
            return True

        callback = _abi.STEP_FN(note)
        library().tn_session_observe(session, callback, None)
        try:
            yield
        finally:
            library().tn_session_observe(session, _abi.STEP_FN(), None)
            self._add("Session", "model_run", start, self._now() - start)

    def write(self) -> str:
        with open(self.path, "x", encoding="utf-8") as file:
            json.dump(self._events, file, indent=0)
        return self.path

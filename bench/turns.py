"""tenon and ONNX Runtime in one process, timed in turns through their Python interfaces."""

import statistics
import time
from typing import Any

import onnxruntime

import tenon

ROUNDS = 5


def sessions(model: bytes | str, threads: int) -> tuple[Any, Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Its idle threads would otherwise spin through tenon's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return tenon.InferenceSession(model, threads=threads), onnxruntime.InferenceSession(
        model, options
    )


def median_seconds(session: Any, feeds: dict[str, Any], seconds: float) -> float:
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        session.run(None, feeds)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def ratio_in_turns(own: Any, peer: Any, feeds: dict[str, Any], seconds: float = 0.1) -> float:
    """Above 1, tenon is the faster."""
    return statistics.median(
        median_seconds(peer, feeds, seconds) / median_seconds(own, feeds, seconds)
        for _ in range(ROUNDS)
    )

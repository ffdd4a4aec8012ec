"""ONNX Runtime and OpenVINO. Each model gets a process of its own, so that memory is its alone."""

import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from cases import Array, Arrays

ONNX_RUNTIME = "ONNX Runtime"
ONNX_RUNTIME_EXACT = "ONNX Runtime, exact"
OPENVINO = "OpenVINO"

# A peer's threads spin for a while after a run, and must not take time from the next engine.
SETTLE_SECONDS = 0.1

Runner = Callable[[Arrays], Array]
Loader = Callable[[Path, int], Runner]


def import_onnx_runtime(exact: bool) -> Loader:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()

    def load(model: Path, threads: int) -> Runner:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        if exact:  # by default, sums of 8-bit products saturate at 16 bits on AVX2
            options.add_session_config_entry("session.x64quantprecision", "1")
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return lambda inputs: session.run(None, inputs)[0]

    return load


def import_openvino() -> Loader:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so it reports nothing
    import openvino

    def load(model: Path, threads: int) -> Runner:
        settings = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
        }
        request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
        return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    return load


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1e3


def peak_megabytes() -> float:
    status = Path("/proc/self/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


class Server:
    """Lives in the peer's process, where `Peer` calls its methods."""

    def __init__(self, engine: str, model: Path, inputs: Path, threads: int) -> None:
        if engine == OPENVINO:
            load = import_openvino()
        else:
            load = import_onnx_runtime(exact=engine == ONNX_RUNTIME_EXACT)
        self.load = partial(load, model, threads)
        self.idle_megabytes = peak_megabytes()
        self.inputs = dict(np.load(inputs))
        self.run = self.load()

    def output(self) -> Array:
        return np.array(self.run(self.inputs))

    def latency_ms(self, runs: int) -> float:
        return statistics.median(milliseconds(lambda: self.run(self.inputs)) for _ in range(runs))

    def memory_mb(self) -> float:
        return peak_megabytes() - self.idle_megabytes

    def start_ms(self) -> float:
        kept = []  # so that freeing it is not timed

        def load_and_run() -> None:
            kept.append(self.load())
            kept[0](self.inputs)

        return milliseconds(load_and_run)


def serve(pipe: Connection, engine: str, model: Path, inputs: Path, threads: int) -> None:
    server = Server(engine, model, inputs, threads)
    while request := pipe.recv():
        method, *arguments = request
        pipe.send(getattr(server, method)(*arguments))


class Peer:
    def __init__(self, engine: str, model: Path, inputs: Path, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        arguments = (far_end, engine, model, inputs, threads)
        self.process = context.Process(target=serve, args=arguments, daemon=True)
        self.process.start()
        self.settle_seconds = SETTLE_SECONDS if threads > 1 else 0

    def ask(self, *request: object) -> Any:
        self.pipe.send(request)
        answer = self.pipe.recv()
        time.sleep(self.settle_seconds)
        return answer

    def output(self) -> Array:
        return self.ask("output")

    def latency_ms(self, runs: int) -> float:
        return self.ask("latency_ms", runs)

    def memory_mb(self) -> float:
        return self.ask("memory_mb")

    def start_ms(self) -> float:
        return self.ask("start_ms")

    def close(self) -> None:
        self.pipe.send(None)
        self.process.join()

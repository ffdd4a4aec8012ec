"""Programs written for ONNX Runtime, unchanged."""

import json
import os
import queue
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tenon
from support import DIGITS, ROOT, assert_close, make_model, node, one_node, randn, run_ort

ENV = os.environ | {"PYTHONPATH": str(ROOT / "bindings/python")}
PROGRAM = f"""
import importlib.metadata, sys
import numpy as np
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

ort.disable_telemetry_events()
providers = ort.get_available_providers()
session = ort.InferenceSession({str(DIGITS / "model.onnx")!r}, providers=providers)
try:
    session.run(None, {{"image": np.zeros(3, np.float32)}})
except InvalidArgument:
    print(type(session).__module__, importlib.metadata.version("onnxruntime"), *sys.argv[1:])
"""


def python(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], env=ENV, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_program_that_cannot_be_edited(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    printed = python("-m", "tenon.as_onnxruntime", tmp_path / "program.py", "--flag")
    assert printed == ["tenon.session", "1.32.0", "--flag"]


def test_with_onnxruntime_absent():
    hide = "import sys, tenon; sys.modules['onnxruntime'] = None; tenon.replace_onnxruntime()\n"
    assert python("-c", hide + PROGRAM)[0] == "tenon.session"


def test_names_that_were_imported_before_and_the_tools_beside_them(tmp_path):
    program = f"""
        import onnxruntime, tenon
        from onnxruntime import InferenceSession
        tenon.replace_onnxruntime()
        from onnxruntime.quantization import quantize_dynamic
        quantize_dynamic({str(DIGITS / "model.onnx")!r}, {str(tmp_path / "q.onnx")!r})
        session = InferenceSession({str(tmp_path / "q.onnx")!r}, fallback="onnxruntime")
        print(type(session).__module__, onnxruntime.SessionOptions.__module__)
    """
    assert python("-c", textwrap.dedent(program)) == ["tenon.session", "tenon.settings"]


@pytest.fixture
def negate():
    return one_node("Neg", {"x": ("float32", ["n"])})


def test_bound_outputs_are_written_in_place(negate):
    session, x, y = tenon.InferenceSession(negate), randn(5), np.zeros(5, np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, 1, y.shape, y.ctypes.data)
    x += 1
    session.run_with_iobinding(binding)
    assert_close(y, -x)
    assert binding.get_outputs()[0].data_ptr() == y.ctypes.data
    binding.bind_ortvalue_output("y", tenon.OrtValue.ortvalue_from_shape_and_type([4], np.float32))
    with pytest.raises(tenon.InvalidInputError, match="is bound to"):
        session.run_with_iobinding(binding)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_close(binding.copy_outputs_to_cpu()[0], -x)
    with pytest.raises(tenon.UnsupportedError, match="cuda"):
        binding.bind_output("y", "cuda")


def test_ort_values_and_asynchronous_runs(negate):
    session, x, answers = tenon.InferenceSession(negate), randn(5), queue.Queue()
    (y,) = session.run_with_ort_values(["y"], {"x": tenon.OrtValue.ortvalue_from_numpy(x)})
    assert (y.shape(), y.data_type()) == ([5], "tensor(float)")
    for feed in ({"x": y}, {}):
        session.run_async(None, feed, lambda *given: answers.put(given), "mine")
        outputs, data, fault = answers.get(timeout=60)
        assert data == "mine" and (outputs[0] == x).all() if feed else "needs" in fault


def test_large_outputs_outlive_later_runs_and_their_session(negate):
    session, inputs = tenon.InferenceSession(negate), [randn(50_000, seed=i) for i in range(4)]
    results = [session.run(["y", "y"], {"x": x}) for x in inputs]
    del session
    for x, (first, second) in zip(inputs, results, strict=True):
        first += 1
        assert_close(second, -x)


def test_a_scalar_may_come_with_an_axis():
    model = one_node("Add", {"x": randn(3), "k": randn()})
    feeds = {"x": randn(3), "k": randn(1)}
    assert_close(tenon.InferenceSession(model).run(None, feeds)[0], run_ort(model, feeds)["y"])


def test_options_that_write_files_are_honoured(negate, tmp_path):
    options = tenon.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = tenon.InferenceSession(negate, options)
    feeds = {"x": randn(5)}
    assert_close(session.run(None, feeds)[0], run_ort(tmp_path / "optimized.onnx", feeds)["y"])
    events = json.loads(Path(session.end_profiling()).read_text())
    assert [event["cat"] for event in events] == ["Node", "Session"]


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("register_custom_ops_library", ["ops.so"]),
        ("add_initializer", ["w", None]),
        ("add_session_config_entry", ["session.save_model_format", "ORT"]),
    ],
)
def test_options_that_cannot_be_honoured_are_refused_by_name(method, arguments):
    with pytest.raises(tenon.UnsupportedError, match=f"{method}|{arguments[0]}"):
        getattr(tenon.SessionOptions(), method)(*arguments)


def status(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_burst_leaves_no_threads_or_memory_behind():
    nodes = [
        node("MatMul", "x w", "wide"),
        node("Softmax", "wide", "p"),
        node("MatMul", "p v", "y"),
    ]
    weights = {"w": randn(8, 4096), "v": randn(4096, 8)}
    session = tenon.InferenceSession(
        make_model(nodes, {"x": randn(2048, 8)}, ["y"], weights), threads=2
    )
    feeds = {"x": randn(2048, 8)}
    (want,) = session.run(None, feeds)
    threads, kilobytes = status("Threads"), status("VmRSS")
    with ThreadPoolExecutor(8) as pool:
        for (got,) in pool.map(lambda _: session.run(None, feeds), range(24)):
            assert_close(got, want)
    one_run = 2048 * 4096 * 4 // 1024
    assert status("Threads") <= threads + 1 and status("VmRSS") < kilobytes + one_run // 2

"""Dumps, audit logs, benchmarks and interruptions."""

import hashlib
import json
import signal
import subprocess
import time

import numpy as np
import pytest

from support import (
    DIGITS,
    TENON,
    assert_close,
    endless_loop,
    make_model,
    node,
    randn,
    save,
    tenon,
    tenon_json,
)
from writing_support import is_writing, needs_linux

MODEL = DIGITS / "model.onnx"


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_dump_writes_every_tensor_and_no_name_chooses_a_path(tmp_path):
    x, names = randn(2, 3), ["x", "../../escape", "/a/b", "_a_b"]
    nodes = [node(op, [names[i]], [names[i + 1]]) for i, op in enumerate(["Neg", "Exp", "Sqrt"])]
    model = save(make_model(nodes, {"x": x}, names[-1:]), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", x)
    folder = tmp_path / "deep/er/dump"
    tenon("run", model, "-i", tmp_path / "x.npy", "--dump", folder)

    index = json.loads((folder / "index.json").read_text())["tensors"]
    got = {entry["name"]: np.load(folder / entry["file"]) for entry in index}
    assert_close(got, dict(zip(names, [x, -x, np.exp(-x), np.exp(-x / 2)], strict=True)))
    assert {path.parent for path in (tmp_path / "deep").rglob("*.*")} == {folder}


def test_audit_log(tmp_path):
    x = np.float32([[-1, 4, np.inf]])
    model = make_model([node("Sqrt", "x", "y", name='the "root"')], {"x": x}, ["y"])
    package, log = tmp_path / "model.tenon", tmp_path / "audit.jsonl"
    tenon("package", save(model, tmp_path / "model.onnx"), "-o", package)
    np.save(tmp_path / "x.npy", x)
    tenon("run", package, "-i", tmp_path / "x.npy", "-o", tmp_path / "y.npy", "--audit", log)

    head, given, step, result, end = read_lines(log)
    assert head["file_sha256"] == hashlib.sha256(package.read_bytes()).hexdigest()
    assert head["sha256"] in tenon("verify", package, "--json").stdout
    assert given["sha256"] == hashlib.sha256(x).hexdigest()
    assert step["name"] == 'the "root"'
    assert step["outputs"][0]["sha256"] == result["sha256"]
    assert result == {
        "event": "output",
        "name": "y",
        "dtype": "float32",
        "shape": [1, 3],
        "sha256": hashlib.sha256(np.load(tmp_path / "y.npy")).hexdigest(),
        "min": 2,
        "max": 2,
        "nans": 1,
        "infinities": 1,
    }
    assert end == {"event": "end", "ok": True}


def test_a_failed_run_is_audited(tmp_path):
    model, log = save(endless_loop(), tmp_path / "model.onnx"), tmp_path / "audit.jsonl"
    assert "timeout" in tenon("run", model, "--timeout", 0.05, "--audit", log, ok=1).stderr
    assert "timeout" in read_lines(log)[-1]["error"]


@needs_linux
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_the_earlier_output(tmp_path, number):
    model = save(endless_loop(), tmp_path / "model.onnx")
    (tmp_path / "out.npz").write_text("earlier")
    command = [TENON, "run", model, "-o", "out.npz", "--audit", "log", "--dump", "dump"]
    process = subprocess.Popen(
        [*command, "--timeout", "30"],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    while process.poll() is None and not is_writing(process, tmp_path / "dump"):
        time.sleep(0.01)
    process.send_signal(number)
    assert process.wait() == -number
    assert (tmp_path / "out.npz").read_text() == "earlier"
    assert "cancelled" in read_lines(tmp_path / "log")[-1]["error"]
    assert (tmp_path / "dump/0000_x.npy").exists()


def test_bench_profile_and_trace(tmp_path):
    weights = {"w": randn(64, 32)}
    nodes = [node("MatMul", "x w", "y", name="dense")]
    model = save(make_model(nodes, {"x": randn(8, 64)}, ["y"], weights), tmp_path / "model.onnx")
    report = tenon_json("bench", model, "--runs", 7, "--profile", "--trace", tmp_path / "trace")
    assert report["runs"] == 7
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p95_ms"]
    assert report["load_ms"] > 0
    assert [(x["name"], x["operations"]) for x in report["steps"]] == [("dense", 2 * 8 * 64 * 32)]
    (event,) = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    assert (event["name"], event["ph"]) == ("dense", "X")
    assert "GFLOP/s  step" in tenon("bench", model, "--runs", 1, "--profile").stdout


def test_peak_memory_is_not_the_parent_s():
    alone = tenon_json("bench", MODEL, "--runs", 1)["peak_rss_mb"]
    ballast = np.ones(200 << 20, np.uint8)
    assert 0 < alone < 150
    assert tenon_json("bench", MODEL, "--runs", 1)["peak_rss_mb"] < ballast.nbytes >> 20


def test_an_accelerator_s_int8_pipe_says_that_it_is_simulated(tmp_path):
    package = tmp_path / "model.tenon"
    target = ["--target", "metis", "--dim", "batch=1"]
    tenon("package", MODEL, "-o", package, *target, "--calibrate", DIGITS / "calibration.npz")
    assert "simulation" in tenon("run", package, "--pipe", "int8").stderr
    assert "simulation" not in tenon("run", package, "--pipe", "float").stderr
    report = tenon_json("bench", package, "--pipe", "int8", "--runs", 2)
    assert report["simulated"]
    core, postamble = report["parts"]
    assert (core["name"], postamble["name"]) == ("core", "postamble")
    assert core["operations"] > 100 * postamble["operations"] > 0

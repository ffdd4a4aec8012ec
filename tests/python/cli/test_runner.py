"""tenon-run, the static program that only verifies and runs."""

import json
import subprocess

import numpy as np
import pytest

from support import DIGITS, ROOT, assert_close, run_ort, tenon

RUNNER = ROOT / "build/tenon-run"
pytestmark = pytest.mark.skipif("sys.platform != 'linux'")


def test_it_verifies_and_runs_with_nothing_else(tmp_path):
    def run(*words):
        return subprocess.run(
            [RUNNER, *words], capture_output=True, text=True, env={}, cwd=tmp_path
        )

    assert b"ld-linux" not in RUNNER.read_bytes()[:4096]
    image = np.load(DIGITS / "held_out.npz")["image"][:2]
    want = run_ort(DIGITS / "model.onnx", {"image": image})["probabilities"]
    np.save(tmp_path / "in.npy", image)
    (tmp_path / "in.json").write_text(json.dumps({"image": image.tolist()}))
    for name in ("key", "other"):
        tenon("keygen", tmp_path / f"{name}.pem")
    tenon("package", DIGITS / "model.onnx", "-o", "m.tenon", "--sign", "key.pem", cwd=tmp_path)

    assert "verified" in run("--key", "key.pub.pem", "m.tenon").stdout
    assert run("--key", "other.pub.pem", "m.tenon", "in.npy").returncode == 1
    assert run("m.tenon", "in.npy", "-o", "in.npy").returncode == 2
    assert run(DIGITS / "model.onnx", "in.npy").returncode != 0
    assert run("m.tenon", "in.npy", "-o", "out.npy").returncode == 0
    assert_close(np.load(tmp_path / "out.npy"), want)
    assert_close(np.float32(json.loads(run("m.tenon", "in.json").stdout)["probabilities"]), want)

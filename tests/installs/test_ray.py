"""The Ray Data example, on a private two-worker cluster."""

import os
import subprocess
import sys

import numpy as np

import tenon
from support import DIGITS, ROOT, assert_close


def test_two_workers_give_the_results_of_one_process(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, ROOT / "examples/ray/batch_inference.py", tmp_path / "out.npy"],
        env=os.environ | {"PYTHONPATH": str(ROOT / "bindings/python")},
        text=True,
        timeout=600,
    )
    assert "2 workers took part" in printed
    images = np.load(DIGITS / "held_out.npz")["image"]
    (alone,) = tenon.InferenceSession(DIGITS / "model.onnx").run(None, {"image": images})
    assert_close(np.load(tmp_path / "out.npy"), alone, 0, 0)

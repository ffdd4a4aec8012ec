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
    session = tenon.InferenceSession(DIGITS / "model.onnx")
    # The example's batches: the size of a batch can change the rounding.
    alone = [session.run(None, {"image": batch})[0] for batch in images.reshape(-1, 30, 1, 8, 8)]
    assert_close(np.load(tmp_path / "out.npy"), np.concatenate(alone), 0, 0)

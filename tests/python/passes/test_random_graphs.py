"""Optimized execution against unoptimized and against ONNX Runtime, on random models.

TENON_GRAPHS=2000 tries more of them.
"""

import os

import numpy as np
import pytest

from random_graphs import random_model
from support import assert_close, run_ort, run_tenon, save


def assert_close_at_scale(got, want):
    """Rounding errors follow the largest values of a tensor, not each value."""
    assert list(got) == list(want)
    for name, values in want.items():
        scale = np.abs(values[np.isfinite(values)].astype(float)).max(initial=1)
        assert_close(got[name], values, rtol=1e-4, atol=1e-4 * scale, label=name)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENON_GRAPHS", "80"))))
def test_optimizing_keeps_the_result(seed, tmp_path):
    model, all_feeds = random_model(seed)
    path = save(model, tmp_path / "model.onnx")
    for feeds in all_feeds:
        plain = run_tenon(path, feeds, "--no-optimize")
        assert_close_at_scale(plain, run_ort(model, feeds))
        assert_close_at_scale(run_tenon(path, feeds, package=seed % 4 < 2), plain)

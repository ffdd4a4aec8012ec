"""Fixtures for every test in this folder."""

import os

import numpy as np
import pytest

from support import TENON


def pytest_sessionstart():
    os.environ["TENON_VERIFY"] = "1"
    if not TENON.exists():
        pytest.exit(f"{TENON} is not built; run make, or set TENON", returncode=2)


@pytest.fixture
def rng():
    return np.random.default_rng(0)

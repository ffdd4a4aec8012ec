"""The network operators against ONNX Runtime or NumPy, on random combinations of attributes.

$TENON_SEEDS sets how many nodes each generator makes.
"""

import os

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import microsoft_cases  # noqa: F401 (it adds its generators)
from network_cases import GENERATORS, Dice
from support import assert_close, run_ort, run_tenon

SEEDS = int(os.environ.get("TENON_SEEDS", "8"))


def expected(case, model, feeds):
    if case.oracle:
        outputs = case.oracle(*case.inputs)
    elif case.ort_is_wrong:
        outputs = ReferenceEvaluator(model).run(None, feeds)
    else:
        return run_ort(model, feeds)
    return {f"y{i}": np.asarray(y) for i, y in enumerate(outputs)}


def assert_agrees(case, got, want):
    for name, wanted in want.items():
        if case.levels_off and wanted.dtype.kind in "iu":
            assert (got[name].dtype, got[name].shape) == (wanted.dtype, wanted.shape)
            assert np.abs(got[name].astype(int) - wanted).max() <= case.levels_off
        else:
            assert_close(got[name], wanted, case.tolerance, case.tolerance, name)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("family", GENERATORS)
def test_a_random_node_gives_the_oracles_result(family, seed):
    dice = Dice(seed, *family.encode())
    case = GENERATORS[family](dice)
    model, feeds = case.model(dice)
    assert_agrees(case, run_tenon(model, feeds), expected(case, model, feeds))

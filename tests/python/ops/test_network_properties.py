"""The network operators against ONNX Runtime or NumPy, on random combinations of attributes.

$TENON_SEEDS sets how many nodes each generator makes.
"""

import os

import numpy as np
import pytest

import microsoft_cases  # noqa: F401 (it adds its generators)
from network_cases import GENERATORS, Dice
from support import assert_close, run_ort, run_reference, run_tenon, save, tenon

SEEDS = int(os.environ.get("TENON_SEEDS", "8"))
ODD_FLOATS = (0.0, -1.0, 1e-30, 3e38, np.inf, np.nan)
# Some nodes of these need a feature that older opsets cannot express.
NO_OLDER_FORM = {"AveragePool", "Col2Im", "DFT", "DeformConv", "GridSample", "LpPool"}
NO_OLDER_FORM |= {"MelWeightMatrix", "Resize", "RoiAlign", "STFT"}


def expected(case, model, feeds):
    if case.oracle:
        outputs = case.oracle(*case.inputs)
    elif case.ort_is_wrong:
        outputs = run_reference(model, feeds).values()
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


def draw(family, seed):
    dice = Dice(seed, *family.encode())
    return dice, GENERATORS[family](dice)


def each_node(seeds):
    pairs = [(family, seed) for family in GENERATORS for seed in range(seeds)]
    return pytest.mark.parametrize(("family", "seed"), pairs)


@each_node(SEEDS)
def test_a_random_node_gives_the_oracles_result(family, seed):
    dice, case = draw(family, seed)
    model, feeds = case.model(dice)
    assert_agrees(case, run_tenon(model, feeds), expected(case, model, feeds))


@each_node(SEEDS // 4)
def test_a_random_node_keeps_its_result_at_another_opset_or_is_refused(family, seed, tmp_path):
    dice, case = draw(family, seed)
    model, feeds = case.model(dice)
    source, converted = save(model, tmp_path / "source.onnx"), tmp_path / "converted.onnx"
    opset = dice.pick(13, 13, 17, 23)
    done = tenon("convert", source, "--opset", opset, "-o", converted, ok=(0, 1))
    if done.returncode == 1:
        assert opset < case.opset
        assert case.op in NO_OLDER_FORM, done.stderr
        return
    assert_agrees(case, run_tenon(converted, feeds), expected(case, model, feeds))


def spoil_array(dice, array):
    """Another size, rank or content."""
    if dice.coin() and array.size:
        odd = [0, -1, 2**31, 2**62, -(2**63)] if array.dtype.kind != "f" else ODD_FLOATS
        spoiled = array.copy()
        spoiled.flat[dice.int(0, array.size - 1)] = np.array(dice.pick(*odd)).astype(array.dtype)
        return spoiled
    shape = list(array.shape)
    axis = dice.int(0, max(len(shape) - 1, 0))
    shape[axis : axis + 1] = dice.pick([], [0], [0], [1], [7], [2, 2])
    return np.resize(array, shape)


def spoil_attribute(dice, value):
    if isinstance(value, list):
        return dice.pick(
            value[1:] or value, value * 2, [spoil_attribute(dice, value[0]), *value[1:]]
        )
    if isinstance(value, str):
        return dice.pick("", value[1:], value + value)
    if isinstance(value, float):
        return dice.pick(*ODD_FLOATS)
    return dice.pick(0, -1, 5, -13, 2**31 - 1, 2**40, 2**63 - 1, -(2**63))


def spoil(dice, case):
    given = [name for name, value in case.attributes.items() if value is not None]
    if given and dice.coin():
        name = dice.pick(*given)
        case.attributes[name] = spoil_attribute(dice, case.attributes[name])
        return
    index = dice.pick(*(i for i, x in enumerate(case.inputs) if x is not None))
    case.inputs[index] = spoil_array(dice, np.asarray(case.inputs[index]))


@each_node(SEEDS // 2)
def test_a_spoiled_node_runs_or_is_refused_with_a_message(family, seed, tmp_path):
    dice, case = draw(family, seed)
    for _ in range(dice.int(1, 2)):
        spoil(dice, case)
    model, feeds = case.model(dice, typed=False)
    np.savez(tmp_path / "in.npz", **feeds)
    path = save(model, tmp_path / "model.onnx")
    done = tenon(
        "run", path, "-i", tmp_path / "in.npz", "--max-memory", 1 << 26, ok=(0, 1, 2), timeout=30
    )
    assert done.returncode == 0 or "node" in done.stderr or "max-memory" in done.stderr

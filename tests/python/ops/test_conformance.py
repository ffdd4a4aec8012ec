"""ONNX's own node tests, made by the onnx package: each is packaged, run and compared."""

import re
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from node_tests import as_proto, node_tests
from support import assert_close, save, tenon

# The casts are of floats that the type cannot hold, which the specification leaves undefined. The
# pool counts cells beyond its padding, which neither ONNX Runtime nor PyTorch does.
LEFT_OUT = re.compile(
    r"test_cast(like)?_FLOAT(16)?_to_U?INT[24]|test_averagepool_3d_dil.*pad_is_1_ceil_mode_is_True"
)
CASES = [case for case in node_tests() if not LEFT_OUT.match(case.name)]

# A case listed here that starts to pass fails the test, so the list can only shrink.
REFUSED = set(Path(__file__).with_name("known_refusals.txt").read_text().split())

RANDOM = re.compile(r"test_(bernoulli|training_dropout(?!.*zero_ratio))")
HALF_TOLERANCES = {"float16": 1e-2, "bfloat16": 2e-2}


def tensors_in(proto):
    if isinstance(proto, onnx.SequenceProto):
        return numpy_helper.to_list(proto)
    if isinstance(proto, onnx.OptionalProto):
        held = numpy_helper.to_optional(proto)
        return held if isinstance(held, list) else [] if held is None else [held]
    return [numpy_helper.to_array(proto)]


def compare(case, got, want):
    if RANDOM.match(case.name):
        got, want = np.zeros_like(got), np.zeros_like(want)
    cancels = "dft" in case.name or "stft" in case.name  # sums of large terms that come to zero
    half = HALF_TOLERANCES.get(want.dtype.name)
    assert_close(got, want, half or 1e-3, half or (1e-3 if cancels else 1e-5))


def check_results(case, model, folder):
    graph = case.model.graph
    for inputs, outputs in case.data_sets:
        (folder / "in").mkdir(exist_ok=True)
        for index, given in enumerate(map(as_proto, inputs, graph.input)):
            save(given, folder / f"in/input_{index}.pb")
        tenon("run", model, "-i", folder / "in", "-o", f"{folder}/out/", "--threads", 1)
        for index, want in enumerate(map(as_proto, outputs, graph.output)):
            got = type(want).FromString((folder / f"out/output_{index}.pb").read_bytes())
            for ours, theirs in zip(tensors_in(got), tensors_in(want), strict=True):
                compare(case, ours, theirs)


@pytest.fixture
def folder():
    """Quicker than tmp_path, which lists all the earlier ones."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node_test(case, folder):
    source, package = save(case.model, folder / "model.onnx"), folder / "model.tenon"
    if case.name in REFUSED:
        assert "cannot run" in tenon("package", source, "-o", package, ok=1).stderr
        return
    tenon("package", source, "-o", package)
    check_results(case, package, folder)


def has_recent_operator(case):
    """Bar those that only gained types, and what no older opset can say."""
    recent = any(each.version >= 28 for each in case.model.opset_import)
    left_out = r"expanded|_cast|quantize|optional|unique|length_0"
    wanted = recent or re.search("attention.*window|flexattention", case.name)
    return wanted and not re.search(left_out, case.name)


@pytest.mark.parametrize("case", [*filter(has_recent_operator, CASES)], ids=lambda case: case.name)
def test_node_test_at_an_older_opset(case, folder):
    older = folder / "older.onnx"
    tenon("convert", save(case.model, folder / "model.onnx"), "-o", older, "--opset", 21)
    onnx.checker.check_model(older, full_check=True)
    check_results(case, older, folder)


def test_every_known_refusal_is_a_case():
    assert {case.name for case in CASES} >= REFUSED
    assert len(REFUSED) < len(CASES) * 0.03

"""ONNX's own backend tests, read from the onnx package: each is packaged, run and compared."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import assert_close, tenon

DATA = Path(onnx.__file__).parent / "backend/test/data"
CASES = sorted(
    model.parent
    for suite in ("node", "pytorch-converted", "pytorch-operator", "simple")
    for model in (DATA / suite).glob("*/model.onnx")
)

# A case listed here that starts to pass fails the test, so the list can only shrink.
REFUSED = set(Path(__file__).with_name("known_refusals.txt").read_text().split())

UNDEFINED_VALUES = re.compile(r"test_(bernoulli|training_dropout(?!.*zero_ratio))")
HALF_TOLERANCES = {"float16": 1e-2, "bfloat16": 2e-2}


def name_of(case):
    return f"{case.parent.name}/{case.name}"


def read_tensors(path, declared):
    kind, data = declared.WhichOneof("value"), path.read_bytes()
    if kind == "sequence_type":
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if kind == "optional_type":
        held = numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
        return held if isinstance(held, list) else [] if held is None else [held]
    return [numpy_helper.to_array(onnx.TensorProto.FromString(data))]


def compare(case, got, want):
    if UNDEFINED_VALUES.match(case.name):
        got, want = np.zeros_like(got), np.zeros_like(want)
    cancels = "dft" in case.name or "stft" in case.name  # sums of large terms that come to zero
    half = HALF_TOLERANCES.get(want.dtype.name)
    assert_close(got, want, half or 1e-3, half or (1e-3 if cancels else 1e-5))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("conformance")


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_backend_case(case, scratch):
    package = scratch / "model.tenon"
    if name_of(case) in REFUSED:
        assert "cannot run" in tenon("package", case / "model.onnx", "-o", package, ok=1).stderr
        return
    tenon("package", case / "model.onnx", "-o", package)
    outputs = onnx.load(case / "model.onnx", load_external_data=False).graph.output
    for data_set in case.glob("test_data_set_*"):
        tenon("run", package, "-i", data_set, "-o", f"{scratch}/", "--threads", 1)
        for index, output in enumerate(outputs):
            name = f"output_{index}.pb"
            got, want = (read_tensors(folder / name, output.type) for folder in (scratch, data_set))
            (scratch / name).unlink()
            for ours, theirs in zip(got, want, strict=True):
                compare(case, ours, theirs)


def test_every_known_refusal_is_a_case():
    assert {name_of(case) for case in CASES} >= REFUSED
    assert len(REFUSED) < len(CASES) * 0.03

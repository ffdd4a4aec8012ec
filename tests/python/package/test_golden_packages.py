"""Packages written by earlier releases still open, whole, and give their answers."""

import hashlib

import numpy as np
import pytest

from support import ROOT, assert_close, run_ort, run_tenon, tenon, tenon_json

PACKAGES = sorted((ROOT / "tests/golden").glob("*/*.tenon"))


def each_package(wanted=lambda kind: True):
    paths = [path for path in PACKAGES if wanted(path.stem)]
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


def expected(path):
    with np.load(path.parent / "expected.npz") as arrays:
        return dict(arrays)


def test_the_version_that_tenon_writes_has_golden_packages(tmp_path):
    tenon("package", ROOT / "tests/golden/1/source.onnx", "-o", tmp_path / "now")
    version = str(tenon_json("verify", tmp_path / "now")["format_version"])
    kinds = {path.stem for path in PACKAGES if path.parent.name == version}
    assert kinds >= {"plain", "compressed", "signed", "partitioned", "quantized"}


@each_package()
def test_seal_and_provenance(path):
    key = ("--key", path.parent / "key.pub.pem") if path.stem == "signed" else ()
    facts = tenon_json("verify", path, *key)
    source = hashlib.sha256((path.parent / "source.onnx").read_bytes()).hexdigest()
    assert (facts["format_version"], facts["source_sha256"]) == (int(path.parent.name), source)


@each_package(lambda kind: kind != "quantized")
def test_float_answer_is_onnx_runtime_s(path):
    arrays = expected(path)
    assert_close(run_tenon(path, {"x": arrays["x"]}, "--pipe", "float")["y"], arrays["y"])


@each_package(lambda kind: "quantized" in kind)
def test_int8_answer_is_the_one_recorded(path):
    arrays = expected(path)
    got = run_tenon(path, {"x": arrays["x"]}, "--pipe", "int8")["y"]
    assert_close(got, arrays[path.stem])
    assert 0 < abs(got - arrays["y"]).max() < 0.05 * abs(arrays["y"]).max()


@each_package()
def test_converts_back_to_onnx(path, tmp_path):
    arrays = expected(path)
    tenon("convert", path, "-o", tmp_path / "back.onnx", "--opset", 17)
    answer = arrays["quantized" if path.stem == "quantized" else "y"]
    assert_close(run_ort(tmp_path / "back.onnx", arrays)["y"], answer)

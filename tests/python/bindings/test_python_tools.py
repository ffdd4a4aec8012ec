"""The tools as Python functions, beside the command line."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import support
import tenon
from support import DIGITS, ROOT, assert_close, one_node, randn, run_ort, tenon_json
from tenon import _files

MODEL = DIGITS / "model.onnx"
SAMPLES = [{"image": image[None]} for image in np.load(DIGITS / "calibration.npz")["image"]]


def test_the_version_is_the_same_everywhere():
    assert support.tenon("--version").stdout == f"tenon {tenon.__version__}\n"
    assert f"project(tenon VERSION {tenon.__version__} " in (ROOT / "CMakeLists.txt").read_text()
    assert f'version = "{tenon.__version__}"' in (ROOT / "pyproject.toml").read_text()


def test_a_model_is_a_path_bytes_or_a_proto():
    want = tenon_json("check", MODEL, "--target", "metis", "--shape", "image=1x1x8x8")["nodes"]
    for model in (MODEL, str(MODEL), MODEL.read_bytes(), onnx.load(MODEL)):
        assert tenon.check(model, "metis", shape={"image": (1, 1, 8, 8)})["nodes"] == want
    with pytest.raises(TypeError, match="not int"):
        tenon.check(3)


def test_a_report_is_true_when_the_answer_is_yes():
    assert tenon.check(MODEL, "metis", dim={"batch": 1})
    assert not tenon.check(MODEL, "metis", dim={"batch": 1}, strict=True)
    assert str(tenon.inspect(MODEL, format="text")) == support.tenon("inspect", MODEL).stdout


def test_convert_to_bytes_or_a_file(tmp_path):
    converted = onnx.load_model_from_string(tenon.convert(MODEL, opset=21))
    assert converted.opset_import[0].version == 21
    assert_close(run_ort(converted, SAMPLES[0]), run_ort(MODEL, SAMPLES[0]))
    assert tenon.convert(MODEL, tmp_path / "out.onnx", opset=21, verify=SAMPLES[:2])
    assert onnx.load(tmp_path / "out.onnx") == converted


def test_split(tmp_path):
    tenon.split(onnx.load(MODEL), tmp_path, "metis", dim={"batch": 1})
    assert support.operators(tmp_path / "postamble.onnx") == ["Softmax"]


def test_package_sign_and_verify(tmp_path):
    package, key, public, other = (tmp_path / name for name in ("m", "key", "public", "other"))
    tenon.keygen(key, public)
    tenon.keygen(tmp_path / "unused", other)
    tenon.package(MODEL, package, sign=key, dim={"batch": (1, 4)})
    assert tenon.verify(package, public)
    with pytest.raises(tenon.UntrustedError):
        tenon.InferenceSession(package, key=other)
    with pytest.raises(tenon.CorruptError):
        tenon.verify(package.read_bytes()[:-1] + b"?")
    session = tenon.InferenceSession(package.read_bytes())
    assert_close(session.run(None, SAMPLES[0])[0], run_ort(MODEL, SAMPLES[0])["probabilities"])
    with pytest.raises(tenon.InvalidInputError, match="batch"):
        session.run(None, {"image": randn(5, 1, 8, 8)})


def test_calibration_matches_the_command_line(tmp_path):
    tenon.package(MODEL, tmp_path / "ours", calibrate=SAMPLES)
    support.tenon(
        "package", MODEL, "-o", tmp_path / "cli", "--calibrate", DIGITS / "calibration.npz"
    )
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "cli").read_bytes()
    assert tenon.compare(MODEL, samples=SAMPLES[:20])["samples"] == 10


def test_a_bad_sample_raises(tmp_path):
    with pytest.raises(tenon.InvalidInputError, match="pixels"):
        tenon.package(MODEL, tmp_path / "m", calibrate=[SAMPLES[0], {"pixels": randn(1)}])
    assert not list(tmp_path.iterdir())


def test_errors_have_classes(tmp_path):
    custom = one_node("Fancy", {"x": randn(2)}, outputs={"y": randn(2)}, domain="com.example")
    with pytest.raises(NotImplementedError, match="Fancy"):
        tenon.package(custom, tmp_path / "m")
    with pytest.raises(OSError, match="absent"):
        tenon.inspect(tmp_path / "absent")
    with pytest.raises(tenon.InvalidModelError):
        tenon.inspect(b"<html>")
    with pytest.raises(ValueError, match="tagret"):
        tenon.check(MODEL, tagret="metis")


def test_a_missing_system_library_names_its_package():
    complaint = "libyajl.so.2: cannot open shared object file: No such file or directory"
    assert "apt-get install libyajl-dev" in _files.explain(complaint)


def test_the_command_hands_over_without_importing_numpy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tenon", "chek"],
        cwd=ROOT / "bindings/python",
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 2
    assert "did you mean" in done.stderr
    assert "numpy" not in done.stderr

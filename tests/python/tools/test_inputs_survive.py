"""No command writes over what it reads, under any name, nor over a model that a glob put there."""

import os

import numpy as np
import onnx
import pytest

import tenon as library
from support import one_node, randn, save, tenon
from writing_support import contents

X = randn(1, 32, 4, 4)


def convolution():
    return one_node("Conv", {"x": X}, {"w": randn(32, 32, 1, 1)}, kernel_shape=[1, 1])


@pytest.fixture
def folder(tmp_path):
    for name in ("m.onnx", "core.onnx", "unnamed"):
        save(convolution(), tmp_path / name)
    onnx.save(convolution(), tmp_path / "ext.onnx", save_as_external_data=True, location="o.data")
    (tmp_path / "set").mkdir()
    for name in ("data.npz", "set/0.npz", "set/1.npz"):
        np.savez(tmp_path / name, x=X)
    (tmp_path / "base.yaml").write_text("tenon_target: 1\nextends: metis\n")
    (tmp_path / "chip.yaml").write_text("tenon_target: 1\nextends: base.yaml\n")
    (tmp_path / "labels.txt").write_text("0\n1\n")
    (tmp_path / "names.txt").write_text("a\nb\nc\nd\n")
    tenon("keygen", "k.pem", cwd=tmp_path)
    tenon("package", "m.onnx", "--sign", "k.pem", "-o", "signed", cwd=tmp_path)
    return tmp_path


def assert_refused(folder, command, cause="would overwrite"):
    before = contents(folder)
    assert cause in tenon(*command.split(), cwd=folder, ok=2).stderr, command
    assert contents(folder) == before, command


@pytest.mark.parametrize(
    ("command", "inputs"),
    [
        ("package ext.onnx --sign k.pem --calibrate data.npz -o", "ext.onnx o.data k.pem data.npz"),
        ("package signed --key k.pub.pem -o", "signed"),
        ("convert ext.onnx --target chip.yaml -o", "ext.onnx o.data chip.yaml base.yaml"),
        ("convert m.onnx --calibrate set -o", "set/1.npz"),
        ("convert m.onnx --verify -i x=data.npz --output-format json -o", "data.npz m.onnx"),
        ("run m.onnx -i data.npz -o", "data.npz"),
        ("run ext.onnx -i data.npz --labels names.txt --audit", "o.data data.npz names.txt"),
        ("run signed --key k.pub.pem --audit", "signed"),
        ("bench ext.onnx -i data.npz --runs 1 --trace", "o.data data.npz"),
        ("check ext.onnx --target chip.yaml --html", "o.data chip.yaml base.yaml"),
        (
            "compare m.onnx ext.onnx -i set --labels labels.txt --html",
            "o.data set/0.npz labels.txt",
        ),
        (
            "compare m.onnx -i set --calibrate data.npz --target chip.yaml --html",
            "data.npz base.yaml",
        ),
    ],
)
def test_no_input_is_an_output(folder, command, inputs):
    for index, name in enumerate(inputs.split()):
        os.link(folder / name, folder / f"hard{index}.npz")
        os.symlink(name, folder / f"soft{index}.npz")
        for spelling in (name, f"hard{index}.npz", f"set/../soft{index}.npz"):
            assert_refused(folder, f"{command} {spelling}")


@pytest.mark.parametrize(
    "command",
    [
        "convert m.onnx -o out.onnx --external-data-file m.onnx",
        "convert ext.onnx -o o --external-data",
        "split core.onnx --target metis -o .",
        "check --html m.onnx core.onnx",
        "check --html unnamed core.onnx",
        "run --audit signed m.onnx",
        "bench --trace core.onnx m.onnx",
        "package -o core.onnx m.onnx",
    ],
)
def test_outputs_that_were_not_meant(folder, command):
    assert_refused(folder, command)


def test_two_outputs_need_two_files(folder):
    assert_refused(folder, "run m.onnx -o y.json --audit set/../y.json", "are one file")


def test_the_library_guards_as_the_command_does(folder):
    before = contents(folder)
    for write, model, output, options in [
        (library.package, "m.onnx", "m.onnx", {}),
        (library.package, "m.onnx", "k.pem", {"sign": folder / "k.pem"}),
        (library.convert, "m.onnx", "m.onnx", {"calibrate": [{"x": X}]}),
        (library.convert, "ext.onnx", "o.data", {}),
        (library.split, "core.onnx", ".", {"target": "metis"}),
    ]:
        with pytest.raises(library.TenonError, match="would overwrite the input"):
            write(folder / model, folder / output, **options)
    assert contents(folder) == before

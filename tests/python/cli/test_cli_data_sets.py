"""Data sets for calibration and comparison, in each form that the command line reads."""

import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from support import DIGITS, TENON, one_node, randn, save, tenon, tenon_json

MODEL = DIGITS / "model.onnx"
COUNT = 12
COMPARE = ["compare", MODEL, "--calibrate", DIGITS / "calibration.npz"]

# A child's peak starts at its parent's size, so a small process has to be the parent.
PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10 * (sys.platform == "darwin"))
"""


@pytest.fixture
def digits():
    """Pixels that a PNG holds exactly, and their classes."""
    data = np.load(DIGITS / "held_out.npz")
    return (data["image"][:COUNT] * 255).round().astype(np.uint8), data["labels"][:COUNT]


@pytest.fixture
def pictures(tmp_path, digits):
    folder = tmp_path / "pictures"
    for index, pixels in enumerate(digits[0]):
        (folder / f"part{index // 8}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[0]).save(folder / f"part{index // 8}/{index:02}.png")
    return folder


def calibrate(tmp_path, data, ok=0):
    done = tenon("convert", MODEL, "-o", tmp_path / "int8.onnx", "--calibrate", data, ok=ok)
    return done.stderr if ok else (tmp_path / "int8.onnx").read_bytes()


def test_every_form_of_the_same_samples_calibrates_alike(tmp_path, digits, pictures):
    images = digits[0] / np.float32(255)
    np.savez(tmp_path / "stacked.npz", image=images)
    np.savez_compressed(tmp_path / "extra_axis.npz", image=images[:, None])
    np.savez(tmp_path / "fortran.npz", np.asfortranarray(images.astype(">f4")))
    np.save(tmp_path / "stacked.npy", images)
    (tmp_path / "files").mkdir()
    for index, image in enumerate(images):
        np.savez(tmp_path / f"files/{index:02}.npz", image=image[None])
    np.savez(tmp_path / "other.npz", image=images / 2)

    want = calibrate(tmp_path, pictures)
    for name in ("stacked.npz", "extra_axis.npz", "fortran.npz", "stacked.npy", "files"):
        assert calibrate(tmp_path, tmp_path / name) == want, name
    assert calibrate(tmp_path, tmp_path / "other.npz") != want


def test_an_unreadable_sample_is_named(tmp_path, pictures):
    (pictures / "part1/09.png").write_bytes(b"\x89PNG and no more")
    assert "09.png: cannot decode" in calibrate(tmp_path, pictures, ok=2)
    (pictures / "part1/09.png").unlink()
    np.savez(pictures / "wide.npz", image=randn(1, 1, 8, 9))
    assert "wide.npz: input 'image' is given as float32[1, 1, 8, 9]" in calibrate(
        tmp_path, pictures, ok=2
    )


def test_data_that_is_no_data_set_is_refused(tmp_path):
    (tmp_path / "empty").mkdir()
    assert "holds no sample" in calibrate(tmp_path, tmp_path / "empty", ok=2)
    np.savez(tmp_path / "flat.npz", image=randn(5, 64))
    assert "no stack of float32[batch, 1, 8, 8]" in calibrate(tmp_path, tmp_path / "flat.npz", ok=2)


def test_every_form_of_labels_gives_the_same_accuracy(tmp_path, digits, pictures):
    labels = digits[1].copy()
    labels[:3] = (labels[:3] + 1) % 10
    np.save(tmp_path / "labels.npy", labels)
    (tmp_path / "ordered.txt").write_text("".join(f"{label}\r\n" for label in labels))
    named = [f"{index:02}.png,{label}\n" for index, label in enumerate(labels)]
    (tmp_path / "named.csv").write_text("file,label\n" + "".join(reversed(named)))
    np.savez(tmp_path / "with.npz", image=digits[0] / np.float32(255), labels=labels)

    want = tenon_json(*COMPARE, "-i", tmp_path / "with.npz")
    assert want["samples"] == COUNT
    assert "75.0" in tenon(*COMPARE, "-i", tmp_path / "with.npz").stdout
    for name in ("labels.npy", "ordered.txt", "named.csv"):
        assert tenon_json(*COMPARE, "-i", pictures, "--labels", tmp_path / name) == want

    np.save(tmp_path / "few.npy", labels[1:])
    done = tenon("compare", MODEL, "-i", pictures, "--labels", tmp_path / "few.npy", ok=2)
    assert "11 labels for 12 samples" in done.stderr


def test_labels_beyond_the_classes_are_pointed_out(tmp_path, pictures):
    def notes(labels):
        np.save(tmp_path / "labels.npy", labels)
        return tenon(*COMPARE, "-i", pictures, "--labels", tmp_path / "labels.npy").stderr

    assert "labels" not in notes(np.arange(COUNT) % 10)
    assert "classes are 0 to 9, and 2 of the labels lie above" in notes(np.arange(COUNT))


def test_calibration_samples_are_not_scored(pictures):
    report = tenon_json(*COMPARE, "-i", pictures)
    assert report["samples"] == COUNT


def test_memory_does_not_grow_with_the_samples(tmp_path):
    model = one_node("MatMul", {"x": randn(256, 64)}, {"w": randn(64, 4)})
    command = [TENON, "package", save(model, tmp_path / "m.onnx"), "-o", tmp_path / "m.tenon"]

    def peak_kb(count):
        np.savez_compressed(tmp_path / "data.npz", x=np.ones((count, 256, 64), np.float32))
        return int(
            subprocess.check_output(
                [
                    sys.executable,
                    "-Sc",
                    PEAK_OF_CHILD,
                    *command,
                    "--calibrate",
                    tmp_path / "data.npz",
                ],
                env=os.environ | {"ASAN_OPTIONS": "quarantine_size_mb=0"},
            )
        )

    megabytes_of_samples = 64
    assert peak_kb(16 * megabytes_of_samples) - peak_kb(16) < 1024 * megabytes_of_samples / 8

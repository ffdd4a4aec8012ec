"""Calibration on real photographs, against ONNX Runtime's static quantizer on the same data."""

import numpy as np
import onnxruntime as ort
import pytest
from onnxruntime import quantization
from PIL import Image
from pretrained import exported, image_batch, photograph

from support import run_ort, run_tenon, tenon, tenon_json

CALIBRATION = ("astronaut.png", "coffee.png", "rocket.jpg", "camera.png", "horse.png", "coins.png")
HELD_OUT = ("chelsea.png", "motorcycle_left.png", "hubble_deep_field.jpg", "grass.png", "moon.png")


def views(names, folder):
    """Each photograph whole, and four overlapping corners of it."""
    images = []
    for name in names:
        picture = Image.open(photograph(name))
        width, height = picture.size
        images.append(image_batch(photograph(name)))
        for left, top in np.ndindex(2, 2):
            box = (left * width, top * height, (left + 2) * width, (top + 2) * height)
            picture.crop([edge // 3 for edge in box]).convert("RGB").save(folder / "view.png")
            images.append(image_batch(folder / "view.png"))
    return np.concatenate(images)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, images):
        self.images = iter(images)

    def get_next(self):
        image = next(self.images, None)
        return None if image is None else {"image": image[None]}


def run_exactly(path, images):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    return ort.InferenceSession(path, options).run(None, {"image": images})[0]


def snr(got, want):
    return 10 * np.log10((want**2).sum() / ((got - want) ** 2).sum())


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_noise_is_within_one_decibel_of_onnx_runtimes(name, tmp_path):
    model, peer, data = exported(name), tmp_path / "peer.onnx", tmp_path / "calibration.npz"
    calibration, images = views(CALIBRATION, tmp_path), views(HELD_OUT, tmp_path)
    np.savez(data, image=calibration)
    np.savez(tmp_path / "held_out.npz", image=images)
    quantization.quant_pre_process(model, peer, skip_symbolic_shape=True)
    quantization.quantize_static(peer, peer, Samples(calibration), per_channel=True)
    tenon("convert", model, "--calibrate", data, "-o", tmp_path / "own.onnx")

    want = run_ort(model, {"image": images}, optimize=True)["logits"]
    simulation = ("--target", "metis", "--dim", "batch=1", "-i", tmp_path / "held_out.npz")
    ratios = {
        "package": snr(
            run_tenon(model, {"image": images}, package=["--calibrate", data])["logits"], want
        ),
        "QDQ file": snr(run_exactly(tmp_path / "own.onnx", images), want),
        "metis": tenon_json("compare", model, *simulation, "--calibrate", data)["outputs"][0][
            "snr_db"
        ],
    }
    theirs = snr(run_exactly(peer, images), want)
    print(
        f"{name}: ONNX Runtime {theirs:.1f} dB;", *(f"{k} {v:.1f} dB;" for k, v in ratios.items())
    )
    assert min(ratios.values()) >= theirs - 1

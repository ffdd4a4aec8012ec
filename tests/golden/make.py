"""Writes the golden packages of a new format version: make.py FOLDER.

Those of a released version are never written again. They stand for the files that users keep.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

sys.path.append(str(Path(__file__).parents[1] / "python"))
from support import make_model, node, randn, run_ort, run_tenon, save, tenon


def source() -> onnx.ModelProto:
    """Has a weight for each layout, and an operator that an accelerator leaves to the host."""
    shapes = {
        "stem": (8, 3, 3, 3),
        "bias": (8,),
        "depthwise": (8, 1, 3, 3),
        "grouped": (20, 4, 1, 1),
        "up": (20, 6, 2, 2),
        "w": (1, 16, 6),
        "r": (1, 16, 4),
        "wide": (4, 18),
        "head": (5, 18),
    }
    weights = {k: randn(*v) / np.float32(np.prod(v[1:]) ** 0.4) for k, v in shapes.items()}
    weights |= {"rows": np.int64([-1, 6, 4]), "axes": np.int64([0])}
    nodes = [
        node("Conv", "x stem bias", "a", pads=[1] * 4, strides=[2, 2]),
        node("Relu", "a", "b"),
        node("Conv", "b depthwise", "c", pads=[1] * 4, group=8),
        node("Conv", "c grouped", "d", group=2),
        node("ConvTranspose", "d up", "e", strides=[2, 2]),
        node("MaxPool", "e", "f", kernel_shape=[4, 4], strides=[4, 4]),
        node("Reshape", "f rows", "g"),
        node("Transpose", "g", "steps", perm=[2, 0, 1]),
        node("LSTM", "steps w r", ["", "last"], hidden_size=4),
        node("Squeeze", "last axes", "h"),
        node("MatMul", "h wide", "i"),
        node("Erf", "i", "j"),
        node("Gemm", "j head", "k", transB=1),
        node("Asinh", "k", "y"),
    ]
    outputs = {"y": ("float32", ["batch", 5])}
    return make_model(nodes, {"x": ("float32", ["batch", 3, 8, 8])}, outputs, weights)


def main(folder: Path, scratch: Path) -> None:
    folder.mkdir()
    model, feeds = save(source(), folder / "source.onnx"), {"x": randn(1, 3, 8, 8)}
    tenon("keygen", scratch / "key.pem", folder / "key.pub.pem")
    (scratch / "samples").mkdir()
    for i in range(16):
        np.savez(scratch / f"samples/{i}.npz", x=randn(1, 3, 8, 8, seed=i))
    variants = {
        "plain": ["--dim", "batch=1..8"],
        "compressed": ["--compress"],
        "signed": ["--sign", scratch / "key.pem"],
        "partitioned": ["--target", "metis", "--dim", "batch=1"],
        "quantized": ["--calibrate", scratch / "samples"],
        "partitioned_quantized": [
            "--target",
            "metis",
            "--dim",
            "batch=1",
            "--calibrate",
            scratch / "samples",
        ],
    }
    for name, flags in variants.items():
        tenon("package", model, "-o", folder / f"{name}.tenon", *flags)
    rounded = {
        name: run_tenon(folder / f"{name}.tenon", feeds, "--pipe", "int8")["y"]
        for name in variants
        if "quantized" in name
    }
    np.savez(folder / "expected.npz", **feeds, **run_ort(model, feeds), **rounded)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))

"""Quantize classifiers with tenon, NNCF and ONNX Runtime, and judge each file on other data.

Arguments are folders that hold model.onnx, calibration.npz and test.npz.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from turns import ratio_in_turns

import tenon

TENON = Path(__file__).resolve().parent.parent / "build/tenon"


def samples(path: Path) -> list[dict[str, Any]]:
    arrays = dict(np.load(path))
    count = len(next(iter(arrays.values())))
    return [{name: rows[i : i + 1] for name, rows in arrays.items()} for i in range(count)]


def by_tenon(target: str, folder: Path, output: Path) -> None:
    flags = [f"--target={target}", f"--calibrate={folder / 'calibration.npz'}", "--min-snr=-1000"]
    subprocess.run(
        [TENON, "convert", folder / "model.onnx", *flags, "-o", output],
        stdout=sys.stderr,
        check=True,
    )


def by_nncf(preset: str, folder: Path, output: Path) -> None:
    os.environ["NNCF_CI"] = "1"  # turns its telemetry off
    import nncf

    model, data = onnx.load(folder / "model.onnx"), samples(folder / "calibration.npz")
    chosen = nncf.QuantizationPreset(preset)
    onnx.save(nncf.quantize(model, nncf.Dataset(data), preset=chosen), output)


def by_onnxruntime(folder: Path, output: Path) -> None:
    reader = SimpleNamespace(
        get_next=partial(next, iter(samples(folder / "calibration.npz")), None)
    )
    quantization.quantize_static(folder / "model.onnx", output, reader, per_channel=True)


QUANTIZERS: dict[str, Callable[[Path, Path], None]] = {
    "tenon, `cpu`": partial(by_tenon, "cpu"),
    "tenon, `metis`": partial(by_tenon, "metis"),
    "NNCF, its default preset": partial(by_nncf, "performance"),
    "NNCF, `mixed`": partial(by_nncf, "mixed"),
    "ONNX Runtime's quantizer": by_onnxruntime,
}


def answers(model: Path, data: list[dict[str, Any]]) -> Any:
    """Unoptimized, since ONNX Runtime's fused integer kernels can saturate."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    return np.concatenate([session.run(None, feeds)[0] for feeds in data]).astype(float)


def speed_over_float(folder: Path, model: Path, feeds: dict[str, Any], threads: int) -> float:
    plain, small = (
        tenon.InferenceSession(path, threads=threads) for path in (folder / "model.onnx", model)
    )
    return ratio_in_turns(small, plain, feeds, seconds=0.2)


def column(folder: Path, output: Path) -> list[str]:
    data = samples(folder / "test.npz")
    want = answers(folder / "model.onnx", data)
    cells, speeds = [], []
    for name, quantize in QUANTIZERS.items():
        quantize(folder, output)
        got = answers(output, data)
        decibels = 10 * np.log10((want**2).sum() / ((got - want) ** 2).sum())
        cells.append(f"{decibels:.1f}, {(got.argmax(-1) == want.argmax(-1)).mean():.0%}")
        if name == "tenon, `cpu`":
            speeds = [speed_over_float(folder, output, data[0], threads) for threads in (1, 2)]
    return [*cells, *(f"{speed:.2f}" for speed in speeds)]


def main() -> None:
    folders = [Path(argument) for argument in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
        columns = [column(folder, Path(scratch, "int8.onnx")) for folder in folders]
    print("| |", *(f"{folder.name} |" for folder in folders))
    print("|---|" + "--:|" * len(folders))
    names = [*QUANTIZERS, "Speed over float, 1 thread", "Speed over float, 2 threads"]
    for name, *cells in zip(names, *columns, strict=True):
        print(f"| {name} |", *(f"{cell} |" for cell in cells))


if __name__ == "__main__":
    main()

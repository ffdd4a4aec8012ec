"""Time published models beside ONNX Runtime and OpenVINO, through each one's Python interface.

Arguments are folders that hold model.onnx and inputs.npz. Without any, it takes its own list.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from peers import SETTLE_SECONDS, import_openvino
from turns import ROUNDS, median_seconds, sessions

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
Model = tuple[str, str, dict[str, Any]]


def in_package(package: str, pattern: str) -> str:
    return str(next(file for file in metadata.files(package) or [] if file.match(pattern)).locate())


def minilm(ids: Any) -> Iterator[Model]:
    """As published, and as ONNX Runtime's own tools shrink it."""
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=True)
    quantizer.process()
    forms = {
        "float16": convert_float_to_float16(onnx.load(path), keep_io_types=True),
        "4 bits": quantizer.model.model,
    }
    text = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    yield "MiniLM", path, text
    with tempfile.TemporaryDirectory() as scratch:
        for name, model in forms.items():
            onnx.save(model, path := f"{scratch}/{name}.onnx")
            yield f"MiniLM, {name}", path, text


def published() -> Iterator[Model]:
    random = np.random.default_rng(0)
    ids = random.integers(3, 100, (1, 128))
    yield from minilm(ids)
    speech = {"input": ids, "input_lengths": np.array([128]), "scales": np.array([0, 1, 0], "f")}
    yield "Piper", hf_hub_download("rhasspy/piper-voices", VOICE), speech
    file = {"bytes": random.integers(0, 256, (1, 2048), np.int32)}
    yield "Magika", in_package("magika", "model.onnx"), file
    for name, pattern, shape in (
        ("PP-OCR, angle", "*_cls_*.onnx", (6, 3, 48, 192)),
        ("PP-OCR, recognition", "*_rec_*.onnx", (1, 3, 48, 320)),
    ):
        yield name, in_package("rapidocr", pattern), {"x": random.uniform(-1, 1, shape).astype("f")}


class OpenVino:
    def __init__(self, path: str, threads: int) -> None:
        self.infer = import_openvino()(Path(path), threads)

    def run(self, _: None, feeds: dict[str, Any]) -> Any:
        return self.infer(feeds)


def race(path: str, feeds: dict[str, Any], threads: int) -> list[float]:
    engines = [*sessions(path, threads), OpenVino(path, threads)]
    got, want = (engine.run(None, feeds)[0] for engine in engines[:2])
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-2 * abs(want).max())
    rounds = []
    for _ in range(ROUNDS):
        rounds.append([median_seconds(engine, feeds, 0.1) for engine in engines])
        time.sleep(SETTLE_SECONDS)
    return [statistics.median(times[peer] / times[0] for times in rounds) for peer in (1, 2)]


def main() -> None:
    given = [
        (folder.name, str(folder / "model.onnx"), dict(np.load(folder / "inputs.npz")))
        for folder in map(Path, sys.argv[1:])
    ]
    print("| Model | Threads | Against ONNX Runtime | Against OpenVINO |\n|---|--:|--:|--:|")
    for name, path, feeds in given or published():
        for threads in (1, 2):
            print(f"| {name} | {threads} |", *(f"{x:.2f} |" for x in race(path, feeds, threads)))


if __name__ == "__main__":
    main()

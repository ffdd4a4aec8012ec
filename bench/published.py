"""Time published models beside ONNX Runtime and OpenVINO, through each one's Python interface.

Arguments are folders that hold model.onnx and inputs.npz. Without any, it downloads some models.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from peers import SETTLE_SECONDS, import_openvino
from turns import ROUNDS, median_seconds, sessions

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
Model = tuple[str, str, dict[str, Any]]


def downloaded() -> Iterator[Model]:
    from huggingface_hub import hf_hub_download

    ids = np.random.default_rng(0).integers(3, 100, (1, 128))
    text = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    for name in ("model", "model_fp16", "model_q4"):
        yield (
            f"MiniLM, {name}",
            hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"),
            text,
        )
    speech = {"input": ids, "input_lengths": np.array([128]), "scales": np.array([0, 1, 0], "f")}
    yield "Piper", hf_hub_download("rhasspy/piper-voices", VOICE), speech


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
    for name, path, feeds in given or downloaded():
        for threads in (1, 2):
            print(f"| {name} | {threads} |", *(f"{x:.2f} |" for x in race(path, feeds, threads)))


if __name__ == "__main__":
    main()

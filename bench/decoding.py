"""Time SmolLM2-135M at 4 bits, token by token, beside ONNX Runtime and llama.cpp."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download
from llama_cpp import Llama
from turns import sessions
from write_gguf import write_gguf

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOLDER = Path(__file__).resolve().parent.parent / "build/bench/smollm2"
THREADS, CONTEXTS, TOKENS, ROUNDS, HEAD_SIZE = 2, (64, 1024), 16, 3, 64
Decode = Callable[[list[list[int]]], Iterator[None]]


def prepare() -> None:
    source = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    if not (FOLDER / "model.onnx").exists():
        builder = [
            sys.executable,
            "-m",
            "onnxruntime_genai.models.builder",
            "-e",
            "cpu",
            "-p",
            "int4",
        ]
        places = ["-i", source, "-o", str(FOLDER), "-c", str(FOLDER / "cache")]
        subprocess.run([*builder, *places], stdout=sys.stderr, check=True)
    if not (FOLDER / "model.gguf").exists():
        write_gguf(Path(source), FOLDER / "model.gguf")


def with_session(session: Any) -> Decode:
    """The plain loop that users write: each run's cache is the next one's input."""
    ports = [port for port in session.get_inputs() if port.name.startswith("past")]
    wanted = ["logits", *(port.name.replace("past_key_values", "present") for port in ports)]

    def decode(steps: list[list[int]]) -> Iterator[None]:
        cache, seen = [np.zeros((1, port.shape[1], 0, HEAD_SIZE), "f") for port in ports], 0
        for ids in steps:
            seen += len(ids)
            feeds = {"input_ids": np.array([ids]), "attention_mask": np.ones((1, seen), np.int64)}
            feeds |= {port.name: x for port, x in zip(ports, cache, strict=True)}
            cache = session.run(wanted, feeds)[1:]
            yield

    return decode


def with_llama() -> Decode:
    path = str(FOLDER / "model.gguf")
    llama = Llama(path, n_ctx=2048, n_threads=THREADS, n_threads_batch=THREADS, verbose=False)

    def decode(steps: list[list[int]]) -> Iterator[None]:
        llama.reset()
        for ids in steps:
            llama.eval(ids)
            yield

    return decode


def prompt_and_token_seconds(decode: Decode, context: int) -> tuple[float, float]:
    time.sleep(0.1)  # lets the last engine's threads stop spinning
    steps = [list(range(100, 100 + context)), *([token] for token in range(100, 100 + TOKENS))]
    times = np.diff([time.perf_counter(), *(time.perf_counter() for _ in decode(steps))])
    return times[0], float(np.median(times[1:]))


def bytes_per_second() -> float:
    parts, best = np.ones((THREADS, 2**28), np.uint8), np.inf
    with ThreadPoolExecutor(THREADS) as pool:
        for _ in range(5):
            start = time.perf_counter()
            list(pool.map(np.max, parts))
            best = min(best, time.perf_counter() - start)
    return parts.nbytes / best


def main() -> None:
    prepare()
    engines = [*map(with_session, sessions(str(FOLDER / "model.onnx"), THREADS)), with_llama()]
    weights, bandwidth = (FOLDER / "model.onnx.data").stat().st_size, bytes_per_second()
    print(f"{weights / 1e6:.0f} MB of weights; memory gives {bandwidth / 1e9:.1f} GB/s.\n")
    titles = [
        f"{x}, against {y} |" for x in ("Token", "Prompt") for y in ("ONNX Runtime", "llama.cpp")
    ]
    print("| Context | Tokens a second | Weights read, of the bandwidth |", *titles)
    print("|--:" * 7 + "|")
    for context in CONTEXTS:
        rounds = [[prompt_and_token_seconds(x, context) for x in engines] for _ in range(ROUNDS)]
        speed = 1 / statistics.median(times[0][1] for times in rounds)
        ratios = (
            statistics.median(times[peer][part] / times[0][part] for times in rounds)
            for part in (1, 0)
            for peer in (1, 2)
        )
        share = speed * weights / bandwidth
        print(f"| {context} | {speed:.0f} | {share:.0%} |", *(f"{x:.2f} |" for x in ratios))


if __name__ == "__main__":
    main()

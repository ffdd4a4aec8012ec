"""Generates text with a decoder that `tenon.mlx.export_decoder` or Optimum wrote.

python examples/text/generate.py decoder.onnx tokenizer.json "Once upon a time"
"""

import argparse
from collections.abc import Iterator

import numpy as np
from tokenizers import Tokenizer

import tenon

PAST, PRESENT = "past_key_values.", "present."


def greedy(session: tenon.InferenceSession, prompt: list[int], count: int) -> Iterator[int]:
    ports = {port.name: port for port in session.get_inputs()}
    names = [port.name for port in session.get_outputs()]
    cache = {
        name: np.zeros(
            [1, *(size if isinstance(size, int) else 0 for size in (port.shape or [])[1:])],
            np.float16 if "float16" in port.type else np.float32,
        )
        for name, port in ports.items()
        if name.startswith(PAST)
    }
    takes_one = (ports["input_ids"].shape or [])[1] == 1
    pending, seen = prompt, 0
    while count > 0:
        now, pending = (pending[:1], pending[1:]) if takes_one else (pending, [])
        offered = {
            "input_ids": np.array([now], np.int64),
            "position_ids": np.arange(seen, seen + len(now), dtype=np.int64)[None],
            "attention_mask": np.ones((1, seen + len(now)), np.int64),
        }
        feeds = {name: x for name, x in offered.items() if name in ports} | cache
        outputs = dict(zip(names, session.run(None, feeds), strict=True))
        cache = {name: outputs[name.replace(PAST, PRESENT)] for name in cache}
        seen += len(now)
        if not pending:
            pending, count = [int(outputs["logits"][0, -1].argmax())], count - 1
            yield pending[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "tokenizer", "prompt"):
        parser.add_argument(name)
    parser.add_argument("--tokens", type=int, default=32)
    args = parser.parse_args()
    tokenizer = Tokenizer.from_file(args.tokenizer)
    prompt = tokenizer.encode(args.prompt).ids
    answer = greedy(tenon.InferenceSession(args.model), prompt, args.tokens)
    print(tokenizer.decode([*prompt, *answer]))


if __name__ == "__main__":
    main()

"""Models that write and speak, with their real weights, against ONNX Runtime."""

import json

import numpy as np
import onnxruntime as ort
from pretrained import download, exported, tokenizer

from support import assert_close, run_ort, run_tenon, tenon

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PHONEMES = "həlˈoʊ wˈɜːld, ðɪs ɪz ɐ tˈɛst."  # noqa: RUF001


def decode(step, prompt, count):
    """Greedy decoding from an empty cache. Gives the new tokens and the logits behind them."""
    parts = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]
    cache = {f"past.{part}": np.zeros((1, 12, 0, 64), np.float32) for part in parts}
    tokens, fresh, logits = list(prompt), prompt, []
    for _ in range(count):
        mask = np.ones((1, len(tokens)), np.int64)
        outputs = step({"input_ids": np.array([fresh]), "attention_mask": mask} | cache)
        cache = {f"past.{part}": outputs[f"present.{part}"] for part in parts}
        logits.append(outputs["logits"][0, -1])
        fresh = [int(logits[-1].argmax())]
        tokens += fresh
    return tokens[len(prompt) :], np.stack(logits)


def test_distilgpt2_decodes_twenty_tokens_with_a_growing_cache(tmp_path):
    model, package = exported("distilgpt2"), tmp_path / "distilgpt2.tenon"
    prompt = tokenizer("distilbert/distilgpt2").encode("The carpenter picked up").ids
    tenon("package", model, "-o", package)
    session = ort.InferenceSession(model, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    got = decode(lambda feeds: run_tenon(package, feeds), prompt, 20)
    want = decode(lambda feeds: dict(zip(names, session.run(None, feeds), strict=True)), prompt, 20)
    assert got[0] == want[0]
    assert_close(got[1], want[1], atol=1e-3)


def test_a_piper_voice_speaks_the_same_samples_without_noise():
    model = download("rhasspy/piper-voices", VOICE)
    settings = json.loads(download("rhasspy/piper-voices", f"{VOICE}.json").read_text("utf-8"))
    ids = [settings["phoneme_id_map"][sign][0] for sign in "_".join(f"^{PHONEMES}$")]
    feeds = {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], np.float32),  # noise, length, noise of the durations
    }
    got = run_tenon(model, feeds, package=True)
    assert_close(got, run_ort(model, feeds), atol=1e-3)
    assert got["output"].size > settings["audio"]["sample_rate"]
    assert np.abs(got["output"]).max() > 0.1

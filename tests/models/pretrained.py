"""Real models and photographs for these tests, all kept outside the repository.

Exports go to $TENON_MODEL_CACHE, by default ~/.cache/tenon/models. $TENON_EXPORT_PYTHON names the
Python that has PyTorch, if it is not this one.
"""

import os
import subprocess
import sys
from importlib import resources
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer

CACHE = Path(os.environ.get("TENON_MODEL_CACHE", Path.home() / ".cache/tenon/models"))
MINILM = "Xenova/all-MiniLM-L6-v2"
PHOTOGRAPHS = ("chelsea.png", "coffee.png", "astronaut.png", "rocket.jpg", "motorcycle_left.png")

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def download(repository, name):
    """A file of a Hugging Face repository."""
    return Path(hf_hub_download(repository, name))


def derived(name, write):
    """The file `name`.onnx in the cache, which write(path) makes on first use."""
    path = CACHE / f"{name}.onnx"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}.onnx")
        write(unfinished)
        unfinished.rename(path)
    return path


def exported(name):
    """resnet18, resnet50, detr or distilgpt2, as export.py writes it."""
    python = os.environ.get("TENON_EXPORT_PYTHON", sys.executable)
    script = Path(__file__).with_name("export.py")
    return derived(name, lambda path: subprocess.run([python, script, name, path], check=True))


def photograph(name):
    """The path of one of the freely licensed pictures that come with scikit-image."""
    return Path(str(resources.files("skimage") / "data" / name))


def image_batch(path, height=224, width=224):
    """A picture as float32[1,3,height,width], normalized as for ImageNet."""
    picture = Image.open(path).convert("RGB").resize((width, height), Image.Resampling.BILINEAR)
    pixels = (np.asarray(picture, np.float32) / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])


def tokenizer(repository):
    return Tokenizer.from_file(str(download(repository, "tokenizer.json")))


def minilm_inputs(*sentences):
    """One batch, padded to its longest sentence."""
    words = tokenizer(MINILM)
    rows = [[token for token in words.encode(sentence).ids if token] for sentence in sentences]
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    for padded, row in zip(ids, rows, strict=True):
        padded[: len(row)] = row
    mask = (ids != 0).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}

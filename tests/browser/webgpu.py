"""Running models on ONNX Runtime Web's WebGPU provider."""

import json
import subprocess
from pathlib import Path

import numpy as np


def _encoded(array):
    array = np.asarray(array)
    return {"type": array.dtype.name, "dims": array.shape, "data": array.ravel().tolist()}


def _decoded(tensor):
    values = [np.nan if each is None else each for each in tensor["data"]]
    return np.array(values).astype(tensor["type"]).reshape(tensor["dims"])


def run_in_browser(folder, jobs):
    """A job is a file in `folder`, "native" or "javascript" kernels, and feeds.

    Each result has an `error`, or else `outputs` and the names of the nodes `on_cpu`, "*" for all.
    """
    listed = [
        {"model": model, "kernels": kernels, "feeds": {k: _encoded(v) for k, v in feeds.items()}}
        for model, kernels, feeds in jobs
    ]
    (folder / "jobs.json").write_text(json.dumps(listed))
    script = Path(__file__).with_name("run_models.js")
    subprocess.run(["node", script, folder], check=True, timeout=1800)
    results = json.loads((folder / "results.json").read_text())
    for result in results:
        result["outputs"] = {k: _decoded(v) for k, v in result.get("outputs", {}).items()}
    return results

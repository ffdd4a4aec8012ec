"""A release of ONNX Runtime, with its default settings on the CPU."""

from pathlib import Path
from typing import Any

import onnxruntime

TOOL, VERSION = "onnxruntime", onnxruntime.__version__


def ask(model: Path, inputs: dict[str, Any], _target: str) -> list[Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    return session.run(None, inputs)

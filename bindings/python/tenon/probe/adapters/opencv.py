"""OpenCV's DNN module, with its default engine on the CPU."""

from pathlib import Path
from typing import Any

import cv2
import onnx

TOOL, VERSION = "OpenCV", cv2.__version__


def ask(model: Path, inputs: dict[str, Any], _target: str) -> list[Any]:
    cv2.setNumThreads(1)
    net = cv2.dnn.readNetFromONNX(str(model))
    for name, array in inputs.items():
        net.setInput(array, name)
    return list(net.forward([output.name for output in onnx.load(model).graph.output]))

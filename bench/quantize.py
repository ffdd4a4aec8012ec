"""Make the 8-bit networks, with ONNX Runtime's quantizer, as users would bring them."""

import logging
import os
from pathlib import Path

from cases import Arrays, Case

CALIBRATION_SAMPLES = 4


class Samples:
    """Random inputs will do: the weights are random too, and only speed is measured."""

    def __init__(self, case: Case, folder: Path) -> None:
        seeds = range(CALIBRATION_SAMPLES)
        self.left = [case.make_inputs(folder, seed) for seed in seeds]

    def get_next(self) -> Arrays | None:
        return self.left.pop() if self.left else None


def quantized_model(case: Case, folder: Path) -> Path:
    """Text models are quantized dynamically and the others statically, as is usual for each."""
    source = case.model(folder)
    path = source.with_name("int8.onnx")
    if path.exists():
        return path
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    logging.disable(logging.WARNING)
    from onnxruntime import quantization

    unfinished = path.with_name("unfinished.onnx")
    if "sequence" in case.sizes:
        quantization.quantize_dynamic(source, unfinished, per_channel=True)
    else:
        quantization.quant_pre_process(source, unfinished, skip_symbolic_shape=True)
        quantization.quantize_static(
            unfinished,
            unfinished,
            Samples(case, folder),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    return unfinished.rename(path)

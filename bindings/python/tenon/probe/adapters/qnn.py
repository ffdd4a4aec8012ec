"""Qualcomm's Hexagon compiler, through ONNX Runtime's provider. It needs no device."""

from pathlib import Path
from typing import Any

import onnxruntime
import onnxruntime_qnn as plugin
from onnxruntime import quantization
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

TOOL, VERSION = "onnxruntime-qnn", plugin.__version__
_SOC_MODELS = {"v75": "57", "v73": "43", "v79": "69"}  # by Hexagon architecture


class _OneSample(quantization.CalibrationDataReader):
    def __init__(self, inputs: dict[str, Any]) -> None:
        self._samples = iter([inputs])

    def get_next(self) -> dict[str, Any] | None:
        return next(self._samples, None)


def ask(model: Path, inputs: dict[str, Any], target: str) -> None:
    variants = target.split(":")[1:]
    if "int8" in variants:
        source, model = model, Path("int8.onnx")
        quantization.quantize(source, model, get_qnn_qdq_config(source, _OneSample(inputs)))
    chip = next((name for name in variants if name in _SOC_MODELS), "v75")

    name = plugin.get_ep_name()
    onnxruntime.register_execution_provider_library(name, plugin.get_library_path())
    device = next(each for each in onnxruntime.get_ep_devices() if each.ep_name == name)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    settings = {
        "backend_path": plugin.get_qnn_htp_path(),
        "htp_arch": chip[1:],
        "soc_model": _SOC_MODELS[chip],
        "offload_graph_io_quantization": "0",
    }
    options.add_provider_for_devices([device], settings)
    session = onnxruntime.InferenceSession(model, options, enable_fallback=0)
    on_host = {
        node.op_type
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name != name
        for node in part.get_nodes()
    }
    if on_host:
        raise RuntimeError(f"on the host: {' '.join(sorted(on_host))}")

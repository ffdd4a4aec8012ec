"""Rockchip's toolkit. It needs no device, and says in its log where each layer runs."""

import re
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from rknn.api import RKNN

TOOL, VERSION = "rknn-toolkit2", version("rknn-toolkit2")
_AT_THE_ENDS = {"InputOperator", "OutputOperator", "Reshape"}  # the toolkit adds these itself


def ask(model: Path, inputs: dict[str, Any], target: str) -> None:
    variants = target.split(":")[1:]
    for index, array in enumerate(inputs.values()):
        np.save(f"{index}.npy", array)
    Path("samples.txt").write_text(" ".join(f"{index}.npy" for index in range(len(inputs))))

    toolkit = RKNN(verbose=True)
    toolkit.config(target_platform=next((v for v in variants if v.startswith("rk")), "rk3588"))
    if toolkit.load_onnx(model=str(model)):
        raise RuntimeError("it does not load")
    if toolkit.build(do_quantization="int8" in variants, dataset="samples.txt"):
        raise RuntimeError("it does not build")

    sys.stdout.flush()
    log = re.sub(r"\x1b\[[\d;]*m", "", Path("log").read_text(errors="replace"))
    places = re.findall(r"\] \d+ +(\w+) +\w+ +([NCG]PU) ", log)
    if on_host := {op for op, place in places if place != "NPU"} - _AT_THE_ENDS:
        raise RuntimeError(f"on the host: {' '.join(sorted(on_host))}")
    # It may go on after an error. One about an "op target" only announces a Reshape on the host.
    errors = [line for line in log.splitlines() if line[:2] == "E " and "op target" not in line]
    if errors or not places:
        raise RuntimeError(re.sub(r"\[[\d:.]+\] ", "", errors[0]) if errors else "no layers")

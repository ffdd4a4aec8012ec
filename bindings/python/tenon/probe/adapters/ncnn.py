"""ncnn in float32, after its converter, pnnx."""

import subprocess
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import ncnn
import numpy as np

_PNNX = distribution("pnnx")  # importing it would need PyTorch; its program does not
TOOL, VERSION = "pnnx and ncnn", _PNNX.version
_SUFFIXES = {"float16": "f16", "float64": "f64", "int32": "i32", "int64": "i64", "uint8": "u8"}


def ask(model: Path, inputs: dict[str, Any], _target: str) -> list[Any]:
    shapes = ",".join(
        str(list(array.shape)).replace(" ", "") + _SUFFIXES.get(array.dtype.name, "")
        for array in inputs.values()
    )
    program = str(_PNNX.locate_file("pnnx/pnnx"))
    if subprocess.run([program, model.name, f"inputshape={shapes}", "fp16=0"]).returncode:
        raise RuntimeError("pnnx fails")

    net = ncnn.Net()
    net.opt.num_threads = 1
    net.opt.use_vulkan_compute = net.opt.use_fp16_packed = net.opt.use_fp16_storage = False
    if net.load_param("model.ncnn.param") or net.load_model("model.ncnn.bin"):
        raise RuntimeError(Path("log").read_text(errors="replace").splitlines()[-1])
    extractor = net.create_extractor()
    for index, array in enumerate(inputs.values()):
        unbatched = array[0] if array.ndim > 1 and len(array) == 1 else array
        extractor.input(f"in{index}", ncnn.Mat(np.ascontiguousarray(unbatched)).clone())
    outputs = []
    # ncnn also lists tensors that nothing reads, such as the spare parts of a Split.
    names = [name for name in net.output_names() if name.startswith("out")]
    for name in sorted(names, key=lambda name: (len(name), name)):
        status, output = extractor.extract(name)
        if status:
            raise RuntimeError(f"ncnn fails with {status}")
        outputs.append(np.array(output))
    return outputs

"""Writes a harness's starting inputs: seeds.py HARNESS FOLDER."""

import copy
import io
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

ROOT = Path(__file__).resolve().parents[2]
TENON = Path(os.environ.get("TENON", ROOT / "build/tenon"))
LARGEST = 16384

sys.path.insert(0, str(ROOT / "tests/python"))
from node_tests import as_proto, node_tests  # noqa: E402


def with_constant_inputs(case, first: int) -> onnx.ModelProto:
    """The case's model with its tensor inputs, from number `first` on, turned into weights."""
    model = copy.deepcopy(case.model)
    for value, declared in list(zip(case.data_sets[0][0], model.graph.input, strict=False))[first:]:
        if declared.type.HasField("tensor_type"):
            model.graph.initializer.append(as_proto(value, declared))
            model.graph.initializer[-1].name = declared.name
    return model


def with_free_batch(model: onnx.ModelProto) -> onnx.ModelProto:
    for declared in model.graph.input[:1]:
        for dim in declared.type.tensor_type.shape.dim[:1]:
            dim.dim_param = "batch"
    return model


def models() -> Iterator[bytes]:
    """ONNX's own tests: as they are, with weights, with a free size, and ready to be folded."""
    for case in node_tests():
        yield case.model.SerializeToString()
        yield with_constant_inputs(case, 1).SerializeToString()
        yield with_free_batch(with_constant_inputs(case, 1)).SerializeToString()
        yield with_constant_inputs(case, 0).SerializeToString()


def packages(folder: Path) -> Iterator[bytes]:
    source, package = folder / "source", folder / "package"
    flags = ([], ["--compress"], ["--target", "metis"])
    for index, case in enumerate(node_tests()[::5]):
        onnx.save(with_constant_inputs(case, 1), source)
        command = [str(TENON), "package", str(source), "-o", str(package), *flags[index % 3]]
        if subprocess.run(command, capture_output=True, check=False).returncode == 0:
            yield package.read_bytes()
    source.unlink()
    package.unlink()
    yield from (path.read_bytes() for path in (ROOT / "tests/golden").glob("*/*.tenon"))


def graphs_of_the_tests(pattern: str) -> Iterator[bytes]:
    """Runs some of the tests through a script that keeps each file given to tenon."""
    with tempfile.TemporaryDirectory() as name:
        kept, script = Path(name, "kept"), Path(name, "tenon")
        kept.mkdir()
        script.write_text(f'#!/bin/sh\ncp "$2" "{kept}/$$"\nexec "{TENON.resolve()}" "$@"\n')
        script.chmod(0o755)
        command = [
            sys.executable,
            "-m",
            "pytest",
            *map(str, ROOT.glob(f"tests/python/*/{pattern}")),
        ]
        environment = os.environ | {"TENON": str(script)}
        subprocess.run(command, env=environment, capture_output=True, check=False)
        yield from (path.read_bytes() for path in kept.iterdir())


def example_arrays() -> Iterator[np.ndarray]:
    for dtype in ("<f4", ">f8", "<f2", "<i8", ">i2", "u1", "?", "<c8", "<U3", "S2"):
        for shape in ((), (0, 2), (2, 3), (2, 1, 3)):
            yield np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def npy_files() -> Iterator[bytes]:
    for array in example_arrays():
        for version, ordered in (((1, 0), array), ((2, 0), array.T), ((3, 0), array)):
            file = io.BytesIO()
            np.lib.format.write_array(file, ordered, version)
            yield file.getvalue()


def encoded_arrays() -> Iterator[bytes]:
    for array in example_arrays():
        if array.dtype.isnative and array.dtype.kind not in "cS":
            tensor = numpy_helper.from_array(array)
            sequence = numpy_helper.from_list([array, array])
            yield bytes([128]) + tensor.SerializeToString()
            yield bytes([128 + 32]) + sequence.SerializeToString()
            yield bytes([tensor.data_type]) + json.dumps({"x": array.tolist(), "y": 1}).encode()
            yield bytes([tensor.data_type + 32]) + json.dumps([array.tolist()]).encode()


def seeds(harness: str, folder: Path) -> Iterator[bytes]:
    if harness == "onnx":
        yield from models()
        yield from graphs_of_the_tests("test_*fus*.py")
    elif harness == "graph_ir":
        yield from graphs_of_the_tests("test_mlx_*.py")
    elif harness == "package":
        yield from packages(folder)
    elif harness == "target":
        yield from (path.read_bytes() for path in (ROOT / "targets").glob("*.yaml"))
    elif harness == "npy":
        yield from npy_files()
    elif harness == "arrays":
        yield from encoded_arrays()


def main() -> None:
    harness, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(dict.fromkeys(seeds(harness, folder))):
        if len(seed) <= LARGEST or harness == "target":
            (folder / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    main()

"""A vendor's tool behind its adapter."""

import hashlib
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .notation import Tensors
from .reference import difference, run_reference

HERE = Path(__file__).parent
BUILT_IN = {path.stem: path for path in sorted(HERE.glob("adapters/[a-z]*.py"))}


class BrokenAdapter(RuntimeError):
    """The adapter itself failed, which says nothing about any model."""


class Tool:
    """With a `cache` folder, each model is asked about once for each version of the tool."""

    def __init__(
        self, adapter: str, target: str, python: str, seconds: int, cache: Path | None
    ) -> None:
        path = BUILT_IN.get(adapter, Path(adapter))
        if not path.is_file():
            raise BrokenAdapter(f"{adapter} is no file, and not one of {', '.join(BUILT_IN)}")
        command = [python, str(HERE / "worker.py"), str(path), target, str(seconds)]
        self._worker = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        about = self._reply()
        self.name = f"{about['tool']} {about['version']}"
        self._tolerance = float(about["tolerance"])
        self._cache = cache
        self._identity = f"{self.name} {target.partition(':')[2]}".encode() + path.read_bytes()
        if cache:
            cache.mkdir(parents=True, exist_ok=True)

    def close(self) -> None:
        self._worker.communicate()

    def _reply(self) -> Any:
        assert self._worker.stdout
        if line := self._worker.stdout.readline():
            return json.loads(line)
        self.close()
        raise BrokenAdapter(
            "the adapter stopped; if its tool is installed elsewhere, give --python"
        )

    def objection(self, model: bytes, inputs: Tensors) -> str:
        """Why the tool does not take the model whole, or gets it wrong. Empty if all is well."""
        if not self._cache:
            return self._ask(model, inputs)
        data = b"".join(array.tobytes() for array in inputs.values())
        entry = self._cache / hashlib.sha256(self._identity + model + data).hexdigest()
        if not entry.exists():
            entry.write_text(json.dumps(self._ask(model, inputs)))
        return json.loads(entry.read_text())

    def _ask(self, model: bytes, inputs: Tensors) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "model.onnx").write_bytes(model)
            np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
            print(json.dumps(scratch), file=self._worker.stdin)
            reason: str = self._reply()
            if reason or not (folder / "outputs.npz").exists():
                return reason.replace(f"{scratch}/", "")
            with np.load(folder / "outputs.npz") as outputs:
                got = list(outputs.values())
        return difference(got, run_reference(model, inputs), self._tolerance)

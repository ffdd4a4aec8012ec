"""The commands of the command line, as functions.

A model is a path, bytes or an onnx.ModelProto. Keyword options are the command's flags, with
underscores for dashes: `allow_approximate=True`, `dim={"batch": 1, "sequence": (1, 512)}`,
`shape={"image": (1, 3, 224, 224)}`.
"""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

from . import _abi, _native
from ._native import Model, Options, Path, encode, source

Samples = Sequence[Mapping[str, Any]]


class Report(Mapping[str, Any]):
    """What a tool has to say. It reads as the dictionary of the command's `--json`.

    It is true when the answer is yes. With `format="text"`, str() gives what the command prints.
    """

    def __init__(self, content: str, passed: bool) -> None:
        self.content = content
        self.passed = passed

    @functools.cached_property
    def _data(self) -> dict[str, Any]:
        data: dict[str, Any] = json.loads(self.content)
        return data

    def __getitem__(self, key: str) -> Any:
        return self._data[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.content


def _supply(
    options: Options, samples: Samples, labels: Sequence[int] | None = None, before: Samples = ()
) -> None:
    from . import _arrays  # NumPy is slow to import, and most calls do not need it

    if any(
        isinstance(x, str | Mapping) or not hasattr(x, "__getitem__") for x in (samples, before)
    ):
        raise TypeError("samples are a sequence of {input name: array}, one for each run")
    if labels is not None and len(labels) != len(samples):
        raise ValueError(f"there are {len(labels)} labels for {len(samples)} samples")
    current: list[_arrays.Views] = []

    def give(model: int, index: int, inputs: Any, label: Any) -> None:
        current[:] = [_arrays.Views()]
        place = index - len(before)
        sample = before[index] if place < 0 else samples[place]
        for i, array in enumerate(current[0].feed(sample, _arrays.input_ports(model))):
            inputs[i] = array
        if labels is not None and label and place >= 0:
            label[0] = int(labels[place])

    callback = options.callback(_abi.SAMPLE_FN, give)
    _abi.library().tn_options_set_samples(options, len(before) + len(samples), callback, None)


def _options(settings: Mapping[str, object], samples: Samples | None = None) -> Options:
    options = Options({"format": "json", **settings})
    if samples is not None:
        _supply(options, samples)
    return options


def _calibrating(settings: Mapping[str, object], samples: Samples | None) -> Options:
    return _options({**settings, "calibrate": True if samples is not None else None}, samples)


def _report(result: tuple[bytes, bool]) -> Report:
    return Report(result[0].decode(errors="replace"), result[1])


def check(model: Model | list[Model], target: Path | None = None, **options: Any) -> Report:
    """Says what becomes of each node on the target. A model that does not fit raises nothing."""
    models = model if isinstance(model, list | tuple) else [model]
    sources = (_abi.Source * len(models))(*map(source, models))
    settings = _options({"target": target, **options})
    return _report(_native.run_tool("check", sources, len(models), options=settings))


@overload
def convert(model: Model, output: None = None, **options: Any) -> bytes: ...
@overload
def convert(model: Model, output: Path, **options: Any) -> Report: ...
def convert(model: Model, output: Path | None = None, **options: Any) -> Report | bytes:
    """Writes ONNX, fitted to `target` or `opset`; with no `output`, returns its bytes.

    `calibrate` and `verify` each take samples.
    """
    calibration, verification = options.pop("calibrate", None), options.pop("verify", None)
    if verification is not None and verification is not False:
        options["verify"] = True
    if calibration is None and "verify" in options:
        settings = _options(options, verification)
    else:
        settings = _calibrating(options, calibration)
    path = None if output is None else encode(output)
    result = _native.run_tool("convert", source(model), path, options=settings)
    return result[0] if output is None else _report(result)


def split(
    model: Model, output: Path, target: Path, *, calibrate: Samples | None = None, **options: Any
) -> Report:
    """Writes the preamble, core, postamble and manifest into the folder `output`."""
    settings = _calibrating({"target": target, **options}, calibrate)
    return _report(_native.run_tool("split", source(model), encode(output), options=settings))


def package(
    model: Model, output: Path, *, calibrate: Samples | None = None, **options: Any
) -> Report:
    """Compiles and seals. UnsupportedError lists every operator that cannot run."""
    settings = _calibrating(options, calibrate)
    return _report(_native.run_tool("package", source(model), encode(output), options=settings))


def verify(package: Model, key: Path | None = None, **options: Any) -> Report:
    """Raises CorruptError if the seal does not match, or UntrustedError if the signature fails."""
    settings = _options({"key": key, **options})
    return _report(_native.run_tool("verify", source(package), options=settings))


def inspect(model: Model, **options: Any) -> Report:
    """Inputs, outputs, operators, parameters, compute and memory."""
    return _report(_native.run_tool("inspect", source(model), options=_options(options)))


def compare(
    model: Model,
    other: Model | None = None,
    *,
    samples: Samples,
    labels: Sequence[int] | None = None,
    calibrate: Samples | None = None,
    **options: Any,
) -> Report:
    """Shows where two models part ways or, given one, its float and int8 pipes.

    Without `calibrate`, half of the samples calibrate the int8 pipe and the others are compared.
    """
    if calibrate is not None and other is not None:
        raise ValueError("calibrate is for comparing the two pipes of one model")
    if calibrate is not None:
        options["calibration_samples"] = len(calibrate)
    settings = _options(options)
    _supply(settings, samples, labels, () if calibrate is None else calibrate)
    second = None if other is None else source(other)
    return _report(_native.run_tool("compare", source(model), second, options=settings))


def keygen(private_path: Path, public_path: Path) -> None:
    """Writes a new Ed25519 key pair as PEM, and overwrites neither file."""
    _native.call(_abi.library().tn_keygen, encode(private_path), encode(public_path))

"""The steps from a function to a checked trace in files, which the library then converts."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import TenonError, UnsupportedError
from ._binary import Interface, TraceFiles
from ._call import Call
from ._decoder import EXAMPLE_TOKENS, Decoder
from ._dynamic import Axes, merge_traces, name_axes
from ._trace import Trace, settle, snapshot_of, trace
from ._verify import open_model, require_match, steady_trace

Prepared = tuple[Path, dict[str, Any]]  # the model, and the options that complete it


class Request(NamedTuple):
    shapeless: bool = False
    axes: Axes | None = None
    input_names: Sequence[str] | None = None
    output_names: Sequence[str] | None = None
    verify: bool = True


@contextmanager
def _workplace(call: Call, folder: str | None) -> Iterator[TraceFiles]:
    """The function's state is left as it was, and messages name no temporary file."""
    settle(call)
    before = snapshot_of(call)
    with tempfile.TemporaryDirectory(prefix=".tenon-", dir=folder) as name:
        files = TraceFiles(Path(name))
        try:
            yield files
        except TenonError as error:
            error.args = (str(error).replace(f"{files.first}: ", ""),)
            raise
        finally:
            before.restore()


def _write(call: Call, given: Trace, ports: Interface, files: TraceFiles, verify: bool) -> Prepared:
    if ports.axes:
        return files.first, merge_traces(call, given, ports, files, verify)
    options = files.write(given, interface=ports)
    if verify:
        require_match(call, given, open_model(files.first, options))
    return files.first, options


@contextmanager
def unchecked(call: Call, shapeless: bool) -> Iterator[Path]:
    with _workplace(call, None) as files:
        files.write(trace(call, call.example, shapeless))
        yield files.first


@contextmanager
def function(call: Call, request: Request, folder: str | None) -> Iterator[Prepared]:
    with _workplace(call, folder) as files:
        given = steady_trace(call, request.shapeless, request.verify)
        names = request.input_names or given.input_names
        axes = name_axes(request.axes or {}, call, names)
        ports = Interface(request.input_names or (), request.output_names or (), axes)
        yield _write(call, given, ports, files, request.verify)


@contextmanager
def decoder(model: Any, verify: bool, folder: str) -> Iterator[Prepared]:
    with _workplace(Call.of(model, (), {}), folder) as files:
        made = Decoder(model)

        def prepare(length: int) -> tuple[Trace, Prepared]:
            call = made.call(length)
            given = steady_trace(call, False, verify)
            return given, _write(call, given, made.interface(length > 1), files, False)

        try:
            given, prepared = prepare(EXAMPLE_TOKENS)
        except UnsupportedError:  # it may loop over the tokens in Python
            given, prepared = prepare(1)
        if verify:
            made.require_match(open_model(*prepared), given)
        yield prepared

"""Holds a trace, and the model made of it, against the live function."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np
from numpy.typing import NDArray

from ..errors import TenonWarning, UnsupportedError
from ..session import InferenceSession
from ._call import Arrays, Call
from ._trace import Trace, identity, raw, snapshot_of, to_numpy, trace

Values = Sequence[NDArray[Any]]

# As shares of an output's largest value. The arithmetic is the same, in another order; and MLX
# rounds 16-bit floats after each step, where the model may not.
TOLERANCES = {"float64": 1e-3, "float32": 1e-3, "float16": 3e-2, "bfloat16": 1e-1}
EPSILONS = {"float64": 2**-23, "float32": 2**-23, "float16": 2**-10, "bfloat16": 2**-7}
TRIES = 3


def varied(arrays: Arrays, seed: int, spread: float = 0.25) -> Arrays:
    """Other floats near the given ones. Integers may be indices, so they stay."""
    generator = np.random.default_rng(seed)

    def vary(array: mx.array) -> mx.array:
        if not mx.issubdtype(array.dtype, mx.floating):
            return array
        values = to_numpy(array).astype(np.float64)
        noise = generator.uniform(-spread, spread, values.shape)
        return mx.array(values * (1 - abs(noise)) if values.any() else noise, array.dtype)

    return {key: vary(array) for key, array in arrays.items()}


def live(call: Call, arrays: Arrays) -> Values:
    return [to_numpy(output) for output in call.evaluate(arrays)]


def _are_alike(a: Trace, b: Trace) -> bool:
    if a.graph(wraps=False)["nodes"] != b.graph(wraps=False)["nodes"]:
        return False
    pairs = ((raw(x), raw(y)) for (_, x), (_, y) in zip(a.constants, b.constants, strict=True))
    return all(identity(x) == identity(y) or np.array_equal(x, y) for x, y in pairs)


def steady_trace(call: Call, shapeless: bool, is_run: bool) -> Trace:
    """A trace that a later call would repeat. The first call may set up what later ones keep."""
    step = call.evaluate if is_run else call
    step(call.example)
    first, before = trace(call, call.example, shapeless), snapshot_of(call)
    step(varied(call.example, 1))
    if _are_alike(first, trace(call, call.example, shapeless)):
        return first
    changed = before.first_change()
    if "RandomBits" in first.operators and not (changed and "_training" not in changed):
        raise UnsupportedError(
            "the function draws random numbers without a key, and the model would repeat them. "
            "If that is a Dropout, call eval(); otherwise pass the key as an argument"
        )
    raise UnsupportedError(
        f"the function keeps state{f' in {changed}' if changed else ''} from one call to the next, "
        "and the model would forget it. Pass that as an argument and return it; for a language "
        "model's cache, use export_decoder"
    )


def open_model(path: Path, options: dict[str, Any]) -> InferenceSession:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TenonWarning)  # the export itself gives them
        return InferenceSession(path, **options)


def run(session: InferenceSession, arrays: Arrays) -> Values:
    ports = zip(session.get_inputs(), arrays.values(), strict=True)
    return session.run(None, {port.name: to_numpy(array) for port, array in ports})


def _strays(got: NDArray[Any], want: NDArray[Any], tolerance: float, slack: float) -> NDArray[Any]:
    if want.dtype.kind != "f":
        return np.asarray(got != want)
    bound = tolerance * float(np.abs(want[np.isfinite(want)]).max(initial=0)) + slack
    with np.errstate(all="ignore"):
        return np.asarray(~np.isclose(got, want, rtol=0, atol=bound, equal_nan=True))


def differences(
    names: Sequence[str], got: Values, want: Values, tolerance: float, slacks: Sequence[float] = ()
) -> Iterator[str]:
    for index, (name, ours, theirs) in enumerate(zip(names, got, want, strict=True)):
        if ours.shape != theirs.shape:
            yield f"'{name}' has the shape {ours.shape}, and in MLX {theirs.shape}"
            continue
        if theirs.dtype == np.float16:
            tolerance = max(tolerance, 2 * EPSILONS["float16"])
        strays = _strays(ours, theirs, tolerance, slacks[index] if slacks else 0)
        if strays.any():
            at = tuple(map(int, np.unravel_index(strays.argmax(), strays.shape)))
            yield f"'{name}' is {ours[at]} at {list(at)}, and in MLX {theirs[at]}"


def _sensitivities(call: Call, arrays: Arrays, want: Values, epsilon: float) -> list[float]:
    """How far the function itself moves when its inputs move by a few roundings."""
    moved = zip(live(call, varied(arrays, 7, 4 * epsilon)), want, strict=True)
    with np.errstate(all="ignore"):
        gaps = (np.abs(a - b) if b.dtype.kind == "f" else np.zeros(1) for a, b in moved)
        return [4 * float(gap[np.isfinite(gap)].max(initial=0)) for gap in gaps]


def mismatch(call: Call, traced: Trace, session: InferenceSession, arrays: Arrays) -> str | None:
    """The first output that differs from MLX's by more than rounding can explain."""
    names = [port.name for port in session.get_outputs()]
    got, want = run(session, arrays), live(call, arrays)
    tolerance = TOLERANCES[traced.coarsest_float]
    first = next(differences(names, got, want, tolerance), None)
    if not first or any(a.shape != b.shape for a, b in zip(got, want, strict=True)):
        return first
    slacks = _sensitivities(call, arrays, want, EPSILONS[traced.coarsest_float])
    if traced.operators & {"Partition", "ArgPartition"}:  # MLX promises no order within a part
        got, want = ([np.sort(each, axis=None) for each in side] for side in (got, want))
    return first if any(differences(names, got, want, tolerance, slacks)) else None


def _shuffled(arrays: Arrays, seed: int) -> Arrays:
    generator = np.random.default_rng(seed)
    return {
        key: array if mx.issubdtype(array.dtype, mx.floating) else _drawn_from(array, generator)
        for key, array in varied(arrays, seed).items()
    }


def _drawn_from(array: mx.array, generator: np.random.Generator) -> mx.array:
    values = to_numpy(array)
    return mx.array(generator.choice(values.ravel(), values.shape)) if values.size else array


def lasting_mismatch(
    call: Call, traced: Trace, session: InferenceSession, arrays: Arrays
) -> str | None:
    """In 16 bits, a near tie may fall the other way, as a router's does; other data then agrees."""
    first = mismatch(call, traced, session, arrays)
    for seed in range(TRIES if first and traced.is_coarse else 0):
        if not mismatch(call, traced, session, _shuffled(arrays, seed)):
            return None
    return first


def require_match(call: Call, traced: Trace, session: InferenceSession) -> None:
    for label, arrays in (("the example", call.example), ("other values", varied(call.example, 2))):
        fault = lasting_mismatch(call, traced, session, arrays)
        if fault:
            raise UnsupportedError(f"the model would not give MLX's results: on {label}, {fault}")

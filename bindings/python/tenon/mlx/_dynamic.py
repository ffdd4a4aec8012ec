"""Dynamic axes: two traces make the model, and others check it."""

import functools
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np

from .. import tools
from ..errors import InvalidInputError, TenonError, TenonWarning, UnsupportedError
from ..session import InferenceSession
from ._trace import Key, Trace, to_numpy, trace

Axes = Mapping[Key, Mapping[int, str] | Sequence[int]]
Named = dict[Key, dict[int, str]]
Sizes = dict[str, int]

# The same arithmetic, in kernels that may add in another order; as shares of the largest value.
TOLERANCES = {"float16": 2e-2, "float32": 1e-3, "float64": 1e-6}

FAR = 1 << 15  # beyond the usual context windows
LONGEST_AXIS = (1 << 31) - 1  # in MLX


class Example(NamedTuple):
    sizes: Sizes
    arguments: Mapping[Key, Any]
    trace: Trace


def _name_axes(axes: Axes, arguments: Mapping[Key, Any], example: Trace) -> Named:
    by_tensor: dict[Key, Key] = dict(zip(example.input_names, example.keys, strict=True))
    named: Named = {}
    for given, listed in axes.items():
        key = given if given in example.keys else by_tensor.get(given)
        if key is None:
            raise ValueError(f"dynamic_axes names {given!r}, but the inputs are {example.keys}")
        rank = arguments[key].ndim
        for axis in listed:
            if not -rank <= axis < rank:
                raise ValueError(f"dynamic_axes has axis {axis} of {given!r}, of rank {rank}")
            usual = "batch" if axis % rank == 0 else f"axis_{axis % rank}"
            name = listed[axis] if isinstance(listed, Mapping) else usual
            named.setdefault(key, {})[axis % rank] = name
    return named


def _example_sizes(named: Named, arguments: Mapping[Key, Any]) -> Sizes:
    sizes: Sizes = {}
    for key, axes in named.items():
        for axis, name in axes.items():
            size = arguments[key].shape[axis]
            if size == 0 or sizes.setdefault(name, size) != size:
                raise ValueError(f"the axes called {name!r} need one size above 0 in the examples")
    return sizes


def _plans(example: Sizes) -> Iterator[list[Sizes]]:
    """Three sizes for each name: larger ones, then multiples, then smaller and smallest ones.

    MLX leaves out nodes where a size is 1, and sizes that move alike could be confused.
    """
    start = [(i, name, max(size, 2 + i)) for i, (name, size) in enumerate(example.items())]
    yield [{name: n + step * (3 + 4 * i) for i, name, n in start} for step in (0, 1, 2)]
    yield [{name: n * (1 + step * (1 + i)) for i, name, n in start} for step in (0, 1, 2)]
    for gap in (3, 1):
        yield [{name: n - step * (gap + i) for i, name, n in start} for step in (0, 1, 2)]
    yield [{name: 2 + i + step * (1 + i) for i, name, _ in start} for step in (0, 1, 2)]


def _resized(arguments: Mapping[Key, Any], named: Named, sizes: Sizes) -> dict[Key, Any]:
    """Values are drawn from the examples, so that indices stay in range."""
    generator = np.random.default_rng(0)
    result = dict(arguments)
    for key, axes in named.items():
        for axis, name in axes.items():
            picks = generator.integers(0, result[key].shape[axis], sizes[name])
            result[key] = mx.take(result[key], mx.array(picks), axis)
    return result


def _agree(got: Any, want: Any) -> bool:
    if got.shape != want.shape or want.dtype.name not in TOLERANCES:
        return np.array_equal(got, want)
    largest = float(np.abs(want[np.isfinite(want)]).max(initial=0))
    bound = TOLERANCES[want.dtype.name] * largest
    return np.allclose(got, want, rtol=0, atol=bound, equal_nan=True)


def _feeds(example: Example) -> dict[str, Any]:
    inputs = zip(example.trace.input_names, example.trace.keys, strict=True)
    return {name: to_numpy(example.arguments[key]) for name, key in inputs}


def _check(merged: InferenceSession, example: Example) -> None:
    feeds = _feeds(example)
    want = InferenceSession(example.trace.binary()).run(None, feeds)
    refusal = (
        f"the model made from two traces does not match a third at {example.sizes}: the "
        "function uses a size in a way that two examples do not show, so keep that axis fixed"
    )
    try:
        got = merged.run(None, feeds)
    except InvalidInputError as error:
        raise UnsupportedError(f"{refusal} ({error})") from None
    if not all(map(_agree, got, want)):
        raise UnsupportedError(refusal)


def _attempt(fun: Callable[..., Any], given: Example, named: Named, sizes: Sizes) -> Example | None:
    arguments = _resized(given.arguments, named, sizes)
    try:
        return Example(sizes, arguments, trace(fun, arguments, given.trace.shapeless))
    except Exception:  # a function may reject a size in any way
        return None


def _far_sizes(near: Example, name: str, step: int) -> Iterator[Sizes]:
    """Ever less far, in whole steps, so that a size stays a multiple of whatever it must be."""
    size = near.sizes[name]
    reach = min(FAR, LONGEST_AXIS // near.trace.longest_axis * size // 2)
    while reach > step:
        yield near.sizes | {name: size + reach // step * step}
        reach = reach * 2 // 3


def _check_far(first: bytes, examples: Iterator[Example | None], file: Path) -> None:
    """`x[:, -512:]` leaves no mark on a short trace. A long one is merged, and never run."""
    for far in filter(None, examples):
        file.write_bytes(far.trace.binary())
        try:
            tools.inspect(first, second_trace=file)
        except UnsupportedError:
            raise UnsupportedError(
                f"the function does something else at {far.sizes} than at the example's sizes. "
                "If it keeps a window, as x[:, -512:] does, give an example longer than that; if "
                "it branches on a size, keep that axis fixed"
            ) from None
        except TenonError:  # too large to say
            continue
        return


def _smallest_sizes(sizes: Sizes, steps: Sizes) -> Sizes:
    return {name: (size - 2) % steps[name] + 2 for name, size in sizes.items()}


def _runs(session: InferenceSession, example: Example) -> bool:
    try:
        session.run(None, _feeds(example))
    except InvalidInputError:
        return False
    return True


def _merge(
    fun: Callable[..., Any], given: Example, named: Named, shapeless: bool, second: Path
) -> bytes:
    # Traces that did not merge are evidence too: the function may branch on a size.
    witnesses, failures = [given], []
    for plan in _plans(given.sizes):
        if any(size < 2 for sizes in plan for size in sizes.values()):
            continue
        try:
            for sizes in plan:
                arguments = _resized(given.arguments, named, sizes)
                witnesses.append(Example(sizes, arguments, trace(fun, arguments, shapeless)))
            first = witnesses[-3].trace.binary(named)
            second.write_bytes(witnesses[-2].trace.binary())
            merged = InferenceSession(first, second_trace=second)
        except (ValueError, AssertionError, UnsupportedError) as error:
            failures.append(error)
            continue
        for example in (*witnesses[:-3], witnesses[-1]):
            if example.sizes not in plan[:2]:
                _check(merged, example)
        attempt = functools.partial(_attempt, fun, given, named)
        steps = {name: abs(plan[1][name] - size) for name, size in plan[0].items()}
        smallest = attempt(_smallest_sizes(plan[0], steps))
        if smallest and _runs(merged, smallest):  # an error at run time misleads nobody
            _check(merged, smallest)
        for name, step in steps.items():
            far = map(attempt, _far_sizes(witnesses[-2], name, step))
            _check_far(first, far, second.with_name("far"))
        return first
    # What the function says of sizes that it does not take explains less than a failed merge.
    cause = next((x for x in failures if isinstance(x, UnsupportedError)), failures[0])
    reason = str(cause).replace(f"model: second trace {second}: ", "")
    raise UnsupportedError(f"these axes cannot be dynamic: {reason}")


@contextmanager
def two_traces(
    fun: Callable[..., Any], arguments: Mapping[Key, Any], shapeless: bool, axes: Axes
) -> Iterator[tuple[bytes, Path]]:
    """Gives a trace and the file of a second, once others have confirmed what they merge into."""
    given = trace(fun, arguments, shapeless)
    named = _name_axes(axes, arguments, given)
    example = Example(_example_sizes(named, arguments), arguments, given)
    with tempfile.TemporaryDirectory() as folder:
        second = Path(folder, "second")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TenonWarning)  # the export itself gives them
            first = _merge(fun, example, named, shapeless, second)
        yield first, second

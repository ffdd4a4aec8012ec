"""Dynamic axes: two traces make the model, and others find the sizes for which it holds."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np

from .. import tools
from ..errors import InvalidInputError, TenonError, TenonWarning, UnsupportedError
from ..session import InferenceSession
from ._binary import Bounds, Interface, TraceFiles
from ._call import Arrays, Call, Key
from ._survey import LONGEST, Regime, Sizes, Survey, sizes_to_try, survey
from ._trace import Trace, trace
from ._verify import (
    TOLERANCES,
    Values,
    differences,
    lasting_mismatch,
    open_model,
    require_match,
    run,
    varied,
)

Axes = Mapping[Key, Mapping[int, str] | Sequence[int]]
Named = dict[Key, dict[int, str]]

# In operations. A size that needs more is traced but not run, unless the example is as costly.
MOST_WORK = 4e10
LITTLE_WORK = 3e8
MOST_OTHER_BASES = 2


def name_axes(axes: Axes, call: Call, input_names: Sequence[str]) -> Named:
    by_tensor: dict[Key, Key] = dict(zip(input_names, call.example, strict=False))
    named: Named = {}
    for given, listed in axes.items():
        key = given if given in call.example else by_tensor.get(given)
        if key is None:
            raise ValueError(f"dynamic_axes names {given!r}, but the inputs are {[*call.example]}")
        rank = call.example[key].ndim
        for axis in listed:
            if not -rank <= axis < rank:
                raise ValueError(f"dynamic_axes has axis {axis} of {given!r}, of rank {rank}")
            usual = "batch" if axis % rank == 0 else f"axis_{axis % rank}"
            name = listed[axis] if isinstance(listed, Mapping) else usual
            named.setdefault(key, {})[axis % rank] = name
    return named


def _example_sizes(named: Mapping[Key, Mapping[int, str]], arrays: Arrays) -> Sizes:
    sizes: Sizes = {}
    for key, axes in named.items():
        for axis, name in axes.items():
            size = arrays[key].shape[axis]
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
    yield [
        {name: (n + 15 >> 4 << 4) * (1 + step * (1 + i)) for i, name, n in start}
        for step in (0, 1, 2)
    ]


class Merge(NamedTuple):
    first: Trace
    second: Trace
    plan: list[Sizes]


class Finding(NamedTuple):
    merge: Merge
    bounds: list[Bounds]
    faults: list[str]


class Explorer:
    def __init__(self, call: Call, given: Trace, interface: Interface, files: TraceFiles) -> None:
        self.call, self.given, self.interface, self.files = call, given, interface, files
        self.example = _example_sizes(interface.axes, call.example)
        self.ladder = sizes_to_try(lambda: call(call.example))
        self.most_work = max(MOST_WORK, 4 * given.work)

    def arrays_at(self, sizes: Sizes) -> Arrays:
        """Values are drawn from the examples, so that indices stay in range."""
        generator, result = np.random.default_rng(0), dict(self.call.example)
        for key, axes in self.interface.axes.items():
            for axis, name in axes.items():
                picks = generator.integers(0, result[key].shape[axis], sizes[name])
                result[key] = mx.take(result[key], mx.array(picks), axis)
        return varied(result, 3)

    def trace_at(self, sizes: Sizes) -> Trace:
        blanks = dict(self.call.example)
        for key, axes in self.interface.axes.items():
            shape = [sizes.get(axes.get(i, ""), n) for i, n in enumerate(blanks[key].shape)]
            blanks[key] = mx.zeros(shape, blanks[key].dtype)
        return trace(self.call, blanks, self.given.shapeless)

    def attempt(self, sizes: Sizes) -> Trace | None:
        try:
            return self.trace_at(sizes)
        except Exception:  # a function may reject a size in any way
            return None

    def _inspect(self, first: Trace, second: Trace) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TenonWarning)
            tools.inspect(self.files.first, **self.files.write(first, second, self.interface))

    def merge_near(self, sizes: Sizes) -> Merge:
        failures: list[Exception] = []
        for plan in _plans(sizes):
            if any(size < 2 for each in plan for size in each.values()):
                continue
            try:
                merge = Merge(self.trace_at(plan[0]), self.trace_at(plan[1]), plan)
            except Exception as error:  # a function may reject a size in any way
                failures.append(error)
                continue
            try:
                self._inspect(merge.first, merge.second)
            except UnsupportedError as error:
                failures.insert(
                    0 if all(type(x) is not UnsupportedError for x in failures) else len(failures),
                    error,
                )
                continue
            return merge
        # What the function says of sizes that it does not take explains less than a failed merge.
        reason = str(failures[0]).rpartition(f"{self.files.second}: ")[2]
        raise UnsupportedError(f"these axes cannot be dynamic: {reason}")

    # ---- Judging a merge ----

    def _last_consistent(self, merge: Merge, name: str, own: Regime) -> int:
        """A bound of a slice, as in x[:, 1:5000], shows only in the arguments of a longer trace."""
        longer = sorted((size for size in own.sizes if size > merge.plan[1][name]), reverse=True)
        is_cut = False
        for size in longer:
            far = self.attempt(merge.plan[1] | {name: size})
            try:
                if far:
                    self._inspect(merge.first, far)
                    return size if is_cut else LONGEST
            except UnsupportedError:
                is_cut = True
            except TenonError:  # too large to say
                continue
        return merge.plan[1][name] if is_cut else LONGEST

    def _sizes_to_run(self, regime: Regime, is_own: bool) -> list[int]:
        """Its first size, and a few later ones if they are cheap."""
        costs = sorted(zip(regime.sizes, regime.works, strict=True))
        first = [size for size, work in costs[:1] if work <= self.most_work]
        cheap = [
            size for size, work in costs if work <= LITTLE_WORK and size <= 8 * costs[0][0] + 8
        ]
        return sorted({*first, *(cheap[:8] if is_own else cheap[:2]), *cheap[-1:]})

    def _reference(self, sizes: Sizes) -> Values | None:
        """MLX's rounding of 16-bit floats could hide a difference, so its trace is run instead."""
        fixed = self.attempt(sizes) if self.given.is_coarse else None
        if not fixed:
            return None
        return run(open_model(self.files.first, self.files.write(fixed)), self.arrays_at(sizes))

    def _fault_at(self, session: InferenceSession, sizes: Sizes, want: Values | None) -> str | None:
        arrays, names = self.arrays_at(sizes), [port.name for port in session.get_outputs()]
        try:
            if want is None:
                return lasting_mismatch(self.call, self.given, session, arrays)
            tolerance = TOLERANCES["float32"] * (
                10 if self.given.coarsest_float == "float16" else 1
            )
            return next(differences(names, run(session, arrays), want, tolerance), None)
        except InvalidInputError as error:
            return f"the model fails: {error}"

    def judge(self, merge: Merge, is_run: bool) -> tuple[Finding, list[Sizes]]:
        """Also gives sizes at which a merge might hold more widely."""
        base = merge.plan[0]
        surveys = {
            name: survey(lambda n, name=name: self.attempt(base | {name: n}), size, self.ladder)  # type: ignore[misc]
            for name, size in base.items()
        }
        checks = [
            (name, size, regime is each.regimes[0])
            for name, each in surveys.items()
            for regime in each.regimes
            for size in self._sizes_to_run(regime, regime is each.regimes[0])
        ]
        firsts = {(name, min(x.sizes)) for name, each in surveys.items() for x in each.regimes[1:]}
        wants = {
            (name, size): self._reference(base | {name: size})
            for name, size in firsts
            if (name, size, False) in checks
        }
        session = open_model(self.files.first, self.files.write(*merge[:2], self.interface))
        faults = {
            (name, size): self._fault_at(session, base | {name: size}, wants.get((name, size)))
            for name, size, _ in checks
        }
        together = [merge.plan[2], dict.fromkeys(base, 1)] if len(base) > 1 else [merge.plan[2]]
        for sizes in together:
            fixed = self.attempt(sizes)
            is_judged = not any(faults.get(each) for each in sizes.items())
            if fixed and is_judged and fixed.work <= self.most_work:
                fault = self._fault_at(session, sizes, None)
                faults |= dict.fromkeys(sizes.items(), fault) if fault else {}
        finding = self._bound(merge, surveys, faults)
        if is_run and self.holds_at(finding, self.example):
            require_match(self.call, self.given, session)
        starts = [
            base | {name: min(x.sizes)}
            for name, each in surveys.items()
            for x in each.regimes[:0:-1]
            if len(x.sizes) > 1
        ]
        return finding, starts

    def _bound(
        self, merge: Merge, surveys: dict[str, Survey], faults: dict[tuple[str, int], str | None]
    ) -> Finding:
        finding = Finding(merge, [], [])
        for name, each in surveys.items():
            base, own = merge.plan[0][name], each.regimes[0]
            wrong = {
                size: fault for (axis, size), fault in faults.items() if axis == name and fault
            }
            if any(size in wrong for size in own.sizes if size >= base):
                size = min(size for size in own.sizes if size >= base and size in wrong)
                raise UnsupportedError(
                    f"the model made from two traces does not match MLX at {name} = {size}: "
                    f"{wrong[size]}. The function uses a size in a way that examples do not show, "
                    "so keep that axis fixed"
                )
            for regime in each.regimes[1:]:
                tried = [faults[name, size] for size in regime.sizes if (name, size) in faults]
                fault = next(filter(None, tried), None) if tried else "it is too costly to compare"
                wrong |= dict.fromkeys(regime.sizes, fault) if fault else {}
            last = min(each.reach, self._last_consistent(merge, name, own))
            below = max((size for size in wrong if size < base), default=0)
            above = min((size for size in wrong if size > base), default=LONGEST + 1)
            held = [size for size in each.sizes() if below < size < above and size <= last]
            if wrong or last < LONGEST:
                is_open = above > LONGEST and last >= LONGEST
                least = min(held) if below else 0
                finding.bounds.append(Bounds(name, least, 2**31 - 1 if is_open else max(held)))
                edge = above if above in wrong else below
                finding.faults.append(
                    f"at {name} = {edge} the function does something else, and {wrong[edge]}"
                    if edge
                    else f"beyond {name} = {last} the function does something else"
                )
        return finding

    @staticmethod
    def holds_at(finding: Finding, sizes: Sizes) -> bool:
        return all(each.least <= sizes[each.name] <= each.most for each in finding.bounds)


def merge_traces(
    call: Call, given: Trace, interface: Interface, files: TraceFiles, is_run: bool
) -> dict[str, Any]:
    """Leaves the model in `files`, and gives its options."""
    explorer = Explorer(call, given, interface, files)
    best, starts = explorer.judge(explorer.merge_near(explorer.example), is_run)
    for start in starts[:MOST_OTHER_BASES] if best.bounds else []:
        with contextlib.suppress(UnsupportedError):
            other, _ = explorer.judge(explorer.merge_near(start), is_run)
            if not other.bounds:
                best = other
                break
    if not explorer.holds_at(best, explorer.example):
        raise UnsupportedError(f"these axes cannot be dynamic: {best.faults[0]}")
    for bounds, fault in zip(best.bounds, best.faults, strict=True):
        message = (
            f"the model refuses {bounds.name} outside {bounds.least} to {bounds.most}: {fault}"
        )
        warnings.warn(message, TenonWarning, stacklevel=5)
    return files.write(*best.merge[:2], dataclasses.replace(interface, bounds=best.bounds))

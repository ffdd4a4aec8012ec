"""Traces a function at many sizes, without computing, to find where it does something else."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import mlx.core as mx

from ._trace import Trace, identity, raw

Sizes = dict[str, int]

LONGEST = (1 << 20) + 1
LADDER = {*range(1, 18), *(1 << k for k in range(11)), *((1 << k) + 1 for k in range(21))}
MOST_FROM_CODE = 48
MOST_GROWTH = 3  # in nodes; beyond it the function loops over the axis
# MLX leaves these out where they would change nothing, which chance can bring about.
IDLE = {"Broadcast", "Reshape", "Flatten", "Unflatten", "Squeeze", "ExpandDims"}


def sizes_to_try(work: Callable[[], object]) -> list[int]:
    """A ladder, and the sizes around each whole number in the code that `work` runs."""
    numbers: set[int] = set()

    def note(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and not frame.f_globals.get("__name__", "").startswith("tenon."):
            numbers.update(abs(x) for x in frame.f_code.co_consts if type(x) is int)

    earlier = sys.getprofile()
    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(earlier)
    found = sorted(x for x in numbers if 16 < x < LONGEST)[:MOST_FROM_CODE]
    return sorted(LADDER | {x + step for x in found for step in (0, 1)})


def _outline(trace: Trace) -> tuple[list[Any], list[Any]]:
    """The steps without their sizes, and the constants that they read."""
    constants, steps, operands = dict(trace.constants), [], []
    for node in trace.primitives:
        if node["name"] not in IDLE:
            settings = [x for x in node["arguments"] if isinstance(x, bool | float | str)]
            steps.append((node["name"], [] if node["name"] == "Arange" else settings))
        operands += [constants[name] for name, _, _ in node["inputs"] if name in constants]
    return steps, [_summary(array) for array in operands]


def _summary(array: mx.array) -> Any:
    is_number = array.size == 1 and array.dtype != mx.complex64
    return array.item() if is_number else identity(raw(array))


@dataclass
class Regime:
    """The sizes of one axis at which the function does the same."""

    outline: tuple[list[Any], list[Any]]
    sizes: list[int]
    works: list[float] = field(default_factory=list)

    def admits(self, outline: tuple[list[Any], list[Any]], size: int) -> bool:
        """A number may grow or shrink with the size, as a mean's divisor does."""
        if outline[0] != self.outline[0] or len(outline[1]) != len(self.outline[1]):
            return False
        ratio = size / self.sizes[0]
        return all(
            a == b
            or (a != a and b != b)
            or (
                isinstance(a, int | float)
                and isinstance(b, int | float)
                and (
                    math.isclose(a, b * ratio, rel_tol=1e-2)
                    or math.isclose(a * ratio, b, rel_tol=1e-2)
                )
            )
            for a, b in zip(outline[1], self.outline[1], strict=True)
        )


@dataclass
class Survey:
    regimes: list[Regime]  # the first is that of the base size
    reach: int  # nothing is known of larger sizes

    def regime_of(self, size: int) -> Regime | None:
        return next((each for each in self.regimes if size in each.sizes), None)

    def sizes(self) -> Iterator[int]:
        return iter(sorted(size for each in self.regimes for size in each.sizes))


def survey(trace_at: Callable[[int], Trace | None], base: int, sizes: list[int]) -> Survey:
    """`trace_at` gives None for a size that the function does not take."""
    regimes: list[Regime] = []
    reach, most_nodes = LONGEST, math.inf
    for size in [base, *(each for each in sizes if each != base)]:
        trace = trace_at(size)
        if not trace:
            continue
        most_nodes = (
            min(most_nodes, MOST_GROWTH * len(trace.primitives) + 100)
            if size == base
            else most_nodes
        )
        if len(trace.primitives) > most_nodes:
            reach = max(max(each.sizes) for each in regimes)
            break
        outline = _outline(trace)
        regime = next((each for each in regimes if each.admits(outline, size)), None)
        if regime:
            regime.sizes.append(size)
        else:
            regimes.append(regime := Regime(outline, [size]))
        regime.works.append(trace.work)
    return Survey(regimes, reach)

"""Seeded probes: valid models of one node or a few, which ONNX Runtime can run."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np

from .. import InvalidModelError, inspect
from .families import DOMAINS, FAMILIES, Draw, Text
from .notation import BadProbe, build
from .reference import run_reference

OPERATORS = sorted({op for *_, ops in FAMILIES for op in ops.split()})
MOST_ELEMENTS = 200_000
MOST_MISSES = 2000
CHAINED = 0.2  # the share of probes that get a further node
OTHER_TYPES = ("float16", "int32", "int64", "uint8", "float64")
# A rounding error before one of these can change its result by a whole step.
STEPPED = set(
    "And ArgMax ArgMin Cast Ceil Equal Floor Greater GreaterOrEqual Hardmax Less LessOrEqual Mod "
    "Not Or Round Shrink Sign Tan ThresholdedRelu TopK Where Xor".split()
)


def _add_node(d: Draw, ops: Collection[str], is_first: bool) -> None:
    choices = [
        (family, op, family[2] / len(family[3].split()))
        for family in FAMILIES
        for op in family[3].split()
        if op in ops and (is_first or op not in STEPPED)
    ]
    (make, shape, _, _), d.op, _ = d.choices(choices, [share for *_, share in choices])[0]
    if is_first:
        d.shape = shape(d)
        bounds = zip(("low", "high"), DOMAINS.get(d.op, ()), strict=False)
        d.x = d.tensor("x", *d.shape, **dict(bounds))
    d.x = Text(make(d))


def _draw_one(d: Draw, ops: Collection[str], opsets: Sequence[int]) -> str:
    d.opset = d.choice(opsets)
    d.dtype = d.choice(OTHER_TYPES) if d.random() < 0.05 else "float32"
    _add_node(d, ops, is_first=True)
    while d.dtype == "float32" and d.op not in STEPPED and d.random() < CHAINED:
        (d.shape,) = build(f"{d.opset}: {d.x}").output_shapes
        _add_node(d, ops, is_first=False)
    probe = f"{d.opset}: {d.x}"
    model = build(probe)
    results = run_reference(model.proto.SerializeToString(), model.inputs)
    for result, shape in zip(results, model.output_shapes, strict=True):
        if list(result.shape) != shape or not 0 < result.size <= MOST_ELEMENTS:
            raise BadProbe("the specification and ONNX Runtime differ, or it is empty or large")
        if not np.isfinite(result).all():
            raise BadProbe("its result is not finite")
    inspect(model.proto.SerializeToString())  # ONNX Runtime lets a window exceed its input
    return probe


def draw(seed: int, count: int, ops: Collection[str], opsets: Sequence[int]) -> list[str]:
    """A larger count gives the same probes first."""
    if unknown := sorted(set(ops) - set(OPERATORS)):
        raise BadProbe(f"no probes are drawn for {unknown[0]}; write one and give it with --probe")
    d, misses = Draw(seed), 0
    probes: dict[str, None] = {}
    while len(probes) < count:
        before = len(probes)
        with suppress(
            ValueError, IndexError, InvalidModelError
        ):  # the node does not suit its input
            probes[_draw_one(d, ops, opsets)] = None
        misses = 0 if len(probes) > before else misses + 1
        if misses > MOST_MISSES:
            raise BadProbe("these operators give no valid model at these opsets")
    return list(probes)

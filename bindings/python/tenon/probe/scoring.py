"""Holding tenon's verdicts against a tool's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .. import TenonError, check, convert
from .notation import Tensors
from .reference import difference, run_reference
from .tool import Tool

BATCH = 200  # models in one check, which reads the target once


@dataclass
class Case:
    name: str
    model: bytes
    inputs: Tensors
    objection: str = ""


@dataclass
class Score:
    """Each list holds a line for each case of its kind."""

    count: int = 0
    whole: int = 0
    whole_converted: int | None = None
    false_promises: list[str] = field(default_factory=list)
    too_strict: list[str] = field(default_factory=list)
    false_conversions: list[str] = field(default_factory=list)
    unfitted: list[str] = field(default_factory=list)

    @property
    def agreed(self) -> int:
        return self.count - len(self.false_promises) - len(self.too_strict)


def _doubts(models: Sequence[bytes], target: str) -> Iterator[str]:
    """For each model, why tenon does not promise that it is taken as written, or nothing."""
    for start in range(0, len(models), BATCH):
        report = check(list(models[start : start + BATCH]), target, as_written=True, strict=True)
        for each in report.get("models", [report]):
            causes = [problem["cause"] for problem in each["model_problems"] + each["problems"]]
            yield "" if each["passed"] else next(iter(causes), "it does not fit")


def score(cases: Sequence[Case], target: str) -> Score:
    result = Score(len(cases), sum(not case.objection for case in cases))
    for case, doubt in zip(cases, _doubts([case.model for case in cases], target), strict=True):
        if case.objection and not doubt:
            result.false_promises.append(f"{case.name}\n    {case.objection}")
        elif doubt and not case.objection:
            result.too_strict.append(f"{case.name}\n    {doubt}")
    return result


def score_conversions(cases: Sequence[Case], target: str, tool: Tool, result: Score) -> None:
    result.whole_converted = 0
    for case in cases:
        try:
            fitted = convert(case.model, target=target)
        except TenonError as error:
            result.unfitted.append(f"{case.name}\n    {' '.join(str(error).split())}")
            continue
        want = run_reference(case.model, case.inputs)
        if changed := difference(run_reference(fitted, case.inputs), want, 1e-3):
            result.false_conversions.append(f"{case.name}\n    tenon changed it: {changed}")
        elif not (objection := tool.objection(fitted, case.inputs)):
            result.whole_converted += 1
        elif check(case.model, target, strict=True):
            result.false_conversions.append(f"{case.name}\n    {objection}")
        else:
            result.unfitted.append(f"{case.name}\n    {objection}")

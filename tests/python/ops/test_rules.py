"""Every rule keeps the result, on ordinary and on extreme inputs. The cases are in rule_cases/."""

import numpy as np
import pytest

from rule_cases import all_cases, driver, table_entries
from support import assert_close, run_ort, run_tenon, save

CASES = all_cases()


def expected(case, model, arrays, feeds):
    if not case.oracle:
        return run_ort(model, feeds)
    with np.errstate(all="ignore"):
        return {f"y{index}": output for index, output in enumerate(case.oracle(*arrays))}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.rule}-{case.op}")
def test_rule_keeps_the_result(case, tmp_path):
    model, rewritten = case.model(), tmp_path / "rewritten.onnx"
    driver("apply", case.rule, save(model, tmp_path / "model.onnx"), rewritten)
    has_extremes = any(getattr(item, "extreme", False) for item in case.inputs)
    for seed in range(2 if has_extremes else 1):
        arrays = case.draw(seed, extreme=seed > 0)
        feeds = {each.name: arrays[int(each.name[1:])] for each in model.graph.input}
        want = expected(case, model, arrays, feeds)
        assert_close(run_tenon(rewritten, feeds), want, case.rtol, case.atol)


def test_every_rule_has_a_case():
    rules = {rule for *_, rules in table_entries() for rule in rules}
    rules.update(driver("rewrites").split())
    assert sorted(rules - {case.rule for case in CASES}) == []

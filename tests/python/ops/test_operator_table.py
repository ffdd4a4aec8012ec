"""The operator table covers ONNX, and docs/operators.md shows it as it is.

To bring that page up to date, run these tests with TENON_WRITE_DOCS=1.
"""

import os
from collections import defaultdict

from onnx import defs

from rule_cases import all_cases, driver, table_entries
from support import ROOT, save

PAGE = ROOT / "docs/operators.md"
GENERATED = "<!-- The rest is written by tests/python/ops/test_operator_table.py. -->\n"


def test_every_version_from_opset_6_has_an_entry():
    first = {}
    for domain, name, since, _ in table_entries():
        if not domain:
            first.setdefault(name, since)
    names = {each.name for each in defs.get_all_schemas_with_history() if not each.domain}
    missing = {
        name
        for name in names
        for opset in range(6, defs.onnx_opset_version() + 1)
        if defs.has(name, opset) and first.get(name, opset + 1) > opset
    }
    assert missing == {"ImageDecoder"}


def what_rules_make(scratch):
    """A table of the operators that each rule makes in its test cases."""
    made, rules = defaultdict(set), {rule for *_, rules in table_entries() for rule in rules}
    for case in all_cases():
        if case.rule in rules:
            words = case.rule.removeprefix("tn_").replace("_", " ")
            model = save(case.model(), scratch / "model.onnx")
            made[words] |= set(driver("apply", case.rule, model, scratch / "out.onnx").split())
    rows = [
        f"| {rule} | {', '.join(sorted(ops)) or 'no node'} |\n"
        for rule, ops in sorted(made.items())
    ]
    return "| Rule | Makes |\n|---|---|\n" + "".join(rows)


def test_the_page_is_current(tmp_path):
    page = PAGE.read_text()
    current = (
        f"{page.partition(GENERATED)[0]}{GENERATED}\n## Operators\n\n{driver('table')}"
        f"\n## What each rule makes\n\n{what_rules_make(tmp_path)}"
    )
    if os.environ.get("TENON_WRITE_DOCS"):
        PAGE.write_text(page := current)
    assert page == current, "run this test with TENON_WRITE_DOCS=1"

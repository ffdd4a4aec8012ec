"""Each proved target agrees with what its tool said. `make test-vendors` asks the tools again."""

import pytest

from support import ROOT
from tenon.probe.__main__ import probe_case
from tenon.probe.record import Record
from tenon.probe.scoring import score

LEAST_AGREEMENT = 0.9
RECORDS = sorted(ROOT.glob("tests/vendors/verdicts/*.tsv"))


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: path.stem)
def test_a_target_agrees_with_its_tool(path):
    record = Record.read(path)
    result = score([probe_case(*each) for each in record.objections.items()], record.target)
    assert not result.false_promises, "\n".join(result.false_promises)
    assert result.agreed >= LEAST_AGREEMENT * result.count, "\n".join(result.too_strict)

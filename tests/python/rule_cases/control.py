"""Rules of the operators that have subgraphs."""

from rule_cases import Case, floats
from support import make_graph, node

ROW = ("float32", [2])
RUNNING_SUM = make_graph(
    [node("Add", "total row", "next"), node("Neg", "next", "seen")],
    {"total": ROW, "row": ROW},
    {"next": ROW, "seen": ROW},
)

CASES = [
    Case(
        "scan_over_batch",
        "Scan",
        8,
        [None, floats(3, 2, extreme=False), floats(3, 4, 2, extreme=False)],
        {"body": RUNNING_SUM, "num_scan_inputs": 1},
        outputs=2,
    ),
]

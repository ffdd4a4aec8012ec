"""What a tool said of each probe, kept so that a target can be held against it without the tool.

The file has a line `# TARGET<tab>TOOL VERSION`, then `PROBE<tab>whole` or `PROBE<tab>OBJECTION`.
"""

from dataclasses import dataclass
from pathlib import Path

WHOLE = "whole"


@dataclass
class Record:
    target: str
    tool: str
    objections: dict[str, str]  # by probe; empty where the tool took it

    @classmethod
    def read(cls, path: Path) -> "Record":
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        rows = [line.strip().split("\t") for line in lines if line.strip()]
        if not rows or not rows[0][0].startswith("# ") or any(len(row) != 2 for row in rows):
            raise ValueError(f"{path} is no record; write one with --record")
        (head, tool), *rest = rows
        return cls(head[2:], tool, {probe: "" if said == WHOLE else said for probe, said in rest})

    def write(self, path: Path) -> None:
        rows = [f"{probe}\t{said or WHOLE}\n" for probe, said in self.objections.items()]
        path.write_text(f"# {self.target}\t{self.tool}\n" + "".join(rows), encoding="utf-8")

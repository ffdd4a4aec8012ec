"""Run the named benchmarks, and put what each prints between its markers in docs/performance.md."""

import subprocess
import sys
from pathlib import Path

from report import replace_section

HERE = Path(__file__).resolve().parent


def main() -> None:
    for name in sys.argv[1:]:
        command = [sys.executable, str(HERE / f"{name}.py")]
        figures = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        print(figures)
        replace_section(HERE.parent / "docs", name, figures)


if __name__ == "__main__":
    main()

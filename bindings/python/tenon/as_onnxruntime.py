"""Runs a Python program with tenon in the place of ONNX Runtime.

Usage: python -m tenon.as_onnxruntime (PROGRAM.py | -m MODULE) [ARGUMENT...]
"""

import os
import runpy
import sys

from . import replace_onnxruntime


def main(arguments: list[str]) -> None:
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[is_module:]
    if not sys.argv or sys.argv[0].startswith("-"):
        print(__doc__, end="", file=sys.stderr)
        sys.exit(0 if sys.argv in (["-h"], ["--help"]) else 2)
    if not is_module and not os.path.exists(sys.argv[0]):
        print(f"tenon: there is no program {sys.argv[0]!r}", file=sys.stderr)
        sys.exit(2)
    replace_onnxruntime()
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])

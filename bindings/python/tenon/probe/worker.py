"""Asks a tool, in the tool's own Python: `python worker.py ADAPTER TARGET SECONDS`.

It needs NumPy and nothing of tenon. It prints a line of JSON about the tool, and then one for each
folder whose path it reads. Tools crash and hang, so each answer comes from a process of its own.
"""

import json
import os
import runpy
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

LONGEST_REASON = 160


def answer(ask: Callable[..., Any], target: str) -> None:
    """Works in the current folder, and leaves `answer` there if it lives to the end."""
    with open("log", "w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    reason = ""
    try:
        outputs = ask(Path("model.onnx").resolve(), dict(np.load("inputs.npz")), target)
        if outputs is not None:
            np.savez("outputs.npz", *outputs)
    except Exception as error:
        reason = " ".join(str(error).split())[-LONGEST_REASON:] or repr(error)
    Path("answer").write_text(reason)


def answer_apart(ask: Callable[..., Any], target: str, folder: Path, seconds: int) -> str:
    child = os.fork()
    if child == 0:
        try:
            os.setpgid(0, 0)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            signal.alarm(seconds)
            os.chdir(folder)
            answer(ask, target)
        finally:
            os._exit(0)
    _, status = os.waitpid(child, 0)
    with suppress(ProcessLookupError, PermissionError):  # the programs that it started
        os.killpg(child, signal.SIGKILL)
    if (folder / "answer").exists():
        return (folder / "answer").read_text()
    hung = os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGALRM
    return "it hung" if hung else "it crashed"


def main(path: str, target: str, seconds: str) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    sys.path[0] = os.getcwd()
    adapter = runpy.run_path(path)
    if missing := [name for name in ("TOOL", "VERSION", "ask") if name not in adapter]:
        sys.exit(f"{path} must define {' and '.join(missing)}")
    about = {"tool": adapter["TOOL"], "version": str(adapter["VERSION"])}
    print(json.dumps(about | {"tolerance": adapter.get("TOLERANCE", 1e-3)}), file=replies)
    for line in sys.stdin:
        reason = answer_apart(adapter["ask"], target, Path(json.loads(line)), int(seconds))
        print(json.dumps(reason), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Watching and disturbing the program while it writes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import TENON

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and /dev/full")


def is_writing(process, folder):
    try:
        links = [os.readlink(each) for each in Path(f"/proc/{process.pid}/fd").iterdir()]
    except OSError:
        return False
    return any(link.startswith(f"{folder}/") for link in links)


DISTURBER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int rename(const char *from, const char *to)
{
    static int count;
    int (*next)(const char *, const char *) = dlsym(RTLD_NEXT, "rename");
    fputs("<rename>", stderr);
    if (++count == atoi(getenv("AT_RENAME"))) {
        errno = EIO;
        if (atoi(getenv("SIGNAL")) == 0)
            return -1;
        kill(getpid(), atoi(getenv("SIGNAL")));
    }
    return next(from, to);
}

int fsync(int file)
{
    return fputs("<sync>", stderr) < 0;
}
"""


def build_disturber(folder):
    """A library to preload, which reports syncs and renames, and can fail or signal at one."""
    library = folder / "disturber.so"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library, "-ldl"]
    subprocess.run(command, input=DISTURBER, text=True, check=True)
    return library


def run_disturbed(library, command, folder, at_rename=0, number=0):
    settings = {"LD_PRELOAD": library, "AT_RENAME": at_rename, "SIGNAL": int(number)}
    settings["ASAN_OPTIONS"] = "exitcode=99:verify_asan_link_order=0"
    return subprocess.run(
        [TENON, *command.split()],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in settings.items()},
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        capture_output=True,
        text=True,
        check=False,
    )


def contents(folder, hidden=True):
    """{relative path: bytes} of all the files in it."""
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in paths
        if hidden or not path.name.startswith(".")
    }

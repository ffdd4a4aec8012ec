"""The `tenon` command of a Python installation, which hands over to the compiled program."""

import os
import signal
import subprocess
import sys

from . import _files


def main() -> None:
    program = _files.program_path()
    try:
        subprocess.run([program, "--version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        print(_files.explain(getattr(error, "stderr", str(error))), file=sys.stderr)
        sys.exit(2)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited
    os.execv(program, ["tenon", *sys.argv[1:]])


if __name__ == "__main__":
    main()

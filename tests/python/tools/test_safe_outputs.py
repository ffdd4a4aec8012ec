"""A full disk, a kill or Ctrl-C never damages an earlier output, or leaves a partial one."""

import resource
import signal
import subprocess
import time

import numpy as np
import pytest

from support import TENON, make_model, node, randn, save, tenon
from writing_support import is_writing, needs_linux

COMMANDS = {
    "package m -o out/a": ["a"],
    "package m -o out/a --compress": ["a"],
    "convert m -o out/a.onnx": ["a.onnx"],
    "convert m -o out/a.onnx --external-data": ["a.onnx", "a.onnx.data"],
    "split m --target metis -o out": [],
    "run m -o out/a.npz": ["a.npz"],
    "run m -o out/a.json": ["a.json"],
}


def prepare(folder, names, weight):
    nodes = [node("Add", "x w", "sum"), node("Relu", "sum", "y")]
    save(make_model(nodes, {"x": weight}, ["y"], {"w": weight}), folder / "m")
    (folder / "out").mkdir()
    for name in names:
        (folder / "out" / name).write_text("earlier")


def assert_untouched(folder, names):
    found = {path.name: path.read_bytes()[:20] for path in (folder / "out").iterdir()}
    assert found == dict.fromkeys(names, b"earlier")


@pytest.mark.parametrize("command", COMMANDS)
def test_running_out_of_room(command, tmp_path):
    prepare(tmp_path, COMMANDS[command], randn(1, 8, 64, 64))
    done = subprocess.run(
        [TENON, *command.split()],
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50000, 50000)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 2, done.stderr
    assert "out/" in done.stderr
    assert_untouched(tmp_path, COMMANDS[command])


@needs_linux
def test_a_full_disk_is_named(tmp_path):
    prepare(tmp_path, [], randn(3))
    assert "no space left" in tenon("package", tmp_path / "m", "-o", "/dev/full", ok=2).stderr


@needs_linux
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_signal_while_writing(stop, tmp_path):
    prepare(tmp_path, ["a"], np.random.default_rng(0).random(1 << 23, np.float32))
    command = [TENON, "package", "m", "-o", "out/a", "--compress"]
    # At the lowest priority it cannot finish between being seen and being signalled.
    with subprocess.Popen(
        ["nice", "-n", "19", *command],
        cwd=tmp_path,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not is_writing(process, tmp_path / "out"):
            time.sleep(0.001)
        process.send_signal(stop)
    assert process.returncode != 0
    assert_untouched(tmp_path, ["a"])


def test_an_output_keeps_its_mode_and_its_link(tmp_path):
    prepare(tmp_path, ["a"], randn(3))
    (tmp_path / "out/a").chmod(0o640)
    (tmp_path / "link").symlink_to("out/a")
    tenon("package", "m", "-o", "link", cwd=tmp_path)
    tenon("verify", tmp_path / "out/a")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "out/a").stat().st_mode & 0o777 == 0o640


def test_an_output_in_no_folder(tmp_path):
    prepare(tmp_path, [], randn(3))
    assert "folder does not exist" in tenon("package", "m", "-o", "no/a", cwd=tmp_path, ok=2).stderr

"""Help, mistakes on the command line, exit statuses and colour."""

import os
import pty
import re
import shutil
import subprocess

import pytest

from support import DIGITS, ROOT, TENON, tenon

MODEL = DIGITS / "model.onnx"
COMMANDS = (
    "check convert split package verify run serve bench compare inspect targets keygen".split()
)


def on_terminal(*args, env=None):
    """What a person would see, standard output and error together."""
    ours, theirs = pty.openpty()
    inherited = {k: v for k, v in os.environ.items() if k != "NO_COLOR"} | {"TERM": "xterm"}
    process = subprocess.Popen(
        [TENON, *map(str, args)], stdout=theirs, stderr=theirs, env=inherited | (env or {})
    )
    os.close(theirs)
    seen = b""
    with open(ours, "rb", buffering=0) as screen:
        try:
            while chunk := screen.read(65536):
                seen += chunk
        except OSError:  # how Linux says that the other side has closed
            pass
    return process.wait(), seen.decode()


def test_version():
    version = re.search(r'TN_VERSION "(.+)"', (ROOT / "include/tenon.h").read_text())[1]
    assert tenon("--version").stdout == f"tenon {version}\n"


def test_no_command_is_bad_usage():
    assert tenon(ok=2).stderr == tenon("--help").stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_fits_the_screen(command):
    text = tenon(command, "--help").stdout
    assert f"\n  {command} " in tenon("--help").stdout
    assert f"Examples:\n  tenon {command}" in text
    assert text == tenon("help", command).stdout
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_in_the_manual_and_the_man_page(command):
    manual = (ROOT / "docs/cli.md").read_text()
    man_page = tenon("help", "--man").stdout.replace("\\-", "-")
    for flag in re.findall(r"^  (?:-\w, )?(--[\w-]+)", tenon(command, "-h").stdout, re.MULTILINE):
        assert flag in manual
        assert flag in man_page


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["chek"], "did you mean 'check'"),
        (["run", MODEL, "--thraeds", "2"], "did you mean --threads"),
        (["run", MODEL, "-threads", "2"], "did you mean --threads"),
        (["run", MODEL, "--sign", "key.pem"], "it belongs to package"),
        (["run"], "run needs MODEL"),
        (["run", MODEL, MODEL], "unexpected argument"),
        (["run", MODEL, "--top"], "--top needs a value"),
        (["run", MODEL, "--top", "--no-optimize"], "--top needs a value"),
        (["run", MODEL, "--top", "many"], "must be a whole number"),
        (["run", MODEL, "--threads", "-1"], "must be a whole number"),
        (["run", MODEL, "--pipe", "int4"], "must be float|int8"),
        (["run", MODEL, "-o", "out.txt"], "must end in .npz"),
        (["check", MODEL, "--json=yes"], "takes no value"),
        (["check", MODEL, "--opset", "17", "--opset", "18"], "given twice"),
        (["package", MODEL], "needs --output"),
        (["package", MODEL, "-o", "m.tenon", "--keep-float", "x"], "need --calibrate"),
        (["split", MODEL, "-o", "parts"], "needs --target"),
        (["compare", MODEL], "needs real data"),
        (["inspect", "absent.onnx"], "absent.onnx"),
    ],
)
def test_mistakes_are_explained(tmp_path, args, message):
    done = tenon(*args, ok=2, cwd=tmp_path)
    assert message in done.stderr
    assert not done.stdout
    assert not list(tmp_path.iterdir())


def test_flags_go_anywhere_and_in_either_spelling(tmp_path):
    shutil.copy(MODEL, tmp_path / "-odd.onnx")
    usual = tenon("run", MODEL, "--top", "3", "-i", DIGITS / "seven.png").stdout
    odd = tenon("run", "--top=3", f"-i{DIGITS}/seven.png", "--", "-odd.onnx", cwd=tmp_path).stdout
    assert odd == usual


@pytest.mark.parametrize(("command", "flag"), [("package", "-o"), ("run", "--audit")])
def test_the_model_is_never_overwritten(tmp_path, command, flag):
    path = shutil.copy(MODEL, tmp_path)
    assert "would overwrite the model" in tenon(command, path, flag, path, ok=2).stderr
    assert (tmp_path / MODEL.name).read_bytes() == MODEL.read_bytes()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_failed_write_to_standard_output_is_a_failure():
    with open("/dev/full", "w") as full:
        done = subprocess.run([TENON, "--help"], stdout=full, stderr=subprocess.PIPE, check=False)
    assert done.returncode == 2
    assert b"standard output" in done.stderr


def test_colour_needs_a_terminal_and_honours_no_color():
    assert "\x1b[" in on_terminal("run", MODEL)[1]
    assert "\x1b" not in on_terminal("run", MODEL, env={"NO_COLOR": "1"})[1]
    piped = tenon("run", MODEL)
    assert "\x1b" not in piped.stdout + piped.stderr


def test_every_tool_works_on_a_terminal(tmp_path):
    package, metis = tmp_path / "m.tenon", ["--target", "metis", "--dim", "batch=1"]
    for args in [
        ["check", MODEL, *metis, "--html", tmp_path / "report.html"],
        ["convert", MODEL, "-o", tmp_path / "m.onnx", "--verify"],
        ["split", MODEL, *metis, "-o", tmp_path / "parts"],
        ["package", MODEL, "-o", package],
        ["verify", package],
        ["inspect", package],
        ["compare", MODEL, package],
        ["targets"],
    ]:
        status, seen = on_terminal(*args)
        assert status == 0, seen
    assert "\x1b" not in (tmp_path / "report.html").read_text()


def test_progress_shows_only_on_a_terminal(tmp_path):
    args = ["package", MODEL, "-o", tmp_path / "m.tenon", "--calibrate", DIGITS / "calibration.npz"]
    assert "200/200" in on_terminal(*args)[1]
    assert "200/200" not in tenon(*args).stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("pa", ["package"]), ("run m --th", ["--threads"]), ("run m --pipe ''", ["float", "int8"])],
)
def test_bash_completion(typed, offered):
    script = f"""{tenon("completion", "bash").stdout}
        COMP_WORDS=(tenon {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _tenon tenon "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"
        echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == offered


def test_keygen_names_the_public_key_after_the_private_one(tmp_path):
    tenon("keygen", "key.pem", cwd=tmp_path)
    assert "PUBLIC KEY" in (tmp_path / "key.pub.pem").read_text()
    tenon("keygen", "key.pem", cwd=tmp_path, ok=2)

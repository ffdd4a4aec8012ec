"""The commands and Python that the README and the guides show for the example model do work."""

import os
import re
import subprocess
import sys

import pytest

from support import ROOT, SANITIZER_OPTIONS, TENON

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FILE_NAME = re.compile(r"[\w./-]+\.(?:onnx|tenon|json|yaml|npz|npy|pem|png|jpg|txt)\b|\w+/(?= |$)")
WRITTEN = re.compile(r"(?:-o|--html|--audit|--trace|--dump|>|keygen)\s+\S+")


def blocks(page, languages):
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    text = "".join(blocks(page, "sh|console|bash")).replace("\\\n", "")
    return re.findall(r"^(?:\$ )?(?:\./)?(?:build/)?(tenon (?!\d).*)", text, re.M)


@pytest.fixture
def checkout(tmp_path):
    """A folder that looks like the top of a checkout."""
    for name in ("examples", "targets", "docs", "tests"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").mkdir()
    return tmp_path


def run(command, folder):
    search_paths = {
        "PATH": f"{TENON.parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "bindings/python"),
    }
    env = os.environ | SANITIZER_OPTIONS | search_paths
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("page", [x for x in PAGES if commands(x)], ids=lambda page: page.name)
def test_commands(page, checkout):
    """One that reads a file of the reader's own cannot run, so only its flags are checked."""
    for command in commands(page):
        line, _, comment = command.partition(" #")
        read = FILE_NAME.findall(WRITTEN.sub("", line))
        if all((checkout / name).exists() for name in read):
            expected = 1 if "exits 1" in comment else 0
        else:
            line, expected = re.split(r" [|>]", line)[0] + " --help", 0
            assert not [name for name in read if "examples/" in name and not (ROOT / name).exists()]
        done = run(["bash", "-o", "pipefail", "-c", line], checkout)
        assert done.returncode == expected, f"{command}\n{done.stderr}"


def test_the_python_guide(checkout):
    done = run([sys.executable, "-c", "".join(blocks(ROOT / "docs/python.md", "python"))], checkout)
    assert done.returncode == 0, done.stderr


def test_the_demo_tells_the_whole_story():
    story = "check check convert package verify run".split()
    done = run([ROOT / "scripts/demo"], ROOT)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"^\$ tenon (\w+)", done.stdout, re.M) == story
    assert re.search(r"label\n +7 .* seven\n", done.stdout)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    links = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []

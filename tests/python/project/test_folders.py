"""Each folder of src/ uses only those that docs/architecture.md lists above it."""

import re

from support import ROOT

ORDER = re.findall(r"^\| `src/(\w+)/`", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)


def included_folders(path):
    return set(re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE))


def test_the_page_lists_every_folder():
    assert sorted(ORDER) == sorted(folder.name for folder in (ROOT / "src").iterdir())


def test_folders_depend_one_way():
    for place, folder in enumerate(ORDER):
        for path in (ROOT / "src" / folder).rglob("*.[ch]"):
            assert included_folders(path) <= set(ORDER[: place + 1]), path


def test_the_runtime_knows_no_fused_step_and_the_command_only_the_header():
    assert ORDER.index("runtime") < ORDER.index("cpu")
    for path in (ROOT / "cli").rglob("*.[ch]"):
        assert not included_folders(path) & set(ORDER), path

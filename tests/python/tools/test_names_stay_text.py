"""A name or a note from a file starts no line, runs nothing when pasted, and is no markup."""

import json
import re
import shlex

import pytest

from support import make_model, node, randn, save, tenon

FORGERY = "\nFORGED\x1b[31m"
SHELL = "it's $(x); `y` *"


def write_models(folder, name):
    x, y = f"x{name}", f"y{name}"
    nodes = [node("Sin", [x], [y], name=f"sin{name}")]
    save(make_model(nodes, {x: ("float32", [name, 2])}, [y]), folder / "known")
    nodes = [node(name, [x], [y], domain="d", name=f"op{name}")]
    save(make_model(nodes, {x: randn(1)}, {y: randn(1)}, domains={"d": 1}), folder / "custom")


def write_target(folder, text):
    text = json.dumps(text)
    keys = "".join(f"{key}: {text}\n" for key in ("title", "source", "unlisted_fix"))
    rows = f"notes: [{text}]\noperators:\n  Relu: {{note: {text}}}\n"
    (folder / "chip.yaml").write_text(f"tenon_target: 1\nfallback: none\n{keys}{rows}")


@pytest.mark.parametrize("model", ["known", "custom", f"missing{FORGERY}"])
def test_no_name_starts_a_line(tmp_path, model):
    write_models(tmp_path, FORGERY)
    write_target(tmp_path, FORGERY)
    (tmp_path / "wrong.json").write_text(json.dumps({FORGERY: [1]}))
    for command in [
        "inspect",
        "check --target chip.yaml",
        "convert -o out.onnx --target chip.yaml",
        "convert -o out.onnx --opset 6",
        "package -o out.tenon",
        "run -i wrong.json",
        "run --shape z=1",
        "bench --runs 1 --profile",
    ]:
        done = tenon(*command.split(), model, cwd=tmp_path, ok=(0, 1, 2))
        assert not re.search("\nFORGED|\x1b", done.stdout + done.stderr), command


def test_a_suggested_flag_is_one_word_for_a_shell(tmp_path):
    write_models(tmp_path, SHELL)
    hint = tenon("package", "custom", "-o", "out", cwd=tmp_path, ok=1).stderr
    assert shlex.split(hint.split("--allow-custom")[1])[0] == f"d:{SHELL}"
    hint = tenon("check", "known", "--target", "coelanox", cwd=tmp_path, ok=1).stdout
    assert shlex.split(hint.split("--dim")[1].splitlines()[0]) == [f"{SHELL}=N"]


@pytest.mark.parametrize(
    ("text", "markdown"),
    [
        ("<b>x</b> &amp;", r"\<b\>x\</b\> \&amp;"),
        ("![a](b) *c* _d_ e_f | ~g~", r"!\[a\](b) \*c\* \_d\_ e_f \| \~g\~"),
        (r"\<i> `<u>` ``<s>", r"\\\<i\> `<u>` \`\`\<s\>"),
        ("w " * 60 + "`" + "w " * 60 + "<div>`", "w " * 60 + "`" + "w " * 60 + "<div>`"),
    ],
)
def test_a_target_is_text_in_markdown(tmp_path, text, markdown):
    write_target(tmp_path, text)
    page = tenon("targets", "chip.yaml", "--markdown", cwd=tmp_path).stdout
    assert [file.name for file in tmp_path.iterdir()] == ["chip.yaml"]
    assert page.count(markdown) == 4  # title, source, notes and the row's note

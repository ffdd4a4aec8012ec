"""Variants of a target, shared definitions, evidence, and the files of earlier releases."""

import json
import re

import pytest

import tenon as library
from support import DIGITS, ROOT, one_node, randn, save, tenon, tenon_json
from target_support import Net, check, write_target

FAMILY = """
    fallback: node
    evidence: {tool: chipc, version: "2.1"}
    define: {most_channels: 8, widest: most_channels * 2}
    operators:
      Relu: {require: "X.shape[1] <= widest"}
      Tanh: {evidence: documents}
    variants:
      chip:
        big:
        small: {define: {most_channels: 2}, operators: [Sin]}
        tiny: {like: small, operators: {Tanh: unlisted}, evidence: {tool: chipc, version: "1.0"}}
      precision:
        int8: {operators: [Cos]}
        half: {default: true}
    """
GOLDEN = ROOT / "tests/golden/1/targets"


def chain(*ops):
    net, y = Net(x=[1, 8, 2, 2]), "x"
    for op in ops:
        y = net.op(op, y)
    return net.model(y)


def accelerated(report):
    return [each["op"] for each in report["nodes"] if each["placement"] == "accelerator"]


@pytest.mark.parametrize(
    ("asked", "name", "variant", "taken"),
    [
        ("", "chip", "big:half", ["Relu", "Tanh"]),
        (":big", "chip", "big:half", ["Relu", "Tanh"]),
        (":small", "chip:small", "small:half", ["Tanh", "Sin"]),
        (":tiny", "chip:tiny", "tiny:half", ["Sin"]),
        (":int8", "chip:int8", "big:int8", ["Relu", "Tanh", "Cos"]),
        (":INT8:Small", "chip:small:int8", "small:int8", ["Tanh", "Sin", "Cos"]),
    ],
)
def test_variants_combine(asked, name, variant, taken, tmp_path):
    target = f"{write_target(tmp_path, FAMILY)}{asked}"
    report = check(chain("Relu", "Tanh", "Sin", "Cos"), tmp_path, target, "--as-written")
    assert (report["target"], report["variant"], accelerated(report)) == (name, variant, taken)


def test_extending_sets_defaults_and_adds_variants(tmp_path):
    write_target(tmp_path, FAMILY)
    mine = write_target(
        tmp_path,
        """
        extends: chip.yaml:small
        variants:
          chip: {mine: {like: tiny, define: {most_channels: 4}}}
        """,
        "board.yaml",
    )
    model = chain("Relu", "Tanh", "Sin")
    for asked, taken in {
        "": ["Tanh", "Sin"],
        ":big": ["Relu", "Tanh"],
        ":mine": ["Relu", "Sin"],
    }.items():
        assert accelerated(check(model, tmp_path, f"{mine}{asked}", "--as-written")) == taken
    listed = [(each["name"], each["default"]) for each in tenon_json("targets", mine)["variants"]]
    assert listed[:4] == [("big", False), ("small", True), ("tiny", False), ("mine", False)]


def test_a_path_may_have_a_colon(tmp_path):
    (tmp_path / "a:b").mkdir()
    path = write_target(tmp_path / "a:b", FAMILY, "c:d.yaml")
    assert tenon_json("targets", path)["variant"] == "big:half"
    assert tenon_json("targets", f"{path}:tiny:int8")["variant"] == "tiny:int8"


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ("metis:1.5", "metis has no variant '1.5'; it has latest, 1.6"),
        ("metis:1.6:latest", "takes one sdk, but both 1.6 and latest"),
        ("coelanox:2", "it has none"),
        ("metsi:1.6", "did you mean 'metis'"),
        ("absent.yaml:v2", "absent.yaml: "),
    ],
)
def test_wrong_variant_is_refused(asked, cause):
    assert cause in tenon("check", DIGITS / "model.onnx", "--target", asked, ok=2).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("variants: {v1: , v2: }", "variants stand in groups"),
        ("variants: {v1: {opsets: 13}}", "variants stand in groups"),
        ("variants: {g: {a: , b: {operators: [Rellu]}}}", "did you mean 'Relu'"),
        ("variants: {g: {a: {like: c}}}", "no variant 'c'"),
        ("variants: {g: {a: {like: b}, b: {like: a}}}", "cycle"),
        ("variants: {g: {a: }, h: {A: }}", "has a variant 'a' already"),
        ("variants: {g: {'a:b': }}", "only letters"),
        ("variants: {g: {a: {extends: metis}}}", "'extends' is no key here"),
        ("variants: {g: {" + ", ".join(f"v{i}: " for i in range(65)) + "}}", "64 variants"),
        ("extends: metis:2", "no variant '2'"),
        ("define: {a: b, b: 1}", "'b' is not defined"),
        ("evidence: {tool: chipc}", "version: VERSION"),
        ("max_partitions: 2", "needs 'fallback: node'"),
        ("fallback: node\nmax_partitions: 0", "from 1"),
        ("host_operators: [Sin]", "needs 'fallback"),
        ("model: {max_weights: big}", "16 MiB"),
        ("model: {domains: {ai.onnx: 13}}", "under 'opsets'"),
        ("model: {require: node.first}", "inputs and outputs"),
        ("layout: nhwc", "channels_first channels_last"),
    ],
)
def test_mistake_in_any_variant_gets_its_place_and_cause(text, cause, tmp_path):
    message = tenon("targets", write_target(tmp_path, f"operators: [Relu]\n{text}"), ok=2).stderr
    assert re.search(rf"chip.yaml:\d+:\d+: .*{re.escape(cause)}", message), message


def test_every_tool_names_the_variant(tmp_path):
    flags = (DIGITS / "model.onnx", "--target", "metis:1.6", "--dim", "batch=1")
    for command, *output in (
        ["check"],
        ["convert", "-o", tmp_path / "m.onnx"],
        ["split", "-o", tmp_path / "parts"],
        ["package", "-o", tmp_path / "m.tenon"],
    ):
        assert "metis:1.6" in tenon(command, *flags, *output).stdout
        report = tenon_json(command, *flags, *output)
        assert (report["target"], report["variant"]) == ("metis:1.6", "1.6")
    assert tenon_json("inspect", tmp_path / "m.tenon")["package"]["target"] == "metis:1.6"
    assert library.check(DIGITS / "model.onnx", "metis:1.6")["variant"] == "1.6"
    assert "on metis:latest" in tenon("check", flags[0], "--target", "metis", ok=1).stdout
    assert "sdk: latest (default), 1.6" in tenon("targets").stdout


def test_reports_state_their_evidence(tmp_path):
    chip = write_target(tmp_path, FAMILY)
    report = check(chain("Relu", "Tanh"), tmp_path, chip)
    assert report["evidence"] == {"kind": "observed", "tool": "chipc", "version": "2.1"}
    assert [each.get("evidence", {}).get("kind") for each in report["nodes"]] == [None, "documents"]
    page = tmp_path / "page.html"
    text = tenon("check", tmp_path / "source.onnx", "--target", chip, "--html", page).stdout
    for form in (" ".join(text.split()), page.read_text()):
        assert "observed from chipc 2.1. Some verdicts (Tanh) follow documents" in form
    assert check(chain("Relu"), tmp_path, f"{chip}:tiny")["evidence"]["version"] == "1.0"
    assert check(chain("Relu"), tmp_path, "metis")["evidence"]["kind"] == "documents"


def test_additions_to_an_observed_target_are_not_observed(tmp_path):
    chip = write_target(tmp_path, "extends: webgpu\noperators: [Round]")
    relu, added = check(chain("Relu", "Round"), tmp_path, chip)["nodes"]
    assert "evidence" not in relu and added["evidence"]["kind"] == "documents"


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.yaml")), ids=lambda path: path.stem)
def test_files_of_format_1_give_the_verdicts_that_they_gave(path, tmp_path):
    model = save(
        one_node("LayerNormalization", {"x": randn(2, 4), "g": randn(4)}), tmp_path / "m.onnx"
    )
    expected = json.loads((GOLDEN / "expected.json").read_text())[path.stem]
    report = tenon_json("check", model, "--target", path, "--as-written", ok=(0, 1))
    assert report["nodes"][0]["placement"] == expected["placement"]
    if "levels" in expected:
        rows = tenon_json("targets", path)["operators"]
        assert {row["op"]: row["level"] for row in rows} == expected["levels"]

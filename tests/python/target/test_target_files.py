"""Target files that users write: their conditions, and what a mistake in one gets."""

import json
import re

import numpy as np
import pytest

from support import ROOT, make_model, node, one_node, randn, save, tenon, tenon_json
from target_support import check, write_target

CONV = make_model(
    [node("Conv", "x w", "y", strides=[1, 2], group=2), node("LeakyRelu", "y", "z", alpha=0.1)],
    {"x": ("float32", ["batch", 4, 8, 8])},
    ["z"],
    {"w": np.full((6, 2, 3, 1), 0.1, np.float32)},
)
HOLDS, FAILS, OPEN = "supported", "unsupported", "depends"


@pytest.mark.parametrize(
    ("condition", "verdict"),
    [
        ("group == 2 and auto_pad == 'NOTSET'", HOLDS),
        ("strides == [1, 2] and strides[-1] > strides[0] and strides[1:] == [2]", HOLDS),
        ("dilations is absent and dilations == [1, 1] and kernel_shape == (3, 1)", HOLDS),
        ("pads is not present and sum(pads) == 0", HOLDS),
        ("B is absent and inputs[2] is absent and W is present", HOLDS),
        (
            "1 + 2 * 3 == 7 and -7 // 2 == -4 and -7 % 3 == 2 and 7 / 2 == 3.5 and abs(-2) == 2",
            HOLDS,
        ),
        ("min(W.shape) == 1 and max(1, 5, 3) == 5 and product(W.shape) == W.size == 36", HOLDS),
        ("1 <= group < 2", FAILS),
        ("group not in [1, 4] and X.dtype in ['float32']", HOLDS),
        ("W.constant and not X.constant and X != W and X == inputs[0]", HOLDS),
        ("all(v == 0.1 for v in W.values) and len(W.values) == 36", HOLDS),
        ("[d for d in W.shape if d != 1] == [6, 2, 3]", HOLDS),
        ("any(t.rank == 3 for t in inputs)", FAILS),
        ("Y.shape[2:] == [6, 4] and outputs[0] == Y", HOLDS),
        ("(3 if group > 1 else 4) == 3", HOLDS),
        ("node.first and node.consumers == ['LeakyRelu'] and not node.last", HOLDS),
        ("node.op == 'Conv' and node.opset == 17", HOLDS),
        # What cannot be evaluated cannot be shown to hold, and neither can its opposite.
        ("X.value == 0", FAILS),
        ("not X.value == 0", FAILS),
        ("W.shape[4] == 1", FAILS),
        ("group / 0 > 1", FAILS),
        ("B.rank == 1 or group == 2", HOLDS),
        # The batch is bounded by 1 and 8.
        ("X.shape[0] == 1", OPEN),
        ("X.size % 64 == 0 and X.size <= 2048", HOLDS),
        ("X.shape[0] <= 8 and X.shape[0] == Y.shape[0]", HOLDS),
        ("X.shape[0] > 8", FAILS),
        ("X.shape[0] < 4 and group == 1", FAILS),
        ("X.shape[0] < 4 or group == 2", HOLDS),
    ],
)
def test_condition(condition, verdict, tmp_path):
    chip = write_target(
        tmp_path, f"fallback: node\noperators:\n  Conv:\n    require: {json.dumps(condition)}"
    )
    conv = check(CONV, tmp_path, chip, "--as-written", "--dim", "batch=1..8")["nodes"][0]
    assert conv["verdict"] == verdict, conv["reason"]
    assert verdict != OPEN or "depends on `batch`" in conv["reason"]


def test_reason_has_the_condition_its_values_and_the_fix(tmp_path):
    chip = write_target(
        tmp_path,
        """
        operators:
          LeakyRelu: {require: alpha == 0.1}
          Conv:
            define: {filters: "W.shape[0]"}
            require:
              - that: filters % 8 == 0 or group == 1
                fix: use a multiple of 8 filters
        """,
    )
    conv, leaky = check(CONV, tmp_path, chip, ok=1)["nodes"]
    assert conv["reason"] == (
        "Conv: filters % 8 must be 0, or group must be 1: filters = 6, group = 2; "
        "the condition is `filters % 8 == 0 or group == 1`"
    )
    assert conv["fix"] == "use a multiple of 8 filters"
    assert leaky["verdict"] == "supported"


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("operator: [Relu]", "2:1", "did you mean 'operators'"),
        ("operators: [Relu, Convv]", "2:19", "did you mean 'Conv'"),
        ("operators:\n  Relu, relu: supported", "3:9", "did you mean 'Relu'"),
        ("operators:\n  Relu:\n  Relu:", "4:3", "duplicate of the one on line 3"),
        ("operators:\n  Relu:\n  Tanh, Relu:", "4:9", "line 3 lists it already"),
        ("operators:\n\tRelu:", "3:1", "spaces, not tabs"),
        ("operators:\n  Relu: suported", "3:9", "did you mean 'supported'"),
        ("fallback: cpu\noperators: [Relu]", "2:11", "none node split"),
        ("opsets: 17-14\noperators: [Relu]", "2:9", "range"),
        ("opsets: 14-17\ndefault_opset: 13\noperators: [Relu]", "3:16", "from 14 to 17"),
        ("types: [float]\noperators: [Relu]", "2:9", "no element type"),
        ("name: empty", "1:1", "lists no operators"),
        ("extends: metsi", "2:10", "did you mean 'metis'"),
        ("extends: chip.yaml", "2:10", "cycle"),
        ("operators:\n  Conv:\n    - {opsets: 13-15}\n    - {opsets: 15+}", "5:7", "earlier entry"),
        ("operators:\n  Conv:\n    require: group = 1", "4:20", "compare with '=='"),
        ("operators:\n  Conv:\n    require: grup == 1", "4:14", "did you mean 'group'"),
        ('operators:\n  Conv:\n    require: "auto_pad == VALID"', "4:27", "text needs quotes"),
        (
            "operators:\n  Conv:\n    require: >\n      group == 1 and\n      W.shap[0] == 1",
            "6:9",
            "'shape'",
        ),
        ("operators:\n  Clip:\n    require: min == 0", "4:14", "is a tensor"),
        ("operators:\n  Conv:\n    require: group", "4:14", "true or false is needed"),
        ("operators:\n  Conv:\n    require: (group == 1", "4:25", "expected '\\)'"),
        ("operators:\n  Conv:\n    require: group == 'a", "4:23", "never closed"),
        (
            "operators:\n  Conv:\n    require: " + "(" * 99 + "true" + ")" * 99,
            "4:78",
            "levels deep",
        ),
        ("operators:\n  Conv:\n    require: " + "1 + " * 99 + "1 > 0", "4:14", "levels deep"),
        ("notes: " + "[" * 40 + "]" * 40, "2:23", "levels deep"),
        (
            "operators: [Relu]\npatterns:\n  p: {steps: [a = Relu(x), c = Tanh(b)]}",
            "4:32",
            "must read",
        ),
    ],
)
def test_mistake_gets_its_place_and_cause(text, place, cause, tmp_path):
    message = tenon("targets", write_target(tmp_path, text), ok=2).stderr
    assert re.search(f"chip.yaml:{place}: .*{cause}", message), message


@pytest.mark.parametrize(
    ("text", "cause"), [("", "tenon_target: 1"), ("tenon_target: 2", "upgrade tenon")]
)
def test_format_version_is_checked(text, cause, tmp_path):
    (tmp_path / "chip.yaml").write_text(text)
    assert cause in tenon("targets", tmp_path / "chip.yaml", ok=2).stderr


def test_aliases_cannot_multiply(tmp_path):
    lines = ["notes:", "  - &a0 [x, x]"] + [f"  - &a{i + 1} [*a{i}, *a{i}]" for i in range(60)]
    assert "aliases" in tenon("targets", write_target(tmp_path, "\n".join(lines)), ok=2).stderr


def test_definitions_cannot_multiply_the_work(tmp_path):
    doubling = "".join(f"      d{i + 1}: d{i} + d{i} + d{i}\n" for i in range(20))
    chip = write_target(
        tmp_path,
        f"operators:\n  Relu:\n    define:\n      d0: X.rank\n{doubling}    require: d20 > 0",
    )
    (relu,) = check(one_node("Relu", {"x": randn(2)}), tmp_path, chip, ok=1)["nodes"]
    assert "too long" in relu["reason"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_read_the_same(encoding, tmp_path):
    text = (ROOT / "targets/metis.yaml").read_text()
    (tmp_path / "saved.yaml").write_text(text, encoding=encoding, newline="\r\n")
    assert tenon("targets", tmp_path / "saved.yaml").stdout == tenon("targets", "metis").stdout


def test_file_extends_another_beside_it(tmp_path):
    (tmp_path / "family").mkdir()
    write_target(
        tmp_path / "family",
        "extends: metis\noperators: {Sin: supported, Relu: unlisted}",
        "base.yaml",
    )
    chip = write_target(tmp_path / "family", "extends: base.yaml\nopsets: 14-15\noperators: [Cos]")
    table = tenon_json("targets", chip)
    levels = {row["op"]: row["level"] for row in table["operators"]}
    assert [levels[op] for op in ("Sin", "Cos", "Relu", "Conv")] == [
        "supported",
        "supported",
        "unlisted",
        "constrained",
    ]
    assert (table["name"], table["fallback"], table["last_opset"]) == ("chip", "split", 15)


def test_operator_of_another_domain(tmp_path):
    chip = write_target(tmp_path, "operators:\n  lab:Mystery: {require: gain < 3}")
    for gain, status in ((2.0, 0), (4.0, 1)):
        mystery = node("Mystery", "x", "y", domain="lab", gain=gain)
        model = make_model([mystery], {"x": randn(2)}, {"y": randn(2)}, domains={"lab": 1})
        check(model, tmp_path, chip, ok=status)


def test_pattern_overrides_the_rows(tmp_path):
    chip = write_target(
        tmp_path,
        """
        fallback: node
        operators: [Relu]
        patterns:
          silu:
            steps:
              - gate = Sigmoid(x)
              - _ = Mul(x, gate)
        """,
    )
    nodes = [
        node("Sigmoid", "x", "a"),
        node("Mul", "a x", "b"),
        node("Sigmoid", "b", "c"),
        node("Mul", "c x", "y"),
    ]
    report = check(make_model(nodes, {"x": randn(2)}, ["y"]), tmp_path, chip)
    assert [each["placement"] for each in report["nodes"]] == ["accelerator"] * 2 + ["host"] * 2


def test_examples_in_the_docs_load(tmp_path):
    examples = re.findall(
        r"```yaml\n(tenon_target.*?)```", (ROOT / "docs/target-files.md").read_text(), re.DOTALL
    )
    assert len(examples) >= 2
    for example in examples:
        (tmp_path / "chip.yaml").write_text(example)
        tenon(
            "check", save(CONV, tmp_path / "m.onnx"), "--target", tmp_path / "chip.yaml", ok=(0, 1)
        )

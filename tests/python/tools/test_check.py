"""`check`: the built-in targets' verdicts, and the reports."""

import json
import re

import numpy as np
import pytest

from support import (
    DIGITS,
    ROOT,
    make_graph,
    make_model,
    node,
    one_node,
    randn,
    save,
    tenon,
    tenon_json,
)
from target_support import Net, check

X = randn(1, 4, 8, 8)
WIDE = randn(1, 64, 4, 4)
F = np.float32


def ints(*values):
    return np.array(values, np.int64)


def resize(scales=None, sizes=None, **attributes):
    return (
        "Resize",
        [X, None, F([1, 1, *scales]) if scales else None, ints(1, 4, *sizes) if sizes else None],
        attributes,
    )


# (the published condition that fails, or None; operator; input, then constants; attributes)
METIS = [
    (None, "Add", [X, randn(1, 4, 1, 1)], {}),
    (None, "Add", [X, F(2)], {}),
    ("A2", "Add", [X, randn(4, 1, 1)], {}),
    ("A1", "Add", [X, X], {}),
    ("A3", "Add", [randn(2, 3), F(2)], {}),
    (None, "Mul", [randn(1, 1, 4, 4), F(2)], {}),
    ("A1", "Sub", [X, randn(8)], {}),
    ("R1", "AveragePool", [X], {"kernel_shape": [3, 3], "auto_pad": "SAME_UPPER"}),
    ("R2", "AveragePool", [randn(1, 2, 8)], {"kernel_shape": [3], "pads": [1, 1]}),
    ("R3", "AveragePool", [X], {"kernel_shape": [3, 3], "pads": [2] * 4, "count_include_pad": 1}),
    (
        None,
        "AveragePool",
        [X],
        {"kernel_shape": [3, 3], "pads": [2, 2, 0, 0], "count_include_pad": 1},
    ),
    ("R4", "AveragePool", [X], {"kernel_shape": [3, 3], "pads": [1] * 4}),
    (None, "Clip", [X, F(0), F(6)], {}),
    (None, "Clip", [X, F(-1), F(1)], {}),
    ("A1", "Clip", [X, F(0)], {}),
    ("A1", "Concat", [X, X], {"axis": -4}),
    ("R1", "Conv", [X, randn(2, 4, 3, 3)], {"auto_pad": "VALID"}),
    ("R2", "Conv", [X, randn(4, 1, 3, 3)], {"group": 4, "strides": [1, 2]}),
    (None, "Conv", [X, randn(4, 1, 11, 11)], {"group": 4, "pads": [5] * 4}),
    ("R3", "Conv", [X, randn(4, 1, 3, 3)], {"group": 4, "dilations": [6, 6], "pads": [6] * 4}),
    ("R2", "ConvTranspose", [X, randn(4, 1, 2, 2)], {"group": 2}),
    ("R3", "ConvTranspose", [X, randn(4, 1, 3, 3)], {"pads": [1, 1, 0, 0]}),
    ("R4", "ConvTranspose", [X, randn(4, 1, 3, 3)], {"output_shape": [10, 10]}),
    ("N2", "Flatten", [X], {"axis": -3}),
    ("R1", "Gemm", [randn(3, 2), randn(3, 4)], {"transA": 1}),
    ("R1", "HardSigmoid", [X], {}),
    (None, "HardSigmoid", [X], {"alpha": 0.16667}),
    ("R2", "MaxPool", [X], {"kernel_shape": [2, 2], "storage_order": 1}),
    ("R1", "Pad", [X, ints(0, 0, 1, 1, 0, 0, 1, 1), F(1)], {}),
    ("R3", "Pad", [X, ints(0, 0, 0, 0, 1, 0, 0, 0)], {}),
    ("R4", "Pad", [X, ints(0, 32, 0, 0, 0, 32, 0, 0)], {}),
    (None, "Pad", [X, ints(0, 64, 1, 1, 0, 0, 1, 1)], {}),
    (None, "PRelu", [X, randn(4, 1, 1)], {}),
    ("A2", "PRelu", [X, randn(8)], {}),
    (None, "Reshape", [randn(1, 8, 1, 1), ints(1, 8)], {}),
    ("A2", "Reshape", [X, ints(1, 256)], {}),
    (None, *resize([2, 3])),
    (None, *resize(sizes=[17, 15])),
    ("R3", *resize([2, 2], coordinate_transformation_mode="align_corners")),
    ("R5", *resize([2, 2], nearest_mode="floor")),
    ("R6", *resize([2, 3], mode="linear")),
    ("R8", *resize(sizes=[16, 17], mode="linear")),
    ("R2", "Selu", [X], {"gamma": 1.0}),
    ("R1", "Slice", [X, ints(0), ints(1)], {}),
    ("R2", "Slice", [WIDE, ints(0), ints(4), ints(2), ints(2)], {}),
    ("R3", "Slice", [X, ints(0), ints(4), ints(2)], {}),
    (None, "Slice", [WIDE, ints(0), ints(2), ints(3)], {}),
    ("R1", "Transpose", [X], {}),
]


def model_of(op, inputs, attributes, opset=17):
    constants = {f"c{i}": value for i, value in enumerate(inputs) if i and value is not None}
    names = ["x", *("" if value is None else f"c{i + 1}" for i, value in enumerate(inputs[1:]))]
    return make_model(
        [node(op, names, "y", name="n", **attributes)],
        {"x": inputs[0]},
        ["y"],
        constants,
        opset=opset,
    )


@pytest.mark.parametrize(
    ("failed", "op", "inputs", "attributes"), METIS, ids=[case[1] for case in METIS]
)
def test_metis_condition(failed, op, inputs, attributes, tmp_path):
    (only,) = check(model_of(op, inputs, attributes), tmp_path, "metis", "--as-written")["nodes"]
    assert (only["verdict"], only["placement"]) == (
        ("unsupported", "host") if failed else ("supported", "accelerator")
    )
    assert f"({failed}" in only["reason"] if failed else only["reason"] == ""


@pytest.mark.parametrize(
    ("op", "inputs", "opset", "placement", "uncertain"),
    [
        ("Unsqueeze", [X, ints(0)], 14, "host", False),
        ("Unsqueeze", [X, ints(0)], 15, "accelerator", True),
        ("Conv", [randn(1, 2, 8), randn(3, 2, 3)], 17, "accelerator", True),
        ("Add", [randn(1, 1, 4, 4), F(2)], 17, "host", True),
        ("Relu", [X.astype(np.float16)], 17, "host", False),
    ],
)
def test_metis_levels_and_doubts(op, inputs, opset, placement, uncertain, tmp_path):
    (only,) = check(model_of(op, inputs, {}, opset), tmp_path, "metis:1.6", "--as-written")["nodes"]
    assert (only["placement"], only["uncertain"]) == (placement, uncertain)


def test_model_outside_the_opsets_fits_only_with_rewrites(tmp_path):
    model = model_of("Relu", [X], {}, opset=13)
    report = check(model, tmp_path, "metis", "--as-written", ok=1)
    assert not report["fits"] and "opsets 14 to 17" in report["nodes"][0]["reason"]
    assert check(model, tmp_path, "metis", "--strict")["opset"] == 17


def test_free_size_is_named_and_never_guessed(tmp_path):
    model = one_node("Relu", {"x": ("float32", ["batch", 4])})
    (only,) = check(model, tmp_path, "metis")["nodes"]
    assert only["verdict"] == "depends" and "`batch`" in only["reason"] and "--dim" in only["fix"]
    assert (
        "until its sizes are fixed: --dim batch=N"
        in tenon("check", tmp_path / "source.onnx").stdout
    )
    assert check(model, tmp_path, "metis", "--dim", "batch=2")["accelerated_compute"] == 1


@pytest.mark.parametrize(
    ("direction", "verdict"), [("forward", "rewritten"), ("reverse", "unsupported")]
)
def test_coelanox_takes_only_a_forward_lstm_as_written(direction, verdict, tmp_path):
    model = model_of(
        "LSTM",
        [randn(3, 1, 2), randn(1, 8, 2), randn(1, 8, 2)],
        {"hidden_size": 2, "direction": direction},
        13,
    )
    assert (
        check(model, tmp_path, "coelanox", "--as-written", ok=(0, 1))["nodes"][0]["verdict"]
        == verdict
    )
    assert check(model, tmp_path, "coelanox")["fits"]


def test_coelanox_rejects_control_flow_with_advice(tmp_path):
    branch = make_graph([node("Tan", "x", "t")], {}, {"t": X})
    model = make_model(
        [node("If", "flag", "y", then_branch=branch, else_branch=branch)],
        {"x": X, "flag": np.array(True)},
        ["y"],
    )
    report = check(model, tmp_path, "coelanox", ok=1)
    (choice,) = report["nodes"]
    assert (choice["verdict"], choice["placement"]) == ("rejected", "none")
    assert "into the application" in choice["reason"]
    assert [each["op"] for each in choice["nodes"]] == ["Tan", "Tan"]


def test_webgpu_falls_back_node_by_node_and_warns(tmp_path):
    net = Net(x=X.shape)
    y = net.op(
        "InstanceNormalization", net.op("Round", net.op("Relu", "x")), net.weight(4), net.weight(4)
    )
    report = check(net.model(y), tmp_path, "webgpu", "--as-written")
    assert [each["placement"] for each in report["nodes"]] == ["accelerator", "host", "accelerator"]
    assert "wrong values" in report["warnings"][0]
    wide = one_node("Add", {"a": ints(1), "b": ints(2)})
    assert "int64" in check(wide, tmp_path, "webgpu")["nodes"][0]["reason"]


def mixed_model():
    net = Net(x=X.shape)
    y = net.op("Neg", net.op("Identity", net.op("Tanh", net.conv("x", 4, 4, 3))))
    return net.model(net.op("NonZero", net.op("Relu", net.op("Sin", y))))


def test_json_has_an_entry_for_each_source_node(tmp_path):
    report = check(mixed_model(), tmp_path, "metis")
    rows = [
        (each["index"], each["op"], each["verdict"], each["part"], each["blocked_by"])
        for each in report["nodes"]
    ]
    assert rows == [
        (0, "Conv", "supported", "core", None),
        (1, "Tanh", "supported", "core", None),
        (2, "Identity", "rewritten", "core", None),
        (3, "Neg", "rewritten", "core", None),
        (4, "Sin", "custom", "postamble", None),
        (5, "Relu", "supported", "postamble", "Sin_4"),
        (6, "NonZero", "custom", "postamble", None),
    ]
    assert (report["total_nodes"], report["unsupported_nodes"]) == (7, 2)
    assert report["unsupported_ops"] == ["NonZero", "Sin"]
    in_core = report["nodes"][0]["compute"] + 2 * X.size
    assert report["nodes"][0]["compute"] >= 2 * X.size * 36
    assert report["accelerated_compute"] == pytest.approx(in_core / report["compute"])


def test_text_groups_causes_and_names_the_blocker(tmp_path):
    text = tenon("check", save(mixed_model(), tmp_path / "m.onnx"), "--target", "metis").stdout
    text = " ".join(text.split())
    for words in (
        "does not list Sin",
        "1 more fit, but wait behind it",
        "1 Neg: becomes Mul",
        "depends on the data",
        "was not held against a tool",
    ):
        assert words in text


def test_nodes_keep_the_order_of_an_unsorted_file(tmp_path):
    model = make_model([node("Sin", "t", "y"), node("Relu", "x", "t")], {"x": X}, {"y": X})
    assert [each["op"] for each in check(model, tmp_path, "metis")["nodes"]] == ["Sin", "Relu"]


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        ([], 0),
        (["--strict"], 1),
        (["--min-accelerated", 0.9], 0),
        (["--min-accelerated", 0.999], 1),
    ],
)
def test_gates_set_the_exit_status(gate, status, tmp_path):
    report = check(mixed_model(), tmp_path, "metis", *gate, ok=status)
    assert report["fits"] and report["passed"] == (status == 0)


def test_without_a_target_each_built_in_gets_a_line():
    text = tenon("check", DIGITS / "model.onnx", "--dim", "batch=1").stdout
    listed = {each["name"] for each in tenon_json("targets")["targets"]} - {"cpu"}
    assert set(re.findall(r"^  (\w+)\S* +fits", text, re.MULTILINE)) == listed


def test_unknown_operator_does_not_fit_the_cpu(tmp_path):
    model = make_model(
        [node("Mystery", "x", "y", domain="lab")], {"x": X}, {"y": X}, domains={"lab": 1}
    )
    (only,) = check(model, tmp_path, "cpu", ok=1)["nodes"]
    assert (only["verdict"], only["placement"]) == ("custom", "none")
    assert 'Custom("Mystery")' in only["reason"]


def test_several_models_give_the_union_of_what_they_lack(tmp_path):
    paths = [
        save(one_node(op, {"x": X}), tmp_path / f"{i}.onnx")
        for i, op in enumerate(["Sin", "Relu", "Cos", "Sin"])
    ]
    report = tenon_json("check", *paths, "--target", "metis", ok=1)
    assert report["unsupported_ops_union"] == ["Cos", "Sin"]
    assert [each["unsupported_nodes"] for each in report["models"]] == [1, 0, 1, 1]
    assert (
        "unsupported_ops_union on metis:latest: Cos, Sin"
        in tenon("check", *paths, "--target", "metis", ok=1).stdout
    )


def test_names_cannot_act_on_the_terminal_or_the_page(tmp_path):
    name = "</script><img src=x>\x1b[2J{{data}}"
    path = save(one_node("Sin", {"x": X}, name=name), tmp_path / "m.onnx")
    assert (
        "\x1b"
        not in tenon("check", path, "--target", "metis", "--html", tmp_path / "r.html", ok=1).stdout
    )
    page = (tmp_path / "r.html").read_text()
    assert "<img" not in page and not re.search(r"""(src|href)=["']http""", page)
    data = re.search(r'application/json">(.*?)</script>', page, re.DOTALL).group(1)
    assert json.loads(data)["nodes"][0]["name"] == name


def target_tables():
    names = [each["name"] for each in tenon_json("targets")["targets"] if each["name"] != "cpu"]
    tables = [tenon("targets", name, "--markdown").stdout for name in names]
    return "\n".join(tables)


def test_docs_have_the_current_tables():
    """After changing a built-in target, run scripts/write_target_tables."""
    assert (ROOT / "docs/target-tables.md").read_text().endswith(target_tables())


def is_listed(row):
    return row["level"] != "unlisted"


def test_table_by_opset():
    def unsqueeze_rows(opset):
        rows = tenon_json("targets", "metis:1.6", "--opset", opset)["operators"]
        return [row["level"] for row in rows if row["op"] == "Unsqueeze"]

    earlier, later = (
        {row["op"] for row in tenon_json("targets", name)["operators"] if is_listed(row)}
        for name in ("metis:1.6", "metis")
    )
    assert len(earlier - later) == 7 and later < earlier
    assert (unsqueeze_rows(14), unsqueeze_rows(15)) == ([], ["constrained"])
    assert re.search(
        r"Gelu +host +host +Constrained +Constrained", tenon("targets", "metis:1.6").stdout
    )

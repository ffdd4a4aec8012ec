"""What a target can say beyond its operators: units, partitions, its host, limits and layout."""

import json

import numpy as np
import pytest

from support import DIGITS, make_graph, make_model, node, operators, randn, tenon, tenon_json
from target_support import Net, check, convert, split, write_target

AS_WRITTEN = "--as-written"


def places(report):
    return "".join(each["placement"][0] for each in report["nodes"])


# ---- Quantized units ----

UNITS = """
    fallback: node
    quantization: {activations: minmax}
    quantized_units: {types: [int8], required: true}
    operators:
      QuantizeLinear, DequantizeLinear: {types: any}
      Relu, Add, MaxPool, Flatten, Gemm, Reshape, GlobalAveragePool: supported
      Conv: {require: "W.constant and (not node.quantized or W.scale.size in [1, W.shape[0]])"}
      Sigmoid: {require: Y.scale.value == 0.125 and X.quantized.dtype == "int8"}
    """


def rounded(net, x, dtype=np.int8, scale=0.125):
    grid = np.float32(scale), dtype(0)
    return net.op("DequantizeLinear", net.op("QuantizeLinear", x, *grid), *grid)


def quantized_conv(net, x):
    weights = np.arange(16, dtype=np.int8).reshape(4, 4, 1, 1) - 8
    return net.op("Conv", x, net.op("DequantizeLinear", weights, np.float32(0.125)))


def test_unit_needs_no_entries_for_its_roundings(tmp_path):
    net = Net(x=[1, 4, 2, 2])
    model = net.model(rounded(net, net.op("Relu", quantized_conv(net, rounded(net, "x")))))
    text = "fallback: node\noperators: {Conv: {require: W.constant}, Relu: supported}\n"
    assert places(check(model, tmp_path, write_target(tmp_path, text), AS_WRITTEN)) == "hhhhahh"
    text += "quantized_units: {types: any}\n"
    assert places(check(model, tmp_path, write_target(tmp_path, text), AS_WRITTEN)) == "haaaaah"
    chip = write_target(tmp_path, text.replace("Relu: supported", "Tanh: supported"))
    report = check(model, tmp_path, chip, AS_WRITTEN)
    assert places(report) == "hhhhhhh"
    assert {each["blocked_by"] for each in report["nodes"][1:4]} == {"Relu_4"}


@pytest.mark.parametrize(
    ("dtype", "scale", "reason"),
    [(np.int8, 0.125, ""), (np.uint8, 0.125, "quantized to uint8"), (np.int8, 0.25, "Y.scale")],
)
def test_conditions_read_a_unit(dtype, scale, reason, tmp_path):
    net = Net(x=[1, 4])
    model = net.model(rounded(net, net.op("Sigmoid", rounded(net, "x", dtype)), dtype, scale))
    report = check(model, tmp_path, write_target(tmp_path, UNITS), AS_WRITTEN)
    assert places(report) == ("ahhha" if reason else "aaaaa")
    assert reason in report["nodes"][2]["reason"]


@pytest.mark.parametrize("fallback", ["node", "split"])
def test_cut_keeps_units_whole_though_they_share_an_input(fallback, tmp_path):
    net = Net(x=[1, 4, 2, 2])
    x = rounded(net, "x")
    y = rounded(net, net.op("Sin", rounded(net, quantized_conv(net, x))))
    model = net.model(rounded(net, net.op("Add", y, x)))
    chip = write_target(tmp_path, UNITS.replace("fallback: node", f"fallback: {fallback}"))
    parts = split(model, tmp_path, chip)
    in_cores = [op for name in parts if "core" in name for op in operators(parts[name])]
    assert "Conv" in in_cores and ("Add" in in_cores) == (fallback == "node")


def test_target_that_requires_units_gets_them_from_calibration(tmp_path):
    chip, out = write_target(tmp_path, UNITS), tmp_path / "int8.onnx"
    flags = (DIGITS / "model.onnx", "--target", chip, "--dim", "batch=1")
    report = tenon_json("check", *flags, ok=1)
    assert report["accelerated_compute"] == 0 and "--calibrate" in report["problems"][0]["fix"]
    made = tenon_json("convert", *flags, "--calibrate", DIGITS / "calibration.npz", "-o", out)
    judged = tenon_json("check", out, "--target", chip, AS_WRITTEN)
    assert made["accelerated_compute"] == judged["accelerated_compute"] > 0.95


# ---- Partitions ----


def alternating():
    """Three partitions, of which the second has the least compute; and a branch that joins late."""
    net = Net(x=[1, 4, 4, 4])
    y = net.op("Sin", net.conv("x", 4, 4, 3))
    y = net.op("Sin", net.op("Relu", y))
    return net.model(net.op("Add", net.conv(y, 4, 4), net.op("Relu", "x")))


@pytest.mark.parametrize(
    ("limit", "partitions"),
    [(9, [1, 0, 2, 0, 3, 1, 3]), (2, [1, 0, 0, 0, 2, 1, 2]), (1, [1, 0, 0, 0, 0, 1, 0])],
)
def test_partitions_with_the_most_compute_stay(limit, partitions, tmp_path):
    text = f"fallback: node\nmax_partitions: {limit}\noperators: [Conv, Relu, Add]"
    chip = write_target(tmp_path, text)
    report = check(alternating(), tmp_path, chip)
    assert [each.get("partition", 0) for each in report["nodes"]] == partitions
    assert report["partitions"] == max(partitions)
    assert (f"at most {limit} partition" in json.dumps(report["problems"])) == (limit < 3)
    parts = split(alternating(), tmp_path, chip)
    assert [name for name in parts if "core" in name] == [
        f"core_{i + 1}" for i in range(max(partitions))
    ]


def test_split_leaves_no_part_of_an_earlier_one(tmp_path):
    many = write_target(tmp_path, "fallback: node\noperators: [Conv, Relu, Add]")
    one = write_target(tmp_path, "extends: chip.yaml\nmax_partitions: 1", "one.yaml")
    assert [len(split(alternating(), tmp_path, each)) for each in (many, one, "metis", many)] == [
        5,
        2,
        2,
        5,
    ]


def test_branch_with_a_node_for_the_host_is_in_no_partition(tmp_path):
    x = randn(4)
    branches = {
        f"{side}_branch": make_graph([node(op, "r", side)], {}, {side: x})
        for side, op in (("then", "Relu"), ("else", "Sin"))
    }
    nodes = [node("Relu", "x", "r"), node("If", "c", "y", **branches)]
    feeds = {"x": x, "c": np.array(False)}
    chip = write_target(tmp_path, "fallback: node\noperators: [Relu, If]")
    parts = split(make_model(nodes, feeds, ["y"]), tmp_path, chip, feeds=feeds)
    assert {name: operators(part) for name, part in parts.items()} == {
        "core_1": ["Relu"],
        "host_2": ["If"],
    }


def test_pattern_stays_in_one_partition(tmp_path):
    chip = write_target(
        tmp_path,
        """
        fallback: node
        operators: [Relu]
        patterns: {gate: {steps: [g = Sigmoid(_), "_ = Mul(g, _)"]}}
        """,
    )
    net = Net(x=[1, 4])
    y = net.op("Mul", net.op("Sigmoid", "x"), net.op("Sin", net.op("Relu", "x")))
    assert operators(split(net.model(y), tmp_path, chip)["core_2"]) == ["Sigmoid", "Mul"]


# ---- The host ----


@pytest.mark.parametrize("fallback", ["node", "split"])
def test_node_that_the_host_lacks_is_rewritten_or_fails_the_model(fallback, tmp_path):
    chip = write_target(
        tmp_path,
        f"""
        fallback: {fallback}
        operators: [Relu, Add]
        host_operators: {{"Abs, Div, Add": supported, Softmax: {{require: axis == 0}}}}
        """,
    )

    def after_relu(op):
        net = Net(x=[2, 4])
        return net.model(net.op(op, net.op("Relu", "x")))

    assert places(check(after_relu("Softsign"), tmp_path, chip, AS_WRITTEN, ok=1)) == "an"
    converted = convert(after_relu("Softsign"), tmp_path, "--target", chip)
    assert operators(converted) == ["Relu", "Abs", "Add", "Div"]
    for op, cause in {
        "Sin": "the host has no Sin",
        "Softmax": "host, Softmax: axis must be 0",
    }.items():
        report = check(after_relu(op), tmp_path, chip, ok=1)
        assert places(report) == "an" and cause in report["nodes"][1]["reason"]
        for command in ("convert", "split"):
            done = tenon(
                command, tmp_path / "source.onnx", "--target", chip, "-o", tmp_path / "out", ok=1
            )
            assert cause in done.stderr and not (tmp_path / "out").exists()


def test_fatal_condition_does_not_fall_back(tmp_path):
    chip = write_target(
        tmp_path,
        """
        fallback: node
        operators:
          Sin, Softsign: {require: {that: input.rank == 7, fatal: true}}
          Div: supported
        """,
    )
    net = Net(x=[2, 4])
    assert places(check(net.model(net.op("Sin", net.op("Cos", "x"))), tmp_path, chip, ok=1)) == "hn"
    net = Net(x=[2, 4])
    assert "Softsign" not in operators(
        convert(net.model(net.op("Softsign", "x")), tmp_path, "--target", chip)
    )


def test_no_rewrite_ends_in_a_fatal_cast(tmp_path):
    net = Net(x=[1, 3, 4, 2, 2])
    model = net.model(net.op("ArgMax", net.op("Relu", "x"), axis=-1))
    assert places(check(model, tmp_path, "qnn")) == "ah"


# ---- The model as a whole ----


def limited(tmp_path, limits):
    return write_target(tmp_path, f"operators: [Relu, Add, Cast, 'lab:Mystery']\nmodel: {limits}")


def test_convert_writes_an_ir_version_that_the_target_reads(tmp_path):
    chip, net = limited(tmp_path, "{ir_version: 8}"), Net(x=[2])
    model = net.model(net.op("Relu", "x"), opset=21)
    (problem,) = check(model, tmp_path, chip, AS_WRITTEN, ok=1)["model_problems"]
    assert problem["detail"] == "the model has 10"
    converted = convert(model, tmp_path, "--target", chip)
    assert (converted.ir_version, converted.opset_import[0].version) == (8, 18)
    assert (
        "needs 10"
        in check(model, tmp_path, chip, "--opset", 21, ok=1)["model_problems"][0]["detail"]
    )


def test_opset_of_another_domain(tmp_path):
    chip, x = limited(tmp_path, "{domains: {lab: 1-2}}"), randn(2)
    for version, status in ((2, 0), (3, 1)):
        used = make_model(
            [node("Mystery", "x", "y", domain="lab")], {"x": x}, {"y": x}, domains={"lab": version}
        )
        check(used, tmp_path, chip, ok=status)
    unused = make_model([node("Relu", "x", "y")], {"x": x}, {"y": x}, domains={"lab": 3})
    check(unused, tmp_path, chip, AS_WRITTEN, ok=1)
    assert len(convert(unused, tmp_path, "--target", chip).opset_import) == 1


@pytest.mark.parametrize(
    ("holds", "fails", "cause"),
    [
        ("{max_weights: 4 kB}", "{max_weights: 3999}", "weights of up to"),
        ("{require: len(inputs) <= 2}", "{require: len(inputs) <= 1}", "inputs must be at most 1"),
        ("{require: 'outputs[0].rank == 2'}", "{require: 'outputs[0].rank == 4'}", "rank = 2"),
        ("{fixed_shapes: false}", "{fixed_shapes: true}", "'x' is float32"),
    ],
)
def test_limit_on_the_whole_model(holds, fails, cause, tmp_path):
    net = Net(x=["batch", 1000], z=[1000])
    weight = net.weight(1000)
    model = net.model(net.op("Add", net.op("Add", net.op("Add", "x", weight), "z"), weight))
    assert check(model, tmp_path, limited(tmp_path, holds))["model_problems"] == []
    flags = (tmp_path / "source.onnx", "--target", limited(tmp_path, fails))
    assert cause in " ".join(tenon("check", *flags, ok=1).stdout.split())
    assert cause in tenon("convert", *flags, "-o", tmp_path / "out.onnx", ok=1).stderr


# ---- Layout ----


def test_channels_last_device_takes_the_transposes_at_the_edges(tmp_path):
    net = Net(x=[1, 5, 6, 3])
    y = net.conv(net.op("Transpose", "x", perm=[0, 3, 1, 2]), 3, 4)
    model = net.model(net.op("Transpose", y, perm=[0, 2, 3, 1]), net.op("Relu", y))
    text = 'fallback: split\noperators: {Conv: {require: "Y.device_shape[-1] <= 6"}, Relu: }\n'
    assert places(check(model, tmp_path, write_target(tmp_path, text))) == "haha"
    chip = write_target(
        tmp_path, text.replace("<= 6", "== 4") + "layout: channels_last\nbatch_axis: false"
    )
    assert list(split(model, tmp_path, chip)) == ["core"]
    (core,) = json.loads((tmp_path / "parts/manifest.json").read_text())["parts"]
    shapes = [each["device_shape"] for each in core["inputs"] + core["outputs"]]
    assert shapes == [[5, 6, 3], [5, 6, 4], [5, 6, 4]]


@pytest.mark.parametrize(
    ("shape", "op", "inputs", "attributes", "verdict"),
    [
        ([1, 3, 4], "Softmax", [], {"axis": 1}, "supported"),
        ([1, 3, 4], "Softmax", [], {"axis": -3}, "unsupported"),
        ([2, 3, 4], "Softmax", [], {}, "unsupported"),
        (["batch", 3], "Softmax", [], {}, "depends"),
        ([1, 1, 4], "Transpose", [], {"perm": [1, 0, 2]}, "unsupported"),
        ([1, 3, 4], "Transpose", [], {"perm": [0, 2, 1]}, "supported"),
        ([1, 3, 4], "ReduceSum", [[0]], {}, "unsupported"),
        ([1, 3, 4], "ReduceSum", [[2]], {}, "supported"),
        ([2, 3, 4], "Relu", [], {}, "supported"),
    ],
)
def test_device_with_no_batch_axis(shape, op, inputs, attributes, verdict, tmp_path):
    chip = write_target(
        tmp_path,
        """
        fallback: node
        batch_axis: false
        operators: [Softmax, Transpose, ReduceSum, Relu: {batch_axis: true}]
        """,
    )
    net = Net(x=shape)
    model = net.model(net.op(op, "x", *inputs, **attributes))
    assert check(model, tmp_path, chip, AS_WRITTEN)["nodes"][0]["verdict"] == verdict


# ---- The built-in targets that use these ----


def test_webgpu_gets_opset_21_at_most(tmp_path):
    net = Net(x=[1, 4, 4, 4])
    model = net.model(net.conv("x", 4, 4, 3), opset=22)
    check(model, tmp_path, "webgpu", AS_WRITTEN, ok=1)
    assert convert(model, tmp_path, "--target", "webgpu").opset_import[0].version == 21


def test_webgpu_never_gets_an_input_that_it_ignores(tmp_path):
    feeds = {"x": randn(1, 2, 4, 4), "z": randn(1, 2, 4, 4, seed=1)}
    fused = node("FusedConv", ["x", "w", "", "z"], "y", domain="com.microsoft", activation="Relu")
    model = make_model(
        [fused], feeds, {"y": feeds["z"]}, {"w": randn(2, 2, 1, 1)}, domains={"com.microsoft": 1}
    )
    assert places(check(model, tmp_path, "webgpu", AS_WRITTEN, ok=1)) == "n"
    assert operators(convert(model, tmp_path, "--target", "webgpu")) == ["Conv", "Add", "Relu"]

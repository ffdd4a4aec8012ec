"""What a CI job uses: tables of models by targets, reports in its formats, and baselines."""

import json

import junitparser
import numpy as np
import pytest
from sarif_pydantic import Sarif

from support import randn, save, tenon, tenon_json
from target_support import Net

HOSTILE = '<b>"&|`x`\x01'


def network(*middle):
    net = Net(x=[1, 4, 8, 8])
    net.section = f"/{HOSTILE}/"
    y = net.conv("x", 4, 4, 3)
    for op in middle:
        y = net.op(op, y)
    return net.model(net.conv(y, 4, 4))


@pytest.fixture
def models(tmp_path):
    return save(network("Relu"), tmp_path / "good.onnx"), save(
        network("Sin"), tmp_path / "a b.onnx"
    )


def test_table_of_models_by_targets(models):
    lines = tenon("check", *models, "--target", "metis,qnn").stdout.splitlines()
    assert lines[0].split() == ["metis", "qnn"]
    assert lines[1].split()[-2:] == ["yes", "yes"]
    assert lines[2].split()[-2].endswith("%")


def test_all_means_every_built_in_target(models):
    text = tenon("check", models[0], "--target", "all").stdout
    for target in tenon_json("targets")["targets"]:
        assert f"\n  {target['name']}" in text


def test_reports_for_ci_are_valid_and_name_the_blocker(models, tmp_path):
    files = {kind: tmp_path / f"report.{kind}" for kind in ("markdown", "junit", "sarif")}
    flags = [word for kind, path in files.items() for word in (f"--{kind}", path)]
    tenon("check", *models, "--target", "metis,coelanox", "--strict", *flags, ok=1)

    (suite,) = junitparser.JUnitXml.fromfile(str(files["junit"]))
    assert (suite.tests, suite.failures) == (4, 1)
    (failed,) = (case for case in suite if not case.is_passed)
    assert failed.name.endswith("a b.onnx") and "Sin" in failed.system_out

    (run,) = Sarif.model_validate_json(files["sarif"].read_text()).runs
    assert any("Sin" in result.message.text for result in run.results)
    assert "a%20b.onnx" in files["sarif"].read_text()

    markdown = files["markdown"].read_text()
    assert "**failed**" in markdown and "Sin" in markdown and "<b>" not in markdown


def test_baseline_fails_only_on_what_got_worse(tmp_path):
    path, baseline = tmp_path / "m.onnx", tmp_path / "baseline.json"
    flags = (path, "--target", "metis", "--strict")
    save(network("Sin"), path)
    baseline.write_text(tenon("check", *flags, "--json", ok=1).stdout)
    tenon("check", *flags, "--baseline", baseline)
    save(network("Relu"), path)
    tenon("check", *flags, "--baseline", baseline)
    save(network("Sin", "Cos"), path)
    report = tenon_json("check", *flags, "--baseline", baseline, ok=1)
    assert "Cos is newly unsupported" in report["regression"]
    baseline.write_text("{}")
    assert "no report" in tenon("check", *flags, "--baseline", baseline, ok=2).stderr


def test_split_has_the_gates_and_verifies(models, tmp_path):
    flags = (models[1], "--target", "metis", "-o", tmp_path / "parts")
    for gate in (["--strict"], ["--min-accelerated", 0.99]):
        tenon("split", *flags, *gate, ok=1)
        assert not (tmp_path / "parts").exists()
    assert "largest difference 0" in tenon("split", *flags, "--verify").stdout
    assert json.loads((tmp_path / "parts/manifest.json").read_text())["parts"]


def test_blockers_are_ranked_by_what_fixing_them_gains(tmp_path):
    net = Net(x=[1, 4, 8, 8])
    y = net.conv(net.op("Cos", net.conv("x", 4, 4)), 4, 64, 3)
    path = save(net.model(net.conv(net.op("Sin", y), 64, 4, 3)), tmp_path / "m.onnx")
    report = tenon_json("check", path, "--target", "metis")
    first, second = report["problems"]
    assert "Sin" in first["cause"] and "Cos" in second["cause"]
    gained = (first["gain"] + second["gain"]) / report["compute"]
    assert report["accelerated_compute"] + gained == pytest.approx(1)
    assert report["bytes_in"] == 4 * 4 * 8 * 8


def test_nothing_accelerated_does_not_fit(tmp_path):
    net = Net(x=[1, 4])
    path = save(net.model(net.op("Sin", "x")), tmp_path / "m.onnx")
    assert not tenon_json("check", path, "--target", "metis", ok=1)["fits"]


def test_a_failed_condition_is_blamed_before_the_opset(tmp_path):
    net = Net(x=[2, 4, 8, 8])
    halves = net.op("Split", net.conv("x", 4, 4), axis=0, num_outputs=2, outputs=2)
    path = save(net.model(*halves, opset=18), tmp_path / "m.onnx")
    (problem,) = tenon_json("check", path, "--target", "metis")["problems"]
    assert "axis" in problem["cause"] and "opset" not in problem["cause"]


@pytest.mark.parametrize(("shift", "matched"), [(0.5, 1), (40, 0)])
def test_raw_heads_are_compared_by_their_boxes(shift, matched, tmp_path):
    head = np.zeros((1, 6, 100), np.float32)
    head[0, :2], head[0, 2:4], head[0, 4, ::10] = np.arange(100) * 30, 20, 0.9

    def detector(name, boxes):
        net = Net(x=[1, 1, 1, 1])
        nothing = net.op("Mul", net.op("Reshape", "x", np.array([1, 1, 1])), 0.0)
        return save(net.model(net.op("Add", nothing, boxes)), tmp_path / name)

    moved = head + np.float32([shift, 0, 0, 0, 0, 0])[:, None]
    np.savez(tmp_path / "in.npz", x=randn(1, 1, 1, 1))
    report = tenon_json(
        "compare", detector("a.onnx", head), detector("b.onnx", moved), "-i", tmp_path / "in.npz"
    )
    assert (report["agreement_kind"], report["agreement"]) == ("overlap", matched)

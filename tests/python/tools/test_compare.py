"""Comparing two models."""

import numpy as np
import pytest

from fusion_support import Graph
from support import make_model, node, randn, run_ort, save, tenon, tenon_json


def chain(slope, tail="y"):
    nodes = [
        node("Conv", "x w", "conv"),
        node("Mul", "conv half", "scaled"),
        node("LeakyRelu", "scaled", "active", alpha=slope, name="activation"),
        node("Tanh", "active", [tail]),
    ]
    weights = {"w": randn(4, 2, 3, 3), "half": np.float32(0.5)}
    return make_model(nodes, {"x": randn(1, 2, 8, 8)}, [tail], weights)


@pytest.fixture
def compare(tmp_path):
    def arguments(first, second, **feeds):
        np.savez(tmp_path / "in.npz", **feeds)
        paths = save(first, tmp_path / "a.onnx"), save(second, tmp_path / "b.onnx")
        return "compare", *paths, "-i", tmp_path / "in.npz"

    return arguments


def test_the_first_divergence_is_marked(compare):
    x = randn(1, 2, 8, 8)
    command = compare(chain(0.1), chain(0.2), x=x)
    report = tenon_json(*command)
    errors = {each["name"]: each["max_error"] for each in report["tensors"]}
    assert list(errors) == ["conv", "scaled", "active", "y"]
    assert errors["scaled"] == 0 and report["first_divergence"] == "active"
    want = np.abs(run_ort(chain(0.1), {"x": x})["y"] - run_ort(chain(0.2), {"x": x})["y"]).max()
    assert errors["y"] == pytest.approx(want, rel=1e-4)
    assert "active (LeakyRelu)   <- first divergence" in tenon(*command).stdout
    tenon(*command, "--tolerance", 1e-3, ok=1)


def test_equal_models_agree_even_when_their_outputs_are_renamed(compare):
    report = tenon_json(
        *compare(chain(0.1), chain(0.1, "z"), x=randn(1, 2, 8, 8)), "--tolerance", 0
    )
    assert report["first_divergence"] is None and report["outputs"][0]["max_error"] == 0


@pytest.mark.parametrize("op", ["Sqrt", "Transpose"])
def test_nan_and_other_shapes_are_divergences(compare, op):
    x = np.array([[-1, 0, 1]], np.float32)
    models = (make_model([node(name, "x", "y")], {"x": x}, ["y"]) for name in ("Identity", op))
    command = compare(*models, x=x)
    assert tenon_json(*command)["first_divergence"] == "y"
    tenon(*command, "--min-snr", 0, ok=1)


def test_names_stay_text_on_the_page(compare, tmp_path):
    name = "<script>alert(1)</script>"
    command = compare(chain(0.1, name), chain(0.2, name), x=randn(1, 2, 8, 8))
    tenon(*command, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<script" not in page and "alert(1)" in page and "<svg" in page


def detector(boost, shift):
    g = Graph()
    boxes, scores = g.input(6, 4), g.input(6)
    best, order = g.TopK(g.Add(scores, np.array(boost, np.float32)), [4], outputs=2)
    return g.model(g.Add(g.Gather(boxes, order), shift), best)


@pytest.mark.parametrize(
    ("boost", "shift", "agreement"),
    [([0, 0, 0, 9, 0, 0], 0.1, 1), ([0, 0, 0, 0, 0, 9], 0.1, 0.75), ([0] * 6, 3.0, 0)],
)
def test_detections_are_matched_by_overlap_not_by_position(compare, boost, shift, agreement):
    corners = np.arange(6, dtype=np.float32)[:, None] * 10 + np.array([0, 0, 5, 5], np.float32)
    scores = np.arange(6, 0, -1, dtype=np.float32)
    models = detector([0] * 6, 0.0), detector(boost, shift)
    report = tenon_json(*compare(*models, input0=corners, input1=scores))
    assert (report["agreement_kind"], report["agreement"]) == ("overlap", agreement)


def test_one_nan_among_nearly_equal_values_misses_the_gate(compare):
    x = np.array([[-1, 1, 1.001]], np.float32)
    models = (make_model([node(op, "x", "y")], {"x": x}, ["y"]) for op in ("Identity", "Sqrt"))
    tenon(*compare(*models, x=x), "--min-snr", 20, ok=1)

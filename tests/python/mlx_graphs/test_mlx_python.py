"""tenon.mlx: the functions of mlx-onnx, on live functions and modules."""

import io
import json
import os

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import onnx
import pytest

import tenon
from mlx_support import cnn, each, integers, normal, to_numpy, trained, transformer
from support import assert_close, run_ort
from tenon import mlx as exporter


def assert_runs_as(path, function, *args):
    session = tenon.InferenceSession(path)
    feeds = {port.name: to_numpy(a) for port, a in zip(session.get_inputs(), args, strict=True)}
    result = function(*args)
    for got in (session.run(None, feeds), run_ort(path, feeds).values()):
        for value, want in zip(got, result if isinstance(result, list) else [result], strict=True):
            assert_close(value, to_numpy(want))


def test_a_live_module_passes_exports_and_runs(tmp_path):
    model, x = cnn(), normal(2, 16, 16, 3)
    assert exporter.export_onnx_compatibility_report(model, x)["ready_for_stub_conversion"]
    path = exporter.export_onnx(tmp_path / "new/folder/cnn.onnx", model, x, model_name="cnn")
    assert path == str(tmp_path / "new/folder/cnn.onnx")
    assert (onnx.load(path).graph.name, onnx.load(path).opset_import[0].version) == ("cnn", 18)
    assert_runs_as(path, model, x)


def test_nothing_is_lost_that_json_would_lose(tmp_path):
    turned, flags = normal(3, 2).T, normal(3) > 0
    mx.eval(turned, flags)

    def function(x):
        return [
            mx.isinf(x / 0),
            (mx.arange(250, 260, dtype=mx.uint8) // mx.arange(1, 11, dtype=mx.uint8)).astype(
                mx.int8
            ),
            x[:, ::3].sum(),
            mx.where(flags, x * turned, mx.nan),
        ]

    assert_runs_as(
        exporter.export_onnx(tmp_path / "m.onnx", function, normal(2, 3)), function, normal(2, 3)
    )


def test_a_function_whose_weights_are_still_in_their_file(tmp_path):
    model, x = cnn(), normal(2, 16, 16, 3)
    mx.export_function(str(tmp_path / "cnn.mlxfn"), lambda x: model(x), x)
    saved = mx.import_function(str(tmp_path / "cnn.mlxfn"))
    assert_runs_as(exporter.export_onnx(tmp_path / "m.onnx", saved, x), model, x)


def test_bfloat16_weights_become_float32(tmp_path):
    weights = normal(5, dtype=mx.bfloat16)
    mx.eval(weights)
    with pytest.warns(tenon.TenonWarning, match="bfloat16 is computed in float32"):
        path = exporter.export_onnx(tmp_path / "m.onnx", lambda x: x * weights, normal(5))
    assert_runs_as(path, lambda x: x * weights, normal(5))


def test_graph_ir_has_its_fields_and_keywords():
    def function(x, flag, *, scale, bias):
        return (x * scale + bias).reshape(-1) - mx.inf if flag else x

    args, kwargs = (normal(2, 1), True), {"scale": normal(2, 1), "bias": np.ones((2, 1), "f")}
    graph = exporter.export_ir(function, *args, **kwargs)
    assert (
        list(graph) == "ir_version shapeless inputs keyword_inputs outputs constants nodes".split()
    )
    assert [keyword["name"] for keyword in graph["keyword_inputs"]] == ["bias", "scale"]
    assert graph["constants"][0]["values"] == float("inf")
    text = exporter.export_ir_json(function, *args, **kwargs)
    assert f"[[{2**64 - 1}]]" in text and '"values":"inf"' in text
    assert exporter.ir_to_onnx_json(graph) == exporter.ir_to_onnx_json(text)
    assert exporter.ir_to_onnx_json(graph) == exporter.export_onnx_json(function, *args, **kwargs)


def test_every_kind_of_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = exporter.export_ir_json(mx.exp, normal(2))
    (tmp_path / "g.json").write_text(text)
    for source in (text, json.loads(text), "g.json", tmp_path / "g.json", io.StringIO(text)):
        assert json.loads(exporter.ir_compatibility_report_json(source))["total_nodes"] == 1
    assert exporter.ir_to_onnx("m.onnx", io.BytesIO(text.encode()), opset=13) == str(
        tmp_path / "m.onnx"
    )
    assert onnx.load("m.onnx").opset_import[0].version == 13


@pytest.mark.parametrize(
    ("options", "files"),
    [
        ({"external_data": True}, ["m.data", "m.onnx"]),
        ({"external_data": True, "external_data_file": "w.bin"}, ["m.onnx", "w.bin"]),
        ({"external_data": True, "external_data_size_threshold": 10**6}, ["m.onnx"]),
        ({"external_data_file": "w.bin"}, ["m.onnx"]),
    ],
)
def test_external_data(tmp_path, options, files):
    layer = trained(nn.Linear(32, 32))
    path = exporter.export_onnx(tmp_path / "m.onnx", layer, normal(1, 32), **options)
    assert sorted(os.listdir(tmp_path)) == files
    assert_runs_as(path, layer, normal(1, 32))


def test_errors_are_those_of_mlx_onnx(tmp_path):
    path, graph = tmp_path / "m.onnx", exporter.export_ir(mx.exp, normal(2))
    with pytest.raises(NotImplementedError, match=r"(?s)\[ir.lowering\] unsupported.*Inverse"):
        exporter.export_onnx(path, mx.linalg.inv, normal(2, 2))
    for source in ("{", "", "missing.json", tmp_path / "missing.json"):
        with pytest.raises(ValueError, match=r"JSON|no file"):
            exporter.ir_to_onnx(path, source)
    for options in ({"opset": 0}, {"model_name": ""}, {"external_data_size_threshold": -1}):
        with pytest.raises(ValueError, match=next(iter(options))):
            exporter.ir_to_onnx(path, graph, **options)
    with pytest.raises(ValueError, match="open file"):
        exporter.ir_to_onnx(io.BytesIO(), graph)
    for target, source in ((path, graph | {"nodes": []}), (path, "[1]"), (tmp_path, graph)):
        with pytest.raises(RuntimeError) as caught:
            exporter.ir_to_onnx(target, source)
        assert not isinstance(caught.value, ValueError | NotImplementedError)
    with pytest.raises(ValueError, match="at least one array"):
        exporter.export_onnx(path, lambda x: None, normal(2))
    with pytest.raises(TypeError, match="shapeless"):
        exporter.export_ir(mx.exp, normal(2), shapeless=1)
    with pytest.raises(TypeError, match="external_data"):
        exporter.ir_to_onnx(path, graph, external_data="yes")
    assert not path.exists()


def test_a_module_in_training_is_pointed_out_and_left_unchanged():
    norm = nn.BatchNorm(3)
    with pytest.warns(tenon.TenonWarning, match="BatchNorm is in training mode"):
        exporter.export_ir(norm, normal(4, 3))
    assert norm.running_mean.tolist() == [0, 0, 0]


def test_dynamic_axes_from_an_example_of_one(tmp_path):
    model, axes = transformer(), {0: {0: "rows", -1: "length"}}
    path = exporter.export_onnx(
        tmp_path / "m.onnx", model, integers(0, 20, 1, 4), dynamic_axes=axes
    )
    assert tenon.InferenceSession(path).get_outputs()[0].shape == ["rows", "length", 20]
    for shape in ((1, 1), (7, 13)):
        assert_runs_as(path, model, integers(0, 20, *shape))


@pytest.mark.parametrize(
    "function",
    [lambda x: x + normal(8, 2)[: x.shape[1]], lambda x: x.reshape(3, -1, 8).sum(1)],
    ids=["bounded", "in fours"],
)
def test_dynamic_axes_find_sizes_that_the_function_takes(tmp_path, function):
    path = exporter.export_onnx(
        tmp_path / "m.onnx", function, normal(3, 8, 2), dynamic_axes={"A": [1]}
    )
    assert_runs_as(path, function, normal(3, 4, 2))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x[: min(x.shape[0] - 1, 8)], "does not match MLX at batch"),
        (lambda x: x / len(x), "constant"),
    ],
)
def test_dynamic_axes_refuse_what_two_traces_do_not_explain(tmp_path, function, cause):
    with pytest.raises(NotImplementedError, match=cause):
        exporter.export_onnx(tmp_path / "m.onnx", function, normal(5, 2), dynamic_axes={0: [0]})
    assert not os.listdir(tmp_path)


def test_a_window_holds_at_every_size_if_the_example_is_longer(tmp_path):
    function = each(lambda x: x[-40:], lambda x: x[:40])
    path = exporter.export_onnx(tmp_path / "m.onnx", function, normal(50, 2), dynamic_axes={0: [0]})
    for length in (1, 30, 90):
        assert_runs_as(path, function, normal(length, 2))


def test_a_decoder_step_with_a_growing_cache(tmp_path):
    def step(x, cache):
        q = nn.RoPE(4)(x, offset=cache.shape[2])
        keys = mx.concatenate([cache, q], 2)
        return [mx.fast.scaled_dot_product_attention(q, keys, keys, scale=0.5, mask="causal"), keys]

    def arguments(new, past):
        return normal(1, 2, new, 4), normal(1, 2, past, 4, seed=1)

    axes = {0: {2: "new"}, 1: {2: "past"}}
    path = exporter.export_onnx(tmp_path / "m.onnx", step, *arguments(3, 4), dynamic_axes=axes)
    for sizes in ((5, 0), (1, 1), (2, 19)):
        assert_runs_as(path, step, *arguments(*sizes))

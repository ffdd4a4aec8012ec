"""An input with a default: a value for it is honoured or refused by name, and never ignored."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

import tenon as library
from support import (
    assert_close,
    make_model,
    node,
    operators,
    randn,
    run_tenon,
    save,
    tenon,
    tenon_json,
)

X, W, OTHER_W = randn(1, 8, 6, 6), randn(8, 8, 1, 1), randn(8, 8, 1, 1, seed=1)
B, HOT = randn(8), np.float32([2.5])


def network(*listed, ir_version=8):
    weights = {"w": W, "b": B, "heat": np.float32([1])}
    nodes = [node("Conv", "x w b", "c"), node("Relu", "c", "r"), node("Div", "r heat", "y")]
    inputs = {name: weights[name] for name in listed} | {"x": X}
    model = make_model(nodes, inputs, ["y"], weights, opset=13)
    model.ir_version = ir_version
    return model


def expected(w=W, heat=1):
    y = np.einsum("oi,nihw->nohw", w[:, :, 0, 0], X) + B[:, None, None]
    return {"y": np.float32(np.maximum(y, 0) / heat)}


@pytest.mark.parametrize("package", [False, True, ["--target", "metis"]])
def test_a_default_holds_unless_it_is_overridden(package):
    model = network("heat")
    assert_close(run_tenon(model, {"x": X}, package=package), expected())
    assert_close(run_tenon(model, {"x": X, "heat": HOT}, package=package), expected(heat=HOT))


def test_each_way_to_name_a_default_on_the_command_line(tmp_path):
    path = save(network("heat"), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "heat.json").write_text('{"heat": [2.5]}')
    np.save(tmp_path / "heat.npy", HOT)
    ways = [["x.npy", "heat.json"], ["heat=heat.npy", "x.npy"]]
    for folder, order in (("last", ["x", "heat"]), ("first", ["heat", "x"])):
        (tmp_path / folder).mkdir()
        for i, name in enumerate(order):
            tensor = numpy_helper.from_array({"x": X, "heat": HOT}[name], name)
            onnx.save_tensor(tensor, tmp_path / folder / f"input_{i}.pb")
        ways.append([folder])
    for way in ways:
        tenon("run", path, *(x for each in way for x in ("-i", each)), "-o", "y.npy", cwd=tmp_path)
        assert_close(np.load(tmp_path / "y.npy"), expected(heat=HOT)["y"])

    onnx.save_tensor(numpy_helper.from_array(HOT, "cold"), tmp_path / "last/input_1.pb")
    assert "'cold'" in tenon("run", path, "-i", tmp_path / "last", ok=2).stderr


@pytest.mark.parametrize("command", ["convert", "split"])
def test_written_models_keep_a_default(tmp_path, command):
    source = save(network("heat"), tmp_path / "m.onnx")
    (tmp_path / "out").mkdir()
    tenon(
        command,
        source,
        "--target",
        "metis",
        "-o",
        tmp_path / "out" / ("m.onnx" * (command == "convert")),
    )
    order = ["m", "preamble", "core", "postamble"]
    paths = [path for name in order if (path := tmp_path / f"out/{name}.onnx").exists()]
    for given, want in (({}, expected()), ({"heat": HOT}, expected(heat=HOT))):
        values = {"x": X} | given
        for path in paths:
            onnx.checker.check_model(path, full_check=True)
            session = ort.InferenceSession(path)
            ports = session.get_inputs() + session.get_overridable_initializers()
            results = session.run(None, {x.name: values[x.name] for x in ports if x.name in values})
            values |= zip((y.name for y in session.get_outputs()), results, strict=True)
        assert_close(values["y"], want["y"])


def test_a_default_may_decide_a_shape():
    nodes = [node("TopK", "x k", "y at")]
    model = make_model(nodes, {"x": randn(5), "k": ("int64", [1])}, ["y"], {"k": np.int64([2])})
    x = np.float32([3, 1, 4, 1, 5])
    assert run_tenon(model, {"x": x}, package=True)["y"].tolist() == [5, 4]
    assert run_tenon(model, {"x": x, "k": [3]}, package=True)["y"].tolist() == [5, 4, 3]


@pytest.mark.parametrize("listed", [["heat"], ["w", "b", "heat"]])
def test_python_overrides_as_onnx_runtime_does(listed):
    content = network(*listed).SerializeToString()
    ours, theirs = library.InferenceSession(content), ort.InferenceSession(content)
    for ports in ("get_inputs", "get_overridable_initializers"):
        got, want = (
            {(x.name, x.type, *x.shape) for x in getattr(s, ports)()} for s in (ours, theirs)
        )
        assert got == want
    values = {"w": OTHER_W, "b": -B, "heat": HOT}
    for names in (*([name] for name in listed), [], listed):
        feed = {"x": X} | {name: values[name] for name in names}
        assert_close(ours.run(None, feed)[0], theirs.run(None, feed)[0])


def test_listed_weights_compile_as_if_they_were_not_listed(tmp_path):
    listed = save(network("w", "b", "heat"), tmp_path / "listed.onnx")
    plain = save(network(), tmp_path / "plain.onnx")
    results = []
    for path in (listed, plain):
        done = tenon_json("convert", path, "--target", "metis", "-o", tmp_path / "out.onnx")
        results.append((done["accelerated_compute"], operators(tmp_path / "out.onnx")))
    assert results[0] == results[1] == (1, ["Conv", "Relu"])
    assert "--overridable" in tenon("convert", listed, "-o", tmp_path / "out.onnx").stderr


def test_listed_weights_are_overridden_or_refused_by_name():
    model, feeds = network("w", "b", "heat"), {"x": X, "w": OTHER_W}
    assert_close(run_tenon(model, feeds), expected(OTHER_W))
    for names in ("w,heat", "*"):
        assert_close(run_tenon(model, feeds, package=["--overridable", names]), expected(OTHER_W))
    with pytest.raises(AssertionError, match=r"input 'w': it is a constant.*--overridable"):
        run_tenon(model, feeds, package=True)
    with pytest.raises(AssertionError, match="input 'heat': it is a constant"):
        run_tenon(network("heat"), {"x": X, "heat": HOT}, package=["--freeze", "heat"])
    with pytest.raises(AssertionError, match="no input named 'x' has a default"):
        run_tenon(model, feeds, "--overridable", "x")


def test_before_ir_version_4_a_listed_initializer_is_a_constant():
    model = network("w", "b", "heat", ir_version=3)
    assert_close(run_tenon(model, {"x": X}), expected())
    with pytest.raises(AssertionError, match=r"input 'heat'.*IR version 4"):
        run_tenon(model, {"x": X, "heat": HOT})
    session = library.InferenceSession(model.SerializeToString())
    assert session.get_overridable_initializers() == []
    with pytest.raises(library.TenonError, match="input 'heat'"):
        session.run(None, {"x": X, "heat": HOT})


def test_samples_cannot_override_unnoticed(tmp_path):
    path = save(network("heat"), tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", x=X, heat=HOT)
    done = tenon(
        "convert",
        path,
        "--calibrate",
        tmp_path / "in.npz",
        "--target",
        "cpu",
        "-o",
        tmp_path / "q.onnx",
        ok=2,
    )
    assert "input 'heat' has a default" in done.stderr

"""A file that changes during or after loading gives the same answers or an error."""

import os
import pickle
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tenon as library
from support import TENON, assert_close, make_model, node, randn, run_ort, save, tenon

SIZE = 300
FEED = {"x": np.array([100, 299])}
KINDS = ["model.onnx", "external.onnx", "plain.tenon", "compressed.tenon"]


def dense(seed):
    nodes = [node("Gather", "table x", "e"), node("MatMul", "e w", "y")]
    weights = {"table": randn(SIZE, SIZE, seed=seed), "w": randn(SIZE, SIZE, seed=seed + 10)}
    model = make_model(nodes, {"x": ("int64", [2])}, ["y"], weights)
    model.doc_string = f"version {seed}"
    return model


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("version") for _ in range(2)]
    for seed, folder in enumerate(folders):
        source = save(dense(seed), folder / "model.onnx")
        onnx.save(
            dense(seed), folder / "external.onnx", save_as_external_data=True, location="w.data"
        )
        tenon("package", source, "-o", folder / "plain.tenon")
        tenon("package", source, "-o", folder / "compressed.tenon", "--compress")
    return folders


def live_copy(kind, versions, tmp_path):
    """The model to load, and the file with its weights."""
    shutil.copytree(versions[0], tmp_path, dirs_exist_ok=True)
    return tmp_path / kind, tmp_path / ("w.data" if kind == "external.onnx" else kind)


def write_over(path, content):
    """In place, and with the old times, as `rsync --inplace` may leave them."""
    before = path.stat()
    with path.open("r+b") as file:
        file.write(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("kind", KINDS)
def test_a_session_needs_no_file_once_it_is_loaded(kind, versions, tmp_path):
    path, weights = live_copy(kind, versions, tmp_path)
    session = library.InferenceSession(path, threads=1)
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    shutil.copyfile(versions[1] / weights.name, weights)
    assert_close(session.run(None, FEED)[0], run_ort(dense(0), FEED)["y"], atol=1e-4)
    os.truncate(weights, 0)
    assert_close(session.run(None, FEED)[0], run_ort(dense(0), FEED)["y"], atol=1e-4)
    assert session.get_modelmeta().description == "version 0"
    if weights == path:
        with pytest.raises(library.FileError, match="written over"):
            pickle.dumps(session)


@pytest.mark.parametrize("kind", KINDS)
def test_mapping_is_an_option(kind, versions, tmp_path):
    path, weights = live_copy(kind, versions, tmp_path)
    session = library.InferenceSession(path, threads=1, map_weights=True)
    assert str(weights) in Path("/proc/self/maps").read_text()
    assert_close(session.run(None, FEED)[0], run_ort(dense(0), FEED)["y"], atol=1e-4)


@pytest.mark.parametrize("change", ["overwrite", "truncate", "rename"])
@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_change_between_reading_the_graph_and_the_weights(kind, change, versions, tmp_path):
    """`package` waits at the pipe that brings its key, with the model open."""
    path, weights = live_copy(kind, versions, tmp_path)
    key, pipe = tmp_path / "key.pem", tmp_path / "pipe"
    tenon("keygen", key)
    tenon("package", path, "-o", tmp_path / "want", "--sign", key)
    os.mkfifo(pipe)
    command = [TENON, "package", path, "-o", tmp_path / "got", "--sign", pipe]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        with pipe.open("wb") as waiting:
            other = versions[1] / weights.name
            if change == "overwrite":
                write_over(weights, other.read_bytes())
            elif change == "truncate":
                os.truncate(weights, 100)
            else:
                os.replace(shutil.copy(other, tmp_path / "new"), weights)
            waiting.write(key.read_bytes())
        complaint = process.communicate(timeout=60)[1]
    if change == "rename" and weights == path:
        assert (tmp_path / "got").read_bytes() == (tmp_path / "want").read_bytes()
    else:
        assert process.returncode == 2
        assert f"'{weights.name}' changed while it was being read" in complaint
        assert not (tmp_path / "got").exists()


@pytest.mark.parametrize("kind", KINDS)
def test_loading_while_another_thread_copies_over_the_file(kind, versions, tmp_path):
    path, weights = live_copy(kind, versions, tmp_path)
    wanted = [run_ort(dense(seed), FEED)["y"] for seed in range(2)]
    done = threading.Event()

    def copy_in_turns():
        while not done.is_set():
            for folder in versions:
                shutil.copyfile(folder / weights.name, weights)
                done.wait(0.002)

    writer = threading.Thread(target=copy_in_turns)
    writer.start()
    try:
        for _ in range(40):
            try:
                got = library.InferenceSession(path, threads=1).run(None, FEED)[0]
            except library.TenonError:
                continue
            assert any(np.allclose(got, want, atol=1e-3) for want in wanted)
    finally:
        done.set()
        writer.join()


def test_large_weights_are_found_wherever_a_model_keeps_them(tmp_path):
    a, b, c, d = (randn(100, 100, seed=seed) for seed in range(4))
    mask = a > 0
    inner = helper.make_graph(
        [node("Add", "x c", "t")], "", [], [onnx.ValueInfoProto(name="t")],
        [numpy_helper.from_array(c, "c")],
    )  # fmt: skip
    nodes = [
        node("If", "flag", "p", then_branch=inner, else_branch=inner),
        node("Constant", [], "b", value=numpy_helper.from_array(b)),
        node("Where", "mask a b", "q"),
        node("Sum", "p q d", "y"),
    ]
    feed = {"x": randn(100, 100, seed=9), "flag": np.array(True)}
    model = make_model(nodes, feed, ["y"], {"mask": mask})
    model.graph.initializer.append(helper.make_tensor("a", onnx.TensorProto.FLOAT, a.shape, a))
    # Messages that follow each other merge, which leaves this list in two runs.
    halves = [onnx.TensorProto(float_data=half.ravel()) for half in np.split(d, 2)]
    head = onnx.TensorProto(name="d", data_type=onnx.TensorProto.FLOAT, dims=d.shape)
    runs = b"".join(each.SerializeToString() for each in (head, *halves))
    stand_in = model.graph.initializer.add(name="d", raw_data=bytes(len(runs) - 7))
    assert stand_in.ByteSize() == len(runs)
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString().replace(stand_in.SerializeToString(), runs))
    got = library.InferenceSession(path).run(None, feed)[0]
    assert_close(got, feed["x"] + c + np.where(mask, a, b) + d)


@pytest.mark.parametrize("command", ["inspect", "check"])
def test_a_huge_model_is_described_without_reading_its_weights(command, tmp_path):
    side = 1 << 18
    model = make_model([node("MatMul", "x w", "y")], {"x": ("float32", [1, side])}, ["y"])
    weight = model.graph.initializer.add(name="w", data_type=1, dims=[side, side])
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="w.data")
    with (tmp_path / "w.data").open("wb") as file:
        file.truncate(4 * side * side)
    tenon(command, save(model, tmp_path / "model.onnx"), timeout=20)

"""A wrong or broken file gets its cause, and nothing in a model can crash or steer the program."""

import gzip
import io
import json
import pickle
import struct
import tarfile
import zipfile

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from support import make_model, node, one_node, randn, save, tenon

X = randn(2, 3)
GOOD = one_node("Add", {"x": X}, {"w": X}).SerializeToString()


def zipped(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, GOOD)
    return file.getvalue()


def edited(edit):
    nodes = [node("Add", "x w", "a", name="mix"), node("Relu", "a", "y", name="act")]
    model = make_model(nodes, {"x": X}, ["y"], {"w": X})
    edit(model)
    return model.SerializeToString()


def reading(name):
    return edited(lambda m: m.graph.node[0].input.__setitem__(1, name))


def with_weight(**fields):
    tensor = TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, "dims": [2, 3]} | fields)
    return edited(lambda m: m.graph.initializer[0].CopyFrom(tensor))


CASES = {
    "empty": b"",
    "truncated at 40 bytes": GOOD[:40],
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "HTML web page": b"\xef\xbb\xbf\n <!DOCTYPE HTML><title>Sign in</title>",
    "only the text 'Entry not found'": b"Entry not found\n",
    "PyTorch checkpoint": zipped("archive/data.pkl"),
    "zip archive; unpack": zipped("model.onnx"),
    "tar archive": tarfile.TarInfo("model.onnx").tobuf() + GOOD,
    "gzip": gzip.compress(GOOD),
    "pickle": pickle.dumps({"weight": 1}),
    "safetensors": struct.pack("<Q", 123) + b'{"w":{}}'.ljust(123),
    "TensorFlow Lite": b"\x1c\0\0\0TFL3" + bytes(20),
    ".mlxfn": struct.pack("<Q", 6) + b"0.31.1" + bytes(20),
    "GGUF": b"GGUF\3\0\0\0" + bytes(20),
    "unfinished download": bytes(4096),
    "ONNX tensor, not a model": numpy_helper.from_array(X).SerializeToString(),
    "ONNX as text": b"ir_version: 8\ngraph {}\n",
    "not an ONNX model": bytes(range(255, 0, -1)),
    "joined end to end": GOOD + GOOD,
    "which opset": edited(lambda m: m.ClearField("opset_import")),
    "opset 99": edited(lambda m: setattr(m.opset_import[0], "version", 99)),
    "cycle: node 'act' (Relu) reads 'a' from node 'mix'": reading("y"),
    "node 'mix' (Add): 'skip' is not defined": reading("skip"),
    "'a' is defined twice": edited(lambda m: m.graph.node.append(node("Neg", "x", "a"))),
    "outputs: 'y' is not defined": edited(lambda m: m.graph.node.pop()),
    "zero byte": edited(lambda m: m.graph.node[0].output.__setitem__(0, "a\0b")),
    "input 'x' has no type": edited(lambda m: m.graph.input[0].ClearField("type")),
    "tensor 'w': it holds 8 bytes, but float32[2,3] needs 24": with_weight(raw_data=bytes(8)),
    "holds 2 values": with_weight(float_data=[1, 2]),
    "negative size": with_weight(dims=[-2, 3]),
    "overflows": with_weight(dims=[2**32, 2**32]),
    "element type is 77": with_weight(data_type=77),
}


@pytest.mark.parametrize("cause", CASES)
def test_the_cause_is_named_and_an_earlier_output_is_kept(cause, tmp_path):
    model, output = tmp_path / "in", tmp_path / "out"
    model.write_bytes(CASES[cause])
    output.write_text("earlier")
    assert cause in tenon("package", "in", "-o", "out", ok=(1, 2), cwd=tmp_path).stderr
    assert output.read_text() == "earlier"
    assert sorted(tmp_path.iterdir()) == [model, output]


def test_a_folder_or_a_missing_file(tmp_path):
    assert "is a folder" in tenon("run", tmp_path, ok=2).stderr
    assert "No such file" in tenon("run", tmp_path / "absent.onnx", ok=2).stderr


def test_every_truncation_is_called_one(tmp_path):
    for size in range(1, len(GOOD), 3):
        (tmp_path / "m").write_bytes(GOOD[:size])
        assert "truncated" in tenon("run", "m", ok=2, cwd=tmp_path).stderr, size


# ---- Bad numbers at run time ----

LOWEST = np.iinfo(np.int64).min


def run_on(op, feeds, tmp_path, ok, constant):
    """With `constant`, the fault is met while folding and not while running."""
    model = one_node(op, {}, feeds) if constant else one_node(op, feeds)
    model.graph.output[0].ClearField("type")
    np.savez(tmp_path / "in.npz", **feeds)
    inputs = () if constant else ("-i", tmp_path / "in.npz")
    return tenon("run", save(model, tmp_path / "m"), *inputs, "-o", tmp_path / "y.json", ok=ok)


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    ("op", "feeds"),
    [
        ("Gather", {"x": X, "i": np.int64([2])}),
        ("Gather", {"x": X, "i": np.int64([LOWEST])}),
        ("GatherElements", {"x": X, "i": np.int64([[0, 0, -3]])}),
        ("GatherND", {"x": X, "i": np.int64([[1, 3]])}),
        ("ScatterND", {"x": X, "i": np.int64([[2**40]]), "u": X[:1]}),
        ("Reshape", {"x": X, "s": np.int64([2**62, 4, -1])}),
        ("Expand", {"x": X, "s": np.int64([2**40, 2**40, 2, 3])}),
        ("Tile", {"x": X, "r": np.int64([2**63 - 1, 2])}),
        ("Range", {"a": np.int64(LOWEST), "b": np.int64(2**62), "c": np.int64(1)}),
        ("Range", {"a": np.int64(0), "b": np.int64(5), "c": np.int64(0)}),
    ],
)
def test_impossible_indices_and_sizes_are_errors(op, feeds, constant, tmp_path):
    assert f"({op})" in run_on(op, feeds, tmp_path, (1, 2), constant).stderr
    assert not (tmp_path / "y.json").exists()


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("op", ["Div", "Mod"])
@pytest.mark.parametrize("divisor", [0, -1])
def test_integer_division_never_traps(op, divisor, constant, tmp_path):
    feeds = {"a": np.int64([LOWEST, 7]), "b": np.int64([divisor, 1])}
    done = run_on(op, feeds, tmp_path, (0, 2), constant)
    if done.returncode == 0:
        assert json.loads((tmp_path / "y.json").read_text())["y"][1] == (7 if op == "Div" else 0)
    else:
        assert "zero" in done.stderr


# ---- Names are data ----

HOSTILE = '../../up\x1b]0;title\x07\x1b[2J\u202e%s%n"</script><img src=x>'


def hostile_model(op):
    nodes = [node("Relu", [HOSTILE], [HOSTILE + "1"], name=HOSTILE)]
    nodes.append(node(op, [HOSTILE + "1"], [HOSTILE + "2"], name=HOSTILE + "2"))
    shape = ("float32", [HOSTILE, 3, 4, 4])
    model = make_model(nodes, {HOSTILE: shape}, {HOSTILE + "2": shape})
    model.doc_string = model.producer_name = model.graph.name = HOSTILE
    model.metadata_props.add(key=HOSTILE, value=HOSTILE)
    return model


@pytest.mark.parametrize("op", ["Sigmoid", HOSTILE])
@pytest.mark.parametrize(
    "command",
    [
        "run m",
        "run m -o out/ --dump dump --audit audit",
        "inspect m",
        "check m --target metis --shape 1x3x4x4 --html page.html",
        "bench m --runs 1 --profile",
        "compare m m",
        "split m --target metis --shape 1x3x4x4 -o parts",
        "package m -o m.tenon",
    ],
)
def test_names_stay_text_and_choose_no_path(command, op, tmp_path):
    folder = tmp_path / "a/b/c"
    folder.mkdir(parents=True)
    save(hostile_model(op), folder / "m")
    done = tenon(*command.split(), ok=0 if op == "Sigmoid" else (0, 1), cwd=folder)
    assert not set(done.stdout + done.stderr) & set("\x1b\x07\u202e")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert all(folder in path.parents and "\x1b" not in path.name for path in files)
    assert all("<img src=x" not in page.read_text() for page in folder.glob("*.html"))

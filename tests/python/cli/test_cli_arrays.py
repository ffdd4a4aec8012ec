"""Arrays in and out of `tenon run`, with NumPy as the oracle."""

import json
import resource
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import TENON, assert_close, make_model, node, one_node, randn, save, tenon

NUMERIC = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split()


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def identity(spec):
    return save(one_node("Identity", {"x": spec}, opset=21), "model.onnx")


def difference():
    inputs = {"a": ("float32", ["n", 3]), "b": ("float32", [3])}
    return save(one_node("Sub", inputs), "model.onnx")


def through(array, spec=None):
    """Sends an array through an Identity model; gives the result and the notes."""
    np.save("in.npy", array)
    model = identity(spec or (array.dtype.newbyteorder("="), array.shape))
    notes = tenon("run", model, "-i", "in.npy", "-o", "out.npy").stderr
    return np.load("out.npy"), notes


@pytest.mark.parametrize("dtype", NUMERIC)
def test_byte_order_and_fortran_order(dtype):
    array = np.abs(randn(2, 3, 4) * 20).astype(dtype)
    awkward = np.asfortranarray(array.astype(array.dtype.newbyteorder(">")))
    assert_close(through(array)[0], array, 0, 0)
    assert_close(through(awkward)[0], array, 0, 0)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 9])
def test_odd_shapes(shape):
    assert_close(through(randn(*shape))[0], randn(*shape), 0, 0)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_format_versions(version):
    with open("in.bin", "wb") as file:
        np.lib.format.write_array(file, randn(5), version)
    tenon("run", identity(randn(5)), "-i", "in.bin", "-o", "out.npy")
    assert_close(np.load("out.npy"), randn(5), 0, 0)


@pytest.mark.parametrize("dtype", ["<U9", ">U9"])
def test_strings(dtype):
    texts = np.asfortranarray(np.array([["", "größe"], ["日本語", "a 🙂"]], dtype))
    assert through(texts, (TensorProto.STRING, [2, 2]))[0].tolist() == texts.tolist()


def test_bytes_that_are_no_text_stay_bytes():
    data = np.array([b"\xff\xfe", b"ok"])
    assert through(data, (TensorProto.STRING, [2]))[0].tolist() == data.tolist()


def test_bfloat16_is_float32_in_numpy_files():
    narrow = randn(7).astype(ml_dtypes.bfloat16)
    for given in (randn(7), narrow):
        got, notes = through(given, (TensorProto.BFLOAT16, [7]))
        assert_close(got, narrow.astype(np.float32), 0, 0)
        assert not notes


@pytest.mark.parametrize(("given", "wanted"), [("float64", "float32"), ("int32", "int64")])
def test_another_width_is_converted_with_a_note(given, wanted):
    array = (randn(4) * 100).astype(given)
    got, notes = through(array, (wanted, [4]))
    assert_close(got, array.astype(wanted), 0, 0)
    assert f"converted from {given} to {wanted}" in notes


@pytest.mark.parametrize(
    ("array", "wanted", "message"),
    [
        (np.array([1e300]), "float32", "float32 cannot hold"),
        (np.array([2**40]), "int32", "int32 cannot hold"),
        (np.array([200], np.uint8), "float32", "given as uint8, but must be float32"),
        (np.array([1.5], np.float32), "int64", "given as float32, but must be int64"),
        (np.zeros(2, np.float32), "float32", "The model expects"),
        (np.array([None]), "float32", "pickled"),
        (np.zeros(1, "f4,f4"), "float32", "named fields"),
        (np.zeros(1, "M8[s]"), "float32", "no ONNX type"),
    ],
)
def test_unsuitable_arrays_show_what_is_expected(array, wanted, message):
    np.save("in.npy", array)
    errors = tenon("run", identity((wanted, [1])), "-i", "in.npy", ok=2).stderr
    assert message in errors
    assert f"x: {wanted}[1]" in errors


@pytest.mark.parametrize("write", [np.save, np.savez, np.savez_compressed])
def test_damaged_files_are_refused(write):
    model = identity(randn(40))
    with open("whole", "w+b") as file:
        write(file, randn(40))
        file.seek(0)
        whole = file.read()
    damaged = [whole[:size] for size in (0, 7, 20, 150, len(whole) - 1)]
    if write is not np.save:
        damaged.append(whole[:200] + bytes([whole[200] ^ 1]) + whole[201:])
    for content in damaged:
        with open("damaged", "wb") as file:
            file.write(content)
        assert "damaged: " in tenon("run", model, "-i", "damaged", ok=2).stderr


def test_every_way_to_name_inputs(tmp_path):
    a, b = randn(2, 3), randn(3)
    np.save("a.npy", a)
    np.save("b=1.npy", b)
    np.savez("named.npz", b=b, a=a)
    np.savez_compressed("numbered.npz", a, b)
    np.savez("only_b.npz", b=b)
    (tmp_path / "both.json").write_text(json.dumps({"b": b.tolist(), "a": a.tolist()}))
    (tmp_path / "b.json").write_text(json.dumps(b.tolist()))
    (tmp_path / "set").mkdir()
    for index, array in enumerate((a, b)):
        onnx.save_tensor(numpy_helper.from_array(array), f"set/input_{index}.pb")
    for inputs in (
        ["named.npz"],
        ["numbered.npz"],
        ["both.json"],
        ["set"],
        ["a.npy", "b=1.npy"],
        ["b=b=1.npy", "a.npy"],
        ["b.json", "a=set/input_0.pb"],
        ["only_b.npz", "a.npy"],
    ):
        tenon("run", difference(), *(x for path in inputs for x in ("-i", path)), "-o", "out.npy")
        assert_close(np.load("out.npy"), a - b, 0, 0)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["a.npy"], "input 'b' is missing"),
        (["c=a.npy"], "no input 'c'"),
        (["a=a.npy", "a=a.npy"], "given twice"),
        (["a.npy", "a.npy", "a.npy"], "no input left"),
        (["wrong.npz"], "it holds 'input'"),
        (["."], "no input_0.pb"),
    ],
)
def test_wrong_names_show_what_is_expected(inputs, message):
    np.save("a.npy", randn(2, 3))
    np.savez("wrong.npz", input=randn(2, 3))
    errors = tenon("run", difference(), *(x for path in inputs for x in ("-i", path)), ok=2).stderr
    assert message in errors
    assert "a: float32[n, 3]\n  b: float32[3]" in errors


def test_a_spare_array_is_mentioned():
    np.savez("in.npz", a=randn(2, 3), b=randn(3), spare=randn(1))
    assert "'spare'" in tenon("run", difference(), "-i", "in.npz").stderr


def test_made_up_inputs_are_seeded_and_announced():
    inputs = {"x": ("float32", ["n", 1000]), "ids": ("int64", ["n", 2])}
    model = make_model(
        [node("Identity", "x", "y"), node("Identity", "ids", "z")], inputs, ["y", "z"]
    )
    save(model, "model.onnx")
    assert "seeded random" in tenon("run", "model.onnx", "-o", "first.npz").stderr
    tenon("run", "model.onnx", "-o", "again.npz")
    tenon("run", "model.onnx", "-o", "other.npz", "--seed", 1, "--dim", "n=3..9")
    first, again, other = (np.load(f"{name}.npz") for name in ("first", "again", "other"))
    assert first["z"].tolist() == [[1, 1]]
    assert abs(first["y"].std() - 1) < 0.1
    assert (first["y"] == again["y"]).all()
    assert other["y"].shape == (3, 1000)
    assert (first["y"] != other["y"][0]).all()


def test_every_form_of_output(tmp_path):
    x = randn(2, 3)
    nodes = [node("Neg", "x", ["../größe:0"]), node("Shape", "x", "size")]
    model = save(make_model(nodes, {"x": x}, ["../größe:0", "size"]), "model.onnx")
    want = {"../größe:0": -x, "size": np.array([2, 3])}
    np.save("x.npy", x)
    for path in ("out.npz", "out.json", "new/folder/"):
        assert not tenon("run", model, "-i", "x.npy", "-o", path).stdout

    assert_close(dict(np.load("out.npz")), want, 0, 0)
    listed = json.loads((tmp_path / "out.json").read_text())
    assert_close({k: np.array(v, want[k].dtype) for k, v in listed.items()}, want, 0, 0)
    for index, array in enumerate(want.values()):
        stored = onnx.load_tensor(f"new/folder/output_{index}.pb")
        assert_close(numpy_helper.to_array(stored), array, 0, 0)
    assert "has 2 outputs" in tenon("run", model, "-o", "out.npy", ok=2).stderr


def test_a_sequence_is_numbered_in_an_npz():
    kind = helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, None))
    model = make_model([node("SplitToSequence", "x", "y")], {"x": randn(2, 3)}, {"y": kind})
    np.save("x.npy", randn(2, 3))
    tenon("run", save(model, "model.onnx"), "-i", "x.npy", "-o", "out.npz")
    assert_close(dict(np.load("out.npz")), {"y.0": randn(2, 3)[:1], "y.1": randn(2, 3)[1:]}, 0, 0)


def test_the_summary_keeps_names_as_text():
    model = one_node("Identity", {"x": ("float32", [12])}, outputs=["a\x1b[2J\nb"])
    np.save("x.npy", np.array([np.nan, np.inf, *range(10)], np.float32))
    assert tenon("run", save(model, "model.onnx"), "-i", "x.npy").stdout == (
        "a\\x1b[2J\\x0ab: float32[12]  min 0  max 9  mean 4.5  1 NaN  1 infinite\n"
        "  [nan, inf, 0, 1, 2, 3, 4, 5, 6, 7, ...]\n"
    )


@pytest.mark.parametrize("name", ["out.npz", "out.npy", "out.json"])
def test_a_full_disk_leaves_the_earlier_output(tmp_path, name):
    model = identity(randn(100_000))
    (tmp_path / name).write_text("earlier")
    done = subprocess.run(
        [TENON, "run", model, "-o", name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 2
    assert f"cannot write {name}" in done.stderr
    assert (tmp_path / name).read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", name}

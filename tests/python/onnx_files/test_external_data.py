"""Which files may hold a model's external data: every exporter's, and none that is private."""

import gzip
import io
import os
import pickle
import resource
import sqlite3
import subprocess
import tarfile
import zipfile
from contextlib import closing

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import tenon as library
from support import TENON, assert_close, make_model, node, randn, save, tenon, tenon_json

NOISE = np.random.default_rng(0).bytes(64)
TOKEN = b"DUMMY_TOKEN=not-a-real-one-0123456789abcd\n"


def naming(location, content, name="w", dtype=TensorProto.UINT8):
    """A model whose output is all of the file at `location`."""
    model = make_model([node("Identity", [name], "y")], {}, ["y"])
    count = len(content) // onnx.helper.tensor_dtype_to_np_dtype(dtype).itemsize
    weight = model.graph.initializer.add(name=name, data_type=dtype, dims=[count])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location)
    return model


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def output_of(path, **options):
    return library.InferenceSession(path, threads=1, **options).run(None, {})[0].tobytes()


def archive(kind):
    made = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(made, "w") as out:
            out.writestr("notes", NOISE)
    else:
        with tarfile.open(fileobj=made, mode="w") as out:
            out.addfile(tarfile.TarInfo("notes"))
    return made.getvalue()


def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table users (name)")
        return connection.serialize()


PRIVATE = [
    (".env", TOKEN, "hidden"),
    (".weights", NOISE, "hidden"),
    ("sub/.git/index", NOISE, "hidden"),
    ("notes", TOKEN, "text"),
    ("w.bin", TOKEN.strip(), "text"),
    ("w.bin", "contraseña = ñandú\n".encode(), "text"),
    ("w.bin", "mot de passe = sûrement pas\n".encode("latin-1"), "text"),
    ("w.bin", TOKEN.decode().encode("utf-16"), "text"),
    ("w.bin", "€".encode() * 10000, "text"),
    ("code", b"hunter2\n", "text"),
    ("pin.TXT", b"1234", "text"),
    ("w.bin", b"\0-----BEGIN PRIVATE KEY-----\n", "a key"),
    ("w.bin", bytes.fromhex("302e020100300506032b657004220420") + NOISE[:32], "a key"),
    ("signing.key", NOISE, "a key"),
    ("w.bin", archive("zip"), "an archive"),
    ("w.bin", archive("tar"), "an archive"),
    ("w.bin", gzip.compress(TOKEN, mtime=0), "an archive"),
    ("w.data", database(), "a database"),
    ("w.bin", pickle.dumps({"user": 1}, 4), "pickle"),
]


@pytest.mark.parametrize(("location", "content", "cause"), PRIVATE, ids=range(len(PRIVATE)))
def test_a_private_file_is_refused_unless_it_is_allowed(location, content, cause, tmp_path):
    put(tmp_path / location, content)
    (tmp_path / "linked.data").symlink_to(location)
    for spelling in location, "linked.data":
        for name in "w", os.path.basename(spelling):
            for dtype in TensorProto.FLOAT, TensorProto.UINT8:
                path = save(naming(spelling, content, name, dtype), tmp_path / "model.onnx")
                if (location, name, dtype) == ("pin.TXT", "pin.TXT", TensorProto.FLOAT):
                    continue  # one plausible float, as a tensor of that name could be
                with pytest.raises(library.InvalidModelError, match=f"{cause}.*--allow-data"):
                    output_of(path)
        assert output_of(path, allow_data=spelling) == content
        assert output_of(path, allow_data=["other", tmp_path / location]) == content


@pytest.mark.parametrize("command", ["convert", "package"])
def test_the_signing_key_is_not_copied_out(command, tmp_path):
    tenon("keygen", tmp_path / "release.pem")
    key = (tmp_path / "release.pem").read_bytes()
    path, out = save(naming("release.pem", key), tmp_path / "model.onnx"), tmp_path / "out"
    assert "is a key" in tenon(command, path, "-o", out, ok=2).stderr
    assert not out.exists()
    tenon(command, path, "-o", out, "--allow-data", "release.pem")
    assert key in out.read_bytes()


def test_allowing_a_file_does_not_open_the_folder(tmp_path):
    secret = put(tmp_path / "secret", NOISE)
    (tmp_path / "s").mkdir()
    path = save(naming("../secret", NOISE), tmp_path / "s/model.onnx")
    assert "outside" in tenon("inspect", path, "--allow-data", secret, ok=2).stderr


@pytest.mark.parametrize(
    "location",
    "model.onnx.data model.onnx_data model.onnx_data_1 w.bin w.pb w.weight weights a/b/w.data "
    "w.safetensors 0b9e1c52-7d3f-11ee".split(),
)
def test_a_data_file_may_have_any_ordinary_name(location, tmp_path):
    folder = tmp_path / ".cache"
    put(folder / location, NOISE)
    assert output_of(save(naming(location, NOISE), folder / "model.onnx")) == NOISE


def test_one_file_for_each_tensor_whatever_it_is_called_and_holds(tmp_path):
    weights = {
        "attention.key": randn(4, 4),
        "token": randn(8).astype(np.float16),
        "layer.0.db": np.arange(4),
        "onnx::MatMul_12": randn(100, 100),
        "/conv/Constant_output_0": np.int64([640]),
        "scale": np.float32(0.7),
        "filled": np.full(5000, 0.7, np.float32),
        "ratios": np.float32([0.7, 0.85, 0.9, 0.95, 0.7, 0.9]),
        "zero_point": np.uint8(10),
        "letters": np.frombuffer(b"ABCDEFGH", np.uint8),
        "codes": np.random.default_rng(0).normal(100, 12, 4000).astype(np.uint8),
    }
    nodes = [node("Identity", [name], f"y{i}") for i, name in enumerate(weights)]
    model = make_model(nodes, {}, [f"y{i}" for i in range(len(weights))], weights)
    path = tmp_path / "model.onnx"
    onnx.save(
        model, path, save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0
    )
    listed = tenon_json("inspect", path)["data_files"]
    on_disk = {x.name: x.stat().st_size for x in tmp_path.iterdir() if x != path}
    assert {x["location"]: x["bytes"] for x in listed} == on_disk
    assert len(on_disk) == len(weights)
    assert "External data\n  attention.key: 64 B\n" in tenon("inspect", path).stdout
    for got, want in zip(
        library.InferenceSession(path).run(None, {}), weights.values(), strict=True
    ):
        assert_close(got, want, 0, 0)


def test_more_files_than_a_process_may_hold_open(tmp_path):
    weights = {f"w{i}": randn(5000, seed=i) for i in range(50)}
    model = make_model([node("Sum", list(weights), "y")], {}, ["y"], weights)
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, all_tensors_to_one_file=False)
    subprocess.run(
        [TENON, "package", path, "-o", tmp_path / "m.tenon"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
        check=True,
    )


def test_a_volume_of_links_into_a_hidden_folder(tmp_path):
    """As Kubernetes mounts one."""
    put(tmp_path / "..data/w.bin", NOISE)
    save(naming("w.bin", NOISE), tmp_path / "..data/model.onnx")
    for name in "w.bin", "model.onnx":
        (tmp_path / name).symlink_to(f"..data/{name}")
    assert output_of(tmp_path / "model.onnx") == NOISE

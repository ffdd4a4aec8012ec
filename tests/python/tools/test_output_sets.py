"""Several outputs change as one, and a folder loses only what tenon put there."""

import hashlib
import json
import shutil
import signal

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import assert_close, make_model, node, one_node, randn, run_ort, save, tenon
from writing_support import build_disturber, contents, needs_linux, run_disturbed

X = randn(1, 32, 4, 4)

# Each command, and the file without which its set cannot be used.
SETS = {
    "convert {} -o out/m.onnx --external-data": "m.onnx",
    "split {} --target metis -o out": "core.onnx",
    "run {} -o out/": "output_0.pb",
    "run {} --dump out": "0000_x.npy",
}


def network(ops, outputs, seed):
    names = ["x", *(f"t{i}" for i in range(len(ops)))]
    nodes = [
        node(op, [source, "w"] if op == "Conv" else [source], [result])
        for op, source, result in zip(ops, names, names[1:], strict=False)
    ]
    return make_model(nodes, {"x": X}, outputs, {"w": randn(32, 32, 1, 1, seed=seed)})


@pytest.fixture
def folder(tmp_path):
    """The old model has a part, an output and a tensor more than the new one."""
    save(network(["Cos", "Conv", "Sin"], ["t2", "t1", "t0"], 1), tmp_path / "old")
    save(network(["Conv", "Sin"], ["t1", "t0"], 2), tmp_path / "new")
    (tmp_path / "out").mkdir()
    return tmp_path


@pytest.fixture(scope="module")
def disturber(tmp_path_factory):
    return build_disturber(tmp_path_factory.mktemp("disturber"))


def written(folder, command, model):
    shutil.rmtree(folder / "out")
    (folder / "out").mkdir()
    tenon(*command.format(model).split(), cwd=folder)
    return contents(folder / "out")


@needs_linux
@pytest.mark.parametrize("command", SETS)
@pytest.mark.parametrize("number", [0, signal.SIGINT, signal.SIGKILL])
def test_trouble_at_each_rename(folder, disturber, command, number):
    new, old = written(folder, command, "new"), written(folder, command, "old")
    again = command.format("new")
    calls = run_disturbed(disturber, again, folder).stderr
    assert contents(folder / "out") == new
    assert calls.split("<rename>")[0].count("<sync>") == len(new)

    for at in range(1, calls.count("<rename>") + 1):
        shutil.rmtree(folder / "out")
        (folder / "out").mkdir()
        for name, content in old.items():
            (folder / "out" / name).write_bytes(content)
        assert run_disturbed(disturber, again, folder, at, number).returncode == (-number or 2)
        found = contents(folder / "out", hidden=number != signal.SIGKILL)
        if number != signal.SIGKILL:
            assert found == (new if number else old)
            continue
        assert found.items() <= old.items() or found.items() <= new.items()
        assert found in (old, new) or SETS[command] not in found
        assert run_disturbed(disturber, again, folder).returncode == 0
        assert contents(folder / "out", hidden=False) == new


@needs_linux
@pytest.mark.parametrize(
    "command",
    [
        "package new -o p",
        "run new -o y.npz",
        "run new --audit log",
        "check new --html page",
        "bench new --runs 1 --trace trace",
    ],
)
def test_one_file_is_synced_and_then_renamed_once(folder, disturber, command):
    tenon(*command.split(), cwd=folder)
    assert "<sync><rename><sync>" in run_disturbed(disturber, command, folder).stderr


def test_replaced_external_data_loads_in_onnx_runtime(folder):
    for model in ("old", "new"):
        tenon("convert", model, "-o", "out/m.onnx", "--external-data", cwd=folder)
        assert_close(run_ort(folder / "out/m.onnx", {"x": X}), run_ort(folder / model, {"x": X}))


@pytest.mark.parametrize("earlier", [None, "new", "old"])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("split {} --target metis -o out", "manifest.json"),
        ("split {} --target metis -o out", "core.onnx"),
        ("split {} --target metis -o out", "preamble.onnx"),
        ("run {} -o out/", "output_0.pb"),
        ("run {} -o out/", "output_2.pb"),
        ("run {} --dump out", "index.json"),
        ("run {} --dump out", "0001_t0.npy"),
    ],
)
def test_a_file_that_is_not_provably_ours_is_left_alone(folder, command, name, earlier):
    if earlier:
        written(folder, command, earlier)
    (folder / "out" / name).write_text('{"name": "my own work"}')
    before = contents(folder / "out")
    done = tenon(*command.format("new").split(), cwd=folder, ok=2)
    assert f"{name} is not as an earlier" in done.stderr
    assert contents(folder / "out") == before


@pytest.mark.parametrize("command", SETS)
def test_other_files_in_the_folder_stay(folder, command):
    new = written(folder, command, "new")
    written(folder, command, "old")
    others = dict.fromkeys(["input_0.pb", "output_x.pb", "0009_mine.npy", "mine.onnx"], b"mine")
    for name, content in others.items():
        (folder / "out" / name).write_bytes(content)
    tenon(*command.format("new").split(), cwd=folder)
    assert contents(folder / "out") == new | others


def test_the_manifest_has_each_hash_and_one_without_is_still_known(folder):
    command = "split {} --target metis -o out"
    new, old = written(folder, command, "new"), written(folder, command, "old")
    manifest = json.loads(old.pop("manifest.json"))
    hashes = {each["name"]: each["sha256"] for each in manifest.pop("files")}
    assert hashes == {name: hashlib.sha256(content).hexdigest() for name, content in old.items()}
    (folder / "out/manifest.json").write_text(json.dumps(manifest))
    tenon(*command.format("new").split(), cwd=folder)
    assert contents(folder / "out") == new


def test_more_outputs_than_open_files(folder):
    names = [f"y{i}" for i in range(70)]
    x = np.float32([1, 2])
    model = one_node("Split", {"x": np.tile(x, len(names))}, outputs=names)
    np.save(folder / "x.npy", np.tile(x, len(names)))
    tenon("run", save(model, folder / "many"), "-i", folder / "x.npy", "-o", folder / "out")
    assert len(contents(folder / "out")) == len(names)
    assert_close(numpy_helper.to_array(onnx.load_tensor(str(folder / "out/output_69.pb"))), x)

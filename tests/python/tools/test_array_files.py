"""Inputs and outputs as JSON and as ONNX tensors."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import make_model, node, save, tenon

FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
SEQUENCE = helper.make_sequence_type_proto(FLOATS)
OPTIONAL = helper.make_optional_type_proto(SEQUENCE)


def echo(spec, content, tmp_path, suffix=".json", output="out.json", ok=0):
    """Passes a file through an Identity whose input has that type."""
    spec = spec if isinstance(spec, tuple | onnx.TypeProto) else (spec, None)
    model = save(make_model([node("Identity", "x", "y")], {"x": spec}, {"y": spec}), tmp_path / "m")
    given = tmp_path / f"in{suffix}"
    given.write_bytes(content if isinstance(content, bytes) else content.encode())
    return tenon("run", model, "-i", given, "-o", f"{tmp_path}/{output}", ok=ok)


@pytest.mark.parametrize(
    ("spec", "value"),
    [
        ("float32", [[0.1, -2.5e-7], [3.0, "NaN"], ["Infinity", "-Infinity"]]),
        ("float64", 0.1234567890123456),
        ("int64", [-(2**63), 2**53 + 1]),
        ("uint64", [2**64 - 1]),
        ("bool", [[True], [False]]),
        (TensorProto.INT4, [-8, 7]),
        (TensorProto.STRING, ["", 'a"\0\n', "é😀"]),
        ("float32", [[], []]),
        (SEQUENCE, [[1.5], [[2.0, 3.0]], 4.0]),
        (SEQUENCE, []),
        (OPTIONAL, None),
        (OPTIONAL, [[1.5]]),
    ],
)
@pytest.mark.parametrize("keyed", [False, True])
def test_json_comes_back_as_it_was(spec, value, keyed, tmp_path):
    echo(spec, json.dumps({"x": value} if keyed else value), tmp_path)
    assert json.loads((tmp_path / "out.json").read_text()) == {"y": value}


def test_axes_after_an_empty_one_come_from_the_model(tmp_path):
    echo(("float32", [1, "past", 64]), "[[]]", tmp_path, output="out.npy")
    assert np.load(tmp_path / "out.npy").shape == (1, 0, 64)


@pytest.mark.parametrize(
    ("spec", "text", "cause"),
    [
        ("float32", "[[1, 2], [3]]", "rectangular"),
        ("float32", "[[1], 2]", "rectangular"),
        ("float32", "[1, [2]]", "rectangular"),
        ("float32", "[[], [1]]", "rectangular"),
        ("float32", "[[], [[]]]", "rectangular"),
        ("float32", "[1e39]", "cannot hold 1e39"),
        ("float16", "[70000]", "cannot hold 70000"),
        ("float32", '["1.5"]', "cannot hold a string"),
        ("float32", "[null]", "cannot hold null"),
        ("int32", "[1.5]", "cannot hold 1.5"),
        ("uint8", "[256]", "cannot hold 256"),
        ("uint64", "[-1]", "cannot hold -1"),
        ("bool", "[2]", "cannot hold 2"),
        (TensorProto.INT4, "[8]", "cannot hold 8"),
        ("float32", '{"x": 1, "x": 2}', "given twice"),
        ("float32", '{"z": 1}', "no input 'z'; expected 'x'"),
        ("float32", '{"x": {"data": 1}}', "nested lists"),
        ("float32", "[" * 13 + "]" * 13, "12 axes"),
        (SEQUENCE, "1", "list of arrays"),
    ],
)
def test_json_that_would_change_is_refused(spec, text, cause, tmp_path):
    assert cause in echo(spec, text, tmp_path, ok=2).stderr


def test_an_optional_sequence_as_pb(tmp_path):
    items = [np.float32([1, 2]), np.float32([[3]])]
    echo(OPTIONAL, numpy_helper.from_optional(items).SerializeToString(), tmp_path, ".pb", "")
    got = onnx.OptionalProto.FromString((tmp_path / "output_0.pb").read_bytes())
    assert [item.tolist() for item in numpy_helper.to_optional(got)] == [[1, 2], [[3]]]


def test_a_pb_input_cannot_name_another_file(tmp_path):
    (tmp_path / "secret").write_bytes(bytes(4))
    tensor = TensorProto(data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="secret")
    assert "external" in echo("float32", tensor.SerializeToString(), tmp_path, ".pb", ok=2).stderr

"""Wrong indices, sizes and attributes are refused by name, and edge values have defined results."""

import numpy as np
import pytest

from support import assert_close, make_model, node, run_tenon, save, tenon

LOWEST, HIGHEST = -(2**63), 2**63 - 1
X = np.arange(6, dtype=np.float32).reshape(2, 3)
TEXT = np.array(["a"], object)


def build(op, inputs, attributes, constants, result):
    arrays = {f"x{index}": np.asarray(each) for index, each in enumerate(inputs)}
    feeds = dict(list(arrays.items())[:1]) if constants else arrays
    fixed = {name: array for name, array in arrays.items() if name not in feeds}
    outputs = ["y", "z"] if op in ("TopK", "Split") else ["y"]
    nodes = [node(op, list(arrays), outputs, **attributes)]
    return make_model(nodes, feeds, {"y": result}, fixed, opset=21), feeds


FAULTS = [
    ("Div", [[1, 2], [1, 0]], {}, "division by zero"),
    ("Mod", [[1], [0]], {}, "division by zero"),
    ("Add", [X, X.T], {}, "do not broadcast"),
    ("Gather", [X, [2]], {}, "index 2 is outside axis 0"),
    ("Gather", [X, [LOWEST]], {}, "outside axis 0"),
    ("Gather", [X, [0]], {"axis": LOWEST}, "out of range"),
    ("GatherElements", [X, [[0, 0, 0, 0]]], {}, "must fit inside"),
    ("GatherND", [X, [[0, 0, 0]]], {}, "do not fit"),
    ("GatherND", [X, [[0, -4]]], {}, "index -4 is outside axis 1"),
    ("ScatterElements", [X, [[0, 3]], X[:1, :2]], {"axis": 1}, "index 3"),
    ("ScatterND", [X, [[0]], X], {}, "the updates have the shape [2,3]"),
    ("Reshape", [X, [4, -1]], {}, "numbers of elements differ"),
    ("Reshape", [X, [-1, -1]], {}, "only one size"),
    ("Reshape", [X, [2**62, 4, 6]], {}, "numbers of elements differ"),
    ("Squeeze", [X, [1]], {}, "size is not 1"),
    ("Unsqueeze", [X, [1, -3]], {}, "listed twice"),
    ("Transpose", [X], {"perm": [0, 0]}, "listed twice"),
    ("Expand", [X[:1], [-1, 3]], {}, "negative"),
    ("Expand", [X[:1], [4, 2]], {}, "do not broadcast"),
    ("Tile", [X, [2]], {}, "1 items"),
    ("Concat", [X, X.T], {"axis": 0}, "may differ only on axis 0"),
    ("Split", [X, [HIGHEST, 3]], {}, "do not add up"),
    ("Slice", [X, [0], [1], [0], [0]], {}, "step on axis 0 is 0"),
    ("Pad", [X, [0, 0, 0, -4]], {}, "remove more than all"),
    ("Pad", [X, [0, LOWEST, 0, HIGHEST]], {}, "beyond any size"),
    ("Pad", [X, [0, -3, 0, 1]], {"mode": "edge"}, "no elements left"),
    ("TopK", [X, [4]], {}, "cannot take 4"),
    ("ArgMax", [X[:0]], {}, "axis 0 is empty"),
    ("CumSum", [X, 2], {}, "out of range"),
    ("Range", [0, 5, 0], {}, "'delta' is 0"),
    ("Range", [0.0, np.nan, 1.0], {}, "no usable length"),
    ("Clip", [X, X[0]], {}, "single value"),
    ("Cast", [X], {"to": 99}, "no element type"),
    ("Cast", [TEXT], {"to": 1}, "not a number"),
    ("DepthToSpace", [X.reshape(1, 6, 1, 1)], {"blocksize": 0}, "blocksize"),
    ("Compress", [X, [False, False, True]], {"axis": 0}, "index 2"),
    ("ReverseSequence", [X, [1, 1, 3]], {}, "index 2"),
    ("RegexFullMatch", [TEXT], {"pattern": r"\pL"}, "does not support"),
    ("RegexFullMatch", [TEXT], {"pattern": "(" * 5000}, "nested too deeply"),
    ("RegexFullMatch", [TEXT], {"pattern": "(a{1000}){1000}"}, "too many steps"),
]


@pytest.mark.parametrize("constants", [False, True])
@pytest.mark.parametrize(("op", "inputs", "attributes", "message"), FAULTS)
def test_fault_is_named(op, inputs, attributes, message, constants, tmp_path):
    model, feeds = build(op, inputs, attributes, constants, None)
    np.savez(
        tmp_path / "in.npz",
        **{k: v.astype(str) if v.dtype == object else v for k, v in feeds.items()},
    )
    done = tenon("run", save(model, tmp_path / "m.onnx"), "-i", tmp_path / "in.npz", ok=(1, 2))
    assert message in done.stderr
    assert f"({op})" in done.stderr or f"{op}, domain" in done.stderr


EDGES = [
    ("Div", [[LOWEST, -7], [-1, 2]], {}, [LOWEST, -3]),
    ("Mod", [[LOWEST, -7], [-1, 2]], {}, [0, 1]),
    ("Abs", [[LOWEST]], {}, [LOWEST]),
    ("Pow", [[3, -1, 2], [39, -3, -1]], {}, [3**39, -1, 0]),
    (
        "BitShift",
        [np.uint64([1, 1]), np.uint64([63, 64])],
        {"direction": "LEFT"},
        np.uint64([2**63, 0]),
    ),
    ("Max", [[np.nan, 1], [1, np.nan]], {}, [np.nan, np.nan]),
    ("ReduceMin", [[1, np.nan, 0]], {}, [np.nan]),
    ("ReduceMean", [[2**60 + 1, 2**60 + 3]], {}, [2**60 + 2]),
    ("ReduceSum", [np.full(2**20, 0.1, np.float32)], {}, np.float32([0.1]) * 2**20),
    ("ArgMin", [[1, np.nan, 0]], {}, [1]),
    ("Range", [5, LOWEST, LOWEST // 2 - 2**50], {}, [5, 5 + LOWEST // 2 - 2**50]),
    ("Range", [2**53 + 1, 2**53 + 3, 1], {}, [2**53 + 1, 2**53 + 2]),
    ("Pad", [X, [0, 5, 0, -6]], {}, np.zeros((2, 2), np.float32)),
    ("Cast", [np.array([str(HIGHEST), "-7", "2.9"], object)], {"to": 7}, [HIGHEST, -7, 2]),
    (
        "Cast",
        [np.float32([0.1, -np.inf, np.nan])],
        {"to": 8},
        np.array(["0.1", "-INF", "NaN"], object),
    ),
]


@pytest.mark.parametrize(("op", "inputs", "attributes", "want"), EDGES)
def test_edge_has_its_result(op, inputs, attributes, want):
    want = np.asarray(want)
    model, feeds = build(op, inputs, attributes, False, (want.dtype, None))
    assert_close(run_tenon(model, feeds)["y"], want, rtol=1e-6, atol=0)

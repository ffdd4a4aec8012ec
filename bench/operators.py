"""Time single operators beside ONNX Runtime, on one thread, and list those that lose.

With arguments, only the cases whose names hold one of them.
"""

import sys
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from turns import ratio_in_turns, sessions

RANDOM = np.random.default_rng(0)


class Case(NamedTuple):
    op: str
    inputs: list[Any]  # a list is a constant, and an array an input
    attributes: dict[str, Any] = {}  # noqa: RUF012
    outputs: int = 1

    def name(self) -> str:
        kinds = {x.dtype.name for x in self.inputs if isinstance(x, np.ndarray)}
        settings = [f"{k}={v}" for k, v in self.attributes.items() if isinstance(v, int | str)]
        if self.op == "Cast":
            settings = [f"to {helper.tensor_dtype_to_np_dtype(self.attributes['to'])}"]
        return " ".join([self.op, *sorted(kinds - {"float32"}), *settings])


def floats(*shape: int) -> NDArray[np.float32]:
    return RANDOM.uniform(0.1, 0.9, shape).astype(np.float32)


def ints(*shape: int, high: int = 100, dtype: type = np.int64) -> NDArray[Any]:
    return RANDOM.integers(1, high, shape).astype(dtype)


def elementwise() -> Iterator[Case]:
    x, row, flags = floats(256, 1024), floats(1024), floats(256, 1024) > 0.5
    unary = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu
    HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink
    Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh ThresholdedRelu Softmax LogSoftmax
    Hardmax Trilu"""
    yield from (Case(op, [x + 1 if op == "Acosh" else x]) for op in unary.split())
    for op in "Add Sub Mul Div Max Min Less Equal GreaterOrEqual Pow".split():
        yield Case(op, [x, row])
        yield Case(op, [ints(256, 1024, high=9), ints(1024, high=9)])
    for op in "Add Equal Mod BitwiseAnd".split():
        yield Case(op, [ints(1024, 1, dtype=np.int32), ints(1, 256, dtype=np.int32)])
    yield from (Case(op, [flags, flags[0]]) for op in ("And", "Or", "Xor"))
    yield from (Case("Where", [flags, y, y[0]]) for y in (x, ints(256, 1024)))
    yield from (Case("Not", [flags]), Case("Pow", [x, [np.float32(2.5)]]), Case("PRelu", [x, row]))
    kinds = np.float32, np.float16, np.int64, np.int32, np.uint8, np.bool_, np.float64
    for source, target in ((a, b) for a in kinds for b in kinds if a != b):
        if np.float32 in (source, target) or {source, target} <= {np.int64, np.int32, np.bool_}:
            to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
            yield Case("Cast", [ints(256, 1024, dtype=source)], {"to": to})
    yield Case("QuantizeLinear", [x, [np.float32(0.1)]])
    yield Case("DequantizeLinear", [ints(256, 1024, dtype=np.uint8), [np.float32(0.1)]])
    yield Case("DynamicQuantizeLinear", [x], outputs=3)


def along_axes() -> Iterator[Case]:
    x = floats(256, 1024)
    for axis in (0, 1):
        for op in "Sum Mean Max Min Prod L1 L2 LogSumExp SumSquare".split():
            yield Case(f"Reduce{op}", [x, [[axis]]], {"keepdims": axis})
        yield from (Case(op, [x], {"axis": axis}) for op in ("ArgMax", "ArgMin"))
        yield Case("CumSum", [x, [axis]], {"reverse": axis})
        yield Case("Gather", [x, ints(200)], {"axis": axis})
        yield Case("GatherElements", [x, ints(256, 1024)], {"axis": axis})
        yield Case("Concat", [x, x], {"axis": axis})
        yield Case("Split", [x], {"axis": axis, "num_outputs": 2}, 2)
    yield Case("ReduceSum", [ints(256, 1024), [[1]]])
    yield Case("TopK", [floats(8, 32000), [[1]]], {"sorted": 0}, 2)
    yield Case("TopK", [floats(8, 32000), [[50]]], outputs=2)
    yield from (Case("NonZero", [x > 0.5]), Case("LpNormalization", [x]), Case("Transpose", [x]))
    yield from (Case("Tile", [x, [[2, 2]]]), Case("Expand", [floats(256, 1), [[256, 1024]]]))
    yield Case("Slice", [x, [[0]], [[1024]], [[1]], [[2]]])
    yield from (Case("Pad", [x, [[0, 64, 0, 64]]], {"mode": m}) for m in ("constant", "reflect"))
    yield Case("ScatterND", [x, ints(50, 1), floats(50, 1024)])
    yield Case("ScatterElements", [x, ints(64, 1024), floats(64, 1024)], {"reduction": "add"})
    yield Case("GatherND", [x, ints(20000, 2)])
    yield Case("OneHot", [ints(2048), [128], [np.array([0, 1], "f")]])
    yield Case("LayerNormalization", [x, [floats(1024)]])


def images_and_signals() -> Iterator[Case]:
    x, each = floats(1, 32, 96, 96), [floats(32)]
    window = {"kernel_shape": [3, 3], "strides": [2, 2]}
    yield from (Case(op, [x], window) for op in ("MaxPool", "AveragePool", "LpPool"))
    yield from (Case(op, [x]) for op in ("GlobalAveragePool", "GlobalMaxPool"))
    yield Case("InstanceNormalization", [x, each, each])
    yield Case("BatchNormalization", [x, each, each, each, each])
    yield from (Case(op, [x], {"blocksize": 2}) for op in ("DepthToSpace", "SpaceToDepth"))
    yield Case("LRN", [x], {"size": 5})
    for mode in ("nearest", "linear", "cubic"):
        yield Case("Resize", [x, None, [np.array([1, 1, 2, 2], "f")]], {"mode": mode})
        yield Case("GridSample", [x, floats(1, 96, 96, 2)], {"mode": mode})
    boxes = floats(40, 4) * 40 + np.array([0, 0, 40, 40], "f")
    yield Case("RoiAlign", [x, boxes, [np.zeros(40, np.int64)]], {"output_height": 7})
    yield Case("NonMaxSuppression", [floats(1, 4000, 4), floats(1, 4, 4000), [100], [floats()]])
    yield Case("STFT", [floats(1, 48000, 1), [160], [floats(400)]])
    yield from (Case("DFT", [floats(200, 512, 1)], {"onesided": n}) for n in (0, 1))
    yield Case("Einsum", [floats(8, 64, 64), floats(8, 96, 64)], {"equation": "bik,bjk->bij"})
    yield Case("MatMulInteger", [ints(128, 384, dtype=np.uint8), [ints(384, 384, dtype=np.int8)]])


def build(case: Case) -> tuple[bytes, dict[str, Any]]:
    names = ["" if x is None else f"x{i}" for i, x in enumerate(case.inputs)]
    given = dict(zip(names, case.inputs, strict=True))
    feeds = {name: x for name, x in given.items() if isinstance(x, np.ndarray)}
    outputs = [f"y{i}" for i in range(case.outputs)]
    graph = helper.make_graph(
        [helper.make_node(case.op, names, outputs, **case.attributes)],
        "case",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [
            numpy_helper.from_array(np.asarray(x[0]), name)
            for name, x in given.items()
            if isinstance(x, list)
        ],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    return model.SerializeToString(), feeds


def main() -> None:
    ratios = {}
    for case in (*elementwise(), *along_axes(), *images_and_signals()):
        if any(word in case.name() for word in sys.argv[1:] or [""]):
            model, feeds = build(case)
            ratios[case.name()] = ratio_in_turns(*sessions(model, 1), feeds, seconds=0.005)
    slower = sorted((ratio, name) for name, ratio in ratios.items() if ratio < 0.95)
    mean = np.exp(np.log(list(ratios.values())).mean())
    print(f"Over {len(ratios)} cases the geometric mean is {mean:.2f}. These are below 0.95:\n")
    print(textwrap.fill(", ".join(f"{name} {ratio:.2f}" for ratio, name in slower) + ".", 100))


if __name__ == "__main__":
    main()

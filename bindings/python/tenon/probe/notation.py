"""A probe is a small model written on one line, so that it can be read, typed and recorded.

    17: Relu(Conv(x(1,8,14,14), w(4,8,3,3), strides=[2,2]))

The number is the opset. `x(...)` is an input of that shape and `w(...)` a constant; both hold
random numbers from `low` up to `high`, of `dtype`. A number or a list is a constant, int64 or
float32, and `c(3, dtype='int8')` one of another type. `None` is an omitted input. `(a := ...)`
names a tensor, `outputs=2` gives a node two, `[1]` picks one, and commas part a model's outputs.
"""

import ast
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

Array = npt.NDArray[Any]
Tensors = dict[str, Array]
DEFAULT_OPSET = 17


class BadProbe(ValueError):
    """The text is no probe, or what it describes is no valid model."""


@dataclass
class Model:
    proto: onnx.ModelProto
    inputs: Tensors

    @property
    def output_shapes(self) -> list[list[int]]:
        """A size that depends on the data is 0."""
        types = (output.type.tensor_type for output in self.proto.graph.output)
        return [[dim.dim_value for dim in each.shape.dim] for each in types]


class _Graph:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: Tensors = {}
        self.constants: Tensors = {}
        self.named: dict[str, list[str]] = {}

    def add(self, tree: ast.expr) -> list[str]:
        """Gives the names of the tensors that an expression stands for."""
        match tree:
            case ast.Constant(value=None):
                return [""]
            case ast.Tuple(elts=items):
                return [name for item in items for name in self.add(item)]
            case ast.NamedExpr(target=target, value=value):
                self.named[target.id] = self.add(value)
                return self.named[target.id]
            case ast.Name(id=name):
                return self.named[name]
            case ast.Subscript(value=value, slice=index):
                return [self.add(value)[ast.literal_eval(index)]]
            case ast.Call(func=ast.Name(id=name), args=operands, keywords=keywords):
                options = {str(each.arg): ast.literal_eval(each.value) for each in keywords}
                if name[0].isupper():
                    return self.node(name, operands, options)
                values = [ast.literal_eval(operand) for operand in operands]
                if name == "c":
                    return self.tensor(np.array(*values, **options), is_input=False)
                return self.tensor(self.noise(values, **options), {"x": True, "w": False}[name])
        array = np.array(ast.literal_eval(tree))
        return self.tensor(array.astype("float32") if array.dtype == float else array, False)

    def noise(
        self, shape: list[int], dtype: str = "float32", low: float = -1.5, high: float = 1.5
    ) -> Array:
        values = np.asarray(self.random.uniform(low, high, shape))
        if dtype == "bool":
            return np.asarray(values > (low + high) / 2)
        return np.asarray(values if "float" in dtype else np.floor(values), dtype)

    def tensor(self, array: Array, is_input: bool) -> list[str]:
        place, letter = (self.inputs, "x") if is_input else (self.constants, "w")
        name = f"{letter}{len(place)}"
        place[name] = array
        return [name]

    def node(self, op: str, operands: list[ast.expr], attributes: dict[str, Any]) -> list[str]:
        inputs = [name for operand in operands for name in self.add(operand)]
        name = f"{op}_{len(self.nodes)}"
        outputs = [f"{name}_{index}" for index in range(attributes.pop("outputs", 1))]
        self.nodes.append(helper.make_node(op, inputs, outputs, name, **attributes))
        return outputs


def _declare(name: str, array: Array) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, kind, array.shape)


def build(probe: str) -> Model:
    """The same text always gives the same model and inputs."""
    head, _, rest = probe.partition(":")
    opset, text = (int(head), rest) if head.strip().isdigit() else (DEFAULT_OPSET, probe)
    parts = _Graph(zlib.crc32(text.strip().encode()))
    try:
        outputs = parts.add(ast.parse(text.strip(), mode="eval").body)
        graph = helper.make_graph(
            parts.nodes,
            "probe",
            [_declare(name, array) for name, array in parts.inputs.items()],
            [onnx.ValueInfoProto(name=name) for name in outputs],
            [numpy_helper.from_array(array, name) for name, array in parts.constants.items()],
        )
        imports = [helper.make_opsetid("", opset)]
        version = max(helper.find_min_ir_version_for(imports), 4)  # 3 lists weights as inputs
        proto = helper.make_model(graph, opset_imports=imports, ir_version=version)
        proto = onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)
        onnx.checker.check_model(proto)
    except KeyError as error:
        raise BadProbe(f"{probe}: {error} is not x, w, c, an operator or a name") from error
    except Exception as error:  # Python's, NumPy's and onnx's share no other base
        raise BadProbe(f"{probe}: {' '.join(str(error).split())}") from error
    return Model(proto, parts.inputs)

"""ONNX's backend interface: `tenon.backend.prepare(model).run(inputs)`. It needs onnx."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from . import tools
from .errors import InvalidArgumentError, InvalidInputError
from .session import InferenceSession


class TenonBackendRep(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._input_names = [port.name for port in session.get_inputs()]
        self._outputs = namedtupledict("Outputs", [port.name for port in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a mapping by name, a sequence in the model's order, or the only array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._input_names):
                raise InvalidInputError(f"got {len(values)} inputs for {self._input_names}")
            inputs = dict(zip(self._input_names, values, strict=True))
        return self._outputs(*self.session.run(None, inputs))


class TenonBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        return cls.supports_device(device) and tools.check(model, "cpu").passed

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> TenonBackendRep:
        """Keyword options go to InferenceSession, but for the tolerances of ONNX's test runner."""
        if not cls.supports_device(device):
            raise InvalidArgumentError(f"tenon runs on the CPU, not on {device}")
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return TenonBackendRep(InferenceSession(model, **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        opsets = {node.domain: 1, "": kwargs.pop("opset_version", onnx.defs.onnx_opset_version())}
        model = helper.make_model(
            helper.make_graph([node], "node", declared, results),
            opset_imports=[helper.make_opsetid(*item) for item in opsets.items()],
        )
        return cls.prepare(model, device, **kwargs).run(feed)


supports_device = TenonBackend.supports_device
is_compatible = TenonBackend.is_compatible
prepare = TenonBackend.prepare
run_model = TenonBackend.run_model
run_node = TenonBackend.run_node

"""ONNX's own node tests, which the onnx package makes on import instead of storing them."""

import functools
import warnings

import numpy as np
import onnx
from onnx import numpy_helper


@functools.cache
def node_tests():
    """Each has a name, a model and data_sets: pairs of input and output lists."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        return sorted(collect_testcases(None), key=lambda case: case.name)


def as_proto(value, declared):
    """An input or an output of a data set, as ONNX would store it."""
    kind = declared.type.WhichOneof("value")
    if kind == "sequence_type":
        return numpy_helper.from_list(value, declared.name)
    if kind == "optional_type":
        return numpy_helper.from_optional(value, declared.name)
    if isinstance(value, onnx.TensorProto):
        return value
    return numpy_helper.from_array(np.asarray(value), declared.name)

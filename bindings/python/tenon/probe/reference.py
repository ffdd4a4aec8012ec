"""The right answer for a model, from ONNX Runtime, and how far another is from it."""

from collections.abc import Sequence

import numpy as np

from .notation import Array, BadProbe, Tensors


def run_reference(model: bytes, inputs: Tensors) -> list[Array]:
    import onnxruntime as ort  # replaying a record does not need it

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = ort.InferenceSession(model, options, ["CPUExecutionProvider"])
        return session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})
    except Exception as error:  # its errors share no other base
        raise BadProbe(f"ONNX Runtime does not run it: {error}") from error


def difference(got: Sequence[Array], want: Sequence[Array], tolerance: float) -> str:
    """Empty if they agree. Shapes may differ, because some runtimes drop axes of size 1."""
    if len(got) != len(want):
        return f"{len(got)} outputs, not {len(want)}"
    for theirs, right in zip(got, want, strict=True):
        if theirs.size != right.size:
            return f"{theirs.size} values, not {right.size}"
        flat, other = right.ravel().astype(float), theirs.ravel().astype(float)
        differs = (flat != other) & ~(np.isnan(flat) & np.isnan(other))
        largest = np.abs(flat[np.isfinite(flat)]).max(initial=0) or 1
        error = np.abs(other[differs] - flat[differs]).max(initial=0) / largest
        if not error <= max(tolerance, 1e-2 if right.dtype == np.float16 else 0):
            return f"wrong values: off by {error:.2g} of the largest"
    return ""

/* Writes a graph as `onnx_stub_v1`, the JSON form of an ONNX model. */
#pragma once

#include "graph/graph.h"

/* Appends the model to `out`. The graph must be as tn_onnx_encode() wants it. */
tn_status tn_onnx_encode_stub(tn_graph *graph, int opset, tn_text *out, tn_error *err);

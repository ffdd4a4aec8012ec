/* From MLX's primitives to ONNX, and the reports that mlx-onnx defines. */
#pragma once

#include "graph/graph.h"

/* Replaces every node of the mlx domain by ONNX operators that opset 18 has, simplifies, and tidies
 * the layouts. A node that cannot be lowered stays, and is no error. A graph that did not come from
 * Graph IR is left alone. The graph must be inferred. */
tn_status tn_mlx_lower(tn_graph *graph, tn_error *err);

/* The JSON form has no domains, so this rewrites what it can of the others into ONNX's own. */
tn_status tn_fit_for_stub(tn_graph *graph, tn_error *err);

/* Appends `webgpu_compat_report_v1` for a graph as tn_load() gives it, which it may change.
 * `*ready` is whether every node is supported. */
tn_status tn_mlx_compat_report(tn_graph *graph, tn_text *out, bool *ready, tn_error *err);

/* Bringing a graph to one version of ONNX's operator set, up or down. */
#pragma once

#include "graph/graph.h"

/* Rewrites the nodes that cannot be written at `opset`. TN_UNSUPPORTED names those for which there
 * is no way; the rest are converted all the same. The graph must be inferred. */
tn_status tn_convert_opset(tn_graph *graph, int opset, tn_error *err);

/* The opset at which to write the module when nobody asks for one. Its graph must be inferred. */
int tn_natural_opset(const tn_module *module);

/* Operators and hardware that the application supplies. Both are found in the module's options. */
#pragma once

#include "graph/graph.h"

/* Before inference: lets the application's shape functions speak for the unknown operators. */
tn_status tn_add_custom_shapes(tn_graph *graph, tn_error *err);

/* After compiling: gives each node that is no primitive to the application's kernel, and adds a
 * line for it to `bound`. * TN_UNSUPPORTED names those that have none. */
tn_status tn_add_custom_kernels(tn_graph *graph, tn_text *bound, tn_error *err);

/* Replaces all the nodes of an inferred core by one that calls the application's executor. */
tn_status tn_hand_over_core(tn_graph *core, int opset, tn_error *err);

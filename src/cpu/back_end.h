/* Replacing primitives by fused steps on vector kernels. What no pass takes runs as it is. */
#pragma once

#include "graph/graph.h"

/* Fuses an inferred graph of primitives whose constants are folded, but not its subgraphs. */
tn_status tn_fuse(tn_graph *graph, tn_error *err);

/* Sets the `preferred_layout` of each weight, in subgraphs too, to the one that tn_fuse() will ask
 * for, so that a package's weights are used straight from the file. */
void tn_choose_weight_layouts(tn_graph *graph);

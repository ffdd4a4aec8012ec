/* The options that change a model's inputs and outputs: "shape", "dim", "inputs" and "outputs". */
#pragma once

#include "graph/graph.h"

/* Applies them to a graph that has just been read, and infers it. */
tn_status tn_infer_with_options(tn_graph *graph, const tn_options *options, tn_error *err);

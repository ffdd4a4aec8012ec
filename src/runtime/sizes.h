/* The symbols of a graph's inputs, and the values that follow from them alone. */
#pragma once

#include "ops/op.h"

/* Replaces each shape computation whose result is a formula in the inputs' sizes by one step that
 * evaluates the formula. It then no longer reads, or keeps alive, the tensors that it measured. */
tn_status tn_compute_sizes_directly(tn_graph *graph, tn_error *err);

/* Checks the inputs of a run against the graph's types, sizes and bounds, and stores the value of
 * each of their symbols in `symbols`, by tn_dim_index(). */
tn_status tn_bind_symbols(const tn_graph *graph, const tn_tensor *inputs, tn_dim *symbols,
                          tn_error *err);

/* Those values, for a kernel. The executor provides it. */
const tn_dim *tn_call_symbols(const tn_call *c);

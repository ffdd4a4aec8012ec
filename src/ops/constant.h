/* The elements of constants. Large ones stay in their file, or uncomputed, until asked for. */
#pragma once

#include "ops/op.h"

/* Gives a value with `is_constant` its `tensor.data`, by unpacking or computing it. */
tn_status tn_materialize(tn_module *module, tn_value *value, tn_error *err);

/* Whether `value`, which may be NULL, is a known single number of any rank. */
bool tn_scalar_value(const tn_value *value, double *out);

/* Runs a primitive whose inputs all have data, into the module's memory. */
tn_status tn_evaluate_node(tn_node *node, tn_error *err);

/* Turns every node output with `is_constant` into a plain constant, computing the large ones, and
 * removes the nodes that made them. Do this before writing or running a graph. */
tn_status tn_fold_constants(tn_graph *graph, tn_error *err);

/* The elements of constants. Large ones stay in their file, or uncomputed, until asked for. */
#pragma once

#include "ops/op.h"

/* Gives a value with `is_constant` its `tensor.data`, by unpacking or computing it. */
tn_status tn_materialize(tn_module *module, tn_value *value, tn_error *err);

/* Whether a constant's elements are in memory or in its file, so that nothing need compute them. */
bool tn_has_elements(const tn_value *value);

/* Whether every output of the node that is used is a constant, so that folding will remove it. */
bool tn_is_constant_node(const tn_node *node);

/* Whether `value`, which may be NULL, is a known single number of any rank. */
bool tn_scalar_value(const tn_value *value, double *out);

/* Puts a plain constant in the place of a node's output whose elements are at hand. */
tn_status tn_detach_constant(tn_module *module, tn_value *value, tn_error *err);

/* Turns every node output with `is_constant` into a plain constant, computing the large ones, and
 * removes the nodes that made them. Do this before writing or running a graph. */
tn_status tn_fold_constants(tn_graph *graph, tn_error *err);

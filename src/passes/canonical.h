/* The canonical form of a graph, which helps every target. */
#pragma once

#include "ops/builder.h"

/* Simplifies, and sinks transposes. Large weights are not computed; tn_fold_constants() does that.
 */
tn_status tn_canonicalize(tn_graph *graph, tn_error *err);
/* For a graph that was traced primitive by primitive: also makes it look as if it had been built
 * from the layers that `opset` has. */
tn_status tn_canonicalize_trace(tn_graph *graph, int opset, tn_error *err);

/* The last step before constants are folded for writing: a large weight stays narrow behind its
 * Cast, and one that is read both plain and transposed is stored once. */
void tn_keep_weights_compact(tn_graph *graph);

/* Known values become constants, an If on a constant becomes its branch, nodes that do nothing and
 * dead or repeated ones go, and batch normalization folds into the weights before it. */
tn_status tn_simplify(tn_graph *graph, tn_error *err);
/* Only the part of that which cannot be skipped: a branch that is never taken need not be valid. */
tn_status tn_inline_branches(tn_graph *graph, tn_error *err);
/* Moves Transposes across the operators that work in any layout, where that leaves no more data to
 * transpose, and simplifies if it moved any. */
tn_status tn_sink_transposes(tn_graph *graph, tn_error *err);

/* Keeps folding from widening the 16-bit weights of products and tables. Only for a graph that goes
 * straight to the CPU's back end. */
tn_status tn_keep_half_weights(tn_graph *graph, tn_error *err);
/* The 16-bit matrix that a product's right factor is widened from, or NULL. */
tn_value *tn_half_factor(const tn_node *node, bool *is_transposed);

/* Moves out of each Loop the values that it carries unchanged, and products for all its turns. */
tn_status tn_hoist_from_loops(tn_graph *graph, tn_error *err);

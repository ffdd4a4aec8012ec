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

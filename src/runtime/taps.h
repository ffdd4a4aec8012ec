/* Keeping named tensors in sight of an observer. */
#pragma once

#include "ops/op.h"

/* Gives values a reader that does nothing, so that no rewrite or fusion can swallow them. `names`
 * has the name to report, or NULL, for each value's id; without it, every named value is kept. */
tn_status tn_add_taps(tn_graph *graph, const char *const *names, bool with_inputs, tn_error *err);

/* The name of the tensor that the node keeps, or NULL if it is no tap. */
const char *tn_tapped_name(const tn_node *node);

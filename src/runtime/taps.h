/* Keeping named tensors in sight of an observer. */
#pragma once

#include "ops/op.h"

/* Gives each named value a reader that does nothing, so that no fusion can swallow it. */
tn_status tn_add_taps(tn_graph *graph, tn_error *err);

/* The name of the tensor that the node keeps, or NULL if it is no tap. */
const char *tn_tapped_name(const tn_node *node);

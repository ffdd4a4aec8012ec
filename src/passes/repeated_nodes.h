/* Finding nodes that repeat an earlier one. */
#pragma once

#include "graph/graph.h"

/* What has been seen in one graph. Both maps need an arena. */
typedef struct tn_merger {
    tn_map nodes, constants;
    bool failed; /* out of memory */
} tn_merger;

/* Replaces the node if an earlier one computes the same, and otherwise remembers it. */
tn_status tn_merge_duplicate(tn_merger *merger, tn_node *node, tn_error *err);

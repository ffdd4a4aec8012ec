/* Raising: the formulas that the operator table spells become their operators, whoever wrote them.
 */
#pragma once

#include "ops/op.h"

#define TN_MOST_PARTS 32

/* The nodes of one formula. Nothing else reads any of them but the last of the graph's order. */
typedef struct tn_parts {
    tn_node *nodes[TN_MOST_PARTS];
    int count;
} tn_parts;

/* Whether `whole`, which has just been made, is to replace the parts. */
typedef bool (*tn_wants_whole)(void *context, tn_node *whole, const tn_parts *parts);

/* Larger formulas go first. Subgraphs are left alone. */
tn_status tn_raise_formulas(tn_graph *graph, tn_wants_whole wants, void *context, tn_error *err);

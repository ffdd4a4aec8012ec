/* The one mechanism that fits a graph to anything: a kernel set, an opset or a target. */
#pragma once

#include "ops/builder.h"

/* A rule for an operator beyond those of its entry. `op` is its name, or NULL for any. */
typedef struct tn_rewrite {
    const char *op;
    tn_rule rule;
} tn_rewrite;

typedef struct tn_goal {
    bool (*accepts)(void *context, const tn_node *node);
    /* Optional. Called just before a node of the graph is replaced, with the new nodes in place. */
    void (*on_rewrite)(void *context, const tn_node *node, const tn_rule *rule,
                       const tn_builder *built);
    /* Optional. Called for each node that stays unaccepted; `why` is a rule's reason, or "". */
    void (*on_misfit)(void *context, const tn_node *node, const char *why);
    void *context;

    const tn_rewrite *rewrites; /* tried after the entry's own rules */
    size_t rewrite_count;
    bool allow_approximate;
    bool widens_halves; /* tries computing in float32 before any other rule */
} tn_goal;

/* Rewrites each node that the goal does not accept, in subgraphs too. A rewrite is kept only when
 * all that it makes is accepted, can itself be fitted, or is constant. A node that cannot be fitted
 * stays, and is no error. The graph must be inferred. */
tn_status tn_fit(tn_graph *graph, const tn_goal *goal, tn_error *err);

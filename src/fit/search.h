/* The one mechanism that fits a graph to anything: a kernel set, an opset or a target. */
#pragma once

#include "ops/builder.h"

/* A rule for an operator beyond those of its entry. */
typedef struct tn_rewrite {
    const char *op; /* NULL for any */
    tn_rule rule;
    const char *summary; /* what it does, for a user; may be NULL */
    /* It makes the same operator again, which must then be accepted as it is. Such a rewrite goes
     * before the entry's own rules, which would take the node apart. */
    bool restates;
} tn_rewrite;

/* Lists of rewrites, ending with NULL. Each list ends with an entry that has no rule. */
typedef const tn_rewrite *const *tn_rewrite_lists;

/* All but `accepts` is optional. */
typedef struct tn_goal {
    bool (*accepts)(void *context, const tn_node *node);
    /* Nodes that are not to be touched, whether they are accepted or not. */
    bool (*leaves)(void *context, const tn_node *node);
    /* Called for each rule that took part, just before a node of the graph is replaced. */
    void (*on_step)(void *context, const tn_node *node, const tn_rewrite *step);
    /* Called for each node that stays unaccepted; `why` is a rule's reason, or "". */
    void (*on_misfit)(void *context, const tn_node *node, const char *why);
    /* Called before that if an approximation, which is not allowed, would have fitted the node. */
    void (*on_offer)(void *context, const tn_node *node, const tn_rewrite *step);
    void *context;

    tn_rewrite_lists rewrite_lists; /* for nodes with the newest meaning of their operator */
    const tn_rewrite *skipped_list; /* one of those that is not to be tried */
    const tn_rewrite *follower;     /* tried first, and on accepted nodes too */
    const tn_rewrite *widener;      /* takes 16-bit floats to float32, before any other rule */
    int opset;                      /* that `accepts` asks for, or 0 */
    bool allow_approximate;         /* only where no exact rewrite fits */
} tn_goal;

/* Rewrites each node that the goal does not accept, in subgraphs too. A rewrite is kept only when
 * all that it makes is accepted, can itself be fitted, or is constant. A node that cannot be fitted
 * stays, and is no error. The graph must be inferred. */
tn_status tn_fit(tn_graph *graph, const tn_goal *goal, tn_error *err);

/* Whether exact rules could fit the node to a goal that has no callbacks but `accepts`. Nothing is
 * changed outside the node's subgraphs. */
bool tn_could_fit(tn_node *node, const tn_goal *goal);

/* tn_fit() with rules that replace a node together with its producers. They are tried where the
 * node or one of those producers is not accepted, so call this before tn_fit() takes them apart. */
tn_status tn_fit_groups(tn_graph *graph, const tn_goal *goal, tn_rewrite_lists merges,
                        tn_error *err);

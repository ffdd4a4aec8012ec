/* The one loop that applies local rules, until none applies. */
#pragma once

#include "ops/builder.h"

typedef tn_status (*tn_node_step)(tn_node *node, void *context, tn_error *err);

typedef struct tn_sweep {
    const tn_rule_fn *rules; /* in order of preference; they find `context` in their builder */
    int rule_count;
    bool is_backward; /* from the outputs, so that a large pattern is met before its parts */
    bool offers_once; /* what a rule builds is not offered again */
    void *context;
    tn_node_step before; /* optional: for each node, before the rules; it may remove the node */
    tn_node_step after;  /* optional: for each node that no rule took */
} tn_sweep;

/* Offers each node to the rules, and then each node that they build. So a rule must make progress.
 * One that gives up changes nothing, and is no error. Subgraphs are left alone. */
tn_status tn_run_sweep(tn_graph *graph, const tn_sweep *sweep, tn_error *err);

/* A forward sweep of these rules alone. */
#define TN_RULES(...) (&(tn_sweep){TN_LIST_(const tn_rule_fn, __VA_ARGS__), .is_backward = false})

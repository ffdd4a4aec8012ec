/* One pass over a graph with a list of rules that need no goal. */
#pragma once

#include "ops/builder.h"

/* Replaces the node by what the rule builds. A rule that gives up changes nothing and is no error.
 */
tn_status tn_apply_rule(tn_node *node, tn_rule_fn rule, tn_error *err);

/* Offers each node, in order, to each rule until one takes it. What a rule builds is not offered
 * again, so rules cannot cycle. Subgraphs are left alone. */
tn_status tn_sweep(tn_graph *graph, const tn_rule_fn *rules, size_t rule_count, tn_error *err);

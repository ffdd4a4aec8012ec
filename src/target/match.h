/* Finding a target's patterns in a graph. */
#pragma once

#include "target/judge.h"

/* `nodes` has one node for each of the pattern's steps, and lasts for the call. */
typedef void (*tn_match_fn)(void *context, const tn_pattern *pattern, tn_node *const *nodes);

/* Reports each place where a pattern occurs in the graph itself, not in its subgraphs. */
void tn_match_patterns(tn_judge *judge, const tn_graph *graph, tn_match_fn on_match, void *context);

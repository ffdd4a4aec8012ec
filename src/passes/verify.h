/* The invariants of a graph, checked after every pass in tests and sanitizer builds. */
#pragma once

#include "graph/graph.h"

/* Gives `status`; or if that is TN_OK, the module `verifies` and the graph is broken, an error that
 * blames `pass`. */
tn_status tn_verify_after(tn_graph *graph, const char *pass, tn_status status, tn_error *err);

/* Calls pass(graph, ...), whose last argument is `err`, and returns from the caller on failure. */
#define TN_RUN_PASS(pass, graph, ...)                                                              \
    TN_TRY(tn_verify_after((graph), #pass, pass((graph), __VA_ARGS__), err))

/* Using a rank that only the file declares, without trusting it. */
#pragma once

#include "graph/graph.h"

/* Where a node cannot be compiled without the rank of an input, or takes no other than the declared
 * one, that input goes through a Transpose that moves nothing. It fails on any other rank. */
tn_status tn_pin_declared_ranks(tn_graph *graph, tn_error *err);

/* Running two graphs on the same samples. */
#pragma once

#include "graph/graph.h"

/* Appends a line for each output on how far `changed` is from `reference`, on the samples in the
 * options of reference's module. `*agrees` is whether all are within rounding. It works on copies,
 * so neither graph changes; they may be in different modules. */
tn_status tn_compare_outputs(tn_graph *reference, tn_graph *changed, tn_text *out, bool *agrees,
                             tn_error *err);

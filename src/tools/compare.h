/* Running two graphs on the same samples. */
#pragma once

#include "graph/graph.h"
#include "report/comparison.h"

typedef struct tn_verification {
    tn_comparison comparison;
    tn_text text; /* a line for each output; the caller frees it */
    bool agrees;  /* whether all are within rounding */
} tn_verification;

/* How far the outputs of `changed` are from those of `reference`, on the samples in the options of
 * reference's module. It works on copies, so neither graph changes; they may be in different
 * modules. `out` starts as zeros. */
tn_status tn_compare_outputs(tn_graph *reference, tn_graph *changed, tn_verification *out,
                             tn_error *err);

/* Running two sides on the same samples and measuring where they part ways. */
#pragma once

#include "report/comparison.h"
#include "session/model.h"
#include "session/sample_set.h"

/* Graphs that run in order on the inputs of `whole`; any part may be NULL. */
typedef struct tn_side {
    tn_graph *whole;
    tn_graph *parts[TN_MOST_STAGES];
} tn_side;

/* Runs the `samples`, and fills in what `result` says of outputs and, with
 * `by_tensor`, of the tensors that both sides name. It works on copies of the graphs. Samples come
 * from the options of the first side's module, where the result lives too. */
tn_status tn_run_side_by_side(const tn_side sides[2], const tn_sample_set *samples, bool by_tensor,
                              tn_comparison *result, tn_error *err);

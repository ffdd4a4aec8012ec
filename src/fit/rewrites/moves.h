/* What a chain of views and transposes does as a whole. */
#pragma once

#include "fit/rewrites/common.h"

#define TN_MOST_RUNS (2 * TN_MAX_RANK)

/* The result holds the elements of `source` in the order of these nested loops, outermost first.
 * No loop has a size of 1, and no two neighbours could be one. */
typedef struct tn_moves {
    tn_value *source;
    struct tn_run {
        int64_t size, stride;
    } runs[TN_MOST_RUNS];
    int count, transposes;
} tn_moves;

/* Follows a value of fixed shape back through views and transposes, as far as they make one such
 * nest. */
tn_moves tn_trace_moves(tn_value *value);

/* The 4-D tensor that a value is only a view of, which may be itself; NULL if there is none. */
tn_value *tn_image_behind(tn_value *value);

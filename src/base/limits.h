/* Bounds on what a model may ask for. Each has an option of the same name. */
#pragma once

#include "base/stop.h"

#define TN_MAX_RANK 12

#define TN_LIMIT_OPTIONS                                                                           \
    " max-memory max-depth max-rank max-nodes max-decompressed max-fold-growth max-unroll "        \
    "timeout "

typedef struct tn_limits {
    uint64_t max_memory;       /* bytes: a session's working memory, or a model's derived weights */
    uint64_t max_depth;        /* subgraphs and functions inside each other */
    uint64_t max_rank;         /* at most TN_MAX_RANK */
    uint64_t max_nodes;        /* read or made by rewriting */
    uint64_t max_decompressed; /* bytes */
    uint64_t max_fold_growth;  /* bytes that constant folding may add to a model */
    uint64_t max_unroll;       /* steps of a recurrence that a rewrite may write out */
    double timeout;            /* seconds for loading, and for each run; 0 is none */
    tn_stop *stop;             /* of the load or run that these bound; may be NULL */
} tn_limits;

tn_limits tn_default_limits(void);

/* Overrides those that `options` sets. */
tn_status tn_limits_read(const tn_options *options, tn_limits *limits, tn_error *err);

/* Whether a failure ends all the work, so that no other way should be tried. */
static inline bool tn_is_fatal(tn_status status)
{
    return status == TN_NO_MEMORY || status == TN_LIMIT || status == TN_CANCELLED ||
           status == TN_IO;
}

/* TN_LIMIT, naming the option to raise, if `amount` is above `limit`. `what` reads as "nodes". */
tn_status tn_limit_check(uint64_t amount, uint64_t limit, const char *what, const char *option,
                         tn_error *err);

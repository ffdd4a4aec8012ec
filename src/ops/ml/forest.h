/* Tree ensembles in one form, whichever operator described them. Each test is "this column is at
 * most that", so that a walk has no branch to mispredict and several can overlap. */
#pragma once

#include "ops/op.h"

/* What the trees read of a row. Column 0 is always 0. */
typedef struct tn_column {
    size_t feature;
    bool nan_is_low;   /* else NaN stays, and fails every test */
    const double *set; /* if not NULL, the column is 0 for a member and 1 for any other */
    size_t member_count;
} tn_column;

/* A leaf's `next` is itself, and its test always holds. */
typedef struct tn_fork {
    double most;
    uint32_t column, next; /* the fork after `next` follows if the test fails */
} tn_fork;

typedef struct tn_vote {
    double weight;
    size_t target;
} tn_vote;

typedef struct tn_ballot {
    uint32_t first, count;
} tn_ballot;

typedef struct tn_forest {
    tn_fork *forks;     /* tree number t starts at fork t */
    tn_ballot *ballots; /* for each fork that is a leaf, its votes */
    tn_vote *votes;
    uint32_t *depths; /* for each tree */
    tn_column *columns;
    size_t tree_count, vote_count, column_count;
    size_t feature_count; /* that an input must have at least */
} tn_forest;

/* From a TreeEnsemble, TreeEnsembleClassifier or TreeEnsembleRegressor with that many targets. It
 * checks every index, and that there is no cycle. The result lives in the module. */
tn_status tn_read_forest(const tn_node *node, size_t target_count, tn_forest *out, tn_error *err);

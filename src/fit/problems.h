/* A plan's outcomes, grouped by what there is to say about them. */
#pragma once

#include "fit/plan.h"

typedef enum tn_topic {
    TN_TOPIC_MISFIT, /* nodes that the target does not take, by cause */
    TN_TOPIC_REWRITE,
    TN_TOPIC_APPROXIMATION,
    TN_TOPIC_DOUBT,
    TN_TOPIC_WARNING,
    TN_TOPIC_DATA_DEPENDENT /* on the host, by operator */
} tn_topic;

#define TN_GROUP_EXAMPLES 3

typedef struct tn_group {
    const char *text; /* what its nodes share */
    const tn_outcome *examples[TN_GROUP_EXAMPLES];
    size_t count, order;
    double cost;
    size_t blocked_count; /* of a misfit: the other nodes that it keeps on the host */
    double blocked_cost;
    bool is_ranked;       /* so that the next two are known */
    double gain, reached; /* the compute that fixing it too would accelerate, and the total then */
    double added_cost;    /* of a rewrite */
    const char *modules[TN_GROUP_EXAMPLES]; /* distinct, with `*` for their numbers */
} tn_group;

typedef struct tn_groups {
    tn_group **items; /* those that cannot run first, then by the compute at stake */
    size_t count;
} tn_groups;

/* The groups live in the module. */
tn_status tn_group_outcomes(const tn_plan *plan, tn_topic topic, tn_groups *out, tn_error *err);

/* Puts the misfits in the order in which fixing them gains most, and says what each gains. */
tn_status tn_rank_blockers(const tn_plan *plan, tn_groups *misfits, tn_error *err);

/* Appends "'stem' (Conv)", or "node 12 (Conv)" for one with no name. */
void tn_print_outcome(tn_text *text, const tn_outcome *outcome);

/* Appends the limit on the whole model, and what the model has. */
void tn_print_breach(tn_text *text, const tn_finding *breach);

/* What to say when the host's part has work that depends on the data. */
#define TN_DATA_DEPENDENT_WARNING                                                                  \
    "the host's part has work whose time depends on the data, which no operation count shows"

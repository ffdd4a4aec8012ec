/* Evening out the ranges of a tensor's channels, by factors that the weights which read it undo.
 * In float the model computes what it did. */
#pragma once

#include "quantize/watch.h"

/* Added to the name of a tensor whose channels now have other units. */
#define TN_BALANCED_SUFFIX "_balanced"

typedef struct tn_balancer {
    struct tn_channel_survey *surveys;
    int count;
    bool is_listening;
} tn_balancer;

/* Watches, in the twin of `graph`, each tensor that a layer with weights reads. */
tn_status tn_survey_channels(const tn_graph *graph, const tn_twin *twin, tn_balancer *balancer,
                             tn_error *err);

typedef struct tn_balancing {
    bool may_add_nodes; /* a Mul, where no earlier weights can take the factors */
    bool (*keeps_float)(void *context, const tn_node *node);
    void *context;
} tn_balancing;

/* Rewrites `graph`, once the twin has run. `count` gets the number of tensors that were changed. */
tn_status tn_balance(tn_graph *graph, const tn_balancer *balancer, const tn_balancing *how,
                     int *count, tn_error *err);

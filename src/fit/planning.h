/* What the steps of tn_plan_create() share. */
#pragma once

#include "fit/plan.h"

/* What happens to a source node on its way to an outcome. */
typedef struct tn_history {
    tn_outcome *const *sources; /* its plan's outcomes; an origin's note may be an earlier plan's */
    double work;                /* its operations before the target's rewrites */
    const tn_pattern *pattern;
    const char *op_in_pattern;

    bool is_left_alone; /* it ends up on the host whatever is done to it */
    bool would_fit;     /* it is left alone, though a rewrite reaches it */
    bool was_rewritten;
    const char *steps;    /* the target-minded rewrites that it went through */
    const char *obstacle; /* why a rule could not take it */
    const char *approximation_offer;

    const tn_piece *main_piece; /* the one whose verdict and place are the node's */
    bool is_placed;
    double piece_work;
    const char *piece_ops, *host_ops;
} tn_history;

/* outcomes.c */

/* Gives the plan an outcome for each node of its graph, as the source has them. */
tn_status tn_record_sources(tn_plan *plan, tn_error *err);
/* NULL for a node that comes from none. */
tn_outcome *tn_outcome_of(const tn_plan *plan, const tn_node *node);
/* Sets each history's `work` from the graph as it now is. */
void tn_record_work(const tn_plan *plan);
/* Sets each history's `main_piece` from the plan's pieces. */
void tn_choose_main_pieces(const tn_plan *plan);
/* Fills in the outcomes from the plan's pieces. */
tn_status tn_conclude(tn_plan *plan, tn_error *err);
/* "earlier, more" in the module, unless `earlier` has it already or cannot grow. */
const char *tn_with_item(tn_module *module, const char *earlier, const char *more);

/* legalize.c */

/* Rewrites the plan's graph for its target. With `avoids` it also rewrites nodes that the target
 * takes only with a doubt; `*met_avoided` is whether there was one. */
tn_status tn_legalize(const tn_plan *plan, bool avoids, bool *met_avoided, tn_error *err);

/* placement.c */

/* Judges the nodes of the plan's graph as they stand, and sets the pieces and the totals. Each
 * node's id becomes the number of its piece, or -1. */
tn_status tn_place(tn_plan *plan, bool explain, tn_error *err);

/* The node's operations; at least 1, so that every node is worth accelerating. */
double tn_work_of(const tn_node *node);

/* NULL for a constant, a graph's result node, or no node. */
static inline tn_piece *tn_piece_of(const tn_plan *plan, const tn_node *node)
{
    bool has_one = node && node->graph && node != node->graph->result && node->id >= 0;
    return has_one ? &plan->pieces[node->id] : NULL;
}

/* The piece that gives an input or capture of the node, or NULL. */
static inline tn_piece *tn_producer_of(const tn_plan *plan, const tn_node *node, int input)
{
    return node->inputs[input] ? tn_piece_of(plan, node->inputs[input]->producer) : NULL;
}

/* A judge for the plan's target. */
tn_judge tn_judge_for(const tn_plan *plan);

/* stages.c */

/* For a target that falls back node by node: keeps each quantized unit in one place, sets the
 * stages, and gives the host the partitions beyond the target's limit. */
tn_status tn_form_stages(tn_plan *plan, tn_error *err);

/* model_limits.c */

/* The newest opset, up to `opset`, that can be written within the target's IR version. */
int tn_opset_within_ir(const tn_plan *plan, int opset);
/* Sets the plan's breaches, once it has its pieces. */
tn_status tn_find_breaches(tn_plan *plan, tn_judge *judge, tn_error *err);

/* partition.c */

/* ONNX wants a type and a rank for what one model hands to another. */
bool tn_can_cross(const tn_value *value);

/* Sets the part of each piece of the main graph. Only pieces with `is_candidate` enter the core. */
tn_status tn_partition(tn_plan *plan, tn_judge *judge, tn_error *err);
/* Each is a tn_neighbour_fn whose context is the plan. */
bool tn_is_candidate(void *plan, const tn_node *node);
bool tn_is_in_core(void *plan, const tn_node *node);

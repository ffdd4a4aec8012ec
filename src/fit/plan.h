/* Fitting a model to a target and placing its nodes: the one pass behind check, convert, split and
 * package, so that they cannot disagree. */
#pragma once

#include "base/options.h"
#include "graph/graph.h"
#include "target/judge.h"

#define TN_PLAN_OPTIONS " target opset allow-approximate "

typedef enum tn_placement { TN_ON_HOST, TN_ON_ACCELERATOR, TN_NOWHERE } tn_placement;
typedef enum tn_part { TN_PREAMBLE, TN_CORE, TN_POSTAMBLE, TN_PART_COUNT } tn_part;

typedef struct tn_plan_request {
    const tn_target *target;
    int opset; /* 0 leaves it to the target and the model */
    bool as_written, allow_approximate;
    bool will_quantize; /* so floats are judged as the quantized units that they become */
} tn_plan_request;

/* What became of one node of the source. */
typedef struct tn_outcome {
    const char *name, *op;
    const char *module;          /* of the source's framework, as far as its names tell; or NULL */
    size_t index;                /* in the file's order, within its graph */
    struct tn_outcome *owner;    /* of the subgraph that it is in, or NULL */
    struct tn_outcome **inner;   /* the nodes of its subgraphs */
    struct tn_outcome **sources; /* the nodes of the same graph that it reads from */
    size_t inner_count, source_count;
    const tn_tensor *result; /* its first output, or NULL */
    bool is_constant;        /* it only makes weights or fixed sizes */

    tn_finding finding;
    const tn_finding *misfit; /* on the node, or a lesser piece of it, that is not taken; or NULL */
    double misfit_cost;
    tn_placement placement;
    tn_part part;  /* only where the target splits */
    int partition; /* from 1, on the accelerator of a target that falls back node by node; else 0 */
    const struct tn_outcome *blocked_by;
    double cost;
    double added_cost; /* by its rewrites; no share counts it */
    bool is_folded;    /* nothing is left of it to run */
    bool is_data_dependent;
    const char *approximation; /* what a rewrite changed beyond rounding, or NULL */

    struct tn_history *history; /* for the passes that fill in the rest */
} tn_outcome;

/* A node of the fitted graph. */
typedef struct tn_piece {
    tn_node *node;
    tn_outcome *outcome;    /* may be NULL */
    struct tn_piece *owner; /* of the subgraph that it is in, or NULL */
    tn_finding finding;
    tn_placement placement;
    tn_part part;
    int stage; /* parts run in the order of their stages; the accelerator has the odd ones */
    const struct tn_piece *blocked_by;
    double cost;

    const tn_pattern *pattern;     /* that it belongs to, or NULL */
    const struct tn_piece *leader; /* the first piece of that pattern */
    bool is_candidate;             /* the target takes it in some position */
    bool is_granted;               /* it is supposed to be taken, to see what that would gain */
} tn_piece;

typedef struct tn_plan {
    tn_plan_request request;
    tn_graph *graph;
    int opset, source_opset;

    tn_outcome **outcomes; /* of the main graph, in the file's order */
    size_t outcome_count;
    tn_outcome **all_outcomes; /* of subgraphs too, producers first */
    size_t all_outcome_count;
    tn_piece *pieces; /* the main graph's come first, in its order; none is a constant */
    size_t piece_count, main_piece_count;

    tn_finding *breaches; /* of the target's limits on the whole model */
    size_t breach_count;
    int partition_count; /* how often the accelerator takes over from the host */

    bool fits, accelerates_nothing; /* the second is one reason against the first */
    size_t fallback_count;          /* pieces that the target leaves to the host */
    double cost, accelerated_cost, part_costs[TN_PART_COUNT];
} tn_plan;

/* Reads TN_PLAN_OPTIONS but the target. */
tn_status tn_plan_request_for(const tn_target *target, const tn_options *options,
                              tn_plan_request *out, tn_error *err);

/* Lowers, simplifies and fits an inferred graph in place, and places every node. Large weights are
 * not computed. A model that does not fit is no error. The plan lives in the module's arena; the
 * target must outlive it. */
tn_status tn_plan_create(tn_graph *graph, const tn_plan_request *request, tn_plan **out,
                         tn_error *err);

/* TN_UNSUPPORTED, naming every offender, unless the model fits. Otherwise it gives the options'
 * note callback each approximation and warning. */
tn_status tn_plan_require_fit(const tn_plan *plan, const tn_options *options, tn_error *err);

/* Each part reads the model's inputs and earlier parts' outputs by name, and each of the model's
 * outputs is an output of a part or else one of its inputs. */
typedef struct tn_cut_part {
    tn_graph *graph;  /* NULL for an empty part */
    const char *name; /* "core"; or "host_1", "core_1", "host_2" and so on */
    int opset;        /* to write it at; the host's may be newer than the core's */
    double cost;
} tn_cut_part;

/* Folds the constants of the plan's graph, and copies it into parts that are ready to write. They
 * share its weights and origins. Host and accelerator take turns, so the odd parts are the
 * partitions. The target must have a fallback. */
tn_status tn_plan_cut(const tn_plan *plan, tn_cut_part **out, int *count, tn_error *err);

/* The bytes that enter and leave the accelerator in all its partitions. An open size counts as 1.
 */
void tn_count_crossings(const tn_plan *plan, double *entering, double *leaving);

/* "preamble", "core" or "postamble". */
const char *tn_part_name(tn_part part);

/* Whether a size of one of the graph's inputs is not fixed. */
bool tn_has_open_inputs(const tn_graph *graph);

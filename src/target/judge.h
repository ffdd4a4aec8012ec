/* A target's verdict on one node as it stands. */
#pragma once

#include "target/condition.h"
#include "target/target.h"

typedef enum tn_verdict {
    TN_VERDICT_SUPPORTED,
    TN_VERDICT_REWRITTEN,
    TN_VERDICT_DEPENDS,
    TN_VERDICT_UNSUPPORTED,
    TN_VERDICT_CUSTOM,
    TN_VERDICT_REJECTED
} tn_verdict;

/* Each text may be NULL, and is unless it was asked for. */
typedef struct tn_finding {
    tn_verdict verdict;
    bool is_uncertain;
    bool is_avoided; /* the target takes the node, but a rewrite would be safer */
    bool is_fatal;   /* the node is not taken, and the target does not leave it to the host */
    const tn_evidence *evidence;
    const char *cause;     /* the same for all nodes that fail in the same way */
    const char *detail;    /* this node's values */
    const char *condition; /* that failed, as the target's file has it */
    const char *fix, *doubt, *warning;
} tn_finding;

typedef struct tn_judge {
    const tn_target *target;
    tn_module *module;
    const tn_graph *graph; /* the model's main one */
    int opset;
    bool will_quantize; /* floats are to become quantized units */
    tn_arena scratch;
    tn_graph_ops graph_ops;
    bool ran_out_of_memory;
} tn_judge;

static inline bool tn_is_taken(const tn_finding *finding)
{
    return finding->verdict <= TN_VERDICT_REWRITTEN;
}

/* `pattern` is the one that the node belongs to, or NULL. With `explain`, the finding gets its
 * texts, which live in the module. */
tn_finding tn_judge_node(tn_judge *judge, const tn_node *node, const tn_position *position,
                         const tn_pattern *pattern, bool explain);

/* The verdict of the target's host, which must list its operators, on a node that falls back. */
tn_finding tn_judge_on_host(tn_judge *judge, const tn_node *node, bool explain);

/* The verdict on one of the target's conditions on the inputs and outputs of a whole model. */
tn_finding tn_judge_interface(tn_judge *judge, const tn_graph *graph, const tn_clause *clause);

/* Whether the verdict on this node can depend on its neighbours. */
bool tn_judge_reads_position(const tn_judge *judge, const tn_node *node);

/* Frees the judge's memory, and fails if it ever ran out. */
tn_status tn_judge_finish(tn_judge *judge, tn_status status, tn_error *err);

/* "Conv", or "com.microsoft:Gelu" in `buffer`. */
const char *tn_operator_key(const char *domain, const char *type, tn_label *buffer);

const char *tn_verdict_name(tn_verdict verdict);

/* The language of a target file's conditions: parsing them, and testing them on a node. */
#pragma once

#include "graph/graph.h"

typedef struct tn_expr tn_expr;

/* A name that a file gives to an expression. */
typedef struct tn_definition {
    const char *name;
    const tn_expr *value;
    const struct tn_definition *previous;
} tn_definition;

typedef struct tn_scope {
    /* The operator whose inputs, outputs and attributes may be named. NULL allows none, and one of
     * another domain allows any name as an attribute. */
    const char *op;
    const tn_definition *definitions;
} tn_scope;

/* `text` must outlive the result. With `is_condition` it must be true or false. After a mistake,
 * `*offset` is where in `text` it lies. */
tn_status tn_expr_parse(tn_arena *arena, const char *text, const tn_scope *scope, bool is_condition,
                        const tn_expr **out, size_t *offset, tn_error *err);

/* Appends the expression as it was written, on one line. */
void tn_expr_print(tn_text *text, const tn_expr *expr);
/* Whether it is the word `false`. These two accept NULL. */
bool tn_expr_is_false(const tn_expr *expr);
bool tn_expr_reads_position(const tn_expr *expr);

#define TN_MAX_NEIGHBOURS 8

/* The distinct operators beside a node, counting only those in the same part of the model. */
typedef struct tn_position {
    const char *producers[TN_MAX_NEIGHBOURS], *consumers[TN_MAX_NEIGHBOURS];
    int producer_count, consumer_count;
} tn_position;

/* Whether `neighbour` is in the same part as the node. */
typedef bool (*tn_neighbour_fn)(void *context, const tn_node *neighbour);

/* A NULL `counts` counts every neighbour that is not a constant. */
tn_position tn_position_of(const tn_node *node, tn_neighbour_fn counts, void *context);

/* Sets only the producers. */
void tn_find_producers(const tn_node *node, tn_neighbour_fn counts, void *context,
                       tn_position *out);

typedef enum tn_truth { TN_FALSE, TN_TRUE, TN_DEPENDS } tn_truth;

#define TN_MAX_GRAPH_OPS 128

/* The distinct operators of a graph, listed when a condition first asks for them. */
typedef struct tn_graph_ops {
    const tn_graph *graph;
    const char *names[TN_MAX_GRAPH_OPS];
    int count;
} tn_graph_ops;

/* One node under test. */
typedef struct tn_subject {
    tn_module *module;
    const tn_node *node;
    int opset;
    const tn_position *position;
    tn_arena *scratch;
    const struct tn_target *target;
    tn_graph_ops *graph_ops;
    const tn_signature *signature; /* at `opset`; found when first needed */

    tn_text *facts;   /* unless NULL, gets the values that were read: "group = 2, kH = 13" */
    tn_dim undecided; /* after TN_DEPENDS: the size that it depends on, or TN_DIM_UNKNOWN */
    bool ran_out_of_memory;
} tn_subject;

/* A condition that cannot be evaluated, such as one on the value of a computed input, is false. */
tn_truth tn_condition_test(const tn_expr *condition, tn_subject *subject);

/* The integers that an omitted attribute stands for, where ONNX derives them from the node: the
 * strides, dilations, pads and kernel_shape of a window, or a perm. Gives their count, or -1. */
int tn_implied_ints(const tn_node *node, const char *name, int64_t out[2 * TN_MAX_RANK]);

/* A graph of primitives made ready to run. It never changes, so executors may share it. */
#pragma once

#include "ops/op.h"

#define TN_NO_SLOT (-1)

/* One value. A view has the memory of its `root`; any other value is its own root. */
typedef struct tn_slot {
    const tn_value *value;
    int root;
    int last_step;  /* of a root: the last that reads it or a view; past the end for an output */
    int next_freed; /* the next root with the same last step, or TN_NO_SLOT */
} tn_slot;

typedef struct tn_program_step {
    const tn_node *node;
    int input_count;             /* with the captures */
    const int *inputs, *outputs; /* slots; TN_NO_SLOT for an omitted input */
    int first_freed;             /* the first root whose last step this is, or TN_NO_SLOT */
    int first_subprogram;
} tn_program_step;

typedef struct tn_program {
    const tn_graph *graph;
    tn_slot *slots; /* the graph's inputs and captures come first */
    tn_program_step *steps;
    int slot_count, step_count, input_count;
    const int *outputs;
    struct tn_program **subprograms; /* in the order of their steps */
    int subprogram_count;
} tn_program;

/* Puts fused steps into one graph, leaving its subgraphs alone. */
typedef tn_status (*tn_back_end)(tn_graph *graph, tn_error *err);

/* Lays out the steps of an inferred graph whose constants are folded, after `fuse`, unless that is
 * NULL, has changed it in place. The program lives in the module's arena. */
tn_status tn_program_create(tn_graph *graph, tn_back_end fuse, tn_program **out, tn_error *err);

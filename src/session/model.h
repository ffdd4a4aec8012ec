/* The inside of a tn_model. */
#pragma once

#include "runtime/program.h"
#include "session/load.h"

#define TN_MODEL_OPTIONS TN_LOAD_OPTIONS "optimize keep-tensors pipe "
#define TN_MOST_STAGES 3
#define TN_MODEL_INPUT (-1)

/* Where a tensor comes from: an output of an earlier stage, or an input of the model. */
typedef struct tn_feed {
    int stage, index;
} tn_feed;

/* The whole model, or one part of a partitioned one. */
typedef struct tn_stage {
    const char *part; /* NULL for the whole */
    const tn_program *program;
    tn_feed *feeds; /* one for each input */
} tn_stage;

struct tn_model {
    tn_module *module;         /* owns the model itself too */
    tn_port *inputs, *outputs; /* the inputs go on with those that have a default */
    size_t input_count, default_count, output_count;
    tn_tensor *defaults; /* the values of the overridable ones, which come first */
    tn_stage stages[TN_MOST_STAGES];
    int stage_count;
    tn_feed *results; /* one for each output */
    tn_text custom_nodes, description;
    const char *format, *sha256, *target, *pipe;
};

/* A model that runs `parts`, skipping any that is NULL, on the inputs of `whole`. It compiles them
 * in place, and lives in their module: do not free it. */
tn_status tn_model_of_parts(tn_graph *whole, tn_graph *const *parts, size_t count, tn_model **out,
                            tn_error *err);

/* Gives the model the ports of the graph, their counts and its defaults. */
tn_status tn_describe_ports(tn_model *model, const tn_graph *graph, tn_error *err);

/* Sets a tensor for each input and default, from the `count` arrays that a run was given. */
tn_status tn_take_inputs(const tn_model *model, const tn_array *arrays, size_t count,
                         tn_arena *arena, tn_tensor *tensors, tn_error *err);

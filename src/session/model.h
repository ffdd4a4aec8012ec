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
    tn_module *module; /* owns the model itself too */
    tn_port *inputs, *outputs;
    size_t input_count, output_count;
    tn_stage stages[TN_MOST_STAGES];
    int stage_count;
    tn_feed *results; /* one for each output */
    tn_text custom_nodes;
    const char *format, *sha256, *target, *pipe;
};

/* A model that runs `parts`, skipping any that is NULL, on the inputs of `whole`. It compiles them
 * in place, and lives in their module: do not free it. */
tn_status tn_model_of_parts(tn_graph *whole, tn_graph *const *parts, size_t count, tn_model **out,
                            tn_error *err);

/* The ports of a graph's inputs or outputs, in its module's arena; NULL when out of memory. */
tn_port *tn_input_ports(const tn_graph *graph);
tn_port *tn_output_ports(const tn_graph *graph);

/* Samples stacked along the first axis of the arrays in an .npz or .npy file, read one by one. */
#pragma once

#include "data/inputs.h"

/* What to do with a batch that the model would also take whole. */
typedef enum cli_batches { CLI_KEEP_BATCHES, CLI_SPLIT_BATCHES } cli_batches;

typedef struct cli_stack cli_stack;

/* Counts the samples. `*out` lives as long as the call, and must be closed even on failure. */
tn_status cli_stack_open(cli_call *call, const char *path, const tn_model *model,
                         cli_batches batches, cli_stack **out, size_t *count, tn_error *err);

/* Quickest in order. */
tn_status cli_stack_read(cli_stack *stack, size_t index, cli_inputs *inputs, tn_error *err);
void cli_stack_close(cli_stack *stack);

/* Whether the content is .npy or .npz. */
bool cli_is_numpy_file(const char *path);

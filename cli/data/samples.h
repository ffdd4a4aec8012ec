/* Data sets for calibration and comparison, handed to the library one sample at a time. */
#pragma once

#include "data/stack.h"

typedef struct cli_data_set {
    const char *path;     /* NULL for the one sample that the -i flags give together */
    const char *activity; /* for the progress bar */
    size_t count;
    const char **files; /* one for each sample, unless there is a stack */
    cli_stack *stack;
    const int64_t *labels;
    bool has_been_read;
} cli_data_set;

/* Start with only `call` set. Adding a set puts all the samples so far into the call's options. */
typedef struct cli_samples {
    cli_call *call;
    cli_data_set sets[2];
    size_t set_count;
    size_t count;
    cli_arena current;       /* holds the last sample that was read */
    const char *file_in_use; /* that it came from, or NULL */
} cli_samples;

/* Adds what --calibrate names. */
tn_status cli_samples_add_calibration(cli_samples *samples, tn_error *err);

/* Adds what -i names, a data set or inputs as for run, with the classes of --labels. */
tn_status cli_samples_add_inputs(cli_samples *samples, cli_batches batches, tn_error *err);

/* Gives `status`, the result of the work, after naming the file of a sample that the model refused.
 */
tn_status cli_samples_close(cli_samples *samples, tn_status status, tn_error *err);

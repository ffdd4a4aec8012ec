/* Where the time of a run goes: by step, by operator and by part. */
#pragma once

#include "running/runner.h"

typedef struct cli_timed_step {
    const char *name, *op, *part;
    double time_ms, operations; /* the mean over the observed runs */
    double last_start_ms, last_time_ms;
} cli_timed_step;

typedef struct cli_profile {
    cli_timed_step *steps;
    size_t count;
    cli_timed_step *parts; /* sums; none unless the model is partitioned */
    size_t part_count;
    double time_ms, operations;
} cli_profile;

/* Observes up to `runs` runs. With `parts_only`, one is enough for a model that has no parts. */
tn_status cli_profile_measure(cli_arena *arena, cli_runner *runner, size_t runs, bool parts_only,
                              cli_profile *out, tn_error *err);

void cli_profile_print_steps(cli_arena *arena, const cli_profile *profile);
void cli_profile_print_parts(const cli_profile *profile);
/* Prints `, "key": [...]`. */
void cli_profile_print_json(const char *key, const cli_timed_step *steps, size_t count);

/* The last observed run, for chrome://tracing and Perfetto. */
tn_status cli_profile_write_trace(const cli_profile *profile, tn_outfiles *files, const char *path,
                                  tn_error *err);

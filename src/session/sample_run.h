/* Running graphs on the options' samples, for calibration and comparison. */
#pragma once

#include "runtime/taps.h"
#include "session/model.h"

/* A zeroed one may be closed. */
typedef struct tn_sample_run {
    tn_model *model;
    tn_session *session;
    tn_array *inputs; /* the sample that was fetched last */
} tn_sample_run;

/* Compiles `parts` in place, skipping any that is NULL, to run in order on the inputs of `whole`.
 * If they stop short of its outputs, the model has none. */
tn_status tn_sample_run_open(tn_sample_run *trial, tn_graph *whole, tn_graph *const *parts,
                             size_t count, tn_error *err);
void tn_sample_run_close(tn_sample_run *trial);

/* `label` may be NULL. */
tn_status tn_sample_run_fetch(tn_sample_run *trial, size_t index, int64_t *label, tn_error *err);
/* Runs the sample that `source`, which may be another model's trial, has fetched. Inputs are
 * matched by name or else by position. */
tn_status tn_sample_run_execute(tn_sample_run *trial, const tn_sample_run *source, size_t index,
                                tn_error *err);

/* Running graphs on the options' samples, for calibration and comparison. */
#pragma once

#include "api/model.h"
#include "runtime/taps.h"

/* A zeroed one may be closed. */
typedef struct tn_trial_run {
    tn_model *model;
    tn_session *session;
    tn_array *inputs; /* the sample that was fetched last */
} tn_trial_run;

/* Compiles `parts` in place, skipping any that is NULL, to run in order on the inputs of `whole`.
 * If they stop short of its outputs, the model has none. */
tn_status tn_trial_open(tn_trial_run *trial, tn_graph *whole, tn_graph *const *parts, size_t count,
                        tn_error *err);
void tn_trial_close(tn_trial_run *trial);

/* `label` may be NULL. */
tn_status tn_trial_fetch(tn_trial_run *trial, size_t index, int64_t *label, tn_error *err);
/* Runs the sample that `source`, which may be another model's trial, has fetched. Inputs are
 * matched by name or else by position. */
tn_status tn_trial_execute(tn_trial_run *trial, const tn_trial_run *source, size_t index,
                           tn_error *err);

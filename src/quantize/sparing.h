/* Finding the tensors whose rounding costs the answers most, and leaving them in float. */
#pragma once

#include "quantize/loss.h"
#include "quantize/simulation.h"

typedef struct tn_examiner {
    tn_simulation *simulation;
    tn_jury *jury;
    const tn_exam *exam;
} tn_examiner;

/* The noise in the answers with the plan's scales as they are. */
tn_status tn_simulated_noise(const tn_examiner *e, double *noise, tn_error *err);

/* Sets each tensor's `noise`, by rounding it alone. */
tn_status tn_rank_tensors(const tn_examiner *e, tn_error *err);

/* Spares ranked tensors until `*noise` is at most `aim`, or no more fit into `most_share` of the
 * layers' work. */
tn_status tn_spare_tensors(const tn_examiner *e, double aim, double most_share, double *noise,
                           tn_error *err);

/* The share of the layers' work that reads a spared tensor. */
double tn_float_share(const tn_quantize_plan *plan);

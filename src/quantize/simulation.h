/* A copy of a float graph in which each tensor of a plan can be measured, and rounded or not, with
 * no new compilation. Weights stay as they are. */
#pragma once

#include "quantize/quantize.h"
#include "quantize/watch.h"
#include "target/target.h"

typedef struct tn_simulation {
    tn_quantize_plan *plan;
    const tn_feeder *feeder;
    struct tn_gauge *gauges; /* one for each tensor */
    int task, lone_tensor;
    int not_finite; /* a tensor that held NaN or infinity, or -1 */
    tn_sample_run run;
} tn_simulation;

/* Close `run` even after a failure. */
tn_status tn_simulation_open(tn_simulation *s, tn_quantize_plan *plan, const tn_feeder *feeder,
                             tn_error *err);

/* Finds the extremes of each tensor and, with `counts`, its histogram. */
tn_status tn_measure_ranges(tn_simulation *s, const tn_sample_set *samples, bool counts,
                            tn_error *err);
/* Gives the plan's tensors their scales. Any method but minmax needs the histograms. */
void tn_set_scales(tn_simulation *s, tn_range_method method);
/* Gives the plan's layers their moments, for the scales as they are. */
tn_status tn_measure_moments(tn_simulation *s, const tn_sample_set *samples, tn_error *err);

#define TN_EVERY_TENSOR (-1)
/* From now on runs round that tensor alone, or all that are not spared. */
void tn_simulate_rounding(tn_simulation *s, int tensor);

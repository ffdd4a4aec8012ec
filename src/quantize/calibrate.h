/* Calibrating a graph on the options' samples, and rewriting it as int8 in QDQ form. */
#pragma once

#include "fit/plan.h"
#include "quantize/quantize.h"
#include "session/sample_set.h"

#define TN_QUANTIZE_OPTIONS " calibrate calibration keep-float "

/* Reads "calibrate", and refuses it without samples or the other options without it. */
tn_status tn_wants_calibration(const tn_options *options, bool *wanted, tn_error *err);

typedef struct tn_calibration {
    tn_graph *whole;    /* the model whose inputs the samples are */
    tn_graph *preamble; /* may be NULL */
    tn_graph *graph;    /* what to quantize: `whole`, or the core that follows `preamble` */
    const tn_target *target;
    tn_sample_set samples; /* an empty set stands for all */
    tn_map *seen;          /* gets each sample that is used; may be NULL */
    const tn_plan
        *plan; /* that placed an uncut `graph`, or NULL; what it left on the host stays float */
} tn_calibration;

/* Changes `graph` in place, and leaves its constants folded; what it adds suits opset 13 and later.
 * Samples and settings come from the module's options. `scales` may be NULL. */
tn_status tn_calibrate_and_quantize(const tn_calibration *job, tn_scales *scales, tn_error *err);

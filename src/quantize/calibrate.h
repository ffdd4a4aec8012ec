/* Calibrating a graph on the options' samples, and rewriting it as int8 in QDQ form. */
#pragma once

#include "fit/plan.h"
#include "quantize/quantize.h"
#include "session/sample_set.h"

#define TN_QUANTIZE_OPTIONS " calibrate calibration keep-float "
#define TN_DEFAULT_FLOOR_DB 10.0

/* Reads "calibrate", and refuses it without samples or the other options without it. */
tn_status tn_wants_calibration(const tn_options *options, bool *wanted, tn_error *err);

typedef struct tn_calibration {
    tn_graph *whole;    /* the model whose inputs the samples are */
    tn_graph *preamble; /* may be NULL */
    tn_graph *graph;    /* what to quantize: `whole`, or the core that follows `preamble` */
    const tn_target *target;
    tn_sample_set samples; /* an empty set stands for all */
    tn_map *seen;          /* gets each sample that is used; may be NULL */
    /* That placed an uncut `graph`, or NULL; what it left on the host stays float. */
    const tn_plan *plan;
    double floor_db;     /* the signal-to-noise ratio that repairs try hardest to reach */
    bool ranks;          /* lists the blames even if the floor is reached */
    tn_graph **balanced; /* unless NULL, gets `graph` in float after its exact rewrites */
} tn_calibration;

typedef struct tn_tried_scheme {
    const char *name;
    tn_range_method method;
    double snr_db; /* with float weights, on some of the samples that set the ranges */
} tn_tried_scheme;

typedef struct tn_blame {
    const char *name; /* of a rounded tensor */
    int place;
    double noise; /* in the answers, when it alone is rounded */
} tn_blame;

typedef struct tn_int8_outcome {
    double snr_db, agreement, floor_db; /* the agreement may be NaN */
    size_t sample_count;
    bool is_held_out; /* false if the samples were too few */
    int balanced_count, spared_count;
    double float_share;
    tn_tried_scheme schemes[TN_RANGE_METHOD_COUNT];
    int scheme_count, chosen;
    tn_blame *blames; /* the worst first */
    int blame_count;
} tn_int8_outcome;

/* Changes `graph` in place, and leaves its constants folded; what it adds suits opset 13 and later.
 * Samples and settings come from the module's options. */
tn_status tn_calibrate_and_quantize(const tn_calibration *job, tn_scales *scales,
                                    tn_int8_outcome *outcome, tn_error *err);

/* What `compare` found, and its three forms. */
#pragma once

#include "base/json_writer.h"
#include "base/map.h"
#include "report/difference.h"

/* A tensor that both sides name. */
typedef struct tn_compared {
    const char *name, *node, *op; /* the node that makes it; "" for an input */
    tn_difference difference;
    double added_noise;  /* its noise ratio less the highest among those it is made from */
    double output_noise; /* in the answers, when it alone is rounded; 0 unless that was tried */
    bool stays_float;    /* in the int8 pipe, so it can only pass on the noise of other layers */
} tn_compared;

typedef struct tn_comparison {
    const char *first, *second; /* paths; for pipes, both are the model's */
    bool is_pipes;
    const char *simulated; /* the accelerator that the int8 pipe stands for, or NULL */
    size_t sample_count;
    size_t calibration_count;           /* 0 unless this comparison calibrated */
    const struct tn_int8_outcome *int8; /* NULL unless so */
    bool is_held_out;                   /* one data set was halved, to calibrate on one half */
    tn_map calibrated_on;               /* those samples, by content */
    size_t also_calibrated;             /* compared samples that equal one of those */
    double tolerance;

    tn_compared *tensors; /* in the order of the first side */
    size_t tensor_count;
    const char **output_names;
    tn_difference *outputs;
    size_t output_count;

    bool are_detections, are_decoded; /* the second: by tenon, from a head without suppression */
    uint64_t agreed, agreement_total; /* best classes, or detections; the total may be 0 */
    uint64_t labelled, right[2];

    const char *misses[3]; /* a sentence for each gate that is missed */
    size_t miss_count;
} tn_comparison;

void tn_comparison_text(const tn_comparison *c, tn_text *out);
void tn_comparison_json(const tn_comparison *c, tn_text *out);
void tn_comparison_html(const tn_comparison *c, tn_text *out);
/* Only the member "outputs" of the JSON form. */
void tn_comparison_outputs_json(const tn_comparison *c, tn_json *json);

/* The first tensor beyond the tolerance, or NULL. */
const tn_compared *tn_first_divergence(const tn_comparison *c);

#define TN_WORST_LAYERS 10
/* The noise that a tensor is ranked by: that in the answers if it was measured, else its own. */
double tn_noise_at_stake(const tn_comparison *c, const tn_compared *tensor);
/* Fills `worst` with the tensors that have most at stake, worst first, and gives their count. */
size_t tn_worst_layers(const tn_comparison *c, const tn_compared *worst[TN_WORST_LAYERS]);

/* The sentences that both the text and the page begin with, one on each line. */
void tn_comparison_summary(const tn_comparison *c, tn_text *out);
/* "31.2 dB", "exact" or "differs". */
tn_label tn_snr_label(const tn_difference *d);

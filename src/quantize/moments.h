/* Rounding a layer's weights with regard to what they multiply: the error of each is made up for by
 * the later weights of inputs that vary with its own, and what remains on average by the bias. */
#pragma once

#include "quantize/roles.h"

/* Sums over a sample of the layer's input patches. Memory is fixed. */
typedef struct tn_moments {
    const tn_node *node;
    tn_tensor weights; /* their shape */
    tn_layer layer;
    size_t patches, patches_per_run;
    double *sums, *shifts; /* of the rounded inputs, and of what rounding took from them */
    float *products;       /* of the pairs within each block of a group's inputs */
    float *patch;
} tn_moments;

/* `*out` is NULL for a layer that has no plain matrix of weights. */
tn_status tn_moments_create(const tn_node *node, size_t sample_count, tn_moments **out,
                            tn_error *err);
/* `rounded` has the elements of `x` as the layer will read them. */
void tn_moments_add(tn_moments *m, const tn_tensor *x, const float *rounded);

/* Fills `codes`, given a scale for each output or, with a `scale_stride` of 0, for all. Unless
 * `bias` is NULL, it adds to each output's what keeps that output's mean. False when out of memory.
 */
bool tn_round_weights(const tn_moments *m, const float *weights, const float *scales,
                      size_t scale_stride, int8_t *codes, float *bias);

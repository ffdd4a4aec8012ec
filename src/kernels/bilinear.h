/* Bilinear resizing of images, whether their channels come last or first. */
#pragma once

#include "kernels/image.h"

/* An output along one axis is a weighted sum of two inputs. */
typedef struct tn_blend {
    uint32_t sources[2];
    float weights[2];
} tn_blend;

/* From [planes][input_height][input_width][channels] to [planes][height][width][channels]. */
typedef struct tn_bilinear {
    size_t planes, input_height, input_width, height, width, channels;
    const tn_blend *rows, *columns;
    const float *input;
    float *output;
} tn_bilinear;

typedef struct tn_bilinear_kernels {
    /* Makes those output rows, counted through all planes. `buffer` has room for two. */
    void (*resize)(const tn_bilinear *bilinear, tn_span rows, float *buffer);
} tn_bilinear_kernels;

TN_DECLARE_KERNELS(tn_bilinear_kernels, tn_bilinear_kernels_for)

/* The kernels behind tn_conv_depthwise(). They work on one panel of channels at a time, from a
 * padded tile [rows][columns][TN_PANEL], so they meet no borders and no channel tails. */
#pragma once

#include "kernels/image.h"

/* Outputs are made this many at a time along a row, reading on past its end. */
#define TN_DEPTHWISE_STRIP 7

typedef struct tn_depthwise_tile {
    const float *input;
    size_t row_stride, group_inputs, group_outputs;
    /* The first input of each output channel's group. Those of a vector lie within a vector. */
    int32_t sources[TN_PANEL];
    tn_slide y, x;        /* their pads are ignored */
    const float *weights; /* [y tap][x tap][group_inputs][TN_PANEL] */

    size_t channels; /* at most TN_PANEL */
    float *output;   /* [y][x][output_stride] */
    size_t output_stride;
    tn_epilogue epilogue; /* any residual comes last */
} tn_depthwise_tile;

typedef struct tn_depthwise_kernels {
    void (*convolve)(const tn_depthwise_tile *tile);
    /* Applies an activation other than a clip to `count` floats. */
    void (*activate)(tn_activation activation, size_t count, float *floats);
} tn_depthwise_kernels;

TN_DECLARE_KERNELS(tn_depthwise_kernels, tn_depthwise_kernels_for)

/* The kernels behind tn_conv_depthwise(). They work on one panel of channels at a time, from a
 * padded tile [rows][columns][TN_PANEL], so they meet no borders and no channel tails. */
#pragma once

#include "kernels/image.h"

/* Outputs are made this many at a time along a row, reading on past its end. */
#define TN_DEPTHWISE_STRIP 7

typedef struct tn_depthwise_tile {
    /* Each output channel sums over this many tiles: one for each input of its group. */
    size_t planes, plane_stride, row_stride;
    const float *input;
    tn_slide y, x;        /* their pads are ignored */
    const float *weights; /* [y tap][x tap][plane][TN_PANEL] */

    size_t channels; /* at most TN_PANEL */
    float *output;   /* [y][x][output_stride] */
    size_t output_stride;
    tn_epilogue epilogue; /* any residual comes last */
} tn_depthwise_tile;

typedef struct tn_depthwise_kernels {
    void (*convolve)(const tn_depthwise_tile *tile);
    /* to[pixel][lane] = from[pixel][sources[lane]], where the sources of one vector lie within one
     * vector. It reads up to TN_PANEL floats past the last pixel. */
    void (*spread)(size_t pixels, const float *from, const int32_t *sources, float *to);
    /* Applies an activation other than a clip to `count` floats. */
    void (*activate)(tn_activation activation, size_t count, float *floats);
} tn_depthwise_kernels;

TN_DECLARE_KERNELS(tn_depthwise_kernels, tn_depthwise_kernels_for)

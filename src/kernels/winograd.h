/* The kernels behind tn_conv_winograd().
 *
 * A tile of 4x4 outputs reads 6x6 inputs. Inputs and weights are transformed to 36 points, where
 * the convolution is 36 matrix products over the channels, and the products are transformed back.
 * Weights are transformed as they are used: kept whole they would be four times as large, and
 * fetching those takes longer than computing them.
 *
 * Each point mixes the whole tile, so an output's rounding error is relative to inputs that it does
 * not read. The kernels report the outputs for which that may matter. */
#pragma once

#include "kernels/gemm.h"
#include "kernels/image.h"

#define TN_WINOGRAD_OUTPUTS 4
#define TN_WINOGRAD_INPUTS 6
#define TN_WINOGRAD_POINTS 36

/* The channels whose weights are transformed at a time, and the floats that this needs. */
#define TN_WINOGRAD_DEPTH 64
#define TN_WINOGRAD_WEIGHT_FLOATS (8 * (TN_WINOGRAD_DEPTH + 8) * TN_PANEL)

/* Tiles that are multiplied together. */
typedef struct tn_winograd_block {
    size_t tiles, channels;
    float *inputs;                       /* [point][channels / TN_PANEL][tiles][TN_PANEL] */
    float *weights;                      /* TN_WINOGRAD_WEIGHT_FLOATS */
    float *products;                     /* [point][tiles][TN_PANEL] */
    size_t input_stride, product_stride; /* between points */
} tn_winograd_block;

/* Where a tile's outputs go. Steps count pixels. */
typedef struct tn_winograd_target {
    size_t pixel, row_step, column_step;
    size_t rows, columns; /* those inside the image */
} tn_winograd_target;

/* An output that is tiny beside the terms that the transform summed for it. Either its own terms
 * happen to cancel, or they are drowned by an outlier elsewhere in the tile. */
typedef struct tn_winograd_doubt {
    uint8_t y, x, channel;
    float terms; /* the root of the sum of their squares */
} tn_winograd_doubt;

typedef struct tn_winograd_doubts {
    size_t count;
    tn_winograd_doubt at[TN_WINOGRAD_OUTPUTS * TN_WINOGRAD_OUTPUTS * TN_PANEL];
} tn_winograd_doubts;

typedef struct tn_winograd_kernels {
    void (*transform_input)(const tn_winograd_block *block, size_t tile, const float *pixels,
                            size_t row_stride, size_t pixel_stride);
    /* Makes the products for one panel of weights, [3][3][channels][TN_PANEL]. */
    void (*multiply)(const tn_winograd_block *block, const float *panel);
    /* Stores one tile of the `panel`'s columns in its `c`, with its epilogue, and lists the doubts.
     * False if the tile is spoiled for certain, as by NaN or infinity. */
    bool (*transform_output)(const tn_winograd_block *block, size_t tile,
                             const tn_winograd_target *target, const tn_gemm *panel,
                             tn_winograd_doubts *doubts);
} tn_winograd_kernels;

TN_DECLARE_KERNELS(tn_winograd_kernels, tn_winograd_kernels_for)

/* The kernels behind tn_conv_line(): Winograd's method along one axis, at the points 0, 1, -1, 2,
 * -2, 1/2, -1/2 and infinity. Eight inputs give 9 - taps outputs, for eight products. */
#pragma once

#include "kernels/gemm.h"

#define TN_LINE_POINTS 8
#define TN_LINE_LEAST_TAPS 3
#define TN_LINE_MOST_TAPS 7
/* How much larger than an output's own terms those of the transform may be; 10 is usual. */
#define TN_LINE_MOST_TERMS_RATIO 1024.0F

/* Where each of the points has its floats. */
typedef struct tn_points {
    float *data;
    size_t stride;
} tn_points;

/* An output that is tiny beside the terms that the transform summed for it, or is not finite. */
typedef struct tn_line_doubt {
    uint16_t row, column;
    float terms; /* the sum of their sizes */
} tn_line_doubt;

typedef struct tn_line_kernels {
    /* From [taps][count], where `count` is a multiple of TN_PANEL. */
    void (*transform_weights)(const float *weights, size_t taps, size_t count, tn_points to);
    /* False if some pixels dwarf others that are `inside` the image. The products show that too,
     * unless the weights cancel it between channels, as in the difference of two frames. */
    bool (*transform_input)(const float *pixels, size_t pixel_stride, size_t channels,
                            tn_span inside, tn_points to);
    /* Stores the rows of `tile` with its bias, lists the doubts, and counts them. */
    size_t (*transform_output)(tn_points products, size_t taps, const tn_gemm *tile,
                               tn_line_doubt *doubts);
} tn_line_kernels;

TN_DECLARE_KERNELS(tn_line_kernels, tn_line_kernels_for)

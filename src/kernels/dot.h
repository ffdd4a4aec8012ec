/* Products with weights that hold a row for each result, and that are not worth packing or cannot
 * be packed: a table that is also gathered from, or integers of a few bits. */
#pragma once

#include <stdint.h>

#include "kernels/isa.h"

/* Rows of integers, in blocks that each have a scale and a zero point, as for MatMulNBits. */
typedef struct tn_block_weights {
    size_t depth, block_size; /* the second is a multiple of 16 */
    int bits;                 /* 2, 4 or 8 */
    const uint8_t *codes;     /* [row][block][block_size * bits / 8] */
    const float *scales;      /* [row][block] */
    /* At most one of these. With neither, the zero point is the middle code. */
    const uint8_t *zero_codes; /* packed like `codes`, each row starting a byte */
    const float *zeros;        /* [row][block] */
} tn_block_weights;

typedef struct tn_dot_kernels {
    /* y[j] = x . w[j], for j below `count`. */
    void (*dot)(const float *x, size_t depth, const float *w, size_t w_stride, size_t count,
                float *y);
    /* The same with the rows from `first` on. */
    void (*dot_blocks)(const float *x, const tn_block_weights *w, size_t first, size_t count,
                       float *y);
    /* Writes those rows as the float columns of a packed matrix, as in layout.h. */
    void (*pack_blocks)(const tn_block_weights *w, size_t first, size_t count, float *packed);
} tn_dot_kernels;

TN_DECLARE_KERNELS(tn_dot_kernels, tn_dot_kernels_for)

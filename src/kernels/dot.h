/* Products with float weights that hold a row for each result, and that are not worth packing, such
 * as a table that is also gathered from. */
#pragma once

#include <stddef.h>

#include "kernels/isa.h"

typedef struct tn_dot_kernels {
    /* y[j] = x . w[j], for j below `count`. */
    void (*dot)(const float *x, size_t depth, const float *w, size_t w_stride, size_t count,
                float *y);
} tn_dot_kernels;

TN_DECLARE_KERNELS(tn_dot_kernels, tn_dot_kernels_for)

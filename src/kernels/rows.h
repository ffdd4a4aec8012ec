/* Kernels that work along the rows of a matrix: norms, softmax, reductions and rotations.
 * Unless it says otherwise, a kernel's `y` may be its `x`. */
#pragma once

#include "kernels/isa.h"

/* A row becomes (x - mean) * inverse_deviation. */
typedef struct tn_moments {
    float mean, inverse_deviation;
} tn_moments;

typedef enum tn_reduction { TN_REDUCE_SUM, TN_REDUCE_MAX, TN_REDUCE_MIN } tn_reduction;

/* Lines of `length` elements that lie side by side: element i of line j is at i * stride + j. */
typedef struct tn_columns {
    size_t length, count, stride;
} tn_columns;

/* The tables for turning the pairs (first[i], second[i]) of the two halves of a row. */
typedef struct tn_rotation {
    const float *cos[2], *sin[2]; /* for each half of the result */
} tn_rotation;

typedef struct tn_row_kernels {
    /* If not `centred`, the mean is 0 and the deviation is the root mean square. */
    tn_moments (*moments)(const float *x, size_t length, bool centred, float epsilon);
    /* Standardizes, then applies a `scale` and a `bias` for each element. Either may be NULL. */
    void (*normalize)(const float *x, size_t length, tn_moments moments, const float *scale,
                      const float *bias, float *y);
    /* The same with one scale and bias for all. */
    void (*normalize_evenly)(const float *x, size_t length, tn_moments moments, float scale,
                             float bias, float *y);

    /* Softmax, or its logarithm. */
    void (*softmax)(const float *x, size_t length, bool logarithm, float *y);
    void (*softmax_columns)(const float *x, tn_columns columns, bool logarithm, float *y);

    /* NaN if any element is. The result is divided by `divisor`. */
    float (*reduce)(tn_reduction reduction, const float *x, size_t length, float divisor);
    void (*reduce_columns)(tn_reduction reduction, const float *x, tn_columns columns,
                           float divisor, float *y);

    /* The sums so far down each column, taken in doubles. */
    void (*sum_so_far)(const float *x, tn_columns columns, float *y);

    /* The index of the first element that equals `wanted` or is NaN; there must be one. */
    size_t (*find)(const float *x, size_t length, float wanted);

    void (*rotate)(const float *x, size_t half, const tn_rotation *rotation, float *y);
} tn_row_kernels;

TN_DECLARE_KERNELS(tn_row_kernels, tn_row_kernels_for)

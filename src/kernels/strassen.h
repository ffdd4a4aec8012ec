/* A matrix product with an eighth fewer multiplications, by one level of Strassen's method: two 2x2
 * matrices of blocks are multiplied with seven products of sums of blocks.
 *
 * A result's rounding error is then relative to the blocks beside it too, which is accurate only
 * between numbers of like size. So weights are used only if they are dense and even, and each row
 * of `a` is scaled by a power of two to a common size. A row that cannot be, such as one with an
 * infinity, gets the plain product and has no part in its neighbour's. */
#pragma once

#include "kernels/gemm.h"

#define TN_STRASSEN_DEPTH_UNIT 16
#define TN_STRASSEN_COLUMN_UNIT ((size_t)2 * TN_PANEL)
#define TN_STRASSEN_PRODUCTS 7

/* The kernels take blocks within these limits. */
#define TN_STRASSEN_LEAST_ROWS 32
#define TN_STRASSEN_MOST_ROWS 256
#define TN_STRASSEN_MOST_DEPTH 768

/* Some rows of `a` as the seven products need them, and room for multiplying those. */
typedef struct tn_strassen_block {
    float inverse_scales[TN_STRASSEN_MOST_ROWS]; /* 0 for a row that needs the plain product */
    float weight_sums[TN_STRASSEN_MOST_DEPTH / 2 * TN_PANEL];
    float products[TN_STRASSEN_PRODUCTS * (TN_STRASSEN_MOST_ROWS / 2 + 1) * TN_PANEL];
    float row_sums[]; /* tn_strassen_stride() for each product */
} tn_strassen_block;

/* An odd number of cache lines keeps the products' rows in different sets. */
static inline size_t tn_strassen_stride(size_t rows, size_t depth)
{
    return (tn_ceil_div(tn_ceil_div(rows, 2) * depth / 2, TN_PANEL) | 1) * TN_PANEL;
}

typedef struct tn_strassen_kernels {
    /* Whether packed weights are dense and even. `workspace` has depth * TN_PANEL floats. */
    bool (*accepts)(size_t depth, size_t columns, const float *w, float *workspace);
    /* These work on this thread. */
    void (*arrange)(const tn_gemm *gemm, tn_strassen_block *block);
    void (*multiply)(const tn_gemm *gemm, tn_strassen_block *block);
} tn_strassen_kernels;

TN_DECLARE_KERNELS(tn_strassen_kernels, tn_strassen_kernels_for)

/* Whether it is the quicker way on this processor for weights of that size, and for that many rows.
 */
bool tn_strassen_suits_weights(tn_isa isa, size_t depth, size_t columns);
bool tn_strassen_suits_rows(size_t rows);

/* The bytes of aligned workspace that tn_strassen_parallel() needs. */
size_t tn_strassen_workspace(const tn_gemm *gemm, const tn_pool *pool);

/* Like tn_gemm_parallel(), for `count` products of one `a` that neither gather nor scatter. A
 * result's bits depend on the one row that it is mixed with, but not on the threads. */
void tn_strassen_parallel(const tn_strassen_kernels *kernels, const tn_gemm *products, size_t count,
                          void *workspace, tn_pool *pool);

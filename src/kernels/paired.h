/* A matrix product with a quarter fewer multiplications, by Winograd's identity of 1968:
 *
 *     a0 * w0 + a1 * w1 = (a0 + w1) * (a1 + w0) - a0 * a1 - w0 * w1
 *
 * The last two products belong to one row and to one column, so they are summed once for each.
 * What remains trades a multiply-add for two additions, which pays where the processor has adders
 * apart from its multipliers. Pairing half of the terms keeps both kinds of unit busy.
 *
 * The identity is accurate only between numbers of like size. So weights are used only if they are
 * dense and even, each row of `a` is scaled by a power of two to match them, and a row that cannot
 * be, such as one with an infinity, gets the plain product. */
#pragma once

#include "kernels/gemm.h"

#define TN_PAIRED_DEPTH_UNIT 8
#define TN_PAIRED_ROW_UNIT 4
#define TN_PAIRED_MAX_ROWS 256

/* What is known of a packed matrix. */
typedef struct tn_pairing {
    float mean_square;
    const float *column_terms; /* one for each column of each panel */
} tn_pairing;

/* Some rows of `a`, scaled and arranged in tiles. */
typedef struct tn_paired_rows {
    float terms[TN_PAIRED_MAX_ROWS];
    float inverse_scales[TN_PAIRED_MAX_ROWS]; /* 0 for a row that needs the plain product */
    float elements[];
} tn_paired_rows;

typedef struct tn_paired_kernels {
    /* Fills `column_terms`, and gives the weights' mean square, or 0 if they are unsuitable.
     * `workspace` has depth * TN_PANEL floats. */
    float (*study)(size_t depth, size_t columns, const float *w, float *column_terms,
                   float *workspace);
    /* These take a product of up to TN_PAIRED_MAX_ROWS rows, on this thread. */
    void (*arrange)(const tn_gemm *gemm, float mean_square, tn_paired_rows *rows);
    void (*multiply)(const tn_gemm *gemm, const float *column_terms, const tn_paired_rows *rows);
} tn_paired_kernels;

TN_DECLARE_KERNELS(tn_paired_kernels, tn_paired_kernels_for)

/* Whether pairing is the quicker way on this processor for weights of that size, and for that many
 * rows. */
bool tn_pairing_suits_weights(tn_isa isa, size_t depth, size_t columns);
bool tn_pairing_suits_rows(size_t rows);

/* A product without `accumulate` or `segments`. */
typedef struct tn_paired_gemm {
    tn_gemm gemm;
    tn_pairing pairing;
} tn_paired_gemm;

/* The bytes of aligned workspace that tn_paired_parallel() needs. */
size_t tn_paired_workspace(const tn_gemm *gemm, const tn_pool *pool);

/* Like tn_gemm_parallel(), for `count` products of one `a`. Those that state the same mean square
 * share its arranged rows. A result's bits do not depend on the other rows, nor on the threads. */
void tn_paired_parallel(const tn_paired_kernels *kernels, const tn_paired_gemm *products,
                        size_t count, void *workspace, tn_pool *pool);

/* Chooses between the plain and the paired matrix product. */
#include "runtime/fusion/packed_product.h"

#include <stdlib.h>

tn_packed_matrix tn_prepare_matrix(tn_builder *b, const float *w, size_t depth, size_t columns,
                                   tn_dim rows)
{
    tn_isa isa = tn_choose_isa();
    tn_packed_matrix matrix = {tn_gemm_kernels_for(isa), w, depth, .columns = columns};
    if (!w || !tn_pairing_suits_weights(isa, depth, columns) ||
        (rows >= 0 && !tn_pairing_suits_rows((size_t)rows)))
        return matrix;

    const tn_paired_kernels *paired = tn_paired_kernels_for(isa);
    float *terms = tn_builder_allocate(b, tn_round_up(columns, TN_PANEL), sizeof(float));
    float *workspace = calloc(depth, TN_PANEL * sizeof(float));
    if (terms && workspace)
        matrix.pairing = (tn_pairing){paired->study(depth, columns, w, terms, workspace), terms};
    else
        tn_builder_fail(b, TN_NO_MEMORY, "out of memory");
    free(workspace);
    matrix.paired = matrix.pairing.mean_square > 0 ? paired : NULL;
    return matrix;
}

/* Points `gemm` at the weights, and says whether to pair its terms. */
static bool aim(const tn_packed_matrix *matrix, size_t first_column, tn_gemm *gemm)
{
    gemm->w = matrix->w + first_column * matrix->depth;
    gemm->depth = matrix->depth;
    gemm->panel_stride = matrix->depth * TN_PANEL;
    return matrix->paired && tn_pairing_suits_rows(gemm->rows) && !gemm->accumulate &&
           !gemm->segments;
}

/* Rows are scaled by powers of two, so weights this much alike are served as well by one scale. */
void tn_merge_matrices(tn_packed_matrix *matrices, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        float before = matrices[i - 1].pairing.mean_square, *own = &matrices[i].pairing.mean_square;
        if (*own <= 2 * before && before <= 2 * *own)
            *own = before;
    }
}

tn_status tn_multiply_merged(tn_call *c, const tn_packed_matrix *matrices, const tn_gemm *gemms,
                             size_t count)
{
    const tn_paired_kernels *kernels = NULL;
    tn_paired_gemm paired[TN_MAX_MERGED];
    size_t paired_count = 0;
    for (size_t i = 0; i < count; i++) {
        tn_gemm gemm = gemms[i];
        gemm.columns = matrices[i].columns;
        if (aim(&matrices[i], 0, &gemm)) {
            kernels = matrices[i].paired;
            paired[paired_count++] = (tn_paired_gemm){gemm, matrices[i].pairing};
        } else {
            tn_gemm_parallel(matrices[i].kernels, &gemm, c->pool);
        }
    }
    if (!kernels)
        return TN_OK;
    void *workspace = tn_scratch(c, 1, tn_paired_workspace(&paired[0].gemm, c->pool));
    if (!workspace)
        return c->err->status;
    tn_paired_parallel(kernels, paired, paired_count, workspace, c->pool);
    return TN_OK;
}

tn_status tn_multiply_packed(tn_call *c, const tn_packed_matrix *matrix, tn_gemm gemm)
{
    return tn_multiply_merged(c, matrix, &gemm, 1);
}

size_t tn_columns_workspace(const tn_packed_matrix *matrix, size_t rows)
{
    tn_gemm gemm = {.rows = rows, .columns = matrix->columns};
    return aim(matrix, 0, &gemm) ? tn_paired_workspace(&gemm, NULL) : 0;
}

void tn_multiply_columns(const tn_packed_matrix *matrix, tn_gemm *gemm, size_t first_column,
                         void *workspace)
{
    if (!aim(matrix, first_column, gemm)) {
        matrix->kernels->multiply(gemm);
        return;
    }
    tn_paired_gemm product = {*gemm, matrix->pairing};
    product.pairing.column_terms += first_column;
    tn_paired_parallel(matrix->paired, &product, 1, workspace, NULL);
}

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

tn_status tn_multiply_packed(tn_call *c, const tn_packed_matrix *matrix, tn_gemm gemm)
{
    gemm.w = matrix->w;
    gemm.depth = matrix->depth;
    gemm.columns = matrix->columns;
    gemm.panel_stride = matrix->depth * TN_PANEL;
    if (!matrix->paired || !tn_pairing_suits_rows(gemm.rows) || gemm.accumulate || gemm.segments) {
        tn_gemm_parallel(matrix->kernels, &gemm, c->pool);
        return TN_OK;
    }
    void *workspace = tn_scratch(c, 1, tn_paired_workspace(&gemm, c->pool));
    if (!workspace)
        return c->err->status;
    tn_paired_parallel(matrix->paired, &gemm, &matrix->pairing, workspace, c->pool);
    return TN_OK;
}

/* Chooses between the plain matrix product and Strassen's. */
#include "cpu/steps/packed_product.h"

#include <stdlib.h>

tn_packed_matrix tn_prepare_matrix(tn_builder *b, const float *w, size_t depth, size_t columns,
                                   tn_dim rows)
{
    tn_isa isa = tn_choose_isa();
    tn_packed_matrix matrix = {tn_gemm_kernels_for(isa), w, depth, .columns = columns};
    if (!w || !tn_strassen_suits_weights(isa, depth, columns) ||
        (rows >= 0 && !tn_strassen_suits_rows((size_t)rows)))
        return matrix;

    const tn_strassen_kernels *strassen = tn_strassen_kernels_for(isa);
    float *workspace = calloc(depth, TN_PANEL * sizeof(float));
    if (!workspace)
        tn_builder_fail(b, TN_NO_MEMORY, "out of memory");
    else if (strassen->accepts(depth, columns, w, workspace))
        matrix.strassen = strassen;
    free(workspace);
    return matrix;
}

/* Points `gemm` at the weights, and says whether to use Strassen's method. */
static bool aim(const tn_packed_matrix *matrix, size_t first_column, tn_gemm *gemm)
{
    gemm->w = matrix->w + first_column * matrix->depth;
    gemm->depth = matrix->depth;
    gemm->panel_stride = matrix->depth * TN_PANEL;
    return matrix->strassen && tn_strassen_suits_rows(gemm->rows);
}

tn_status tn_multiply_merged(tn_call *c, const tn_packed_matrix *matrices, const tn_gemm *gemms,
                             size_t count)
{
    const tn_strassen_kernels *kernels = NULL;
    tn_gemm shared[TN_MAX_MERGED];
    size_t shared_count = 0;
    for (size_t i = 0; i < count; i++) {
        tn_gemm gemm = gemms[i];
        gemm.columns = matrices[i].columns;
        if (aim(&matrices[i], 0, &gemm)) {
            kernels = matrices[i].strassen;
            shared[shared_count++] = gemm;
        } else {
            tn_gemm_parallel(matrices[i].kernels, &gemm, c->pool);
        }
    }
    if (!kernels)
        return TN_OK;
    void *workspace = tn_scratch(c, 1, tn_strassen_workspace(shared, c->pool));
    if (!workspace)
        return c->err->status;
    tn_strassen_parallel(kernels, shared, shared_count, workspace, c->pool);
    return TN_OK;
}

tn_status tn_multiply_packed(tn_call *c, const tn_packed_matrix *matrix, tn_gemm gemm)
{
    return tn_multiply_merged(c, matrix, &gemm, 1);
}

size_t tn_columns_workspace(const tn_packed_matrix *matrix, size_t rows)
{
    tn_gemm gemm = {.rows = rows, .columns = matrix->columns};
    return aim(matrix, 0, &gemm) ? tn_strassen_workspace(&gemm, NULL) : 0;
}

void tn_multiply_columns(const tn_packed_matrix *matrix, tn_gemm *gemm, size_t first_column,
                         void *workspace)
{
    if (!aim(matrix, first_column, gemm)) {
        matrix->kernels->multiply(gemm);
        return;
    }
    tn_strassen_parallel(matrix->strassen, gemm, 1, workspace, NULL);
}

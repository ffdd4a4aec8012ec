/* Multiplying by a packed matrix of weights, in whichever way is quickest for its size. */
#pragma once

#include "kernels/strassen.h"
#include "ops/builder.h"

typedef struct tn_packed_matrix {
    const tn_gemm_kernels *kernels;
    const float *w;
    size_t depth, columns;
    const tn_strassen_kernels *strassen; /* NULL unless that method suits */
} tn_packed_matrix;

/* `w` must last as long as the module; it may be NULL if the builder has failed. `rows` is the
 * number that runs will have, or a symbol. */
tn_packed_matrix tn_prepare_matrix(tn_builder *b, const float *w, size_t depth, size_t columns,
                                   tn_dim rows);

/* Runs `gemm` on the call's threads, after filling in its weights, depth and columns. */
tn_status tn_multiply_packed(tn_call *c, const tn_packed_matrix *matrix, tn_gemm gemm);

#define TN_MAX_MERGED 4

/* The same for up to TN_MAX_MERGED products of one `a`, which share the work of preparing it. */
tn_status tn_multiply_merged(tn_call *c, const tn_packed_matrix *matrices, const tn_gemm *gemms,
                             size_t count);

/* One product on this thread, for `gemm->columns` columns from the start of a panel on. It needs
 * that many bytes of aligned workspace, which may be none. */
size_t tn_columns_workspace(const tn_packed_matrix *matrix, size_t rows);
void tn_multiply_columns(const tn_packed_matrix *matrix, tn_gemm *gemm, size_t first_column,
                         void *workspace);

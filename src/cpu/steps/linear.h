/* A dense layer: rows times a matrix of weights, with an epilogue. */
#pragma once

#include "kernels/compact.h"
#include "ops/op.h"

/* Its inputs are the rows and, if there is one, the residual. */
extern const tn_op tn_linear_op;

typedef struct tn_linear_step {
    const tn_gemm_kernels *kernels;
    tn_gemm gemm; /* without what each run gives: the rows, the result and the residual */
    tn_compact_product compact; /* used if `gemm` has no weights */
} tn_linear_step;

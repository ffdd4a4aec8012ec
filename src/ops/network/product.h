/* The reference matrix product, behind MatMul, Gemm and their quantized forms. */
#pragma once

#include "ops/op.h"

/* The most elements that one call of a `load` or `finish` function sees. */
#define TN_PRODUCT_TILE 64

typedef struct tn_factor {
    const tn_tensor *tensor;
    bool transposed;
    /* Optional. Gives consecutive elements in place of the tensor's own; they lie in one row. */
    void (*load)(const tn_call *c, size_t first, size_t count, double *out);
} tn_factor;

/* Fills output 0. Leading axes broadcast, and a vector is a row on the left or a column on the
 * right. int32 and wider integers wrap; everything else is summed in doubles, which is exact for
 * quantized data. */
typedef struct tn_product {
    tn_factor left, right;
    /* Optional. Changes the sums of consecutive outputs before they are stored. */
    void (*finish)(const tn_call *c, size_t first, size_t count, double *sums);
} tn_product;

tn_status tn_run_product(tn_call *c, const tn_product *product);

/* Sets the shape of output 0 to that of left @ right. */
tn_status tn_infer_product(tn_call *c, const tn_tensor *left, const tn_tensor *right);
/* For an operator whose input 0 is the left factor, not transposed. */
double tn_product_cost(const tn_call *c);

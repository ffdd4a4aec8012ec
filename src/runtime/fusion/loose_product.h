/* Matrix products whose right factor is not packed beforehand. */
#pragma once

#include "kernels/dot.h"
#include "kernels/gemm.h"
#include "runtime/fusion/operand.h"

typedef struct tn_loose_product {
    tn_isa isa;
    tn_stack left, out; /* both with dense rows */
    /* One of these. The first has dense rows or dense columns. */
    tn_stack right;
    const tn_block_weights *blocks;
    const float *bias; /* one for each column, or NULL */
} tn_loose_product;

tn_status tn_multiply_loose(tn_call *c, const tn_loose_product *product);

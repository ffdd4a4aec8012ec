/* Matrix products whose right factor is not packed beforehand. */
#pragma once

#include "cpu/fuse/operand.h"
#include "kernels/dot.h"
#include "kernels/gemm.h"

typedef struct tn_unpacked_product {
    tn_isa isa;
    tn_stack left, out; /* both with dense rows */
    tn_stack right;     /* with dense rows or dense columns */
} tn_unpacked_product;

tn_status tn_multiply_unpacked(tn_call *c, const tn_unpacked_product *product);

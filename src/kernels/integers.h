/* Element-wise operations on integers and booleans, and casts, on runs of elements. */
#pragma once

#include "kernels/isa.h"

/* One that may give up gives false, having written anything, at a number that it does not cover.
 * For the others `out` may be `x`. Only an operation of two operands reads `y`. */
typedef bool (*tn_typed_loop)(const void *x, const void *y, size_t count, void *out);

typedef struct tn_integer_loop {
    const char *op;
    int from, to; /* each a tn_dtype */
    tn_typed_loop run;
    bool may_give_up;
} tn_integer_loop;

typedef struct tn_integer_kernels {
    const tn_integer_loop *loops;
    size_t count;
} tn_integer_kernels;

TN_DECLARE_KERNELS(tn_integer_kernels, tn_integer_kernels_for)

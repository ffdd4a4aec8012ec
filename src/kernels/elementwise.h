/* Element-wise operations on runs of floats. A boolean is 0 or 1. */
#pragma once

#include <stdint.h>

#include "kernels/activation.h"
#include "kernels/isa.h"

#define TN_MAX_OPERANDS 3

/* Each means what its ONNX namesake does. SQUARE, CUBE and POW_HALF are Pow by 2, 3 and 0.5. */
/* clang-format off */
#define TN_EACH_OPERATION(X)                                                                       \
    X(ADD) X(SUB) X(MUL) X(DIV) X(MIN) X(MAX) X(LESS) X(EQUAL) X(WHERE) X(NOT) X(COPY)             \
    X(NEG) X(ABS) X(FLOOR) X(ROUND) X(SQRT) X(EXP) X(LOG) X(ERF) X(SQUARE) X(CUBE) X(POW_HALF)     \
    X(SIN) X(COS) X(ATAN) X(ACTIVATE)
/* clang-format on */

#define TN_OPERATION_NAME_(name) TN_OPERATION_##name,
typedef enum tn_operation { TN_EACH_OPERATION(TN_OPERATION_NAME_) } tn_operation;

typedef struct tn_elementwise_kernels {
    /* Every operand points to `count` floats, even one that is not used. `y` may be any of them.
     * Only TN_OPERATION_ACTIVATE reads `activation`. */
    void (*apply)(tn_operation operation, const tn_activation *activation,
                  const float *const operands[TN_MAX_OPERANDS], size_t count, float *y);
    void (*widen_booleans)(const uint8_t *x, size_t count, float *y);
    void (*narrow_booleans)(const float *x, size_t count, uint8_t *y);
} tn_elementwise_kernels;

TN_DECLARE_KERNELS(tn_elementwise_kernels, tn_elementwise_kernels_for)

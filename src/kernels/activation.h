/* What a kernel may do to its results before it stores them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* NaN stays NaN in all of them. */
typedef enum tn_activation_kind {
    TN_ACTIVATION_NONE,
    TN_ACTIVATION_CLIP,         /* min(max(x, alpha), beta); Relu too */
    TN_ACTIVATION_LEAKY_RELU,   /* x < 0 ? alpha * x : x */
    TN_ACTIVATION_HARD_SIGMOID, /* clip(alpha * x + beta, 0, 1) */
    TN_ACTIVATION_HARD_SWISH,   /* x times that */
    TN_ACTIVATION_SIGMOID,
    TN_ACTIVATION_SILU, /* x * sigmoid(alpha * x) */
    TN_ACTIVATION_TANH,
    TN_ACTIVATION_GELU,
    TN_ACTIVATION_GELU_TANH
} tn_activation_kind;

typedef struct tn_activation {
    tn_activation_kind kind;
    float alpha, beta;
} tn_activation;

/* activation(x + bias + residual), or activation(x + bias) + residual. All zeros does nothing. */
typedef struct tn_epilogue {
    const float *bias;     /* one for each column, or NULL */
    const float *residual; /* shaped like the result, which it must not overlap; or NULL */
    size_t residual_stride;
    bool residual_last;
    tn_activation activation;
} tn_epilogue;

/* The epilogue for the part of a result that starts at that row and column. */
static inline tn_epilogue tn_epilogue_at(tn_epilogue epilogue, size_t row, size_t column)
{
    if (epilogue.bias)
        epilogue.bias += column;
    if (epilogue.residual)
        epilogue.residual += row * epilogue.residual_stride + column;
    return epilogue;
}

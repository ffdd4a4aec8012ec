/* The activations of kernels/activation.h on vectors. */
#pragma once

#include <math.h>

#include "kernels/activation.h"
#include "kernels/simd/vec_math.h"

TN_INLINE tn_vf tn_vf_hard_sigmoid(tn_vf x, float alpha, float beta)
{
    tn_vf line = tn_vf_fma(x, tn_vf_splat(alpha), tn_vf_splat(beta));
    return tn_vf_clamp(line, tn_vf_zero(), tn_vf_splat(1));
}

TN_INLINE tn_vf tn_vf_activate(tn_vf x, const tn_activation *activation)
{
    float alpha = activation->alpha, beta = activation->beta;
    switch (activation->kind) {
    case TN_ACTIVATION_NONE:
        break;
    case TN_ACTIVATION_CLIP:
        return tn_vf_clamp(x, tn_vf_splat(alpha), tn_vf_splat(beta));
    case TN_ACTIVATION_LEAKY_RELU:
        return tn_vf_select(x < 0, x * alpha, x);
    case TN_ACTIVATION_HARD_SIGMOID:
        return tn_vf_hard_sigmoid(x, alpha, beta);
    case TN_ACTIVATION_HARD_SWISH:
        return x * tn_vf_hard_sigmoid(x, alpha, beta);
    case TN_ACTIVATION_SIGMOID:
        return tn_vf_sigmoid(x);
    case TN_ACTIVATION_SILU:
        return x * tn_vf_sigmoid(x * alpha);
    case TN_ACTIVATION_TANH:
        return tn_vf_tanh(x);
    case TN_ACTIVATION_GELU:
        return tn_vf_gelu(x);
    case TN_ACTIVATION_GELU_TANH:
        return tn_vf_gelu_tanh(x);
    }
    return x;
}

typedef struct tn_bounds {
    tn_vf low, high;
} tn_bounds;

/* Those of a clip; for any other activation, bounds that change nothing. */
TN_INLINE tn_bounds tn_bounds_of(const tn_activation *activation)
{
    bool clips = activation->kind == TN_ACTIVATION_CLIP;
    return (tn_bounds){tn_vf_splat(clips ? activation->alpha : -INFINITY),
                       tn_vf_splat(clips ? activation->beta : INFINITY)};
}

/* Kernels clip in registers. Any other activation, and a residual that follows one, is left to
 * tn_finish_epilogue() while the results are still in the cache. */
TN_INLINE bool tn_epilogue_needs_finish(const tn_epilogue *epilogue)
{
    return epilogue->activation.kind > TN_ACTIVATION_CLIP ||
           (epilogue->residual && epilogue->residual_last);
}

/* Does that rest of the epilogue, in place. */
#define tn_finish_epilogue TN_ISA(tn_finish_epilogue)
void tn_finish_epilogue(const tn_epilogue *epilogue, size_t rows, size_t columns, float *c,
                        size_t stride);

/* The part of an epilogue that runs over stored results. */
#include "kernels/layout.h"
#include "kernels/simd/vec_activation.h"

#define EACH(statement)                                                                            \
    TN_UNROLL                                                                                      \
    for (int i = 0; i < TN_BATCH; i++)                                                             \
    statement

/* x / (1 + 2^z), with z = -alpha * x / ln(2): fewer steps than x * sigmoid(alpha * x) takes. */
TN_INLINE void silu(tn_vf *x, float alpha)
{
    static const float terms[] = {1,
                                  0.693146978F,
                                  0.240222421F,
                                  0.0555073375F,
                                  0.00967151286F,
                                  0.00132647271F}; /* 2^z within 1/2 of 0 */
    const float rounder = 0x1.8p23F + 127;         /* a sum with it has no fraction */
    tn_vf z[TN_BATCH], rounded[TN_BATCH];
    EACH(z[i] = tn_vf_clamp(x[i] * (alpha * -1.44269504F), tn_vf_splat(-127), tn_vf_splat(128)));
    EACH(rounded[i] = z[i] + rounder);
    EACH(z[i] -= rounded[i] - rounder);
    tn_vf_horner_each(z, TN_BATCH, TN_TERMS(terms));
    EACH(x[i] /= tn_vf_fma(z[i], (tn_vf)((tn_vu)rounded[i] << 23), tn_vf_splat(1)));
}

TN_INLINE void activate_batch(tn_vf *x, const tn_activation *activation)
{
    if (activation->kind == TN_ACTIVATION_SILU)
        silu(x, activation->alpha);
    else if (activation->kind == TN_ACTIVATION_SIGMOID)
        tn_vf_sigmoid_each(x, TN_BATCH);
    else if (activation->kind == TN_ACTIVATION_GELU)
        tn_vf_gelu_each(x, TN_BATCH);
    else if (activation->kind == TN_ACTIVATION_GELU_TANH)
        tn_vf_gelu_tanh_each(x, TN_BATCH);
    else
        EACH(x[i] = tn_vf_activate(x[i], activation));
}

static void copy_floats(float *to, const float *from, size_t count)
{
    for (size_t i = 0; i < count; i += TN_LANES)
        tn_vf_store_upto(to + i, tn_vf_load_upto(from + i, count - i), count - i);
}

/* A batch that lies in rows of `width` vectors. */
TN_INLINE void activate_at(const tn_activation *activation, float *c, int width, size_t stride)
{
    tn_vf x[TN_BATCH];
    EACH(x[i] = tn_vf_load(c + i / width * stride + i % width * TN_LANES));
    activate_batch(x, activation);
    EACH(tn_vf_store(c + i / width * stride + i % width * TN_LANES, x[i]));
}

/* Each kind is a constant here, so that it gets loops of its own. */
TN_INLINE void activate(tn_activation_kind kind, tn_activation activation, size_t rows,
                        size_t columns, float *c, size_t stride)
{
    enum { FLOATS = TN_BATCH * TN_LANES, PANELS = FLOATS / TN_PANEL };
    activation.kind = kind;
    if (stride == columns && rows > 0) {
        columns *= rows;
        rows = 1;
    }
    for (; columns == TN_PANEL && rows >= PANELS; rows -= PANELS, c += PANELS * stride)
        activate_at(&activation, c, TN_PANEL / TN_LANES, stride);
    for (; rows > 0; rows--, c += stride)
        for (size_t j = 0; j < columns; j += FLOATS) {
            float rest[FLOATS], *batch = j + FLOATS <= columns ? c + j : rest;
            if (batch == rest)
                copy_floats(memset(rest, 0, sizeof rest), c + j, columns - j);
            activate_at(&activation, batch, TN_BATCH, 0);
            if (batch == rest)
                copy_floats(c + j, rest, columns - j);
        }
}

static void add_residual(const tn_epilogue *epilogue, size_t rows, size_t columns, float *c,
                         size_t stride)
{
    const float *residual = epilogue->residual;
    for (size_t i = 0; i < rows; i++, c += stride, residual += epilogue->residual_stride)
        for (size_t j = 0; j < columns; j += TN_LANES) {
            size_t left = columns - j;
            tn_vf sum = tn_vf_load_upto(c + j, left) + tn_vf_load_upto(residual + j, left);
            tn_vf_store_upto(c + j, sum, left);
        }
}

void tn_finish_epilogue(const tn_epilogue *epilogue, size_t rows, size_t columns, float *c,
                        size_t stride)
{
#define KIND(kind)                                                                                 \
    case kind:                                                                                     \
        activate(kind, epilogue->activation, rows, columns, c, stride);                            \
        break

    switch (epilogue->activation.kind) {
        KIND(TN_ACTIVATION_LEAKY_RELU);
        KIND(TN_ACTIVATION_HARD_SIGMOID);
        KIND(TN_ACTIVATION_HARD_SWISH);
        KIND(TN_ACTIVATION_SIGMOID);
        KIND(TN_ACTIVATION_SILU);
        KIND(TN_ACTIVATION_TANH);
        KIND(TN_ACTIVATION_GELU);
        KIND(TN_ACTIVATION_GELU_TANH);
    case TN_ACTIVATION_NONE:
    case TN_ACTIVATION_CLIP:
        break;
    }
    if (epilogue->residual && epilogue->residual_last)
        add_residual(epilogue, rows, columns, c, stride);
}

/* The part of an epilogue that runs over stored results. */
#include "kernels/simd/vec_activation.h"

/* Each kind is a constant here, so that it gets a loop of its own. */
TN_INLINE void activate(tn_activation_kind kind, tn_activation activation, size_t rows,
                        size_t columns, float *c, size_t stride)
{
    activation.kind = kind;
    for (size_t i = 0; i < rows; i++, c += stride) {
        size_t j = 0;
        for (; j + 2 * TN_LANES <= columns; j += 2 * TN_LANES) {
            tn_vf x = tn_vf_load(c + j), y = tn_vf_load(c + j + TN_LANES);
            tn_vf_store(c + j, tn_vf_activate(x, &activation));
            tn_vf_store(c + j + TN_LANES, tn_vf_activate(y, &activation));
        }
        for (; j < columns; j += TN_LANES) {
            tn_vf x = tn_vf_load_upto(c + j, columns - j);
            tn_vf_store_upto(c + j, tn_vf_activate(x, &activation), columns - j);
        }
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

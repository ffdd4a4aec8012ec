/* Dot products of one row with many. A band of rows goes at once, to have enough sums in flight;
 * a short last band repeats its last row. */
#include "kernels/dot.h"

#include "kernels/layout.h"
#include "kernels/simd/vec_bytes.h"

#define BAND 4

static void dot(const float *x, size_t depth, const float *w, size_t w_stride, size_t count,
                float *y)
{
    for (size_t j = 0; j < count; j += BAND) {
        const float *rows[BAND];
        tn_vf sums[BAND] = {0};
        TN_UNROLL
        for (size_t i = 0; i < BAND; i++)
            rows[i] = w + TN_MIN(j + i, count - 1) * w_stride;
        for (size_t k = 0; k < depth; k += TN_LANES) {
            tn_vf terms = tn_vf_load_upto(x + k, depth - k);
            TN_UNROLL
            for (size_t i = 0; i < BAND; i++) {
                tn_prefetch_far(rows[i] + BAND * w_stride + k);
                sums[i] = tn_vf_fma(terms, tn_vf_load_upto(rows[i] + k, depth - k), sums[i]);
            }
        }
        TN_UNROLL
        for (size_t i = 0; i < BAND; i++)
            y[TN_MIN(j + i, count - 1)] = tn_vf_sum(sums[i]);
    }
}

TN_INLINE float zero_point(const tn_block_weights *w, int bits, size_t blocks, size_t row,
                           size_t block)
{
    if (w->zeros)
        return w->zeros[row * blocks + block];
    if (!w->zero_codes)
        return (float)(1 << (bits - 1));
    size_t at = block * (size_t)bits, row_bytes = tn_ceil_div(blocks * (size_t)bits, 8);
    return (float)(w->zero_codes[row * row_bytes + at / 8] >> at % 8 & ((1 << bits) - 1));
}

/* The codes from element `index` of all on, less their zero point. */
TN_INLINE tn_vf load_levels(const uint8_t *codes, int bits, size_t index, float zero)
{
    return tn_vi_to_float(tn_vi_load_fields(codes + index / (size_t)(8 / bits), bits)) - zero;
}

TN_INLINE void dot_band(const float *x, const tn_block_weights *w, int bits, size_t first,
                        size_t count, float *y)
{
    size_t blocks = tn_ceil_div(w->depth, w->block_size), rows[BAND];
    const uint8_t *codes[BAND];
    tn_vf totals[BAND] = {0};
    TN_UNROLL
    for (size_t i = 0; i < BAND; i++) {
        rows[i] = first + TN_MIN(i, count - 1);
        codes[i] = w->codes + rows[i] * blocks * w->block_size * (size_t)bits / 8;
    }
    for (size_t block = 0, k = 0; block < blocks; block++) {
        tn_vf sums[BAND] = {0};
        float zeros[BAND];
        TN_UNROLL
        for (size_t i = 0; i < BAND; i++)
            zeros[i] = zero_point(w, bits, blocks, rows[i], block);
        for (size_t end = TN_MIN(k + w->block_size, w->depth); k < end; k += TN_LANES) {
            tn_vf terms = tn_vf_load_upto(x + k, end - k);
            TN_UNROLL
            for (size_t i = 0; i < BAND; i++)
                sums[i] = tn_vf_fma(terms, load_levels(codes[i], bits, k, zeros[i]), sums[i]);
        }
        TN_UNROLL
        for (size_t i = 0; i < BAND; i++)
            totals[i] =
                tn_vf_fma(sums[i], tn_vf_splat(w->scales[rows[i] * blocks + block]), totals[i]);
    }
    TN_UNROLL
    for (size_t i = 0; i < BAND; i++)
        y[TN_MIN(i, count - 1)] = tn_vf_sum(totals[i]);
}

static void dot_blocks(const float *x, const tn_block_weights *w, size_t first, size_t count,
                       float *y)
{
    for (size_t j = 0; j < count; j += BAND)
        if (w->bits == 2)
            dot_band(x, w, 2, first + j, count - j, y + j);
        else if (w->bits == 4)
            dot_band(x, w, 4, first + j, count - j, y + j);
        else
            dot_band(x, w, 8, first + j, count - j, y + j);
}

TN_INLINE void dequantize_row(const tn_block_weights *w, int bits, size_t row, float *out)
{
    size_t blocks = tn_ceil_div(w->depth, w->block_size);
    const uint8_t *codes = w->codes + row * blocks * w->block_size * (size_t)bits / 8;
    for (size_t block = 0, k = 0; block < blocks; block++) {
        float zero = zero_point(w, bits, blocks, row, block),
              scale = w->scales[row * blocks + block];
        for (size_t end = TN_MIN(k + w->block_size, w->depth); k < end; k += TN_LANES)
            tn_vf_store_upto(out + k, load_levels(codes, bits, k, zero) * scale, end - k);
    }
}

static void dequantize(const tn_block_weights *w, size_t first, size_t count, float *out)
{
    for (size_t row = first; row < first + count; row++, out += w->depth)
        if (w->bits == 2)
            dequantize_row(w, 2, row, out);
        else if (w->bits == 4)
            dequantize_row(w, 4, row, out);
        else
            dequantize_row(w, 8, row, out);
}

const tn_dot_kernels TN_ISA(tn_dot_kernels_for) = {
    .dot = dot,
    .dot_blocks = dot_blocks,
    .dequantize = dequantize,
};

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

/* TN_LANES rows, one in each lane. Those past the last repeat it, with a scale of 0. */
typedef struct lane_rows {
    size_t rows[TN_LANES], count;
    tn_vf scales, zeros; /* of the current block */
} lane_rows;

TN_INLINE void enter_block(const tn_block_weights *w, int bits, size_t blocks, size_t block,
                           lane_rows *r)
{
    TN_UNROLL
    for (size_t i = 0; i < TN_LANES; i++) {
        r->scales[i] = i < r->count ? w->scales[r->rows[i] * blocks + block] : 0;
        r->zeros[i] = zero_point(w, bits, blocks, r->rows[i], block);
    }
}

/* Transposing whole words of codes takes a fraction of the work of transposing their floats. */
TN_INLINE void pack_lanes(const tn_block_weights *w, int bits, lane_rows *r, float *packed)
{
    size_t blocks = tn_ceil_div(w->depth, w->block_size), block = 0, per_word = (size_t)(32 / bits);
    size_t row_bytes = blocks * w->block_size * (size_t)bits / 8;
    for (size_t k = 0, at = 0; k < w->depth; at += sizeof(tn_vf)) {
        tn_vf words[TN_LANES] = {0};
        for (size_t i = 0; i < TN_LANES; i++) {
            const uint8_t *codes = w->codes + r->rows[i] * row_bytes + at;
            if (at + sizeof(tn_vf) <= row_bytes)
                memcpy(&words[i], codes, sizeof(tn_vf));
            else
                memcpy(&words[i], codes, row_bytes - at);
        }
        tn_vf_transpose(words);
        for (size_t i = 0; i < TN_LANES && k < w->depth; i++, k += per_word) {
            if (k == block * w->block_size)
                enter_block(w, bits, blocks, block++, r);
            TN_UNROLL
            for (size_t n = 0; n < per_word; n++) {
                tn_vi codes = (tn_vi)((tn_vu)words[i] >> n * (size_t)bits) & ((1 << bits) - 1);
                if (k + n < w->depth)
                    tn_vf_store(packed + (k + n) * TN_PANEL,
                                (tn_vi_to_float(codes) - r->zeros) * r->scales);
            }
        }
    }
}

static void pack_blocks(const tn_block_weights *weights, size_t first, size_t count, float *packed)
{
    const tn_block_weights w = *weights;
    for (size_t j = 0; j < tn_round_up(count, TN_PANEL); j += TN_LANES) {
        lane_rows r = {.count = count - TN_MIN(j, count)};
        for (size_t i = 0; i < TN_LANES; i++)
            r.rows[i] = first + TN_MIN(j + i, count - 1);
        float *to = packed + j / TN_PANEL * TN_PANEL * w.depth + j % TN_PANEL;
        if (w.bits == 2)
            pack_lanes(&w, 2, &r, to);
        else if (w.bits == 4)
            pack_lanes(&w, 4, &r, to);
        else
            pack_lanes(&w, 8, &r, to);
    }
}

const tn_dot_kernels TN_ISA(tn_dot_kernels_for) = {
    .dot = dot,
    .dot_blocks = dot_blocks,
    .pack_blocks = pack_blocks,
};

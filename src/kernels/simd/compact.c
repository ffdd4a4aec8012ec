/* Compact weights as floats, and float inputs as integers. */
#include "kernels/compact.h"

#include <math.h>

#include "kernels/simd/vec_integer.h"

#define VECTORS (TN_PANEL / TN_LANES)
#define PAIR_VECTORS (2 * VECTORS)
#define FETCHED_AHEAD (16 * TN_PANEL)

/* Vector v of two rows of 16-bit weights. */
TN_INLINE void load_rows(tn_compact_format format, const uint32_t *words, size_t v, tn_vf rows[2])
{
    if (format == TN_COMPACT_FLOAT16) {
        rows[0] = tn_vf_load_float16((const uint16_t *)words + v * TN_LANES);
        rows[1] = tn_vf_load_float16((const uint16_t *)words + TN_PANEL + v * TN_LANES);
    } else {
        tn_vu both = (tn_vu)tn_vi_load(words + v * TN_LANES);
        rows[0] = (tn_vf)(both << 16);
        rows[1] = (tn_vf)(both & 0xffff0000);
    }
}

/* In order of depth, so that the bits are those of the float product. */
TN_INLINE void add_halves(tn_compact_format format, const tn_compact *w, const uint32_t *words,
                          const float *x, tn_vf sums[PAIR_VECTORS])
{
    size_t panel_size = tn_compact_panel_size(w);
    for (const float *end = x + w->depth; x < end; x += 2, words += TN_PANEL) {
        tn_prefetch(words + FETCHED_AHEAD);
        tn_prefetch(words + panel_size + FETCHED_AHEAD);
        TN_UNROLL
        for (size_t v = 0; v < PAIR_VECTORS; v++) {
            tn_vf rows[2];
            load_rows(format, words + v / VECTORS * panel_size, v % VECTORS, rows);
            sums[v] = tn_vf_fma(tn_vf_splat(x[0]), rows[0], sums[v]);
            sums[v] = tn_vf_fma(tn_vf_splat(x[1]), rows[1], sums[v]);
        }
    }
}

/* One vector of columns of one block. */
typedef struct block {
    tn_vf scale, zero;
    const uint32_t *words;
} block;

TN_INLINE block block_at(const tn_compact *w, const uint32_t *start)
{
    return (block){(tn_vf)tn_vi_load(start),
                   w->has_zeros ? (tn_vf)tn_vi_load(start + TN_PANEL) : tn_vf_splat(w->zero),
                   start + (1 + w->has_zeros) * TN_PANEL};
}

TN_INLINE size_t block_words(const tn_compact *w)
{
    return (1 + w->has_zeros + w->planes * w->block_size / 8) * TN_PANEL;
}

/* The eight rows from k on, less their zero point. */
TN_INLINE void load_levels(const tn_compact *w, const block *b, size_t k, tn_vf levels[8])
{
    tn_vu high = (tn_vu)tn_vi_load(b->words + k / 8 * TN_PANEL);
    if (w->planes == 1) {
        TN_UNROLL
        for (size_t i = 0; i < 8; i++)
            levels[i] = tn_vi_to_float((tn_vi)(high >> (i % 4 * 8 + i / 4 * 4) & 15)) - b->zero;
        return;
    }
    tn_vu low = (tn_vu)tn_vi_load(b->words + (w->block_size + k) / 8 * TN_PANEL);
    tn_vu bytes[2] = {(high << 4 & 0xf0f0f0f0) | (low & 0x0f0f0f0f),
                      (high & 0xf0f0f0f0) | (low >> 4 & 0x0f0f0f0f)};
    TN_UNROLL
    for (size_t i = 0; i < 8; i++)
        levels[i] = tn_vi_to_float((tn_vi)(bytes[i / 4] >> i % 4 * 8 & 255)) - b->zero;
}

TN_NOINLINE tn_vf add_blocks(const tn_compact *w, const uint32_t *words, const float *x,
                             tn_vf total)
{
    for (size_t first = 0; first < w->depth; first += w->block_size, words += block_words(w)) {
        block b = block_at(w, words);
        tn_vf sums[4] = {0}, levels[8];
        for (size_t k = 0; k < w->block_size && first + k < w->depth; k += 8) {
            float rest[8] = {0};
            size_t left = w->depth - first - k;
            const float *terms =
                left >= 8 ? x + first + k : memcpy(rest, x + first + k, left * sizeof *x);
            load_levels(w, &b, k, levels);
            TN_UNROLL
            for (size_t i = 0; i < 8; i++)
                sums[i % 4] = tn_vf_fma(tn_vf_splat(terms[i]), levels[i], sums[i % 4]);
        }
        total = tn_vf_fma((sums[0] + sums[1]) + (sums[2] + sums[3]), b.scale, total);
    }
    return total;
}

static void multiply_row(const tn_compact *w, const float *x, size_t column, size_t count,
                         const float *bias, float *y)
{
    for (size_t j = 0; j < count; j += TN_COMPACT_COLUMNS) {
        const uint32_t *words = tn_compact_panel(w, column + j);
        tn_vf sums[PAIR_VECTORS] = {0};
        TN_UNROLL
        for (size_t v = 0; v < PAIR_VECTORS; v++)
            if (bias && j + v * TN_LANES < count)
                sums[v] = tn_vf_load_upto(bias + j + v * TN_LANES, count - j - v * TN_LANES);
        if (w->format == TN_COMPACT_FLOAT16)
            add_halves(TN_COMPACT_FLOAT16, w, words, x, sums);
        else if (w->format == TN_COMPACT_BFLOAT16)
            add_halves(TN_COMPACT_BFLOAT16, w, words, x, sums);
        TN_UNROLL
        for (size_t v = 0; v < PAIR_VECTORS; v++) {
            size_t at = j + v * TN_LANES;
            if (at < count && w->format == TN_COMPACT_BLOCKS)
                sums[v] =
                    add_blocks(w, tn_compact_panel(w, column + at) + at % TN_PANEL, x, sums[v]);
            if (at < count)
                tn_vf_store_upto(y + at, sums[v], count - at);
        }
    }
}

TN_INLINE void widen_halves(tn_compact_format format, const uint32_t *words, size_t lines,
                            float *to)
{
    for (; lines > 0; lines--, words += TN_PANEL, to += 2 * TN_PANEL) {
        tn_prefetch(words + FETCHED_AHEAD);
        TN_UNROLL
        for (size_t v = 0; v < VECTORS; v++) {
            tn_vf rows[2];
            load_rows(format, words, v, rows);
            tn_vf_store(to + v * TN_LANES, rows[0]);
            tn_vf_store(to + TN_PANEL + v * TN_LANES, rows[1]);
        }
    }
}

static void widen_blocks(const tn_compact *weights, const uint32_t *words, size_t blocks, float *to)
{
    const tn_compact w = *weights;
    for (; blocks > 0; blocks--, words += block_words(&w), to += w.block_size * TN_PANEL)
        for (size_t j = 0; j < TN_PANEL; j += TN_LANES) {
            block b = block_at(&w, words + j);
            for (size_t k = 0; k < w.block_size; k += 8) {
                tn_vf levels[8];
                load_levels(&w, &b, k, levels);
                TN_UNROLL
                for (size_t i = 0; i < 8; i++)
                    tn_vf_store(to + (k + i) * TN_PANEL + j, levels[i] * b.scale);
            }
        }
}

static void widen(const tn_compact *w, size_t column, size_t count, float *packed)
{
    const uint32_t *words = tn_compact_panel(w, column);
    size_t rows = tn_ceil_div(count, TN_PANEL) * tn_compact_depth(w);
    if (w->format == TN_COMPACT_FLOAT16)
        widen_halves(TN_COMPACT_FLOAT16, words, rows / 2, packed);
    else if (w->format == TN_COMPACT_BFLOAT16)
        widen_halves(TN_COMPACT_BFLOAT16, words, rows / 2, packed);
    else
        widen_blocks(w, words, rows / w->block_size, packed);
}

TN_INLINE tn_vf load_or_zero(const float *x, size_t at, size_t end)
{
    return at < end ? tn_vf_load_upto(x + at, end - at) : tn_vf_zero();
}

static void round_row(const tn_compact *w, const float *x, tn_rounded_run *run)
{
    typedef int8_t bytes __attribute__((vector_size(TN_LANES)));
    size_t length = TN_MIN(w->block_size, TN_RUN_LENGTH), depth = w->depth;
    for (size_t first = 0, end; first < depth; first = end) {
        end = first + w->block_size;
        tn_vf peaks = tn_vf_splat(TN_LEAST_PEAK);
        for (size_t k = first; k < end; k += TN_LANES)
            peaks = tn_vf_max_or_nan(peaks, tn_vf_abs(load_or_zero(x, k, depth)));
        float peak = tn_vf_highest(peaks), steps_in_one = INT8_MAX / peak;
        for (size_t k = first; k < end; k += length, run++) {
            tn_vf sum = tn_vf_zero();
            for (size_t i = 0; i < length; i += TN_LANES) {
                tn_vf levels = isfinite(peak)
                                   ? tn_vf_round(load_or_zero(x, k + i, depth) * steps_in_one)
                                   : tn_vf_zero();
                bytes narrow = __builtin_convertvector(tn_vf_to_int(levels), bytes);
                memcpy(run->levels + i, &narrow, sizeof narrow);
                sum += levels;
            }
            run->step = isfinite(peak) ? peak / INT8_MAX : NAN;
            run->sum = tn_vf_sum(sum);
        }
    }
}

const tn_compact_kernels TN_ISA(tn_compact_kernels_for) = {multiply_row, widen, round_row};

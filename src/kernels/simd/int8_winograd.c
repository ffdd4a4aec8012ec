/* Winograd's F(2x2, 3x3) on integers. Sums may wrap on the way; the results do not. */
#include "kernels/simd/vec_integer.h"

#define TERMS 2
#define TARGET

typedef int16_t weight;
#define add_products(sum, a, w) tn_vi_add_wide_pairs(sum, a, tn_vi_load(w))

#include "kernels/simd/int8_tile.h"

typedef int16_t terms __attribute__((vector_size(32)));

/* Along one axis of a 4x4 square, whose elements are `step` apart. */
TN_INLINE void spread_line(terms *d, ptrdiff_t step)
{
    terms d0 = d[0], d1 = d[step], d2 = d[2 * step], d3 = d[3 * step];
    d[0] = d0 - d2;
    d[step] = d1 + d2;
    d[2 * step] = d2 - d1;
    d[3 * step] = d1 - d3;
}

static void spread(const tn_int8_layer *layer, size_t square, int32_t *points, size_t stride)
{
    const tn_coding coding = layer->coding;
    size_t across = tn_ceil_div(layer->across.output, 2), down = tn_ceil_div(layer->down.output, 2);
    size_t channels = layer->group_inputs, item = square / across / down;
    size_t top = square / across % down * 2 - (size_t)layer->down.pad;
    size_t left = square % across * 2 - (size_t)layer->across.pad;
    const uint8_t *pixels[TN_INT8_POINTS];
    for (size_t i = 0; i < TN_INT8_POINTS; i++) {
        size_t y = top + i / 4, x = left + i % 4;
        bool is_inside = y < layer->height && x < layer->width;
        pixels[i] = is_inside
                        ? layer->input + ((item * layer->height + y) * layer->width + x) * channels
                        : NULL;
    }
    for (size_t c = 0; c < channels; c += 16) {
        terms d[TN_INT8_POINTS];
        TN_UNROLL
        for (int i = 0; i < TN_INT8_POINTS; i++) {
            tn_codes codes = pixels[i] ? tn_codes_load(pixels[i] + c, channels - c) ^ coding.flip
                                       : (tn_codes){0} + (uint8_t)coding.zero;
            tn_codes_store_as_halves((int16_t *)&d[i], codes);
        }
        TN_UNROLL
        for (ptrdiff_t i = 0; i < 4; i++)
            spread_line(d + 4 * i, 1);
        TN_UNROLL
        for (int i = 0; i < 4; i++)
            spread_line(d + i, 4);
        d[5] -=
            (int16_t)(4 *
                      coding.zero); /* the one point from which the zero point does not cancel */
        TN_UNROLL
        for (size_t i = 0; i < TN_INT8_POINTS; i++)
            memcpy(points + i * stride + c / 2, &d[i], sizeof d[i]);
    }
}

static void collect(size_t columns, const int32_t *products, size_t stride, int32_t *upper,
                    int32_t *lower)
{
    for (size_t at = 0; at < columns; at += TN_LANES) {
        tn_vu halves[2][4];
        TN_UNROLL
        for (size_t x = 0; x < 4; x++) {
            tn_vu m[4];
            TN_UNROLL
            for (size_t y = 0; y < 4; y++)
                m[y] = (tn_vu)tn_vi_load(products + (4 * y + x) * stride + at);
            halves[0][x] = m[0] + m[1] + m[2];
            halves[1][x] = m[1] - m[2] - m[3];
        }
        TN_UNROLL
        for (int y = 0; y < 2; y++) {
            const tn_vu *m = halves[y];
            int32_t *sums = (y == 0 ? upper : lower) + at;
            tn_vi_store(sums,
                        (tn_vi)(m[0] + m[1] + m[2]) >> 2); /* the weights were doubled twice */
            tn_vi_store(sums + TN_INT8_COLUMNS, (tn_vi)(m[1] - m[2] - m[3]) >> 2);
        }
    }
}

const tn_int8_winograd_kernels TN_ISA(tn_int8_winograd_kernels_for) = {spread, multiply, collect};

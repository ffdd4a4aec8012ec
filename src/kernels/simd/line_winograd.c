/* The transforms of a convolution along one axis. Points 1 to 6 are three pairs, a and -a, which
 * share the even and the odd part of each polynomial. */
#include "kernels/line_winograd.h"

#include <math.h>

#include "kernels/simd/vec.h"

#define PAIRS 3
#define AT_INFINITY 7
#define MOST_PAIR_RATIO 64

/* u * u + q1 * u + q0 has the squares of the other two pairs as its roots. `divisor` is the product
 * of the distances from the point to all the other finite ones. */
static const struct {
    float a, q0, q1, divisor;
} pairs[PAIRS] = {{1, 1, -4.25F, -4.5F}, {2, 0.25F, -1.25F, 90}, {0.5F, 4, -5, 1.40625F}};

TN_INLINE float *point(tn_points points, size_t index)
{
    return points.data + index * points.stride;
}

TN_INLINE float power(float a, size_t exponent)
{
    float result = 1;
    TN_UNROLL
    for (size_t i = 0; i < TN_LINE_MOST_TAPS; i++)
        result *= i < exponent ? a : 1;
    return result;
}

static void transform_weights(const float *weights, size_t taps, size_t count, tn_points to)
{
    for (size_t at = 0; at < count; at += TN_LANES) {
        tn_vf parts[PAIRS][2] = {0};
        TN_UNROLL
        for (size_t t = 0; t < TN_LINE_MOST_TAPS; t++) {
            TN_UNROLL
            for (size_t i = 0; i < PAIRS; i++)
                if (t < taps)
                    parts[i][t % 2] = tn_vf_fma(tn_vf_load(weights + t * count + at),
                                                tn_vf_splat(power(pairs[i].a, t)), parts[i][t % 2]);
        }
        tn_vf_store(point(to, 0) + at, -tn_vf_load(weights + at));
        tn_vf_store(point(to, AT_INFINITY) + at, tn_vf_load(weights + (taps - 1) * count + at));
        TN_UNROLL
        for (size_t i = 0; i < PAIRS; i++) {
            float factor = 1 / pairs[i].divisor;
            tn_vf_store(point(to, 2 * i + 1) + at, (parts[i][0] + parts[i][1]) * factor);
            tn_vf_store(point(to, 2 * i + 2) + at, (parts[i][0] - parts[i][1]) * factor);
        }
    }
}

TN_INLINE tn_vf scaled_plus(float factor, tn_vf x, tn_vf y)
{
    return tn_vf_fma(tn_vf_splat(factor), x, y);
}

/* Each window holds one of the four pairs of pixels. */
static bool transform_input(const float *pixels, size_t pixel_stride, size_t channels,
                            tn_span inside, tn_points to)
{
    tn_vf peaks[TN_LINE_POINTS / 2] = {0};
    for (size_t at = 0; at < channels; at += TN_LANES) {
        tn_vf d[TN_LINE_POINTS];
        TN_UNROLL
        for (size_t i = 0; i < TN_LINE_POINTS; i++) {
            d[i] = tn_vf_load_upto(pixels + i * pixel_stride + at, channels - at);
            peaks[i / 2] = tn_vf_max(peaks[i / 2], tn_vf_abs(d[i]));
        }
        tn_vf_store(point(to, 0) + at, scaled_plus(5.25F, d[2] - d[4], d[6] - d[0]));
        tn_vf_store(point(to, AT_INFINITY) + at, scaled_plus(5.25F, d[3] - d[5], d[7] - d[1]));
        TN_UNROLL
        for (size_t i = 0; i < PAIRS; i++) {
            tn_vf even = scaled_plus(pairs[i].q0, d[2], scaled_plus(pairs[i].q1, d[4], d[6]));
            tn_vf odd = scaled_plus(pairs[i].q0, d[1], scaled_plus(pairs[i].q1, d[3], d[5]));
            tn_vf_store(point(to, 2 * i + 1) + at, scaled_plus(pairs[i].a, odd, even));
            tn_vf_store(point(to, 2 * i + 2) + at, scaled_plus(-pairs[i].a, odd, even));
        }
    }
    float least = INFINITY, most = 0;
    TN_UNROLL
    for (size_t i = 0; i < TN_LINE_POINTS / 2; i++) {
        float size = tn_vf_sum(peaks[i]);
        least = 2 * i < inside.end && 2 * i + 2 > inside.first ? TN_MIN(least, size) : least;
        most = TN_MAX(most, size);
    }
    return most <= MOST_PAIR_RATIO * least;
}

TN_NOINLINE size_t list_doubts(uint32_t lanes, const float *terms, size_t row, size_t column,
                               tn_line_doubt *doubts)
{
    size_t count = 0;
    for (; lanes; lanes &= lanes - 1) {
        size_t lane = (size_t)__builtin_ctz(lanes);
        doubts[count++] = (tn_line_doubt){(uint16_t)row, (uint16_t)(column + lane), terms[lane]};
    }
    return count;
}

static size_t transform_output(tn_points products, size_t taps, const tn_gemm *tile,
                               tn_line_doubt *doubts)
{
    size_t count = 0, last = TN_LINE_POINTS - taps;
    for (size_t at = 0; at < tile->columns; at += TN_LANES) {
        size_t width = TN_MIN(tile->columns - at, TN_LANES);
        tn_vf parts[PAIRS][2], sizes[PAIRS];
        TN_UNROLL
        for (size_t i = 0; i < PAIRS; i++) {
            tn_vf plus = tn_vf_load(point(products, 2 * i + 1) + at);
            tn_vf minus = tn_vf_load(point(products, 2 * i + 2) + at);
            parts[i][0] = plus + minus;
            parts[i][1] = plus - minus;
            sizes[i] = tn_vf_abs(plus) + tn_vf_abs(minus);
        }
        const float *bias = tile->epilogue.bias;
        tn_vf offset = bias ? tn_vf_load_upto(bias + at, width) : tn_vf_zero();
        TN_UNROLL
        for (size_t row = 0; row <= TN_LINE_POINTS - TN_LINE_LEAST_TAPS; row++) {
            if (row >= tile->rows)
                break;
            tn_vf y = row == 0      ? tn_vf_load(point(products, 0) + at)
                      : row == last ? tn_vf_load(point(products, AT_INFINITY) + at)
                                    : tn_vf_zero();
            tn_vf terms = tn_vf_abs(y);
            TN_UNROLL
            for (size_t i = 0; i < PAIRS; i++) {
                y = scaled_plus(power(pairs[i].a, row), parts[i][row % 2], y);
                terms = scaled_plus(power(pairs[i].a, row), sizes[i], terms);
            }
            tn_vf_store_upto(tile->c + row * tile->c_stride + at, y + offset, width);
            tn_vi is_sure = tn_vf_abs(y) - terms * (1 / TN_LINE_MOST_TERMS_RATIO) >= 0;
            uint32_t lanes = ~tn_vi_bits(is_sure) & ((1U << width) - 1);
            if (__builtin_expect(lanes != 0, 0)) {
                float each[TN_LANES];
                tn_vf_store(each, terms);
                count += list_doubts(lanes, each, row, at, doubts + count);
            }
        }
    }
    return count;
}

const tn_line_kernels TN_ISA(tn_line_kernels_for) = {transform_weights, transform_input,
                                                     transform_output};

/* Stockham's mixed-radix FFT, with Bluestein's convolution for large prime factors. */
#include "ops/network/fft.h"

#include <math.h>
#include <string.h>

#define LARGEST_RADIX 31

static inline tn_complex plus(tn_complex a, tn_complex b)
{
    return (tn_complex){a.re + b.re, a.im + b.im};
}

static inline tn_complex minus(tn_complex a, tn_complex b)
{
    return (tn_complex){a.re - b.re, a.im - b.im};
}

static inline tn_complex times(tn_complex a, tn_complex b)
{
    return (tn_complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static inline tn_complex conjugate(tn_complex a)
{
    return (tn_complex){a.re, -a.im};
}

static tn_complex root_of_unity(size_t k, size_t n)
{
    double angle = -2 * M_PI * (double)k / (double)n;
    return (tn_complex){cos(angle), sin(angle)};
}

/* 0 if every factor is too large. */
static size_t next_radix(size_t n)
{
    if (n % 4 == 0)
        return 4;
    for (size_t radix = 2; radix <= LARGEST_RADIX; radix++)
        if (n % radix == 0)
            return radix;
    return 0;
}

static bool is_smooth(size_t n)
{
    while (n > 1 && next_radix(n))
        n /= next_radix(n);
    return n == 1;
}

/* One stage splits each of `width` interleaved transforms into `radix` transforms of `length`. */
typedef struct stage {
    const tn_complex *roots;
    size_t radix, length, width;
} stage;

static void split_in_four(stage s, const tn_complex *restrict from, tn_complex *restrict to)
{
    size_t quarter = s.length * s.width;
    for (size_t p = 0; p < quarter; p += s.width)
        for (size_t q = 0; q < s.width; q++) {
            const tn_complex *x = from + p + q;
            tn_complex even_sum = plus(x[0], x[2 * quarter]), even = minus(x[0], x[2 * quarter]);
            tn_complex odd_sum = plus(x[quarter], x[3 * quarter]);
            tn_complex odd = minus(x[quarter], x[3 * quarter]), turned = {odd.im, -odd.re};
            tn_complex *y = to + 4 * p + q;
            y[0] = plus(even_sum, odd_sum);
            y[s.width] = times(plus(even, turned), s.roots[p]);
            y[2 * s.width] = times(minus(even_sum, odd_sum), s.roots[2 * p]);
            y[3 * s.width] = times(minus(even, turned), s.roots[3 * p]);
        }
}

static void split_in_two(stage s, const tn_complex *restrict from, tn_complex *restrict to)
{
    size_t half = s.length * s.width;
    for (size_t p = 0; p < half; p += s.width)
        for (size_t q = 0; q < s.width; q++) {
            tn_complex a = from[p + q], b = from[half + p + q];
            to[2 * p + q] = plus(a, b);
            to[2 * p + q + s.width] = times(minus(a, b), s.roots[p]);
        }
}

/* Inputs j and radix - j meet conjugate roots, so outputs k and radix - k share their products. */
static void odd_butterfly(stage s, const tn_complex *x, size_t p, tn_complex *y)
{
    size_t part = s.length * s.width, pairs = s.radix / 2;
    tn_complex sums[LARGEST_RADIX / 2 + 1], differences[LARGEST_RADIX / 2 + 1], total = x[0];
    for (size_t j = 1; j <= pairs; j++) {
        sums[j] = plus(x[j * part], x[(s.radix - j) * part]);
        differences[j] = minus(x[j * part], x[(s.radix - j) * part]);
        total = plus(total, sums[j]);
    }
    y[0] = total;
    for (size_t k = 1; k <= pairs; k++) {
        tn_complex even = x[0], odd = {0, 0};
        for (size_t j = 1, turn = k; j <= pairs; j++, turn += k) {
            turn -= turn >= s.radix ? s.radix : 0;
            tn_complex root = s.roots[turn * part];
            even = plus(even, (tn_complex){sums[j].re * root.re, sums[j].im * root.re});
            odd =
                plus(odd, (tn_complex){-differences[j].im * root.im, differences[j].re * root.im});
        }
        y[k * s.width] = times(plus(even, odd), s.roots[k * p]);
        y[(s.radix - k) * s.width] = times(minus(even, odd), s.roots[(s.radix - k) * p]);
    }
}

static void split_odd(stage s, const tn_complex *from, tn_complex *to)
{
    for (size_t p = 0; p < s.length * s.width; p += s.width)
        for (size_t q = 0; q < s.width; q++)
            odd_butterfly(s, from + p + q, p, to + s.radix * p + q);
}

/* Goes back and forth between the two arrays, and gives the one with the result. */
static tn_complex *transform_smooth(const tn_fft *fft, tn_complex *from, tn_complex *to)
{
    for (stage s = {fft->roots, .length = fft->padded, .width = 1};
         s.length > 1 && !tn_pool_is_stopped(fft->pool); s.width *= s.radix) {
        s.radix = next_radix(s.length);
        s.length /= s.radix;
        if (s.radix == 4)
            split_in_four(s, from, to);
        else if (s.radix == 2)
            split_in_two(s, from, to);
        else
            split_odd(s, from, to);
        tn_complex *result = to;
        to = from;
        from = result;
    }
    return from;
}

static tn_status plan_convolution(tn_call *c, tn_fft *fft)
{
    size_t n = fft->length, padded = fft->padded;
    fft->chirp = tn_scratch(c, n + 2 * padded, sizeof(tn_complex));
    if (!fft->chirp)
        return c->err->status;
    tn_complex *filter = fft->chirp + n;
    memset(filter, 0, padded * sizeof *filter);
    for (size_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), k++) {
        TN_TRY(tn_check_interrupt_at(c, k));
        fft->chirp[k] = root_of_unity(square, 2 * n);
        filter[k] = filter[(padded - k) % padded] =
            times(conjugate(fft->chirp[k]), (tn_complex){1 / (double)padded, 0});
    }
    fft->chirp_spectrum = transform_smooth(fft, filter, filter + padded);
    return TN_OK;
}

tn_status tn_fft_plan(tn_call *c, size_t length, tn_fft *out)
{
    *out = (tn_fft){.length = length, .padded = length, .pool = c->pool};
    if (!is_smooth(length))
        for (out->padded = 1; out->padded < 2 * length;)
            out->padded *= 2;
    out->roots = tn_scratch(c, out->padded, sizeof(tn_complex));
    if (!out->roots)
        return c->err->status;
    for (size_t k = 0; k < out->padded; k++) {
        TN_TRY(tn_check_interrupt_at(c, k));
        out->roots[k] = 2 * k <= out->padded ? root_of_unity(k, out->padded)
                                             : conjugate(out->roots[out->padded - k]);
    }
    return out->padded == length ? TN_OK : plan_convolution(c, out);
}

tn_complex *tn_fft_forward(const tn_fft *fft, tn_complex *data)
{
    tn_complex *spare = data + fft->padded;
    if (!fft->chirp)
        return transform_smooth(fft, data, spare);

    for (size_t k = 0; k < fft->padded; k++)
        data[k] = k < fft->length ? times(data[k], fft->chirp[k]) : (tn_complex){0, 0};
    const tn_complex *spectrum = transform_smooth(fft, data, spare);
    /* Conjugating before and after makes the second transform an inverse one. */
    for (size_t k = 0; k < fft->padded; k++)
        data[k] = conjugate(times(spectrum[k], fft->chirp_spectrum[k]));
    tn_complex *result = transform_smooth(fft, data, spare);
    for (size_t k = 0; k < fft->length; k++)
        result[k] = times(conjugate(result[k]), fft->chirp[k]);
    return result;
}

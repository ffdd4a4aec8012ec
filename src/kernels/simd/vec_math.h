/* Elementary functions on vectors. Each keeps NaN, and is right on infinities and huge values.
 *
 * The polynomials are minimax fits on the stated ranges. Relative errors are below 4e-7, and
 * below 2e-6 for the Gelus. */
#pragma once

#include <float.h>
#include <math.h>

#include "kernels/simd/vec.h"

/* A function's steps each wait on the last. Those named `_each` work in place on up to TN_BATCH
 * vectors and take each step for all in turn, which is nearly twice as quick. */
#define TN_BATCH 4

/* Each x becomes terms[0] + terms[1] * x + terms[2] * x * x... */
TN_INLINE void tn_vf_horner_each(tn_vf *x, int count, const float *terms, int term_count)
{
    tn_vf sums[TN_BATCH];
    TN_UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = tn_vf_splat(terms[term_count - 1]);
    TN_UNROLL
    for (int k = term_count - 2; k >= 0; k--) {
        TN_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] = tn_vf_in_order(tn_vf_fma(sums[i], x[i], tn_vf_splat(terms[k])));
    }
    TN_UNROLL
    for (int i = 0; i < count; i++)
        x[i] = sums[i];
}

TN_INLINE tn_vf tn_vf_horner(tn_vf x, const float *terms, int term_count)
{
    tn_vf_horner_each(&x, 1, terms, term_count);
    return x;
}

#define TN_TERMS(terms) (terms), (int)(sizeof(terms) / sizeof(float))

/* ln(2) in two parts. The first is short enough for its products with exponents to be exact. */
#define TN_LN2_HIGH 0.693145752f
#define TN_LN2_LOW 1.42860677e-6f

/* Splits scale * exp(x) into the new x times 2^n. The low bits of each exponent hold n + 127. */
TN_INLINE void tn_vf_exp_parts_each(tn_vf *x, int count, float scale, tn_vu *exponents)
{
    /* Within ln(2) / 2 of 0. */
    const float exp_terms[] = {scale,
                               scale * 0.999999702f,
                               scale * 0.499991506f,
                               scale * 0.166676372f,
                               scale * 0.0418979637f,
                               scale * 0.0082903076f};
    const tn_vf rounder = tn_vf_splat(0x1.8p23f + 127); /* a sum with it has no fraction */
    TN_UNROLL
    for (int i = 0; i < count; i++)
        exponents[i] = (tn_vu)tn_vf_in_order(tn_vf_fma(x[i], tn_vf_splat(1.44269504f), rounder));
    TN_UNROLL
    for (int i = 0; i < count; i++) {
        tn_vf n = (tn_vf)exponents[i] - rounder;
        x[i] = tn_vf_fnma(n, tn_vf_splat(TN_LN2_HIGH), x[i]);
        x[i] = tn_vf_in_order(tn_vf_fnma(n, tn_vf_splat(TN_LN2_LOW), x[i]));
    }
    tn_vf_horner_each(x, count, TN_TERMS(exp_terms));
}

/* The quicker form for x <= 0, times a power of two. It gives 0 where exp(x) is below 1e-38 or so.
 */
TN_INLINE void tn_vf_exp_negative_each(tn_vf *x, int count, float scale)
{
    tn_vu exponents[TN_BATCH];
    TN_UNROLL
    for (int i = 0; i < count; i++)
        x[i] = tn_vf_max(tn_vf_splat(-88), x[i]);
    tn_vf_exp_parts_each(x, count, scale, exponents);
    TN_UNROLL
    for (int i = 0; i < count; i++)
        x[i] *= (tn_vf)(exponents[i] << 23);
}

TN_INLINE tn_vf tn_vf_exp_negative(tn_vf x)
{
    tn_vf_exp_negative_each(&x, 1, 1);
    return x;
}

/* Scaling in two steps lets the result overflow and underflow where the exact one does. */
TN_INLINE tn_vf tn_vf_exp(tn_vf x)
{
    tn_vu exponent;
    x = tn_vf_clamp(x, tn_vf_splat(-105), tn_vf_splat(89));
    tn_vf_exp_parts_each(&x, 1, 1, &exponent);
    tn_vi n = (tn_vi)((exponent - 127) << 16) >> 16, half = n >> 1;
    return x * tn_vi_exp2(half) * tn_vi_exp2(n - half);
}

/* With x = m * 2^n and m near 1, log(m) is a quick series in s = (m - 1) / (m + 1). */
TN_INLINE tn_vf tn_vf_log(tn_vf x)
{
    static const float series[] = {2, 0.666667759f, 0.399775267f, 0.298721522f};
    tn_vi is_subnormal = x < FLT_MIN;
    tn_vu bits = (tn_vu)tn_vf_select(is_subnormal, x * 0x1p24f, x);
    tn_vi shift = (tn_vi)(bits - (tn_vu)tn_vf_splat(0.707106781f)) >> 23;
    tn_vf m = (tn_vf)(bits - ((tn_vu)shift << 23)), n = tn_vi_to_float(shift - (is_subnormal & 24));

    tn_vf s = (m - 1) / (m + 1);
    tn_vf result = tn_vf_fma(s, tn_vf_horner(s * s, TN_TERMS(series)), n * TN_LN2_LOW);
    result = tn_vf_fma(n, tn_vf_splat(TN_LN2_HIGH), result);
    result = tn_vf_select(x < INFINITY, result, x);
    result = tn_vf_select(x < 0, tn_vf_splat(NAN), result);
    return tn_vf_select(x == 0, tn_vf_splat(-INFINITY), result);
}

TN_INLINE void tn_vf_sigmoid_each(tn_vf *x, int count)
{
    tn_vf small[TN_BATCH];
    TN_UNROLL
    for (int i = 0; i < count; i++)
        small[i] = -tn_vf_abs(x[i]);
    tn_vf_exp_negative_each(small, count, 1);
    TN_UNROLL
    for (int i = 0; i < count; i++)
        x[i] = tn_vf_select(x[i] < 0, small[i], tn_vf_splat(1)) / (1 + small[i]);
}

TN_INLINE tn_vf tn_vf_sigmoid(tn_vf x)
{
    tn_vf_sigmoid_each(&x, 1);
    return x;
}

/* tanh(x) / x as a quotient in x^2, up to where the result rounds to 1. */
TN_INLINE tn_vf tn_vf_tanh(tn_vf x)
{
    static const float above[] = {1, 0.133775011f, 0.00349129178f, 2.05341184e-05f, 1.3242901e-08f};
    static const float below[] = {1, 0.46710822f, 0.0258609187f, 0.000327842339f, 7.73247962e-07f};
    x = tn_vf_clamp(x, tn_vf_splat(-9.1f), tn_vf_splat(9.1f));
    tn_vf y = x * tn_vf_horner(x * x, TN_TERMS(above)) / tn_vf_horner(x * x, TN_TERMS(below));
    return tn_vf_clamp(y, tn_vf_splat(-1), tn_vf_splat(1));
}

/* The chance that a standard normal number lies further from zero than x. The fit of its logarithm
 * holds to 6, and from there falls without end, as the function does. */
TN_INLINE void tn_vf_normal_tails_each(const tn_vf *x, int count, tn_vf *tails)
{
    static const float logarithm[] = {-0.797896456f,   -0.318197683f,   -0.036687713f,
                                      0.00530432184f,  -0.00038347409f, -1.98172976e-05f,
                                      6.33999985e-06f, -3.68781882e-07f};
    TN_UNROLL
    for (int i = 0; i < count; i++)
        tails[i] = tn_vf_abs(x[i]);
    tn_vf_horner_each(tails, count, TN_TERMS(logarithm));
    TN_UNROLL
    for (int i = 0; i < count; i++)
        tails[i] *= tn_vf_abs(x[i]);
    tn_vf_exp_negative_each(tails, count, 1);
}

TN_INLINE tn_vf tn_vf_erf(tn_vf x)
{
    static const float near_zero[] = {1.12837911f, -0.376119286f, 0.112737365f, -0.0263602678f,
                                      0.00415883958f}; /* erf(x) / x in x^2, to 0.75 */
    tn_vf deviations = x * 1.41421356f, tails;
    tn_vf_normal_tails_each(&deviations, 1, &tails);
    tn_vf far = tn_vf_copy_sign(1 - tails, x);
    return tn_vf_select(tn_vf_abs(x) < 0.75f, x * tn_vf_horner(x * x, TN_TERMS(near_zero)), far);
}

/* Below x = -2 the results of both Gelus vanish, and the error is under 2e-7 in absolute terms. */
TN_INLINE void tn_vf_gelu_each(tn_vf *x, int count)
{
    tn_vf tails[TN_BATCH];
    tn_vf_normal_tails_each(x, count, tails);
    TN_UNROLL
    for (int i = 0; i < count; i++)
        x[i] *= tn_vf_select(x[i] < 0, 0.5f * tails[i], 1 - 0.5f * tails[i]);
}

TN_INLINE tn_vf tn_vf_gelu(tn_vf x)
{
    tn_vf_gelu_each(&x, 1);
    return x;
}

/* (1 + tanh(u)) / 2 is sigmoid(2u). */
TN_INLINE void tn_vf_gelu_tanh_each(tn_vf *x, int count)
{
    static const float twice_u[] = {1.59576912f, 0.0713548163f}; /* over x, in x^2 */
    tn_vf gates[TN_BATCH];
    TN_UNROLL
    for (int i = 0; i < count; i++)
        gates[i] = x[i] * tn_vf_horner(x[i] * x[i], TN_TERMS(twice_u));
    tn_vf_sigmoid_each(gates, count);
    TN_UNROLL
    for (int i = 0; i < count; i++)
        x[i] *= gates[i];
}

TN_INLINE tn_vf tn_vf_gelu_tanh(tn_vf x)
{
    tn_vf_gelu_tanh_each(&x, 1);
    return x;
}

/* The sine or the cosine, as that of what is left after a whole number of half turns. Pi has four
 * parts, whose products with that number are exact up to a limit; the C library takes the rest. */
TN_INLINE tn_vf tn_vf_sinusoid(tn_vf x, bool is_cosine)
{
    static const float pi[] = {0x1.92p+1f, 0x1.fb4p-11f, 0x1.444p-23f, 0x1.68c234p-38f};
    static const float terms[] = {1, -0.166666602f, 0.00833307944f, -0.000198104047f,
                                  2.60723399e-6f}; /* sin(r) / r in r^2, within pi / 2 of 0 */
    const float rounder = 0x1.8p23f, limit = 12000, phase = is_cosine ? 0.5f : 0;
    tn_vf rounded = tn_vf_fma(x, tn_vf_splat(0.318309886f), tn_vf_splat(phase)) + rounder;
    tn_vf half_turns = rounded - rounder - phase, r = x;
    TN_UNROLL
    for (int i = 0; i < 4; i++)
        r = tn_vf_fnma(half_turns, tn_vf_splat(pi[i]), r);
    tn_vf y = (tn_vf)((tn_vu)(r * tn_vf_horner(r * r, TN_TERMS(terms))) ^ (tn_vu)rounded << 31);
    y = tn_vf_clamp(y, tn_vf_splat(-1), tn_vf_splat(1)); /* which rounding could pass */
    if (__builtin_expect(tn_vi_any(tn_vf_abs(x) > limit), 0))
        for (int i = 0; i < TN_LANES; i++)
            if (fabsf(x[i]) > limit)
                y[i] = is_cosine ? cosf(x[i]) : sinf(x[i]);
    return y;
}

/* Turning by a quarter or a half of pi leaves an angle whose tangent is small enough for a series.
 */
TN_INLINE tn_vf tn_vf_atan(tn_vf x)
{
    tn_vf size = tn_vf_abs(x), one = tn_vf_splat(1);
    tn_vi is_steep = size > 2.4142135F, is_turned = size > 0.41421356F;
    tn_vf t = tn_vf_select(is_steep, -one, tn_vf_select(is_turned, size - 1, size)) /
              tn_vf_select(is_steep, size, tn_vf_select(is_turned, size + 1, one));
    tn_vf turn = tn_vf_select(is_steep, one * (float)M_PI_2, one * (float)M_PI_4);
    tn_vf series = tn_vf_zero(), square = t * t;
    TN_UNROLL
    for (int n = 8; n > 0; n--)
        series = tn_vf_fma(series, square, tn_vf_splat((n % 2 ? -1.F : 1.F) / (float)(2 * n + 1)));
    tn_vf angle = tn_vf_fma(series * square, t, t);
    return tn_vf_copy_sign(angle + tn_vf_select(is_turned, turn, tn_vf_zero()), x);
}

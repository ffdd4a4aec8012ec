/* Norms, softmax, reductions and rotations along rows. */
#include "kernels/rows.h"

#include "kernels/simd/vec_math.h"

/* Independent sums, enough to hide the latency of an addition. */
#define STRANDS 4
/* Sums move into a double after this many terms, so that long rows lose no accuracy. */
#define SUM_BLOCK 1024

/* ---- Folding a row into one number ----------------------------------------------------------- */

TN_INLINE float identity_of(tn_reduction reduction)
{
    if (reduction == TN_REDUCE_SUM)
        return 0;
    return reduction == TN_REDUCE_MAX ? -INFINITY : INFINITY;
}

TN_INLINE tn_vf combine(tn_reduction reduction, tn_vf a, tn_vf b)
{
    if (reduction == TN_REDUCE_SUM)
        return a + b;
    return reduction == TN_REDUCE_MAX ? tn_vf_max_or_nan(a, b) : tn_vf_min_or_nan(a, b);
}

typedef enum term { TERM_PLAIN, TERM_SHIFTED, TERM_SQUARED } term;

TN_INLINE tn_vf term_of(term kind, tn_vf x, float shift)
{
    if (kind == TERM_PLAIN)
        return x;
    return kind == TERM_SHIFTED ? x - shift : (x - shift) * (x - shift);
}

TN_INLINE tn_vf fold(tn_reduction reduction, term kind, const float *x, size_t length, float shift)
{
    tn_vf identity = tn_vf_splat(identity_of(reduction)), strands[STRANDS];
    TN_UNROLL
    for (size_t s = 0; s < STRANDS; s++)
        strands[s] = identity;
    size_t i = 0;
    for (; i + STRANDS * TN_LANES <= length; i += STRANDS * TN_LANES) {
        TN_UNROLL
        for (size_t s = 0; s < STRANDS; s++) {
            tn_vf terms = term_of(kind, tn_vf_load(x + i + s * TN_LANES), shift);
            strands[s] = combine(reduction, strands[s], terms);
        }
    }
    for (; i < length; i += TN_LANES) {
        tn_vf terms = term_of(kind, tn_vf_load_upto(x + i, length - i), shift);
        terms = tn_vf_select(tn_vi_first(length - i), terms, identity);
        strands[0] = combine(reduction, strands[0], terms);
    }
    return combine(reduction, combine(reduction, strands[0], strands[1]),
                   combine(reduction, strands[2], strands[3]));
}

TN_INLINE double total(term kind, const float *x, size_t length, float shift)
{
    double sum = 0;
    for (size_t i = 0; i < length; i += SUM_BLOCK)
        sum += tn_vf_sum(fold(TN_REDUCE_SUM, kind, x + i, TN_MIN(length - i, SUM_BLOCK), shift));
    return sum;
}

/* The same in doubles, for a sum that overflowed a float. */
static double wide_total(term kind, const float *x, size_t length, float shift)
{
    double sum = 0;
    for (size_t i = 0; i < length; i++) {
        double shifted = (double)x[i] - shift;
        sum += kind == TERM_SQUARED ? shifted * shifted : shifted;
    }
    return sum;
}

TN_INLINE double average(term kind, const float *x, size_t length, float shift, double divisor)
{
    double sum = total(kind, x, length, shift);
    return (isfinite(sum) ? sum : wide_total(kind, x, length, shift)) / divisor;
}

static float highest_of(const float *x, size_t length)
{
    return tn_vf_highest(fold(TN_REDUCE_MAX, TERM_PLAIN, x, length, 0));
}

static float reduce(tn_reduction reduction, const float *x, size_t length, float divisor)
{
    if (reduction == TN_REDUCE_SUM)
        return (float)average(TERM_PLAIN, x, length, 0, divisor);
    if (reduction == TN_REDUCE_MAX)
        return highest_of(x, length) / divisor;
    return tn_vf_lowest(fold(TN_REDUCE_MIN, TERM_PLAIN, x, length, 0)) / divisor;
}

/* ---- Folding columns ------------------------------------------------------------------------- */

#define COLUMN_BAND 512 /* columns whose results stay in the cache while the rows go by */
#define COLUMN_BLOCK 64 /* rows that are folded apart, which keeps long sums accurate */

TN_INLINE void fold_row_into(tn_reduction reduction, const float *x, size_t count, float *results)
{
    for (size_t j = 0; j < count; j += TN_LANES) {
        tn_vf terms = tn_vf_load_upto(x + j, count - j);
        tn_vf_store(results + j, combine(reduction, tn_vf_load(results + j), terms));
    }
}

TN_INLINE void fill(float *results, size_t count, float value)
{
    for (size_t j = 0; j < count; j += TN_LANES)
        tn_vf_store(results + j, tn_vf_splat(value));
}

TN_INLINE void fold_band(tn_reduction reduction, const float *x, tn_columns band, float *results)
{
    float block[COLUMN_BAND];
    fill(results, band.count, identity_of(reduction));
    for (size_t first = 0; first < band.length; first += COLUMN_BLOCK) {
        fill(block, band.count, identity_of(reduction));
        for (size_t i = first; i < TN_MIN(first + COLUMN_BLOCK, band.length); i++)
            fold_row_into(reduction, x + i * band.stride, band.count, block);
        fold_row_into(reduction, block, band.count, results);
    }
}

static void reduce_columns(tn_reduction reduction, const float *x, tn_columns columns,
                           float divisor, float *y)
{
    float results[COLUMN_BAND];
    for (size_t first = 0; first < columns.count; first += COLUMN_BAND) {
        tn_columns band = columns;
        band.count = TN_MIN(columns.count - first, COLUMN_BAND);
        if (reduction == TN_REDUCE_SUM)
            fold_band(TN_REDUCE_SUM, x + first, band, results);
        else
            fold_band(reduction, x + first, band, results);
        for (size_t j = 0; j < band.count; j += TN_LANES)
            tn_vf_store_upto(y + first + j, tn_vf_load(results + j) / divisor, band.count - j);
    }
}

static void sum_so_far(const float *x, tn_columns columns, float *y)
{
    typedef float floats __attribute__((vector_size(sizeof(tn_vf) / 2), aligned(4), may_alias));
    typedef double doubles __attribute__((vector_size(sizeof(tn_vf))));
    enum { WIDTH = TN_LANES / 2, VECTORS = COLUMN_BAND / WIDTH };
    size_t j = 0, end = columns.length * columns.stride;
    for (size_t vectors; (vectors = TN_MIN((columns.count - j) / WIDTH, VECTORS)) > 0;) {
        doubles sums[VECTORS];
        memset(sums, 0, vectors * sizeof *sums);
        for (size_t i = j; i < end; i += columns.stride)
            for (size_t v = 0; v < vectors; v++) {
                sums[v] += __builtin_convertvector(((const floats *)(x + i))[v], doubles);
                ((floats *)(y + i))[v] = __builtin_convertvector(sums[v], floats);
            }
        j += vectors * WIDTH;
    }
    for (; j < columns.count; j++) {
        double sum = 0;
        for (size_t i = j; i < end; i += columns.stride)
            y[i] = (float)(sum += x[i]);
    }
}

/* ---- Norms ----------------------------------------------------------------------------------- */

/* Summing distances from the first element keeps the mean exact when they are small beside it. */
static tn_moments moments(const float *x, size_t length, bool centred, float epsilon)
{
    float mean = 0;
    if (centred)
        mean = (float)(x[0] + average(TERM_SHIFTED, x, length, x[0], (double)length));
    double variance = average(TERM_SQUARED, x, length, mean, (double)length);
    return (tn_moments){mean, (float)(1 / sqrt(variance + epsilon))};
}

static void normalize(const float *x, size_t length, tn_moments m, const float *scale,
                      const float *bias, float *y)
{
    for (size_t i = 0; i < length; i += TN_LANES) {
        size_t left = length - i;
        tn_vf v = (tn_vf_load_upto(x + i, left) - m.mean) * m.inverse_deviation;
        if (scale)
            v *= tn_vf_load_upto(scale + i, left);
        if (bias)
            v += tn_vf_load_upto(bias + i, left);
        tn_vf_store_upto(y + i, v, left);
    }
}

static void normalize_evenly(const float *x, size_t length, tn_moments m, float scale, float bias,
                             float *y)
{
    tn_vf factor = tn_vf_splat(m.inverse_deviation * scale);
    size_t i = 0;
    for (; i + TN_LANES <= length; i += TN_LANES)
        tn_vf_store(y + i, tn_vf_fma(tn_vf_load(x + i) - m.mean, factor, tn_vf_splat(bias)));
    if (i < length) {
        tn_vf centred = tn_vf_load_upto(x + i, length - i) - m.mean;
        tn_vf_store_upto(y + i, tn_vf_fma(centred, factor, tn_vf_splat(bias)), length - i);
    }
}

/* ---- Softmax --------------------------------------------------------------------------------- */

typedef struct power_sums {
    tn_vf powers, ties;
} power_sums;

/* Adds `count` vectors, of which the last may be cut short by `left`. For the logarithm, the ones
 * of the highest elements are counted apart: a sum with them would lose the small terms that make
 * up the likeliest class's result. */
TN_INLINE void add_powers(int count, bool logarithm, const float *x, size_t left, float highest,
                          power_sums *sums, float *y)
{
    tn_vf shifted[TN_BATCH], powers[TN_BATCH];
    TN_UNROLL
    for (int i = 0; i < count; i++)
        powers[i] = shifted[i] = tn_vf_load_upto(x + i * TN_LANES, left) - highest;
    tn_vf_exp_negative_each(powers, count, 1);
    TN_UNROLL
    for (int i = 0; i < count; i++) {
        if (left < TN_LANES)
            powers[i] = tn_vf_select(tn_vi_first(left), powers[i], tn_vf_zero());
        if (logarithm) {
            tn_vf ones = tn_vf_select(shifted[i] == 0, powers[i], tn_vf_zero());
            sums->ties += ones;
            powers[i] -= ones;
        } else {
            tn_vf_store_upto(y + i * TN_LANES, powers[i], left);
        }
        sums->powers += powers[i];
    }
}

TN_INLINE void softmax_of_row(const float *x, size_t length, bool logarithm, float *y)
{
    float highest = highest_of(x, length);
    double sum = 0, ties = 0;
    for (size_t first = 0; first < length; first += SUM_BLOCK) {
        power_sums sums = {0};
        size_t i = first, end = TN_MIN(first + SUM_BLOCK, length);
        for (; i + TN_BATCH * TN_LANES <= end; i += TN_BATCH * TN_LANES)
            add_powers(TN_BATCH, logarithm, x + i, TN_LANES, highest, &sums, y + i);
        for (; i < end; i += TN_LANES)
            add_powers(1, logarithm, x + i, end - i, highest, &sums, y + i);
        sum += tn_vf_sum(sums.powers);
        ties += tn_vf_sum(sums.ties);
    }
    if (logarithm)
        normalize_evenly(x, length, (tn_moments){highest, 1}, 1, (float)-log1p(ties - 1 + sum), y);
    else
        normalize_evenly(y, length, (tn_moments){0, (float)(1 / sum)}, 1, 0, y);
}

static void softmax(const float *x, size_t length, bool logarithm, float *y)
{
    if (logarithm)
        softmax_of_row(x, length, true, y);
    else
        softmax_of_row(x, length, false, y);
}

static tn_vf log_of_one_plus(tn_vf x)
{
    tn_vf rounded = 1 + x;
    return tn_vf_log(rounded) + (x - (rounded - 1)) / rounded;
}

static void softmax_columns(const float *x, tn_columns columns, bool logarithm, float *y)
{
    size_t end = columns.length * columns.stride;
    for (size_t j = 0; j < columns.count; j += TN_LANES, x += TN_LANES, y += TN_LANES) {
        size_t left = columns.count - j;
        tn_vf highest = tn_vf_splat(-INFINITY), sum = tn_vf_zero(), lost = tn_vf_zero();
        tn_vf ones = tn_vf_zero();
        for (size_t i = 0; i < end; i += columns.stride)
            highest = tn_vf_max_or_nan(highest, tn_vf_load_upto(x + i, left));
        for (size_t i = 0; i < end; i += columns.stride) {
            tn_vf shifted = tn_vf_load_upto(x + i, left) - highest;
            tn_vf powers = tn_vf_exp_negative(shifted);
            tn_vf one = tn_vf_select(shifted == 0, powers, tn_vf_zero());
            tn_vf addend = powers - one + lost;
            ones += one;
            lost = addend - ((sum + addend) - sum); /* Kahan's compensation */
            sum += addend;
            tn_vf_store_upto(y + i, logarithm ? shifted : powers, left);
        }
        tn_vf shift = logarithm ? log_of_one_plus(ones - 1 + sum) : tn_vf_zero();
        tn_vf factor = logarithm ? tn_vf_splat(1) : 1 / (ones + sum);
        for (size_t i = 0; i < end; i += columns.stride)
            tn_vf_store_upto(y + i, (tn_vf_load_upto(y + i, left) - shift) * factor, left);
    }
}

/* ---- Rotary embeddings ----------------------------------------------------------------------- */

static void rotate(const float *x, size_t half, const tn_rotation *r, float *y)
{
    for (size_t i = 0; i < half; i += TN_LANES) {
        size_t left = half - i;
        tn_vf first = tn_vf_load_upto(x + i, left), second = tn_vf_load_upto(x + half + i, left);
        tn_vf low = first * tn_vf_load_upto(r->cos[0] + i, left) -
                    second * tn_vf_load_upto(r->sin[0] + i, left);
        tn_vf high = second * tn_vf_load_upto(r->cos[1] + i, left) +
                     first * tn_vf_load_upto(r->sin[1] + i, left);
        tn_vf_store_upto(y + i, low, left);
        tn_vf_store_upto(y + half + i, high, left);
    }
}

static size_t find(const float *x, size_t length, float wanted)
{
    size_t at = 0;
    for (; at + TN_LANES <= length; at += TN_LANES) {
        tn_vf v = tn_vf_load(x + at);
        if (tn_vi_any((v == wanted) | tn_vf_is_nan(v)))
            break;
    }
    while (at + 1 < length && x[at] != wanted && !isnan(x[at]))
        at++;
    return at;
}

const tn_row_kernels TN_ISA(tn_row_kernels_for) = {
    .moments = moments,
    .normalize = normalize,
    .normalize_evenly = normalize_evenly,
    .softmax = softmax,
    .softmax_columns = softmax_columns,
    .reduce = reduce,
    .reduce_columns = reduce_columns,
    .sum_so_far = sum_so_far,
    .find = find,
    .rotate = rotate,
};

/* Choosing the int8 scale of a tensor from the values that it took. */
#include "quantize/ranges.h"

#include <float.h>
#include <math.h>

/* Each end is tried at these fractions of its extreme. */
#define CLIP_STEPS 64
/* Rounding errors cancel in the next layer's sums. Those of clipping all point one way. */
#define CLIP_PENALTY 16

bool tn_widen(tn_extremes *extremes, const float *values, size_t count)
{
    float lowest = extremes->lowest, highest = extremes->highest;
    bool is_finite = true;
    for (size_t i = 0; i < count; i++) {
        is_finite &= fabsf(values[i]) <= FLT_MAX;
        lowest = TN_MIN(values[i], lowest);
        highest = TN_MAX(values[i], highest);
    }
    *extremes = (tn_extremes){lowest, highest};
    return is_finite;
}

tn_scale tn_scale_between(tn_extremes extremes)
{
    double low = extremes.lowest;
    float scale = (float)((extremes.highest - low) / 255);
    if (!(scale >= FLT_MIN))
        return (tn_scale){1, 0};
    return (tn_scale){scale, (int)fmin(nearbyint(-128 - low / scale), 127)};
}

void tn_range_count(tn_range *range, const float *values, size_t count)
{
    double span = (double)range->extremes.highest - range->extremes.lowest,
           per_unit = TN_RANGE_BINS / span;
    for (size_t i = 0; i < count && span > 0; i++) {
        double bin = ((double)values[i] - range->extremes.lowest) * per_unit;
        range->counts[bin >= TN_RANGE_BINS ? TN_RANGE_BINS - 1
                      : bin > 0            ? (int)bin
                                           : 0] += values[i] != 0;
    }
}

/* A value inside the range is rounded, with an error spread evenly over a step; one outside is
 * clipped. */
static double squared_error(const tn_range *range, double low, double high)
{
    double width = ((double)range->extremes.highest - range->extremes.lowest) / TN_RANGE_BINS;
    double step = (high - low) / 255, total = 0;
    for (int i = 0; i < TN_RANGE_BINS; i++) {
        double middle = range->extremes.lowest + (i + 0.5) * width;
        double beyond = middle < low ? low - middle : middle > high ? middle - high : 0;
        total += range->counts[i] * (step * step / 12 + CLIP_PENALTY * beyond * beyond);
    }
    return total;
}

/* Moves `*end` to the fraction of `extreme` that does best while the other end stays. */
static void improve_end(const tn_range *range, double *end, double extreme, const double *low,
                        const double *high)
{
    double best = extreme, least = INFINITY;
    for (int step = CLIP_STEPS; step > 0 && extreme != 0; step--) {
        *end = extreme * step / CLIP_STEPS;
        double error = squared_error(range, *low, *high);
        if (error < least) {
            least = error;
            best = *end;
        }
    }
    *end = best;
}

tn_scale tn_scale_with_least_error(const tn_range *range)
{
    double low = range->extremes.lowest, high = range->extremes.highest;
    for (int round = 0; round < 2; round++) {
        improve_end(range, &high, range->extremes.highest, &low, &high);
        improve_end(range, &low, range->extremes.lowest, &low, &high);
    }
    return tn_scale_between((tn_extremes){(float)low, (float)high});
}

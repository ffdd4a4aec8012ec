/* Choosing the int8 scale of a tensor from the values that it took. Memory is fixed. */
#pragma once

#include "quantize/quantize.h"

#define TN_RANGE_BINS 2048

/* A zeroed one has seen only 0, which every range must hold exactly. */
typedef struct tn_extremes {
    float lowest, highest;
} tn_extremes;

/* False if a value is not finite. */
bool tn_widen(tn_extremes *extremes, const float *values, size_t count);
tn_scale tn_scale_between(tn_extremes extremes);

typedef struct tn_range {
    tn_extremes extremes;
    double counts[TN_RANGE_BINS]; /* of values other than 0, evenly between the two */
} tn_range;

/* A second pass over the values, once the extremes are known. */
void tn_range_count(tn_range *range, const float *values, size_t count);
tn_scale tn_scale_with_least_error(const tn_range *range);

/* Choosing the int8 scale of a tensor from the values that it took. Memory is fixed. */
#pragma once

#include "quantize/quantize.h"

#define TN_RANGE_BINS 2048

/* A zeroed one has seen only 0, which every range must hold exactly. */
typedef struct tn_range {
    float lowest, highest;
    bool has_counts;
    double counts[TN_RANGE_BINS]; /* of values other than 0, evenly between the two */
} tn_range;

/* The first pass. False if a value is not finite. */
bool tn_range_widen(tn_range *range, const float *values, size_t count);
/* The optional second pass, over the same values. */
void tn_range_count(tn_range *range, const float *values, size_t count);

/* Covers the whole range or, after a second pass, the part that loses least. */
tn_scale tn_range_scale(const tn_range *range);

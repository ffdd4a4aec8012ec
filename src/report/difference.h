/* How far one tensor is from another, summed over any number of samples. */
#pragma once

#include "graph/tensor.h"

/* A zeroed one has seen nothing. The first tensor is the reference. */
typedef struct tn_difference {
    double signal, noise, other, dot; /* sums of squares and products, over finite pairs */
    double largest, largest_error;
    uint64_t count;
    uint64_t mismatches; /* integers, strings, infinities and NaNs that are not the same */
    bool shapes_differ;
} tn_difference;

void tn_difference_add(tn_difference *d, const tn_array *reference, const tn_array *other);
void tn_difference_add_pair(tn_difference *d, double reference, double other);

/* The largest error over the largest magnitude; infinite for a mismatch of any kind. */
double tn_relative_error(const tn_difference *d);
/* The power of the error over that of the signal, and the same in decibels, higher being better. */
double tn_noise_ratio(const tn_difference *d);
double tn_snr_db(const tn_difference *d);
double tn_cosine(const tn_difference *d);

/* Counts the rows of class scores whose best class is the same in both; false if the arrays are no
 * such scores. Classes lie along the last axis, or along axis 1 of a picture's. */
bool tn_count_top1(const tn_array *reference, const tn_array *other, uint64_t *agreed,
                   uint64_t *total);
/* 0 if the array does not hold scores. */
size_t tn_class_count(const tn_array *scores);
/* The best class of the first row, or the only integer; -1 if there is none. */
int64_t tn_predicted_class(const tn_array *scores);

/* One element of a numeric array. */
double tn_array_number(const tn_array *array, size_t index);

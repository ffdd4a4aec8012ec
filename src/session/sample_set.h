/* Choosing among the options' samples, and knowing one that was seen before. */
#pragma once

#include "base/map.h"

/* `count` samples of the data set that starts at the options' sample `first`. */
typedef struct tn_sample_set {
    size_t first, count;
    const size_t *picks; /* their places in that data set, rising; NULL for its first `count` */
} tn_sample_set;

/* The place in the data set, by which a user knows the sample. */
static inline size_t tn_sample_place(const tn_sample_set *set, size_t i)
{
    return set->picks ? set->picks[i] : i;
}

/* Deals `count` samples into two halves, always in the same way. Neighbours go to different halves,
 * so data that is sorted by class is shared evenly. False when out of memory. */
bool tn_halve_samples(tn_arena *arena, size_t count, tn_sample_set *smaller, tn_sample_set *larger);

/* A set of samples by their content. Adding is false when out of memory. */
bool tn_remember_sample(tn_map *seen, const tn_array *inputs, size_t count);
bool tn_was_sample_seen(const tn_map *seen, const tn_array *inputs, size_t count);

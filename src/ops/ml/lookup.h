/* Finding a string or a number in a list. Numbers of any type are equal by value, and so are NaNs.
 */
#pragma once

#include "base/map.h"
#include "graph/tensor.h"

#define TN_NOT_LISTED SIZE_MAX

typedef struct tn_lookup {
    tn_tensor keys;
    tn_map places;
} tn_lookup;

/* Of equal keys, the first counts. False when out of memory. */
bool tn_lookup_create(tn_arena *arena, tn_tensor keys, tn_lookup *out);
/* The place of element `index` of `x`, which has strings if the keys do. */
size_t tn_look_up(const tn_lookup *lookup, const tn_tensor *x, size_t index);

/* Constants in the packed layouts that kernels read. */
#pragma once

#include "kernels/layout.h"
#include "ops/builder.h"

/* Whether `value`, which may be NULL, is a float32 constant with at least one element. */
bool tn_is_float_weight(const tn_value *value);

/* The row-major elements of a constant, at any alignment, for making another form of them. Those
 * that are still in a file are read into `scratch`. NULL, with the builder failed, on a failure. */
const void *tn_borrow_weight(tn_builder *b, tn_value *value, tn_arena *scratch);

/* The elements of a constant in that layout, aligned and lasting as long as the module: straight
 * from the package if it stores them so, and otherwise packed now, once for all who ask. NULL, with
 * the builder failed, if that cannot be done. */
const void *tn_packed_weight(tn_builder *b, tn_value *value, tn_weight_layout layout);

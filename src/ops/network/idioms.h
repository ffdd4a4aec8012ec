/* Steps that recur in the rules of network operators, beyond those of ops/formula.h. */
#pragma once

#include "ops/formula.h"

/* Half-precision values as float32, so that a formula rounds only once. Others, and NULL, stay. */
tn_value *tn_at_least_float32(tn_builder *b, tn_value *x);
/* Sets an output, cast to the type that the node gives it, if the node has that output. */
void tn_set_result(tn_builder *b, const tn_node *node, int index, tn_value *value);
bool tn_output_is_used(const tn_node *node, int index);

/* x + y, or x if y is NULL. */
tn_value *tn_add_optional(tn_builder *b, tn_value *x, tn_value *y);
/* x * factor, or x if that is 1. */
tn_value *tn_scaled_by(tn_builder *b, tn_value *x, double factor);
/* Zeros of a shape that is given as a value. */
tn_value *tn_zeros_shaped(tn_builder *b, tn_dtype dtype, tn_value *shape);

/* A vector with trailing axes added, so that it broadcasts along that axis of x. */
tn_value *tn_along_axis(tn_builder *b, tn_value *vector, const tn_value *x, int64_t axis);
tn_value *tn_swap_last_axes(tn_builder *b, tn_value *x);
/* Replaces the axes of x from `first_axis` on by those of `tail`, a list of sizes. */
tn_value *tn_reshape_tail(tn_builder *b, tn_value *x, int64_t first_axis, tn_value *tail);
/* Splits the last axis into `parts` equal ones, and joins the last two. Empty tensors work too. */
tn_value *tn_split_last_axis(tn_builder *b, tn_value *x, int64_t parts);
tn_value *tn_join_last_axes(tn_builder *b, tn_value *x);
/* Between (batch, length, heads * size) and (batch, heads, length, size). */
tn_value *tn_split_heads(tn_builder *b, tn_value *x, int64_t heads);
tn_value *tn_join_heads(tn_builder *b, tn_value *x);
/* A slice whose bounds are lists of one int64. */
tn_value *tn_slice_between(tn_builder *b, tn_value *x, int64_t axis, tn_value *start,
                           tn_value *end);

/* Writes the axes from `first_axis` to the last, and gives their count. A negative one needs no
 * known rank. */
int tn_axes_from(tn_builder *b, const tn_value *x, int64_t first_axis, int64_t *axes);
/* The greatest magnitude over those axes, kept and above zero. Dividing by it first keeps powers
 * from overflowing or vanishing. */
tn_value *tn_peak_magnitude(tn_builder *b, tn_value *x, const int64_t *axes, int count);

/* The attributes written on the node, but for one, which `replacement` may stand in for. */
tn_attrs tn_attrs_except(tn_builder *b, const tn_node *node, const char *name, tn_attr replacement);
#define TN_SKIPPED_ATTR ((tn_attr){0})

/* Moving the channels of a tensor from axis 1 to the last, and back.
 *
 * Both moves are plain Transposes. A node goes channels-last by reading tn_channels_last() of its
 * inputs and giving its results to tn_substitute_last(); a move back and forth is never made. */
#pragma once

#include "ops/builder.h"

/* Of one, two or three spatial axes. */
static inline bool tn_is_image_rank(int rank)
{
    return rank >= 3 && rank <= 5;
}

/* Where an axis goes. It may be negative. */
static inline int64_t tn_axis_when_last(int64_t axis, int rank)
{
    axis = axis < 0 ? axis + rank : axis;
    return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}

/* What `value`, which may be NULL, was made from if it was by that move; otherwise NULL. */
tn_value *tn_moved_from_last(const tn_value *value);
tn_value *tn_moved_from_first(const tn_value *value);

/* `x` with its channels last. One of fewer axes than `rank` is taken as broadcasting to that. */
tn_value *tn_channels_last(tn_builder *b, tn_value *x, int rank);
/* Puts `last`, with its channels moved back, in the place of `old`. */
void tn_substitute_last(tn_builder *b, tn_value *old, tn_value *last);

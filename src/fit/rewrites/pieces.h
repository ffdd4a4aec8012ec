/* Cutting a tensor of fixed shape along one axis, and joining the pieces. */
#pragma once

#include "fit/rewrites/common.h"

/* Each piece costs a few nodes, so this bounds the size of what a rewrite makes. */
#define TN_MOST_PIECES 2048

/* Both give NULL after failure, and no node for one piece. */
tn_value **tn_split_into(tn_builder *b, tn_value *x, int axis, const int64_t *sizes, int count);
tn_value **tn_split_evenly(tn_builder *b, tn_value *x, int axis, int64_t count);
/* `pieces` may be such a NULL. */
tn_value *tn_join(tn_builder *b, tn_value *const *pieces, int64_t count, int axis);

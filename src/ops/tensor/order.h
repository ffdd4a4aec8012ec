/* One order for the elements of every real type. */
#pragma once

#include "ops/tensor/view.h"

/* Gives elements of a view keys that compare as they do. Both zeros have one key, and NaN has
 * UINT64_MAX. See tn_view_read() for the other arguments. */
void tn_order_keys(tn_dtype dtype, const tn_view *view, int64_t shift, size_t first, size_t count,
                   uint64_t *keys);

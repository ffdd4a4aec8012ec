/* Joining tensors along an axis and cutting one apart, for lists of inputs and for sequences. */
#pragma once

#include "ops/op.h"

/* Gives `out` the shape of `parts` joined along `axis`. */
tn_status tn_infer_joined(tn_call *c, const tn_tensor *const *parts, size_t count, int64_t axis,
                          tn_tensor *out);
/* Each part supplies the next stretch of every row of `whole`, or receives it. A row is all that
 * follows the first `axis` axes. */
void tn_join_parts(tn_pool *pool, const tn_tensor *const *parts, size_t count, int axis,
                   const tn_tensor *whole);
void tn_cut_parts(tn_pool *pool, const tn_tensor *whole, int axis, const tn_tensor *const *parts,
                  size_t count);

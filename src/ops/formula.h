/* Shorthand over the builder, so that a rule reads as its formula. */
#pragma once

#include "ops/builder.h"

/* The rank; the rule gives up, with a reason, if it is unknown. The result is then 1. */
int tn_rank(tn_builder *b, const tn_value *x);
/* `axis` counted from the front and checked. The result is 0 after failure. */
int tn_axis(tn_builder *b, const tn_value *x, int64_t axis);
/* The size of an axis; the rule gives up, with a reason, if it is not fixed. It is then 1. */
int64_t tn_fixed_size(tn_builder *b, const tn_value *x, int64_t axis);

tn_value *tn_unary(tn_builder *b, const char *op, tn_value *x);
tn_value *tn_binary(tn_builder *b, const char *op, tn_value *x, tn_value *y);
/* x `op` number, with the number in the type of x. */
tn_value *tn_with_number(tn_builder *b, const char *op, tn_value *x, double number);

tn_value *tn_add(tn_builder *b, tn_value *x, tn_value *y);
tn_value *tn_sub(tn_builder *b, tn_value *x, tn_value *y);
tn_value *tn_mul(tn_builder *b, tn_value *x, tn_value *y);
tn_value *tn_div(tn_builder *b, tn_value *x, tn_value *y);
tn_value *tn_matmul(tn_builder *b, tn_value *x, tn_value *y);
tn_value *tn_where(tn_builder *b, tn_value *condition, tn_value *x, tn_value *y);
tn_value *tn_cast(tn_builder *b, tn_value *x, tn_dtype dtype); /* x itself if it has that type */

enum { TN_DROP_DIMS = 0, TN_KEEP_DIMS = 1 };
/* `op` is "ReduceSum", "ReduceMax" and so on. No axes means all. */
tn_value *tn_reduce(tn_builder *b, const char *op, tn_value *x, const int64_t *axes, int count,
                    int keep_dims);

/* 0 is a size of zero, not "as before"; one size may be -1. */
tn_value *tn_reshape(tn_builder *b, tn_value *x, const int64_t *shape, int count);
tn_value *tn_reshape_to(tn_builder *b, tn_value *x, tn_value *shape);
tn_value *tn_transpose(tn_builder *b, tn_value *x, const int64_t *perm, int count);
tn_value *tn_unsqueeze(tn_builder *b, tn_value *x, const int64_t *axes, int count);
tn_value *tn_squeeze(tn_builder *b, tn_value *x, const int64_t *axes, int count);
tn_value *tn_concat(tn_builder *b, tn_inputs parts, int64_t axis);
tn_value *tn_slice(tn_builder *b, tn_value *x, int64_t axis, int64_t start, int64_t end);
tn_value *tn_gather(tn_builder *b, tn_value *x, tn_value *indices, int64_t axis);

/* Sizes as int64 values, which are constants where the sizes are fixed. Negative axes count from
 * the end. tn_size_list() has rank 1, for concatenating into a shape; tn_size_of() has rank 0. */
tn_value *tn_shape_of(tn_builder *b, tn_value *x);
tn_value *tn_size_list(tn_builder *b, tn_value *x, int64_t first_axis, int64_t end_axis);
tn_value *tn_size_of(tn_builder *b, tn_value *x, int64_t axis);
/* 0, 1, ... below a scalar int64. */
tn_value *tn_iota(tn_builder *b, tn_value *count);

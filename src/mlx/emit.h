/* What the rules share: operators in types that ONNX Runtime has kernels for, and arguments. */
#pragma once

#include "mlx/primitives.h"
#include "ops/formula.h"
#include "ops/sizes.h"

/* As tn_emit(), but where ONNX Runtime 1.26 lacks the operator for the data's type, it computes in
 * another and casts back: float32, or the signed integer that has the same bits. */
tn_value *tn_mlx_emit(tn_builder *b, const char *op, tn_inputs inputs, tn_attrs attrs);
tn_value *tn_mlx_unary(tn_builder *b, const char *op, tn_value *x);
tn_value *tn_mlx_binary(tn_builder *b, const char *op, tn_value *x, tn_value *y);
tn_value *tn_mlx_where(tn_builder *b, tn_value *condition, tn_value *x, tn_value *y);
/* Max, Min, Add or Mul, by the code of Scatter and Scan. */
tn_value *tn_mlx_combine(tn_builder *b, int64_t code, tn_value *x, tn_value *y);

/* Integers and bools as int32 or int64 values in the same order, and back. Floats stay. */
tn_value *tn_mlx_to_ordered(tn_builder *b, tn_value *x);
tn_value *tn_mlx_from_ordered(tn_builder *b, tn_value *x, tn_dtype dtype);
/* float16 as float32, for formulas of several steps. */
tn_value *tn_mlx_precise(tn_builder *b, tn_value *x);
/* Whether each float is negative or -0. */
tn_value *tn_mlx_sign_bit(tn_builder *b, tn_value *x);
/* Indices as int32 or int64. */
tn_value *tn_mlx_indices(tn_builder *b, tn_value *x);

/* Casts `value` to `like`'s type and makes it the node's first result. */
void tn_mlx_finish(tn_builder *b, tn_value *value, const tn_value *like);
/* The single number that `value` holds everywhere, looking through a broadcast.
 */
bool tn_mlx_uniform(const tn_value *value, double *out);

/* 0 to count - 1, as int64. */
tn_value *tn_mlx_iota(tn_builder *b, tn_dim count);
/* Python's x[start:stop:step] on one axis. The step is not 0. */
tn_value *tn_mlx_slice_axis(tn_builder *b, tn_value *x, int axis, tn_dim start, tn_dim stop,
                            int64_t step);
/* Pads with `fill`, or with zeros if that is NULL. `pads` has the lows and then the highs. */
tn_value *tn_mlx_pad_with(tn_builder *b, tn_value *x, const tn_dim *pads, tn_value *fill);
tn_value *tn_mlx_flat(tn_builder *b, tn_value *x);
/* `direction` is "LEFT" or "RIGHT". */
tn_value *tn_mlx_shift(tn_builder *b, tn_value *x, const char *direction, tn_value *by);
/* Cuts each unsigned integer into `count` pieces, lowest first, along a new last axis. */
tn_value *tn_mlx_split_words(tn_builder *b, tn_value *x, int bits, int64_t count);
/* Reads the last axis of unsigned integers as a little-endian stream with `from` bits in each, and
 * cuts it into pieces of `to` bits. */
tn_value *tn_mlx_regroup_bits(tn_builder *b, tn_value *x, int from, int to);
/* Writes `updates` into `x` at the flat `positions`, which have their shape. */
tn_value *tn_mlx_scatter_flat(tn_builder *b, tn_value *x, tn_value *positions, tn_value *updates,
                              int64_t mode);
/* The matrices of `x` that `indices` pick, counting through all its leading axes. */
tn_value *tn_mlx_pick_matrices(tn_builder *b, tn_value *x, tn_value *indices);
/* Permutations between [N, spatial, C] and [N, C, spatial]. */
tn_value *tn_mlx_channels_first(tn_builder *b, tn_value *x);
tn_value *tn_mlx_channels_last(tn_builder *b, tn_value *x);

/* ---- Arguments ------------------------------------------------------------------------------- */

typedef struct tn_mlx_list {
    int count;
    tn_dim at[TN_MAX_RANK];
} tn_mlx_list;

#define TN_MLX_ANY_COUNT (-1)

/* `size`, with each symbol that --dim or --shape has fixed replaced by its number. */
tn_dim tn_mlx_current(tn_dims *dims, tn_dim size);
/* A list argument, which must have `count` items. After failure its items are 0. */
tn_mlx_list tn_mlx_list_of(tn_builder *b, const tn_node *node, const char *name, int count);
/* The same, for sizes that must not be negative. */
tn_mlx_list tn_mlx_sizes_of(tn_builder *b, const tn_node *node, const char *name, int count);
/* The same, for distinct axes of `x`, which it counts from the front. */
tn_mlx_list tn_mlx_axes_of(tn_builder *b, const tn_node *node, const char *name, const tn_value *x);

/* An enumeration from 0 to `most`. Any other value is refused, and gives 0. */
int64_t tn_mlx_code(tn_builder *b, const tn_node *node, const char *name, int64_t most);
/* The `dtype` argument; the rule gives up if nothing tells it. */
tn_dtype tn_mlx_dtype(tn_builder *b, const tn_node *node);

/* Fails the builder with TN_INVALID_MODEL unless `holds`. Gives whether the builder is sound. */
bool tn_mlx_expect(tn_builder *b, bool holds, const char *format, ...) TN_PRINTF(3, 4);
/* The same for a tensor that must have that shape. `what` reads as "the update". */
bool tn_mlx_expect_shape(tn_builder *b, const tn_value *x, int rank, const tn_dim *dims,
                         const char *what);

static inline tn_dims *tn_mlx_dims(const tn_builder *b)
{
    return &b->module->dims;
}

static inline tn_dim tn_mlx_last_size(tn_builder *b, const tn_value *x)
{
    return x->tensor.dims[tn_axis(b, x, -1)];
}

/* Shorthand over the builder. */
#include "ops/formula.h"

static const char *name_of(const tn_value *x)
{
    return x->name ? x->name : "an intermediate";
}

int tn_rank(tn_builder *b, const tn_value *x)
{
    if (x->tensor.rank >= 0)
        return x->tensor.rank;
    tn_builder_fail(b, TN_UNSUPPORTED, "the rank of '%s' is not known before the model runs",
                    name_of(x));
    return 1;
}

int tn_axis(tn_builder *b, const tn_value *x, int64_t axis)
{
    int rank = tn_rank(b, x);
    if (axis < -rank || axis >= rank)
        tn_builder_fail(b, TN_INVALID_MODEL,
                        "axis %" PRId64 " is out of range for a tensor of rank %d", axis, rank);
    return b->status != TN_OK ? 0 : (int)(axis < 0 ? axis + rank : axis);
}

int64_t tn_fixed_size(tn_builder *b, const tn_value *x, int64_t axis)
{
    tn_dim size = x->tensor.dims[tn_axis(b, x, axis)];
    if (size < 0)
        tn_builder_fail(b, TN_UNSUPPORTED,
                        "axis %" PRId64 " of '%s', %s, is not fixed; fix it with --shape or --dim",
                        axis, name_of(x), tn_tensor_label(&b->module->dims, &x->tensor).text);
    return b->status == TN_OK ? size : 1;
}

tn_value *tn_unary(tn_builder *b, const char *op, tn_value *x)
{
    return tn_emit(b, op, TN_IN(x), TN_NO_ATTRS);
}

tn_value *tn_binary(tn_builder *b, const char *op, tn_value *x, tn_value *y)
{
    return tn_emit(b, op, TN_IN(x, y), TN_NO_ATTRS);
}

tn_value *tn_with_number(tn_builder *b, const char *op, tn_value *x, double number)
{
    return tn_binary(b, op, x, tn_scalar_like(b, x, number));
}

tn_value *tn_add(tn_builder *b, tn_value *x, tn_value *y)
{
    return tn_binary(b, "Add", x, y);
}

tn_value *tn_sub(tn_builder *b, tn_value *x, tn_value *y)
{
    return tn_binary(b, "Sub", x, y);
}

tn_value *tn_mul(tn_builder *b, tn_value *x, tn_value *y)
{
    return tn_binary(b, "Mul", x, y);
}

tn_value *tn_div(tn_builder *b, tn_value *x, tn_value *y)
{
    return tn_binary(b, "Div", x, y);
}

tn_value *tn_matmul(tn_builder *b, tn_value *x, tn_value *y)
{
    return tn_binary(b, "MatMul", x, y);
}

tn_value *tn_where(tn_builder *b, tn_value *condition, tn_value *x, tn_value *y)
{
    return tn_emit(b, "Where", TN_IN(condition, x, y), TN_NO_ATTRS);
}

tn_value *tn_cast(tn_builder *b, tn_value *x, tn_dtype dtype)
{
    if (x->tensor.dtype == dtype)
        return x;
    return tn_emit(b, "Cast", TN_IN(x), TN_ATTRS(tn_int("to", dtype)));
}

tn_value *tn_reduce(tn_builder *b, const char *op, tn_value *x, const int64_t *axes, int count,
                    int keep_dims)
{
    tn_value *list = count > 0 ? tn_int_list(b, axes, count) : NULL;
    return tn_emit(b, op, TN_IN(x, list), TN_ATTRS(tn_int("keepdims", keep_dims)));
}

tn_value *tn_reshape(tn_builder *b, tn_value *x, const int64_t *shape, int count)
{
    return tn_reshape_to(b, x, tn_int_list(b, shape, count));
}

/* Whether a size in `shape` may be 0 where the size that plain Reshape would copy is not. */
static bool needs_allowzero(const tn_dims *dims, const tn_tensor *x, const tn_tensor *shape)
{
    tn_dim sizes[TN_MAX_RANK];
    int count = tn_read_dims(shape, sizes, TN_MAX_RANK);
    for (int i = 0; i < count; i++) {
        bool may_be_zero = tn_dim_least(dims, sizes[i]) <= 0 && tn_dim_most(dims, sizes[i]) >= 0;
        if (may_be_zero && !(i < x->rank && tn_dim_same(sizes[i], x->dims[i])))
            return true;
    }
    return count < 0;
}

tn_value *tn_reshape_to(tn_builder *b, tn_value *x, tn_value *shape)
{
    if (needs_allowzero(&b->module->dims, &x->tensor, &shape->tensor))
        return tn_emit(b, "Reshape", TN_IN(x, shape), TN_ATTRS(tn_int("allowzero", 1)));
    return tn_binary(b, "Reshape", x, shape);
}

tn_value *tn_transpose(tn_builder *b, tn_value *x, const int64_t *perm, int count)
{
    if (count == 0)
        return x;
    return tn_emit(b, "Transpose", TN_IN(x), TN_ATTRS(tn_ints("perm", perm, (size_t)count)));
}

tn_value *tn_unsqueeze(tn_builder *b, tn_value *x, const int64_t *axes, int count)
{
    return count > 0 ? tn_binary(b, "Unsqueeze", x, tn_int_list(b, axes, count)) : x;
}

tn_value *tn_squeeze(tn_builder *b, tn_value *x, const int64_t *axes, int count)
{
    return count > 0 ? tn_binary(b, "Squeeze", x, tn_int_list(b, axes, count)) : x;
}

tn_value *tn_concat(tn_builder *b, tn_inputs parts, int64_t axis)
{
    if (parts.count == 1 && parts.items[0])
        return parts.items[0];
    return tn_emit(b, "Concat", parts, TN_ATTRS(tn_int("axis", axis)));
}

tn_value *tn_slice(tn_builder *b, tn_value *x, int64_t axis, int64_t start, int64_t end)
{
    tn_value *starts = tn_int_list(b, &start, 1);
    tn_value *ends = tn_int_list(b, &end, 1);
    tn_value *axes = tn_int_list(b, &axis, 1);
    return tn_emit(b, "Slice", TN_IN(x, starts, ends, axes), TN_NO_ATTRS);
}

tn_value *tn_gather(tn_builder *b, tn_value *x, tn_value *indices, int64_t axis)
{
    return tn_emit(b, "Gather", TN_IN(x, indices), TN_ATTRS(tn_int("axis", axis)));
}

tn_value *tn_shape_of(tn_builder *b, tn_value *x)
{
    if (tn_shape_is_known(&x->tensor))
        return tn_int_list(b, x->tensor.dims, x->tensor.rank);
    return tn_unary(b, "Shape", x);
}

static int clamp_axis(int64_t axis, int rank)
{
    axis = axis < 0 ? axis + rank : axis;
    return (int)TN_MAX(TN_MIN(axis, rank), 0);
}

tn_value *tn_size_list(tn_builder *b, tn_value *x, int64_t first_axis, int64_t end_axis)
{
    const tn_tensor *tensor = &x->tensor;
    if (tensor->rank >= 0) {
        int first = clamp_axis(first_axis, tensor->rank), end = clamp_axis(end_axis, tensor->rank);
        int known = first;
        while (known < end && tensor->dims[known] >= 0)
            known++;
        if (known >= end)
            return tn_int_list(b, tensor->dims + first, known - first);
    }
    return tn_slice(b, tn_shape_of(b, x), 0, first_axis, end_axis);
}

tn_value *tn_size_of(tn_builder *b, tn_value *x, int64_t axis)
{
    tn_dim size = x->tensor.rank >= 0 ? x->tensor.dims[tn_axis(b, x, axis)] : TN_DIM_UNKNOWN;
    if (size >= 0)
        return tn_int_scalar(b, TN_INT64, size);
    tn_value *shape = tn_shape_of(b, x);
    return tn_gather(b, shape, tn_int_scalar(b, TN_INT64, axis), 0);
}

tn_value *tn_iota(tn_builder *b, tn_value *count)
{
    tn_value *zero = tn_int_scalar(b, TN_INT64, 0);
    tn_value *one = tn_int_scalar(b, TN_INT64, 1);
    return tn_emit(b, "Range", TN_IN(zero, count, one), TN_NO_ATTRS);
}

/* Checked access to a node's arguments, for the rules. */
#include "mlx/emit.h"

/* Expressions are short, which bounds the recursion. */
tn_dim tn_mlx_current(tn_dims *dims, tn_dim size)
{
    const tn_dim_info *found = tn_dim_lookup(dims, size);
    if (!found)
        return size;
    tn_dim_info info = *found;
    if (info.op == TN_DIM_SYMBOL)
        return info.least == info.most ? info.least : size;
    tn_dim left = tn_mlx_current(dims, info.a);
    return tn_dim_apply(dims, info.op, left, tn_mlx_current(dims, info.b));
}

bool tn_mlx_expect(tn_builder *b, bool holds, const char *format, ...)
{
    if (!holds && b->status == TN_OK) {
        va_list args;
        va_start(args, format);
        b->status = TN_INVALID_MODEL;
        tn_error_vset(b->err, b->status, format, args);
        va_end(args);
    }
    return b->status == TN_OK;
}

bool tn_mlx_expect_shape(tn_builder *b, const tn_value *x, int rank, const tn_dim *dims,
                         const char *what)
{
    bool fits = tn_rank(b, x) == rank;
    for (int i = 0; fits && i < rank; i++)
        fits = !tn_dim_differs(x->tensor.dims[i], dims[i]);
    return fits ? b->status == TN_OK
                : tn_mlx_expect(b, false, "%s is %s, but must have the shape %s", what,
                                tn_tensor_label(tn_mlx_dims(b), &x->tensor).text,
                                tn_shape_label(tn_mlx_dims(b), rank, dims).text);
}

tn_mlx_list tn_mlx_list_of(tn_builder *b, const tn_node *node, const char *name, int count)
{
    size_t given;
    const int64_t *items = tn_attr_ints(node, name, &given);
    tn_mlx_list list = {0};
    if (b->status == TN_OK)
        b->status = tn_limit_check(given, TN_MAX_RANK, "axes in one tensor", "max-rank", b->err);
    if (!tn_mlx_expect(b, count == TN_MLX_ANY_COUNT || given == (size_t)count,
                       "the argument '%s' has %zu items, but needs %d", name, given, count))
        return list;
    for (; list.count < (int)given; list.count++)
        list.at[list.count] = tn_mlx_current(tn_mlx_dims(b), items[list.count]);
    return list;
}

tn_mlx_list tn_mlx_sizes_of(tn_builder *b, const tn_node *node, const char *name, int count)
{
    tn_mlx_list list = tn_mlx_list_of(b, node, name, count);
    for (int i = 0; i < list.count; i++)
        if (!tn_mlx_expect(b, list.at[i] >= 0 || !tn_dim_is_number(list.at[i]),
                           "the argument '%s' holds the negative size %" PRId64, name, list.at[i]))
            return (tn_mlx_list){0};
    return list;
}

tn_mlx_list tn_mlx_axes_of(tn_builder *b, const tn_node *node, const char *name, const tn_value *x)
{
    tn_mlx_list list = tn_mlx_list_of(b, node, name, TN_MLX_ANY_COUNT);
    bool is_taken[TN_MAX_RANK] = {0};
    for (int i = 0; i < list.count; i++) {
        int axis = tn_axis(b, x, list.at[i]);
        if (!tn_mlx_expect(b, !is_taken[axis], "the argument '%s' has axis %d twice", name, axis))
            return (tn_mlx_list){0};
        is_taken[axis] = true;
        list.at[i] = axis;
    }
    return list;
}

int64_t tn_mlx_code(tn_builder *b, const tn_node *node, const char *name, int64_t most)
{
    int64_t code = tn_attr_int(node, name);
    if (code >= 0 && code <= most)
        return code;
    tn_builder_fail(b, TN_UNSUPPORTED, "its %s is %" PRId64 ", but only 0 to %" PRId64 " are known",
                    name, code, most);
    return 0;
}

tn_dtype tn_mlx_dtype(tn_builder *b, const tn_node *node)
{
    tn_dtype dtype = (tn_dtype)tn_attr_int(node, "dtype");
    if (dtype == TN_UNDEFINED)
        tn_builder_fail(b, TN_UNSUPPORTED,
                        "nothing tells its dtype, which MLX left out before 0.31; export again "
                        "with a newer MLX");
    return dtype == TN_BFLOAT16 || dtype == TN_UNDEFINED ? TN_FLOAT32 : dtype;
}

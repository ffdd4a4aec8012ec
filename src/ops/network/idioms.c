/* Steps that recur in the rules of network operators. */
#include "ops/network/idioms.h"

#include <float.h>
#include <string.h>

tn_value *tn_at_least_float32(tn_builder *b, tn_value *x)
{
    return x && tn_dtype_in(x->tensor.dtype, TN_TYPES_HALF) ? tn_cast(b, x, TN_FLOAT32) : x;
}

void tn_set_result(tn_builder *b, const tn_node *node, int index, tn_value *value)
{
    if (index >= node->output_count)
        return;
    tn_dtype dtype = node->outputs[index]->tensor.dtype;
    tn_set_output(b, index, dtype == TN_UNDEFINED ? value : tn_cast(b, value, dtype));
}

bool tn_output_is_used(const tn_node *node, int index)
{
    return index < node->output_count && node->outputs[index]->uses;
}

tn_value *tn_add_optional(tn_builder *b, tn_value *x, tn_value *y)
{
    return y ? tn_add(b, x, y) : x;
}

tn_value *tn_scaled_by(tn_builder *b, tn_value *x, double factor)
{
    return factor == 1 ? x : tn_with_number(b, "Mul", x, factor);
}

tn_value *tn_zeros_shaped(tn_builder *b, tn_dtype dtype, tn_value *shape)
{
    return tn_binary(b, "Expand", tn_scalar(b, dtype, 0), shape);
}

int tn_axes_from(tn_builder *b, const tn_value *x, int64_t first_axis, int64_t *axes)
{
    bool from_end = first_axis < 0 && first_axis >= -TN_MAX_RANK;
    int first = from_end ? (int)first_axis : tn_axis(b, x, first_axis);
    int count = from_end ? -first : tn_rank(b, x) - first;
    for (int i = 0; i < count; i++)
        axes[i] = first + i;
    return count;
}

tn_value *tn_along_axis(tn_builder *b, tn_value *vector, const tn_value *x, int64_t axis)
{
    int64_t axes[TN_MAX_RANK];
    int trailing = tn_axes_from(b, x, axis, axes) - 1;
    for (int i = 0; i < trailing; i++)
        axes[i] = i + 1;
    return trailing > 0 ? tn_unsqueeze(b, vector, axes, trailing) : vector;
}

tn_value *tn_swap_last_axes(tn_builder *b, tn_value *x)
{
    int64_t perm[TN_MAX_RANK];
    int rank = tn_rank(b, x);
    for (int i = 0; i < rank; i++)
        perm[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return rank < 2 ? x : tn_transpose(b, x, perm, rank);
}

tn_value *tn_reshape_tail(tn_builder *b, tn_value *x, int64_t first_axis, tn_value *tail)
{
    tn_value *head = tn_size_list(b, x, 0, first_axis);
    return tn_reshape_to(b, x, tn_concat(b, TN_IN(head, tail), 0));
}

tn_value *tn_split_last_axis(tn_builder *b, tn_value *x, int64_t parts)
{
    tn_value *count = tn_int_list(b, &parts, 1);
    tn_value *size = tn_div(b, tn_size_list(b, x, -1, TN_MAX_RANK), count);
    return tn_reshape_tail(b, x, -1, tn_concat(b, TN_IN(count, size), 0));
}

tn_value *tn_join_last_axes(tn_builder *b, tn_value *x)
{
    tn_value *parts = tn_size_list(b, x, -2, -1);
    return tn_reshape_tail(b, x, -2, tn_mul(b, parts, tn_size_list(b, x, -1, TN_MAX_RANK)));
}

tn_value *tn_split_heads(tn_builder *b, tn_value *x, int64_t heads)
{
    return tn_transpose(b, tn_split_last_axis(b, x, heads), TN_INTS(0, 2, 1, 3));
}

tn_value *tn_join_heads(tn_builder *b, tn_value *x)
{
    return tn_join_last_axes(b, tn_transpose(b, x, TN_INTS(0, 2, 1, 3)));
}

tn_value *tn_slice_between(tn_builder *b, tn_value *x, int64_t axis, tn_value *start, tn_value *end)
{
    return tn_emit(b, "Slice", TN_IN(x, start, end, tn_int_list(b, &axis, 1)), TN_NO_ATTRS);
}

tn_value *tn_peak_magnitude(tn_builder *b, tn_value *x, const int64_t *axes, int count)
{
    tn_value *peak = tn_reduce(b, "ReduceMax", tn_unary(b, "Abs", x), axes, count, TN_KEEP_DIMS);
    return tn_with_number(b, "Max", peak, x->tensor.dtype == TN_FLOAT64 ? DBL_MIN : FLT_MIN);
}

tn_attrs tn_attrs_except(tn_builder *b, const tn_node *node, const char *name, tn_attr replacement)
{
    tn_attr *attrs = tn_builder_allocate(b, (size_t)node->attr_count + 1, sizeof *attrs);
    if (!attrs)
        return TN_NO_ATTRS;
    for (int i = 0; i < node->attr_count; i++)
        if (strcmp(node->attrs[i].name, name) != 0)
            attrs[i] = node->attrs[i];
    attrs[node->attr_count] = replacement;
    return (tn_attrs){attrs, node->attr_count + 1};
}

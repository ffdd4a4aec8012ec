/* Checks and rule fragments that several families share. */
#include "ops/tensor/common.h"

#include <string.h>

#include "ops/tensor/view.h"

tn_status tn_check_axes(tn_call *c, int64_t *axes, int count, int rank, tn_axis_set *set)
{
    *set = 0;
    for (int i = 0; i < count; i++) {
        int axis;
        TN_TRY(tn_check_axis(c, axes[i], rank, &axis));
        if (tn_has_axis(*set, axis))
            return tn_bad_node(c, "axis %d is listed twice", axis);
        *set |= (tn_axis_set)1 << axis;
        axes[i] = axis;
    }
    return TN_OK;
}

int tn_checked_axis(const tn_call *c, int rank)
{
    int64_t axis = tn_attr_int(c->node, "axis");
    return (int)(axis < 0 ? axis + rank : axis);
}

tn_status tn_read_list(tn_call *c, int input, const char *name, tn_dim *items, int capacity,
                       int *count)
{
    const tn_tensor *list = tn_in(c, input);
    *count = -1;
    if (!list || !tn_shape_is_known(list))
        return TN_OK;
    if (list->rank > 1)
        return tn_bad_node(c, "'%s' has the shape %s, but must be a list", name,
                           tn_shape_label(c->dims, list->rank, list->dims).text);
    if (tn_count(list) > (size_t)capacity)
        return tn_bad_node(c, "'%s' has %zu items, but a tensor has at most %d axes", name,
                           tn_count(list), TN_MAX_RANK);
    *count = tn_read_dims(list, items, capacity);
    return TN_OK;
}

bool tn_all_numbers(const tn_dim *items, int count)
{
    for (int i = 0; i < count; i++)
        if (!tn_dim_is_number(items[i]))
            return false;
    return count >= 0;
}

tn_status tn_check_single(tn_call *c, int input, const char *name)
{
    const tn_tensor *tensor = tn_in(c, input);
    if (tensor && tn_shape_is_known(tensor) && tn_count(tensor) != 1)
        return tn_bad_node(c, "'%s' has the shape %s, but must be a single value", name,
                           tn_shape_label(c->dims, tensor->rank, tensor->dims).text);
    return TN_OK;
}

tn_status tn_read_dtype(tn_call *c, const char *name, tn_dtype *dtype)
{
    int64_t number = tn_attr_int(c->node, name);
    if (!tn_dtype_is_valid(number))
        return tn_bad_node(c, "'%s' is %" PRId64 ", which is no element type", name, number);
    *dtype = (tn_dtype)number;
    return TN_OK;
}

double tn_cost_of_reading(const tn_call *c)
{
    return (double)tn_count(c->in[0]);
}

tn_status tn_run_copy(tn_call *c)
{
    if (c->out[0]->data != c->in[0]->data)
        tn_copy_rows(c->pool, c->out[0]->data, 0, c->in[0]->data, 0, 1, tn_byte_size(c->out[0]));
    return TN_OK;
}

const void *tn_zero_element(tn_dtype dtype)
{
    static const tn_string empty = {"", 0};
    static const double zeros[2] = {0};
    return dtype == TN_STRING ? (const void *)&empty : zeros;
}

int tn_compare_strings(tn_string x, tn_string y)
{
    size_t shared = TN_MIN(x.length, y.length);
    int order = shared ? memcmp(x.bytes, y.bytes, shared) : 0;
    return order ? order : (x.length > y.length) - (x.length < y.length);
}

#ifndef TN_RUNTIME_ONLY

tn_value *tn_attr_as_input(tn_builder *b, const tn_node *node, const char *name)
{
    const tn_attr *attr = tn_attr_given(node, name);
    if (!attr)
        return NULL;
    int64_t count = (int64_t)attr->count;
    return tn_constant(b, TN_INT64, 1, &count, attr->ints);
}

int tn_fixed_list(tn_builder *b, tn_value *list, const char *name, int64_t *items, int capacity)
{
    int count = tn_read_ints(&list->tensor, items, capacity);
    if (count < 0)
        tn_builder_fail(b, TN_UNSUPPORTED, "'%s' is known only at run time", name);
    return TN_MAX(count, 0);
}

tn_dtype tn_dtype_or_input(tn_builder *b, const tn_node *node)
{
    const tn_attr *named = tn_attr_find(node, "dtype");
    if (named && tn_dtype_is_valid(named->i))
        return (tn_dtype)named->i;
    if (named)
        tn_builder_fail(b, TN_INVALID_MODEL, "'dtype' is %" PRId64 ", which is no element type",
                        named->i);
    return tn_input(node, 0)->tensor.dtype;
}

tn_value *tn_append_axes(tn_builder *b, tn_value *x, int64_t count)
{
    if (count > TN_MAX_RANK)
        tn_builder_fail(b, TN_INVALID_MODEL, "a tensor has at most %d axes", TN_MAX_RANK);
    if (count <= 0 || count > TN_MAX_RANK)
        return x;
    int64_t axes[TN_MAX_RANK];
    for (int i = 0; i < count; i++)
        axes[i] = i - count;
    return tn_unsqueeze(b, x, axes, (int)count);
}

tn_value *tn_as_scalar(tn_builder *b, tn_value *x)
{
    return x->tensor.rank == 0 ? x : tn_reshape(b, x, NULL, 0);
}

tn_value *tn_zero_like(tn_builder *b, const tn_value *like)
{
    return tn_constant(b, like->tensor.dtype, 0, NULL, tn_zero_element(like->tensor.dtype));
}

tn_value *tn_clamp(tn_builder *b, tn_value *x, double low, double high)
{
    tn_value *least = tn_scalar_like(b, x, low);
    tn_value *most = tn_scalar_like(b, x, high);
    return tn_emit(b, "Clip", TN_IN(x, least, most), TN_NO_ATTRS);
}

/* The second term puts back what rounding 1 + x lost. */
tn_value *tn_log1p(tn_builder *b, tn_value *x)
{
    tn_value *sum = tn_with_number(b, "Add", x, 1);
    tn_value *lost = tn_sub(b, x, tn_with_number(b, "Sub", sum, 1));
    tn_value *correction = tn_div(b, lost, sum);
    return tn_add(b, tn_unary(b, "Log", sum), correction);
}

void tn_align_second_input(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0), *y = tn_input(node, 1);
    if (tn_attr_int(node, "broadcast") && tn_attr_given(node, "axis")) {
        int axis = tn_axis(b, x, tn_attr_int(node, "axis"));
        int rank = tn_rank(b, x);
        y = tn_append_axes(b, y, rank - axis - tn_rank(b, y));
    }
    tn_set_output(b, 0, tn_binary(b, node->type, x, y));
}

#endif

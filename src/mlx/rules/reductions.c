/* Reductions, scans and sorts. */
#include <math.h>

#include "mlx/emit.h"

/* ---- Scans ----------------------------------------------------------------------------------- */

/* How often a distance must double to span an axis. MLX's sizes have 31 bits. */
static int doublings(tn_builder *b, tn_dim size)
{
    int count = 0;
    while (count < 31 && INT64_C(1) << count < tn_dim_most(tn_mlx_dims(b), size))
        count++;
    return count;
}

static tn_value *identity_of(tn_builder *b, tn_dtype dtype, int64_t code)
{
    if (code == TN_MLX_MULTIPLY)
        return tn_scalar(b, dtype, 1);
    if (tn_dtype_is_float(dtype))
        return tn_scalar(b, dtype, code == TN_MLX_MAX ? -INFINITY : INFINITY);
    if (code == TN_MLX_MAX)
        return tn_scalar(b, dtype, tn_dtype_lowest(dtype));
    int bits = 8 * (int)tn_dtype_size(dtype) - tn_dtype_in(dtype, TN_TYPES_SIGNED);
    return tn_int_scalar(b, dtype, dtype == TN_BOOL ? 1 : (int64_t)(UINT64_MAX >> (64 - bits)));
}

/* Moves the elements along the axis, and fills the places that they leave. */
static tn_value *delay(tn_builder *b, tn_value *x, int axis, int64_t by, bool backward,
                       tn_value *fill)
{
    int rank = tn_rank(b, x);
    tn_dim size = x->tensor.dims[axis], pads[2 * TN_MAX_RANK] = {0};
    tn_value *kept = backward ? tn_slice(b, x, axis, by, INT64_MAX) : tn_slice(b, x, axis, 0, -by);
    pads[backward ? axis + rank : axis] = tn_dim_min(tn_mlx_dims(b), by, size);
    return tn_reshape_sizes(b, tn_mlx_pad_with(b, kept, pads, fill), x->tensor.dims, rank);
}

static tn_value *scan(tn_builder *b, tn_value *x, int64_t code, int axis, bool reverse,
                      bool inclusive)
{
    if (code == TN_MLX_ADD) {
        x = x->tensor.dtype == TN_BOOL ? tn_cast(b, x, TN_INT32) : x;
        return tn_mlx_emit(b, "CumSum", TN_IN(x, tn_int_scalar(b, TN_INT64, axis)),
                           TN_ATTRS(tn_int("exclusive", !inclusive), tn_int("reverse", reverse)));
    }
    tn_value *identity = identity_of(b, x->tensor.dtype, code);
    int steps = doublings(b, x->tensor.dims[axis]);
    if (!inclusive)
        x = delay(b, x, axis, 1, reverse, identity);
    for (int i = 0; i < steps && b->status == TN_OK; i++)
        x = tn_mlx_combine(b, code, x, delay(b, x, axis, INT64_C(1) << i, reverse, identity));
    return x;
}

void tn_mlx_scan(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    int64_t code = tn_mlx_code(b, node, "code", TN_MLX_MULTIPLY);
    int axis = tn_axis(b, x, tn_attr_int(node, "axis"));
    tn_set_output(
        b, 0, scan(b, x, code, axis, tn_attr_int(node, "reverse"), tn_attr_int(node, "inclusive")));
}

/* ---- Reductions ------------------------------------------------------------------------------ */

static tn_value *reduce_over(tn_builder *b, const char *op, tn_value *x, const tn_mlx_list *axes)
{
    if (axes->count == 0)
        return x;
    return tn_mlx_emit(b, op, TN_IN(x, tn_int_list(b, axes->at, axes->count)), TN_NO_ATTRS);
}

static tn_value *pick(tn_builder *b, tn_value *x, tn_value *indices, int64_t axis)
{
    return tn_emit(b, "GatherElements", TN_IN(x, indices), TN_ATTRS(tn_int("axis", axis)));
}

static tn_value *find_extreme(tn_builder *b, tn_value *x, int64_t axis, bool is_max)
{
    return tn_emit(b, is_max ? "ArgMax" : "ArgMin", TN_IN(tn_mlx_to_ordered(b, x)),
                   TN_ATTRS(tn_int("axis", axis)));
}

static tn_value *reduce_extreme(tn_builder *b, tn_value *x, const tn_mlx_list *axes, bool is_max)
{
    const char *op = is_max ? "ReduceMax" : "ReduceMin";
    tn_dtype dtype = x->tensor.dtype;
    /* ONNX Runtime's reductions misorder int64 values beyond 2^31. */
    if (dtype == TN_INT64 || dtype == TN_UINT64) {
        for (int i = 0; i < axes->count; i++)
            x = pick(b, x, find_extreme(b, x, axes->at[i], is_max), axes->at[i]);
        return x;
    }
    tn_value *extreme = reduce_over(b, op, tn_mlx_to_ordered(b, x), axes);
    if (!tn_dtype_is_float(dtype))
        return tn_mlx_from_ordered(b, extreme, dtype);
    /* They also drop NaN. The sum of magnitudes keeps it, and is otherwise never the smaller. */
    return tn_binary(b, "Min", extreme, reduce_over(b, "ReduceL1", x, axes));
}

/* Both look for an exception, because ONNX Runtime's minimum of nothing is 0. */
static tn_value *reduce_truth(tn_builder *b, tn_value *x, const tn_mlx_list *axes, bool is_all)
{
    tn_value *flags = tn_cast(b, x, TN_BOOL);
    flags = tn_cast(b, is_all ? tn_unary(b, "Not", flags) : flags, TN_INT32);
    tn_value *found = reduce_over(b, "ReduceMax", flags, axes);
    return tn_with_number(b, is_all ? "LessOrEqual" : "Greater", found, 0);
}

static tn_value *widen_for_sum(tn_builder *b, tn_value *x)
{
    tn_dtype dtype = x->tensor.dtype;
    if (tn_dtype_is_float(dtype) || tn_dtype_size(dtype) >= 4)
        return x;
    return tn_cast(b, x, tn_dtype_in(dtype, TN_TYPES_UNSIGNED) ? TN_UINT32 : TN_INT32);
}

/* MLX's sums and products wrap around. ONNX Runtime's are taken in doubles, and saturate. */
static tn_value *integer_total(tn_builder *b, tn_value *x, const tn_mlx_list *axes, int64_t code)
{
    tn_dtype dtype = x->tensor.dtype;
    if (code == TN_MLX_ADD && tn_dtype_size(dtype) == 4)
        return tn_cast(b, reduce_over(b, "ReduceSum", tn_cast(b, x, TN_INT64), axes), dtype);
    for (int i = 0; i < axes->count; i++) {
        int axis = tn_axis(b, x, axes->at[i]);
        tn_dim pads[2 * TN_MAX_RANK] = {0};
        pads[axis] = 1; /* so that an empty axis has a total too */
        x = tn_mlx_pad_with(b, x, pads, tn_scalar(b, dtype, code == TN_MLX_MULTIPLY));
        x = tn_slice(b, scan(b, x, code, axis, false, true), axis, -1, INT64_MAX);
    }
    return x;
}

void tn_mlx_reduce(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    int64_t code = tn_mlx_code(b, node, "code", TN_MLX_GREATEST);
    tn_mlx_list axes = x->tensor.rank < 0 ? tn_mlx_list_of(b, node, "axes", TN_MLX_ANY_COUNT)
                                          : tn_mlx_axes_of(b, node, "axes", x);
    if (code <= TN_MLX_ANY) {
        x = reduce_truth(b, x, &axes, code == TN_MLX_ALL);
    } else if (code <= TN_MLX_PRODUCT && tn_dtype_in(x->tensor.dtype, TN_TYPES_INTEGER)) {
        x = integer_total(b, widen_for_sum(b, x), &axes,
                          code == TN_MLX_SUM ? TN_MLX_ADD : TN_MLX_MULTIPLY);
    } else if (code <= TN_MLX_PRODUCT) {
        x = reduce_over(b, code == TN_MLX_SUM ? "ReduceSum" : "ReduceProd", widen_for_sum(b, x),
                        &axes);
    } else {
        x = reduce_extreme(b, x, &axes, code == TN_MLX_GREATEST);
    }
    tn_set_output(b, 0, x);
}

/* The first NaN wins, where ONNX does not say what does. */
void tn_mlx_arg_reduce(tn_builder *b, const tn_node *node)
{
    bool is_max = tn_mlx_code(b, node, "code", 1) == 1;
    int64_t axis = tn_attr_int(node, "axis");
    tn_value *x = node->inputs[0];
    if (tn_dtype_is_float(x->tensor.dtype)) {
        tn_value *flags = tn_cast(b, tn_unary(b, "IsNaN", x), x->tensor.dtype);
        tn_value *found = tn_reduce(b, "ReduceMax", flags, &axis, 1, TN_KEEP_DIMS);
        flags = is_max ? flags : tn_unary(b, "Neg", flags);
        x = tn_where(b, tn_with_number(b, "Greater", found, 0), flags, x);
    }
    tn_set_output(b, 0, tn_cast(b, find_extreme(b, x, axis, is_max), TN_UINT32));
}

void tn_mlx_softmax(tn_builder *b, const tn_node *node)
{
    tn_emit_instead(b, node, "Softmax", tn_inputs_of(node), TN_ATTRS(tn_int("axis", -1)));
}

void tn_mlx_logsumexp(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0,
                  tn_reduce(b, "ReduceLogSumExp", node->inputs[0], TN_INTS(-1), TN_KEEP_DIMS));
}

/* ---- Sorts ----------------------------------------------------------------------------------- */

/* TopK keeps equal elements in their order. */
static tn_value *order_of(tn_builder *b, tn_value *keys, int axis)
{
    tn_value *count = tn_size_list(b, keys, axis, axis + 1), *results[2];
    tn_emit_many(b, "TopK", TN_IN(keys, count),
                 TN_ATTRS(tn_int("axis", axis), tn_int("largest", 0)), results, 2);
    return results[1];
}

/* TopK has no place for NaN, so it sorts as infinity, and a second pass moves it behind that. */
static tn_value *sorting_indices(tn_builder *b, tn_value *x, int axis)
{
    if (x->tensor.dims[axis] == 0)
        return tn_cast(b, x, TN_INT64);
    if (!tn_dtype_is_float(x->tensor.dtype))
        return order_of(b, tn_mlx_to_ordered(b, x), axis);
    tn_value *is_nan = tn_unary(b, "IsNaN", x);
    tn_value *order = order_of(b, tn_where(b, is_nan, tn_scalar_like(b, x, INFINITY), x), axis);
    tn_value *flags = pick(b, tn_cast(b, is_nan, TN_INT32), order, axis);
    return pick(b, order, order_of(b, flags, axis), axis);
}

void tn_mlx_sort(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    int axis = tn_axis(b, x, tn_attr_int(node, "axis"));
    tn_set_output(b, 0, pick(b, x, sorting_indices(b, x, axis), axis));
}

void tn_mlx_arg_sort(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    int axis = tn_axis(b, x, tn_attr_int(node, "axis"));
    tn_set_output(b, 0, tn_cast(b, sorting_indices(b, x, axis), TN_UINT32));
}

/* The order of Sort, in which NaN is last. */
static tn_value *sorts_before(tn_builder *b, tn_value *x, tn_value *y)
{
    tn_value *less = tn_mlx_binary(b, "Less", x, y);
    if (!tn_dtype_is_float(x->tensor.dtype))
        return less;
    tn_value *is_number = tn_binary(b, "Equal", x, x);
    return tn_binary(b, "Or", less, tn_binary(b, "And", is_number, tn_unary(b, "IsNaN", y)));
}

/* Settles the count of earlier elements bit by bit, from the highest. */
void tn_mlx_search_sorted(tn_builder *b, const tn_node *node)
{
    tn_value *sorted = node->inputs[0], *values = node->inputs[1];
    tn_mlx_expect(b, tn_rank(b, sorted) == 1, "the sorted input must have one axis");
    tn_dim size = sorted->tensor.dims[0];
    tn_value *shape = tn_shape_of(b, values);
    tn_value *count = tn_binary(b, "Expand", tn_int_scalar(b, TN_INT64, 0), shape);
    tn_value *length = tn_size_value(b, size);
    for (int i = doublings(b, tn_dim_add(tn_mlx_dims(b), size, 1)) - 1; i >= 0; i--) {
        tn_value *tried =
            tn_mlx_binary(b, "Min", tn_with_number(b, "Add", count, ldexp(1, i)), length);
        tn_value *last = tn_gather(b, sorted, tn_with_number(b, "Sub", tried, 1), 0);
        if (tn_attr_int(node, "right"))
            count = tn_where(b, sorts_before(b, values, last), count, tried);
        else
            count = tn_where(b, sorts_before(b, last, values), tried, count);
    }
    tn_set_output(b, 0, tn_cast(b, count, TN_UINT32));
}

/* Operators in the types that ONNX Runtime has kernels for, and other shorthand for the rules. */
#include "mlx/emit.h"

#include <string.h>

#include "ops/constant.h"

/* ONNX Runtime itself computes float16 in float32 where it must. */
#define SINGLE (TN_TYPE(TN_FLOAT16) | TN_TYPE(TN_FLOAT32))
#define FLOATS (SINGLE | TN_TYPE(TN_FLOAT64))
#define USUAL (FLOATS | TN_TYPES_INDEX)
#define NUMBERS (FLOATS | TN_TYPES_INTEGER)
#define NOT_16_BITS (NUMBERS & ~(TN_TYPE(TN_INT16) | TN_TYPE(TN_UINT16)))
#define ALL_INPUTS (~0U)

/* Operators that are not listed take all the types that the rules give them. */
static const struct kernel {
    const char *ops;
    tn_types types;
    unsigned data_inputs; /* a bit for each input that has the type */
} kernels[] = {
    {" Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Sinh Tan Conv ConvTranspose ", SINGLE,
     ALL_INPUTS},
    {" Abs Add Sub Mul Div Greater GreaterOrEqual Less LessOrEqual Mod ", NUMBERS, ALL_INPUTS},
    {" Neg ", FLOATS | TN_TYPES_SIGNED, ALL_INPUTS},
    {" Max Min ", NOT_16_BITS, ALL_INPUTS},
    {" Pad ", NOT_16_BITS | TN_TYPE(TN_BOOL), 1 | 4},
    {" Where ", USUAL | TN_TYPE(TN_UINT8), 2 | 4},
    {" CumSum ReduceSum ReduceProd ", USUAL, 1},
};

static const struct kernel *find_kernel(const char *op)
{
    size_t length = strlen(op);
    for (size_t i = 0; i < TN_COUNT(kernels); i++)
        for (const char *at = kernels[i].ops; (at = strstr(at, op)); at++)
            if (at[-1] == ' ' && at[length] == ' ')
                return &kernels[i];
    return NULL;
}

static tn_dtype stand_in(tn_dtype dtype)
{
    if (tn_dtype_is_float(dtype))
        return TN_FLOAT32;
    return tn_dtype_size(dtype) == 8 ? TN_INT64 : TN_INT32;
}

tn_value *tn_mlx_emit(tn_builder *b, const char *op, tn_inputs inputs, tn_attrs attrs)
{
    const struct kernel *kernel = find_kernel(op);
    tn_dtype dtype = inputs.items[kernel ? __builtin_ctz(kernel->data_inputs) : 0]->tensor.dtype;
    tn_value *cast[4];
    if (!kernel || tn_dtype_in(dtype, kernel->types) || inputs.count > (int)TN_COUNT(cast))
        return tn_emit(b, op, inputs, attrs);
    for (int i = 0; i < inputs.count; i++) {
        bool is_data = inputs.items[i] && kernel->data_inputs >> i & 1;
        cast[i] = is_data ? tn_cast(b, inputs.items[i], stand_in(dtype)) : inputs.items[i];
    }
    tn_value *result = tn_emit(b, op, (tn_inputs){cast, inputs.count}, attrs);
    return result->tensor.dtype == TN_BOOL ? result : tn_cast(b, result, dtype);
}

tn_value *tn_mlx_unary(tn_builder *b, const char *op, tn_value *x)
{
    return tn_mlx_emit(b, op, TN_IN(x), TN_NO_ATTRS);
}

tn_value *tn_mlx_where(tn_builder *b, tn_value *condition, tn_value *x, tn_value *y)
{
    return tn_mlx_emit(b, "Where", TN_IN(condition, x, y), TN_NO_ATTRS);
}

tn_value *tn_mlx_binary(tn_builder *b, const char *op, tn_value *x, tn_value *y)
{
    bool is_max = !strcmp(op, "Max"), is_min = !strcmp(op, "Min");
    if (x->tensor.dtype == TN_BOOL && (is_max || !strcmp(op, "Add")))
        return tn_binary(b, "Or", x, y);
    if (x->tensor.dtype == TN_BOOL && (is_min || !strcmp(op, "Mul")))
        return tn_binary(b, "And", x, y);
    /* ONNX Runtime's Max and Min misorder int64 values beyond 2^31. */
    if (x->tensor.dtype == TN_INT64 && (is_max || is_min))
        return tn_where(b, tn_binary(b, is_max ? "Greater" : "Less", x, y), x, y);
    return tn_mlx_emit(b, op, TN_IN(x, y), TN_NO_ATTRS);
}

tn_value *tn_mlx_combine(tn_builder *b, int64_t code, tn_value *x, tn_value *y)
{
    static const char *const ops[] = {"Max", "Min", "Add", "Mul"};
    return code == TN_MLX_REPLACE ? y : tn_mlx_binary(b, ops[code], x, y);
}

static tn_value *flip_sign_bit(tn_builder *b, tn_value *x)
{
    tn_dtype dtype = x->tensor.dtype;
    return tn_binary(b, "BitwiseXor", x,
                     tn_int_scalar(b, dtype, dtype == TN_INT64 ? INT64_MIN : INT32_MIN));
}

tn_value *tn_mlx_to_ordered(tn_builder *b, tn_value *x)
{
    tn_dtype dtype = x->tensor.dtype;
    if (tn_dtype_is_float(dtype))
        return x;
    tn_value *cast = tn_cast(b, x, stand_in(dtype));
    return dtype == TN_UINT32 || dtype == TN_UINT64 ? flip_sign_bit(b, cast) : cast;
}

tn_value *tn_mlx_from_ordered(tn_builder *b, tn_value *x, tn_dtype dtype)
{
    return tn_cast(b, dtype == TN_UINT32 || dtype == TN_UINT64 ? flip_sign_bit(b, x) : x, dtype);
}

tn_value *tn_mlx_precise(tn_builder *b, tn_value *x)
{
    return x->tensor.dtype == TN_FLOAT16 ? tn_cast(b, x, TN_FLOAT32) : x;
}

tn_value *tn_mlx_indices(tn_builder *b, tn_value *x)
{
    return tn_cast(b, x, stand_in(x->tensor.dtype));
}

void tn_mlx_finish(tn_builder *b, tn_value *value, const tn_value *like)
{
    tn_set_output(b, 0, tn_cast(b, value, like->tensor.dtype));
}

bool tn_mlx_uniform(const tn_value *value, double *out)
{
    const tn_node *node = value->producer;
    bool spreads = tn_mlx_is(node, "Broadcast") || tn_is(node, "Expand");
    return tn_scalar_value(spreads ? node->inputs[0] : value, out);
}

tn_value *tn_mlx_iota(tn_builder *b, tn_dim count)
{
    return tn_iota(b, tn_size_value(b, count));
}

/* ---- Slices ---------------------------------------------------------------------------------- */

static int64_t clamp_bound(int64_t bound, int64_t size, int64_t step)
{
    bound += bound < 0 ? size : 0;
    return step > 0 ? TN_MIN(TN_MAX(bound, 0), size) : TN_MIN(TN_MAX(bound, -1), size - 1);
}

/* A bound that follows the size of its axis is a constant when counted from the end. */
static tn_dim from_end(tn_dims *dims, tn_dim bound, tn_dim size, int64_t step)
{
    if (tn_dim_is_number(bound))
        return bound;
    tn_dim excess = tn_dim_sub(dims, bound, size), sum = tn_dim_add(dims, bound, size);
    if (tn_dim_is_number(excess) && (excess < 0 || step > 0))
        return excess < 0 ? excess : INT64_MAX;
    return tn_dim_is_number(sum) && sum < 0 ? INT64_MIN : bound;
}

tn_value *tn_mlx_slice_axis(tn_builder *b, tn_value *x, int axis, tn_dim start, tn_dim stop,
                            int64_t step)
{
    tn_dim size = x->tensor.dims[axis];
    if (size >= 0 && tn_dim_is_number(start) && tn_dim_is_number(stop)) {
        start = clamp_bound(start, size, step);
        stop = clamp_bound(stop, size, step);
        if (step > 0 ? stop <= start : stop >= start)
            start = stop = 0, step = 1;
        stop = stop < 0 ? -size - 1 : stop;
    }
    start = from_end(tn_mlx_dims(b), start, size, step);
    stop = from_end(tn_mlx_dims(b), stop, size, step);
    if (step == 1 && start == 0 && (stop == size || stop == INT64_MAX))
        return x;
    tn_value *starts = tn_sizes_value(b, &start, 1);
    tn_value *stops = tn_sizes_value(b, &stop, 1);
    tn_value *steps = step == 1 ? NULL : tn_int_list(b, &step, 1);
    return tn_emit(b, "Slice", TN_IN(x, starts, stops, tn_int_list(b, TN_INTS(axis)), steps),
                   TN_NO_ATTRS);
}

/* ---- Layouts --------------------------------------------------------------------------------- */

tn_value *tn_mlx_pad_with(tn_builder *b, tn_value *x, const tn_dim *pads, tn_value *fill)
{
    int count = 2 * tn_rank(b, x), zeros = 0;
    while (zeros < count && pads[zeros] == 0)
        zeros++;
    if (zeros == count)
        return x;
    tn_value *amounts = tn_sizes_value(b, pads, count);
    return tn_mlx_emit(b, "Pad", TN_IN(x, amounts, fill), TN_NO_ATTRS);
}

tn_value *tn_mlx_flat(tn_builder *b, tn_value *x)
{
    tn_dim count = tn_dim_product(tn_mlx_dims(b), x->tensor.dims, tn_rank(b, x));
    return tn_reshape_sizes(b, x, &count, 1);
}

tn_value *tn_mlx_channels_first(tn_builder *b, tn_value *x)
{
    int64_t perm[TN_MAX_RANK] = {0, tn_rank(b, x) - 1};
    for (int i = 2; i < x->tensor.rank; i++)
        perm[i] = i - 1;
    return tn_transpose(b, x, perm, tn_rank(b, x));
}

tn_value *tn_mlx_channels_last(tn_builder *b, tn_value *x)
{
    int64_t perm[TN_MAX_RANK] = {0};
    for (int i = 1; i < x->tensor.rank; i++)
        perm[i] = i + 1 < x->tensor.rank ? i + 1 : 1;
    return tn_transpose(b, x, perm, tn_rank(b, x));
}

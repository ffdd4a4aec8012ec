/* Arithmetic, comparisons and casts. */
#include <math.h>

#include "mlx/emit.h"

tn_status tn_mlx_infer_elementwise(tn_call *c)
{
    const tn_mlx_primitive *primitive = tn_mlx_primitive_of(c->node);
    tn_dtype dtype = c->in[c->in_count - 1]->dtype;
    if (primitive->outputs[0] == 'b')
        dtype = TN_BOOL;
    else if (primitive->outputs[0] == 'd')
        dtype = (tn_dtype)tn_attr_int(c->node, "dtype");
    c->out[0]->dtype = dtype == TN_BFLOAT16 ? TN_FLOAT32 : dtype;
    TN_TRY(tn_infer_broadcast(c));
    for (int i = 1; i < c->out_count; i++)
        tn_set_like(c->out[i], c->out[0]);
    return TN_OK;
}

/* The primitive is the operator that its row names. */
void tn_mlx_direct(tn_builder *b, const tn_node *node)
{
    const char *op = tn_mlx_primitive_of(node)->becomes;
    tn_value *x = node->inputs[0], *y = tn_input(node, 1);
    tn_set_output(b, 0, y ? tn_mlx_binary(b, op, x, y) : tn_mlx_unary(b, op, x));
}

void tn_mlx_as_type(tn_builder *b, const tn_node *node)
{
    tn_attr to = tn_int("to", tn_mlx_dtype(b, node));
    tn_value *x = node->inputs[0];
    if (tn_attr_int(node, "rounds"))
        x = tn_cast(b, tn_cast(b, x, TN_FLOAT32), TN_BFLOAT16);
    tn_emit_instead(b, node, "Cast", TN_IN(x), TN_ATTRS(to));
}

void tn_mlx_depends(tn_builder *b, const tn_node *node)
{
    tn_mlx_expect(b, node->output_count <= node->input_count, "has more outputs than inputs");
    for (int i = 0; i < node->output_count && b->status == TN_OK; i++)
        tn_set_output(b, i, tn_unary(b, "Identity", node->inputs[i]));
}

void tn_mlx_relu(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_set_output(b, 0,
                  tn_dtype_is_float(x->tensor.dtype)
                      ? tn_unary(b, "Relu", x)
                      : tn_mlx_binary(b, "Max", x, tn_scalar_like(b, x, 0)));
}

void tn_mlx_rounding(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_set_output(b, 0,
                  tn_unary(b, tn_dtype_is_float(x->tensor.dtype) ? node->type : "Identity", x));
}

/* ONNX's Sign keeps NaN, and ONNX Runtime's is wrong for large int64 values. */
void tn_mlx_sign(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *zero = tn_scalar_like(b, x, 0);
    tn_value *above = tn_cast(b, tn_mlx_binary(b, "Greater", x, zero), x->tensor.dtype);
    tn_value *below = tn_cast(b, tn_mlx_binary(b, "Less", x, zero), x->tensor.dtype);
    tn_set_output(b, 0, tn_mlx_binary(b, "Sub", above, below));
}

void tn_mlx_square(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, tn_mlx_binary(b, "Mul", node->inputs[0], node->inputs[0]));
}

void tn_mlx_equal(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *y = node->inputs[1];
    tn_value *equal = tn_binary(b, "Equal", x, y);
    if (tn_attr_int(node, "equal_nan") && tn_dtype_is_float(x->tensor.dtype)) {
        tn_value *x_is_nan = tn_unary(b, "IsNaN", x);
        equal = tn_binary(b, "Or", equal, tn_binary(b, "And", x_is_nan, tn_unary(b, "IsNaN", y)));
    }
    tn_set_output(b, 0, equal);
}

void tn_mlx_not_equal(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0,
                  tn_unary(b, "Not", tn_binary(b, "Equal", node->inputs[0], node->inputs[1])));
}

void tn_mlx_select(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, tn_mlx_where(b, node->inputs[0], node->inputs[1], node->inputs[2]));
}

/* ONNX Runtime's Pow rounds integers through a double, where MLX's wraps. */
static tn_value *integer_power(tn_builder *b, tn_value *base, tn_value *exponent)
{
    int bits = 8 * (int)tn_dtype_size(base->tensor.dtype);
    tn_dtype wide = bits == 64 ? TN_INT64 : TN_INT32;
    double most;
    bool may_be_negative = tn_dtype_in(exponent->tensor.dtype, TN_TYPES_SIGNED);
    if (tn_mlx_uniform(exponent, &most) && most >= 0) {
        may_be_negative = false;
        bits = TN_MIN(bits, ilogb(most + 1) + 1);
    }
    base = tn_cast(b, base, wide);
    exponent = tn_cast(b, exponent, wide);
    tn_value *one = tn_scalar(b, wide, 1), *result = NULL;
    for (int i = 0; i < bits; i++) {
        tn_value *bit = tn_int_scalar(b, wide, (int64_t)(UINT64_C(1) << i));
        tn_value *is_set = tn_binary(b, "Equal", tn_binary(b, "BitwiseAnd", exponent, bit), bit);
        base = i > 0 ? tn_mul(b, base, base) : base;
        tn_value *factor = tn_where(b, is_set, base, one);
        result = result ? tn_mul(b, result, factor) : factor;
    }
    if (!may_be_negative)
        return result;
    tn_value *is_negative = tn_with_number(b, "Less", exponent, 0);
    return tn_where(b, is_negative, tn_scalar(b, wide, 0), result);
}

void tn_mlx_power(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *y = node->inputs[1];
    tn_mlx_finish(
        b, tn_dtype_is_float(x->tensor.dtype) ? tn_binary(b, "Pow", x, y) : integer_power(b, x, y),
        x);
}

static tn_value *float_remainder(tn_builder *b, tn_value *x, tn_value *y)
{
    return tn_emit(b, "Mod", TN_IN(x, y), TN_ATTRS(tn_int("fmod", 1)));
}

void tn_mlx_remainder(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *y = node->inputs[1];
    if (!tn_dtype_is_float(x->tensor.dtype)) {
        tn_set_output(b, 0, tn_mlx_binary(b, "Mod", x, y));
        return;
    }
    tn_value *rest = float_remainder(b, x, y);
    tn_value *is_negative = tn_with_number(b, "Less", rest, 0);
    tn_value *signs_differ = tn_binary(b, "Xor", is_negative, tn_with_number(b, "Less", y, 0));
    tn_value *is_nonzero = tn_cast(b, rest, TN_BOOL);
    tn_value *must_move = tn_binary(b, "And", signs_differ, is_nonzero);
    tn_set_output(b, 0, tn_where(b, must_move, tn_add(b, rest, y), rest));
}

void tn_mlx_floor_divide(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *y = node->inputs[1], *quotient = tn_mlx_binary(b, "Div", x, y);
    if (tn_dtype_is_float(x->tensor.dtype)) {
        quotient = tn_unary(b, "Floor", quotient);
    } else if (tn_dtype_in(x->tensor.dtype, TN_TYPES_SIGNED)) {
        /* Div truncates; it has rounded up exactly where the two remainders differ. */
        tn_value *rest = tn_mlx_binary(b, "Sub", x, tn_mlx_binary(b, "Mul", quotient, y));
        tn_value *is_floor = tn_binary(b, "Equal", rest, tn_mlx_binary(b, "Mod", x, y));
        tn_value *excess = tn_cast(b, tn_unary(b, "Not", is_floor), x->tensor.dtype);
        quotient = tn_mlx_binary(b, "Sub", quotient, excess);
    }
    tn_set_output(b, 0, quotient);
}

void tn_mlx_invert(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    if (!tn_mlx_expect(b, tn_dtype_in(x->tensor.dtype, TN_TYPES_INTEGER), "needs integers"))
        return;
    tn_value *ones = tn_constant(b, x->tensor.dtype, 0, NULL, &(int64_t){-1});
    tn_set_output(b, 0, tn_mlx_binary(b, "Sub", ones, x));
}

void tn_mlx_divmod(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *y = node->inputs[1];
    tn_value *quotient = tn_mlx_binary(b, "Div", x, y);
    if (!tn_dtype_is_float(x->tensor.dtype)) {
        tn_set_output(b, 0, quotient);
        tn_set_output(b, 1, tn_mlx_binary(b, "Sub", x, tn_mlx_binary(b, "Mul", quotient, y)));
        return;
    }
    tn_value *is_negative = tn_with_number(b, "Less", quotient, 0);
    tn_value *up = tn_unary(b, "Ceil", quotient);
    tn_set_output(b, 0, tn_where(b, is_negative, up, tn_unary(b, "Floor", quotient)));
    tn_set_output(b, 1, float_remainder(b, x, y));
}

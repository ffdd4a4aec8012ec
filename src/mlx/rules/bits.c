/* Bitwise operations, and views of the same bytes as another type. */
#include <math.h>

#include "mlx/emit.h"

static int width_of(tn_dtype dtype)
{
    return 8 * (int)tn_dtype_size(dtype);
}

/* ONNX Runtime shifts no 16-bit integers, and C widens the narrow ones before it shifts. */
static tn_dtype word_for(int bits)
{
    return bits > 32 ? TN_UINT64 : TN_UINT32;
}

tn_value *tn_mlx_shift(tn_builder *b, tn_value *x, const char *direction, tn_value *by)
{
    return tn_emit(b, "BitShift", TN_IN(x, by), TN_ATTRS(tn_str("direction", direction)));
}

static tn_value *shift_integer(tn_builder *b, tn_value *x, tn_value *by, bool goes_left)
{
    tn_dtype word = word_for(width_of(x->tensor.dtype));
    tn_value *bits = tn_cast(b, x, word);
    by = tn_cast(b, by, word);
    if (goes_left || !tn_dtype_in(x->tensor.dtype, TN_TYPES_SIGNED))
        return tn_mlx_shift(b, bits, goes_left ? "LEFT" : "RIGHT", by);
    /* Inverting a negative number before and after makes the zeros that come in ones. */
    tn_value *is_negative = tn_cast(b, tn_with_number(b, "Less", x, 0), word);
    tn_value *mask = tn_sub(b, tn_scalar(b, word, 0), is_negative);
    tn_value *shifted = tn_mlx_shift(b, tn_binary(b, "BitwiseXor", bits, mask), "RIGHT", by);
    return tn_binary(b, "BitwiseXor", shifted, mask);
}

void tn_mlx_bitwise(tn_builder *b, const tn_node *node)
{
    static const char *const on_integers[] = {"BitwiseAnd", "BitwiseOr", "BitwiseXor"};
    static const char *const on_bools[] = {"And", "Or", "Xor"};
    tn_value *x = node->inputs[0], *y = node->inputs[1];
    int64_t code = tn_mlx_code(b, node, "code", TN_MLX_SHIFT_RIGHT);
    tn_mlx_expect(b, !tn_dtype_is_float(x->tensor.dtype), "its operands must be integers");
    if (code >= TN_MLX_SHIFT_LEFT)
        tn_mlx_finish(b, shift_integer(b, x, y, code == TN_MLX_SHIFT_LEFT), x);
    else
        tn_set_output(
            b, 0, tn_binary(b, (x->tensor.dtype == TN_BOOL ? on_bools : on_integers)[code], x, y));
}

/* ---- Streams of bits ------------------------------------------------------------------------- */

static tn_value *with_last_sizes(tn_builder *b, tn_value *x, int kept, const tn_dim *last,
                                 int count)
{
    tn_dim dims[TN_MAX_RANK + 2];
    for (int i = 0; i < kept + count; i++)
        dims[i] = i < kept ? x->tensor.dims[i] : last[i - kept];
    return tn_reshape_sizes(b, x, dims, kept + count);
}

tn_value *tn_mlx_split_words(tn_builder *b, tn_value *x, int bits, int64_t count)
{
    tn_value *offsets = tn_constant(b, x->tensor.dtype, 1, &count, NULL);
    for (int64_t i = 0; i < count && b->status == TN_OK; i++)
        tn_set_int(&offsets->tensor, (size_t)i, i * bits);
    tn_value *pieces = tn_mlx_shift(b, tn_unsqueeze(b, x, TN_INTS(-1)), "RIGHT", offsets);
    return tn_with_number(b, "BitwiseAnd", pieces, ldexp(1, bits) - 1);
}

static tn_value *join_words(tn_builder *b, tn_value *x, int bits, int64_t count)
{
    int axis = tn_axis(b, x, -1);
    tn_dim last[] = {tn_dim_div(tn_mlx_dims(b), x->tensor.dims[axis], count), count};
    tn_value *pieces = with_last_sizes(b, x, axis, last, 2), *word = NULL;
    for (int64_t i = 0; i < count; i++) {
        tn_value *piece = tn_gather(b, pieces, tn_int_scalar(b, TN_INT64, i), -1);
        if (word)
            piece = tn_mlx_shift(b, piece, "LEFT", tn_int_scalar(b, x->tensor.dtype, i * bits));
        word = word ? tn_binary(b, "BitwiseOr", word, piece) : piece;
    }
    return word;
}

tn_value *tn_mlx_regroup_bits(tn_builder *b, tn_value *x, int from, int to)
{
    int common = TN_MIN(from, to);
    while (from % common || to % common)
        common--;
    x = tn_cast(b, x, word_for(TN_MAX(from, to)));
    if (from > common) {
        int axis = tn_axis(b, x, -1);
        tn_dim total = tn_dim_mul(tn_mlx_dims(b), x->tensor.dims[axis], from / common);
        x = with_last_sizes(b, tn_mlx_split_words(b, x, common, from / common), axis, &total, 1);
    }
    return to > common ? join_words(b, x, common, to / common) : x;
}

/* ---- View. ONNX has no reinterpretation, so floats are taken apart in float64. --------------- */

typedef struct format {
    int width, fraction_bits, bias;
} format;

static format format_of(tn_dtype dtype)
{
    if (dtype == TN_FLOAT32)
        return (format){32, 23, 127};
    return dtype == TN_FLOAT16 ? (format){16, 10, 15} : (format){16, 7, 127};
}

static tn_value *power_of_two(tn_builder *b, tn_value *exponent)
{
    return tn_binary(b, "Pow", tn_scalar_like(b, exponent, 2), exponent);
}

static tn_value *float_to_bits(tn_builder *b, tn_value *value, format f)
{
    double unit = ldexp(1, f.fraction_bits), infinity = (2 * f.bias + 1) * unit;
    tn_value *x = tn_cast(b, value, TN_FLOAT64);
    tn_value *size = tn_with_number(b, "Min", tn_unary(b, "Abs", x), ldexp(1, f.bias + 1));
    /* The nudge outweighs the logarithm's error, and not the gap between two floats. */
    tn_value *exponent = tn_with_number(b, "Div", tn_unary(b, "Log", size), M_LN2);
    exponent = tn_unary(b, "Floor", tn_with_number(b, "Add", exponent, 1e-9));
    exponent = tn_with_number(b, "Max", exponent, 1 - f.bias);

    tn_value *significand = tn_div(b, size, power_of_two(b, exponent));
    tn_value *units = tn_add(b, tn_with_number(b, "Add", exponent, f.bias - 1), significand);
    tn_value *bits = tn_unary(b, "Round", tn_with_number(b, "Mul", units, unit));
    bits = tn_where(b, tn_unary(b, "IsNaN", x), tn_scalar_like(b, x, infinity + unit / 2), bits);
    tn_value *sign = tn_cast(b, tn_mlx_sign_bit(b, x), TN_FLOAT64);
    return tn_cast(b, tn_add(b, bits, tn_with_number(b, "Mul", sign, ldexp(1, f.width - 1))),
                   TN_UINT32);
}

static tn_value *bits_to_float(tn_builder *b, tn_value *word, format f)
{
    double unit = ldexp(1, f.fraction_bits), sign_bit = ldexp(1, f.width - 1);
    tn_value *bits = tn_cast(b, word, TN_FLOAT64);
    tn_value *sign = tn_unary(b, "Floor", tn_with_number(b, "Div", bits, sign_bit));
    bits = tn_sub(b, bits, tn_with_number(b, "Mul", sign, sign_bit));
    tn_value *units = tn_with_number(b, "Div", bits, unit);
    tn_value *field = tn_with_number(b, "Max", tn_unary(b, "Floor", units), 1);
    tn_value *significand = tn_with_number(b, "Add", tn_sub(b, units, field), 1);
    tn_value *size =
        tn_mul(b, significand, power_of_two(b, tn_with_number(b, "Sub", field, f.bias)));

    tn_value *is_infinite = tn_with_number(b, "Equal", units, 2 * f.bias + 1);
    size = tn_where(b, is_infinite, tn_scalar_like(b, size, INFINITY), size);
    tn_value *is_nan = tn_with_number(b, "Greater", units, 2 * f.bias + 1);
    size = tn_where(b, is_nan, tn_scalar_like(b, size, NAN), size);
    return tn_mul(b, size, tn_with_number(b, "Add", tn_with_number(b, "Mul", sign, -2), 1));
}

static tn_value *bits_of(tn_builder *b, tn_value *x, tn_dtype dtype)
{
    if (tn_dtype_is_float(dtype))
        return float_to_bits(b, x, format_of(dtype));
    /* Widening a signed integer would fill its upper bits. */
    static const tn_dtype by_size[] = {
        [1] = TN_UINT8, [2] = TN_UINT16, [4] = TN_UINT32, [8] = TN_UINT64};
    return tn_cast(b, x, by_size[tn_dtype_size(dtype)]);
}

void tn_mlx_view(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_dtype result = tn_mlx_dtype(b, node);
    tn_dtype from = (tn_dtype)tn_attr_int(node, "from"), to = (tn_dtype)tn_attr_int(node, "dtype");
    if (from == TN_FLOAT64 || to == TN_FLOAT64 || from == TN_UNDEFINED)
        tn_builder_fail(b, TN_UNSUPPORTED, "ONNX cannot reach the bits of a float64");
    if (b->status != TN_OK)
        return;
    tn_value *bits = bits_of(b, x, from);
    if (width_of(from) != width_of(to)) {
        tn_dim size = tn_mlx_last_size(b, x);
        tn_mlx_expect(b, size < 0 || size % TN_MAX(width_of(to) / width_of(from), 1) == 0,
                      "the last axis does not fill whole values of %s", tn_dtype_name(to));
        bits = tn_mlx_regroup_bits(b, bits, width_of(from), width_of(to));
    } else if (tn_dtype_is_float(to)) {
        bits = tn_cast(b, bits, TN_UINT32);
    }
    if (tn_dtype_is_float(to))
        bits = bits_to_float(b, bits, format_of(to));
    tn_set_output(b, 0, tn_cast(b, bits, result));
}

/* What ONNX Runtime's quantizer writes, as ONNX's quantization operators around plain ones. */
#include "ops/network/contrib.h"
#include "ops/network/convolve.h"
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/product.h"

#include <string.h>

/* ---- Products -------------------------------------------------------------------------------- */

enum { VALUES, SCALE, ZERO };

/* The node's input at `first`, with the scale and the zero point that follow it. */
#define QUANTIZED_INPUT(node, first)                                                               \
    TN_IN(tn_input(node, first), tn_input(node, (first) + SCALE), tn_input(node, (first) + ZERO))

/* The sums of products, as float32. */
static tn_value *integer_product(tn_builder *b, tn_inputs x, tn_inputs weights)
{
    tn_value *sums =
        tn_emit(b, "MatMulInteger",
                TN_IN(x.items[VALUES], weights.items[VALUES], x.items[ZERO], weights.items[ZERO]),
                TN_NO_ATTRS);
    return tn_cast(b, sums, TN_FLOAT32);
}

tn_value *tn_dequantized_product(tn_builder *b, tn_inputs x_scale_zero,
                                 tn_inputs weights_scale_zero)
{
    tn_value *sums = integer_product(b, x_scale_zero, weights_scale_zero);
    tn_value *scale = tn_at_least_float32(b, x_scale_zero.items[SCALE]);
    scale = tn_mul(b, scale, tn_at_least_float32(b, weights_scale_zero.items[SCALE]));
    return tn_mul(b, sums, scale);
}

static void unfuse_integer_matmul(tn_builder *b, const tn_node *node)
{
    tn_value *y =
        tn_dequantized_product(b, TN_IN(tn_input(node, 0), tn_input(node, 2), tn_input(node, 4)),
                               TN_IN(tn_input(node, 1), tn_input(node, 3), tn_input(node, 5)));
    tn_set_result(b, node, 0, tn_add_optional(b, y, tn_at_least_float32(b, tn_input(node, 6))));
}

static void unfuse_dynamic_matmul(tn_builder *b, const tn_node *node)
{
    tn_value *x[3];
    tn_emit_many(b, "DynamicQuantizeLinear", TN_IN(tn_input(node, 0)), TN_NO_ATTRS, x, 3);
    tn_value *y = tn_dequantized_product(b, (tn_inputs){x, 3}, QUANTIZED_INPUT(node, 1));
    tn_set_output(b, 0, tn_add_optional(b, y, tn_input(node, 4)));
}

/* With the scale at input `first` and the zero point after it. */
static tn_value *quantized(tn_builder *b, const tn_node *node, tn_value *y, int first)
{
    tn_value *zero = tn_input(node, first + 1);
    if (!zero)
        zero = tn_int_scalar(b, node->outputs[0]->tensor.dtype, 0);
    return tn_emit(b, "QuantizeLinear", TN_IN(y, tn_input(node, first), zero), TN_NO_ATTRS);
}

/* For a result that already counts in steps of the output's scale. */
static void round_to_output(tn_builder *b, const tn_node *node, tn_value *steps, tn_value *zero)
{
    tn_emit_instead(b, node, "QuantizeLinear", TN_IN(steps, tn_scalar(b, TN_FLOAT32, 1), zero),
                    TN_NO_ATTRS);
}

/* The bias is added in float32, where it cannot wrap. Without y_zero_point the result is not
 * rounded, but still counts in steps of any y_scale. */
static void unfuse_quantized_gemm(tn_builder *b, const tn_node *node)
{
    enum { A = 0, B = 3, BIAS = 6, Y_SCALE, Y_ZERO };
    tn_value *left = tn_input(node, A), *right = tn_input(node, B);
    if (tn_attr_int(node, "transA"))
        left = tn_transpose(b, left, TN_INTS(1, 0));
    if (tn_attr_int(node, "transB"))
        right = tn_transpose(b, right, TN_INTS(1, 0));
    tn_value *y = integer_product(b, TN_IN(left, NULL, tn_input(node, A + ZERO)),
                                  TN_IN(right, NULL, tn_input(node, B + ZERO)));
    if (tn_input(node, BIAS))
        y = tn_add(b, y, tn_cast(b, tn_input(node, BIAS), TN_FLOAT32));

    tn_value *factor = tn_scaled_by(b, tn_input(node, A + SCALE), tn_attr_float(node, "alpha"));
    factor = tn_mul(b, factor, tn_input(node, B + SCALE));
    if (tn_input(node, Y_SCALE))
        factor = tn_div(b, factor, tn_input(node, Y_SCALE));
    else if (tn_input(node, Y_ZERO))
        tn_builder_fail(b, TN_INVALID_MODEL, "y_zero_point needs y_scale");
    y = tn_mul(b, y, factor);
    if (tn_input(node, Y_ZERO))
        round_to_output(b, node, y, tn_input(node, Y_ZERO));
    else
        tn_set_output(b, 0, y);
}

static double quantized_gemm_cost(const tn_call *c)
{
    return 2.0 * (double)tn_count(c->in[0]) * (double)TN_MAX(tn_size_at(c->out[0], 1), 0);
}

/* ---- Plain operators between quantized tensors ----------------------------------------------- */

static tn_value *dequantized(tn_builder *b, const tn_node *node, int first)
{
    return tn_emit(b, "DequantizeLinear", QUANTIZED_INPUT(node, first), TN_NO_ATTRS);
}

static const char *plain_type(const tn_node *node)
{
    return node->type + strlen("QLinear");
}

static void requantize_unary(tn_builder *b, const tn_node *node)
{
    tn_value *x = dequantized(b, node, 0);
    tn_set_output(b, 0,
                  quantized(b, node, tn_emit(b, plain_type(node), TN_IN(x), tn_attrs_of(node)), 3));
}

static void requantize_binary(tn_builder *b, const tn_node *node)
{
    tn_value *x = dequantized(b, node, 0), *y = dequantized(b, node, 3);
    tn_set_output(b, 0, quantized(b, node, tn_binary(b, plain_type(node), x, y), 6));
}

static void requantize_where(tn_builder *b, const tn_node *node)
{
    tn_value *x = dequantized(b, node, 1), *y = dequantized(b, node, 4);
    tn_set_output(b, 0, quantized(b, node, tn_where(b, tn_input(node, 0), x, y), 7));
}

/* ONNX Runtime takes a probability of 1 to be a whole number of steps. */
static void requantize_softmax(tn_builder *b, const tn_node *node)
{
    const char *op = tn_attr_int(node, "opset") < 13 ? "Softmax@11" : "Softmax";
    tn_value *y =
        tn_emit(b, op, TN_IN(dequantized(b, node, 0)), TN_ATTRS(tn_attr_of(node, "axis")));
    tn_value *steps = tn_unary(b, "Floor", tn_unary(b, "Reciprocal", tn_input(node, 3)));
    round_to_output(b, node, tn_mul(b, y, steps), tn_input(node, 4));
}

static void requantize_concat(tn_builder *b, const tn_node *node)
{
    int count = node->input_count / 3;
    if (count < 1 || node->input_count % 3 != 2)
        tn_builder_fail(b, TN_INVALID_MODEL, "each tensor needs its scale and its zero point");
    tn_value **parts = tn_builder_allocate(b, (size_t)count, sizeof(tn_value *));
    if (b->status != TN_OK)
        return;
    for (int i = 0; i < count; i++)
        parts[i] = dequantized(b, node, 2 + 3 * i);
    tn_value *y = tn_concat(b, (tn_inputs){parts, count}, tn_attr_int(node, "axis"));
    tn_set_output(b, 0, quantized(b, node, y, 0));
}

/* QuantizeLinear and DequantizeLinear had 16-bit and 4-bit types here before ONNX's did. */
static void move_to_onnx_domain(tn_builder *b, const tn_node *node)
{
    tn_emit_instead(b, node, node->type, tn_inputs_of(node), tn_attrs_of(node));
}

/* ---- Windows, whose images may have their channels last -------------------------------------- */

enum { TO_FIRST, TO_LAST };

static tn_value *move_channels(tn_builder *b, const tn_node *node, tn_value *x, int way)
{
    if (tn_attr_find(node, "channels_last") && !tn_attr_int(node, "channels_last"))
        return x;
    int64_t perm[TN_MAX_RANK] = {0};
    int rank = tn_rank(b, x);
    for (int i = 1; i < rank; i++)
        perm[i] = way == TO_LAST ? i % (rank - 1) + 1 : i == 1 ? rank - 1 : i - 1;
    return tn_transpose(b, x, perm, rank);
}

static tn_attrs window_attrs(tn_builder *b, const tn_node *node)
{
    return tn_attrs_except(b, node, "channels_last", TN_SKIPPED_ATTR);
}

/* With count_include_pad, ONNX Runtime here divides by the whole kernel even where ceil_mode lets a
 * window reach past the padding. More padding, without ceil_mode, does the same. */
static tn_value *average_whole_windows(tn_builder *b, const tn_node *node, tn_value *x)
{
    size_t rank, stride_count, pad_count;
    const int64_t *kernel = tn_attr_ints(node, "kernel_shape", &rank);
    const int64_t *strides = tn_attr_ints(node, "strides", &stride_count);
    const int64_t *given = tn_attr_ints(node, "pads", &pad_count);
    int64_t pads[2 * TN_MAX_RANK] = {0};
    for (size_t i = 0; i < rank && b->status == TN_OK; i++) {
        int64_t end = pad_count ? given[rank + i] : 0, reach = stride_count ? strides[i] - 1 : 0;
        pads[i] = pad_count ? given[i] : 0;
        pads[rank + i] = TN_MIN(end + reach, kernel[i] - 1);
    }
    return tn_emit(b, "AveragePool", TN_IN(x),
                   TN_ATTRS(tn_attr_of(node, "kernel_shape"), tn_attr_of(node, "strides"),
                            tn_ints("pads", pads, 2 * rank), tn_int("count_include_pad", 1)));
}

static void requantize_pool(tn_builder *b, const tn_node *node)
{
    tn_value *x = move_channels(b, node, dequantized(b, node, 0), TO_FIRST);
    tn_value *y = tn_emit(b, plain_type(node), TN_IN(x), window_attrs(b, node));
    /* That node has checked the attributes, if it knew the rank. */
    if (tn_attr_int(node, "ceil_mode") && tn_attr_int(node, "count_include_pad") &&
        strncmp(tn_attr_string(node, "auto_pad"), "SAME", 4) != 0 && tn_rank(b, x) > 2)
        y = average_whole_windows(b, node, x);
    tn_set_output(b, 0, move_channels(b, node, quantized(b, node, y, 3), TO_LAST));
}

static void pool_channels_first(tn_builder *b, const tn_node *node)
{
    tn_value *x = move_channels(b, node, tn_input(node, 0), TO_FIRST);
    tn_value *y = tn_emit(b, "MaxPool", TN_IN(x), tn_attrs_of(node));
    tn_set_output(b, 0, move_channels(b, node, y, TO_LAST));
}

static void convolve_channels_first(tn_builder *b, const tn_node *node)
{
    tn_value *inputs[9] = {move_channels(b, node, tn_input(node, 0), TO_FIRST)};
    for (int i = 1; i < (int)TN_COUNT(inputs); i++)
        inputs[i] = tn_input(node, i);
    tn_value *y =
        tn_emit(b, "QLinearConv", (tn_inputs){inputs, TN_COUNT(inputs)}, window_attrs(b, node));
    tn_set_output(b, 0, move_channels(b, node, y, TO_LAST));
}

static double quantized_conv_cost(const tn_call *c)
{
    return tn_convolution_cost(c->out[0], c->in[3]);
}

#define SCALE_AND_ZERO(name, group)                                                                \
    ONE(name "_scale", FLOAT32, 0), MAYBE(name "_zero_point", BYTES, group)
#define QUANTIZED(name, group) ONE(name, BYTES, group), SCALE_AND_ZERO(name, group)
#define UNARY_INPUTS FORMALS(QUANTIZED("X", 1), SCALE_AND_ZERO("Y", 1))
#define BINARY_INPUTS FORMALS(QUANTIZED("A", 1), QUANTIZED("B", 1), SCALE_AND_ZERO("C", 1))
#define QUANTIZED_OUTPUT FORMALS(ONE("Y", BYTES, 1))

static const tn_op ops[] = {
    MICROSOFT_RULE("MatMulIntegerToFloat", unfuse_integer_matmul,
                   FORMALS(ONE("A", BYTES, 2), ONE("B", BYTES, 3), DATA("a_scale"), DATA("b_scale"),
                           MAYBE("a_zero_point", BYTES, 2), MAYBE("b_zero_point", BYTES, 3),
                           MAYBE_DATA("bias")),
                   FORMALS(DATA("Y")), NULL, .cost = tn_product_cost),
    MICROSOFT_RULE("DynamicQuantizeMatMul", unfuse_dynamic_matmul,
                   FORMALS(ONE("A", FLOAT32, 0), QUANTIZED("B", 1), MAYBE("bias", FLOAT32, 0)),
                   FORMALS(ONE("Y", FLOAT32, 0)), NULL, .cost = tn_product_cost),
    MICROSOFT_RULE("QGemm", unfuse_quantized_gemm,
                   FORMALS(QUANTIZED("A", 2), QUANTIZED("B", 3), MAYBE("C", INT32, 0),
                           MAYBE("y_scale", FLOAT32, 0), MAYBE("y_zero_point", BYTES, 1)),
                   FORMALS(ONE("Y", BYTES | FLOAT32, 1)), ATTRS(PRODUCT_ATTRS),
                   .cost = quantized_gemm_cost),
    MICROSOFT_RULE("QLinearAdd", requantize_binary, BINARY_INPUTS, QUANTIZED_OUTPUT, NULL),
    MICROSOFT_RULE("QLinearMul", requantize_binary, BINARY_INPUTS, QUANTIZED_OUTPUT, NULL),
    MICROSOFT_RULE("QLinearSigmoid", requantize_unary, UNARY_INPUTS, QUANTIZED_OUTPUT, NULL),
    MICROSOFT_RULE("QLinearLeakyRelu", requantize_unary, UNARY_INPUTS, QUANTIZED_OUTPUT,
                   ATTRS(FLOAT("alpha", 0.01f))),
    MICROSOFT_RULE(
        "QLinearSoftmax", requantize_softmax,
        FORMALS(QUANTIZED("X", 1), ONE("y_scale", FLOAT32, 0), ONE("y_zero_point", BYTES, 1)),
        QUANTIZED_OUTPUT, ATTRS(INT("axis", -1), NEEDED("opset", INT))),
    MICROSOFT_RULE("QLinearGlobalAveragePool", requantize_pool, UNARY_INPUTS, QUANTIZED_OUTPUT,
                   ATTRS(FLAG("channels_last", 0))),
    MICROSOFT_RULE("QLinearAveragePool", requantize_pool, UNARY_INPUTS, QUANTIZED_OUTPUT,
                   ATTRS(WINDOW_ATTRS, FLAG("channels_last", 0), FLAG("ceil_mode", 0),
                         FLAG("count_include_pad", 0))),
    MICROSOFT_RULE("NhwcMaxPool", pool_channels_first, FORMALS(ONE("x", BYTES, 1)),
                   QUANTIZED_OUTPUT,
                   ATTRS(WINDOW_ATTRS, FREE("dilations", INTS), FLAG("ceil_mode", 0))),
    MICROSOFT_RULE(
        "QLinearConv", convolve_channels_first,
        FORMALS(QUANTIZED("x", 2), QUANTIZED("w", 3), SCALE_AND_ZERO("y", 1), MAYBE("B", INT32, 0)),
        QUANTIZED_OUTPUT,
        ATTRS(WINDOW_ATTRS, FREE("dilations", INTS), INT("group", 1), FLAG("channels_last", 0)),
        .cost = quantized_conv_cost),
    MICROSOFT_RULE("QLinearWhere", requantize_where,
                   FORMALS(ONE("condition", TN_TYPE(TN_BOOL), 0), QUANTIZED("X", 1),
                           QUANTIZED("Y", 1), SCALE_AND_ZERO("Z", 1)),
                   QUANTIZED_OUTPUT, NULL),
    MICROSOFT_RULE(
        "QLinearConcat", requantize_concat,
        FORMALS(SCALE_AND_ZERO("Y", 1), {"inputs", BYTES | FLOAT32, 0, TN_VARIADIC_MIXED}),
        QUANTIZED_OUTPUT, ATTRS(NEEDED("axis", INT))),
    MICROSOFT_RULE("QuantizeLinear", move_to_onnx_domain,
                   FORMALS(DATA("x"), DATA("y_scale"), MAYBE("y_zero_point", TN_TYPES_INTEGER, 2)),
                   FORMALS(ONE("y", TN_TYPES_INTEGER, 2)), ATTRS(FREE("axis", INT))),
    MICROSOFT_RULE("DequantizeLinear", move_to_onnx_domain,
                   FORMALS(ONE("x", TN_TYPES_INTEGER, 2), DATA("x_scale"),
                           MAYBE("x_zero_point", TN_TYPES_INTEGER, 2)),
                   FORMALS(DATA("y")), ATTRS(FREE("axis", INT)), .flags = TN_OP_KEEPS_WEIGHTS),
};

TN_OP_FAMILY(tn_microsoft_quantized_ops, ops);

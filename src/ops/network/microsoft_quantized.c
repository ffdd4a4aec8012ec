/* What ONNX Runtime's quantizer writes, as ONNX's quantization operators around plain ones. */
#include "ops/network/contrib.h"
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/product.h"

#include <string.h>

/* ---- Products -------------------------------------------------------------------------------- */

enum { VALUES, SCALE, ZERO };

/* The node's input at `first`, with the scale and the zero point that follow it. */
#define QUANTIZED_INPUT(node, first)                                                               \
    TN_IN(tn_input(node, first), tn_input(node, (first) + SCALE), tn_input(node, (first) + ZERO))

static tn_value *scaled_product(tn_builder *b, tn_inputs x, tn_inputs weights, tn_value *int_bias)
{
    tn_value *sums =
        tn_emit(b, "MatMulInteger",
                TN_IN(x.items[VALUES], weights.items[VALUES], x.items[ZERO], weights.items[ZERO]),
                TN_NO_ATTRS);
    sums = tn_cast(b, tn_add_optional(b, sums, int_bias), TN_FLOAT32);
    tn_value *scale = tn_at_least_float32(b, x.items[SCALE]);
    scale = tn_mul(b, scale, tn_at_least_float32(b, weights.items[SCALE]));
    return tn_mul(b, sums, scale);
}

tn_value *tn_dequantized_product(tn_builder *b, tn_inputs x_scale_zero,
                                 tn_inputs weights_scale_zero)
{
    return scaled_product(b, x_scale_zero, weights_scale_zero, NULL);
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
static void set_quantized_output(tn_builder *b, const tn_node *node, tn_value *y, int first)
{
    tn_value *zero = tn_input(node, first + 1);
    if (!zero)
        zero = tn_int_scalar(b, node->outputs[0]->tensor.dtype, 0);
    tn_emit_instead(b, node, "QuantizeLinear", TN_IN(y, tn_input(node, first), zero), TN_NO_ATTRS);
}

static void unfuse_quantized_gemm(tn_builder *b, const tn_node *node)
{
    enum { A = 0, B = 3, BIAS = 6, Y_SCALE, Y_ZERO };
    tn_value *left = tn_input(node, A), *right = tn_input(node, B);
    if (tn_attr_int(node, "transA"))
        left = tn_transpose(b, left, TN_INTS(1, 0));
    if (tn_attr_int(node, "transB"))
        right = tn_transpose(b, right, TN_INTS(1, 0));
    tn_value *y = scaled_product(
        b, TN_IN(left, tn_input(node, A + SCALE), tn_input(node, A + ZERO)),
        TN_IN(right, tn_input(node, B + SCALE), tn_input(node, B + ZERO)), tn_input(node, BIAS));
    y = tn_scaled_by(b, y, tn_attr_float(node, "alpha"));
    if (tn_input(node, Y_ZERO))
        set_quantized_output(b, node, y, Y_SCALE);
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
    set_quantized_output(b, node, tn_emit(b, plain_type(node), TN_IN(x), tn_attrs_of(node)), 3);
}

static void requantize_binary(tn_builder *b, const tn_node *node)
{
    tn_value *x = dequantized(b, node, 0), *y = dequantized(b, node, 3);
    set_quantized_output(b, node, tn_binary(b, plain_type(node), x, y), 6);
}

static void requantize_where(tn_builder *b, const tn_node *node)
{
    tn_value *x = dequantized(b, node, 1), *y = dequantized(b, node, 4);
    set_quantized_output(b, node, tn_where(b, tn_input(node, 0), x, y), 7);
}

static void requantize_softmax(tn_builder *b, const tn_node *node)
{
    const char *op = tn_attr_int(node, "opset") < 13 ? "Softmax@11" : "Softmax";
    tn_value *y =
        tn_emit(b, op, TN_IN(dequantized(b, node, 0)), TN_ATTRS(tn_attr_of(node, "axis")));
    set_quantized_output(b, node, y, 3);
}

static void requantize_pool(tn_builder *b, const tn_node *node)
{
    if (tn_attr_int(node, "channels_last"))
        tn_builder_fail(b, TN_UNSUPPORTED,
                        "channels_last is not supported; use the model as it was before ONNX "
                        "Runtime's layout optimization");
    tn_attrs attrs = tn_attrs_except(b, node, "channels_last", TN_SKIPPED_ATTR);
    tn_value *y = tn_emit(b, plain_type(node), TN_IN(dequantized(b, node, 0)), attrs);
    set_quantized_output(b, node, y, 3);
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
    set_quantized_output(b, node, y, 0);
}

/* QuantizeLinear and DequantizeLinear had 16-bit and 4-bit types here before ONNX's did. */
static void move_to_onnx_domain(tn_builder *b, const tn_node *node)
{
    tn_emit_instead(b, node, node->type, tn_inputs_of(node), tn_attrs_of(node));
}

/* ---- DynamicQuantizeLSTM --------------------------------------------------------------------- */

enum { LSTM_W = 1, LSTM_R, LSTM_INPUTS = 8, LSTM_W_SCALE = 8, LSTM_R_SCALE = 10 };

static tn_status infer_quantized_lstm(tn_call *c)
{
    tn_dim steps = tn_size_at(c->in[0], 0), batch = tn_size_at(c->in[0], 1);
    tn_dim ways = tn_size_at(c->in[LSTM_R], 0), units = tn_size_at(c->in[LSTM_R], 1);
    tn_shape_output(c, 0, TN_INTS(steps, ways, batch, units));
    for (int i = 1; i <= 2; i++)
        tn_shape_output(c, i, TN_INTS(ways, batch, units));
    return TN_OK;
}

/* They are stored transposed, with a scale for each direction or for each of its columns. */
static tn_value *lstm_weights(tn_builder *b, const tn_node *node, int input, int scale)
{
    tn_value *levels = tn_cast(b, tn_swap_last_axes(b, tn_input(node, input)), TN_FLOAT32);
    int new_axes = tn_rank(b, tn_input(node, scale)) == 1 ? 2 : 1;
    tn_value *zeros = tn_cast(b, tn_input(node, scale + 1), TN_FLOAT32);
    levels = tn_sub(b, levels, tn_unsqueeze(b, zeros, (const int64_t[]){-1, -2}, new_axes));
    return tn_mul(b, levels,
                  tn_unsqueeze(b, tn_input(node, scale), (const int64_t[]){-1, -2}, new_axes));
}

/* ONNX Runtime also rounds the input and each hidden state to 8 bits, which this leaves out. */
static void lstm_in_floats(tn_builder *b, const tn_node *node)
{
    tn_value *inputs[LSTM_INPUTS];
    for (int i = 0; i < LSTM_INPUTS; i++)
        inputs[i] = tn_input(node, i);
    inputs[LSTM_W] = lstm_weights(b, node, LSTM_W, LSTM_W_SCALE);
    inputs[LSTM_R] = lstm_weights(b, node, LSTM_R, LSTM_R_SCALE);
    tn_emit_instead(b, node, "LSTM", (tn_inputs){inputs, LSTM_INPUTS}, tn_attrs_of(node));
}

/* ---- GatherBlockQuantized -------------------------------------------------------------------- */

/* Each byte as its fields of that many bits, the lowest first. */
static tn_value *unpack_bytes(tn_builder *b, tn_value *bytes, int64_t bits)
{
    uint8_t shifts[4];
    int64_t fields = 8 / bits;
    for (int64_t i = 0; i < fields; i++)
        shifts[i] = (uint8_t)(i * bits);
    tn_value *column = tn_unsqueeze(b, bytes, TN_INTS(-1));
    tn_value *shifted =
        tn_emit(b, "BitShift", TN_IN(column, tn_constant(b, TN_UINT8, 1, &fields, shifts)),
                TN_ATTRS(tn_str("direction", "RIGHT")));
    return tn_join_last_axes(b, tn_with_number(b, "BitwiseAnd", shifted, (1 << bits) - 1));
}

static tn_value *gather_levels(tn_builder *b, const tn_node *node, tn_value *table)
{
    if (table->tensor.dtype != TN_UINT8)
        return tn_gather(b, tn_cast(b, table, TN_INT8), tn_input(node, 1), 0);
    return unpack_bytes(b, tn_gather(b, table, tn_input(node, 1), 0), tn_attr_int(node, "bits"));
}

/* Only the rows that are asked for are dequantized. */
static void gather_then_dequantize(tn_builder *b, const tn_node *node)
{
    tn_value *table = tn_input(node, 0), *zeros = tn_input(node, 3);
    int64_t bits = tn_attr_int(node, "bits");
    int blocked = tn_axis(b, table, tn_attr_int(node, "quantize_axis"));
    if (tn_axis(b, table, tn_attr_int(node, "gather_axis")) != 0 || blocked == 0 ||
        blocked != table->tensor.rank - 1 || (bits != 2 && bits != 4 && bits != 8)) {
        tn_builder_fail(b, TN_UNSUPPORTED,
                        "it must gather along the first axis, with 2, 4 or 8 bits in blocks along "
                        "the last");
        return;
    }
    tn_value *levels = gather_levels(b, node, table);
    tn_value *scales = tn_gather(b, tn_input(node, 2), tn_input(node, 1), 0);
    if (zeros) {
        zeros = tn_slice(b, gather_levels(b, node, zeros), -1, 0, tn_fixed_size(b, scales, -1));
    } else if (table->tensor.dtype == TN_UINT8) {
        tn_value *middle = tn_int_scalar(b, TN_UINT8, 1 << (bits - 1));
        zeros = tn_binary(b, "Expand", middle, tn_shape_of(b, scales));
    }
    tn_emit_instead(b, node, "DequantizeLinear", TN_IN(levels, scales, zeros),
                    TN_ATTRS(tn_int("axis", -1), tn_attr_of(node, "block_size")));
}

#define SCALE_AND_ZERO(name, group)                                                                \
    ONE(name "_scale", FLOAT32, 0), MAYBE(name "_zero_point", BYTES, group)
#define QUANTIZED(name, group) ONE(name, BYTES, group), SCALE_AND_ZERO(name, group)
#define UNARY_INPUTS FORMALS(QUANTIZED("X", 1), SCALE_AND_ZERO("Y", 1))
#define BINARY_INPUTS FORMALS(QUANTIZED("A", 1), QUANTIZED("B", 1), SCALE_AND_ZERO("C", 1))
#define QUANTIZED_OUTPUT FORMALS(ONE("Y", BYTES, 1))
#define PACKED (TN_TYPE(TN_INT4) | TN_TYPE(TN_UINT4) | TN_TYPE(TN_UINT8))

static const tn_signature quantized_lstm = {
    "DynamicQuantizeLSTM",
    1,
    FORMALS(DATA("X"), ONE("W", BYTES, 2), ONE("R", BYTES, 2), MAYBE_DATA("B"),
            MAYBE("sequence_lens", INT32, 0), MAYBE_DATA("initial_h"), MAYBE_DATA("initial_c"),
            MAYBE_DATA("P"), DATA("W_scale"), ONE("W_zero_point", BYTES, 2), DATA("R_scale"),
            ONE("R_zero_point", BYTES, 2)),
    FORMALS(MAYBE_DATA("Y"), MAYBE_DATA("Y_h"), MAYBE_DATA("Y_c")),
    ATTRS(FREE("direction", STRING), FREE("hidden_size", INT), FREE("input_forget", INT),
          FREE("clip", FLOAT), FREE("activations", STRINGS), FREE("activation_alpha", FLOATS),
          FREE("activation_beta", FLOATS)),
};

static const tn_op ops[] = {
    {.domain = TN_MICROSOFT,
     .name = "DynamicQuantizeLSTM",
     .since = 1,
     .signature = &quantized_lstm,
     .infer = infer_quantized_lstm,
     .rules = {TN_APPROXIMATE_RULE(lstm_in_floats)}},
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
                   FORMALS(ONE("Y", BYTES | FLOAT32, 1)),
                   ATTRS(FLOAT("alpha", 1), INT("transA", 0), INT("transB", 0)),
                   .cost = quantized_gemm_cost),
    MICROSOFT_RULE("QLinearAdd", requantize_binary, BINARY_INPUTS, QUANTIZED_OUTPUT, NULL),
    MICROSOFT_RULE("QLinearMul", requantize_binary, BINARY_INPUTS, QUANTIZED_OUTPUT, NULL),
    MICROSOFT_RULE("QLinearSigmoid", requantize_unary, UNARY_INPUTS, QUANTIZED_OUTPUT, NULL),
    MICROSOFT_RULE("QLinearLeakyRelu", requantize_unary, UNARY_INPUTS, QUANTIZED_OUTPUT,
                   ATTRS(FLOAT("alpha", 0.01f))),
    MICROSOFT_RULE("QLinearSoftmax", requantize_softmax, UNARY_INPUTS, QUANTIZED_OUTPUT,
                   ATTRS(INT("axis", -1), NEEDED("opset", INT))),
    MICROSOFT_RULE("QLinearGlobalAveragePool", requantize_pool, UNARY_INPUTS, QUANTIZED_OUTPUT,
                   ATTRS(INT("channels_last", 0))),
    MICROSOFT_RULE("QLinearAveragePool", requantize_pool, UNARY_INPUTS, QUANTIZED_OUTPUT,
                   ATTRS(INT("channels_last", 0), FREE("auto_pad", STRING), INT("ceil_mode", 0),
                         INT("count_include_pad", 0), NEEDED("kernel_shape", INTS),
                         FREE("pads", INTS), FREE("strides", INTS))),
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
    MICROSOFT_RULE("GatherBlockQuantized", gather_then_dequantize,
                   FORMALS(ONE("data", PACKED, 2), ONE("indices", TN_TYPES_INDEX, 0),
                           DATA("scales"), MAYBE("zero_points", PACKED, 2)),
                   FORMALS(DATA("output")),
                   ATTRS(INT("bits", 4), INT("block_size", 128), INT("gather_axis", 0),
                         INT("quantize_axis", 1))),
};

TN_OP_FAMILY(tn_microsoft_quantized_ops, ops);

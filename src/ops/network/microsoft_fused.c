/* What ONNX Runtime's optimizer fuses: activations, products and normalizations. */
#include "base/options.h"
#include "ops/network/contrib.h"
#include "ops/network/convolve.h"
#include "ops/network/expect.h"
#include "ops/network/idioms.h"

#include <string.h>

static void unfuse_gelu(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_add_optional(b, tn_input(node, 0), tn_input(node, 1));
    tn_attr form = tn_str("approximate", "tanh");
    bool is_exact = strcmp(node->type, "FastGelu") != 0;
    tn_emit_instead(b, node, "Gelu", TN_IN(x), is_exact ? TN_NO_ATTRS : TN_ATTRS(form));
}

static void unfuse_quick_gelu(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_value *gate = tn_unary(b, "Sigmoid", tn_scaled_by(b, x, tn_attr_float(node, "alpha")));
    tn_set_output(b, 0, tn_mul(b, x, gate));
}

/* Transposing the batch moves the first axis to just before the last. */
static tn_value *arrange_factor(tn_builder *b, tn_value *x, bool batch, bool matrix)
{
    if (batch) {
        int64_t perm[TN_MAX_RANK];
        int rank = tn_rank(b, x);
        for (int i = 0; i < rank; i++)
            perm[i] = i < rank - 1 ? (i + 1) % (rank - 1) : i;
        x = tn_transpose(b, x, perm, rank);
    }
    return matrix ? tn_swap_last_axes(b, x) : x;
}

static void unfuse_matmul(tn_builder *b, const tn_node *node)
{
    tn_value *left = arrange_factor(b, tn_input(node, 0), tn_attr_int(node, "transBatchA") != 0,
                                    tn_attr_int(node, "transA") != 0);
    tn_value *right = arrange_factor(b, tn_input(node, 1), tn_attr_int(node, "transBatchB") != 0,
                                     tn_attr_int(node, "transB") != 0);
    left = tn_at_least_float32(b, left);
    right = tn_at_least_float32(b, right);
    tn_set_result(b, node, 0,
                  tn_scaled_by(b, tn_matmul(b, left, right), tn_attr_float(node, "alpha")));
}

static double fused_matmul_cost(const tn_call *c)
{
    int depth_axis = -1;
    if (c->in[0]->rank > 1 && tn_attr_int(c->node, "transA"))
        depth_axis = tn_attr_int(c->node, "transBatchA") ? 0 : -2;
    return 2.0 * (double)tn_count(c->out[0]) * (double)TN_MAX(tn_size_at(c->in[0], depth_axis), 0);
}

static tn_value *apply_activation(tn_builder *b, const tn_node *node, tn_value *x, double first,
                                  double second)
{
    const char *name = tn_attr_string(node, "activation");
    if (!*name)
        return x;
    if (tn_word_index("Relu Sigmoid Tanh Softplus Softsign", name) >= 0)
        return tn_unary(b, name, x);
    if (tn_word_index("LeakyRelu Elu ThresholdedRelu", name) >= 0)
        return tn_emit(b, name, TN_IN(x), TN_ATTRS(tn_float("alpha", first)));
    if (!strcmp(name, "HardSigmoid"))
        return tn_emit(b, name, TN_IN(x),
                       TN_ATTRS(tn_float("alpha", first), tn_float("beta", second)));
    if (!strcmp(name, "Selu"))
        return tn_emit(b, name, TN_IN(x),
                       TN_ATTRS(tn_float("alpha", first), tn_float("gamma", second)));
    if (strcmp(name, "Clip") != 0)
        tn_builder_fail(b, TN_UNSUPPORTED, "tenon does not know its activation, '%s'", name);
    tn_value *lowest = tn_scalar_like(b, x, first);
    return tn_emit(b, "Clip", TN_IN(x, lowest, tn_scalar_like(b, x, second)), TN_NO_ATTRS);
}

static void unfuse_gemm(tn_builder *b, const tn_node *node)
{
    tn_value *y = tn_emit(b, "Gemm", tn_inputs_of(node),
                          TN_ATTRS(tn_attr_of(node, "alpha"), tn_attr_of(node, "beta"),
                                   tn_attr_of(node, "transA"), tn_attr_of(node, "transB")));
    bool is_selu = tn_attr_is(node, "activation", "Selu");
    double second = tn_attr_float(node, is_selu ? "activation_gamma" : "activation_beta");
    tn_set_output(b, 0,
                  apply_activation(b, node, y, tn_attr_float(node, "activation_alpha"), second));
}

static void unfuse_conv(tn_builder *b, const tn_node *node)
{
    size_t count;
    const float *numbers = tn_attr_floats(node, "activation_params", &count);
    tn_value *y = tn_emit(b, "Conv", TN_IN(tn_input(node, 0), tn_input(node, 1), tn_input(node, 2)),
                          TN_ATTRS(tn_attr_of(node, "auto_pad"), tn_attr_of(node, "dilations"),
                                   tn_attr_of(node, "group"), tn_attr_of(node, "kernel_shape"),
                                   tn_attr_of(node, "pads"), tn_attr_of(node, "strides")));
    y = tn_add_optional(b, y, tn_input(node, 3));
    tn_set_output(
        b, 0, apply_activation(b, node, y, count > 0 ? numbers[0] : 0, count > 1 ? numbers[1] : 0));
}

static double fused_conv_cost(const tn_call *c)
{
    return tn_convolution_cost(c->out[0], c->in[1]);
}

/* The outputs for statistics, which only training fills, are refused if they are used. */
static void refuse_statistics(tn_builder *b, const tn_node *node)
{
    if (tn_output_is_used(node, 1) || tn_output_is_used(node, 2))
        tn_builder_fail(b, TN_UNSUPPORTED, "its outputs for training are not supported");
}

static void unfuse_rms_norm(tn_builder *b, const tn_node *node)
{
    refuse_statistics(b, node);
    tn_set_output(b, 0,
                  tn_emit(b, "RMSNormalization", tn_inputs_of(node),
                          TN_ATTRS(tn_attr_of(node, "axis"), tn_attr_of(node, "epsilon"))));
}

/* Unlike ONNX's later one, it lets the scale and bias have another type than the input. */
static void standardize_layer_norm(tn_builder *b, const tn_node *node)
{
    refuse_statistics(b, node);
    bool is_mixed = tn_input(node, 0)->tensor.dtype != tn_input(node, 1)->tensor.dtype;
    tn_value *inputs[3];
    for (int i = 0; i < 3; i++)
        inputs[i] = is_mixed ? tn_at_least_float32(b, tn_input(node, i)) : tn_input(node, i);
    tn_set_result(b, node, 0,
                  tn_emit(b, "LayerNormalization", (tn_inputs){inputs, inputs[2] ? 3 : 2},
                          TN_ATTRS(tn_attr_of(node, "axis"), tn_attr_of(node, "epsilon"))));
}

static void unfuse_skip_norm(tn_builder *b, const tn_node *node)
{
    bool centred = strcmp(node->type, "SkipLayerNormalization") == 0;
    refuse_statistics(b, node);
    tn_value *sum = tn_at_least_float32(b, tn_input(node, 0));
    sum = tn_add_optional(b, sum, tn_at_least_float32(b, tn_input(node, centred ? 4 : 3)));
    sum = tn_add(b, sum, tn_at_least_float32(b, tn_input(node, 1)));
    tn_value *gamma = tn_at_least_float32(b, tn_input(node, 2));
    tn_value *beta = centred ? tn_at_least_float32(b, tn_input(node, 3)) : NULL;
    tn_set_result(b, node, 0,
                  tn_emit(b, centred ? "LayerNormalization" : "RMSNormalization",
                          (tn_inputs){(tn_value *[]){sum, gamma, beta}, centred ? 3 : 2},
                          TN_ATTRS(tn_attr_of(node, "epsilon"))));
    tn_set_result(b, node, 3, sum);
}

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };

/* The quantized form has no position_ids. It goes on with five scales and five zero points. */
static bool has_quantized_tables(const tn_node *node)
{
    return node->input_count > POSITION_IDS + 1;
}

/* The rows of a table that `ids` names, or all of it, in float32. */
static tn_value *look_up(tn_builder *b, const tn_node *node, int table, tn_value *ids)
{
    tn_value *rows = ids ? tn_gather(b, tn_input(node, table), ids, 0) : tn_input(node, table);
    if (!has_quantized_tables(node))
        return tn_at_least_float32(b, rows);
    int scale = POSITION_IDS + table - WORDS;
    return tn_emit(b, "DequantizeLinear",
                   TN_IN(rows, tn_input(node, scale), tn_input(node, scale + 5)), TN_NO_ATTRS);
}

static void unfuse_embedding(tn_builder *b, const tn_node *node)
{
    tn_value *ids = tn_input(node, IDS), *positions = tn_input(node, POSITION_IDS);
    if (!positions || has_quantized_tables(node))
        positions = tn_iota(b, tn_size_of(b, ids, 1));
    tn_value *sum = look_up(b, node, WORDS, ids);
    sum = tn_add(b, sum, look_up(b, node, POSITIONS, positions));
    if (tn_input(node, SEGMENT_IDS))
        sum = tn_add(b, sum, look_up(b, node, SEGMENTS, tn_input(node, SEGMENT_IDS)));
    tn_value *gamma = look_up(b, node, GAMMA, NULL), *beta = look_up(b, node, BETA, NULL);
    tn_set_result(b, node, 0,
                  tn_emit(b, "LayerNormalization", TN_IN(sum, gamma, beta),
                          TN_ATTRS(tn_attr_of(node, "epsilon"))));

    tn_value *mask = tn_input(node, MASK);
    tn_set_result(b, node, 1,
                  mask ? tn_reduce(b, "ReduceSum", mask, TN_INTS(1), TN_DROP_DIMS)
                       : tn_zeros_shaped(b, TN_INT32, tn_size_list(b, ids, 0, 1)));
    tn_set_result(b, node, 2, sum);
}

#define FOR_EACH_TABLE(suffix, types, group)                                                       \
    ONE("word_embedding" suffix, types, group), ONE("position_embedding" suffix, types, group),    \
        MAYBE("segment_embedding" suffix, types, group), ONE("gamma" suffix, types, group),        \
        ONE("beta" suffix, types, group)
#define TOKENS ONE("input_ids", INT32, 0), MAYBE("segment_ids", INT32, 0)
#define SKIP_NORM_OUTPUTS                                                                          \
    FORMALS(DATA("output"), MAYBE("mean", FLOAT32, 0), MAYBE("inv_std_var", FLOAT32, 0),           \
            MAYBE_DATA("input_skip_bias_sum"))

static const tn_signature simplified_norm = {
    "SimplifiedLayerNormalization",
    1,
    FORMALS(DATA("X"), ONE("scale", FLOATS, 2)),
    FORMALS(ONE("Y", FLOATS, 2), MAYBE("inv_std_var", FLOAT32, 0)),
    ATTRS(INT("axis", -1), FLOAT("epsilon", 1e-5f), INT("stash_type", 1)),
};

static const tn_signature early_layer_norm = {
    "LayerNormalization",
    1,
    FORMALS(DATA("X"), ONE("Scale", FLOATS, 2), MAYBE("B", FLOATS, 2)),
    FORMALS(ONE("Y", FLOATS, 2), MAYBE("Mean", FLOAT32, 0), MAYBE("InvStdDev", FLOAT32, 0)),
    ATTRS(INT("axis", -1), FLOAT("epsilon", 1e-5f), INT("stash_type", 1)),
};

static const tn_op ops[] = {
    MICROSOFT_RULE("Gelu", unfuse_gelu, FORMALS(DATA("X")), FORMALS(DATA("Y")), NULL),
    MICROSOFT_RULE("BiasGelu", unfuse_gelu, FORMALS(DATA("A"), DATA("B")), FORMALS(DATA("C")),
                   NULL),
    MICROSOFT_RULE("FastGelu", unfuse_gelu, FORMALS(DATA("X"), MAYBE_DATA("bias")),
                   FORMALS(DATA("Y")), NULL),
    MICROSOFT_RULE("QuickGelu", unfuse_quick_gelu, FORMALS(DATA("X")), FORMALS(DATA("Y")),
                   ATTRS(FLOAT("alpha", 1.702f))),
    MICROSOFT_RULE("FusedMatMul", unfuse_matmul, FORMALS(DATA("A"), DATA("B")), FORMALS(DATA("Y")),
                   ATTRS(FLOAT("alpha", 1), INT("transA", 0), INT("transB", 0),
                         INT("transBatchA", 0), INT("transBatchB", 0)),
                   .cost = fused_matmul_cost),
    MICROSOFT_RULE("FusedGemm", unfuse_gemm, FORMALS(DATA("A"), DATA("B"), MAYBE_DATA("C")),
                   FORMALS(DATA("Y")),
                   ATTRS(FLOAT("alpha", 1), FLOAT("beta", 1), INT("transA", 0), INT("transB", 0),
                         FREE("activation", STRING), FREE("activation_alpha", FLOAT),
                         FREE("activation_beta", FLOAT), FREE("activation_gamma", FLOAT)),
                   .cost = fused_matmul_cost),
    MICROSOFT_RULE("FusedConv", unfuse_conv,
                   FORMALS(DATA("X"), DATA("W"), MAYBE_DATA("B"), MAYBE_DATA("Z")),
                   FORMALS(DATA("Y")),
                   ATTRS(FREE("auto_pad", STRING), FREE("dilations", INTS), INT("group", 1),
                         FREE("kernel_shape", INTS), FREE("pads", INTS), FREE("strides", INTS),
                         FREE("activation", STRING), FREE("activation_params", FLOATS)),
                   .cost = fused_conv_cost),
    MICROSOFT_RULE(
        "SkipLayerNormalization", unfuse_skip_norm,
        FORMALS(DATA("input"), DATA("skip"), DATA("gamma"), MAYBE_DATA("beta"), MAYBE_DATA("bias")),
        SKIP_NORM_OUTPUTS, ATTRS(FLOAT("epsilon", 1e-12f))),
    MICROSOFT_RULE("SkipSimplifiedLayerNormalization", unfuse_skip_norm,
                   FORMALS(DATA("input"), DATA("skip"), DATA("gamma"), MAYBE_DATA("bias")),
                   SKIP_NORM_OUTPUTS, ATTRS(FLOAT("epsilon", 1e-12f))),
    MICROSOFT_RULE(
        "EmbedLayerNormalization", unfuse_embedding,
        FORMALS(TOKENS, FOR_EACH_TABLE("", FLOATS, 1), MAYBE("mask", INT32, 0),
                MAYBE("position_ids", INT32, 0)),
        FORMALS(DATA("output"), MAYBE("mask_index", INT32, 0), MAYBE_DATA("embedding_sum")),
        ATTRS(FLOAT("epsilon", 1e-12f), FREE("mask_index_type", INT))),
    MICROSOFT_RULE("QEmbedLayerNormalization", unfuse_embedding,
                   FORMALS(TOKENS, FOR_EACH_TABLE("_quant", BYTES, 1), MAYBE("mask", INT32, 0),
                           FOR_EACH_TABLE("_scale", FLOAT32, 0),
                           FOR_EACH_TABLE("_zero_point", BYTES, 1)),
                   FORMALS(ONE("layernorm_out", FLOAT32, 0), MAYBE("mask_index_out", INT32, 0)),
                   ATTRS(FLOAT("epsilon", 1e-12f), FREE("mask_index_type", INT))),
    /* ONNX Runtime writes these two into ONNX's own domain, which has the first from opset 17. */
    {.name = "LayerNormalization",
     .since = 1,
     .signature = &early_layer_norm,
     .rules = {TN_RULE(standardize_layer_norm)}},
    {.name = "SimplifiedLayerNormalization",
     .since = 1,
     .signature = &simplified_norm,
     .rules = {TN_RULE(unfuse_rms_norm)}},
    {.domain = TN_MICROSOFT,
     .name = "SimplifiedLayerNormalization",
     .since = 1,
     .signature = &simplified_norm,
     .rules = {TN_RULE(unfuse_rms_norm)}},
};

TN_OP_FAMILY(tn_microsoft_fused_ops, ops);

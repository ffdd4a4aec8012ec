/* What ONNX Runtime's optimizer fuses: activations, products and normalizations. */
#include "ops/network/contrib.h"
#include "ops/network/convolve.h"
#include "ops/network/expect.h"
#include "ops/network/idioms.h"

#include <stdio.h>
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

/* The activations, with the names of the numbers that each needs. */
static const struct activation {
    const char *name, *numbers[2];
} activations[] = {
    {"Celu", {"alpha"}},
    {"Clip", {"min", "max"}},
    {"Elu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"LeakyRelu", {"alpha"}},
    {"ParametricSoftplus", {"alpha", "beta"}},
    {"ScaledTanh", {"alpha", "beta"}},
    {"Selu", {"alpha", "gamma"}},
    {"ThresholdedRelu", {"alpha"}},
};

/* FusedConv has its activation's numbers in one list, and FusedGemm in an attribute each. */
static tn_attr activation_number(tn_builder *b, const tn_node *node, const char *name, size_t index)
{
    if (!name)
        return TN_SKIPPED_ATTR;
    char own[32] = "activation_params";
    size_t count;
    const float *list = tn_attr_floats(node, own, &count);
    if (index < count)
        return tn_float(name, list[index]);
    if (!tn_signature_attr(node->signature, own))
        snprintf(own, sizeof own, "activation_%s", name);
    if (count > 0 || !tn_attr_given(node, own))
        tn_builder_fail(b, TN_INVALID_MODEL, "its activation, %s, needs its %s in '%s'",
                        tn_attr_string(node, "activation"), name, own);
    return tn_float(name, tn_attr_float(node, own));
}

static tn_value *apply_activation(tn_builder *b, const tn_node *node, tn_value *x)
{
    const char *name = tn_attr_string(node, "activation");
    tn_attr numbers[2] = {0};
    for (size_t i = 0; i < TN_COUNT(activations); i++)
        for (size_t k = 0; k < 2 && !strcmp(name, activations[i].name); k++)
            numbers[k] = activation_number(b, node, activations[i].numbers[k], k);
    if (!strcmp(name, "Clip")) {
        tn_value *lowest = tn_scalar_like(b, x, numbers[0].f);
        return tn_emit(b, name, TN_IN(x, lowest, tn_scalar_like(b, x, numbers[1].f)), TN_NO_ATTRS);
    }
    if (!strcmp(name, "ScaledTanh") || !strcmp(name, "ParametricSoftplus")) {
        const char *plain = !strcmp(name, "ScaledTanh") ? "Tanh" : "Softplus";
        return tn_scaled_by(b, tn_unary(b, plain, tn_scaled_by(b, x, numbers[1].f)), numbers[0].f);
    }
    return *name ? tn_emit(b, name, TN_IN(x), (tn_attrs){numbers, 2}) : x;
}

static void unfuse_gemm(tn_builder *b, const tn_node *node)
{
    tn_value *y = tn_emit(b, "Gemm", tn_inputs_of(node),
                          TN_ATTRS(tn_attr_of(node, "alpha"), tn_attr_of(node, "beta"),
                                   tn_attr_of(node, "transA"), tn_attr_of(node, "transB")));
    tn_set_output(b, 0, apply_activation(b, node, y));
}

static void unfuse_conv(tn_builder *b, const tn_node *node)
{
    tn_value *y = tn_emit(b, "Conv", TN_IN(tn_input(node, 0), tn_input(node, 1), tn_input(node, 2)),
                          TN_ATTRS(tn_attr_of(node, "auto_pad"), tn_attr_of(node, "dilations"),
                                   tn_attr_of(node, "group"), tn_attr_of(node, "kernel_shape"),
                                   tn_attr_of(node, "pads"), tn_attr_of(node, "strides")));
    tn_set_output(b, 0, apply_activation(b, node, tn_add_optional(b, y, tn_input(node, 3))));
}

static double fused_conv_cost(const tn_call *c)
{
    return tn_convolution_cost(c->out[0], c->in[1]);
}

/* Sets the output that holds what RMSNormalization multiplies by, if it is used. */
static void report_inverse_rms(tn_builder *b, const tn_node *node, int index, tn_value *x,
                               int64_t first_axis)
{
    if (!tn_output_is_used(node, index))
        return;
    int64_t axes[TN_MAX_RANK];
    int count = tn_axes_from(b, x, first_axis, axes);
    x = tn_at_least_float32(b, x);
    tn_value *mean = tn_reduce(b, "ReduceMean", tn_mul(b, x, x), axes, count, TN_KEEP_DIMS);
    mean = tn_with_number(b, "Add", mean, tn_attr_float(node, "epsilon"));
    tn_set_result(b, node, index, tn_unary(b, "Reciprocal", tn_unary(b, "Sqrt", mean)));
}

/* Sets output 0, and the mean and the inverse deviation if either is used. */
static void set_layer_norm(tn_builder *b, const tn_node *node, tn_inputs x_scale_bias)
{
    tn_value *results[3];
    int count = tn_output_is_used(node, 1) || tn_output_is_used(node, 2) ? 3 : 1;
    tn_emit_many(b, "LayerNormalization", x_scale_bias,
                 TN_ATTRS(tn_attr_of(node, "axis"), tn_attr_of(node, "epsilon")), results, count);
    for (int i = 0; i < count; i++)
        tn_set_result(b, node, i, results[i]);
}

static void unfuse_rms_norm(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0,
                  tn_emit(b, "RMSNormalization", tn_inputs_of(node),
                          TN_ATTRS(tn_attr_of(node, "axis"), tn_attr_of(node, "epsilon"))));
    report_inverse_rms(b, node, 1, tn_input(node, 0), tn_attr_int(node, "axis"));
}

/* Unlike ONNX's later one, it lets the scale and bias have another type than the input. */
static void standardize_layer_norm(tn_builder *b, const tn_node *node)
{
    bool is_mixed = tn_input(node, 0)->tensor.dtype != tn_input(node, 1)->tensor.dtype;
    tn_value *inputs[3];
    for (int i = 0; i < 3; i++)
        inputs[i] = is_mixed ? tn_at_least_float32(b, tn_input(node, i)) : tn_input(node, i);
    set_layer_norm(b, node, (tn_inputs){inputs, 3});
}

static void unfuse_skip_norm(tn_builder *b, const tn_node *node)
{
    bool centred = strcmp(node->type, "SkipLayerNormalization") == 0;
    tn_value *sum = tn_at_least_float32(b, tn_input(node, 0));
    sum = tn_add_optional(b, sum, tn_at_least_float32(b, tn_input(node, centred ? 4 : 3)));
    sum = tn_add(b, sum, tn_at_least_float32(b, tn_input(node, 1)));
    tn_value *gamma = tn_at_least_float32(b, tn_input(node, 2));
    tn_set_result(b, node, 3, sum);
    if (centred) {
        set_layer_norm(b, node, TN_IN(sum, gamma, tn_at_least_float32(b, tn_input(node, 3))));
        return;
    }
    tn_set_result(
        b, node, 0,
        tn_emit(b, "RMSNormalization", TN_IN(sum, gamma), TN_ATTRS(tn_attr_of(node, "epsilon"))));
    if (tn_output_is_used(node, 1))
        tn_set_result(b, node, 1,
                      tn_zeros_shaped(b, TN_FLOAT32, tn_shape_of(b, tn_slice(b, sum, -1, 0, 1))));
    report_inverse_rms(b, node, 2, sum, -1);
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
    if (mask)
        mask = tn_cast(b, tn_with_number(b, "Equal", mask, 1), TN_INT32);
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
                   ATTRS(PRODUCT_ATTRS, FLAG("transBatchA", 0), FLAG("transBatchB", 0)),
                   .cost = fused_matmul_cost),
    MICROSOFT_RULE("TransposeMatMul", unfuse_matmul, FORMALS(DATA("A"), DATA("B")),
                   FORMALS(DATA("Y")), ATTRS(PRODUCT_ATTRS), .cost = fused_matmul_cost),
    MICROSOFT_RULE("FusedGemm", unfuse_gemm, FORMALS(DATA("A"), DATA("B"), MAYBE_DATA("C")),
                   FORMALS(DATA("Y")),
                   ATTRS(PRODUCT_ATTRS, FLOAT("beta", 1),
                         CHOICE("activation",
                                "Celu|Elu|HardSigmoid|LeakyRelu|ParametricSoftplus|Relu|"
                                "ScaledTanh|Selu|Sigmoid|Softplus|Softsign|Tanh|ThresholdedRelu|"),
                         FREE("activation_alpha", FLOAT), FREE("activation_beta", FLOAT),
                         FREE("activation_gamma", FLOAT)),
                   .cost = fused_matmul_cost),
    MICROSOFT_RULE(
        "FusedConv", unfuse_conv, FORMALS(DATA("X"), DATA("W"), MAYBE_DATA("B"), MAYBE_DATA("Z")),
        FORMALS(DATA("Y")),
        ATTRS(WINDOW_ATTRS, FREE("dilations", INTS), INT("group", 1),
              CHOICE("activation", "Clip|HardSigmoid|HardSwish|LeakyRelu|Relu|Sigmoid|Tanh|"),
              FREE("activation_params", FLOATS)),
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

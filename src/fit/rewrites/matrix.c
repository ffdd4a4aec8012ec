/* Rewrites between MatMul, Gemm and 1x1 convolution. */
#include "fit/rewrites/common.h"

static bool is_weight_matrix(const tn_value *value)
{
    return value->is_constant && value->tensor.rank == 2 && tn_is_fixed(value) &&
           tn_holds_floats(value);
}

static tn_value *transposed(tn_builder *b, tn_value *matrix)
{
    return tn_transpose(b, matrix, TN_INTS(1, 0));
}

static tn_value *scaled(tn_builder *b, tn_value *x, double factor)
{
    return !x || factor == 1 ? x : tn_with_number(b, "Mul", x, factor);
}

/* ---- MatMul ---- */

/* `bias` may be NULL. */
static tn_value *product_by_gemm(tn_builder *b, const tn_node *product, tn_value *bias)
{
    tn_value *x = product->inputs[0], *weights = product->inputs[1];
    tn_dim rows = tn_dim_product(&b->module->dims, x->tensor.dims, tn_rank(b, x) - 1);
    tn_value *flat = tn_view(b, x, TN_INTS(rows, weights->tensor.dims[0]));
    return tn_emit(b, "Gemm", TN_IN(flat, weights, bias), TN_NO_ATTRS);
}

static void matmul_as_gemm(tn_builder *b, const tn_node *node)
{
    if (is_weight_matrix(node->inputs[1]))
        tn_set_viewed_output(b, node, product_by_gemm(b, node, NULL));
}

static bool is_bias_for(const tn_value *bias, const tn_value *product)
{
    const tn_tensor *tensor = &bias->tensor, *out = &product->tensor;
    return bias->is_constant && tn_is_fixed(bias) && tensor->rank >= 1 &&
           tensor->rank <= out->rank &&
           tensor->dims[tensor->rank - 1] == out->dims[out->rank - 1] &&
           tn_count(tensor) == (size_t)tensor->dims[tensor->rank - 1];
}

static void matmul_and_bias_as_gemm(tn_builder *b, const tn_node *node)
{
    int side = node->inputs[0]->is_constant;
    tn_value *product = node->inputs[side], *bias = node->inputs[!side];
    const tn_node *matmul = tn_made_by(product, "MatMul");
    if (!matmul || !tn_only_consumer(product) || !is_weight_matrix(matmul->inputs[1]) ||
        !is_bias_for(bias, product))
        return;
    b->origin = matmul->origin;
    tn_value *sum = product_by_gemm(b, matmul, tn_reshape(b, bias, TN_INTS(-1)));
    if (sum->producer)
        sum->producer->name = matmul->name;
    tn_set_viewed_output(b, node, sum);
}

/* Weights on the left mix the rows of each matrix, as a convolution mixes channels. */
static void left_matmul_as_convolution(tn_builder *b, const tn_node *node)
{
    tn_value *weights = node->inputs[0], *x = node->inputs[1];
    int rank = x->tensor.rank;
    if (!is_weight_matrix(weights) || rank < 2)
        return;
    const tn_dim *dims = x->tensor.dims, *sizes = weights->tensor.dims;
    tn_dim batch = tn_dim_product(&b->module->dims, dims, rank - 2);
    tn_value *image = tn_view(b, x, TN_INTS(batch, sizes[1], 1, dims[rank - 1]));
    tn_value *kernel = tn_reshape(b, weights, TN_INTS(sizes[0], sizes[1], 1, 1));
    tn_set_viewed_output(b, node, tn_binary(b, "Conv", image, kernel));
}

/* ---- Gemm ---- */

static void transpose_first_operand(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *rows;
    if (!tn_attr_int(node, "transA") || x->tensor.rank != 2)
        return;
    size_t count;
    const tn_node *earlier = tn_made_by(x, "Transpose");
    const int64_t *perm = earlier ? tn_attr_ints(earlier, "perm", &count) : NULL;
    if (earlier && (count == 0 || perm[0] == 1))
        rows = earlier->inputs[0];
    else if (x->tensor.dims[0] == 1 || x->tensor.dims[1] == 1)
        rows = tn_view(b, x, TN_INTS(x->tensor.dims[1], x->tensor.dims[0]));
    else
        rows = tn_as_glue(transposed(b, x));
    tn_restate(b, node, tn_inputs_with(b, node, 0, rows), TN_ATTRS(tn_without("transA")));
}

/* The weights times alpha, transposed or not as `is_transposed` asks. */
static tn_value *plain_weights(tn_builder *b, const tn_node *node, bool is_transposed)
{
    tn_value *weights = scaled(b, node->inputs[1], tn_attr_float(node, "alpha"));
    return (tn_attr_int(node, "transB") != 0) == is_transposed ? weights : transposed(b, weights);
}

static tn_value *plain_bias(tn_builder *b, const tn_node *node)
{
    double beta = tn_attr_float(node, "beta");
    return beta == 0 ? NULL : scaled(b, tn_input(node, 2), beta);
}

static void restate_gemm(tn_builder *b, const tn_node *node, bool is_transposed)
{
    if (!is_weight_matrix(node->inputs[1]))
        return;
    tn_value *weights = plain_weights(b, node, is_transposed);
    tn_value *bias = plain_bias(b, node);
    if (bias && bias->tensor.rank == 2 && is_bias_for(bias, node->outputs[0]))
        bias = tn_reshape(b, bias, TN_INTS(-1));
    tn_restate(b, node, TN_IN(node->inputs[0], weights, bias),
               TN_ATTRS(tn_without("alpha"), tn_without("beta"), tn_int("transB", is_transposed)));
}

static void gemm_with_plain_weights(tn_builder *b, const tn_node *node)
{
    restate_gemm(b, node, false);
}

static void gemm_with_transposed_weights(tn_builder *b, const tn_node *node)
{
    restate_gemm(b, node, true);
}

static void gemm_as_convolution(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *given = tn_input(node, 2);
    if (!is_weight_matrix(node->inputs[1]) || tn_attr_int(node, "transA") || x->tensor.rank != 2)
        return;
    tn_value *weights = plain_weights(b, node, true), *bias = plain_bias(b, node);
    const tn_dim *sizes = weights->tensor.dims;
    bool is_channel_bias = bias && is_bias_for(given, node->outputs[0]);
    tn_value *image = tn_view(b, x, TN_INTS(x->tensor.dims[0], sizes[1], 1, 1));
    tn_value *kernel = tn_reshape(b, weights, TN_INTS(sizes[0], sizes[1], 1, 1));
    tn_value *own_bias = is_channel_bias ? tn_reshape(b, bias, TN_INTS(-1)) : NULL;
    tn_value *planes = tn_emit(b, "Conv", TN_IN(image, kernel, own_bias), TN_NO_ATTRS);
    tn_value *rows = tn_view(b, planes, TN_INTS(x->tensor.dims[0], sizes[0]));
    tn_set_output(b, 0, bias && !is_channel_bias ? tn_add(b, rows, bias) : rows);
}

static void add_zero_bias(tn_builder *b, const tn_node *node)
{
    const tn_tensor *scale = &node->inputs[1]->tensor;
    if (!tn_input(node, 2) && tn_is_fixed(node->inputs[1]))
        tn_restate(b, node,
                   tn_inputs_with(b, node, 2, tn_blank(b, scale->dtype, scale->dims, scale->rank)),
                   TN_NO_ATTRS);
}

const tn_rewrite tn_matrix_rewrites[] = {
    TN_RESTATEMENT("LayerNormalization", add_zero_bias, "it gets a bias of zeros"),
    TN_REWRITE("MatMul", matmul_as_gemm, NULL),
    TN_REWRITE("MatMul", left_matmul_as_convolution, NULL),
    TN_RESTATEMENT("Gemm", gemm_with_plain_weights, "its settings are folded into its weights"),
    TN_RESTATEMENT("Gemm", gemm_with_transposed_weights,
                   "its settings are folded into its weights"),
    TN_REWRITE("Gemm", transpose_first_operand, "its first operand is transposed beforehand"),
    TN_REWRITE("Gemm", gemm_as_convolution, NULL),
    TN_END_OF_REWRITES};

const tn_rewrite tn_matrix_merges[] = {TN_REWRITE("Add", matmul_and_bias_as_gemm, NULL),
                                       TN_END_OF_REWRITES};

/* Dense layers as Gemm, and the pooling before them, as accelerators expect them. */
#include "ops/formula.h"
#include "ops/match.h"
#include "passes/rules.h"

static bool is_dense_layer(const tn_node *node)
{
    return (tn_is(node, "MatMul") || tn_is(node, "Gemm")) && node->inputs[0]->tensor.rank == 2 &&
           !node->inputs[0]->is_constant && node->inputs[1]->tensor.rank == 2 &&
           node->inputs[1]->is_constant && tn_dtype_is_float(node->inputs[1]->tensor.dtype) &&
           !tn_attr_int(node, "transA");
}

static void emit_gemm(tn_builder *b, const tn_node *layer, tn_value *x, tn_value *weights,
                      bool is_transposed, tn_attr beta, tn_value *bias)
{
    tn_attr transposed = is_transposed ? tn_int("transB", 1) : (tn_attr){0};
    tn_set_output(b, 0,
                  tn_emit(b, "Gemm", TN_IN(x, weights, bias),
                          TN_ATTRS(tn_attr_of(layer, "alpha"), beta, transposed)));
}

static void add_bias(tn_builder *b, const tn_node *sum)
{
    int side = !is_dense_layer(sum->inputs[0]->producer);
    const tn_node *layer = sum->inputs[side]->producer;
    if (!is_dense_layer(layer) || tn_input(layer, 2) || !tn_only_consumer(layer->outputs[0]) ||
        !sum->inputs[!side]->is_constant ||
        !tn_shape_same(&layer->outputs[0]->tensor, &sum->outputs[0]->tensor))
        return;
    b->origin = layer->origin;
    emit_gemm(b, layer, layer->inputs[0], layer->inputs[1], tn_attr_int(layer, "transB"),
              (tn_attr){0}, sum->inputs[!side]);
}

void tn_make_gemm(tn_builder *b, const tn_node *node)
{
    if (tn_is(node, "Add") && node->opset >= 7)
        add_bias(b, node);
    if (!is_dense_layer(node))
        return;
    /* Reading the weights as they lie saves a copy of them. */
    int64_t perm[2] = {0, 1};
    const tn_node *transpose = tn_made_by(node->inputs[1], "Transpose");
    if (transpose)
        tn_read_perm(transpose, perm);
    bool swaps = perm[0] == 1;
    if (swaps || tn_is(node, "MatMul"))
        emit_gemm(b, node, node->inputs[0], swaps ? transpose->inputs[0] : node->inputs[1],
                  swaps != (tn_attr_int(node, "transB") != 0), tn_attr_of(node, "beta"),
                  tn_input(node, 2));
}

/* Reorders the input features of the weights from those after `transpose` to those before it. */
static tn_value *undo_transpose(tn_builder *b, const tn_node *gemm, const tn_node *transpose)
{
    const tn_tensor *features = &transpose->outputs[0]->tensor;
    tn_value *weights = gemm->inputs[1];
    int64_t perm[TN_MAX_RANK], back[TN_MAX_RANK], shape[TN_MAX_RANK];
    tn_read_perm(transpose, perm);
    if (!tn_attr_int(gemm, "transB"))
        weights = tn_transpose(b, weights, TN_INTS(1, 0));
    for (int i = 0; i < features->rank; i++) {
        back[perm[i]] = i;
        shape[i] = i == 0 ? weights->tensor.dims[0] : features->dims[i];
    }
    tn_value *moved =
        tn_transpose(b, tn_reshape(b, weights, shape, features->rank), back, features->rank);
    return tn_reshape(b, moved, weights->tensor.dims, 2);
}

void tn_flatten_into_gemm(tn_builder *b, const tn_node *node)
{
    const tn_node *view =
        tn_is(node, "Gemm") && is_dense_layer(node) ? node->inputs[0]->producer : NULL;
    if (!tn_is(view, "Reshape") && !tn_is(view, "Flatten"))
        return;
    tn_value *x = view->inputs[0], *weights = node->inputs[1];
    if (x->tensor.rank < 3 || !tn_dim_same(x->tensor.dims[0], view->outputs[0]->tensor.dims[0]))
        return;
    int64_t perm[TN_MAX_RANK] = {-1};
    const tn_node *transpose = tn_made_by(x, "Transpose");
    if (transpose)
        tn_read_perm(transpose, perm);
    bool folds = perm[0] == 0 && tn_dim_product(NULL, x->tensor.dims + 1, x->tensor.rank - 1) > 0;
    if (!folds && tn_is(view, "Flatten"))
        return;
    if (folds) {
        weights = undo_transpose(b, node, transpose);
        x = transpose->inputs[0];
    }
    b->origin = view->origin;
    x = tn_unary(b, "Flatten", x);
    b->origin = node->origin;
    emit_gemm(b, node, x, weights, folds || tn_attr_int(node, "transB"), tn_attr_of(node, "beta"),
              tn_input(node, 2));
}

void tn_make_global_pool(tn_builder *b, const tn_node *node)
{
    const unsigned height_and_width = 1U << 2 | 1U << 3;
    if (tn_is(node, "ReduceMean") && node->inputs[0]->tensor.rank == 4 &&
        tn_attr_int(node, "keepdims") && tn_reduced_axes(node) == height_and_width &&
        tn_is_usual_float(node->inputs[0]))
        tn_set_output(b, 0, tn_unary(b, "GlobalAveragePool", node->inputs[0]));
}

void tn_keep_embeddings_tied(tn_builder *b, const tn_node *node)
{
    const tn_node *transpose =
        tn_is(node, "MatMul") ? tn_made_by(node->inputs[1], "Transpose") : NULL;
    if (!transpose)
        return;
    tn_value *x = node->inputs[0], *table = transpose->inputs[0];
    if (!tn_is_float32(x, 2) || !table->is_constant || table->tensor.rank != 2 ||
        !tn_is_gathered(table))
        return;
    int64_t perm[2];
    tn_read_perm(transpose, perm);
    if (perm[0] == 0)
        return;

    tn_value *rows = tn_emit(b, "Flatten", TN_IN(x), TN_ATTRS(tn_int("axis", -1)));
    tn_value *product = tn_emit(b, "Gemm", TN_IN(rows, table), TN_ATTRS(tn_int("transB", 1)));
    tn_value *leading = tn_size_list(b, x, 0, -1);
    tn_value *shape = tn_concat(b, TN_IN(leading, tn_int_list(b, table->tensor.dims, 1)), 0);
    tn_set_output(b, 0, tn_reshape_to(b, product, shape));
}

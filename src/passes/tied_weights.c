/* Keeps tied embeddings as one table. */
#include "passes/tied_weights.h"

#include "cpu/step.h"
#include "ops/formula.h"

static void multiply_by_table(tn_builder *b, tn_node *node)
{
    const tn_node *transpose =
        tn_is(node, "MatMul") ? tn_made_by(node->inputs[1], "Transpose") : NULL;
    if (!transpose)
        return;
    tn_value *x = node->inputs[0], *table = transpose->inputs[0];
    if (!tn_is_float32(x, 2) || !table->is_constant || table->tensor.rank != 2 ||
        !tn_is_gathered(table))
        return;
    int perm[2];
    tn_read_perm(transpose, perm);
    if (perm[0] == 0)
        return;

    tn_value *rows = tn_emit(b, "Flatten", TN_IN(x), TN_ATTRS(tn_int("axis", -1)));
    tn_value *product = tn_emit(b, "Gemm", TN_IN(rows, table), TN_ATTRS(tn_int("transB", 1)));
    tn_value *leading = tn_size_list(b, x, 0, -1);
    tn_value *shape = tn_concat(b, TN_IN(leading, tn_int_list(b, table->tensor.dims, 1)), 0);
    tn_substitute(b, node->outputs[0], tn_reshape_to(b, product, shape));
}

tn_status tn_keep_embeddings_tied(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, multiply_by_table, err);
}

/* Fewer Expands and reshapes. */
#include "ops/formula.h"
#include "ops/match.h"
#include "ops/sizes.h"
#include "passes/rules.h"

enum { MOST_OPERANDS = 3 };

static tn_value *before_expanding(tn_value *value)
{
    return tn_made_by(value, "Expand") ? value->producer->inputs[0] : value;
}

static void drop_before_elementwise(tn_builder *b, const tn_node *node)
{
    tn_value *inputs[MOST_OPERANDS], *result;
    bool is_expanded = false;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = before_expanding(node->inputs[i]);
        is_expanded |= inputs[i] != node->inputs[i];
    }
    if (!is_expanded)
        return;
    tn_emit_like(b, node, (tn_inputs){inputs, node->input_count}, &result);
    for (int i = 0; i < node->input_count; i++)
        if (inputs[i] != node->inputs[i] &&
            !tn_shape_same(&result->tensor, &node->outputs[0]->tensor))
            result = tn_binary(b, "Expand", result, node->inputs[i]->producer->inputs[1]);
    tn_set_output(b, 0, result);
}

static bool has_same_matrices(const tn_tensor *a, const tn_tensor *b)
{
    return a->rank >= 2 && b->rank >= 2 &&
           tn_dim_same(a->dims[a->rank - 1], b->dims[b->rank - 1]) &&
           tn_dim_same(a->dims[a->rank - 2], b->dims[b->rank - 2]);
}

static void drop_before_product(tn_builder *b, const tn_node *node)
{
    tn_value *factors[2];
    for (int i = 0; i < 2; i++) {
        factors[i] = before_expanding(node->inputs[i]);
        if (!has_same_matrices(&factors[i]->tensor, &node->inputs[i]->tensor))
            factors[i] = node->inputs[i];
    }
    if (factors[0] == node->inputs[0] && factors[1] == node->inputs[1])
        return;
    tn_value *product = tn_matmul(b, factors[0], factors[1]);
    if (tn_shape_same(&product->tensor, &node->outputs[0]->tensor))
        tn_set_output(b, 0, product);
}

void tn_drop_expands(tn_builder *b, const tn_node *node)
{
    if (tn_is(node, "MatMul"))
        drop_before_product(b, node);
    else if (tn_has_trait(node, TN_ELEMENTWISE) && node->input_count <= MOST_OPERANDS &&
             !tn_is(node, "PRelu"))
        drop_before_elementwise(b, node);
}

/* A lone Transpose stays, since it may cancel against another. */
void tn_join_reshapes(tn_builder *b, const tn_node *node)
{
    const tn_node *inner = tn_keeps_order(node) ? node->inputs[0]->producer : NULL;
    const tn_tensor *out = &node->outputs[0]->tensor;
    if (tn_keeps_order(inner) && out->rank >= 0 &&
        !(tn_is(node, "Transpose") && tn_is(inner, "Transpose")))
        tn_set_output(b, 0, tn_reshape_sizes(b, inner->inputs[0], out->dims, out->rank));
}

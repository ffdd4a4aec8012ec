/* Keeping the Cast between 16-bit weights and a product, whose CPU kernel reads them as they are.
 */
#include "ops/formula.h"
#include "ops/infer.h"
#include "ops/match.h"
#include "passes/canonical.h"
#include "passes/driver.h"

static tn_value *widened_from(const tn_value *value)
{
    const tn_node *cast = tn_made_by(value, "Cast");
    tn_value *table = cast ? cast->inputs[0] : NULL;
    bool is_half =
        table && tn_dtype_in(table->tensor.dtype, TN_TYPE(TN_FLOAT16) | TN_TYPE(TN_BFLOAT16));
    return is_half && value->tensor.dtype == TN_FLOAT32 && table->is_constant && !table->producer &&
                   table->tensor.rank == 2 && tn_count(&table->tensor) > TN_SMALL_CONSTANT
               ? table
               : NULL;
}

tn_value *tn_half_factor(const tn_node *node, bool *is_transposed)
{
    if ((!tn_is(node, "MatMul") && !tn_is(node, "Gemm")) || !tn_is_float32(node->inputs[0], 1))
        return NULL;
    const tn_node *transpose = tn_made_by(node->inputs[1], "Transpose");
    tn_value *table = widened_from(transpose ? transpose->inputs[0] : node->inputs[1]);
    if (!table)
        return NULL;
    int64_t perm[2] = {0, 1};
    if (transpose)
        tn_read_perm(transpose, perm);
    *is_transposed = perm[0] != tn_attr_int(node, "transB");
    return table->tensor.dims[*is_transposed] % 2 == 0 ? table : NULL;
}

static void gather_before_widening(tn_builder *b, const tn_node *node)
{
    tn_value *table = tn_is(node, "Gather") ? widened_from(node->inputs[0]) : NULL;
    if (table && !node->inputs[1]->is_constant) {
        tn_value *rows = tn_gather(b, table, node->inputs[1], tn_attr_int(node, "axis"));
        tn_set_output(b, 0, tn_cast(b, rows, TN_FLOAT32));
    }
}

/* With several products, each would pack a copy. */
static void keep_if_only_multiplied(tn_node *node)
{
    bool is_transposed;
    if (!tn_half_factor(node, &is_transposed) || node->outputs[0]->is_constant)
        return;
    tn_value *factor = node->inputs[1];
    tn_value *widened = tn_made_by(factor, "Transpose") ? factor->producer->inputs[0] : factor;
    if (tn_only_consumer(factor) && tn_only_consumer(widened))
        factor->is_constant = widened->is_constant = false;
}

tn_status tn_keep_half_weights(tn_graph *graph, tn_error *err)
{
    TN_TRY(tn_run_sweep(graph, TN_RULES(gather_before_widening), err));
    for (tn_node *node = graph->first; node; node = node->next)
        keep_if_only_multiplied(node);
    return TN_OK;
}

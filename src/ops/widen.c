/* The rule that serves every operator on half-precision data. */
#include "ops/widen.h"

#include "ops/formula.h"
#include "ops/table.h"

static tn_value *retype(tn_builder *b, tn_value *x, tn_dtype dtype)
{
    tn_value *cast = tn_cast(b, x, dtype);
    if (cast != x && cast->producer)
        cast->producer->only_retypes = true;
    return cast;
}

static tn_value *widen(tn_builder *b, tn_value *x)
{
    if (!x || !tn_dtype_in(x->tensor.dtype, TN_TYPES_HALF))
        return x;
    const tn_node *cast = x->producer;
    if (cast && cast->only_retypes && cast->inputs[0]->tensor.dtype == TN_FLOAT32)
        return cast->inputs[0];
    return retype(b, x, TN_FLOAT32);
}

void tn_compute_in_float32(tn_builder *b, const tn_node *node)
{
    if (!node->op || !tn_needs_widening(node) || tn_has_subgraphs(node))
        return;
    tn_value **inputs = tn_builder_allocate(b, (size_t)node->input_count, sizeof(tn_value *));
    tn_value **outputs = tn_builder_allocate(b, (size_t)node->output_count, sizeof(tn_value *));
    if (!inputs || !outputs)
        return;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = widen(b, node->inputs[i]);
    tn_emit_like(b, node, (tn_inputs){inputs, node->input_count}, outputs);
    for (int i = 0; i < node->output_count; i++)
        tn_set_output(b, i, retype(b, outputs[i], node->outputs[i]->tensor.dtype));
}

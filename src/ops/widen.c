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

static void emit_widened(tn_builder *b, const tn_node *node)
{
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

void tn_compute_in_float32(tn_builder *b, const tn_node *node)
{
    if (node->op && tn_needs_widening(node) && !tn_has_subgraphs(node))
        emit_widened(b, node);
}

static bool passes_halves_on(const tn_node *node)
{
    const tn_tensor *out = node->output_count > 0 ? &node->outputs[0]->tensor : NULL;
    bool reads_them = false;
    if (!out || out->is_sequence || out->is_optional || !tn_dtype_in(out->dtype, TN_TYPES_HALF))
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *x = node->inputs[i];
        if (x && (x->tensor.is_sequence || x->tensor.is_optional))
            return false;
        reads_them |= x && x->tensor.dtype == out->dtype;
    }
    return reads_them;
}

/* A Cast that is cast again at once is there for its rounding, and stays. */
static void widen_cast(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    const tn_value *y = node->outputs[0];
    if (node->only_retypes)
        return;
    if (y->tensor.dtype == TN_FLOAT32 && x->producer && x->producer->only_retypes)
        tn_set_output(b, 0, widen(b, x));
    if (x->tensor.dtype != TN_FLOAT32 || !tn_dtype_in(y->tensor.dtype, TN_TYPES_HALF))
        return;
    for (const tn_use *use = y->uses; use; use = use->next)
        if (tn_is(use->node, "Cast"))
            return;
    tn_set_output(b, 0, retype(b, x, y->tensor.dtype));
}

void tn_hold_in_float32(tn_builder *b, const tn_node *node)
{
    if (tn_is(node, "Cast"))
        widen_cast(b, node);
    else if (node->op && !tn_has_subgraphs(node) && passes_halves_on(node))
        emit_widened(b, node);
    else
        tn_compute_in_float32(b, node);
}

/* Counting arithmetic operations. */
#include "ops/infer.h"

/* No operator's cost depends on more of its inputs or outputs than these. */
#define MOST_OPERANDS 16

static bool only_moves_data(const tn_op *op)
{
    return op && op->flags & (TN_OP_VIEW | TN_OP_SHAPE_ONLY);
}

double tn_call_cost(const tn_call *c)
{
    const tn_op *op = c->node->op;
    if (op && op->cost)
        return op->cost(c);
    double elements = 0;
    for (int i = 0; i < c->out_count && !only_moves_data(op); i++)
        elements += (double)tn_count(c->out[i]);
    return elements;
}

/* Gives false if the rank is unknown. */
static bool fix_sizes(tn_tensor *fixed, const tn_value *value)
{
    *fixed = value->tensor;
    fixed->rank = TN_MAX(fixed->rank, 0);
    for (int i = 0; i < fixed->rank; i++)
        fixed->dims[i] = fixed->dims[i] < 0 ? 1 : fixed->dims[i];
    return value->tensor.rank >= 0;
}

double tn_node_cost(const tn_node *node)
{
    tn_tensor inputs[MOST_OPERANDS], outputs[MOST_OPERANDS], *out[MOST_OPERANDS];
    const tn_tensor *in[MOST_OPERANDS];
    tn_error unread;
    tn_call c = {.node = node,
                 .in = in,
                 .out = out,
                 .in_count = TN_MIN(node->input_count, MOST_OPERANDS),
                 .out_count = TN_MIN(node->output_count, MOST_OPERANDS),
                 .err = &unread};
    bool has_ranks = true;
    double elements = 0;
    for (int i = 0; i < c.in_count; i++) {
        in[i] = node->inputs[i] ? &inputs[i] : NULL;
        has_ranks &= !in[i] || fix_sizes(&inputs[i], node->inputs[i]);
    }
    for (int i = 0; i < c.out_count; i++) {
        out[i] = &outputs[i];
        has_ranks &= fix_sizes(out[i], node->outputs[i]);
        elements += (double)tn_count(out[i]);
    }
    return has_ranks ? tn_call_cost(&c) : elements;
}

/* Recognizes activations and residual sums. */
#include "cpu/fuse/epilogue.h"

#include <math.h>

#include "ops/constant.h"

tn_value *tn_other_operand(const tn_node *node, const tn_value *x)
{
    return node->inputs[node->inputs[0] == x ? 1 : 0];
}

bool tn_read_number(const tn_value *operand, const tn_value *x, float *out)
{
    double number;
    if (!tn_scalar_value(operand, &number) || isnan(number) ||
        operand->tensor.rank > TN_MAX(x->tensor.rank, 0))
        return false;
    *out = (float)number;
    return true;
}

/* If `x` feeds only `x op number`, for Add, Mul or Div, gives the result. */
static tn_value *with_number(const tn_value *x, const char *op, float *number)
{
    tn_node *node = tn_only_consumer(x);
    if (!tn_is(node, op) || (tn_is(node, "Div") && node->inputs[0] != x))
        return NULL;
    return tn_read_number(tn_other_operand(node, x), x, number) ? node->outputs[0] : NULL;
}

static bool read_clip(const tn_node *node, tn_activation *out)
{
    tn_value *x = node->inputs[0], *low = tn_input(node, 1), *high = tn_input(node, 2);
    *out = (tn_activation){TN_ACTIVATION_CLIP, -INFINITY, INFINITY};
    return (!low || tn_read_number(low, x, &out->alpha)) &&
           (!high || tn_read_number(high, x, &out->beta));
}

bool tn_read_activation(const tn_node *node, const tn_value *x, tn_activation *out)
{
    if (!node || tn_input(node, 0) != x)
        return false;
    if (tn_is(node, "Clip"))
        return read_clip(node, out);

    float alpha = (float)tn_attr_float(node, "alpha"), beta = (float)tn_attr_float(node, "beta");
    if (tn_is(node, "Relu"))
        *out = (tn_activation){TN_ACTIVATION_CLIP, 0, INFINITY};
    else if (tn_is(node, "LeakyRelu"))
        *out = (tn_activation){TN_ACTIVATION_LEAKY_RELU, alpha, 0};
    else if (tn_is(node, "HardSigmoid"))
        *out = (tn_activation){TN_ACTIVATION_HARD_SIGMOID, alpha, beta};
    else if (tn_is(node, "HardSwish"))
        *out = (tn_activation){TN_ACTIVATION_HARD_SWISH, 1.0F / 6, 0.5F};
    else if (tn_is(node, "Sigmoid"))
        *out = (tn_activation){TN_ACTIVATION_SIGMOID, 0, 0};
    else if (tn_is(node, "Swish"))
        *out = (tn_activation){TN_ACTIVATION_SILU, alpha, 0};
    else if (tn_is(node, "Tanh"))
        *out = (tn_activation){TN_ACTIVATION_TANH, 0, 0};
    else if (tn_is(node, "Gelu") && tn_attr_is(node, "approximate", "tanh"))
        *out = (tn_activation){TN_ACTIVATION_GELU_TANH, 0, 0};
    else if (tn_is(node, "Gelu"))
        *out = (tn_activation){TN_ACTIVATION_GELU, 0, 0};
    else
        return false;
    return true;
}

/* Max(x, number), as MLX writes Relu, or Min; then perhaps the other of the two. */
static tn_value *match_bounds(tn_value *x, tn_activation *out)
{
    *out = (tn_activation){TN_ACTIVATION_CLIP, -INFINITY, INFINITY};
    tn_value *result = x;
    tn_node *node = tn_only_consumer(result);
    if (tn_is(node, "Max") && node->input_count == 2 &&
        tn_read_number(tn_other_operand(node, result), x, &out->alpha))
        result = node->outputs[0];
    node = tn_only_consumer(result);
    if (tn_is(node, "Min") && node->input_count == 2 &&
        tn_read_number(tn_other_operand(node, result), x, &out->beta))
        result = node->outputs[0];
    return result == x ? NULL : result;
}

/* clip(alpha * x + beta, 0, 1) in plain arithmetic, or a sigmoid of alpha * x, from `first` on. */
static tn_value *match_gate(const tn_node *first, const tn_value *x, tn_activation *gate)
{
    if (tn_read_activation(first, x, gate)) {
        gate->alpha = gate->kind == TN_ACTIVATION_SIGMOID ? 1 : gate->alpha;
        return first->outputs[0];
    }
    float alpha, beta = 0;
    if (!tn_is(first, "Mul") || !tn_read_number(tn_other_operand(first, x), x, &alpha))
        return NULL;
    tn_value *line = with_number(first->outputs[0], "Add", &beta);
    line = line ? line : first->outputs[0];
    tn_node *last = tn_only_consumer(line);
    if (!tn_read_activation(last, line, gate))
        return NULL;
    if (gate->kind == TN_ACTIVATION_CLIP && gate->alpha == 0 && gate->beta == 1)
        *gate = (tn_activation){TN_ACTIVATION_HARD_SIGMOID, alpha, beta};
    else if (gate->kind == TN_ACTIVATION_SIGMOID && beta == 0)
        gate->alpha = alpha;
    else
        return NULL;
    return last->outputs[0];
}

/* x * gate(x), where `product` and `first` are the two readers of `x`. */
static tn_value *match_gated(const tn_node *product, const tn_node *first, const tn_value *x,
                             tn_activation *out)
{
    tn_value *gate = tn_is(product, "Mul") ? match_gate(first, x, out) : NULL;
    if (!gate || tn_only_consumer(gate) != product)
        return NULL;
    if (out->kind == TN_ACTIVATION_SIGMOID)
        out->kind = TN_ACTIVATION_SILU;
    else if (out->kind == TN_ACTIVATION_HARD_SIGMOID)
        out->kind = TN_ACTIVATION_HARD_SWISH;
    else
        return NULL;
    return product->outputs[0];
}

static tn_value *match_any_activation(tn_value *x, tn_activation *out)
{
    tn_node *only = tn_only_consumer(x);
    if (tn_read_activation(only, x, out))
        return only->outputs[0];
    if (only) {
        tn_value *gate = match_gate(only, x, out);
        return gate && out->kind == TN_ACTIVATION_HARD_SIGMOID ? gate : match_bounds(x, out);
    }
    const tn_use *one = x->uses, *two = one ? one->next : NULL;
    if (!two || two->next || tn_is_graph_output(x))
        return NULL;
    tn_value *result = match_gated(one->node, two->node, x, out);
    return result ? result : match_gated(two->node, one->node, x, out);
}

tn_value *tn_match_activation(tn_value *x, tn_activation *activation)
{
    tn_value *result = x->tensor.dtype == TN_FLOAT32 ? match_any_activation(x, activation) : NULL;
    if (!result)
        *activation = (tn_activation){TN_ACTIVATION_NONE, 0, 0};
    return result ? result : x;
}

tn_value *tn_match_residual(tn_value *x, tn_value **residual)
{
    tn_node *sum = tn_only_consumer(x);
    bool matches =
        tn_is(sum, "Add") && tn_shape_same(&tn_other_operand(sum, x)->tensor, &x->tensor);
    *residual = matches ? tn_other_operand(sum, x) : NULL;
    return matches ? sum->outputs[0] : x;
}

tn_epilogue_match tn_match_epilogue(tn_value *x)
{
    tn_epilogue_match match = {0};
    match.result = tn_match_activation(tn_match_residual(x, &match.residual), &match.activation);
    if (!match.residual) {
        match.result = tn_match_residual(match.result, &match.residual);
        match.residual_last = match.residual != NULL;
    }
    return match;
}

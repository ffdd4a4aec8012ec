/* Operators that a trace spells out as their formulas. */
#include "ops/constant.h"
#include "ops/formula.h"
#include "passes/tidy/tidy.h"

/* The types in which every runtime has these operators. */
static bool is_usual_float(const tn_value *value)
{
    return value->tensor.dtype == TN_FLOAT32 || value->tensor.dtype == TN_FLOAT16;
}

/* If `value` is x `op` number, gives x. With `commutes`, the number may come first. */
static tn_value *match_with_number(const tn_value *value, const char *op, bool commutes,
                                   double *number)
{
    const tn_node *node = tn_made_by(value, op);
    for (int side = 0; node && node->input_count == 2 && side <= commutes; side++)
        if (tn_scalar_value(node->inputs[!side], number) &&
            tn_shape_same(&node->inputs[side]->tensor, &value->tensor))
            return node->inputs[side];
    return NULL;
}

static tn_value *match_exactly(const tn_value *value, const char *op, bool commutes, double wanted)
{
    double number;
    tn_value *x = match_with_number(value, op, commutes, &number);
    return x && number == wanted ? x : NULL;
}

/* The input of a node of two that is not `known`; NULL if neither is. */
static tn_value *other_input(const tn_node *node, const tn_value *known)
{
    if (!node || node->input_count != 2)
        return NULL;
    return node->inputs[0] == known   ? node->inputs[1]
           : node->inputs[1] == known ? node->inputs[0]
                                      : NULL;
}

/* ---- Activations. Each gives the replacement of `y`, or NULL. -------------------------------- */

static tn_value *relu(tn_builder *b, const tn_value *y)
{
    tn_value *x = match_exactly(y, "Max", true, 0);
    return x ? tn_unary(b, "Relu", x) : NULL;
}

static tn_value *clip(tn_builder *b, const tn_value *y)
{
    double low = 0, high;
    tn_value *raised = match_with_number(y, "Min", true, &high);
    tn_value *x = tn_made_by(raised, "Relu") ? raised->producer->inputs[0]
                                             : match_with_number(raised, "Max", true, &low);
    if (!x || !(low <= high))
        return NULL;
    return tn_emit(b, "Clip", TN_IN(x, tn_scalar_like(b, x, low), tn_scalar_like(b, x, high)),
                   TN_NO_ATTRS);
}

/* max(slope x, x) */
static tn_value *leaky_relu(tn_builder *b, const tn_value *y)
{
    const tn_node *max = tn_made_by(y, "Max");
    for (int side = 0; max && side < max->input_count; side++) {
        double slope;
        tn_value *x = match_with_number(max->inputs[side], "Mul", true, &slope);
        if (x && other_input(max, max->inputs[side]) == x && slope > 0 && slope < 1)
            return tn_emit(b, "LeakyRelu", TN_IN(x), TN_ATTRS(tn_float("alpha", slope)));
    }
    return NULL;
}

/* relu(x) + slope min(x, 0) */
static tn_value *parametric_relu(tn_builder *b, const tn_value *y)
{
    const tn_node *sum = tn_made_by(y, "Add");
    const tn_node *positive = sum ? tn_made_by(sum->inputs[0], "Relu") : NULL;
    const tn_node *negative = positive ? tn_made_by(sum->inputs[1], "Mul") : NULL;
    if (!negative || match_exactly(negative->inputs[1], "Min", true, 0) != positive->inputs[0] ||
        !negative->inputs[0]->is_constant ||
        !tn_shape_same(&positive->inputs[0]->tensor, &y->tensor))
        return NULL;
    return tn_binary(b, "PRelu", positive->inputs[0], negative->inputs[0]);
}

/* x clip(x + 3, 0, 6) / 6 */
static tn_value *hard_swish(tn_builder *b, const tn_value *y)
{
    const tn_node *product = tn_made_by(match_exactly(y, "Div", false, 6), "Mul");
    for (int side = 0; product && side < 2; side++) {
        const tn_node *gate = tn_made_by(product->inputs[side], "Clip");
        double low, high;
        if (gate && tn_scalar_value(tn_input(gate, 1), &low) && low == 0 &&
            tn_scalar_value(tn_input(gate, 2), &high) && high == 6 &&
            match_exactly(gate->inputs[0], "Add", true, 3) == product->inputs[!side])
            return tn_unary(b, "HardSwish", product->inputs[!side]);
    }
    return NULL;
}

void tn_find_activation(tn_builder *b, const tn_node *node)
{
    static tn_value *(*const finders[])(tn_builder *, const tn_value *) = {
        relu, clip, leaky_relu, parametric_relu, hard_swish};
    for (size_t i = 0; i < TN_COUNT(finders) && is_usual_float(node->outputs[0]); i++) {
        tn_value *found = finders[i](b, node->outputs[0]);
        if (found) {
            tn_set_output(b, 0, found);
            return;
        }
    }
}

/* ---- Norms and poolings ---------------------------------------------------------------------- */

/* If `value` is the mean of each row of x, gives x. */
static tn_value *match_row_mean(const tn_value *value)
{
    const tn_node *mean = tn_made_by(value, "ReduceMean");
    unsigned axes = tn_kept_axes(mean);
    return axes && axes == 1U << (value->tensor.rank - 1) ? mean->inputs[0] : NULL;
}

/* (x - mean(x)) times the reciprocal of sqrt(its mean square + epsilon) */
static tn_value *match_standardized(const tn_node *product, double *epsilon)
{
    const tn_node *centre = tn_made_by(product->inputs[0], "Sub");
    const tn_node *inverse = tn_made_by(product->inputs[1], "Reciprocal");
    const tn_node *root = inverse ? tn_made_by(inverse->inputs[0], "Sqrt") : NULL;
    if (!centre || !root || match_row_mean(centre->inputs[1]) != centre->inputs[0])
        return NULL;
    const tn_value *variance = match_with_number(root->inputs[0], "Add", true, epsilon);
    const tn_node *square = tn_made_by(match_row_mean(variance), "Mul");
    return other_input(square, product->inputs[0]) == product->inputs[0] ? centre->inputs[0] : NULL;
}

static bool is_all_ones(const tn_value *value)
{
    double number;
    const tn_node *expand = tn_made_by(value, "Expand");
    return expand && tn_scalar_value(expand->inputs[0], &number) && number == 1;
}

/* A Mul or Add of one row of weights after a norm that has none yet. */
static void absorb_row(tn_builder *b, const tn_node *node, int side)
{
    const tn_node *norm = tn_made_by(node->inputs[side], "LayerNormalization");
    tn_value *row = node->inputs[!side], *result;
    bool scales = tn_is(node, "Mul");
    if (!norm || norm->output_count > 1 || tn_input(norm, 2) ||
        !tn_only_consumer(norm->outputs[0]) || tn_attr_int(norm, "axis") != -1 ||
        row->tensor.rank != 1 || !tn_shape_same(&row->tensor, &norm->inputs[1]->tensor) ||
        (scales && !is_all_ones(norm->inputs[1])))
        return;
    tn_emit_like(b, norm,
                 TN_IN(norm->inputs[0], scales ? row : norm->inputs[1], scales ? NULL : row),
                 &result);
    tn_set_output(b, 0, result);
}

void tn_find_layer_norm(tn_builder *b, const tn_node *node)
{
    if ((!tn_is(node, "Mul") && !tn_is(node, "Add")) || !is_usual_float(node->outputs[0]))
        return;
    double epsilon;
    tn_value *x = tn_is(node, "Mul") ? match_standardized(node, &epsilon) : NULL;
    if (!x) {
        absorb_row(b, node, !tn_made_by(node->inputs[0], "LayerNormalization"));
        return;
    }
    tn_value *size = tn_int_list(b, TN_INTS(tn_fixed_size(b, x, -1)));
    tn_value *ones = tn_binary(b, "Expand", tn_scalar_like(b, x, 1), size);
    tn_emit_instead(b, node, "LayerNormalization", TN_IN(x, ones),
                    TN_ATTRS(tn_int("axis", -1), tn_float("epsilon", epsilon)));
}

void tn_find_global_pooling(tn_builder *b, const tn_node *node)
{
    const unsigned height_and_width = 1U << 2 | 1U << 3;
    if (tn_is(node, "ReduceMean") && node->inputs[0]->tensor.rank == 4 &&
        tn_kept_axes(node) == height_and_width && is_usual_float(node->inputs[0]))
        tn_set_output(b, 0, tn_unary(b, "GlobalAveragePool", node->inputs[0]));
}

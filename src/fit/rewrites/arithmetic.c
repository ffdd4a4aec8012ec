/* Rewrites of element-wise arithmetic and logic. */
#include <math.h>

#include "fit/rewrites/common.h"

#define MOST_DIVISORS 65536

/* ---- The shape of an operand ---- */

static bool is_binary(const tn_node *node)
{
    return tn_has_trait(node, TN_ELEMENTWISE) && node->input_count == 2 && !tn_is(node, "Clip");
}

static bool is_single(const tn_value *value)
{
    return tn_is_fixed(value) && tn_count(&value->tensor) == 1;
}

static void replace_operand(tn_builder *b, const tn_node *node, int side, tn_value *operand)
{
    tn_restate(b, node, tn_inputs_with(b, node, side, operand), TN_NO_ATTRS);
}

static void operand_as_scalar(tn_builder *b, const tn_node *node)
{
    for (int side = 1; side >= 0 && is_binary(node); side--) {
        tn_value *operand = node->inputs[side];
        int rank = operand->tensor.rank;
        if (is_single(operand) && rank > 0 && rank <= node->inputs[!side]->tensor.rank) {
            replace_operand(b, node, side, tn_view(b, operand, operand->tensor.dims, 0));
            return;
        }
    }
}

static void operand_with_every_axis(tn_builder *b, const tn_node *node)
{
    for (int side = 0; side < 2 && is_binary(node); side++) {
        tn_value *operand = node->inputs[side];
        int rank = node->inputs[!side]->tensor.rank, missing = rank - operand->tensor.rank;
        if (operand->tensor.rank < 1 || missing < 1 || is_single(operand))
            continue;
        tn_dim shape[TN_MAX_RANK];
        for (int i = 0; i < rank; i++)
            shape[i] = i < missing ? 1 : operand->tensor.dims[i - missing];
        replace_operand(b, node, side, tn_view(b, operand, shape, rank));
    }
}

static void scalar_for_each_channel(tn_builder *b, const tn_node *node)
{
    for (int side = 0; side < 2 && is_binary(node); side++) {
        tn_value *operand = node->inputs[side];
        const tn_tensor *other = &node->inputs[!side]->tensor;
        if (!operand->is_constant || !is_single(operand) || other->rank != 4 ||
            operand->tensor.rank > 4 || other->dims[1] < 2)
            continue;
        tn_value *shape = tn_int_list(b, TN_INTS(1, other->dims[1], 1, 1));
        replace_operand(b, node, side, tn_binary(b, "Expand", operand, shape));
    }
}

static void broadcast_without_expand(tn_builder *b, const tn_node *node)
{
    for (int side = 0; side < 2; side++) {
        const tn_node *expand = tn_made_by(node->inputs[side], "Expand");
        if (expand && tn_shape_same(&node->inputs[!side]->tensor, &node->outputs[0]->tensor)) {
            replace_operand(b, node, side, expand->inputs[0]);
            return;
        }
    }
}

/* ---- One operator by another ---- */

static bool has_sign(const tn_value *value)
{
    return tn_dtype_in(value->tensor.dtype, TN_TYPES_FLOAT | TN_TYPES_SIGNED);
}

static void difference_as_sum(tn_builder *b, const tn_node *node)
{
    if (has_sign(node->inputs[0]))
        tn_set_output(b, 0,
                      tn_add(b, node->inputs[0], tn_with_number(b, "Mul", node->inputs[1], -1)));
}

static void sum_as_difference(tn_builder *b, const tn_node *node)
{
    int side = !node->inputs[0]->is_constant;
    tn_value *constant = node->inputs[side];
    if (constant->is_constant && has_sign(constant))
        tn_set_output(b, 0, tn_sub(b, node->inputs[!side], tn_with_number(b, "Mul", constant, -1)));
}

/* Each reciprocal must be a normal number, or the product would lose more than a rounding. */
static void quotient_as_product(tn_builder *b, const tn_node *node)
{
    tn_value *divisor = node->inputs[1];
    if (!tn_holds_floats(divisor) || !tn_is_fixed(divisor) ||
        tn_count(&divisor->tensor) > MOST_DIVISORS || !tn_constant_data(b, divisor))
        return;
    double largest = tn_dtype_highest(divisor->tensor.dtype) / 4;
    for (size_t i = 0; i < tn_count(&divisor->tensor); i++) {
        double size = fabs(tn_get_double(&divisor->tensor, i));
        if (!(size <= largest && size >= 1 / largest))
            return;
    }
    tn_value *reciprocal = tn_div(b, tn_scalar_like(b, divisor, 1), divisor);
    tn_set_output(b, 0, tn_mul(b, node->inputs[0], reciprocal));
}

static bool is_square(const tn_node *node)
{
    return node->inputs[0] == node->inputs[1] && tn_holds_floats(node->inputs[0]);
}

/* Both scalings are exact, and no simplifier takes them for the same tensor. */
static void square_from_two_tensors(tn_builder *b, const tn_node *node)
{
    if (!is_square(node))
        return;
    tn_value *twice = tn_with_number(b, "Mul", node->inputs[0], 2);
    tn_set_output(b, 0, tn_mul(b, twice, tn_with_number(b, "Mul", node->inputs[0], 0.5)));
}

static bool read_exponent(tn_builder *b, const tn_node *node, double *exponent)
{
    const tn_value *x = node->inputs[0];
    return tn_holds_floats(x) && node->inputs[1]->tensor.rank <= x->tensor.rank &&
           tn_single_number(b, node->inputs[1], exponent);
}

static void power_as_products(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    double exponent;
    if (!read_exponent(b, node, &exponent))
        return;
    if (exponent != 1 && exponent != 2 && exponent != 3 && exponent != 4)
        return;
    tn_value *square = exponent == 1 ? x : tn_mul(b, x, x);
    tn_set_output(b, 0, exponent <= 2 ? square : tn_mul(b, square, exponent == 3 ? x : square));
}

/* Local response norms have this exponent. */
static void power_as_roots(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    double exponent;
    if (!read_exponent(b, node, &exponent) || exponent != 0.75)
        return;
    tn_value *root = tn_unary(b, "Sqrt", x);
    tn_set_output(b, 0, tn_mul(b, root, tn_unary(b, "Sqrt", root)));
}

/* Clipping to one number gives it for every divisor but NaN, whose quotient is NaN anyway. */
static void dividend_from_divisor(tn_builder *b, const tn_node *node)
{
    tn_value *dividend = node->inputs[0], *divisor = node->inputs[1];
    if (!dividend->is_constant || !tn_holds_floats(dividend))
        return;
    tn_value *one = tn_scalar_like(b, divisor, 1);
    tn_value *ones = tn_emit(b, "Clip", TN_IN(divisor, one, one), TN_NO_ATTRS);
    replace_operand(b, node, 0, tn_mul(b, ones, dividend));
}

static void minimum_by_maximum(tn_builder *b, const tn_node *node)
{
    bool reduces = tn_is(node, "ReduceMin");
    if (!tn_holds_floats(node->inputs[0]) || node->input_count > 2 ||
        (!reduces && node->input_count < 2))
        return;
    tn_value *x = tn_unary(b, "Neg", node->inputs[0]);
    tn_value *other = reduces ? tn_input(node, 1) : tn_unary(b, "Neg", node->inputs[1]);
    x = tn_emit(b, reduces ? "ReduceMax" : "Max", TN_IN(x, other), tn_attrs_of(node));
    tn_set_output(b, 0, tn_unary(b, "Neg", x));
}

static void abs_as_two_relus(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    if (!tn_holds_floats(x))
        return;
    tn_value *above = tn_unary(b, "Relu", x);
    tn_set_output(b, 0, tn_add(b, above, tn_unary(b, "Relu", tn_with_number(b, "Mul", x, -1))));
}

static void logic_as_arithmetic(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_cast(b, node->inputs[0], TN_FLOAT32);
    tn_value *y = tn_cast(b, node->inputs[1], TN_FLOAT32);
    const char *op = tn_is(node, "And") ? "Mul" : tn_is(node, "Or") ? "Add" : "Sub";
    tn_set_output(b, 0, tn_cast(b, tn_binary(b, op, x, y), TN_BOOL));
}

const tn_rewrite tn_arithmetic_rewrites[] = {
    TN_REWRITE("Div", quotient_as_product, NULL),
    TN_REWRITE(NULL, operand_as_scalar, "an operand of one element becomes a scalar"),
    TN_REWRITE(NULL, operand_with_every_axis, "an operand gets leading axes of size 1"),
    TN_REWRITE(NULL, scalar_for_each_channel, "a scalar is repeated for each channel"),
    TN_REWRITE("Mul", square_from_two_tensors, "x*x is computed as (2x)*(x/2)"),
    TN_REWRITE("Sub", difference_as_sum, NULL),
    TN_REWRITE("Add", sum_as_difference, NULL),
    TN_REWRITE("Pow", power_as_products, NULL),
    TN_REWRITE("Pow", power_as_roots, NULL),
    TN_REWRITE("Div", dividend_from_divisor, "a constant dividend is made from the divisor"),
    TN_REWRITE("Abs", abs_as_two_relus, NULL),
    TN_REWRITE("And", logic_as_arithmetic, NULL),
    TN_REWRITE("Or", logic_as_arithmetic, NULL),
    TN_REWRITE("Xor", logic_as_arithmetic, NULL),
    TN_END_OF_REWRITES};

const tn_rewrite tn_negating_rewrites[] = {TN_REWRITE("Min", minimum_by_maximum, NULL),
                                           TN_REWRITE("ReduceMin", minimum_by_maximum, NULL),
                                           TN_END_OF_REWRITES};

const tn_rewrite tn_arithmetic_merges[] = {
    TN_REWRITE("Add", broadcast_without_expand, "it broadcasts in place of the Expand before it"),
    TN_REWRITE("Sub", broadcast_without_expand, "it broadcasts in place of the Expand before it"),
    TN_REWRITE("Mul", broadcast_without_expand, "it broadcasts in place of the Expand before it"),
    TN_REWRITE("Div", broadcast_without_expand, "it broadcasts in place of the Expand before it"),
    TN_END_OF_REWRITES};

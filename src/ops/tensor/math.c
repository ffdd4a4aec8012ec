/* Roots, exponentials, rounding, and the circular and hyperbolic functions. */
#include <math.h>

#include "ops/tensor/common.h"
#include "ops/tensor/lanes.h"

#define KERNEL(name, expression)                                                                   \
    TN_UNARY_LANES(name##_floats, double, f, expression)                                           \
    TN_LANE_KERNEL(run_##name, .floats = name##_floats)

/* clang-format off */
KERNEL(sqrt, sqrt(x))
KERNEL(exp, exp(x))
KERNEL(log, log(x))
KERNEL(expm1, expm1(x))
KERNEL(log1p, log1p(x))
KERNEL(sin, sin(x))
KERNEL(cos, cos(x))
KERNEL(atan, atan(x))
KERNEL(tanh, tanh(x))
KERNEL(erf, erf(x))
KERNEL(floor, floor(x))
KERNEL(round, nearbyint(x))

static void ceil_as_floor(tn_builder *b, const tn_node *node)
/* clang-format on */
{
    tn_value *mirrored = tn_unary(b, "Neg", tn_input(node, 0));
    tn_set_output(b, 0, tn_unary(b, "Neg", tn_unary(b, "Floor", mirrored)));
}

static void tan_as_quotient(tn_builder *b, const tn_node *node)
{
    tn_value *sine = tn_unary(b, "Sin", tn_input(node, 0));
    tn_set_output(b, 0, tn_div(b, sine, tn_unary(b, "Cos", tn_input(node, 0))));
}

static tn_value *one_minus(tn_builder *b, tn_value *x)
{
    return tn_sub(b, tn_scalar_like(b, x, 1), x);
}

/* (1 - x)(1 + x) does not cancel near 1, as 1 - x * x would. */
static void asin_by_atan(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_value *below = one_minus(b, x);
    tn_value *cosine = tn_unary(b, "Sqrt", tn_mul(b, below, tn_with_number(b, "Add", x, 1)));
    tn_set_output(b, 0, tn_unary(b, "Atan", tn_div(b, x, cosine)));
}

static void acos_by_atan(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_value *below = one_minus(b, x);
    tn_value *tangent = tn_unary(b, "Sqrt", tn_div(b, below, tn_with_number(b, "Add", x, 1)));
    tn_set_output(b, 0, tn_with_number(b, "Mul", tn_unary(b, "Atan", tangent), 2));
}

/* exp(|x|) overflows before its half does, so the half is built from exp(|x| / 2). */
static void cosh_by_exp(tn_builder *b, const tn_node *node)
{
    tn_value *size = tn_unary(b, "Abs", tn_input(node, 0));
    tn_value *root = tn_unary(b, "Exp", tn_with_number(b, "Mul", size, 0.5));
    tn_value *large = tn_mul(b, tn_with_number(b, "Mul", root, 0.5), root);
    tn_set_output(b, 0, tn_add(b, large, tn_div(b, tn_scalar_like(b, size, 0.25), large)));
}

/* A difference of exponentials would cancel near 0. */
static void sinh_as_product(tn_builder *b, const tn_node *node)
{
    tn_value *ratio = tn_unary(b, "Tanh", tn_input(node, 0));
    tn_set_output(b, 0, tn_mul(b, ratio, tn_unary(b, "Cosh", tn_input(node, 0))));
}

/* Below 10^-17, expm1 and log1p are x to every digit, and halving x may lose some. */
static tn_value *unless_tiny(tn_builder *b, tn_value *x, tn_value *ordinary)
{
    double tiny = x->tensor.dtype == TN_FLOAT16 ? 0x1p-12 : 1e-17;
    return tn_where(b, tn_with_number(b, "Less", tn_unary(b, "Abs", x), tiny), x, ordinary);
}

/* tanh(x / 2) (exp(x) + 1), which does not cancel near 0. */
static void expm1_as_product(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_value *ratio = tn_unary(b, "Tanh", tn_with_number(b, "Mul", x, 0.5));
    tn_value *product = tn_mul(b, ratio, tn_with_number(b, "Add", tn_unary(b, "Exp", x), 1));
    tn_set_output(b, 0, unless_tiny(b, x, product));
}

static void log1p_by_log(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_value *rough = tn_unary(b, "Log", tn_with_number(b, "Add", x, 1));
    tn_value *is_infinite = tn_with_number(b, "Equal", tn_unary(b, "Abs", rough), INFINITY);
    tn_set_output(b, 0, unless_tiny(b, x, tn_where(b, is_infinite, rough, tn_log1p(b, x))));
}

/* From 10^9 on, asinh and acosh are log(2x) to every digit, and x * x may overflow. */
static tn_value *unless_huge(tn_builder *b, tn_value *x, tn_value *ordinary)
{
    double huge = x->tensor.dtype == TN_FLOAT16 ? 100 : 1e9;
    tn_value *is_huge = tn_with_number(b, "Greater", x, huge);
    return tn_where(b, is_huge, tn_with_number(b, "Add", tn_unary(b, "Log", x), M_LN2), ordinary);
}

/* The result of an odd function, from that for |x|. */
static tn_value *with_sign_of(tn_builder *b, tn_value *x, tn_value *size)
{
    return tn_mul(b, size, tn_unary(b, "Sign", x));
}

/* log1p(x + x^2 / (1 + sqrt(1 + x^2))) */
static void asinh_by_log(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_unary(b, "Abs", tn_input(node, 0));
    tn_value *square = tn_mul(b, x, x);
    tn_value *root = tn_unary(b, "Sqrt", tn_with_number(b, "Add", square, 1));
    tn_value *excess = tn_add(b, x, tn_div(b, square, tn_with_number(b, "Add", root, 1)));
    tn_set_output(b, 0, with_sign_of(b, tn_input(node, 0), unless_huge(b, x, tn_log1p(b, excess))));
}

/* log1p(x - 1 + sqrt(x - 1) sqrt(x + 1)) */
static void acosh_by_log(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_value *below = tn_with_number(b, "Sub", x, 1);
    tn_value *root_above = tn_unary(b, "Sqrt", tn_with_number(b, "Add", x, 1));
    tn_value *excess = tn_add(b, below, tn_mul(b, tn_unary(b, "Sqrt", below), root_above));
    tn_set_output(b, 0, unless_huge(b, x, tn_log1p(b, excess)));
}

/* log1p(2x / (1 - x)) / 2, which has a pole at 1. */
static void atanh_by_log(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_unary(b, "Abs", tn_input(node, 0));
    tn_value *half_excess = tn_div(b, x, one_minus(b, x));
    tn_value *twice = tn_log1p(b, tn_add(b, half_excess, half_excess));
    tn_value *size = tn_with_number(b, "Mul", twice, 0.5);
    size = tn_where(b, tn_with_number(b, "Equal", x, 1), half_excess, size);
    tn_set_output(b, 0, with_sign_of(b, tn_input(node, 0), size));
}

#define PRIMITIVE(op, opset, kernel, ...)                                                          \
    {                                                                                              \
        .name = (op), .since = (opset), .flags = TN_OP_IN_PLACE, .traits = TN_ELEMENTWISE,         \
        .infer = tn_infer_like_input, .run = (kernel), __VA_ARGS__                                 \
    }

static const tn_op ops[] = {
    PRIMITIVE("Sqrt", 1, run_sqrt),
    PRIMITIVE("Exp", 1, run_exp),
    PRIMITIVE("Log", 1, run_log),
    PRIMITIVE("Expm1", 29, run_expm1, .rules = {TN_RULE(expm1_as_product)}),
    PRIMITIVE("Log1p", 29, run_log1p, .rules = {TN_RULE(log1p_by_log)}),
    PRIMITIVE("Sin", 7, run_sin),
    PRIMITIVE("Cos", 7, run_cos),
    PRIMITIVE("Atan", 7, run_atan),
    PRIMITIVE("Tanh", 1, run_tanh),
    PRIMITIVE("Erf", 9, run_erf),
    PRIMITIVE("Floor", 1, run_floor),
    PRIMITIVE("Round", 11, run_round),
    TN_ELEMENTWISE_FORMULA("Ceil", 1, ceil_as_floor),
    TN_ELEMENTWISE_FORMULA("Tan", 7, tan_as_quotient),
    TN_ELEMENTWISE_FORMULA("Asin", 7, asin_by_atan),
    TN_ELEMENTWISE_FORMULA("Acos", 7, acos_by_atan),
    TN_ELEMENTWISE_FORMULA("Cosh", 9, cosh_by_exp),
    TN_ELEMENTWISE_FORMULA("Sinh", 9, sinh_as_product),
    TN_ELEMENTWISE_FORMULA("Asinh", 9, asinh_by_log),
    TN_ELEMENTWISE_FORMULA("Acosh", 9, acosh_by_log),
    TN_ELEMENTWISE_FORMULA("Atanh", 9, atanh_by_log),
};

TN_OP_FAMILY(tn_math_ops, ops);

/* Functions that ONNX lacks, or has only in a form that loses precision. */
#include <math.h>

#include "mlx/emit.h"

/* Below this, exp(x) - 1 and log(1 + x) lose digits, and their series are short. */
#define NEAR_ZERO 0.25
#define MOST_TERMS 13

/* Coefficients start with the constant. */
static tn_value *polynomial(tn_builder *b, tn_value *x, const double *coefficients, int count)
{
    tn_value *sum = tn_scalar_like(b, x, coefficients[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = tn_with_number(b, "Add", tn_mul(b, x, sum), coefficients[i]);
    return sum;
}

static tn_value *choose_near_zero(tn_builder *b, tn_value *x, tn_value *series, tn_value *plain)
{
    return tn_where(b, tn_with_number(b, "Less", tn_unary(b, "Abs", x), NEAR_ZERO), series, plain);
}

void tn_mlx_sqrt(tn_builder *b, const tn_node *node)
{
    tn_value *root = tn_unary(b, "Sqrt", node->inputs[0]);
    tn_set_output(b, 0, tn_attr_int(node, "reciprocal") ? tn_unary(b, "Reciprocal", root) : root);
}

void tn_mlx_log(tn_builder *b, const tn_node *node)
{
    enum { BASE_2, BASE_10, NATURAL };
    int64_t base = tn_mlx_code(b, node, "base", NATURAL);
    tn_value *x = node->inputs[0];
    if (base == NATURAL) {
        tn_set_output(b, 0, tn_unary(b, "Log", x));
        return;
    }
    /* Exact powers must give whole numbers, because floor and ceil often follow. */
    tn_value *natural = tn_unary(b, "Log", tn_cast(b, x, TN_FLOAT64));
    tn_mlx_finish(b, tn_with_number(b, "Div", natural, base == BASE_2 ? M_LN2 : M_LN10), x);
}

void tn_mlx_expm1(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_mlx_precise(b, node->inputs[0]);
    tn_value *plain = tn_with_number(b, "Sub", tn_unary(b, "Exp", x), 1);
    double taylor[MOST_TERMS] = {1};
    for (int i = 1; i < MOST_TERMS; i++)
        taylor[i] = taylor[i - 1] / (i + 1);
    int count = x->tensor.dtype == TN_FLOAT64 ? MOST_TERMS : 6;
    tn_value *series = tn_mul(b, x, polynomial(b, x, taylor, count));
    tn_mlx_finish(b, choose_near_zero(b, x, series, plain), node->inputs[0]);
}

/* log(1 + x) is 2 atanh(s), with s = x / (x + 2). */
static tn_value *log_of_one_plus(tn_builder *b, tn_value *x)
{
    tn_value *plain = tn_unary(b, "Log", tn_with_number(b, "Add", x, 1));
    double odd[MOST_TERMS];
    for (int i = 0; i < MOST_TERMS; i++)
        odd[i] = 2.0 / (2 * i + 1);
    tn_value *s = tn_div(b, x, tn_with_number(b, "Add", x, 2));
    int count = x->tensor.dtype == TN_FLOAT64 ? 10 : 4;
    tn_value *series = tn_mul(b, s, polynomial(b, tn_mul(b, s, s), odd, count));
    return choose_near_zero(b, x, series, plain);
}

void tn_mlx_log1p(tn_builder *b, const tn_node *node)
{
    tn_mlx_finish(b, log_of_one_plus(b, tn_mlx_precise(b, node->inputs[0])), node->inputs[0]);
}

/* With r = sqrt(6 - log(1 - x^2)), erfinv(x) / (x r) is smooth in 1 / r. This minimax fit of it is
 * within 5e-7 for every float32 between -1 and 1. */
void tn_mlx_erfinv(tn_builder *b, const tn_node *node)
{
    static const double fit[] = {0.604577777, -2.67872784, -2.81777318, 45.6172226,
                                 249.271811,  -1493.21297, -15134.2999, 62943.0889,
                                 650361.462,  -2384579.39, -14087968.0, 48838333.5};
    static const double least = 0.2, centre = 0.31;
    tn_value *x = tn_mlx_precise(b, node->inputs[0]);
    tn_value *below = tn_sub(b, tn_scalar_like(b, x, 1), x);
    tn_value *gap = tn_mul(b, below, tn_with_number(b, "Add", x, 1));
    tn_value *r = tn_unary(b, "Sqrt", tn_sub(b, tn_scalar_like(b, x, 6), tn_unary(b, "Log", gap)));
    /* The bound keeps the fit positive at 1 and -1, where r is infinite. */
    tn_value *inverse = tn_with_number(b, "Max", tn_unary(b, "Reciprocal", r), least);
    tn_value *ratio = polynomial(b, tn_with_number(b, "Sub", inverse, centre), fit, TN_COUNT(fit));
    tn_mlx_finish(b, tn_mul(b, tn_mul(b, x, r), ratio), node->inputs[0]);
}

void tn_mlx_logaddexp(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *y = node->inputs[1];
    bool has_softplus = x->tensor.dtype != TN_FLOAT64;
    double number;
    if (has_softplus && tn_shape_same(&x->tensor, &node->outputs[0]->tensor) &&
        tn_mlx_uniform(y, &number) && number == 0) {
        tn_set_output(b, 0, tn_unary(b, "Softplus", x));
        return;
    }
    tn_value *larger = tn_binary(b, "Max", x, y);
    tn_value *gap = tn_sub(b, tn_binary(b, "Min", x, y), larger);
    /* Two equal infinities would leave NaN. */
    gap = tn_where(b, tn_binary(b, "Equal", x, y), tn_scalar_like(b, x, 0), gap);
    tn_value *excess =
        has_softplus ? tn_unary(b, "Softplus", gap) : log_of_one_plus(b, tn_unary(b, "Exp", gap));
    tn_set_output(b, 0, tn_add(b, larger, excess));
}

/* The reciprocal of -0 is -inf. */
tn_value *tn_mlx_sign_bit(tn_builder *b, tn_value *x)
{
    return tn_with_number(b, "Less", tn_add(b, x, tn_unary(b, "Reciprocal", x)), 0);
}

void tn_mlx_arctan2(tn_builder *b, const tn_node *node)
{
    tn_value *y = tn_mlx_precise(b, node->inputs[0]);
    tn_value *x = tn_mlx_precise(b, node->inputs[1]);
    tn_value *rise = tn_unary(b, "Abs", y);
    tn_value *run = tn_unary(b, "Abs", x);
    /* 0 / 0 counts as 0, and inf / inf as 1. */
    tn_value *tie = tn_cast(b, tn_cast(b, rise, TN_BOOL), x->tensor.dtype);
    tn_value *slope = tn_div(b, rise, run);
    slope = tn_where(b, tn_binary(b, "Equal", rise, run), tie, slope);
    tn_value *angle = tn_mlx_unary(b, "Atan", slope);

    tn_value *mirrored = tn_sub(b, tn_scalar_like(b, x, M_PI), angle);
    angle = tn_where(b, tn_mlx_sign_bit(b, x), mirrored, angle);
    tn_value *sign =
        tn_where(b, tn_mlx_sign_bit(b, y), tn_scalar_like(b, x, -1), tn_scalar_like(b, x, 1));
    tn_mlx_finish(b, tn_mul(b, angle, sign), node->inputs[0]);
}

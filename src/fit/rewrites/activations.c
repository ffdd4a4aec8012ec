/* Rewrites that make one activation out of another. */
#include <float.h>
#include <math.h>

#include "fit/rewrites/common.h"

/* Adding and taking away an offset costs its last bit, so it must be small. */
#define LARGEST_OFFSET 16
#define SELU_ALPHA 1.67326319217681884765625
#define SELU_GAMMA 1.05070102214813232421875
#define ERF_CUBIC (11.0 / 123)

/* x * scale + shift, without the steps that do nothing. */
static tn_value *affine(tn_builder *b, tn_value *x, double scale, double shift)
{
    x = scale == 1 ? x : tn_with_number(b, "Mul", x, scale);
    return shift == 0 ? x : tn_with_number(b, "Add", x, shift);
}

static bool is_wide_float(const tn_value *x)
{
    return x->tensor.dtype == TN_FLOAT32 || x->tensor.dtype == TN_FLOAT64;
}

/* ---- Clipping ---- */

typedef struct bounds {
    double low, high;
} bounds;

static bool read_bounds(tn_builder *b, const tn_node *node, bounds *out)
{
    *out = (bounds){-INFINITY, INFINITY};
    return is_wide_float(node->inputs[0]) && tn_single_number(b, tn_input(node, 1), &out->low) &&
           tn_single_number(b, tn_input(node, 2), &out->high) && out->low < out->high &&
           out->high - out->low < sqrt(FLT_MAX) && out->high - out->low > sqrt(FLT_MIN);
}

static void clip_within(tn_builder *b, const tn_node *node, bounds wanted)
{
    bounds own;
    if (!read_bounds(b, node, &own) || (own.low == wanted.low && own.high == wanted.high))
        return;
    double scale = (own.high - own.low) / (wanted.high - wanted.low);
    double shift = own.low - wanted.low * scale;
    if (fabs(shift) > LARGEST_OFFSET)
        return;
    tn_value *x = affine(b, node->inputs[0], 1 / scale, -shift / scale);
    tn_value *low = tn_scalar_like(b, x, wanted.low), *high = tn_scalar_like(b, x, wanted.high);
    tn_set_output(b, 0,
                  affine(b, tn_emit(b, "Clip", TN_IN(x, low, high), TN_NO_ATTRS), scale, shift));
}

static void clip_as_hard_tanh(tn_builder *b, const tn_node *node)
{
    bounds own;
    if (read_bounds(b, node, &own) && own.low == -own.high)
        clip_within(b, node, (bounds){-1, 1});
}

static void clip_as_relu6(tn_builder *b, const tn_node *node)
{
    clip_within(b, node, (bounds){0, 6});
}

/* The operand of a Max or Min that is a plain number, or -1. */
static int bound_side(tn_builder *b, const tn_node *node, double *bound)
{
    for (int side = 0; side < 2 && node->input_count == 2; side++)
        if (tn_holds_floats(node->inputs[side]) &&
            node->inputs[side]->tensor.rank <= node->inputs[!side]->tensor.rank &&
            tn_single_number(b, node->inputs[side], bound) && !isnan(*bound))
            return side;
    return -1;
}

static void bound_as_clip(tn_builder *b, const tn_node *node)
{
    double bound;
    int side = bound_side(b, node, &bound);
    if (side < 0)
        return;
    tn_value *x = node->inputs[!side];
    bool is_lower = tn_is(node, "Max");
    if (bound == (is_lower ? -INFINITY : INFINITY))
        tn_set_output(b, 0, x);
    else if (is_lower && bound == 0)
        tn_set_output(b, 0, tn_unary(b, "Relu", x));
    else if (is_lower)
        tn_emit_instead(b, node, "Clip", TN_IN(x, tn_scalar_like(b, x, bound)), TN_NO_ATTRS);
    else
        tn_emit_instead(b, node, "Clip", TN_IN(x, NULL, tn_scalar_like(b, x, bound)), TN_NO_ATTRS);
}

static void bound_as_shifted_relu(tn_builder *b, const tn_node *node)
{
    double bound, sign = tn_is(node, "Max") ? 1 : -1;
    int side = bound_side(b, node, &bound);
    if (side < 0 || fabs(bound) > LARGEST_OFFSET || !is_wide_float(node->inputs[0]))
        return;
    tn_value *excess = tn_unary(b, "Relu", affine(b, node->inputs[!side], sign, -sign * bound));
    tn_set_output(b, 0, affine(b, excess, sign, bound));
}

/* The inner choice lets a NaN in y through; one in x passes by itself. */
static void extreme_by_choosing(tn_builder *b, const tn_node *node)
{
    tn_types choosable = TN_TYPE(TN_FLOAT32) | TN_TYPE(TN_FLOAT16) | TN_TYPES_INDEX;
    if (node->input_count != 2 || !tn_dtype_in(node->inputs[0]->tensor.dtype, choosable))
        return;
    tn_value *x = node->inputs[0], *y = node->inputs[1];
    tn_value *y_wins = tn_binary(b, tn_is(node, "Max") ? "Less" : "Greater", x, y);
    tn_value *other = tn_holds_floats(x) ? tn_where(b, tn_binary(b, "Equal", y, y), x, y) : x;
    tn_set_output(b, 0, tn_where(b, y_wins, y, other));
}

/* The difference of two activations is rounded no worse than either is in 8 bits. */
static void extreme_by_relu(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *y = tn_input(node, 1);
    if (node->input_count != 2 || !is_wide_float(x) || x->is_constant || y->is_constant)
        return;
    tn_value *excess = tn_unary(b, "Relu", tn_sub(b, x, y));
    tn_set_output(b, 0, tn_is(node, "Max") ? tn_add(b, y, excess) : tn_sub(b, x, excess));
}

/* ---- Curves ---- */

static void hard_sigmoid_with_slope_one_sixth(tn_builder *b, const tn_node *node)
{
    double scale = 6 * tn_attr_float(node, "alpha"),
           shift = 6 * (tn_attr_float(node, "beta") - 0.5);
    if (!is_wide_float(node->inputs[0]) || ((float)scale == 1 && shift == 0))
        return;
    tn_restate(b, node, TN_IN(affine(b, node->inputs[0], scale, shift)),
               TN_ATTRS(tn_float("alpha", 1.0 / 6), tn_float("beta", 0.5)));
}

static void drop_default_attributes(tn_builder *b, const tn_node *node)
{
    for (int i = 0; i < node->attr_count; i++) {
        const tn_attr_spec *spec = tn_signature_attr(node->signature, node->attrs[i].name);
        if (spec && spec->need == TN_HAS_DEFAULT && tn_attr_equal(&spec->attr, &node->attrs[i])) {
            tn_restate(b, node, tn_inputs_of(node), TN_ATTRS(tn_without(node->attrs[i].name)));
            return;
        }
    }
}

static void elu_from_selu(tn_builder *b, const tn_node *node)
{
    if (!is_wide_float(node->inputs[0]))
        return;
    tn_value *below = tn_unary(b, "Selu", tn_with_number(b, "Min", node->inputs[0], 0));
    below = affine(b, below, tn_attr_float(node, "alpha") / (SELU_ALPHA * SELU_GAMMA), 0);
    tn_set_output(b, 0, tn_add(b, tn_unary(b, "Relu", node->inputs[0]), below));
}

static void celu_as_scaled_elu(tn_builder *b, const tn_node *node)
{
    double alpha = tn_attr_float(node, "alpha");
    if (alpha >= 1 && is_wide_float(node->inputs[0])) /* a smaller one could overflow x / alpha */
        tn_set_output(
            b, 0,
            affine(b, tn_unary(b, "Elu", affine(b, node->inputs[0], 1 / alpha, 0)), alpha, 0));
}

static void erf_by_tanh(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    if (!tn_holds_floats(x))
        return;
    tn_value *cubic = tn_mul(b, x, affine(b, x, M_2_SQRTPI * ERF_CUBIC, 0));
    tn_set_output(b, 0, tn_unary(b, "Tanh", tn_mul(b, x, affine(b, cubic, 1, M_2_SQRTPI))));
}

/* A minimax fit of atanh(erf(x)) / x in powers of x * x. It is within 8e-8 of Erf, and keeps
 * rising, so Tanh saturates for any larger x. */
static void erf_as_tanh_of_polynomial(tn_builder *b, const tn_node *node)
{
    static const double terms[] = {1.1283793,      0.102768442,     -1.89986308e-4, -6.21541092e-4,
                                   8.83171071e-05, -5.77915754e-06, 1.48073914e-07};
    tn_value *x = node->inputs[0];
    if (x->tensor.dtype != TN_FLOAT32)
        return;
    int last = (int)TN_COUNT(terms) - 1;
    tn_value *square = tn_mul(b, x, x), *sum = affine(b, square, terms[last], terms[last - 1]);
    for (int i = last - 2; i >= 0; i--)
        sum = affine(b, tn_mul(b, sum, square), 1, terms[i]);
    tn_set_output(b, 0, tn_unary(b, "Tanh", tn_mul(b, sum, x)));
}

const tn_rewrite tn_float_activation_rewrites[] = {
    TN_REWRITE("Erf", erf_as_tanh_of_polynomial, "Erf is the Tanh of a polynomial, to rounding"),
    TN_END_OF_REWRITES};

const tn_rewrite tn_finite_activation_rewrites[] = {TN_REWRITE("Max", extreme_by_relu, NULL),
                                                    TN_REWRITE("Min", extreme_by_relu, NULL),
                                                    TN_END_OF_REWRITES};

const tn_rewrite tn_activation_rewrites[] = {
    TN_RESTATEMENT("Clip", clip_as_hard_tanh, "it is scaled to the bounds -1 and 1"),
    TN_RESTATEMENT("Clip", clip_as_relu6, "it is scaled to the bounds 0 and 6"),
    TN_RESTATEMENT("HardSigmoid", drop_default_attributes, "a default is left out"),
    TN_RESTATEMENT("HardSigmoid", hard_sigmoid_with_slope_one_sixth, "it is scaled to alpha = 1/6"),
    TN_REWRITE("Max", bound_as_clip, NULL),
    TN_REWRITE("Min", bound_as_clip, NULL),
    TN_REWRITE("Max", bound_as_shifted_relu, NULL),
    TN_REWRITE("Min", bound_as_shifted_relu, NULL),
    TN_REWRITE("Max", extreme_by_choosing, NULL),
    TN_REWRITE("Min", extreme_by_choosing, NULL),
    TN_REWRITE("Elu", elu_from_selu, NULL),
    TN_REWRITE("Celu", celu_as_scaled_elu, NULL),
    TN_APPROXIMATION("Erf", erf_by_tanh, "Erf is approximated by Tanh, with an error below 3.7e-4"),
    TN_END_OF_REWRITES};

/* Activation functions. */
#include <math.h>

#include "ops/tensor/common.h"
#include "ops/tensor/lanes.h"

#define SQRT_2_OVER_PI 0.79788456080286536
#define GELU_CUBIC 0.044715

/* In this order, a lower bound above the upper one gives the upper. */
#define CLAMP(x, low, high) TN_MIN((high), TN_MAX((low), (x)))

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

/* clang-format off */
TN_UNARY_LANES(relu_floats, double, f, TN_MAX(0, x))
TN_UNARY_LANES(relu_ints, int64_t, i, TN_MAX(0, x))
TN_UNARY_LANES(leaky_relu_floats, double, f, x < 0 ? alpha * x : x)
TN_UNARY_LANES(sigmoid_floats, double, f, sigmoid(x))
TN_UNARY_LANES(hard_sigmoid_floats, double, f, CLAMP(alpha * x + beta, 0, 1))
TN_UNARY_LANES(hard_swish_floats, double, f, x * CLAMP(x / 6 + 0.5, 0, 1))
TN_UNARY_LANES(clip_floats, double, f, CLAMP(x, alpha, beta))
TN_UNARY_LANES(clip_ints, int64_t, i, CLAMP(x, alpha, beta))
TN_UNARY_LANES(clip_uints, uint64_t, u, CLAMP(x, alpha, beta))
TN_UNARY_LANES(gelu_floats, double, f, 0.5 * x * erfc(-x * M_SQRT1_2))
TN_UNARY_LANES(tanh_gelu_floats, double, f,
               x * sigmoid(2 * SQRT_2_OVER_PI * (x + GELU_CUBIC * x * x * x)))

TN_LANE_KERNEL(run_relu, relu_floats, relu_ints, NULL)
TN_LANE_KERNEL(run_sigmoid, .floats = sigmoid_floats)
TN_LANE_KERNEL(run_hard_swish, .floats = hard_swish_floats)

static tn_status run_with_attributes(tn_call *c, tn_lane_fn floats)
/* clang-format on */
{
    tn_settings settings = {{tn_attr_float(c->node, "alpha")}, {tn_attr_float(c->node, "beta")}};
    return tn_run_lanes_with(c, &(const tn_lane_op){.floats = floats}, settings);
}

static tn_status run_leaky_relu(tn_call *c)
{
    return run_with_attributes(c, leaky_relu_floats);
}

static tn_status run_hard_sigmoid(tn_call *c)
{
    return run_with_attributes(c, hard_sigmoid_floats);
}

static tn_status run_gelu(tn_call *c)
{
    bool by_tanh = tn_attr_is(c->node, "approximate", "tanh");
    return tn_run_lanes(c, &(const tn_lane_op){.floats = by_tanh ? tanh_gelu_floats : gelu_floats});
}

static tn_status infer_clip(tn_call *c)
{
    TN_TRY(tn_check_single(c, 1, "min"));
    TN_TRY(tn_check_single(c, 2, "max"));
    return tn_infer_like_input(c);
}

static tn_status run_clip(tn_call *c)
{
    tn_dtype dtype = c->in[0]->dtype;
    bool is_float = tn_dtype_is_float(dtype);
    tn_settings bounds = {tn_lowest_lane(dtype), tn_highest_lane(dtype)};
    if (tn_in(c, 1))
        tn_load_lanes(is_float, c->in[1]->dtype, c->in[1]->data, 0, 1, &bounds.alpha);
    if (tn_in(c, 2))
        tn_load_lanes(is_float, c->in[2]->dtype, c->in[2]->data, 0, 1, &bounds.beta);
    return tn_run_lanes_with(c, &(const tn_lane_op){clip_floats, clip_ints, clip_uints}, bounds);
}

static tn_value *attr_as_scalar(tn_builder *b, const tn_node *node, const char *name)
{
    if (!tn_attr_find(node, name))
        return NULL;
    return tn_scalar_like(b, tn_input(node, 0), tn_attr_float(node, name));
}

static void clip_bounds_as_inputs(tn_builder *b, const tn_node *node)
{
    tn_value *low = tn_attr_given(node, "min") ? attr_as_scalar(b, node, "min") : NULL;
    tn_value *high = tn_attr_given(node, "max") ? attr_as_scalar(b, node, "max") : NULL;
    tn_emit_instead(b, node, "Clip", TN_IN(tn_input(node, 0), low, high), TN_NO_ATTRS);
}

static void clip_as_max_then_min(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    for (int i = 1; i <= 2; i++) {
        tn_value *bound = tn_input(node, i);
        if (bound)
            x = tn_binary(b, i == 1 ? "Max" : "Min", x, tn_as_scalar(b, bound));
    }
    tn_set_output(b, 0, x);
}

static void relu_as_max(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, tn_with_number(b, "Max", tn_input(node, 0), 0));
}

/* max(x, 0) + negative_part, which must be 0 wherever x is positive. */
static tn_value *rectified(tn_builder *b, tn_value *x, tn_value *negative_part)
{
    return tn_add(b, tn_with_number(b, "Max", x, 0), negative_part);
}

static void leaky_relu_by_halves(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_value *below = tn_with_number(b, "Min", x, 0);
    tn_set_output(b, 0, rectified(b, x, tn_mul(b, below, attr_as_scalar(b, node, "alpha"))));
}

static void prelu_by_halves(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_value *below = tn_with_number(b, "Min", x, 0);
    tn_set_output(b, 0, rectified(b, x, tn_mul(b, below, tn_input(node, 1))));
}

/* Before opset 7, a list of slopes has one for each channel. */
static void prelu_slopes_by_channel(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0), *slope = tn_input(node, 1);
    if (tn_rank(b, slope) == 1)
        slope = tn_append_axes(b, slope, tn_rank(b, x) - 2);
    tn_set_output(b, 0, tn_binary(b, "PRelu", x, slope));
}

static void hard_sigmoid_as_clip(tn_builder *b, const tn_node *node)
{
    tn_value *scaled = tn_mul(b, tn_input(node, 0), attr_as_scalar(b, node, "alpha"));
    tn_set_output(b, 0, tn_clamp(b, tn_add(b, scaled, attr_as_scalar(b, node, "beta")), 0, 1));
}

static void hard_swish_as_product(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_attrs line = TN_ATTRS(tn_float("alpha", 1.0F / 6), tn_float("beta", 0.5));
    tn_set_output(b, 0, tn_mul(b, x, tn_emit(b, "HardSigmoid", TN_IN(x), line)));
}

/* Halving before the last product keeps the largest inputs finite. */
static void gelu_by_definition(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0), *curve;
    if (tn_attr_is(node, "approximate", "tanh")) {
        tn_value *cubic = tn_with_number(b, "Mul", tn_mul(b, tn_mul(b, x, x), x), GELU_CUBIC);
        curve = tn_unary(b, "Tanh", tn_with_number(b, "Mul", tn_add(b, x, cubic), SQRT_2_OVER_PI));
    } else {
        curve = tn_unary(b, "Erf", tn_with_number(b, "Mul", x, M_SQRT1_2));
    }
    tn_value *half = tn_with_number(b, "Mul", x, 0.5);
    tn_set_output(b, 0, tn_mul(b, half, tn_with_number(b, "Add", curve, 1)));
}

/* max(x, 0) + alpha (exp(min(x, 0) / width) - 1). Large inputs never reach exp(). */
static tn_value *exponential_unit(tn_builder *b, const tn_node *node, double width)
{
    tn_value *x = tn_input(node, 0);
    tn_value *below = tn_with_number(b, "Min", x, 0);
    if (width != 1)
        below = tn_with_number(b, "Div", below, width);
    tn_value *curve = tn_with_number(b, "Sub", tn_unary(b, "Exp", below), 1);
    return rectified(b, x, tn_mul(b, curve, attr_as_scalar(b, node, "alpha")));
}

static void elu_by_halves(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, exponential_unit(b, node, 1));
}

static void celu_by_halves(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, exponential_unit(b, node, tn_attr_float(node, "alpha")));
}

static void selu_as_scaled_elu(tn_builder *b, const tn_node *node)
{
    tn_value *elu = tn_emit(b, "Elu", tn_inputs_of(node), TN_ATTRS(tn_attr_of(node, "alpha")));
    tn_set_output(b, 0, tn_mul(b, elu, attr_as_scalar(b, node, "gamma")));
}

/* max(x, 0) + log1p(exp(-|x|)), whose exponential cannot overflow. */
static void softplus_by_halves(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_value *tail = tn_unary(b, "Exp", tn_unary(b, "Neg", tn_unary(b, "Abs", x)));
    tn_set_output(b, 0, rectified(b, x, tn_log1p(b, tail)));
}

static void softsign_as_quotient(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_set_output(b, 0, tn_div(b, x, tn_with_number(b, "Add", tn_unary(b, "Abs", x), 1)));
}

static void mish_as_product(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_set_output(b, 0, tn_mul(b, x, tn_unary(b, "Tanh", tn_unary(b, "Softplus", x))));
}

static tn_value *swish(tn_builder *b, const tn_node *node, tn_value *x)
{
    double alpha = tn_attr_float(node, "alpha");
    tn_value *scaled = alpha == 1 ? x : tn_with_number(b, "Mul", x, alpha);
    return tn_mul(b, x, tn_unary(b, "Sigmoid", scaled));
}

static void swish_as_product(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, swish(b, node, tn_input(node, 0)));
}

static tn_status infer_gated(tn_call *c)
{
    const tn_tensor *gate = c->in[0], *x = c->in[1];
    bool differ = gate->rank != x->rank;
    for (int i = 0; i < gate->rank && !differ; i++)
        differ = tn_dim_differs(gate->dims[i], x->dims[i]);
    if (differ && gate->rank != TN_UNKNOWN_RANK && x->rank != TN_UNKNOWN_RANK)
        return tn_bad_node(c, "the inputs have the shapes %s and %s, but must have the same",
                           tn_shape_label(c->dims, gate->rank, gate->dims).text,
                           tn_shape_label(c->dims, x->rank, x->dims).text);
    return tn_infer_like_input(c);
}

/* In half precision, Gelu's formula would lose nearly every digit of a negative gate. */
static void gated_unit_as_product(tn_builder *b, const tn_node *node)
{
    tn_dtype dtype = tn_input(node, 0)->tensor.dtype;
    tn_dtype wide = tn_dtype_in(dtype, TN_TYPES_HALF) ? TN_FLOAT32 : dtype;
    tn_value *gate = tn_cast(b, tn_input(node, 0), wide);
    gate = tn_is(node, "GeGLU") ? tn_emit(b, "Gelu", TN_IN(gate), tn_attrs_of(node))
                                : swish(b, node, gate);
    tn_set_output(b, 0, tn_cast(b, tn_mul(b, gate, tn_cast(b, tn_input(node, 1), wide)), dtype));
}

static void thresholded_relu_as_where(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_value *passes = tn_binary(b, "Greater", x, attr_as_scalar(b, node, "alpha"));
    tn_set_output(b, 0, tn_where(b, passes, x, tn_zero_like(b, x)));
}

/* The attributes are fractions, so integers are shrunk as floats. */
static void shrink_as_where(tn_builder *b, const tn_node *node)
{
    tn_dtype dtype = tn_input(node, 0)->tensor.dtype;
    tn_value *x = tn_cast(b, tn_input(node, 0), tn_dtype_is_float(dtype) ? dtype : TN_FLOAT64);
    double threshold = tn_attr_float(node, "lambd"), bias = tn_attr_float(node, "bias");
    tn_value *is_above = tn_with_number(b, "Greater", x, threshold);
    tn_value *lowered = tn_with_number(b, "Sub", x, bias);
    tn_value *upper = tn_where(b, is_above, lowered, tn_zero_like(b, x));
    tn_value *is_below = tn_with_number(b, "Less", x, -threshold);
    tn_value *shrunk = tn_where(b, is_below, tn_with_number(b, "Add", x, bias), upper);
    tn_set_output(b, 0, tn_cast(b, shrunk, dtype));
}

#define PRIMITIVE(op, opset, infer_fn, kernel, rule, ...)                                          \
    {                                                                                              \
        .name = (op), .since = (opset), .flags = TN_OP_IN_PLACE, .traits = TN_ELEMENTWISE,         \
        .infer = (infer_fn), .run = (kernel), .rules = {TN_RULE(rule)}, __VA_ARGS__                \
    }

static const tn_op ops[] = {
    PRIMITIVE("Relu", 1, tn_infer_like_input, run_relu, relu_as_max,
              TN_SPELLINGS("Relu(x) = Max(x, 0)")),
    PRIMITIVE("LeakyRelu", 1, tn_infer_like_input, run_leaky_relu, leaky_relu_by_halves,
              TN_SPELLINGS("LeakyRelu(x, alpha=fraction) = Max(x, fraction * x)",
                           "LeakyRelu(x, alpha=alpha) = Relu(x) + alpha * Min(x, 0)")),
    PRIMITIVE(
        "HardSigmoid", 1, tn_infer_like_input, run_hard_sigmoid, hard_sigmoid_as_clip,
        TN_SPELLINGS("HardSigmoid(x, alpha=1/6, beta=0.5) = Clip(x + 3, 0, 6) / 6",
                     "HardSigmoid(x, alpha=alpha, beta=beta) = Clip(alpha * x + beta, 0, 1)")),
    PRIMITIVE("HardSwish", 14, tn_infer_like_input, run_hard_swish, hard_swish_as_product,
              TN_SPELLINGS("HardSwish(x) = x * Clip(x + 3, 0, 6) / 6",
                           "HardSwish(x) = x * HardSigmoid(x, alpha=1/6, beta=0.5)")),
    PRIMITIVE("Clip", 11, infer_clip, run_clip, clip_as_max_then_min,
              TN_SPELLINGS("Clip(x, low, high) = Min(Max(x, low), high)",
                           "Clip(x, 0, high) = Min(Relu(x), high)")),
    PRIMITIVE(
        "Gelu", 20, tn_infer_like_input, run_gelu, gelu_by_definition,
        TN_SPELLINGS(
            "Gelu(x) = x / 2 * (1 + Erf(x / 1.41421356))",
            "Gelu(x) = x * (0.5 + Erf(x / 1.41421356) / 2)",
            "Gelu(x, approximate='tanh') = x / 2 * (1 + Tanh(.79788456 * (x + .044715 * x**3)))",
            "Gelu(x, approximate='tanh') = x/2 * (1 + Tanh(.79788456*x * (1 + .044715*x**2)))",
            "Gelu(x, approximate='tanh') = x / 2 * (1 + Tanh(.79788456 * x + .035677408 * x**3))")),
    {.name = "Sigmoid",
     .since = 1,
     .traits = TN_ELEMENTWISE,
     .flags = TN_OP_IN_PLACE,
     .infer = tn_infer_like_input,
     .run = run_sigmoid,
     TN_SPELLINGS("Sigmoid(x) = 1 / (1 + Exp(-x))")},
    TN_ELEMENTWISE_FORMULA("Clip", 1, clip_bounds_as_inputs),
    TN_UNARY_FORMULA("PRelu", 1, prelu_slopes_by_channel),
    {.name = "PRelu",
     .since = 7,
     .traits = TN_ELEMENTWISE,
     .infer = tn_infer_broadcast,
     .rules = {TN_RULE(prelu_by_halves)},
     TN_SPELLINGS("PRelu(x, slope) = Relu(x) + slope * Min(x, 0)")},
    TN_ELEMENTWISE_FORMULA("Elu", 1, elu_by_halves),
    TN_ELEMENTWISE_FORMULA("Celu", 12, celu_by_halves),
    TN_ELEMENTWISE_FORMULA("Selu", 1, selu_as_scaled_elu), /* its defaults have fewer digits */
    TN_ELEMENTWISE_FORMULA("Selu", 6, selu_as_scaled_elu),
    TN_ELEMENTWISE_FORMULA("Softplus", 1, softplus_by_halves),
    TN_ELEMENTWISE_FORMULA("Softsign", 1, softsign_as_quotient,
                           TN_SPELLINGS("Softsign(x) = x / (1 + Abs(x))")),
    TN_ELEMENTWISE_FORMULA("Mish", 18, mish_as_product,
                           TN_SPELLINGS("Mish(x) = x * Tanh(Softplus(x))")),
    TN_ELEMENTWISE_FORMULA("Swish", 24, swish_as_product,
                           TN_SPELLINGS("Swish(x, alpha=alpha) = x * Sigmoid(alpha * x)")),
    {.name = "SwiGLU",
     .since = 28,
     .infer = infer_gated,
     .rules = {TN_RULE(gated_unit_as_product)}},
    {.name = "GeGLU", .since = 29, .infer = infer_gated, .rules = {TN_RULE(gated_unit_as_product)}},
    TN_ELEMENTWISE_FORMULA("ThresholdedRelu", 10, thresholded_relu_as_where),
    TN_ELEMENTWISE_FORMULA("Shrink", 9, shrink_as_where),
};

TN_OP_FAMILY(tn_activation_ops, ops);

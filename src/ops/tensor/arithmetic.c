/* Add, Sub, Mul, Div, Mod, Pow, Min, Max, Sum, Mean, Neg, Abs, Reciprocal and Sign.
 *
 * Integers wrap around, so they are computed as unsigned. */
#include <math.h>

#include "ops/tensor/common.h"
#include "ops/tensor/lanes.h"
#include "ops/tensor/symbols.h"

static int64_t negated(int64_t x)
{
    return (int64_t)(0 - (uint64_t)x);
}

/* Many processors divide these several times as fast. */
static bool are_small(int64_t x, int64_t y)
{
    return (uint64_t)(x | y) <= UINT32_MAX;
}

/* In C, INT64_MIN / -1 and its remainder overflow. */
static int64_t truncated_quotient(int64_t x, int64_t y)
{
    return are_small(x, y) ? (uint32_t)x / (uint32_t)y : y == -1 ? negated(x) : x / y;
}

static int64_t truncated_remainder(int64_t x, int64_t y)
{
    return are_small(x, y) ? (uint32_t)x % (uint32_t)y : y == -1 ? 0 : x % y;
}

/* With the sign of the divisor, as in Python. */
static int64_t floored_remainder(int64_t x, int64_t y)
{
    int64_t rest = truncated_remainder(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static double floored_fmod(double x, double y)
{
    double rest = fmod(x, y);
    return rest == 0 ? copysign(0, y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

/* A negative exponent gives a fraction, which truncates to 0 unless the base is 1 or -1. */
static int64_t integer_power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, factor = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits != 0; bits >>= 1, factor *= factor)
        if (bits & 1)
            result *= factor;
    return (int64_t)result;
}

/* clang-format off */
TN_BINARY_LANES(add_floats, double, f, x + y)
TN_BINARY_LANES(add_ints, uint64_t, u, x + y)
TN_BINARY_LANES(sub_floats, double, f, x - y)
TN_BINARY_LANES(sub_ints, uint64_t, u, x - y)
TN_BINARY_LANES(mul_floats, double, f, x * y)
TN_BINARY_LANES(mul_ints, uint64_t, u, x * y)
TN_BINARY_LANES(div_floats, double, f, x / y)
TN_BINARY_LANES(div_ints, int64_t, i, truncated_quotient(x, y))
TN_BINARY_LANES(div_uints, uint64_t, u, x / y)
TN_BINARY_LANES(mod_floats, double, f, floored_fmod(x, y))
TN_BINARY_LANES(mod_ints, int64_t, i, floored_remainder(x, y))
TN_BINARY_LANES(mod_uints, uint64_t, u, x % y)
TN_BINARY_LANES(fmod_floats, double, f, fmod(x, y))
TN_BINARY_LANES(fmod_ints, int64_t, i, truncated_remainder(x, y))
TN_BINARY_LANES(pow_floats, double, f, y == 2 ? x * x : pow(x, y))
TN_BINARY_LANES(pow_ints, int64_t, i, integer_power(x, y))
TN_BINARY_LANES(min_floats, double, f, isnan(y) ? y : y < x ? y : x)
TN_BINARY_LANES(min_ints, int64_t, i, TN_MIN(x, y))
TN_BINARY_LANES(min_uints, uint64_t, u, TN_MIN(x, y))
TN_BINARY_LANES(max_floats, double, f, isnan(y) ? y : y > x ? y : x)
TN_BINARY_LANES(max_ints, int64_t, i, TN_MAX(x, y))
TN_BINARY_LANES(max_uints, uint64_t, u, TN_MAX(x, y))
TN_UNARY_LANES(neg_floats, double, f, -x)
TN_UNARY_LANES(neg_ints, int64_t, i, negated(x))
TN_UNARY_LANES(abs_floats, double, f, fabs(x))
TN_UNARY_LANES(abs_ints, int64_t, i, x < 0 ? negated(x) : x)
TN_UNARY_LANES(abs_uints, uint64_t, u, x)

const tn_lane_op tn_lanes_add = {add_floats, add_ints, NULL};
const tn_lane_op tn_lanes_mul = {mul_floats, mul_ints, NULL};
const tn_lane_op tn_lanes_min = {min_floats, min_ints, min_uints};
const tn_lane_op tn_lanes_max = {max_floats, max_ints, max_uints};

TN_LANE_KERNEL(run_add, add_floats, add_ints, NULL)
TN_LANE_KERNEL(run_sub, sub_floats, sub_ints, NULL)
TN_LANE_KERNEL(run_mul, mul_floats, mul_ints, NULL)
TN_LANE_KERNEL(run_pow, pow_floats, pow_ints, NULL)
TN_LANE_KERNEL(run_min, min_floats, min_ints, min_uints)
TN_LANE_KERNEL(run_max, max_floats, max_ints, max_uints)
TN_LANE_KERNEL(run_neg, neg_floats, neg_ints, NULL)
TN_LANE_KERNEL(run_abs, abs_floats, abs_ints, abs_uints)

static tn_status run_division(tn_call *c, const tn_lane_op *op)
/* clang-format on */
{
    const tn_tensor *divisor = c->in[1];
    size_t integers = tn_dtype_is_float(divisor->dtype) ? 0 : tn_count(divisor);
    for (size_t first = 0; first < integers; first += TN_BLOCK) {
        int64_t block[TN_BLOCK];
        size_t count = TN_MIN(TN_BLOCK, integers - first);
        tn_load_ints(divisor->dtype, divisor->data, first, count, block);
        for (size_t i = 0; i < count; i++)
            if (block[i] == 0)
                return tn_bad_data(c, "integer division by zero, at element %zu of the divisor",
                                   first + i);
    }
    return tn_run_lanes(c, op);
}

static tn_status run_div(tn_call *c)
{
    return run_division(c, &(const tn_lane_op){div_floats, div_ints, div_uints});
}

static tn_status run_mod(tn_call *c)
{
    if (tn_attr_int(c->node, "fmod"))
        return run_division(c, &(const tn_lane_op){fmod_floats, fmod_ints, mod_uints});
    return run_division(c, &(const tn_lane_op){mod_floats, mod_ints, mod_uints});
}

static tn_dim add_symbols(tn_dims *dims, const tn_dim *x)
{
    return tn_dim_add(dims, x[0], x[1]);
}

static tn_dim sub_symbols(tn_dims *dims, const tn_dim *x)
{
    return tn_dim_sub(dims, x[0], x[1]);
}

static tn_dim mul_symbols(tn_dims *dims, const tn_dim *x)
{
    return tn_dim_mul(dims, x[0], x[1]);
}

/* Div truncates and symbols round down, which agree unless an operand is negative. */
static tn_dim div_symbols(tn_dims *dims, const tn_dim *x)
{
    bool agree = tn_dim_least(dims, x[0]) >= 0 && tn_dim_least(dims, x[1]) >= 0;
    return agree ? tn_dim_div(dims, x[0], x[1]) : TN_DIM_UNKNOWN;
}

static tn_dim mod_symbols(tn_dims *dims, const tn_dim *x)
{
    return tn_dim_sub(dims, x[0], tn_dim_mul(dims, div_symbols(dims, x), x[1]));
}

static tn_dim min_symbols(tn_dims *dims, const tn_dim *x)
{
    return tn_dim_min(dims, x[0], x[1]);
}

static tn_dim max_symbols(tn_dims *dims, const tn_dim *x)
{
    return tn_dim_max(dims, x[0], x[1]);
}

static tn_dim neg_symbols(tn_dims *dims, const tn_dim *x)
{
    return tn_dim_sub(dims, 0, x[0]);
}

static tn_dim abs_symbols(tn_dims *dims, const tn_dim *x)
{
    return tn_dim_max(dims, x[0], neg_symbols(dims, x));
}

static bool has_two_inputs(const tn_node *node)
{
    return node->input_count == 2;
}

static tn_status infer_add(tn_call *c)
{
    return tn_broadcast_symbols(c, add_symbols);
}

static tn_status infer_sub(tn_call *c)
{
    return tn_broadcast_symbols(c, sub_symbols);
}

static tn_status infer_mul(tn_call *c)
{
    return tn_broadcast_symbols(c, mul_symbols);
}

static tn_status infer_div(tn_call *c)
{
    return tn_broadcast_symbols(c, div_symbols);
}

static tn_status infer_mod(tn_call *c)
{
    return tn_broadcast_symbols(c, mod_symbols);
}

static tn_status infer_min(tn_call *c)
{
    return c->in_count == 2 ? tn_broadcast_symbols(c, min_symbols) : tn_infer_broadcast(c);
}

static tn_status infer_max(tn_call *c)
{
    return c->in_count == 2 ? tn_broadcast_symbols(c, max_symbols) : tn_infer_broadcast(c);
}

static tn_status infer_neg(tn_call *c)
{
    return tn_broadcast_symbols(c, neg_symbols);
}

static tn_status infer_abs(tn_call *c)
{
    return tn_broadcast_symbols(c, abs_symbols);
}

static tn_value *chain(tn_builder *b, const tn_node *node, const char *op)
{
    tn_value *result = tn_input(node, 0);
    for (int i = 1; i < node->input_count; i++)
        result = tn_binary(b, op, result, tn_input(node, i));
    return result;
}

static void extreme_by_pairs(tn_builder *b, const tn_node *node)
{
    if (!has_two_inputs(node))
        tn_set_output(b, 0, chain(b, node, node->type));
}

static void sum_by_pairs(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, chain(b, node, "Add"));
}

/* Dividing first keeps the sum from overflowing. */
static void mean_as_sum_of_shares(tn_builder *b, const tn_node *node)
{
    tn_value *count = tn_scalar_like(b, tn_input(node, 0), node->input_count);
    tn_value *mean = tn_div(b, tn_input(node, 0), count);
    for (int i = 1; i < node->input_count; i++)
        mean = tn_add(b, mean, tn_div(b, tn_input(node, i), count));
    tn_set_output(b, 0, mean);
}

static void neg_as_product(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, tn_with_number(b, "Mul", tn_input(node, 0), -1));
}

/* Exact, where the root of the square would overflow or vanish. */
static void abs_as_max(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    bool is_unsigned = tn_dtype_in(x->tensor.dtype, TN_TYPES_UNSIGNED);
    tn_set_output(b, 0, is_unsigned ? x : tn_binary(b, "Max", x, tn_unary(b, "Neg", x)));
}

static void reciprocal_as_quotient(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_set_output(b, 0, tn_div(b, tn_scalar_like(b, x, 1), x));
}

/* Zero and NaN pass through. */
static void sign_by_comparison(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0), *sign = x;
    if (!tn_dtype_in(x->tensor.dtype, TN_TYPES_UNSIGNED)) {
        tn_value *is_negative = tn_with_number(b, "Less", x, 0);
        sign = tn_where(b, is_negative, tn_scalar_like(b, x, -1), sign);
    }
    tn_value *is_positive = tn_with_number(b, "Greater", x, 0);
    tn_set_output(b, 0, tn_where(b, is_positive, tn_scalar_like(b, x, 1), sign));
}

/* Opset 14 gave Add, Sub, Mul and Div the integers below 32 bits. */
static void small_integers_in_int32(tn_builder *b, const tn_node *node)
{
    tn_dtype dtype = tn_input(node, 0)->tensor.dtype;
    if (!tn_dtype_in(dtype, TN_TYPES_INTEGER) || tn_dtype_bits(dtype) >= 32)
        return;
    tn_value *x = tn_cast(b, tn_input(node, 0), TN_INT32);
    tn_value *y = tn_cast(b, tn_input(node, 1), TN_INT32);
    tn_set_output(b, 0, tn_cast(b, tn_binary(b, node->type, x, y), dtype));
}

static int mod_first_opset(const tn_node *node)
{
    return tn_dtype_is_float(tn_input(node, 0)->tensor.dtype) && !tn_attr_int(node, "fmod") ? 28
                                                                                            : 0;
}

/* A remainder with the wrong sign is one divisor short. The last product signs a zero too. */
static void floored_mod_by_fmod(tn_builder *b, const tn_node *node)
{
    if (mod_first_opset(node) == 0)
        return;
    tn_value *y = tn_input(node, 1), *sign = tn_unary(b, "Sign", y);
    tn_value *rest = tn_emit(b, "Mod", tn_inputs_of(node), TN_ATTRS(tn_int("fmod", 1)));
    tn_value *is_opposed = tn_with_number(b, "Less", tn_mul(b, rest, sign), 0);
    rest = tn_where(b, is_opposed, tn_add(b, rest, y), rest);
    tn_set_output(b, 0, tn_mul(b, tn_unary(b, "Abs", rest), sign));
}

#define BASIC(op, infer_fn, run_fn, more_traits)                                                   \
    TN_OLD_BROADCAST(op),                                                                          \
    {                                                                                              \
        .name = (op), .since = 7, .flags = TN_OP_IN_PLACE,                                         \
        .traits = TN_ELEMENTWISE | (more_traits), .infer = (infer_fn), .run = (run_fn),            \
        .rules = {TN_RULE(small_integers_in_int32)},                                               \
    }

static const tn_op ops[] = {
    BASIC("Add", infer_add, run_add, TN_COMMUTATIVE),
    BASIC("Sub", infer_sub, run_sub, 0),
    BASIC("Mul", infer_mul, run_mul, TN_COMMUTATIVE),
    BASIC("Div", infer_div, run_div, 0),
    {.name = "Mod",
     .since = 10,
     .traits = TN_ELEMENTWISE,
     .flags = TN_OP_IN_PLACE,
     .infer = infer_mod,
     .run = run_mod,
     .rules = {TN_RULE(floored_mod_by_fmod)},
     .first_opset = mod_first_opset},
    TN_OLD_BROADCAST("Pow"),
    {.name = "Pow",
     .since = 7,
     .traits = TN_ELEMENTWISE,
     .flags = TN_OP_IN_PLACE,
     .infer = tn_infer_broadcast,
     .run = run_pow},
    {.name = "Min",
     .since = 1,
     .traits = TN_ELEMENTWISE | TN_COMMUTATIVE,
     .flags = TN_OP_IN_PLACE,
     .infer = infer_min,
     .run = run_min,
     .can_run = has_two_inputs,
     .rules = {TN_RULE(extreme_by_pairs)}},
    {.name = "Max",
     .since = 1,
     .traits = TN_ELEMENTWISE | TN_COMMUTATIVE,
     .flags = TN_OP_IN_PLACE,
     .infer = infer_max,
     .run = run_max,
     .can_run = has_two_inputs,
     .rules = {TN_RULE(extreme_by_pairs)}},
    {.name = "Sum",
     .since = 1,
     .traits = TN_ELEMENTWISE | TN_COMMUTATIVE,
     .infer = tn_infer_broadcast,
     .rules = {TN_RULE(sum_by_pairs)}},
    {.name = "Mean",
     .since = 1,
     .traits = TN_ELEMENTWISE | TN_COMMUTATIVE,
     .infer = tn_infer_broadcast,
     .rules = {TN_RULE(mean_as_sum_of_shares)}},
    {.name = "Neg",
     .since = 1,
     .traits = TN_ELEMENTWISE,
     .flags = TN_OP_IN_PLACE,
     .infer = infer_neg,
     .run = run_neg,
     .rules = {TN_RULE(neg_as_product)}},
    {.name = "Abs",
     .since = 1,
     .traits = TN_ELEMENTWISE,
     .flags = TN_OP_IN_PLACE,
     .infer = infer_abs,
     .run = run_abs,
     .rules = {TN_RULE(abs_as_max)}},
    {.name = "Reciprocal",
     .since = 1,
     .traits = TN_ELEMENTWISE,
     .infer = tn_infer_like_input,
     .rules = {TN_RULE(reciprocal_as_quotient)}},
    {.name = "Sign",
     .since = 9,
     .traits = TN_ELEMENTWISE,
     .infer = tn_infer_like_input,
     .rules = {TN_RULE(sign_by_comparison)}},
};

TN_OP_FAMILY(tn_arithmetic_ops, ops);

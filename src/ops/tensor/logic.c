/* Comparisons, logical and bitwise operators, and Where. */
#include <math.h>
#include <string.h>

#include "ops/tensor/common.h"
#include "ops/tensor/lanes.h"
#include "ops/tensor/symbols.h"

/* clang-format off */
TN_BINARY_LANES(equal_floats, double, f, x == y)
TN_BINARY_LANES(equal_ints, int64_t, i, x == y)
TN_BINARY_LANES(less_floats, double, f, x < y)
TN_BINARY_LANES(less_ints, int64_t, i, x < y)
TN_BINARY_LANES(less_uints, uint64_t, u, x < y)
TN_BINARY_LANES(and_ints, uint64_t, u, x & y)
TN_BINARY_LANES(or_ints, uint64_t, u, x | y)
TN_BINARY_LANES(xor_ints, uint64_t, u, x ^ y)
TN_BINARY_LANES(shift_left, uint64_t, u, y < 64 ? x << y : 0)
TN_BINARY_LANES(shift_right, uint64_t, u, y < 64 ? x >> y : 0)
TN_BINARY_LANES(shift_right_signed, int64_t, i, (uint64_t)y < 64 ? x >> y : -(x < 0))
TN_UNARY_LANES(not_ints, int64_t, i, !x)

TN_LANE_KERNEL(run_less, less_floats, less_ints, less_uints)
TN_LANE_KERNEL(run_and, .ints = and_ints)
TN_LANE_KERNEL(run_or, .ints = or_ints)
TN_LANE_KERNEL(run_xor, .ints = xor_ints)
TN_LANE_KERNEL(run_not, .ints = not_ints)

static tn_status run_equal(tn_call *c)
/* clang-format on */
{
    if (c->in[0]->dtype != TN_STRING)
        return tn_run_lanes(c, &(const tn_lane_op){equal_floats, equal_ints, NULL});

    tn_view left, right;
    tn_view_broadcast(&left, c->in[0], c->out[0]);
    tn_view_broadcast(&right, c->in[1], c->out[0]);
    for (size_t i = 0; i < left.count; i++) {
        int order = tn_compare_strings(tn_string_at(&left, i), tn_string_at(&right, i));
        tn_set_int(c->out[0], i, order == 0);
    }
    return TN_OK;
}

static tn_status run_bit_shift(tn_call *c)
{
    bool left = tn_attr_is(c->node, "direction", "LEFT");
    return tn_run_lanes(c, left ? &(const tn_lane_op){.ints = shift_left}
                                : &(const tn_lane_op){NULL, shift_right_signed, shift_right});
}

typedef struct selection {
    tn_view condition, x, y;
    char *out;
} selection;

/* Inlined with a constant size, this has no branch to mispredict. */
static inline void pick(char *out, const uint8_t *conditions, const char *x, const char *y,
                        size_t count, size_t size)
{
    const char *sources[2] = {y, x};
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * size, sources[conditions[i] != 0] + i * size, size);
}

static void select_blocks(void *context, size_t begin, size_t end)
{
    const selection *s = context;
    size_t size = s->x.size;
    uint8_t condition_buffer[TN_BLOCK];
    tn_string x_buffer[TN_BLOCK], y_buffer[TN_BLOCK]; /* no element is larger */
    for (size_t first = begin; first < end; first += TN_BLOCK) {
        size_t count = TN_MIN(TN_BLOCK, end - first);
        const uint8_t *conditions = tn_view_read(&s->condition, 0, first, count, condition_buffer);
        const char *x = tn_view_read(&s->x, 0, first, count, x_buffer);
        const char *y = tn_view_read(&s->y, 0, first, count, y_buffer);
        char *out = s->out + first * size;
        if (size == 4)
            pick(out, conditions, x, y, count, 4);
        else if (size == 8)
            pick(out, conditions, x, y, count, 8);
        else
            pick(out, conditions, x, y, count, size);
    }
}

static tn_status run_where(tn_call *c)
{
    selection s = {.out = c->out[0]->data};
    tn_view_broadcast(&s.condition, c->in[0], c->out[0]);
    tn_view_broadcast(&s.x, c->in[1], c->out[0]);
    tn_view_broadcast(&s.y, c->in[2], c->out[0]);
    tn_for_ranges(c->pool, s.x.count, 3 * s.x.size, select_blocks, &s);
    return TN_OK;
}

static tn_dim less_symbols(tn_dims *dims, const tn_dim *x)
{
    tn_dim difference = tn_dim_sub(dims, x[0], x[1]);
    if (tn_dim_most(dims, x[0]) < tn_dim_least(dims, x[1]) || tn_dim_most(dims, difference) < 0)
        return 1;
    if (tn_dim_least(dims, x[0]) >= tn_dim_most(dims, x[1]) || tn_dim_least(dims, difference) >= 0)
        return 0;
    return TN_DIM_UNKNOWN;
}

static tn_dim equal_symbols(tn_dims *dims, const tn_dim *x)
{
    if (tn_dim_same(x[0], x[1]))
        return 1;
    bool apart = less_symbols(dims, x) == 1 || less_symbols(dims, (tn_dim[]){x[1], x[0]}) == 1;
    return apart ? 0 : TN_DIM_UNKNOWN;
}

static tn_dim and_symbols(tn_dims *dims, const tn_dim *x)
{
    (void)dims;
    return x[0] == 0 || x[1] == 1 ? x[0] : x[1] == 0 ? 0 : TN_DIM_UNKNOWN;
}

static tn_dim or_symbols(tn_dims *dims, const tn_dim *x)
{
    (void)dims;
    return x[0] == 1 || x[1] == 0 ? x[0] : x[1] == 1 ? 1 : TN_DIM_UNKNOWN;
}

static tn_dim not_symbols(tn_dims *dims, const tn_dim *x)
{
    return tn_dim_sub(dims, 1, x[0]);
}

static tn_dim where_symbols(tn_dims *dims, const tn_dim *x)
{
    (void)dims;
    if (tn_dim_is_number(x[0]))
        return x[0] ? x[1] : x[2];
    return tn_dim_same(x[1], x[2]) ? x[1] : TN_DIM_UNKNOWN;
}

static tn_status infer_less(tn_call *c)
{
    return tn_broadcast_symbols(c, less_symbols);
}

static tn_status infer_equal(tn_call *c)
{
    return tn_broadcast_symbols(c, equal_symbols);
}

static tn_status infer_and(tn_call *c)
{
    return tn_broadcast_symbols(c, and_symbols);
}

static tn_status infer_or(tn_call *c)
{
    return tn_broadcast_symbols(c, or_symbols);
}

static tn_status infer_not(tn_call *c)
{
    return tn_broadcast_symbols(c, not_symbols);
}

static tn_status infer_where(tn_call *c)
{
    return tn_broadcast_symbols(c, where_symbols);
}

static void greater_as_less(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, tn_binary(b, "Less", tn_input(node, 1), tn_input(node, 0)));
}

/* "Not greater" would be true of NaN, so it serves only for integers. */
static tn_value *at_most(tn_builder *b, tn_value *x, tn_value *y)
{
    if (!tn_dtype_is_float(x->tensor.dtype))
        return tn_unary(b, "Not", tn_binary(b, "Less", y, x));
    tn_value *is_less = tn_binary(b, "Less", x, y);
    return tn_binary(b, "Or", is_less, tn_binary(b, "Equal", x, y));
}

static void less_or_equal_by_parts(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, at_most(b, tn_input(node, 0), tn_input(node, 1)));
}

static void greater_or_equal_by_parts(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, at_most(b, tn_input(node, 1), tn_input(node, 0)));
}

static void xor_as_not_equal(tn_builder *b, const tn_node *node)
{
    tn_value *same = tn_binary(b, "Equal", tn_input(node, 0), tn_input(node, 1));
    tn_set_output(b, 0, tn_unary(b, "Not", same));
}

/* In two's complement, all ones minus x. */
static void bitwise_not_as_difference(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_set_output(b, 0, tn_sub(b, tn_int_scalar(b, x->tensor.dtype, -1), x));
}

static void bitwise_or_as_sum(tn_builder *b, const tn_node *node)
{
    tn_value *in_both = tn_emit(b, "BitwiseAnd", tn_inputs_of(node), TN_NO_ATTRS);
    tn_set_output(b, 0,
                  tn_add(b, in_both, tn_emit(b, "BitwiseXor", tn_inputs_of(node), TN_NO_ATTRS)));
}

static tn_value *inverted_where(tn_builder *b, tn_value *condition, tn_value *x)
{
    return tn_where(b, condition, tn_unary(b, "BitwiseNot", x), x);
}

/* Opset 28 gave BitShift signed integers. A negative one shifts right as its inverse does. */
static void signed_shift_as_unsigned(tn_builder *b, const tn_node *node)
{
    tn_dtype dtype = tn_input(node, 0)->tensor.dtype;
    if (!tn_dtype_in(dtype, TN_TYPES_SIGNED))
        return;
    tn_value *x = tn_cast(b, tn_input(node, 0), TN_INT64);
    tn_value *asked = tn_cast(b, tn_input(node, 1), TN_INT64), *steps = tn_clamp(b, asked, 0, 63);
    bool right = tn_attr_is(node, "direction", "RIGHT");
    tn_value *is_negative = right ? tn_with_number(b, "Less", x, 0) : NULL;
    tn_value *bits = tn_cast(b, right ? inverted_where(b, is_negative, x) : x, TN_UINT64);
    bits = tn_emit(b, "BitShift", TN_IN(bits, tn_cast(b, steps, TN_UINT64)), tn_attrs_of(node));
    tn_value *is_within = tn_binary(b, "Equal", steps, asked), *y = tn_cast(b, bits, TN_INT64);
    y = tn_where(b, is_within, y, tn_zero_like(b, y));
    tn_set_output(b, 0, tn_cast(b, right ? inverted_where(b, is_negative, y) : y, dtype));
}

/* The 8-bit floats have no comparisons. */
static tn_value *comparable(tn_builder *b, tn_value *x)
{
    return tn_dtype_in(x->tensor.dtype, TN_TYPES_TINY_FLOAT) ? tn_cast(b, x, TN_FLOAT32) : x;
}

static void is_nan_as_unequal_to_itself(tn_builder *b, const tn_node *node)
{
    tn_value *x = comparable(b, tn_input(node, 0));
    tn_set_output(b, 0, tn_unary(b, "Not", tn_binary(b, "Equal", x, x)));
}

static void is_inf_by_comparison(tn_builder *b, const tn_node *node)
{
    tn_value *x = comparable(b, tn_input(node, 0));
    bool positive = tn_attr_int(node, "detect_positive");
    bool negative = tn_attr_int(node, "detect_negative");
    if (positive && negative)
        x = tn_unary(b, "Abs", x);
    double wanted = positive ? INFINITY : negative ? -INFINITY : NAN;
    tn_set_output(b, 0, tn_with_number(b, "Equal", x, wanted));
}

static const tn_op ops[] = {
    TN_OLD_BROADCAST("Equal"),
    TN_OLD_BROADCAST("Less"),
    TN_OLD_BROADCAST("Greater"),
    TN_OLD_BROADCAST("And"),
    TN_OLD_BROADCAST("Or"),
    TN_OLD_BROADCAST("Xor"),
    {.name = "Equal",
     .since = 7,
     .traits = TN_ELEMENTWISE | TN_COMMUTATIVE,
     .infer = infer_equal,
     .run = run_equal},
    {.name = "Less", .since = 7, .traits = TN_ELEMENTWISE, .infer = infer_less, .run = run_less},
    {.name = "Greater", .since = 7, .traits = TN_ELEMENTWISE, .rules = {TN_RULE(greater_as_less)}},
    {.name = "LessOrEqual",
     .since = 12,
     .traits = TN_ELEMENTWISE,
     .rules = {TN_RULE(less_or_equal_by_parts)}},
    {.name = "GreaterOrEqual",
     .since = 12,
     .traits = TN_ELEMENTWISE,
     .rules = {TN_RULE(greater_or_equal_by_parts)}},
    {.name = "IsNaN",
     .since = 9,
     .traits = TN_ELEMENTWISE,
     .infer = tn_infer_like_input,
     .rules = {TN_RULE(is_nan_as_unequal_to_itself)}},
    {.name = "IsInf",
     .since = 10,
     .traits = TN_ELEMENTWISE,
     .infer = tn_infer_like_input,
     .rules = {TN_RULE(is_inf_by_comparison)}},
    {.name = "And",
     .since = 7,
     .traits = TN_ELEMENTWISE | TN_COMMUTATIVE,
     .flags = TN_OP_IN_PLACE,
     .infer = infer_and,
     .run = run_and},
    {.name = "Or",
     .since = 7,
     .traits = TN_ELEMENTWISE | TN_COMMUTATIVE,
     .flags = TN_OP_IN_PLACE,
     .infer = infer_or,
     .run = run_or},
    {.name = "Not",
     .since = 1,
     .traits = TN_ELEMENTWISE,
     .flags = TN_OP_IN_PLACE,
     .infer = infer_not,
     .run = run_not},
    {.name = "Xor",
     .since = 7,
     .traits = TN_ELEMENTWISE | TN_COMMUTATIVE,
     .flags = TN_OP_IN_PLACE,
     .infer = tn_infer_broadcast,
     .run = run_xor,
     .rules = {TN_RULE(xor_as_not_equal)}},
    {.name = "BitwiseAnd",
     .since = 18,
     .traits = TN_ELEMENTWISE | TN_COMMUTATIVE,
     .infer = tn_infer_broadcast,
     .run = run_and},
    {.name = "BitwiseXor",
     .since = 18,
     .traits = TN_ELEMENTWISE | TN_COMMUTATIVE,
     .infer = tn_infer_broadcast,
     .run = run_xor},
    {.name = "BitwiseOr",
     .since = 18,
     .traits = TN_ELEMENTWISE | TN_COMMUTATIVE,
     .rules = {TN_RULE(bitwise_or_as_sum)}},
    {.name = "BitwiseNot",
     .since = 18,
     .traits = TN_ELEMENTWISE,
     .rules = {TN_RULE(bitwise_not_as_difference)}},
    {.name = "BitShift",
     .since = 11,
     .traits = TN_ELEMENTWISE,
     .infer = tn_infer_broadcast,
     .run = run_bit_shift,
     .rules = {TN_RULE(signed_shift_as_unsigned)}},
    {.name = "Where",
     .since = 9,
     .traits = TN_ELEMENTWISE,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_where,
     .run = run_where},
};

TN_OP_FAMILY(tn_logic_ops, ops);

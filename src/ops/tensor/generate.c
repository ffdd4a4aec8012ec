/* Operators that make a tensor from a few numbers: Constant, ConstantOfShape and Range. */
#include <math.h>
#include <string.h>

#include "ops/tensor/common.h"

static tn_value *attribute_value(tn_builder *b, const tn_attr *attr)
{
    int64_t count = (int64_t)attr->count;
    switch (attr->kind) {
    case TN_ATTR_TENSOR:
        return attr->tensor;
    case TN_ATTR_FLOAT:
        return tn_scalar(b, TN_FLOAT32, attr->f);
    case TN_ATTR_INT:
        return tn_int_scalar(b, TN_INT64, attr->i);
    case TN_ATTR_STRING:
        return tn_constant(b, TN_STRING, 0, NULL, &(tn_string){attr->s, attr->count});
    case TN_ATTR_FLOATS:
        return tn_constant(b, TN_FLOAT32, 1, &count, attr->floats);
    case TN_ATTR_INTS:
        return tn_constant(b, TN_INT64, 1, &count, attr->ints);
    case TN_ATTR_STRINGS:
        return tn_constant(b, TN_STRING, 1, &count, attr->strings);
    default:
        return NULL;
    }
}

static void constant_as_its_value(tn_builder *b, const tn_node *node)
{
    tn_value *value = node->attr_count == 1 ? attribute_value(b, &node->attrs[0]) : NULL;
    if (value)
        tn_set_output(b, 0, value);
    else
        tn_builder_fail(b, TN_INVALID_MODEL, "it has %d attributes, but needs exactly one value",
                        node->attr_count);
}

static void constant_of_shape_as_expand(tn_builder *b, const tn_node *node)
{
    const tn_attr *given = tn_attr_given(node, "value");
    if (given && tn_count(&given->tensor->tensor) != 1) {
        tn_builder_fail(b, TN_INVALID_MODEL, "'value' has %zu elements, but must have one",
                        tn_count(&given->tensor->tensor));
        return;
    }
    tn_dtype dtype = given ? given->tensor->tensor.dtype : TN_FLOAT32;
    tn_value *value =
        tn_constant(b, dtype, 0, NULL, given ? tn_constant_data(b, given->tensor) : NULL);
    tn_set_output(b, 0, tn_binary(b, "Expand", value, tn_input(node, 0)));
}

static tn_status zero_delta(tn_call *c)
{
    return tn_bad_node(c, "'delta' is 0, so the range never ends");
}

/* The distance between two int64 fits only in a uint64. */
static tn_dim count_steps(int64_t start, int64_t limit, int64_t delta)
{
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    uint64_t span = (uint64_t)TN_MAX(start, limit) - (uint64_t)TN_MIN(start, limit);
    uint64_t steps = (span - 1) / (delta > 0 ? (uint64_t)delta : 0 - (uint64_t)delta) + 1;
    return steps > INT64_MAX ? TN_DIM_INVALID : (tn_dim)steps;
}

static tn_status integer_range_length(tn_call *c, tn_dim *length)
{
    tn_dim start, limit, delta;
    if (tn_read_dims(c->in[0], &start, 1) != 1 || tn_read_dims(c->in[1], &limit, 1) != 1 ||
        tn_read_ints(c->in[2], &delta, 1) != 1)
        return TN_OK;
    if (delta == 0)
        return zero_delta(c);
    if (c->in[0]->data && c->in[1]->data && c->in[2]->data) {
        *length =
            count_steps(tn_get_int(c->in[0], 0), tn_get_int(c->in[1], 0), tn_get_int(c->in[2], 0));
    } else {
        tn_dim span =
            delta > 0 ? tn_dim_sub(c->dims, limit, start) : tn_dim_sub(c->dims, start, limit);
        tn_dim step = delta > 0 ? delta : tn_dim_sub(c->dims, 0, delta);
        *length = tn_dim_ceil_div(c->dims, tn_dim_max(c->dims, span, 0), step);
        if (*length == TN_DIM_INVALID)
            *length = TN_DIM_UNKNOWN;
    }
    return TN_OK;
}

static tn_status float_range_length(tn_call *c, tn_dim *length)
{
    if (!c->in[0]->data || !c->in[1]->data || !c->in[2]->data)
        return TN_OK;
    double span = tn_get_double(c->in[1], 0) - tn_get_double(c->in[0], 0);
    double delta = tn_get_double(c->in[2], 0);
    if (delta == 0)
        return zero_delta(c);
    if (c->in[0]->dtype == TN_FLOAT32)
        span = (float)span; /* as ONNX Runtime rounds it, which can decide the last step */
    double steps = ceil(span / delta);
    if (!(steps < 0x1p62))
        return tn_bad_node(c, "a range over %g in steps of %g has no usable length", span, delta);
    *length = steps > 0 ? (tn_dim)steps : 0;
    return TN_OK;
}

static tn_status infer_range(tn_call *c)
{
    TN_TRY(tn_check_single(c, 0, "start"));
    TN_TRY(tn_check_single(c, 1, "limit"));
    TN_TRY(tn_check_single(c, 2, "delta"));
    tn_set_rank(c->out[0], 1);
    if (tn_dtype_is_float(c->in[0]->dtype))
        return float_range_length(c, &c->out[0]->dims[0]);
    return integer_range_length(c, &c->out[0]->dims[0]);
}

static tn_status run_range(tn_call *c)
{
    const tn_tensor *out = c->out[0];
    size_t count = tn_count(out);
    if (tn_dtype_is_float(out->dtype)) {
        double start = tn_get_double(c->in[0], 0), delta = tn_get_double(c->in[2], 0);
        for (size_t i = 0; i < count; i++) {
            TN_TRY(tn_check_interrupt_at(c, i));
            tn_set_double(out, i, start + (double)i * delta);
        }
    } else {
        uint64_t start = (uint64_t)tn_get_int(c->in[0], 0),
                 delta = (uint64_t)tn_get_int(c->in[2], 0);
        for (size_t i = 0; i < count; i++) {
            TN_TRY(tn_check_interrupt_at(c, i));
            tn_set_int(out, i, (int64_t)(start + i * delta));
        }
    }
    return TN_OK;
}

/* Opset 27 gave Range the half-precision types. */
static void half_range_in_float32(tn_builder *b, const tn_node *node)
{
    tn_dtype dtype = tn_input(node, 0)->tensor.dtype;
    if (!tn_dtype_in(dtype, TN_TYPES_HALF))
        return;
    tn_dtype stash = tn_attr_int(node, "stash_type") == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32;
    tn_value *wide[3];
    for (int i = 0; i < 3; i++)
        wide[i] = tn_cast(b, tn_input(node, i), stash);
    tn_set_output(b, 0, tn_cast(b, tn_emit(b, "Range", (tn_inputs){wide, 3}, TN_NO_ATTRS), dtype));
}

static const tn_op ops[] = {
    {.name = "Constant", .since = 1, .rules = {TN_RULE(constant_as_its_value)}},
    {.name = "ConstantOfShape", .since = 9, .rules = {TN_RULE(constant_of_shape_as_expand)}},
    {.name = "Range",
     .since = 11,
     .infer = infer_range,
     .run = run_range,
     .rules = {TN_RULE(half_range_in_float32)}},
};

TN_OP_FAMILY(tn_generate_ops, ops);

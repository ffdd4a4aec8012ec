/* Primitives that make numbers from sizes: Arange and NumberOfElements. */
#include <math.h>

#include "base/number.h"
#include "mlx/emit.h"

/* A longer range is computed when the model runs. */
#define MOST_WRITTEN_OUT (1 << 18)

typedef struct bound {
    bool is_whole;
    tn_dim whole;
    double real; /* NaN for a symbol */
} bound;

static bound bound_of(tn_dims *dims, const tn_node *node, const char *name)
{
    const tn_attr *attr = tn_attr_given(node, name);
    bound result = {.is_whole = attr->kind == TN_ATTR_INT};
    if (!result.is_whole) {
        tn_parse_double(attr->s, attr->count, &result.real);
        return result;
    }
    result.whole = tn_mlx_current(dims, attr->i);
    result.real = tn_dim_is_number(result.whole) ? (double)result.whole : NAN;
    return result;
}

tn_status tn_mlx_infer_arange(tn_call *c)
{
    bound start = bound_of(c->dims, c->node, "start"), stop = bound_of(c->dims, c->node, "stop");
    bound step = bound_of(c->dims, c->node, "step");
    tn_dtype dtype = (tn_dtype)tn_attr_int(c->node, "dtype");
    double steps = ceil((stop.real - start.real) / step.real);
    if (step.real == 0 || steps > INT32_MAX)
        return tn_bad_node(c, "a step of %g gives more values than MLX can hold", step.real);

    tn_dim count = isnan(steps) ? TN_DIM_UNKNOWN : (tn_dim)fmax(steps, 0);
    if (isnan(steps) && start.is_whole && stop.is_whole && step.is_whole && !isnan(step.real)) {
        tn_dim span = step.whole > 0 ? tn_dim_sub(c->dims, stop.whole, start.whole)
                                     : tn_dim_sub(c->dims, start.whole, stop.whole);
        count = tn_dim_max(c->dims, tn_dim_ceil_div(c->dims, span, imaxabs(step.whole)), 0);
    }
    *c->out[0] = (tn_tensor){dtype == TN_BFLOAT16 ? TN_FLOAT32 : dtype, 1, .dims = {count}};
    return TN_OK;
}

/* As MLX's CPU does: the step is the distance between the first two values, and is added up. */
static void write_out(const tn_tensor *out, double start, double step)
{
    float single = (float)start, single_step = (float)(start + step) - single;
    for (size_t i = 0; i < tn_count(out); i++) {
        if (out->dtype == TN_FLOAT32)
            tn_set_double(out, i, single);
        else if (tn_dtype_is_float(out->dtype))
            tn_set_double(out, i, start + (double)i * step);
        else
            tn_set_double(out, i, trunc(start) + (double)i * (trunc(start + step) - trunc(start)));
        single += single_step;
    }
}

void tn_mlx_arange(tn_builder *b, const tn_node *node)
{
    const tn_tensor *out = &node->outputs[0]->tensor;
    bound start = bound_of(tn_mlx_dims(b), node, "start");
    bound step = bound_of(tn_mlx_dims(b), node, "step");
    bool is_whole = start.is_whole && step.is_whole;
    if (isnan(step.real) || (isnan(start.real) && !is_whole))
        tn_builder_fail(b, TN_UNSUPPORTED, "its step varies, or its start with a fractional step");
    if (out->dims[0] >= 0 && !isnan(start.real) &&
        (out->dims[0] <= MOST_WRITTEN_OUT || !is_whole)) {
        tn_value *values = tn_constant(b, out->dtype, 1, out->dims, NULL);
        if (b->status == TN_OK)
            write_out(&values->tensor, start.real, step.real);
        tn_set_output(b, 0, values);
        return;
    }
    tn_value *values = tn_with_number(b, "Mul", tn_mlx_iota(b, out->dims[0]), step.real);
    if (start.whole != 0)
        values = tn_add(b, values, tn_size_value(b, start.whole));
    tn_set_output(b, 0, tn_cast(b, values, out->dtype));
}

void tn_mlx_number_of_elements(tn_builder *b, const tn_node *node)
{
    tn_mlx_list axes = tn_mlx_axes_of(b, node, "axes", node->inputs[0]);
    tn_dtype dtype = tn_mlx_dtype(b, node);
    tn_dim count = 1;
    for (int i = 0; i < axes.count; i++)
        count = tn_dim_mul(tn_mlx_dims(b), count, node->inputs[0]->tensor.dims[axes.at[i]]);
    tn_value *value = tn_size_value(b, count);
    if (tn_attr_int(node, "inverted"))
        value =
            tn_unary(b, "Reciprocal", tn_cast(b, value, dtype == TN_FLOAT64 ? dtype : TN_FLOAT32));
    tn_set_output(b, 0, tn_cast(b, value, dtype));
}

tn_status tn_mlx_infer_guarded(tn_call *c)
{
    tn_set_like(c->out[0], c->in[0]);
    return TN_OK;
}

/* ONNX has no assertion, but every runtime refuses an index past the end, and names the node. */
void tn_mlx_require_size(tn_builder *b, const tn_node *node)
{
    int64_t least = tn_attr_int(node, "least"), most = tn_attr_int(node, "most");
    tn_value *size = tn_size_of(b, node->inputs[1], tn_attr_int(node, "axis"));
    tn_value *is_short = tn_with_number(b, "Less", size, (double)least);
    tn_value *is_outside =
        tn_binary(b, "Or", is_short, tn_with_number(b, "Greater", size, (double)most));
    tn_value *x = node->inputs[0],
             *ones = tn_constant(b, TN_FLOAT32, 1, &(int64_t){1}, &(float){1});
    tn_value *one = tn_gather(b, ones, tn_cast(b, is_outside, TN_INT64), 0);
    const char *label =
        tn_arena_format(&b->module->arena, "%s must be from %" PRId64 " to %" PRId64,
                        tn_attr_string(node, "name"), least, most);
    if (one->producer && label && node->origin)
        one->producer->name = node->origin->name = label;
    one = tn_cast(b, one, x->tensor.dtype);
    tn_set_output(b, 0, tn_mlx_binary(b, x->tensor.dtype == TN_BOOL ? "And" : "Mul", x, one));
}

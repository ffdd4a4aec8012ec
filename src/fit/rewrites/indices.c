/* Computing with int32 in place of int64, only where no value can be too large for it. */
#include <math.h>

#include "fit/rewrites/common.h"

#define MOST_STEPS 64 /* nodes looked at for one proof */
#define MOST_INPUTS 8
#define COMBINING_OPS "Add Sub Mul Max Min Concat Equal Less LessOrEqual Greater GreaterOrEqual"

typedef struct range {
    double least, most;
} range;

typedef struct proof {
    tn_builder *b;
    int steps;
} proof;

static range range_of(proof *p, tn_value *value);

static range cover(range a, range b)
{
    return (range){fmin(a.least, b.least), fmax(a.most, b.most)};
}

static bool lies_within(range r, tn_dtype dtype)
{
    return r.least >= tn_dtype_lowest(dtype) && r.most <= tn_dtype_highest(dtype);
}

static range range_of_elements(const tn_dims *dims, const tn_tensor *tensor)
{
    range r = {INFINITY, -INFINITY};
    for (size_t i = 0; i < tn_count(tensor); i++)
        r = cover(r, tensor->data ? (range){tn_get_double(tensor, i), tn_get_double(tensor, i)}
                                  : (range){(double)tn_dim_least(dims, tensor->symbolic[i]),
                                            (double)tn_dim_most(dims, tensor->symbolic[i])});
    return r;
}

static range range_of_arithmetic(proof *p, const tn_node *node)
{
    range a = range_of(p, node->inputs[0]);
    range b = range_of(p, node->inputs[1]);
    if (tn_is(node, "Add"))
        return (range){a.least + b.least, a.most + b.most};
    if (tn_is(node, "Sub"))
        return (range){a.least - b.most, a.most - b.least};
    double peak = fmax(-a.least, a.most) * fmax(-b.least, b.most);
    return (range){a.least >= 0 && b.least >= 0 ? 0 : -peak, peak};
}

/* As if integers never wrapped; the caller checks that they do not. */
static range range_of_result(proof *p, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    if (tn_is_one_of(node, "Add Sub Mul"))
        return range_of_arithmetic(p, node);
    if ((tn_has_trait(node, TN_SELECTS) && !tn_holds_floats(x)) ||
        (tn_is(node, "Cast") && !tn_dtype_is_float(x->tensor.dtype)))
        return range_of(p, x);
    if (tn_is_one_of(node, "ArgMax ArgMin") && x->tensor.rank > 0) {
        tn_dim size = x->tensor.dims[tn_axis(p->b, x, tn_attr_int(node, "axis"))];
        return (range){0, (double)tn_dim_most(&p->b->module->dims, size)};
    }
    if (!tn_is_one_of(node, "Max Min Concat Where"))
        return (range){-INFINITY, INFINITY};
    range r = {INFINITY, -INFINITY};
    for (int i = tn_is(node, "Where"); i < node->input_count; i++)
        r = cover(r, range_of(p, node->inputs[i]));
    return r;
}

static range range_of(proof *p, tn_value *value)
{
    const tn_tensor *tensor = &value->tensor;
    if (!tn_dtype_in(tensor->dtype, TN_TYPES_INTEGER))
        return tensor->dtype == TN_BOOL ? (range){0, 1} : (range){-INFINITY, INFINITY};
    range r = {-INFINITY, INFINITY};
    bool is_listed = tn_is_fixed(value) && tn_count(tensor) <= TN_MOST_MADE_ELEMENTS;
    if (is_listed && (tn_constant_data(p->b, value) || tensor->symbolic))
        r = range_of_elements(&p->b->module->dims, tensor);
    else if (value->producer && p->steps++ < MOST_STEPS)
        r = range_of_result(p, value->producer);
    bool is_valid = lies_within(r, tensor->dtype) && r.least <= r.most;
    return is_valid ? r : (range){tn_dtype_lowest(tensor->dtype), tn_dtype_highest(tensor->dtype)};
}

static bool fits_int32(tn_builder *b, tn_value *value)
{
    return value->tensor.dtype == TN_INT64 &&
           lies_within(range_of(&(proof){b, 0}, value), TN_INT32);
}

static tn_value *narrowed(tn_builder *b, tn_value *value)
{
    const tn_node *cast = tn_made_by(value, "Cast");
    bool looks_through = cast && !tn_dtype_is_float(cast->inputs[0]->tensor.dtype);
    return tn_cast(b, looks_through ? cast->inputs[0] : value, TN_INT32);
}

static void compute_in_int32(tn_builder *b, const tn_node *node)
{
    if (node->input_count == 0 || node->output_count != 1 || node->input_count > MOST_INPUTS ||
        !node->inputs[node->input_count - 1])
        return;
    int first = tn_is(node, "Where");
    if (!node->inputs[first] || node->inputs[first]->tensor.dtype != TN_INT64 ||
        !(tn_has_trait(node, TN_SELECTS) || tn_is_one_of(node, COMBINING_OPS " Where Cast")))
        return;
    tn_value *out = node->outputs[0], *inputs[MOST_INPUTS], *result;
    bool widens_again = out->tensor.dtype == TN_INT64;
    if (widens_again && !fits_int32(b, out))
        return;
    int end = tn_has_trait(node, TN_SELECTS) ? 1 : node->input_count;
    for (int i = 0; i < node->input_count; i++) {
        bool is_data = i >= first && i < end;
        if (is_data && !fits_int32(b, node->inputs[i]))
            return;
        inputs[i] = is_data ? narrowed(b, node->inputs[i]) : node->inputs[i];
    }
    tn_emit_like(b, node, (tn_inputs){inputs, node->input_count}, &result);
    if (widens_again && result->tensor.dtype == TN_INT32 &&
        (result = tn_cast(b, result, TN_INT64))->producer)
        result->producer->only_retypes = true;
    tn_set_output(b, 0, result);
}

static void narrow_indices(tn_builder *b, const tn_node *node)
{
    if (tn_is_one_of(node, "Gather GatherElements ScatterElements") &&
        fits_int32(b, node->inputs[1]))
        tn_restate(b, node, tn_inputs_with(b, node, 1, narrowed(b, node->inputs[1])), TN_NO_ATTRS);
}

static void skip_widening_of_indices(tn_builder *b, const tn_node *node)
{
    if (tn_made_by(node->inputs[1], "Cast"))
        narrow_indices(b, node);
}

const tn_rewrite tn_index_rewrites[] = {
    TN_REWRITE(NULL, compute_in_int32, "it computes in int32, which provably holds its values"),
    TN_RESTATEMENT(NULL, narrow_indices, "its indices are int32"), TN_END_OF_REWRITES};

const tn_rewrite tn_index_merges[] = {
    TN_REWRITE("Gather", skip_widening_of_indices, "its indices stay int32"),
    TN_REWRITE("GatherElements", skip_widening_of_indices, "its indices stay int32"),
    TN_END_OF_REWRITES};

/* The Reduce operators. Five have kernels, and the others are formulas over those. */
#include <float.h>
#include <stdio.h>

#include "ops/tensor/common.h"
#include "ops/tensor/lanes.h"

/* With no axes listed, all are reduced, or none if the node says so. */
static tn_status reduced_axes(tn_call *c, tn_axis_set *set, int *count, bool *known)
{
    int rank = c->in[0]->rank;
    int64_t axes[TN_MAX_RANK];
    *set = 0;
    *count = 0;
    if (tn_in(c, 1))
        TN_TRY(tn_read_list(c, 1, "axes", axes, TN_MAX_RANK, count));
    *known = tn_all_numbers(axes, *count);
    if (*count == 0 && !tn_attr_int(c->node, "noop_with_empty_axes"))
        *set = ((tn_axis_set)1 << rank) - 1;
    for (int i = 0; i < *count && *known; i++) {
        int axis;
        TN_TRY(tn_check_axis(c, axes[i], rank, &axis));
        *set |= (tn_axis_set)1 << axis;
    }
    return TN_OK;
}

static tn_status infer_reduce(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    tn_tensor *out = c->out[0];
    bool keeps = tn_attr_int(c->node, "keepdims"), known;
    if (in->rank == TN_UNKNOWN_RANK) {
        if (!keeps && !tn_in(c, 1) && !tn_attr_int(c->node, "noop_with_empty_axes"))
            tn_set_rank(out, 0);
        return TN_OK;
    }
    tn_axis_set reduced;
    int count;
    TN_TRY(reduced_axes(c, &reduced, &count, &known));
    if (!known) {
        bool tells_rank = count > 0 && count <= in->rank;
        tn_set_rank(out, keeps ? in->rank : tells_rank ? in->rank - count : TN_UNKNOWN_RANK);
        return TN_OK;
    }
    out->rank = 0;
    for (int axis = 0; axis < in->rank; axis++)
        if (keeps || !tn_has_axis(reduced, axis))
            out->dims[out->rank++] = tn_has_axis(reduced, axis) ? 1 : in->dims[axis];
    return TN_OK;
}

/* The product of a shape is how models count elements. */
static tn_status infer_reduce_prod(tn_call *c)
{
    TN_TRY(infer_reduce(c));
    const tn_tensor *in = c->in[0];
    tn_tensor *out = c->out[0];
    if (!in->symbolic || in->dtype != TN_INT64 || !tn_shape_is_known(out) || tn_count(out) != 1)
        return TN_OK;
    tn_dim product = tn_dim_product(c->dims, in->symbolic, (int)tn_count(in));
    return product == TN_DIM_INVALID ? TN_OK : tn_set_symbolic(c, out, &product);
}

typedef struct reduction {
    tn_lane_choice lanes;
    tn_lane neutral;
    bool averages;
    tn_view kept, reduced; /* each output is `reduced`, shifted to an element of `kept` */
    const tn_tensor *out;
    const tn_pool *pool;
} reduction;

static void store_results(const reduction *r, size_t first, size_t count, tn_lane *results)
{
    size_t terms = r->reduced.count;
    for (size_t i = 0; i < count && r->averages; i++) {
        if (r->lanes.as_floats)
            results[i].f /= (double)terms;
        else if (r->out->dtype == TN_UINT64)
            results[i].u /= TN_MAX(terms, 1);
        else
            results[i].i /= (int64_t)TN_MAX(terms, 1);
    }
    tn_store_lanes(r->lanes.as_floats, r->out->dtype, r->out->data, first, count, results);
}

/* One lane for each output. */
static void reduce_across_outputs(void *context, size_t begin, size_t end)
{
    const reduction *r = context;
    tn_lane totals[TN_BLOCK], terms[TN_BLOCK];
    for (size_t block = begin; block < end; block++) {
        size_t first = block * TN_BLOCK, count = TN_MIN(TN_BLOCK, r->kept.count - first);
        for (size_t i = 0; i < count; i++)
            totals[i] = r->neutral;
        for (size_t term = 0; term < r->reduced.count; term++) {
            if (term % TN_BLOCK == TN_BLOCK - 1 && tn_pool_is_stopped(r->pool))
                return;
            int64_t shift = tn_view_offset(&r->reduced, term);
            tn_load_view(r->lanes.as_floats, r->out->dtype, &r->kept, shift, first, count, terms);
            r->lanes.apply(totals, terms, count, (tn_settings){0});
        }
        store_results(r, first, count, totals);
    }
}

/* All lanes work on one output, and are then folded in halves. */
static void reduce_each_output(void *context, size_t begin, size_t end)
{
    const reduction *r = context;
    tn_lane totals[TN_BLOCK], terms[TN_BLOCK];
    for (size_t output = begin; output < end; output++) {
        int64_t shift = tn_view_offset(&r->kept, output);
        for (size_t first = 0; first < r->reduced.count; first += TN_BLOCK) {
            if (first > 0 && tn_pool_is_stopped(r->pool))
                return;
            size_t count = TN_MIN(TN_BLOCK, r->reduced.count - first);
            tn_lane *lanes = first == 0 ? totals : terms;
            tn_load_view(r->lanes.as_floats, r->out->dtype, &r->reduced, shift, first, count,
                         lanes);
            if (first > 0)
                r->lanes.apply(totals, terms, count, (tn_settings){0});
        }
        for (size_t left = TN_MIN(TN_BLOCK, r->reduced.count); left > 1; left -= left / 2)
            r->lanes.apply(totals, totals + (left - left / 2), left / 2, (tn_settings){0});
        store_results(r, output, 1, totals);
    }
}

static tn_status reduce(tn_call *c, const tn_lane_op *op, tn_lane neutral, bool averages)
{
    const tn_tensor *in = c->in[0];
    tn_axis_set axes;
    int count;
    bool known;
    TN_TRY(reduced_axes(c, &axes, &count, &known));

    reduction r = {.lanes = tn_choose_lanes(op, in->dtype),
                   .neutral = neutral,
                   .averages = averages,
                   .out = c->out[0],
                   .pool = c->pool};
    int64_t strides[TN_MAX_RANK];
    tn_strides(in, strides);
    tn_view_begin(&r.kept, in->data, tn_element_size(in));
    tn_view_begin(&r.reduced, in->data, tn_element_size(in));
    for (int axis = 0; axis < in->rank; axis++)
        tn_view_add_axis(tn_has_axis(axes, axis) ? &r.reduced : &r.kept, in->dims[axis],
                         strides[axis]);

    size_t weight = r.reduced.count * sizeof(tn_lane);
    if (tn_suits_lanes_across(&r.kept, &r.reduced))
        tn_for_ranges(c->pool, (r.kept.count + TN_BLOCK - 1) / TN_BLOCK, weight * TN_BLOCK,
                      reduce_across_outputs, &r);
    else
        tn_for_ranges(c->pool, r.kept.count, weight, reduce_each_output, &r);
    return TN_OK;
}

static tn_status run_reduce_sum(tn_call *c)
{
    return reduce(c, &tn_lanes_add, (tn_lane){0}, false);
}

static tn_status run_reduce_mean(tn_call *c)
{
    return reduce(c, &tn_lanes_add, (tn_lane){0}, true);
}

static tn_status run_reduce_prod(tn_call *c)
{
    return reduce(c, &tn_lanes_mul, tn_whole_lane(c->in[0]->dtype, 1), false);
}

static tn_status run_reduce_max(tn_call *c)
{
    return reduce(c, &tn_lanes_max, tn_lowest_lane(c->in[0]->dtype), false);
}

static tn_status run_reduce_min(tn_call *c)
{
    return reduce(c, &tn_lanes_min, tn_highest_lane(c->in[0]->dtype), false);
}

/* Opset 18 is named, because 28 took the integers from ReduceLogSum and ReduceLogSumExp. */
static void reduce_axes_as_input(tn_builder *b, const tn_node *node)
{
    char op[32];
    (void)snprintf(op, sizeof op, "%s@18", node->type);
    tn_value *axes = tn_attr_as_input(b, node, "axes");
    tn_inputs inputs = TN_IN(tn_input(node, 0), axes);
    tn_emit_instead(b, node, op, axes ? inputs : tn_inputs_of(node),
                    TN_ATTRS(tn_attr_of(node, "keepdims")));
}

/* Before opset 18, no axes means all. To reduce none, the rule reduces a new axis of size 1. */
static void reduce_axes_as_attribute(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0), *listed = tn_input(node, 1);
    int64_t axes[TN_MAX_RANK] = {-1};
    int count = listed ? tn_fixed_list(b, listed, "axes", axes, TN_MAX_RANK) : 0;
    tn_attr keep = tn_attr_of(node, "keepdims");
    if (count == 0 && tn_attr_int(node, "noop_with_empty_axes")) {
        x = tn_append_axes(b, x, 1);
        keep.i = 0;
        count = 1;
    }
    char op[32];
    (void)snprintf(op, sizeof op, "%s@17", node->type);
    tn_attr listing = count > 0 ? tn_ints("axes", axes, (size_t)count) : (tn_attr){0};
    tn_emit_instead(b, node, op, TN_IN(x), TN_ATTRS(listing, keep));
}

/* Reduces x over the node's own axes. */
static tn_value *reduce_by(tn_builder *b, const tn_node *node, const char *op, tn_value *x,
                           bool keep_dims)
{
    tn_attr noop = tn_attr_int(node, "noop_with_empty_axes") ? tn_int("noop_with_empty_axes", 1)
                                                             : (tn_attr){0};
    tn_inputs inputs = TN_IN(x, tn_input(node, 1));
    inputs.count = tn_input(node, 1) ? 2 : 1;
    return tn_emit(b, op, inputs, TN_ATTRS(tn_int("keepdims", keep_dims), noop));
}

static tn_value *reduce_like(tn_builder *b, const tn_node *node, const char *op, tn_value *x)
{
    return reduce_by(b, node, op, x, tn_attr_int(node, "keepdims"));
}

/* Opset 20 gave ReduceMax and ReduceMin bool. Of no elements, the second gives 255 for true. */
static void bool_extreme_as_uint8(tn_builder *b, const tn_node *node)
{
    if (tn_input(node, 0)->tensor.dtype != TN_BOOL)
        return;
    tn_value *extreme = reduce_like(b, node, node->type, tn_cast(b, tn_input(node, 0), TN_UINT8));
    tn_set_output(b, 0, tn_cast(b, extreme, TN_BOOL));
}

static void l1_as_sum(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, reduce_like(b, node, "ReduceSum", tn_unary(b, "Abs", tn_input(node, 0))));
}

static void sum_square_as_sum(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_set_output(b, 0, reduce_like(b, node, "ReduceSum", tn_mul(b, x, x)));
}

/* Roots and logarithms of integers are taken in float64, and truncated by set_result(). */
static tn_value *real_input(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    return tn_dtype_is_float(x->tensor.dtype) ? x : tn_cast(b, x, TN_FLOAT64);
}

static void set_result(tn_builder *b, const tn_node *node, tn_value *result)
{
    tn_set_output(b, 0, tn_cast(b, result, tn_input(node, 0)->tensor.dtype));
}

/* Drops the axes of size 1 that a reduction kept, unless the node keeps them. */
static tn_value *shaped_as_result(tn_builder *b, const tn_node *node, tn_value *kept)
{
    return tn_attr_int(node, "keepdims") ? kept : reduce_like(b, node, "ReduceMax", kept);
}

/* Dividing by the largest size keeps the squares from overflowing or vanishing. Integers go
 * without, since their squares fit and a rounded root could truncate to one less. */
static void l2_by_scaled_squares(tn_builder *b, const tn_node *node)
{
    tn_value *x = real_input(b, node), *scale = NULL;
    tn_dtype dtype = x->tensor.dtype;
    if (x == tn_input(node, 0)) {
        double tiny = dtype == TN_FLOAT64 ? DBL_MIN : dtype == TN_FLOAT16 ? 0x1p-14 : FLT_MIN;
        tn_value *largest = reduce_by(b, node, "ReduceMax", tn_unary(b, "Abs", x), true);
        scale = tn_clamp(b, largest, tiny, 1 / tiny);
        x = tn_div(b, x, scale);
    }
    tn_value *norm = tn_unary(b, "Sqrt", reduce_like(b, node, "ReduceSum", tn_mul(b, x, x)));
    set_result(b, node, scale ? tn_mul(b, norm, shaped_as_result(b, node, scale)) : norm);
}

static void log_sum_as_sum(tn_builder *b, const tn_node *node)
{
    set_result(b, node, tn_unary(b, "Log", reduce_like(b, node, "ReduceSum", real_input(b, node))));
}

/* Subtracting the maximum keeps exp() from overflowing. An infinite one would give NaN. */
static void log_sum_exp_by_shifting(tn_builder *b, const tn_node *node)
{
    tn_value *x = real_input(b, node);
    double highest = tn_dtype_highest(x->tensor.dtype);
    tn_value *shift = tn_clamp(b, reduce_by(b, node, "ReduceMax", x, true), -highest, highest);
    tn_value *total = reduce_like(b, node, "ReduceSum", tn_unary(b, "Exp", tn_sub(b, x, shift)));
    tn_value *logarithm = tn_unary(b, "Log", total);
    set_result(b, node, tn_add(b, logarithm, shaped_as_result(b, node, shift)));
}

#define OLD_REDUCE(op)                                                                             \
    {                                                                                              \
        .name = (op), .since = 1, .traits = TN_REDUCES, .cost = tn_cost_of_reading, .rules = {     \
            TN_RULE(reduce_axes_as_input)                                                          \
        }                                                                                          \
    }
#define REDUCE(op, infer_fn, kernel, ...)                                                          \
    OLD_REDUCE(op),                                                                                \
    {                                                                                              \
        .name = (op), .since = 18, .traits = TN_REDUCES, .infer = (infer_fn), .run = (kernel),     \
        .cost = tn_cost_of_reading, .rules = {                                                     \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define FORMULA(op, rule)                                                                          \
    REDUCE(op, infer_reduce, NULL, TN_RULE(reduce_axes_as_attribute), TN_RULE(rule))

static const tn_op ops[] = {
    OLD_REDUCE("ReduceSum"),
    {.name = "ReduceSum",
     .since = 13,
     .traits = TN_REDUCES,
     .infer = infer_reduce,
     .run = run_reduce_sum,
     .cost = tn_cost_of_reading},
    OLD_REDUCE("ReduceMean"),
    {.name = "ReduceMean",
     .since = 18,
     .traits = TN_REDUCES,
     .infer = infer_reduce,
     .run = run_reduce_mean,
     .cost = tn_cost_of_reading,
     .rules = {TN_RULE(reduce_axes_as_attribute)},
     TN_SPELLINGS("ReduceMean(x) = ReduceSum(x) / n")},
    REDUCE("ReduceProd", infer_reduce_prod, run_reduce_prod, TN_RULE(reduce_axes_as_attribute)),
    REDUCE("ReduceMax", infer_reduce, run_reduce_max, TN_RULE(bool_extreme_as_uint8),
           TN_RULE(reduce_axes_as_attribute)),
    REDUCE("ReduceMin", infer_reduce, run_reduce_min, TN_RULE(bool_extreme_as_uint8),
           TN_RULE(reduce_axes_as_attribute)),
    FORMULA("ReduceL1", l1_as_sum),
    FORMULA("ReduceL2", l2_by_scaled_squares),
    FORMULA("ReduceSumSquare", sum_square_as_sum),
    FORMULA("ReduceLogSum", log_sum_as_sum),
    FORMULA("ReduceLogSumExp", log_sum_exp_by_shifting),
};

TN_OP_FAMILY(tn_reduce_ops, ops);

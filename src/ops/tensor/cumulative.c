/* CumSum, CumProd and LogCumSumExp. */
#include <math.h>

#include "ops/tensor/common.h"
#include "ops/tensor/lanes.h"

static tn_status infer_cumulative(tn_call *c)
{
    TN_TRY(tn_check_single(c, 1, "axis"));
    return tn_infer_like_input(c);
}

typedef struct running {
    tn_lane_choice lanes;
    tn_lane neutral;
    bool reverse, exclusive;
    const tn_tensor *in, *out;
    size_t steps, stride;
    const tn_pool *pool;
} running;

/* Follows `count` neighbouring elements along the axis, from element `start`. */
static void accumulate(const running *r, size_t start, size_t count)
{
    tn_lane totals[TN_BLOCK], terms[TN_BLOCK];
    for (size_t i = 0; i < count; i++)
        totals[i] = r->neutral;
    for (size_t step = 0; step < r->steps && !tn_pool_is_stopped(r->pool); step++) {
        size_t first = start + (r->reverse ? r->steps - 1 - step : step) * r->stride;
        tn_load_lanes(r->lanes.as_floats, r->in->dtype, r->in->data, first, count, terms);
        if (!r->exclusive)
            r->lanes.apply(totals, terms, count, (tn_settings){0});
        tn_store_lanes(r->lanes.as_floats, r->out->dtype, r->out->data, first, count, totals);
        if (r->exclusive)
            r->lanes.apply(totals, terms, count, (tn_settings){0});
    }
}

/* The same for one line whose steps lie side by side, so that they are loaded in blocks. */
static void accumulate_line(const running *r, size_t start)
{
    tn_lane total = r->neutral, lanes[TN_BLOCK];
    for (size_t done = 0; done < r->steps && !tn_pool_is_stopped(r->pool); done += TN_BLOCK) {
        size_t count = TN_MIN(TN_BLOCK, r->steps - done);
        size_t first = start + (r->reverse ? r->steps - done - count : done);
        tn_load_lanes(r->lanes.as_floats, r->in->dtype, r->in->data, first, count, lanes);
        for (size_t i = 0; i < count; i++) {
            tn_lane *lane = &lanes[r->reverse ? count - 1 - i : i], before = total;
            r->lanes.apply(&total, lane, 1, (tn_settings){0});
            *lane = r->exclusive ? before : total;
        }
        tn_store_lanes(r->lanes.as_floats, r->out->dtype, r->out->data, first, count, lanes);
    }
}

static tn_status run_cumulative(tn_call *c, const tn_lane_op *op, tn_lane neutral)
{
    const tn_tensor *in = c->in[0];
    int axis;
    int64_t given = tn_in(c, 1) ? tn_get_int(c->in[1], 0) : tn_attr_int(c->node, "axis");
    TN_TRY(tn_check_axis(c, given, in->rank, &axis));
    running r = {.lanes = tn_choose_lanes(op, in->dtype),
                 .neutral = neutral,
                 .reverse = tn_attr_int(c->node, "reverse"),
                 .exclusive = tn_attr_int(c->node, "exclusive"),
                 .pool = c->pool,
                 .in = in,
                 .out = c->out[0],
                 .steps = (size_t)in->dims[axis],
                 .stride = tn_count_between(in, axis + 1, in->rank)};
    for (size_t start = 0, end = tn_count(in); start < end; start += r.steps * r.stride) {
        TN_TRY(tn_check_interrupt(c));
        if (r.stride == 1)
            accumulate_line(&r, start);
        else
            for (size_t column = 0; column < r.stride; column += TN_BLOCK)
                accumulate(&r, start + column, TN_MIN(TN_BLOCK, r.stride - column));
    }
    return TN_OK;
}

static tn_status run_cum_sum(tn_call *c)
{
    return run_cumulative(c, &tn_lanes_add, tn_whole_lane(c->in[0]->dtype, 0));
}

static tn_status run_cum_prod(tn_call *c)
{
    return run_cumulative(c, &tn_lanes_mul, tn_whole_lane(c->in[0]->dtype, 1));
}

static tn_status infer_log_cum_sum_exp(tn_call *c)
{
    int axis;
    if (c->in[0]->rank != TN_UNKNOWN_RANK)
        TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), c->in[0]->rank, &axis));
    return tn_infer_like_input(c);
}

/* Equal infinities have no difference. */
static double log_add_exp(double x, double y)
{
    return x == y ? x + M_LN2 : fmax(x, y) + log1p(exp(-fabs(x - y)));
}

TN_BINARY_LANES(log_add_exp_floats, double, f, log_add_exp(x, y))

static tn_status run_log_cum_sum_exp(tn_call *c)
{
    return run_cumulative(c, &(const tn_lane_op){.floats = log_add_exp_floats},
                          (tn_lane){.f = -INFINITY});
}

/* Each round joins every total with the one that ends where it starts. */
static void log_cum_sum_exp_by_doubling(tn_builder *b, const tn_node *node)
{
    tn_dtype dtype = tn_input(node, 0)->tensor.dtype;
    tn_value *x = tn_cast(b, tn_input(node, 0), dtype == TN_FLOAT64 ? dtype : TN_FLOAT32);
    int axis = tn_axis(b, x, tn_attr_int(node, "axis"));
    int64_t length = tn_fixed_size(b, x, axis);
    for (int64_t reach = 1; reach < length; reach *= 2) {
        tn_value *done = tn_slice(b, x, axis, 0, reach);
        tn_value *early = tn_slice(b, x, axis, 0, length - reach);
        tn_value *late = tn_slice(b, x, axis, reach, length);
        tn_value *are_equal = tn_binary(b, "Equal", early, late);
        tn_value *gap = tn_unary(b, "Neg", tn_unary(b, "Abs", tn_sub(b, early, late)));
        gap = tn_where(b, are_equal, tn_zero_like(b, gap), gap);
        tn_value *larger = tn_binary(b, "Max", early, late);
        tn_value *joined = tn_add(b, larger, tn_log1p(b, tn_unary(b, "Exp", gap)));
        x = tn_concat(b, TN_IN(done, joined), axis);
    }
    tn_set_output(b, 0, tn_cast(b, x, dtype));
}

static const tn_op ops[] = {
    {.name = "CumSum", .since = 11, .infer = infer_cumulative, .run = run_cum_sum},
    {.name = "CumProd", .since = 26, .infer = infer_cumulative, .run = run_cum_prod},
    {.name = "LogCumSumExp",
     .since = 29,
     .infer = infer_log_cum_sum_exp,
     .run = run_log_cum_sum_exp,
     .rules = {TN_RULE(log_cum_sum_exp_by_doubling)}},
};

TN_OP_FAMILY(tn_cumulative_ops, ops);

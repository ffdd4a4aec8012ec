/* CumSum and CumProd. */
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
} running;

/* Follows `count` neighbouring elements along the axis, from element `start`. */
static void accumulate(const running *r, size_t start, size_t count)
{
    tn_lane totals[TN_BLOCK], terms[TN_BLOCK];
    for (size_t i = 0; i < count; i++)
        totals[i] = r->neutral;
    for (size_t step = 0; step < r->steps; step++) {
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
    for (size_t done = 0; done < r->steps; done += TN_BLOCK) {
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

static tn_status run_cumulative(tn_call *c, const tn_lane_op *op, int neutral)
{
    const tn_tensor *in = c->in[0];
    int axis;
    TN_TRY(tn_check_axis(c, tn_get_int(c->in[1], 0), in->rank, &axis));
    running r = {.lanes = tn_choose_lanes(op, in->dtype),
                 .neutral = tn_whole_lane(in->dtype, neutral),
                 .reverse = tn_attr_int(c->node, "reverse"),
                 .exclusive = tn_attr_int(c->node, "exclusive"),
                 .in = in,
                 .out = c->out[0],
                 .steps = (size_t)in->dims[axis],
                 .stride = tn_count_between(in, axis + 1, in->rank)};
    for (size_t start = 0, end = tn_count(in); start < end; start += r.steps * r.stride) {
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
    return run_cumulative(c, &tn_lanes_add, 0);
}

static tn_status run_cum_prod(tn_call *c)
{
    return run_cumulative(c, &tn_lanes_mul, 1);
}

static const tn_op ops[] = {
    {.name = "CumSum", .since = 11, .infer = infer_cumulative, .run = run_cum_sum},
    {.name = "CumProd", .since = 26, .infer = infer_cumulative, .run = run_cum_prod},
};

TN_OP_FAMILY(tn_cumulative_ops, ops);

/* The one loop behind every element-wise kernel. */
#include "ops/tensor/lanes.h"

#include <math.h>

enum { LANE_WEIGHT = 16 }; /* widening, computing and narrowing one element */

tn_lane_choice tn_choose_lanes(const tn_lane_op *op, tn_dtype dtype)
{
    if (tn_dtype_is_float(dtype) || !op->ints)
        return (tn_lane_choice){op->floats, true};
    return (tn_lane_choice){dtype == TN_UINT64 && op->uints ? op->uints : op->ints, false};
}

tn_lane tn_whole_lane(tn_dtype dtype, int number)
{
    return tn_dtype_is_float(dtype) ? (tn_lane){.f = number} : (tn_lane){.i = number};
}

tn_lane tn_lowest_lane(tn_dtype dtype)
{
    if (tn_dtype_is_float(dtype))
        return (tn_lane){.f = -INFINITY};
    return (tn_lane){.i = tn_dtype_in(dtype, TN_TYPES_SIGNED) ? ~tn_highest_lane(dtype).i : 0};
}

tn_lane tn_highest_lane(tn_dtype dtype)
{
    if (tn_dtype_is_float(dtype))
        return (tn_lane){.f = INFINITY};
    int bits = dtype == TN_BOOL ? 1 : tn_dtype_bits(dtype) - tn_dtype_in(dtype, TN_TYPES_SIGNED);
    return (tn_lane){.u = UINT64_MAX >> (64 - bits)};
}

void tn_load_lanes(bool as_floats, tn_dtype dtype, const void *data, size_t first, size_t count,
                   tn_lane *lanes)
{
    if (as_floats)
        tn_load_doubles(dtype, data, first, count, (double *)lanes);
    else
        tn_load_ints(dtype, data, first, count, (int64_t *)lanes);
}

void tn_store_lanes(bool as_floats, tn_dtype dtype, void *data, size_t first, size_t count,
                    const tn_lane *lanes)
{
    if (as_floats)
        tn_store_doubles(dtype, data, first, count, (const double *)lanes);
    else
        tn_store_ints(dtype, data, first, count, (const int64_t *)lanes);
}

void tn_load_view(bool as_floats, tn_dtype dtype, const tn_view *view, int64_t shift, size_t first,
                  size_t count, tn_lane *lanes)
{
    tn_lane buffer[TN_BLOCK];
    const void *elements = tn_view_read(view, shift, first, count, buffer);
    tn_load_lanes(as_floats, dtype, elements, 0, count, lanes);
}

typedef struct lane_job {
    tn_lane_choice lanes;
    tn_settings settings;
    const tn_tensor *x, *y, *out; /* `y` may be NULL */
    tn_view x_view, y_view;
} lane_job;

static void run_blocks(void *context, size_t begin, size_t end)
{
    const lane_job *job = context;
    bool as_floats = job->lanes.as_floats;
    bool y_varies = job->y && tn_count(job->y) > 1;
    tn_lane xs[TN_BLOCK], ys[TN_BLOCK];
    for (size_t first = begin; first < end; first += TN_BLOCK) {
        size_t count = TN_MIN(TN_BLOCK, end - first);
        tn_load_view(as_floats, job->x->dtype, &job->x_view, 0, first, count, xs);
        if (job->y && (y_varies || first == begin))
            tn_load_view(as_floats, job->y->dtype, &job->y_view, 0, first, count, ys);
        job->lanes.apply(xs, ys, count, job->settings);
        tn_store_lanes(as_floats, job->out->dtype, job->out->data, first, count, xs);
    }
}

static tn_status run(tn_call *c, const tn_lane_op *op, const tn_tensor *y, tn_settings settings)
{
    lane_job job = {.settings = settings, .x = c->in[0], .y = y, .out = c->out[0]};
    /* Only Pow mixes types: an integer to a float power is computed in floats. */
    job.lanes = tn_choose_lanes(op, y && tn_dtype_is_float(y->dtype) ? y->dtype : job.x->dtype);
    tn_view_broadcast(&job.x_view, job.x, job.out);
    if (y)
        tn_view_broadcast(&job.y_view, y, job.out);
    tn_for_ranges(c->pool, tn_count(job.out), LANE_WEIGHT, run_blocks, &job);
    return TN_OK;
}

tn_status tn_run_lanes(tn_call *c, const tn_lane_op *op)
{
    return run(c, op, tn_in(c, 1), (tn_settings){0});
}

tn_status tn_run_lanes_with(tn_call *c, const tn_lane_op *op, tn_settings settings)
{
    return run(c, op, NULL, settings);
}

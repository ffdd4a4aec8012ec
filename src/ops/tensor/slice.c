/* Slice. */
#include "ops/tensor/common.h"
#include "ops/tensor/symbols.h"
#include "ops/tensor/view.h"

/* Beyond any size, yet far enough from overflow to add a size to. */
#define FAR (INT64_C(1) << 61)

enum { STARTS = 1, ENDS, AXES, STEPS };

/* What is taken from each axis of the input. */
typedef struct slicing {
    tn_dim first[TN_MAX_RANK], count[TN_MAX_RANK], step[TN_MAX_RANK];
} slicing;

/* Counts a bound from the front, and keeps it between `low` and `high`. */
static tn_dim place_bound(tn_dims *dims, tn_dim bound, tn_dim size, tn_dim low, tn_dim high)
{
    if (tn_dim_is_number(bound)) {
        /* Exporters write the largest int32 or int64 for "to the end". */
        int64_t far = tn_dim_is_number(size) ? FAR : INT32_MAX;
        if (bound >= far || bound <= -far)
            return bound > 0 ? high : low;
    }
    if (tn_dim_least(dims, bound) >= 0)
        return tn_dim_min(dims, bound, high);
    if (tn_dim_most(dims, bound) < 0)
        return tn_dim_max(dims, tn_dim_add(dims, size, bound), low);
    return TN_DIM_UNKNOWN;
}

static void slice_axis(tn_dims *dims, slicing *s, int axis, tn_dim start, tn_dim end, tn_dim step)
{
    tn_dim size = s->count[axis], span;
    if (!tn_dim_is_number(step)) {
        s->count[axis] = TN_DIM_UNKNOWN;
        return;
    }
    if (step > 0) {
        start = place_bound(dims, start, size, 0, size);
        span = tn_dim_sub(dims, place_bound(dims, end, size, 0, size), start);
    } else {
        tn_dim last = tn_dim_sub(dims, size, 1);
        start = tn_dim_min(dims, place_bound(dims, start, size, 0, last), last);
        span = tn_dim_sub(dims, start, place_bound(dims, end, size, -1, last));
    }
    step = TN_MAX(TN_MIN(step, FAR), -FAR);
    s->first[axis] = start;
    s->step[axis] = step;
    s->count[axis] = tn_dim_ceil_div(dims, tn_dim_max(dims, span, 0), step > 0 ? step : -step);
}

typedef struct slice_lists {
    tn_dim items[STEPS + 1][TN_MAX_RANK];
    int count; /* -1 until every list's length is known */
} slice_lists;

static tn_status read_lists(tn_call *c, slice_lists *lists)
{
    static const char *const names[] = {NULL, "starts", "ends", "axes", "steps"};
    for (int i = 0; i < TN_MAX_RANK; i++) {
        lists->items[AXES][i] = i;
        lists->items[STEPS][i] = 1;
    }
    TN_TRY(
        tn_read_list(c, STARTS, names[STARTS], lists->items[STARTS], TN_MAX_RANK, &lists->count));
    for (int input = ENDS; input <= STEPS && lists->count >= 0; input++) {
        int count = lists->count;
        if (tn_in(c, input))
            TN_TRY(tn_read_list(c, input, names[input], lists->items[input], TN_MAX_RANK, &count));
        if (count >= 0 && count != lists->count)
            return tn_bad_node(c, "'%s' has %d items, but 'starts' has %d", names[input], count,
                               lists->count);
        lists->count = count;
    }
    return TN_OK;
}

static tn_status plan_slice(tn_call *c, slicing *s)
{
    const tn_tensor *in = c->in[0];
    slice_lists lists;
    TN_TRY(read_lists(c, &lists));
    tn_dim *axes = lists.items[AXES], *steps = lists.items[STEPS];
    bool knows_axes = tn_all_numbers(axes, lists.count);
    for (int axis = 0; axis < in->rank; axis++) {
        s->first[axis] = 0;
        s->step[axis] = 1;
        s->count[axis] = knows_axes ? in->dims[axis] : TN_DIM_UNKNOWN;
    }
    if (!knows_axes)
        return TN_OK;

    tn_axis_set sliced;
    TN_TRY(tn_check_axes(c, axes, lists.count, in->rank, &sliced));
    for (int i = 0; i < lists.count; i++) {
        if (steps[i] == 0)
            return tn_bad_node(c, "the step on axis %" PRId64 " is 0", axes[i]);
        slice_axis(c->dims, s, (int)axes[i], lists.items[STARTS][i], lists.items[ENDS][i],
                   steps[i]);
    }
    return TN_OK;
}

static tn_status run_slice(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    slicing s;
    TN_TRY(plan_slice(c, &s));
    int64_t strides[TN_MAX_RANK];
    tn_strides(in, strides);
    tn_view view;
    tn_view_begin(&view, in->data, tn_element_size(in));
    for (int axis = 0; axis < in->rank; axis++) {
        view.data += (size_t)(s.first[axis] * strides[axis]) * view.size;
        if (s.count[axis] != 1)
            tn_view_add_axis(&view, s.count[axis], s.step[axis] * strides[axis]);
    }
    tn_view_copy(c->pool, &view, c->out[0]->data);
    return TN_OK;
}

static tn_status infer_slice(tn_call *c)
{
    if (c->in[0]->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    slicing s;
    TN_TRY(plan_slice(c, &s));
    tn_set_shape(c->out[0], c->in[0]->rank, s.count);
    return tn_move_symbols(c, run_slice, 1);
}

static void slice_bounds_as_inputs(tn_builder *b, const tn_node *node)
{
    tn_value *starts = tn_attr_as_input(b, node, "starts");
    tn_value *ends = tn_attr_as_input(b, node, "ends");
    tn_value *axes = tn_attr_as_input(b, node, "axes");
    tn_emit_instead(b, node, "Slice", TN_IN(tn_input(node, 0), starts, ends, axes), TN_NO_ATTRS);
}

static const tn_op ops[] = {
    {.name = "Slice",
     .since = 1,
     .traits = TN_PER_AXIS | TN_SELECTS,
     .rules = {TN_RULE(slice_bounds_as_inputs)}},
    {.name = "Slice",
     .since = 10,
     .traits = TN_PER_AXIS | TN_SELECTS,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_slice,
     .run = run_slice},
};

TN_OP_FAMILY(tn_slice_ops, ops);

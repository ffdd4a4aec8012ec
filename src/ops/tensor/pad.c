/* Pad and CenterCropPad. A negative pad crops, and does so before anything is added. */
#include <string.h>

#include "ops/tensor/common.h"
#include "ops/tensor/view.h"

#define LARGEST_PAD (INT64_C(1) << 60)

enum { PADS = 1, FILL, AXES };

typedef enum pad_mode { CONSTANT, REFLECT, EDGE, WRAP } pad_mode;

typedef struct padding {
    pad_mode mode;
    tn_dim before[TN_MAX_RANK], after[TN_MAX_RANK];
} padding;

static tn_status read_mode(tn_call *c, pad_mode *mode)
{
    static const char *const names[] = {"constant", "reflect", "edge", "wrap"};
    for (*mode = CONSTANT; *mode <= WRAP; (*mode)++)
        if (tn_attr_is(c->node, "mode", names[*mode]))
            return TN_OK;
    return tn_bad_node(c, "'mode' is '%s', but must be constant, reflect, edge or wrap",
                       tn_attr_string(c->node, "mode"));
}

static tn_status read_padding(tn_call *c, padding *p)
{
    int rank = c->in[0]->rank, pad_count, axis_count = rank;
    tn_dim pads[2 * TN_MAX_RANK], axes[TN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = axis;
    TN_TRY(read_mode(c, &p->mode));
    TN_TRY(tn_read_list(c, PADS, "pads", pads, 2 * TN_MAX_RANK, &pad_count));
    if (tn_in(c, AXES))
        TN_TRY(tn_read_list(c, AXES, "axes", axes, TN_MAX_RANK, &axis_count));

    bool known = pad_count >= 0 && tn_all_numbers(axes, axis_count);
    for (int axis = 0; axis < rank; axis++)
        p->before[axis] = p->after[axis] = known ? 0 : TN_DIM_UNKNOWN;
    if (!known)
        return TN_OK;
    if (pad_count != 2 * axis_count)
        return tn_bad_node(c, "'pads' has %d items, but %d axes need %d", pad_count, axis_count,
                           2 * axis_count);
    for (int i = 0; i < pad_count; i++)
        if (tn_dim_is_number(pads[i]) && (pads[i] > LARGEST_PAD || pads[i] < -LARGEST_PAD))
            return tn_bad_node(c, "'pads' holds %" PRId64 ", which is beyond any size", pads[i]);
    tn_axis_set padded;
    TN_TRY(tn_check_axes(c, axes, axis_count, rank, &padded));
    for (int i = 0; i < axis_count; i++) {
        p->before[axes[i]] = pads[i];
        p->after[axes[i]] = pads[axis_count + i];
    }
    return TN_OK;
}

static tn_status infer_pad(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    if (in->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    padding p;
    TN_TRY(read_padding(c, &p));
    /* PyTorch writes an empty tensor for a missing value. */
    if (tn_in(c, FILL) && tn_shape_is_known(c->in[FILL]) && tn_count(c->in[FILL]) > 0)
        TN_TRY(tn_check_single(c, FILL, "constant_value"));
    tn_set_rank(c->out[0], in->rank);
    for (int axis = 0; axis < in->rank; axis++) {
        tn_dim added = tn_dim_add(c->dims, p.before[axis], p.after[axis]);
        tn_dim size = tn_dim_add(c->dims, in->dims[axis], added);
        if (tn_dim_is_number(size) && size < 0)
            return tn_bad_node(c, "the pads remove more than all of axis %d of %s", axis,
                               tn_tensor_label(c->dims, in).text);
        c->out[0]->dims[axis] = size;
    }
    return TN_OK;
}

/* Along one axis, output positions from `lead` on hold `kept` input positions from `first` on. */
typedef struct pad_axis {
    int64_t size, lead, first, kept;
    size_t stride; /* of the input, in bytes */
} pad_axis;

/* The last axis here is the last that is padded; all after it are one `unit` of bytes. */
typedef struct pad_job {
    pad_mode mode;
    int last;
    pad_axis axes[TN_MAX_RANK];
    size_t unit, element_size;
    const char *in, *fill;
    char *out;
    const tn_pool *pool;
} pad_job;

static int64_t modulo(int64_t x, int64_t period)
{
    return (x % period + period) % period;
}

/* The input position that an output position copies, or -1 for the constant. */
static int64_t source_position(pad_mode mode, const pad_axis *axis, int64_t position)
{
    int64_t at = position - axis->lead, kept = axis->kept;
    if (at >= 0 && at < kept)
        return axis->first + at;
    if (mode == CONSTANT)
        return -1;
    if (mode == EDGE || kept == 1)
        return axis->first + (at < 0 ? 0 : kept - 1);
    if (mode == WRAP)
        return axis->first + modulo(at, kept);
    at = modulo(at, 2 * (kept - 1));
    return axis->first + (at < kept ? at : 2 * (kept - 1) - at);
}

/* Fills positions `begin` to `end` of one row from its source `in`; NULL gives the constant. */
static void fill_margin(const pad_job *job, char *row, const char *in, int64_t begin, int64_t end)
{
    size_t size = job->element_size, unit = job->unit;
    if (!in || job->mode == CONSTANT) {
        tn_copy_run(row + (size_t)begin * unit, job->fill, (size_t)(end - begin) * unit / size, 0,
                    size);
        return;
    }
    const pad_axis *axis = &job->axes[job->last];
    if (job->mode == REFLECT && unit == size && begin < end && end - begin < axis->kept) {
        const char *first = in + (size_t)source_position(REFLECT, axis, begin) * size;
        tn_copy_run(row + (size_t)begin * size, first, (size_t)(end - begin), -(int64_t)size, size);
        return;
    }
    for (int64_t position = begin; position < end; position++) {
        if (position % 4096 == 4095 && tn_pool_is_stopped(job->pool))
            return;
        int64_t source = source_position(job->mode, axis, position);
        memcpy(row + (size_t)position * unit, in + (size_t)source * unit, unit);
    }
}

static const char *source_row(const pad_job *job, size_t row)
{
    const char *in = job->in;
    for (int i = job->last - 1; i >= 0; i--) {
        const pad_axis *axis = &job->axes[i];
        int64_t source = source_position(job->mode, axis, (int64_t)(row % (size_t)axis->size));
        if (source < 0)
            return NULL;
        in += (size_t)source * axis->stride;
        row /= (size_t)axis->size;
    }
    return in;
}

static void pad_rows(void *context, size_t begin, size_t end)
{
    const pad_job *job = context;
    const pad_axis *axis = &job->axes[job->last];
    for (size_t row = begin; row < end; row++) {
        char *out = job->out + row * (size_t)axis->size * job->unit;
        const char *in = job->in ? source_row(job, row) : NULL;
        if (!in) {
            fill_margin(job, out, NULL, 0, axis->size);
            continue;
        }
        fill_margin(job, out, in, 0, axis->lead);
        memcpy(out + (size_t)axis->lead * job->unit, in + (size_t)axis->first * job->unit,
               (size_t)axis->kept * job->unit);
        fill_margin(job, out, in, axis->lead + axis->kept, axis->size);
    }
}

static tn_status run_pad(tn_call *c)
{
    const tn_tensor *in = c->in[0], *fill = tn_in(c, FILL), *out = c->out[0];
    if (in->rank == 0)
        return tn_run_copy(c);
    padding p;
    TN_TRY(read_padding(c, &p));
    pad_job job = {
        .mode = p.mode, .element_size = tn_element_size(in), .in = in->data, .out = out->data};
    job.fill = fill && tn_count(fill) > 0 ? fill->data : tn_zero_element(in->dtype);
    for (int i = 0; i < in->rank; i++) {
        pad_axis *axis = &job.axes[i];
        axis->size = out->dims[i];
        axis->lead = TN_MAX(p.before[i], 0);
        axis->first = TN_MAX(-p.before[i], 0);
        axis->kept = in->dims[i] - axis->first + TN_MIN(p.after[i], 0);
        axis->stride = tn_count_between(in, i + 1, in->rank) * job.element_size;
        if (axis->kept <= 0 && p.mode != CONSTANT)
            return tn_bad_data(c, "axis %d has no elements left to pad with", i);
        if (axis->kept <= 0)
            job.in = NULL;
        if (p.before[i] != 0 || p.after[i] != 0)
            job.last = i;
    }
    job.unit = tn_count_between(out, job.last + 1, out->rank) * job.element_size;
    job.pool = c->pool;
    tn_for_ranges(c->pool, tn_count_between(out, 0, job.last),
                  (size_t)out->dims[job.last] * job.unit, pad_rows, &job);
    return TN_OK;
}

static int pad_first_opset(const tn_node *node)
{
    return tn_attr_is(node, "mode", "wrap") ? 19 : 11;
}

static void pad_amounts_as_inputs(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0), *pads = tn_attr_as_input(b, node, "pads");
    tn_value *fill = tn_scalar_like(b, x, tn_attr_float(node, "value"));
    tn_emit_instead(b, node, "Pad", TN_IN(x, pads, fill), TN_ATTRS(tn_attr_of(node, "mode")));
}

/* Before opset 18, `pads` covers every axis. */
static void pad_every_axis(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0), *listed = tn_input(node, AXES);
    if (!listed)
        return;
    int64_t axes[TN_MAX_RANK], picks[2 * TN_MAX_RANK] = {0};
    int count = tn_fixed_list(b, listed, "axes", axes, TN_MAX_RANK);
    int rank = tn_rank(b, x);
    for (int i = 0; i < count; i++) {
        int axis = tn_axis(b, x, axes[i]);
        picks[axis] = 1 + i;
        picks[rank + axis] = 1 + count + i;
    }
    tn_value *zero_then_pads =
        tn_concat(b, TN_IN(tn_int_list(b, TN_INTS(0)), tn_input(node, PADS)), 0);
    tn_value *pads = tn_gather(b, zero_then_pads, tn_int_list(b, picks, 2 * rank), 0);
    tn_emit_instead(b, node, "Pad", TN_IN(x, pads, tn_input(node, FILL)), tn_attrs_of(node));
}

static void wrap_as_gather(tn_builder *b, const tn_node *node)
{
    if (!tn_attr_is(node, "mode", "wrap") || tn_input(node, AXES))
        return;
    tn_value *x = tn_input(node, 0);
    int64_t pads[2 * TN_MAX_RANK];
    int rank = tn_fixed_list(b, tn_input(node, PADS), "pads", pads, 2 * TN_MAX_RANK) / 2;
    for (int axis = 0; axis < rank; axis++) {
        int64_t before = pads[axis], after = pads[rank + axis];
        if (before < 0 || after < 0)
            return;
        if (before == 0 && after == 0)
            continue;
        tn_value *size = tn_size_of(b, x, axis);
        tn_value *padded = tn_add(b, size, tn_int_scalar(b, TN_INT64, before + after));
        tn_value *positions = tn_iota(b, padded);
        positions = tn_sub(b, positions, tn_int_scalar(b, TN_INT64, before));
        x = tn_gather(b, x, tn_binary(b, "Mod", positions, size), axis);
    }
    tn_set_output(b, 0, x);
}

/* Halving toward zero leaves the odd element at the end, whether it is added or removed. */
static void center_crop_pad_as_pad(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0), *axes = tn_attr_as_input(b, node, "axes");
    tn_value *sizes = tn_shape_of(b, x);
    if (axes)
        sizes = tn_gather(b, sizes, axes, 0);
    tn_value *change = tn_sub(b, tn_cast(b, tn_input(node, 1), TN_INT64), sizes);
    tn_value *before = tn_with_number(b, "Div", change, 2);
    tn_value *pads = tn_concat(b, TN_IN(before, tn_sub(b, change, before)), 0);
    tn_emit_instead(b, node, "Pad", TN_IN(x, pads, NULL, axes), TN_NO_ATTRS);
}

static const tn_op ops[] = {
    {.name = "Pad", .since = 2, .traits = TN_PER_AXIS, .rules = {TN_RULE(pad_amounts_as_inputs)}},
    {.name = "Pad",
     .since = 11,
     .traits = TN_PER_AXIS,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_pad,
     .run = run_pad,
     .first_opset = pad_first_opset,
     .rules = {TN_RULE(pad_every_axis), TN_RULE(wrap_as_gather)}},
    {.name = "CenterCropPad", .since = 18, .rules = {TN_RULE(center_crop_pad_as_pad)}},
};

TN_OP_FAMILY(tn_pad_ops, ops);

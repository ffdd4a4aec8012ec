/* Norms, softmax and reductions on the row kernels. */
#include "kernels/rows.h"

#include <math.h>

#include "cpu/fuse/sequence.h"
#include "cpu/step.h"
#include "kernels/layout.h"
#include "ops/tensor/common.h"
#include "ops/tensor/view.h"

/* Threads share the columns of one matrix in bands of this many. */
#define BAND 256

/* The input as [outer][length][inner], where the kernel works along the middle. */
typedef struct job {
    const tn_row_kernels *kernels;
    const float *x;
    float *y;
    size_t outer, length, inner;

    bool centred, logarithm;
    float epsilon, divisor;
    const float *scale, *bias, *negated_means;
    size_t channels, plane; /* in all, and the elements of each */
    tn_reduction reduction;
} job;

static job job_over(const tn_call *c, int first_axis, int end_axis)
{
    const tn_tensor *x = c->in[0];
    return (job){.kernels = tn_swapped_kernels(c),
                 .x = x->data,
                 .y = c->out[0]->data,
                 .outer = tn_count_between(x, 0, first_axis),
                 .length = tn_count_between(x, first_axis, end_axis),
                 .inner = tn_count_between(x, end_axis, x->rank)};
}

/* An item is a row, or else a band of columns. `passes` is about how often each float is touched.
 */
static tn_status run_items(tn_call *c, job *j, size_t passes, tn_range_fn work)
{
    size_t floats = j->length * TN_MIN(j->inner, BAND);
    tn_for_ranges(c->pool, j->outer * tn_ceil_div(j->inner, BAND), passes * floats * sizeof(float),
                  work, j);
    return TN_OK;
}

typedef struct band {
    size_t outer, column;
    tn_columns columns;
} band;

static band band_at(const job *j, size_t item)
{
    size_t bands = tn_ceil_div(j->inner, BAND), column = item % bands * BAND;
    return (band){item / bands, column, {j->length, TN_MIN(j->inner - column, BAND), j->inner}};
}

/* ---- Norms ----------------------------------------------------------------------------------- */

static void normalize_rows(void *context, size_t first, size_t end)
{
    const job *j = context;
    for (size_t at = first * j->length; at < end * j->length; at += j->length) {
        tn_moments moments = j->kernels->moments(j->x + at, j->length, j->centred, j->epsilon);
        j->kernels->normalize(j->x + at, j->length, moments, j->scale, j->bias, j->y + at);
    }
}

/* Whether the parameter, which broadcasts to `x`, has one number for each element of a row. */
static bool spans_row(const tn_tensor *parameter, const tn_tensor *x, int axis)
{
    int first = TN_MAX(parameter->rank - (x->rank - axis), 0);
    return tn_count_between(parameter, 0, first) == 1 &&
           tn_count(parameter) == tn_count_between(x, axis, x->rank);
}

static tn_status run_layer_norm(tn_call *c)
{
    const tn_tensor *x = c->in[0], *scale = c->in[1], *bias = tn_in(c, 2);
    int axis = tn_checked_axis(c, x->rank);
    bool is_unscaled = tn_count(scale) == 1 && *(const float *)scale->data == 1;
    if (!(is_unscaled || spans_row(scale, x, axis)) || (bias && !spans_row(bias, x, axis)))
        return tn_run_plain_kernel(c);
    job j = job_over(c, axis, x->rank);
    j.centred = tn_is(c->node, "LayerNormalization");
    j.epsilon = (float)tn_attr_float(c->node, "epsilon");
    j.scale = is_unscaled ? NULL : scale->data;
    j.bias = bias ? bias->data : NULL;
    return run_items(c, &j, 3, normalize_rows);
}

static void normalize_groups(void *context, size_t first, size_t end)
{
    const job *j = context;
    for (size_t group = first * j->length; group < end * j->length; group += j->length) {
        tn_moments moments = j->kernels->moments(j->x + group, j->length, true, j->epsilon);
        for (size_t at = group; at < group + j->length; at += j->plane) {
            size_t channel = at / j->plane % j->channels;
            j->kernels->normalize_evenly(j->x + at, j->plane, moments, j->scale[channel],
                                         j->bias[channel], j->y + at);
        }
    }
}

/* InstanceNormalization has a group for each channel. */
static tn_status run_group_norm(tn_call *c)
{
    job j = job_over(c, 2, c->in[0]->rank);
    j.channels = (size_t)c->in[0]->dims[1];
    j.plane = j.length;
    size_t groups = (size_t)tn_attr_int(c->node, "num_groups");
    size_t channels_each = groups ? j.channels / groups : 1;
    j.outer /= channels_each;
    j.length *= channels_each;
    j.epsilon = (float)tn_attr_float(c->node, "epsilon");
    j.scale = c->in[1]->data;
    j.bias = c->in[2]->data;
    return run_items(c, &j, 3, normalize_groups);
}

static void normalize_planes(void *context, size_t plane, size_t end)
{
    const job *j = context;
    for (; plane < end; plane++) {
        size_t at = plane * j->length, channel = plane % j->channels;
        j->kernels->normalize_evenly(j->x + at, j->length,
                                     (tn_moments){-j->negated_means[channel], 1}, j->scale[channel],
                                     j->bias[channel], j->y + at);
    }
}

static void normalize_features(void *context, size_t first, size_t end)
{
    const job *j = context;
    const tn_moments unchanged = {0, 1};
    for (size_t at = first * j->length; at < end * j->length; at += j->length) {
        j->kernels->normalize(j->x + at, j->length, unchanged, NULL, j->negated_means, j->y + at);
        j->kernels->normalize(j->y + at, j->length, unchanged, j->scale, j->bias, j->y + at);
    }
}

static tn_status run_batch_norm(tn_call *c)
{
    const tn_tensor *x = c->in[0];
    if (x->rank < 2)
        return tn_run_plain_kernel(c);
    size_t channels = (size_t)x->dims[1];
    float *lists = tn_scratch(c, 2 * channels, sizeof(float));
    if (!lists)
        return c->err->status;
    const float *scales = c->in[1]->data, *means = c->in[3]->data, *variances = c->in[4]->data;
    double epsilon = tn_attr_float(c->node, "epsilon");
    for (size_t i = 0; i < channels; i++) {
        lists[i] = (float)(scales[i] / sqrt(variances[i] + epsilon));
        lists[channels + i] = -means[i];
    }
    bool has_planes = tn_count_between(x, 2, x->rank) > 1;
    job j = job_over(c, has_planes ? 2 : 1, x->rank);
    j.channels = channels;
    j.scale = lists;
    j.negated_means = lists + channels;
    j.bias = c->in[2]->data;
    return run_items(c, &j, 2, has_planes ? normalize_planes : normalize_features);
}

/* ---- Softmax and reductions ------------------------------------------------------------------ */

static void take_softmax(void *context, size_t first, size_t end)
{
    const job *j = context;
    for (size_t item = first; item < end; item++) {
        band b = band_at(j, item);
        size_t at = b.outer * j->length * j->inner + b.column;
        if (j->inner == 1)
            j->kernels->softmax(j->x + at, j->length, j->logarithm, j->y + at);
        else
            j->kernels->softmax_columns(j->x + at, b.columns, j->logarithm, j->y + at);
    }
}

static tn_status run_softmax(tn_call *c)
{
    int axis = tn_checked_axis(c, c->in[0]->rank);
    job j = job_over(c, axis, axis + 1);
    j.logarithm = tn_is(c->node, "LogSoftmax");
    return run_items(c, &j, 6, take_softmax);
}

static void reduce_items(void *context, size_t first, size_t end)
{
    const job *j = context;
    for (size_t item = first; item < end; item++) {
        band b = band_at(j, item);
        const float *x = j->x + b.outer * j->length * j->inner + b.column;
        float *y = j->y + b.outer * j->inner + b.column;
        if (j->inner == 1)
            *y = j->kernels->reduce(j->reduction, x, j->length, j->divisor);
        else
            j->kernels->reduce_columns(j->reduction, x, b.columns, j->divisor, y);
    }
}

/* Whether the reduced axes are neighbours, and there are some; they go from `first` up to `end`. */
static bool read_reduced_run(const tn_call *c, int *first, int *end)
{
    int64_t axes[TN_MAX_RANK];
    int rank = c->in[0]->rank, count = tn_read_ints(tn_in(c, 1), axes, TN_MAX_RANK);
    *first = 0;
    *end = rank;
    if (count <= 0)
        return !tn_attr_int(c->node, "noop_with_empty_axes");
    tn_axis_set set = 0;
    for (int i = 0; i < count; i++)
        set |= (tn_axis_set)1 << (axes[i] + rank) % rank;
    *first = __builtin_ctz(set);
    *end = *first + __builtin_popcount(set);
    return set >> *end == 0;
}

static tn_status run_reduction(tn_call *c)
{
    int first, end;
    if (tn_count(c->in[0]) == 0 || !read_reduced_run(c, &first, &end))
        return tn_run_plain_kernel(c);
    job j = job_over(c, first, end);
    j.divisor = tn_is(c->node, "ReduceMean") ? (float)j.length : 1;
    if (tn_is(c->node, "ReduceMax"))
        j.reduction = TN_REDUCE_MAX;
    else if (tn_is(c->node, "ReduceMin"))
        j.reduction = TN_REDUCE_MIN;
    return run_items(c, &j, 1, reduce_items);
}

static tn_status run_global_average(tn_call *c)
{
    if (tn_count(c->in[0]) == 0)
        return tn_run_plain_kernel(c);
    job j = job_over(c, 2, c->in[0]->rank);
    j.divisor = (float)j.length;
    return run_items(c, &j, 1, reduce_items);
}

static void search_rows(void *context, size_t row, size_t end)
{
    const job *j = context;
    for (; row < end; row++) {
        const float *x = j->x + row * j->length;
        float best = j->kernels->reduce(j->reduction, x, j->length, 1);
        ((int64_t *)(void *)j->y)[row] = (int64_t)j->kernels->find(x, j->length, best);
    }
}

static tn_status run_search(tn_call *c)
{
    int rank = c->in[0]->rank, axis = (int)(tn_attr_int(c->node, "axis") + rank) % rank;
    if (tn_count(c->in[0]) == 0 || tn_count_between(c->in[0], axis + 1, rank) != 1 ||
        tn_attr_int(c->node, "select_last_index"))
        return tn_run_plain_kernel(c);
    job j = job_over(c, axis, rank);
    j.reduction = tn_is(c->node, "ArgMax") ? TN_REDUCE_MAX : TN_REDUCE_MIN;
    return run_items(c, &j, 1, search_rows);
}

/* Only the single largest along the last axis, as in greedy sampling. */
static tn_status run_top_k(tn_call *c)
{
    int rank = c->in[0]->rank, axis = tn_checked_axis(c, rank);
    if (axis != rank - 1 || c->out[0]->dims[axis] != 1 || !tn_attr_int(c->node, "largest"))
        return tn_run_plain_kernel(c);
    job j = job_over(c, axis, rank);
    j.reduction = TN_REDUCE_MAX;
    j.y = c->out[1]->data;
    TN_TRY(run_items(c, &j, 1, search_rows));
    TN_TRY(tn_check_interrupt(c)); /* which would have left indices unwritten */
    const int64_t *found = c->out[1]->data;
    for (size_t row = 0; row < j.outer; row++)
        ((float *)c->out[0]->data)[row] = j.x[row * j.length + (size_t)found[row]];
    return TN_OK;
}

static void sum_items_so_far(void *context, size_t first, size_t end)
{
    const job *j = context;
    for (size_t item = first; item < end; item++) {
        band b = band_at(j, item);
        size_t at = b.outer * j->length * j->inner + b.column;
        j->kernels->sum_so_far(j->x + at, b.columns, j->y + at);
    }
}

static tn_status run_cum_sum(tn_call *c)
{
    int axis;
    if (tn_attr_int(c->node, "reverse") || tn_attr_int(c->node, "exclusive"))
        return tn_run_plain_kernel(c);
    TN_TRY(tn_check_axis(c, tn_get_int(c->in[1], 0), c->in[0]->rank, &axis));
    job j = job_over(c, axis, axis + 1);
    return run_items(c, &j, 2, sum_items_so_far);
}

/* ---- The pass -------------------------------------------------------------------------------- */

static void tune(tn_builder *b, tn_node *node)
{
    static const struct {
        const char *name;
        tn_kernel_fn run;
        bool keeps_shape; /* and then all its inputs are floats */
        int outputs;
    } tuned[] = {
        {"LayerNormalization", run_layer_norm, true, 1},
        {"RMSNormalization", run_layer_norm, true, 1},
        {"InstanceNormalization", run_group_norm, true, 1},
        {"GroupNormalization", run_group_norm, true, 1},
        {"BatchNormalization", run_batch_norm, true, 1},
        {"Softmax", run_softmax, true, 1},
        {"LogSoftmax", run_softmax, true, 1},
        {"ReduceSum", run_reduction, false, 1},
        {"ReduceMean", run_reduction, false, 1},
        {"ReduceMax", run_reduction, false, 1},
        {"ReduceMin", run_reduction, false, 1},
        {"GlobalAveragePool", run_global_average, false, 1},
        {"ArgMax", run_search, false, 1},
        {"ArgMin", run_search, false, 1},
        {"TopK", run_top_k, false, 2},
        {"CumSum", run_cum_sum, false, 1},
    };
    size_t i = 0;
    while (i < TN_COUNT(tuned) && !tn_is(node, tuned[i].name))
        i++;
    if (i == TN_COUNT(tuned) || node->output_count < tuned[i].outputs)
        return;
    for (int n = 0; n < (tuned[i].keeps_shape ? node->input_count : 1); n++)
        if (node->inputs[n] && node->inputs[n]->tensor.dtype != TN_FLOAT32)
            return;
    for (int n = tuned[i].outputs; n < node->output_count; n++)
        if (node->outputs[n]->uses)
            return;
    node->output_count = tuned[i].outputs;
    tn_swap_kernel(b, node, tuned[i].run, tuned[i].keeps_shape ? TN_OP_IN_PLACE : 0,
                   tn_row_kernels_for(tn_choose_isa()));
}

tn_status tn_tune_rows(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, tune, err);
}

/* The reference convolution: each tap adds a shifted input plane to an output plane. */
#include "ops/network/convolve.h"

#include "ops/network/expect.h"
#include "ops/network/lanes.h"

typedef struct job {
    const tn_call *c;
    const tn_convolution *convolution;
    tn_window window;
    double *image, *weights;
    size_t groups, group_inputs, group_outputs;
    size_t input_plane, output_plane, taps;
} job;

static tn_status read_window(tn_call *c, const tn_tensor *weights, bool transposed, tn_window *out)
{
    if (transposed)
        return tn_window_read_transposed(c->node, c->dims, c->in[0], weights, out, c->err);
    return tn_window_read(c->node, c->dims, c->in[0], weights, out, c->err);
}

tn_status tn_infer_convolution(tn_call *c, int weights, int bias, bool transposed)
{
    const tn_tensor *x = c->in[0], *w = c->in[weights];
    tn_window window;
    int64_t groups;
    TN_TRY(read_window(c, w, transposed, &window));
    TN_TRY(tn_expect_setting(c, "group", 1, &groups));

    tn_dim filters = tn_size_at(w, 0), connected = tn_dim_mul(c->dims, tn_size_at(w, 1), groups);
    if (connected == TN_DIM_INVALID || (filters >= 0 && filters % groups != 0))
        return tn_bad_shape(c, weights, "must divide into %" PRId64 " groups", groups);
    tn_dim inputs = transposed ? filters : connected, outputs = transposed ? connected : filters;
    if (tn_dim_differs(tn_size_at(x, 1), inputs))
        return tn_bad_node(c, "input has %" PRId64 " channels, but the weights expect %" PRId64,
                           x->dims[1], inputs);
    TN_TRY(tn_expect_shape(c, bias, &outputs, 1));
    tn_window_set_shape(&window, tn_size_at(x, 0), outputs, c->out[0]);
    return TN_OK;
}

double tn_convolution_cost(const tn_tensor *result, const tn_tensor *weights)
{
    return 2.0 * (double)tn_count(result) * (double)tn_count_between(weights, 1, weights->rank);
}

bool tn_find_tap(const tn_window *window, bool transposed, size_t index, tn_tap *out)
{
    *out = (tn_tap){.rank = window->rank};
    size_t from_stride = 1, to_stride = 1;
    for (int i = window->rank - 1; i >= 0; i--) {
        const tn_window_axis *a = &window->axes[i];
        int64_t start = (int64_t)(index % (size_t)a->kernel) * a->dilation - a->pad_begin;
        index /= (size_t)a->kernel;
        tn_index_range inside = transposed ? tn_steps_inside(start, a->stride, a->input, a->output)
                                           : tn_steps_inside(start, a->stride, a->output, a->input);
        if (inside.first == inside.end)
            return false;

        size_t dense = (size_t)inside.first, spread = (size_t)(start + inside.first * a->stride);
        out->from += (transposed ? dense : spread) * from_stride;
        out->to += (transposed ? spread : dense) * to_stride;
        out->axes[i] = (struct tn_tap_axis){
            .count = (size_t)(inside.end - inside.first),
            .from_step = from_stride * (transposed ? 1 : (size_t)a->stride),
            .to_step = to_stride * (transposed ? (size_t)a->stride : 1),
        };
        from_stride *= (size_t)a->input;
        to_stride *= (size_t)a->output;
    }
    return true;
}

static void apply_axes(const struct tn_tap_axis *axis, int rank, double weight, const double *from,
                       double *to)
{
    if (rank > 1)
        for (size_t i = 0; i < axis->count; i++)
            apply_axes(axis + 1, rank - 1, weight, from + i * axis->from_step,
                       to + i * axis->to_step);
    else if (axis->from_step == 1 && axis->to_step == 1)
        tn_add_scaled(to, weight, from, axis->count);
    else
        for (size_t i = 0; i < axis->count; i++)
            to[i * axis->to_step] += weight * from[i * axis->from_step];
}

void tn_apply_tap(const tn_tap *tap, double weight, const double *from, double *to)
{
    apply_axes(tap->axes, tap->rank, weight, from + tap->from, to + tap->to);
}

static void convolve_plane(const void *context, size_t plane, double *sums)
{
    const job *j = context;
    const tn_convolution *v = j->convolution;
    size_t channel = plane % (j->groups * j->group_outputs);
    const double *inputs = j->image + plane / j->group_outputs * j->group_inputs * j->input_plane;

    /* Weights are (outputs, group's inputs, ...), or (inputs, group's outputs, ...) transposed. */
    size_t filter = channel * j->group_inputs, filter_step = 1;
    if (v->transposed) {
        size_t in_group = channel % j->group_outputs;
        filter = (channel - in_group) * j->group_inputs + in_group;
        filter_step = j->group_outputs;
    }

    tn_fill_lanes(sums, j->output_plane, v->bias ? tn_get_double(v->bias, channel) : 0);
    for (size_t k = 0; k < j->taps && !tn_pool_is_stopped(j->c->pool); k++) {
        tn_tap tap;
        if (!tn_find_tap(&j->window, v->transposed, k, &tap))
            continue;
        for (size_t i = 0; i < j->group_inputs; i++)
            tn_apply_tap(&tap, j->weights[(filter + i * filter_step) * j->taps + k],
                         inputs + i * j->input_plane, sums);
    }
    if (v->finish)
        v->finish(j->c, channel, j->output_plane, sums);
    tn_store_line(j->c->out[0], plane * j->output_plane, 1, j->output_plane, sums);
}

static tn_status widen_from_zero(tn_call *c, const tn_tensor *tensor, const tn_tensor *zero,
                                 double **out)
{
    TN_TRY(tn_widen_tensor(c, tensor, out));
    for (size_t part = 0, parts = zero ? tn_count(zero) : 0; part < parts; part++) {
        size_t size = tn_count(tensor) / parts;
        double offset = tn_get_double(zero, part);
        for (size_t i = part * size; i < (part + 1) * size; i++)
            (*out)[i] -= offset;
    }
    return TN_OK;
}

tn_status tn_run_convolution(tn_call *c, const tn_convolution *convolution)
{
    const tn_tensor *x = c->in[0], *w = convolution->weights, *y = c->out[0];
    job j = {c, convolution, .groups = (size_t)tn_attr_int(c->node, "group")};
    j.group_inputs = (size_t)x->dims[1] / j.groups;
    j.group_outputs = (size_t)y->dims[1] / j.groups;
    j.input_plane = tn_count_between(x, 2, x->rank);
    j.output_plane = tn_count_between(y, 2, y->rank);
    j.taps = j.group_inputs > 0 ? tn_count_between(w, 2, w->rank) : 0;
    TN_TRY(read_window(c, w, convolution->transposed, &j.window));
    TN_TRY(widen_from_zero(c, x, convolution->image_zero, &j.image));
    TN_TRY(widen_from_zero(c, w, convolution->weight_zero, &j.weights));

    double work = (double)j.output_plane * (double)(j.group_inputs * j.taps + 1);
    return tn_run_lane_tasks(
        c, (tn_lane_tasks){tn_count_between(y, 0, 2), work, j.output_plane, convolve_plane, &j});
}

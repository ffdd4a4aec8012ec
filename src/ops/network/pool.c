/* Pooling over windows and over whole planes, and unpooling. */
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/lanes.h"
#include "ops/network/window.h"

#include <math.h>

/* The part of one window that lies inside the input. */
typedef struct patch {
    size_t *offsets; /* within the plane */
    size_t count;
    double padded_count; /* with the padding, but not what ceil_mode adds beyond it */
} patch;

typedef struct pooling pooling;
/* Reduces one patch of a plane. `chosen` gets the offset of a maximum. */
typedef double (*reduce_fn)(const pooling *p, const double *plane, const patch *patch,
                            size_t *chosen);

struct pooling {
    const tn_call *c;
    tn_window window;
    reduce_fn reduce;
    double *image;
    size_t planes, input_plane, output_plane;
    double power;
    bool counts_padding, column_major;
};

/* One task finds a patch once, and reduces it in this many planes. */
#define PLANES_PER_TASK 8

static tn_status infer_pool(tn_call *c)
{
    tn_window window;
    TN_TRY(tn_window_read(c->node, c->dims, c->in[0], NULL, &window, c->err));
    for (int i = 0; i < c->out_count; i++)
        tn_window_set_shape(&window, tn_size_at(c->in[0], 0), tn_size_at(c->in[0], 1), c->out[i]);
    return TN_OK;
}

static double pool_cost(const tn_call *c)
{
    size_t rank;
    const int64_t *kernel = tn_attr_ints(c->node, "kernel_shape", &rank);
    double cost = (double)tn_count(c->out[0]);
    for (size_t i = 0; i < rank; i++)
        cost *= (double)kernel[i];
    return cost;
}

static void find_patch(const tn_window *window, size_t position, patch *out)
{
    out->offsets[0] = 0;
    out->count = 1;
    out->padded_count = 1;
    size_t stride = 1;
    for (int i = window->rank - 1; i >= 0; i--) {
        const tn_window_axis *a = &window->axes[i];
        int64_t padded_start = (int64_t)(position % (size_t)a->output) * a->stride;
        int64_t padded_size = a->pad_begin + a->input + a->pad_end;
        int64_t start = padded_start - a->pad_begin;
        tn_index_range taps = tn_steps_inside(start, a->dilation, a->kernel, a->input);
        out->padded_count *=
            (double)tn_steps_inside(padded_start, a->dilation, a->kernel, padded_size).end;

        /* The offsets so far are repeated for each tap, the last tap first so as to keep them. */
        for (int64_t k = taps.end - 1; k >= taps.first; k--) {
            size_t *copy = out->offsets + (size_t)(k - taps.first) * out->count;
            for (size_t n = 0; n < out->count; n++)
                copy[n] = out->offsets[n] + (size_t)(start + k * a->dilation) * stride;
        }
        out->count *= (size_t)(taps.end - taps.first);
        position /= (size_t)a->output;
        stride *= (size_t)a->input;
    }
}

static double reduce_max(const pooling *p, const double *plane, const patch *patch, size_t *chosen)
{
    double best = tn_dtype_lowest(p->c->out[0]->dtype);
    for (size_t i = 0; i < patch->count; i++) {
        double value = plane[patch->offsets[i]];
        if (i == 0 || value > best || isnan(value)) {
            best = value;
            *chosen = patch->offsets[i];
        }
    }
    return best;
}

static double reduce_mean(const pooling *p, const double *plane, const patch *patch, size_t *chosen)
{
    (void)chosen;
    double total = 0;
    for (size_t i = 0; i < patch->count; i++)
        total += plane[patch->offsets[i]];
    return total / fmax(p->counts_padding ? patch->padded_count : (double)patch->count, 1);
}

static double reduce_norm(const pooling *p, const double *plane, const patch *patch, size_t *chosen)
{
    (void)chosen;
    double total = 0;
    for (size_t i = 0; i < patch->count; i++)
        total += pow(fabs(plane[patch->offsets[i]]), p->power);
    return pow(total, 1 / p->power);
}

static size_t column_major_offset(const tn_window *window, size_t offset)
{
    size_t reversed = 0;
    for (int i = window->rank - 1; i >= 0 && window->axes[i].input > 0; i--) {
        size_t size = (size_t)window->axes[i].input;
        reversed = reversed * size + offset % size;
        offset /= size;
    }
    return reversed;
}

static void pool_position(const void *context, size_t task, double *lanes)
{
    const pooling *p = context;
    size_t position = task % p->output_plane, first = task / p->output_plane * PLANES_PER_TASK;
    patch patch = {.offsets = (size_t *)lanes};
    find_patch(&p->window, position, &patch);

    for (size_t plane = first; plane < TN_MIN(first + PLANES_PER_TASK, p->planes); plane++) {
        size_t chosen = 0, from = plane * p->input_plane, to = plane * p->output_plane + position;
        tn_set_double(p->c->out[0], to, p->reduce(p, p->image + from, &patch, &chosen));
        if (p->column_major)
            chosen = column_major_offset(&p->window, chosen);
        if (p->c->out_count > 1)
            tn_set_int(p->c->out[1], to, (int64_t)(from + chosen));
    }
}

static tn_status run_pool(tn_call *c, pooling p)
{
    const tn_tensor *x = c->in[0], *y = c->out[0];
    p.c = c;
    p.planes = tn_count_between(y, 0, 2);
    p.input_plane = tn_count_between(x, 2, x->rank);
    p.output_plane = tn_count_between(y, 2, y->rank);
    TN_TRY(tn_window_read(c->node, NULL, x, NULL, &p.window, c->err));
    TN_TRY(tn_widen_tensor(c, x, &p.image));

    size_t largest_patch = 1;
    for (int i = 0; i < p.window.rank; i++)
        largest_patch *= (size_t)TN_MAX(TN_MIN(p.window.axes[i].kernel, x->dims[2 + i]), 1);
    size_t tasks = (p.planes + PLANES_PER_TASK - 1) / PLANES_PER_TASK * p.output_plane;
    return tn_run_lane_tasks(c, (tn_lane_tasks){tasks, PLANES_PER_TASK * (double)largest_patch,
                                                largest_patch, pool_position, &p});
}

static tn_status run_max_pool(tn_call *c)
{
    bool column_major = tn_attr_int(c->node, "storage_order") != 0;
    return run_pool(c, (pooling){.reduce = reduce_max, .column_major = column_major});
}

static tn_status run_average_pool(tn_call *c)
{
    bool counts_padding = tn_attr_int(c->node, "count_include_pad") != 0;
    return run_pool(c, (pooling){.reduce = reduce_mean, .counts_padding = counts_padding});
}

/* p was a float in opset 1. */
static double power_of(const tn_node *node)
{
    const tn_attr *p = tn_attr_given(node, "p");
    if (!p)
        return 2;
    return p->kind == TN_ATTR_FLOAT ? p->f : (double)p->i;
}

static tn_status check_power(tn_call *c)
{
    double power = power_of(c->node);
    return power > 0 ? TN_OK : tn_bad_node(c, "p is %g, but must be above 0", power);
}

static tn_status infer_lp_pool(tn_call *c)
{
    TN_TRY(check_power(c));
    return infer_pool(c);
}

static tn_status run_lp_pool(tn_call *c)
{
    return run_pool(c, (pooling){.reduce = reduce_norm, .power = power_of(c->node)});
}

static void upgrade_lp_pool(tn_builder *b, const tn_node *node)
{
    double power = power_of(node);
    if (power != trunc(power) || power > INT32_MAX)
        tn_builder_fail(b, TN_UNSUPPORTED, "p is %g, but only whole numbers are supported", power);
    else
        tn_emit_instead(b, node, "LpPool", tn_inputs_of(node),
                        tn_attrs_except(b, node, "p", tn_int("p", (int64_t)power)));
}

/* Dilations came to AveragePool and LpPool late, and exporters write them even when they are 1. */
static void drop_idle_dilations(tn_builder *b, const tn_node *node)
{
    size_t count;
    const int64_t *dilations = tn_attr_ints(node, "dilations", &count);
    for (size_t i = 0; i < count; i++)
        if (dilations[i] != 1)
            return;
    if (count > 0)
        tn_emit_instead(b, node, node->type, tn_inputs_of(node),
                        tn_attrs_except(b, node, "dilations", TN_SKIPPED_ATTR));
}

static tn_status infer_global_pool(tn_call *c)
{
    TN_TRY(tn_expect_rank(c, 0, 3, TN_MAX_RANK));
    TN_TRY(check_power(c));
    TN_TRY(tn_infer_like_input(c));
    for (int i = 2; i < c->out[0]->rank; i++)
        c->out[0]->dims[i] = 1;
    return TN_OK;
}

static double global_pool_cost(const tn_call *c)
{
    return (double)tn_count(c->in[0]);
}

static void average_plane(const void *context, size_t plane, double *lanes)
{
    const tn_call *c = context;
    size_t size = tn_count_between(c->in[0], 2, c->in[0]->rank);
    tn_load_line(c->in[0], plane * size, 1, size, lanes);
    double total = 0;
    for (size_t i = 0; i < size; i++)
        total += lanes[i];
    tn_set_double(c->out[0], plane, total / (double)size);
}

static tn_status run_global_average_pool(tn_call *c)
{
    size_t size = tn_count_between(c->in[0], 2, c->in[0]->rank);
    return tn_run_lane_tasks(
        c, (tn_lane_tasks){tn_count(c->out[0]), (double)size, size, average_plane, c});
}

static void reduce_planes(tn_builder *b, const tn_node *node)
{
    const char *op = tn_is(node, "GlobalMaxPool") ? "ReduceMax" : "ReduceMean";
    int64_t axes[TN_MAX_RANK];
    int count = tn_axes_from(b, tn_input(node, 0), 2, axes);
    tn_set_output(b, 0, tn_reduce(b, op, tn_input(node, 0), axes, count, TN_KEEP_DIMS));
}

static void decompose_global_lp_pool(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_at_least_float32(b, tn_input(node, 0));
    int64_t axes[TN_MAX_RANK];
    int count = tn_axes_from(b, x, 2, axes);

    tn_value *peak = tn_peak_magnitude(b, x, axes, count);
    tn_value *relative = tn_unary(b, "Abs", tn_div(b, x, peak));
    tn_value *powers = tn_with_number(b, "Pow", relative, power_of(node));
    tn_value *total = tn_reduce(b, "ReduceSum", powers, axes, count, TN_KEEP_DIMS);
    tn_set_result(b, node, 0, tn_mul(b, peak, tn_with_number(b, "Pow", total, 1 / power_of(node))));
}

static tn_status infer_max_unpool(tn_call *c)
{
    const tn_tensor *x = c->in[0];
    tn_tensor *y = c->out[0];
    tn_window window;
    TN_TRY(tn_window_read_transposed(c->node, c->dims, x, NULL, &window, c->err));
    if (x->rank != TN_UNKNOWN_RANK)
        TN_TRY(tn_expect_shape(c, 1, x->dims, x->rank));
    tn_window_set_shape(&window, tn_size_at(x, 0), tn_size_at(x, 1), y);
    if (tn_in(c, 2) && y->rank != TN_UNKNOWN_RANK) {
        TN_TRY(tn_expect_shape(c, 2, TN_INTS(y->rank)));
        if (tn_read_dims(c->in[2], y->dims, y->rank) != y->rank)
            tn_set_rank(y, y->rank);
    }
    return TN_OK;
}

/* The shape of the tensor that was pooled: size * stride + kernel - stride - pads. */
static tn_value *unpooled_shape(tn_builder *b, const tn_node *node, int rank)
{
    int64_t factors[TN_MAX_RANK] = {1, 1}, offsets[TN_MAX_RANK] = {0};
    tn_window window = {0};
    if (b->status == TN_OK)
        b->status = tn_window_read_transposed(node, NULL, &tn_input(node, 0)->tensor, NULL, &window,
                                              b->err);
    for (int i = 0; b->status == TN_OK && i < window.rank; i++) {
        const tn_window_axis *a = &window.axes[i];
        factors[2 + i] = a->stride;
        offsets[2 + i] = a->kernel - a->stride - a->pad_begin - a->pad_end;
    }
    tn_value *sizes = tn_shape_of(b, tn_input(node, 0));
    tn_value *spread = tn_mul(b, sizes, tn_int_list(b, factors, rank));
    return tn_add(b, spread, tn_int_list(b, offsets, rank));
}

static void decompose_max_unpool(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0), *wanted = tn_input(node, 2);
    tn_value *shape = wanted ? wanted : unpooled_shape(b, node, tn_rank(b, x));

    tn_value *zeros = tn_reshape(b, tn_zeros_shaped(b, x->tensor.dtype, shape), TN_INTS(-1));
    tn_value *indices = tn_reshape(b, tn_input(node, 1), TN_INTS(-1));
    tn_value *values = tn_reshape(b, x, TN_INTS(-1));
    tn_value *flat = tn_emit(b, "ScatterElements", TN_IN(zeros, indices, values), TN_NO_ATTRS);
    tn_set_output(b, 0, tn_reshape_to(b, flat, shape));
}

/* With ceil_mode the last window may pass the padding. Before opset 19, ONNX Runtime counts that
 * part as padding too, and so gives another average. */
static int average_pool_first_opset(const tn_node *node)
{
    const int exact = 19;
    tn_window window;
    if (node->opset < exact || !tn_attr_int(node, "ceil_mode") ||
        !tn_attr_int(node, "count_include_pad") ||
        tn_window_read(node, NULL, &node->inputs[0]->tensor, NULL, &window, NULL) != TN_OK)
        return 1;
    for (const tn_window_axis *a = window.axes; a < window.axes + window.rank; a++)
        if (a->input < 0 ? a->stride > 1 : tn_window_reach(a) > a->pad_end)
            return exact;
    return 1;
}

static const tn_op ops[] = {
    {.name = "MaxPool",
     .since = 1,
     .traits = TN_WINDOWED | TN_SELECTS,
     .infer = infer_pool,
     .run = run_max_pool,
     .cost = pool_cost},
    {.name = "AveragePool",
     .since = 1,
     .traits = TN_WINDOWED,
     .infer = infer_pool,
     .run = run_average_pool,
     .rules = {TN_RULE(drop_idle_dilations)},
     .first_opset = average_pool_first_opset,
     .cost = pool_cost},
    {.name = "LpPool",
     .since = 1,
     .traits = TN_WINDOWED,
     .infer = infer_lp_pool,
     .rules = {TN_RULE(upgrade_lp_pool)},
     .cost = pool_cost},
    {.name = "LpPool",
     .since = 2,
     .traits = TN_WINDOWED,
     .infer = infer_lp_pool,
     .run = run_lp_pool,
     .rules = {TN_RULE(drop_idle_dilations)},
     .cost = pool_cost},
    {.name = "GlobalAveragePool",
     .since = 1,
     .traits = TN_PLANEWISE,
     .infer = infer_global_pool,
     .run = run_global_average_pool,
     .rules = {TN_RULE(reduce_planes)},
     .cost = global_pool_cost},
    {.name = "GlobalMaxPool",
     .since = 1,
     .traits = TN_PLANEWISE | TN_SELECTS,
     .infer = infer_global_pool,
     .rules = {TN_RULE(reduce_planes)},
     .cost = global_pool_cost},
    {.name = "GlobalLpPool",
     .since = 1,
     .traits = TN_PLANEWISE,
     .infer = infer_global_pool,
     .rules = {TN_RULE(decompose_global_lp_pool)},
     .cost = global_pool_cost},
    {.name = "GlobalLpPool",
     .since = 2,
     .traits = TN_PLANEWISE,
     .infer = infer_global_pool,
     .rules = {TN_RULE(decompose_global_lp_pool)},
     .cost = global_pool_cost},
    {.name = "MaxUnpool",
     .since = 9,
     .infer = infer_max_unpool,
     .rules = {TN_RULE(decompose_max_unpool)}},
};

TN_OP_FAMILY(tn_pool_ops, ops);

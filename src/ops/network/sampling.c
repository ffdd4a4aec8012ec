/* Reading images between their pixels: GridSample, AffineGrid and DeformConv. */
#include "ops/network/convolve.h"
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/lanes.h"
#include "ops/network/resample.h"

#include <math.h>

typedef enum border { ZEROS, REPEAT, REFLECT } border;

typedef struct sampler {
    const tn_tensor *image;
    int rank; /* spatial axes */
    size_t plane;
    tn_resize_mode mode;
    border border;
    bool aligns_corners;
} sampler;

typedef struct pixel {
    size_t offset;
    double weight;
} pixel;

#define LANES_PER_PIXEL (sizeof(pixel) / sizeof(double))
#define FAR_OUTSIDE 0x1p40

static sampler sampler_of(const tn_tensor *image, tn_resize_mode mode, border border)
{
    return (sampler){image, image->rank - 2, tn_count_between(image, 2, image->rank),
                     mode,  border,          false};
}

/* Along one axis: 1, 2 or 4. */
static int neighbours(const sampler *s)
{
    return 1 << s->mode;
}

static size_t most_pixels(const sampler *s)
{
    return (size_t)1 << (s->mode * (unsigned)s->rank);
}

/* The index that stands in for one outside the image, or -1 for a zero. */
static int64_t apply_border(const sampler *s, int64_t index, int64_t size)
{
    if (index >= 0 && index < size)
        return index;
    if (s->border == ZEROS || size == 0)
        return -1;
    if (s->border == REPEAT || size == 1)
        return index < 0 ? 0 : size - 1;
    int64_t period = s->aligns_corners ? 2 * (size - 1) : 2 * size;
    index = (index % period + period) % period;
    return index < size ? index : period - index - !s->aligns_corners;
}

static int pixels_along(const sampler *s, double position, int64_t size, pixel *out)
{
    position = position > -FAR_OUTSIDE ? TN_MIN(position, FAR_OUTSIDE) : -FAR_OUTSIDE;
    double first = s->mode == TN_RESIZE_NEAREST ? nearbyint(position)
                                                : floor(position) - (s->mode == TN_RESIZE_CUBIC);
    int count = 0;
    for (int i = 0; i < neighbours(s); i++) {
        int64_t index = apply_border(s, (int64_t)first + i, size);
        double distance = first + i - position, weight = 1;
        if (s->mode != TN_RESIZE_NEAREST)
            weight =
                s->mode == TN_RESIZE_CUBIC ? tn_cubic_weight(distance, -0.75) : 1 - fabs(distance);
        if (index >= 0)
            out[count++] = (pixel){(size_t)index, weight};
    }
    return count;
}

/* Nearly every position in a real network is bilinear and inside a plane. False for any other. */
static bool find_square(const sampler *s, const double *position, pixel *out)
{
    const tn_dim *sizes = s->image->dims + 2;
    double y = position[0];
    if (s->rank != 2 || s->mode != TN_RESIZE_LINEAR || !(y >= 0 && y < (double)(sizes[0] - 1)))
        return false;
    double x = position[1];
    if (!(x >= 0 && x < (double)(sizes[1] - 1)))
        return false;
    int64_t top = (int64_t)y, left = (int64_t)x;
    double down = y - (double)top, right = x - (double)left;
    size_t above = (size_t)(top * sizes[1] + left), below = above + (size_t)sizes[1];
    out[0] = (pixel){above, (1 - down) * (1 - right)};
    out[1] = (pixel){above + 1, (1 - down) * right};
    out[2] = (pixel){below, down * (1 - right)};
    out[3] = (pixel){below + 1, down * right};
    return true;
}

/* The pixels around a position, which has a coordinate for each spatial axis. Gives their count. */
static size_t find_pixels(const sampler *s, const double *position, pixel *out)
{
    if (find_square(s, position, out))
        return 4;
    size_t count = 1;
    out[0] = (pixel){0, 1};
    for (int axis = 0; axis < s->rank; axis++) {
        pixel along[4];
        int64_t size = s->image->dims[2 + axis];
        size_t found = (size_t)pixels_along(s, position[axis], size, along);
        for (size_t i = count; i-- > 0;) {
            pixel outer = out[i];
            for (size_t k = 0; k < found; k++)
                out[i * found + k] = (pixel){outer.offset * (size_t)size + along[k].offset,
                                             outer.weight * along[k].weight};
        }
        count *= found;
    }
    return count;
}

static inline double blend_floats(const float *values, const pixel *p, size_t count)
{
    if (count == 4)
        return (p[0].weight * values[p[0].offset] + p[1].weight * values[p[1].offset]) +
               (p[2].weight * values[p[2].offset] + p[3].weight * values[p[3].offset]);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += p[i].weight * values[p[i].offset];
    return sum;
}

static inline double blend_pixels(const sampler *s, size_t plane, const pixel *pixels, size_t count)
{
    if (s->image->dtype == TN_FLOAT32)
        return blend_floats((const float *)s->image->data + plane * s->plane, pixels, count);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += pixels[i].weight * tn_get_double(s->image, plane * s->plane + pixels[i].offset);
    return sum;
}

/* ---- GridSample ------------------------------------------------------------------------------ */

/* A task finds the pixels of this many points, and then blends them in every channel. */
#define MOST_POINTS 1024

typedef struct grid_sampling {
    sampler sampler;
    const tn_tensor *grid, *y;
    size_t points, points_per_task, tasks_per_image;
} grid_sampling;

static tn_status read_grid_sampler(tn_call *c, sampler *s)
{
    int mode, padding;
    TN_TRY(tn_expect_choice(c, "mode", "nearest, linear, cubic", &mode));
    TN_TRY(tn_expect_choice(c, "padding_mode", "zeros, border, reflection", &padding));
    s->mode = (tn_resize_mode)mode;
    s->border = (border)padding;
    s->aligns_corners = tn_attr_int(c->node, "align_corners") != 0;
    return TN_OK;
}

static tn_status infer_grid_sample(tn_call *c)
{
    const tn_tensor *x = c->in[0], *grid = c->in[1];
    sampler s;
    TN_TRY(read_grid_sampler(c, &s));
    TN_TRY(tn_expect_rank(c, 0, 3, TN_MAX_RANK));
    TN_TRY(tn_expect_rank(c, 1, 3, TN_MAX_RANK));
    int rank = TN_MAX(x->rank, grid->rank);
    if (rank == TN_UNKNOWN_RANK)
        return TN_OK;
    TN_TRY(tn_expect_rank(c, 0, rank, rank));

    tn_tensor expected = {0}, *y = c->out[0];
    tn_set_rank(&expected, rank);
    expected.dims[0] = tn_size_at(x, 0);
    expected.dims[rank - 1] = rank - 2;
    TN_TRY(tn_expect_shape(c, 1, expected.dims, rank));
    y->rank = rank;
    y->dims[0] = tn_dim_merge(tn_size_at(x, 0), tn_size_at(grid, 0));
    y->dims[1] = tn_size_at(x, 1);
    for (int i = 2; i < rank; i++)
        y->dims[i] = tn_size_at(grid, i - 1);
    return TN_OK;
}

/* From -1 to 1, to pixels. In float32, as elsewhere, so that ties between pixels agree. */
static double grid_position(const grid_sampling *g, double coordinate, int64_t size)
{
    bool aligned = g->sampler.aligns_corners;
    if (g->grid->dtype == TN_FLOAT64)
        return ((coordinate + 1) * (double)(size - aligned) - !aligned) / 2;
    return (((float)coordinate + 1) * (float)(size - aligned) - (float)!aligned) / 2;
}

/* Four neighbours in a plane, from the upper left one: a third the size of their pixels. */
typedef struct square {
    float weights[4];
    size_t offset;
} square;

/* In float32. Points that have no square, such as those at the border, get their own sums. */
static void blend_squares(const grid_sampling *g, size_t image, size_t first, size_t count,
                          const pixel *pixels, const size_t *found)
{
    const sampler *s = &g->sampler;
    size_t channels = (size_t)g->y->dims[1], width = (size_t)s->image->dims[3];
    size_t others[MOST_POINTS], other_count = 0;
    square squares[MOST_POINTS];
    for (size_t i = 0; i < count; i++) {
        const pixel *p = pixels + 4 * i;
        bool is_square =
            found[i] == 4 && p[1].offset == p[0].offset + 1 && p[2].offset == p[0].offset + width;
        squares[i] = (square){.offset = is_square ? p[0].offset : 0};
        for (int k = 0; k < 4 && is_square; k++)
            squares[i].weights[k] = (float)p[k].weight;
        if (!is_square)
            others[other_count++] = i;
    }
    for (size_t plane = image * channels; plane < (image + 1) * channels; plane++) {
        const float *x = (const float *)s->image->data + plane * s->plane;
        float *y = (float *)g->y->data + plane * g->points + first;
        for (size_t i = 0; i < count && other_count < count; i++) {
            const float *w = squares[i].weights, *above = x + squares[i].offset;
            y[i] = (w[0] * above[0] + w[2] * above[width]) +
                   (w[1] * above[1] + w[3] * above[width + 1]);
        }
        for (const size_t *i = others; i < others + other_count; i++)
            y[*i] = (float)blend_floats(x, pixels + 4 * *i, found[*i]);
    }
}

static void sample_points(const void *context, size_t task, double *lanes)
{
    const grid_sampling *g = context;
    const sampler *s = &g->sampler;
    size_t image = task / g->tasks_per_image,
           first = task % g->tasks_per_image * g->points_per_task;
    size_t count = TN_MIN(g->points_per_task, g->points - first), rank = (size_t)s->rank;
    size_t channels = (size_t)g->y->dims[1], room = most_pixels(s), found[MOST_POINTS];
    double *point = lanes;
    pixel *pixels = (pixel *)(lanes + count * rank);

    tn_load_line(g->grid, (image * g->points + first) * rank, 1, count * rank, point);
    for (size_t i = 0; i < count; i++, point += rank) {
        double position[TN_MAX_SPATIAL] = {0};
        for (size_t axis = 0; axis < rank; axis++)
            position[axis] = grid_position(g, point[rank - 1 - axis], s->image->dims[2 + axis]);
        found[i] = find_pixels(s, position, pixels + i * room);
    }
    if (rank == 2 && s->mode == TN_RESIZE_LINEAR && s->image->dtype == TN_FLOAT32) {
        blend_squares(g, image, first, count, pixels, found);
        return;
    }
    for (size_t plane = image * channels; plane < (image + 1) * channels; plane++) {
        double values[MOST_POINTS];
        for (size_t i = 0; i < count; i++)
            values[i] = blend_pixels(s, plane, pixels + i * room, found[i]);
        tn_store_line(g->y, plane * g->points + first, 1, count, values);
    }
}

static tn_status run_grid_sample(tn_call *c)
{
    const tn_tensor *y = c->out[0];
    grid_sampling g = {sampler_of(c->in[0], TN_RESIZE_LINEAR, ZEROS), c->in[1], y,
                       .points = tn_count_between(y, 2, y->rank)};
    TN_TRY(read_grid_sampler(c, &g.sampler));
    g.points_per_task = g.sampler.rank <= 3 ? MOST_POINTS : 1;
    g.tasks_per_image = (g.points - 1) / g.points_per_task + 1;
    size_t pixels = g.points_per_task * most_pixels(&g.sampler);
    size_t lanes = g.points_per_task * (size_t)g.sampler.rank + pixels * LANES_PER_PIXEL;
    return tn_run_lane_tasks(c, (tn_lane_tasks){(size_t)y->dims[0] * g.tasks_per_image,
                                                (double)pixels * ((double)y->dims[1] + 8), lanes,
                                                sample_points, &g});
}

static bool has_real_numbers(const tn_node *node)
{
    return !tn_dtype_in(tn_input(node, 0)->tensor.dtype, TN_TYPES_COMPLEX | TN_TYPE(TN_STRING));
}

/* Opset 20 dropped the "bi" of "bilinear" and "bicubic". */
static void upgrade_grid_sample(tn_builder *b, const tn_node *node)
{
    const char *mode = tn_attr_string(node, "mode");
    if (tn_attr_is(node, "mode", "bilinear") || tn_attr_is(node, "mode", "bicubic"))
        mode += 2;
    tn_emit_instead(b, node, "GridSample", tn_inputs_of(node),
                    tn_attrs_except(b, node, "mode", tn_str("mode", mode)));
}

static void downgrade_grid_sample(tn_builder *b, const tn_node *node)
{
    const char *mode = tn_attr_is(node, "mode", "linear") ? "bilinear" : "bicubic";
    if (tn_attr_is(node, "mode", "nearest"))
        mode = "nearest";
    if (tn_rank(b, tn_input(node, 0)) == 4)
        tn_emit_instead(b, node, "GridSample@16", tn_inputs_of(node),
                        tn_attrs_except(b, node, "mode", tn_str("mode", mode)));
}

/* The centres of `count` pixels between -1 and 1. */
static tn_value *pixel_centres(tn_builder *b, tn_value *count, tn_dtype dtype, bool aligned)
{
    tn_value *size = tn_cast(b, count, dtype);
    tn_value *last = tn_with_number(b, "Sub", size, 1);
    tn_value *doubled = tn_scaled_by(b, tn_cast(b, tn_iota(b, count), dtype), 2);
    tn_value *centred = tn_sub(b, doubled, last);
    return tn_div(b, centred, aligned ? tn_with_number(b, "Max", last, 1) : size);
}

/* The last column of theta, plus each other column times the coordinates along its axis. */
static void decompose_affine_grid(tn_builder *b, const tn_node *node)
{
    static const int64_t new_axes[] = {1, 2, 3};
    tn_value *theta = tn_at_least_float32(b, tn_input(node, 0)), *sizes = tn_input(node, 1);
    int64_t rank = tn_fixed_size(b, sizes, 0) - 2;
    if ((rank != 2 && rank != 3) || tn_rank(b, theta) != 3 ||
        tn_dim_differs(theta->tensor.dims[1], rank) ||
        tn_dim_differs(theta->tensor.dims[2], rank + 1)) {
        tn_builder_fail(b, TN_INVALID_MODEL,
                        "theta must be (N,2,3) for four sizes or (N,3,4) for five, but is %s",
                        tn_tensor_label(&b->module->dims, &theta->tensor).text);
        return;
    }
    theta = tn_unsqueeze(b, theta, new_axes, (int)rank);
    tn_value *grid = tn_gather(b, theta, tn_int_scalar(b, TN_INT64, rank), -1);
    for (int64_t k = 0; k < rank; k++) {
        tn_value *count = tn_gather(b, sizes, tn_int_scalar(b, TN_INT64, rank + 1 - k), 0);
        tn_value *centres =
            pixel_centres(b, count, theta->tensor.dtype, tn_attr_int(node, "align_corners") != 0);
        tn_value *column = tn_gather(b, theta, tn_int_scalar(b, TN_INT64, k), -1);
        grid = tn_add(b, grid, tn_mul(b, column, tn_along_axis(b, centres, grid, -2 - k)));
    }
    tn_set_result(b, node, 0, grid);
}

/* ---- DeformConv ------------------------------------------------------------------------------ */

enum { IN_X, IN_WEIGHTS, IN_OFFSETS, IN_BIAS, IN_MASK };

typedef struct deforming {
    const tn_call *c;
    sampler sampler;
    tn_window window;
    double *weights;
    size_t channels, taps, points, offset_groups, groups;
} deforming;

static tn_status infer_deform_conv(tn_call *c)
{
    int64_t groups;
    TN_TRY(tn_infer_convolution(c, IN_WEIGHTS, IN_BIAS, false));
    TN_TRY(tn_expect_setting(c, "offset_group", 1, &groups));
    tn_dim channels = tn_size_at(c->in[IN_X], 1);
    if (channels >= 0 && channels % groups != 0)
        return tn_bad_shape(c, IN_X, "its channels must divide into %" PRId64 " groups", groups);

    const tn_tensor *w = c->in[IN_WEIGHTS];
    if (w->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    tn_tensor each = *c->out[0];
    tn_dim masks = tn_dim_mul(c->dims, groups, tn_dim_product(c->dims, w->dims + 2, w->rank - 2));
    each.dims[1] = masks;
    TN_TRY(tn_expect_shape(c, IN_MASK, each.dims, each.rank));
    each.dims[1] = tn_dim_mul(c->dims, masks, w->rank - 2);
    TN_TRY(tn_shape_check(&each, c->err));
    return tn_expect_shape(c, IN_OFFSETS, each.dims, each.rank);
}

static double deform_conv_cost(const tn_call *c)
{
    return tn_convolution_cost(c->out[0], c->in[IN_WEIGHTS]);
}

/* `shift` counts the taps of every offset group of every image. */
static void find_shifted_tap(const deforming *d, size_t shift, size_t point, double *position)
{
    size_t tap = shift % d->taps, rest = point, rank = (size_t)d->window.rank;
    for (size_t axis = rank; axis-- > 0;) {
        const tn_window_axis *a = &d->window.axes[axis];
        int64_t regular = (int64_t)(rest % (size_t)a->output) * a->stride - a->pad_begin +
                          (int64_t)(tap % (size_t)a->kernel) * a->dilation;
        size_t offset = (shift * rank + axis) * d->points + point;
        position[axis] = (double)regular + tn_get_double(d->c->in[IN_OFFSETS], offset);
        rest /= (size_t)a->output;
        tap /= (size_t)a->kernel;
    }
}

static void gather_column(const deforming *d, size_t image, size_t point, double *column)
{
    const tn_tensor *mask = tn_in(d->c, IN_MASK);
    pixel *pixels = (pixel *)(column + d->channels * d->taps);
    size_t shifts = d->offset_groups * d->taps, sharing = d->channels / d->offset_groups;
    for (size_t i = 0; i < shifts; i++) {
        double position[TN_MAX_SPATIAL];
        size_t shift = image * shifts + i, first = i / d->taps * sharing;
        find_shifted_tap(d, shift, point, position);
        size_t count = find_pixels(&d->sampler, position, pixels);
        double strength = mask ? tn_get_double(mask, shift * d->points + point) : 1;
        for (size_t channel = first; channel < first + sharing; channel++)
            column[channel * d->taps + i % d->taps] =
                strength * blend_pixels(&d->sampler, image * d->channels + channel, pixels, count);
    }
}

static void deform_point(const void *context, size_t task, double *column)
{
    const deforming *d = context;
    const tn_tensor *bias = tn_in(d->c, IN_BIAS), *y = d->c->out[0];
    size_t image = task / d->points, point = task % d->points;
    size_t filters = (size_t)y->dims[1], depth = d->channels / d->groups * d->taps;
    gather_column(d, image, point, column);
    for (size_t filter = 0; filter < filters; filter++) {
        size_t group = filter / (filters / d->groups);
        double sum = tn_dot_lanes(d->weights + filter * depth, column + group * depth, depth);
        tn_set_double(y, (image * filters + filter) * d->points + point,
                      sum + (bias ? tn_get_double(bias, filter) : 0));
    }
}

static tn_status run_deform_conv(tn_call *c)
{
    const tn_tensor *x = c->in[IN_X], *w = c->in[IN_WEIGHTS], *y = c->out[0];
    deforming d = {
        .c = c,
        .sampler = sampler_of(x, TN_RESIZE_LINEAR, ZEROS),
        .channels = (size_t)x->dims[1],
        .taps = tn_count_between(w, 2, w->rank),
        .points = tn_count_between(y, 2, y->rank),
        .offset_groups = (size_t)tn_attr_int(c->node, "offset_group"),
        .groups = (size_t)tn_attr_int(c->node, "group"),
    };
    TN_TRY(tn_window_read(c->node, NULL, x, w, &d.window, c->err));
    TN_TRY(tn_widen_tensor(c, w, &d.weights));
    size_t lanes = d.channels * d.taps + most_pixels(&d.sampler) * LANES_PER_PIXEL;
    return tn_run_lane_tasks(c, (tn_lane_tasks){(size_t)y->dims[0] * d.points,
                                                (double)(tn_count(w) + lanes), lanes, deform_point,
                                                &d});
}

static const tn_op ops[] = {
    {.name = "GridSample", .since = 16, .rules = {TN_RULE(upgrade_grid_sample)}},
    {.name = "GridSample",
     .since = 20,
     .infer = infer_grid_sample,
     .run = run_grid_sample,
     .can_run = has_real_numbers,
     .rules = {TN_RULE(downgrade_grid_sample)}},
    {.name = "AffineGrid", .since = 20, .rules = {TN_RULE(decompose_affine_grid)}},
    {.name = "DeformConv",
     .since = 19,
     .infer = infer_deform_conv,
     .run = run_deform_conv,
     .cost = deform_conv_cost},
};

TN_OP_FAMILY(tn_sampling_ops, ops);

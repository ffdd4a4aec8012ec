/* Resizing by copying the nearest elements, or by filtering one axis after another. */
#include "ops/network/resample.h"

#include "ops/network/lanes.h"

#include <math.h>
#include <string.h>

#define OUTSIDE SIZE_MAX /* in place of an index: the output takes the extrapolation value */

static double crop_coordinate(const tn_resize_axis *a, double x)
{
    double last = (double)(a->input - 1);
    if (a->output <= 1)
        return tn_resize_round(a, tn_resize_round(a, a->roi_start + a->roi_end) * last / 2);
    double span = tn_resize_round(a, a->roi_end - a->roi_start);
    double along = tn_resize_round(a, tn_resize_round(a, x * span) * last);
    return tn_resize_round(a, a->roi_start * last) +
           tn_resize_round(a, along / (double)(a->output - 1));
}

static double unrounded_coordinate(const tn_resizing *r, const tn_resize_axis *a, double x)
{
    double centre = tn_resize_round(a, (x + 0.5) / a->scale);
    switch (r->coordinates) {
    case TN_HALF_PIXEL:
        return centre - 0.5;
    case TN_HALF_PIXEL_SYMMETRIC: {
        double kept = tn_resize_round(a, (double)a->output / a->length);
        return tn_resize_round(a, (double)a->input / 2 * (1 - kept)) + (x + 0.5) / a->scale - 0.5;
    }
    case TN_PYTORCH_HALF_PIXEL:
        return a->output > 1 ? centre - 0.5 : 0;
    case TN_ALIGN_CORNERS:
        return a->output > 1 ? x * (double)(a->input - 1) / (double)(a->output - 1) : 0;
    case TN_ASYMMETRIC:
        return x / a->scale;
    case TN_HALF_PIXEL_FOR_NN:
        return centre;
    case TN_CROP_AND_RESIZE:
        return crop_coordinate(a, x);
    }
    return x;
}

/* Where an output lies in the input. False if that is outside a crop. */
static bool find_coordinate(const tn_resizing *r, const tn_resize_axis *a, size_t x, double *out)
{
    *out = tn_resize_round(a, unrounded_coordinate(r, a, (double)x));
    return r->coordinates != TN_CROP_AND_RESIZE || (*out >= 0 && *out <= (double)(a->input - 1));
}

static size_t clamped_index(const tn_resize_axis *a, double position)
{
    return position > 0 ? (size_t)fmin(position, (double)(a->input - 1)) : 0;
}

static bool is_unchanged(const tn_resize_axis *a)
{
    return a->scale == 1 && a->input == a->output && a->roi_start == 0 && a->roi_end == 1;
}

static double to_element(tn_dtype dtype, double value)
{
    if (tn_dtype_is_float(dtype))
        return value;
    return fmin(fmax(nearbyint(value), tn_dtype_lowest(dtype)), tn_dtype_highest(dtype));
}

/* ---- Nearest --------------------------------------------------------------------------------- */

/* The output as rows of cells. A cell is all the trailing axes that do not change. */
typedef struct copying {
    const tn_tensor *x, *y;
    int last; /* the axis of the cells */
    size_t cell_size;
    size_t *sources[TN_MAX_RANK];
    bool crops;
    double extrapolation;
} copying;

static size_t nearest_source(const tn_resizing *r, const tn_resize_axis *a, size_t x)
{
    double position;
    if (is_unchanged(a))
        return x;
    if (!find_coordinate(r, a, x, &position))
        return OUTSIDE;
    switch (r->rounding) {
    case TN_ROUND_PREFER_FLOOR:
        return clamped_index(a, ceil(position - 0.5));
    case TN_ROUND_PREFER_CEIL:
        return clamped_index(a, floor(position + 0.5));
    case TN_ROUND_CEIL:
        return clamped_index(a, ceil(position));
    default:
        return clamped_index(a, position);
    }
}

static void extrapolate_cell(const copying *k, size_t cell)
{
    size_t elements = k->cell_size / tn_element_size(k->y);
    for (size_t i = 0; i < elements; i++)
        tn_set_double(k->y, cell * elements + i, k->extrapolation);
}

/* Inlined with a constant size, each copy becomes one move. */
static inline void copy_cells(char *restrict to, const char *restrict from,
                              const size_t *restrict sources, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * size, from + sources[i] * size, size);
}

/* `source` is a row of the input, or OUTSIDE. */
static void copy_row(const copying *k, size_t row, size_t source)
{
    size_t width = (size_t)k->y->dims[k->last], size = k->cell_size;
    const size_t *sources = k->sources[k->last];
    char *to = (char *)k->y->data + row * width * size;
    const char *from = k->x->data;
    if (source != OUTSIDE)
        from += source * (size_t)k->x->dims[k->last] * size;

    if (k->crops)
        for (size_t i = 0; i < width; i++) {
            if (source == OUTSIDE || sources[i] == OUTSIDE)
                extrapolate_cell(k, row * width + i);
            else
                copy_cells(to + i * size, from, sources + i, 1, size);
        }
    else if (size == sizeof(float))
        copy_cells(to, from, sources, width, sizeof(float));
    else if (size == 1)
        copy_cells(to, from, sources, width, 1);
    else
        copy_cells(to, from, sources, width, size);
}

/* Where an index over the output's axes before `end` leads in the input, or OUTSIDE. */
static size_t source_of(const copying *k, int end, size_t index)
{
    size_t offset = 0, stride = 1;
    for (int axis = end - 1; axis >= 0; axis--) {
        size_t source = k->sources[axis][index % (size_t)k->y->dims[axis]];
        if (source == OUTSIDE)
            return OUTSIDE;
        offset += source * stride;
        stride *= (size_t)k->x->dims[axis];
        index /= (size_t)k->y->dims[axis];
    }
    return offset;
}

/* When growing, most rows repeat the one before. */
static void copy_plane(const void *context, size_t plane, double *lanes)
{
    (void)lanes;
    const copying *k = context;
    if (k->last == 0) {
        copy_row(k, 0, 0);
        return;
    }
    int axis = k->last - 1;
    size_t rows = (size_t)k->y->dims[axis], row_size = (size_t)k->y->dims[k->last] * k->cell_size;
    size_t source = source_of(k, axis, plane), first = source * (size_t)k->x->dims[axis];
    const size_t *sources = k->sources[axis];
    char *to = (char *)k->y->data + plane * rows * row_size;
    for (size_t i = 0; i < rows; i++, to += row_size) {
        bool outside = source == OUTSIDE || sources[i] == OUTSIDE;
        if (i > 0 && sources[i] == sources[i - 1])
            memcpy(to, to - row_size, row_size);
        else
            copy_row(k, plane * rows + i, outside ? OUTSIDE : first + sources[i]);
    }
}

static tn_status copy_nearest(tn_call *c, const tn_resizing *r)
{
    const tn_tensor *y = c->out[0];
    copying k = {c->in[0], y, y->rank - 1, .crops = r->coordinates == TN_CROP_AND_RESIZE,
                 .extrapolation = to_element(y->dtype, r->extrapolation)};
    while (k.last > 0 && is_unchanged(&r->axes[k.last]))
        k.last--;
    k.cell_size = tn_count_between(y, k.last + 1, y->rank) * tn_element_size(y);
    for (int axis = 0; axis <= k.last; axis++) {
        k.sources[axis] = tn_scratch(c, (size_t)y->dims[axis], sizeof(size_t));
        if (!k.sources[axis])
            return c->err->status;
        for (size_t i = 0; i < (size_t)y->dims[axis]; i++)
            k.sources[axis][i] = nearest_source(r, &r->axes[axis], i);
    }
    size_t planes = tn_count_between(y, 0, TN_MAX(k.last - 1, 0));
    return tn_run_lane_tasks(
        c, (tn_lane_tasks){planes, (double)tn_count(y) / (double)planes, 0, copy_plane, &k});
}

/* ---- Linear and cubic ------------------------------------------------------------------------ */

/* One pass over a block that is (outer, input, inner) before it and (outer, output, inner) after.
 */
typedef struct pass {
    size_t outer, input, output, inner;
    size_t width; /* taps for each output */
    tn_filter_tap *taps;
} pass;

/* A block is everything from the first axis that changes. */
typedef struct filtering {
    const tn_tensor *x, *y;
    pass passes[TN_MAX_RANK];
    int pass_count;
    size_t input_block, output_block;
    double extrapolation;
} filtering;

double tn_cubic_weight(double distance, double a)
{
    double x = fabs(distance);
    if (x <= 1)
        return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

/* Antialiasing stretches the filter over all the inputs that one output stands for. */
static double filter_scale(const tn_resizing *r, const tn_resize_axis *a)
{
    return r->antialias ? fmin(a->scale, 1) : 1;
}

void tn_find_filter_taps(const tn_resizing *r, const tn_resize_axis *a, size_t x, size_t width,
                         tn_filter_tap *taps)
{
    double position, total = 0;
    if (!find_coordinate(r, a, x, &position)) {
        taps[0].source = OUTSIDE;
        return;
    }
    double first = floor(position) + 1 - (double)width / 2;
    for (size_t i = 0; i < width; i++) {
        double source = first + (double)i, distance = (source - position) * filter_scale(r, a);
        double weight = r->mode == TN_RESIZE_CUBIC ? tn_cubic_weight(distance, r->cubic_a)
                                                   : fmax(1 - fabs(distance), 0);
        if (r->exclude_outside && (source < 0 || source >= (double)a->input))
            weight = 0;
        taps[i] = (tn_filter_tap){clamped_index(a, source), weight};
        total += weight;
    }
    for (size_t i = 0; i < width && total != 0; i++)
        taps[i].weight /= total;
}

static tn_status add_pass(tn_call *c, const tn_resizing *r, int axis, tn_tensor *block,
                          filtering *f)
{
    const tn_resize_axis *a = &r->axes[axis];
    double radius = r->mode == TN_RESIZE_CUBIC ? 2 : 1;
    pass *p = &f->passes[f->pass_count++];
    *p = (pass){tn_count_between(block, 0, axis), (size_t)a->input, (size_t)a->output,
                tn_count_between(block, axis + 1, block->rank),
                .width = 2 * (size_t)ceil(radius / filter_scale(r, a))};
    block->dims[axis] = a->output;
    p->taps = tn_scratch(c, p->output, p->width * sizeof *p->taps);
    if (!p->taps)
        return c->err->status;
    for (size_t x = 0; x < p->output; x++)
        tn_find_filter_taps(r, a, x, p->width, p->taps + x * p->width);
    return TN_OK;
}

static inline void filter_line(const pass *p, size_t width, double outside, const double *from,
                               double *to)
{
    const tn_filter_tap *taps = p->taps;
    for (size_t x = 0; x < p->output; x++, taps += width) {
        if (taps->source == OUTSIDE) {
            to[x] = outside;
            continue;
        }
        double sum = 0;
        for (size_t i = 0; i < width; i += 2)
            sum += taps[i].weight * from[taps[i].source] +
                   taps[i + 1].weight * from[taps[i + 1].source];
        to[x] = sum;
    }
}

static void blend_rows(double *restrict to, const tn_filter_tap *pair, const double *restrict from,
                       size_t count)
{
    const double *a = from + pair[0].source * count, *b = from + pair[1].source * count;
    double a_weight = pair[0].weight, b_weight = pair[1].weight;
    size_t i = 0;
    for (; i + 2 <= count; i += 2)
        for (size_t j = 0; j < 2; j++)
            to[i + j] = a_weight * a[i + j] + b_weight * b[i + j];
    for (; i < count; i++)
        to[i] = a_weight * a[i] + b_weight * b[i];
}

static void filter_rows(const pass *p, double outside, const double *from, double *to)
{
    const tn_filter_tap *taps = p->taps;
    for (size_t x = 0; x < p->output; x++, taps += p->width, to += p->inner) {
        if (taps->source == OUTSIDE) {
            tn_fill_lanes(to, p->inner, outside);
            continue;
        }
        blend_rows(to, taps, from, p->inner);
        for (size_t i = 2; i < p->width; i++)
            tn_add_scaled(to, taps[i].weight, from + taps[i].source * p->inner, p->inner);
    }
}

static void run_pass(const pass *p, double outside, const double *from, double *to)
{
    for (size_t i = 0; i < p->outer; i++, from += p->input * p->inner, to += p->output * p->inner) {
        if (p->inner > 1)
            filter_rows(p, outside, from, to);
        else if (p->width == 2)
            filter_line(p, 2, outside, from, to);
        else
            filter_line(p, p->width, outside, from, to);
    }
}

static void filter_block(const void *context, size_t block, double *lanes)
{
    const filtering *f = context;
    double *halves[] = {lanes, lanes + TN_MAX(f->input_block, f->output_block)};
    tn_load_line(f->x, block * f->input_block, 1, f->input_block, halves[0]);
    for (int i = 0; i < f->pass_count; i++)
        run_pass(&f->passes[i], f->extrapolation, halves[i % 2], halves[1 - i % 2]);

    double *result = halves[f->pass_count % 2];
    if (!tn_dtype_is_float(f->y->dtype))
        for (size_t i = 0; i < f->output_block; i++)
            result[i] = to_element(f->y->dtype, result[i]);
    tn_store_line(f->y, block * f->output_block, 1, f->output_block, result);
}

/* Shrinking first keeps every intermediate block within the input's size or the output's. The last
 * axis, whose pass is the slowest, is filtered while the block is smallest. */
static tn_status filter(tn_call *c, const tn_resizing *r)
{
    filtering f = {c->in[0], c->out[0], .extrapolation = r->extrapolation};
    tn_tensor block = *f.x;
    int first = 0, rank = block.rank;
    while (first < rank - 1 && is_unchanged(&r->axes[first]))
        block.dims[first++] = 1;
    f.input_block = tn_count(&block);
    for (int axis = first; axis < rank; axis++)
        if (r->axes[axis].output < r->axes[axis].input)
            TN_TRY(add_pass(c, r, axis, &block, &f));
    for (int axis = rank - 1; axis >= first; axis--)
        if (r->axes[axis].output >= r->axes[axis].input && !is_unchanged(&r->axes[axis]))
            TN_TRY(add_pass(c, r, axis, &block, &f));
    f.output_block = tn_count(&block);

    size_t larger = TN_MAX(f.input_block, f.output_block);
    return tn_run_lane_tasks(c,
                             (tn_lane_tasks){tn_count_between(f.x, 0, first), 4.0 * (double)larger,
                                             2 * larger, filter_block, &f});
}

tn_status tn_resample(tn_call *c, const tn_resizing *resizing)
{
    return resizing->mode == TN_RESIZE_NEAREST ? copy_nearest(c, resizing) : filter(c, resizing);
}

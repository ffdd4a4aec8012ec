/* Divides a convolution along one axis into blocks of Winograd tiles. One with dilation d is d
 * ordinary ones, each on every dth pixel. */
#include <math.h>

#include "kernels/conv.h"
#include "kernels/line_winograd.h"

#define POINTS TN_LINE_POINTS
#define BLOCK_TILES 48
#define BAND TN_GEMM_COLUMN_UNIT
#define BAND_STRIDE (BLOCK_TILES * BAND + TN_PANEL) /* so that points share no set of the cache */
#define MOST_WEIGHTS ((size_t)1 << 20)              /* for each point */

typedef struct job {
    const tn_conv *conv;
    tn_isa isa;
    int axis;
    size_t taps, outputs; /* of a tile */
    size_t line_tiles, tiles, blocks, bands, band_parts;
    size_t row_floats; /* the input's channels, rounded up */
    tn_points weights;
    tn_thread_buffers buffers;
} job;

typedef struct tile {
    tn_patch patch;
    size_t pixel, rows; /* of its outputs */
    bool is_even;
} tile;

static bool is_still(const tn_slide *s, size_t input)
{
    return s->kernel == 1 && s->stride == 1 && s->pad == 0 && s->output == input;
}

/* It has no tiles if the convolution is of another kind. */
static job plan(const tn_conv *conv)
{
    const tn_image *in = &conv->input;
    job j = {conv, .axis = conv->axes[TN_WIDTH].kernel > 1 ? TN_WIDTH : TN_HEIGHT};
    const tn_slide *s = &conv->axes[j.axis];
    size_t lines = j.axis == TN_WIDTH ? in->height : in->width;
    if (conv->transposed || conv->groups != 1 || s->stride != 1 || s->kernel < TN_LINE_LEAST_TAPS ||
        s->kernel > TN_LINE_MOST_TAPS || !is_still(&conv->axes[TN_DEPTH], 1) || in->depth != 1 ||
        !is_still(&conv->axes[j.axis == TN_WIDTH ? TN_HEIGHT : TN_WIDTH], lines))
        return j;
    j.taps = s->kernel;
    j.outputs = POINTS + 1 - j.taps;
    size_t period = j.outputs * s->dilation;
    j.line_tiles = s->output / period * s->dilation + TN_MIN(s->output % period, s->dilation);
    j.tiles = in->batch * lines * j.line_tiles;
    return j;
}

bool tn_conv_suits_line(const tn_conv *conv)
{
    job j = plan(conv);
    if (j.tiles == 0 || tn_packed_count(conv->group_inputs, conv->group_outputs) > MOST_WEIGHTS)
        return false;
    /* Costs in multiply-adds for each pair of an input and an output channel. */
    double transforms = 60 / (double)conv->group_outputs + 120 / (double)conv->group_inputs;
    double pixels = (double)(j.tiles / j.line_tiles * conv->axes[j.axis].output);
    return (double)j.tiles * (POINTS + transforms) + 120 < pixels * (double)j.taps;
}

static tile locate(const job *j, size_t index)
{
    const tn_conv *conv = j->conv;
    const tn_slide *s = &conv->axes[j->axis];
    size_t width = conv->axes[TN_WIDTH].output, height = conv->axes[TN_HEIGHT].output;
    bool is_across = j->axis == TN_WIDTH;
    size_t lines = is_across ? height : width, line = index / j->line_tiles;
    size_t along = index % j->line_tiles, item = line / lines;
    size_t start = along / s->dilation * j->outputs * s->dilation + along % s->dilation;
    bool is_whole = start + j->outputs * s->dilation <= s->output;
    size_t y = is_across ? line % lines : start, x = is_across ? start : line % lines;
    return (tile){{.item = item,
                   .y = (ptrdiff_t)y - conv->axes[TN_HEIGHT].pad,
                   .x = (ptrdiff_t)x - conv->axes[TN_WIDTH].pad,
                   .rows = is_across ? 1 : POINTS,
                   .columns = is_across ? POINTS : 1,
                   .step = s->dilation,
                   .channels = conv->group_inputs},
                  (item * height + y) * width + x,
                  .rows = is_whole ? j->outputs : tn_ceil_div(s->output - start, s->dilation)};
}

static void gather(const job *j, const tn_patch *patch, float *gathered)
{
    tn_image_kernels_for(j->isa)->gather(&j->conv->input, patch, gathered, patch->channels);
}

static bool transform_tile(const job *j, const tn_patch *p, tn_points to, float *gathered)
{
    const tn_line_kernels *kernels = tn_line_kernels_for(j->isa);
    const tn_image *in = &j->conv->input;
    if (tn_image_is_plain(in) && p->y >= 0 && p->x >= 0 &&
        (size_t)p->y + (p->rows - 1) * p->step < in->height &&
        (size_t)p->x + (p->columns - 1) * p->step < in->width) {
        size_t pixel = tn_pixel_at(in, p->item, 0, (size_t)p->y, (size_t)p->x);
        size_t stride = in->parts->stride, step = p->step * (p->rows > 1 ? in->width : 1);
        return kernels->transform_input(in->parts->data + pixel * stride, step * stride,
                                        p->channels, (tn_span){0, POINTS}, to);
    }
    gather(j, p, gathered);
    tn_span inside = j->axis == TN_WIDTH ? tn_span_inside(p->x, p->step, POINTS, in->width)
                                         : tn_span_inside(p->y, p->step, POINTS, in->height);
    return kernels->transform_input(gathered, p->channels, p->channels, inside, to);
}

/* Whether a faint output's own terms are large enough that the plain sum would be little better.
 * On ordinary activations the first few show that. */
static bool cancels_by_chance(const job *j, const tn_gemm *direct, tn_patch pixel,
                              tn_line_doubt doubt, float *gathered)
{
    double least = doubt.terms / TN_LINE_MOST_TERMS_RATIO, missing = least * least;
    const float *w = direct->w + (size_t)doubt.column / TN_PANEL * direct->panel_stride;
    ptrdiff_t *along = j->axis == TN_WIDTH ? &pixel.x : &pixel.y, first = *along;
    pixel.rows = pixel.columns = 1;
    for (size_t tap = 0; tap < j->taps && isfinite(least); tap++) {
        *along = first + (ptrdiff_t)((doubt.row + tap) * pixel.step);
        gather(j, &pixel, gathered);
        for (size_t c = 0; c < pixel.channels; c++, w += TN_PANEL) {
            double term = (double)gathered[c] * w[doubt.column % TN_PANEL];
            missing -= term * term;
            if (missing <= 0)
                return true;
        }
    }
    return false;
}

/* The plain sums for some columns of a tile, from its gathered pixels. */
static tn_gemm direct_product(const job *j, size_t column, const float *gathered)
{
    const tn_conv *conv = j->conv;
    tn_gemm whole = tn_dense_gemm(conv->weights, j->taps * conv->group_inputs, conv->group_outputs);
    size_t pixel_step =
        conv->axes[j->axis].dilation * (j->axis == TN_WIDTH ? 1 : conv->axes[TN_WIDTH].output);
    whole.a = gathered;
    whole.a_stride = conv->group_inputs;
    whole.c = conv->output;
    whole.c_stride *= pixel_step;
    whole.epilogue = conv->epilogue;
    whole.epilogue.residual_stride *= pixel_step;
    return tn_gemm_part(&whole, 0, 0, column, TN_MIN(whole.columns - column, BAND));
}

static void store_tile(const job *j, const tile *t, tn_points products, size_t column,
                       tn_gemm *direct, float *gathered)
{
    const tn_conv *conv = j->conv;
    direct->rows = t->rows;
    direct->c = conv->output + t->pixel * conv->group_outputs + column;
    direct->epilogue.residual = tn_epilogue_at(conv->epilogue, t->pixel, column).residual;

    tn_line_doubt doubts[POINTS * BAND];
    size_t count = tn_line_kernels_for(j->isa)->transform_output(products, j->taps, direct, doubts);
    while (count > 0 && cancels_by_chance(j, direct, t->patch, doubts[count - 1], gathered))
        count--;
    if (count == 0 && t->is_even) {
        tn_gemm_kernels_for(j->isa)->finish(direct);
        return;
    }
    gather(j, &t->patch, gathered);
    tn_gemm_kernels_for(j->isa)->multiply(direct);
}

/* The rows of a tile are far apart, and the stores would wait for them in turn. */
static void prefetch_tile(const job *j, const tile *t, size_t column, const tn_gemm *direct)
{
    const float *c = j->conv->output + t->pixel * j->conv->group_outputs + column;
    const float *residual = tn_epilogue_at(j->conv->epilogue, t->pixel, column).residual;
    for (size_t i = 0; i < t->rows; i++)
        for (size_t at = 0; at < direct->columns; at += TN_PANEL) {
            __builtin_prefetch(c + i * direct->c_stride + at);
            if (residual)
                __builtin_prefetch(residual + i * direct->epilogue.residual_stride + at);
        }
}

static void convolve_block(void *context, size_t task, int thread)
{
    const job *j = context;
    const tn_conv *conv = j->conv;
    tn_span own = tn_share(j->tiles, j->blocks, task / j->band_parts);
    tn_span bands = tn_share(j->bands, j->band_parts, task % j->band_parts);
    tn_points products = {tn_buffer_of(j->buffers, thread), BAND_STRIDE};
    tn_points inputs = {products.data + POINTS * BAND_STRIDE,
                        BLOCK_TILES * j->row_floats + TN_PANEL};
    float *gathered = inputs.data + POINTS * inputs.stride;

    tile tiles[BLOCK_TILES];
    size_t count = own.end - own.first;
    for (size_t i = 0; i < count; i++) {
        tiles[i] = locate(j, own.first + i);
        tiles[i].is_even =
            transform_tile(j, &tiles[i].patch,
                           (tn_points){inputs.data + i * j->row_floats, inputs.stride}, gathered);
    }
    for (size_t column = bands.first * BAND; column < bands.end * BAND; column += BAND) {
        size_t columns = tn_round_up(TN_MIN(conv->group_outputs - column, BAND), TN_PANEL);
        for (size_t point = 0; point < POINTS; point++) {
            const float *w = j->weights.data + point * j->weights.stride;
            tn_gemm g = tn_dense_gemm(w + column * conv->group_inputs, conv->group_inputs, columns);
            g.rows = count;
            g.a = inputs.data + point * inputs.stride;
            g.a_stride = j->row_floats;
            g.c = products.data + point * products.stride;
            tn_gemm_kernels_for(j->isa)->multiply(&g);
        }
        tn_gemm direct = direct_product(j, column, gathered);
        for (size_t i = 0; i < count; i++) {
            prefetch_tile(j, &tiles[TN_MIN(i + 2, count - 1)], column, &direct);
            store_tile(j, &tiles[i], (tn_points){products.data + i * columns, products.stride},
                       column, &direct, gathered);
        }
    }
}

static void transform_panel(void *context, size_t panel, int thread)
{
    (void)thread;
    const job *j = context;
    size_t count = j->conv->group_inputs * TN_PANEL;
    tn_line_kernels_for(j->isa)->transform_weights(
        j->conv->weights + panel * j->taps * count, j->taps, count,
        (tn_points){j->weights.data + panel * count, j->weights.stride});
}

bool tn_conv_line(const tn_conv *conv, const tn_workspace *space)
{
    job j = plan(conv);
    j.isa = space->isa;
    j.row_floats = tn_round_up(conv->group_inputs, TN_PANEL);
    j.weights.stride = tn_packed_count(conv->group_inputs, conv->group_outputs) + TN_PANEL;
    j.weights.data = space->take(space->context, POINTS * j.weights.stride, sizeof(float));
    size_t point_floats = BAND_STRIDE + (BLOCK_TILES + 1) * j.row_floats + TN_PANEL;
    if (!j.weights.data || !tn_take_buffers(space, POINTS * point_floats, &j.buffers))
        return false;

    size_t tasks = tn_task_count(space, (double)(j.tiles * POINTS) * (double)j.weights.stride);
    size_t threads = TN_MIN(tasks, (size_t)tn_pool_threads(space->pool));
    j.bands = tn_ceil_div(conv->group_outputs, BAND);
    j.blocks = tn_ceil_div(j.tiles, BLOCK_TILES);
    j.band_parts = j.blocks % threads != 0 && j.blocks < tasks ? TN_MIN(threads, j.bands) : 1;
    tn_parallel(space->pool, tn_ceil_div(conv->group_outputs, TN_PANEL), transform_panel, &j);
    tn_parallel(space->pool, j.blocks * j.band_parts, convolve_block, &j);
    return true;
}

/* Convolution in narrow groups. A task fills a small padded tile with one panel of channels for a
 * band of rows, by gathering or by computing the expansion, and convolves it while it is cached.
 * One that has all the band's panels projects it too. */
#include <string.h>

#include "kernels/conv.h"
#include "kernels/depthwise.h"
#include "kernels/gemm.h"
#include "kernels/pooling.h"

/* The floats that a band may keep in the second-level cache. */
#define BAND_FLOATS 65536
/* More tiles at once would speed the expansion less than they crowd the first-level cache. */
#define MOST_TILES 3
#define MOST_TAPS_BETWEEN_STOPS 20000000

typedef struct job {
    const tn_conv *conv;
    tn_isa isa;
    const tn_pool *pool;
    size_t outputs, panels;
    size_t bands, panel_parts; /* bands in each item; they depend on the shape alone */

    size_t tile_columns, tile_floats;
    size_t tiles; /* that are filled together, and lie one after the other */
    tn_thread_buffers buffers;
    const size_t *tile_pixels; /* where the expansion puts the pixels of whole input rows */
    float *band_sums;          /* [item][band][outputs] */
    float *results;            /* all of them; NULL if each band is projected from `band_results` */
    tn_thread_buffers band_results;
} job;

static size_t extent(const tn_slide *s, size_t outputs)
{
    return (outputs - 1) * s->stride + (s->kernel - 1) * s->dilation + 1;
}

static void clear_pixels(float *tile, size_t first, size_t end)
{
    for (size_t pixel = first; pixel < end; pixel++)
        memset(tile + pixel * TN_PANEL, 0, TN_PANEL * sizeof(float));
}

/* Finishes the rows that the expansion wrote, and clears what lies around them. */
static void pad_expanded(const job *j, const tn_patch *patch, tn_span rows, float *tile)
{
    size_t width = j->conv->input.width, cleared = 0;
    tn_activation activation = j->conv->expansion->activation;
    for (size_t row = rows.first; row < rows.end; row++) {
        size_t first = row * patch->columns + (size_t)-patch->x;
        clear_pixels(tile, cleared, first);
        cleared = first + width;
        if (activation.kind > TN_ACTIVATION_CLIP)
            tn_depthwise_kernels_for(j->isa)->activate(activation, width * TN_PANEL,
                                                       tile + first * TN_PANEL);
    }
    clear_pixels(tile, cleared, patch->rows * patch->columns);
}

/* Fills a tile for each of those panels. */
static void expand(const job *j, const tn_patch *patch, tn_span panels, float *tiles)
{
    const tn_image *in = &j->conv->input;
    const tn_pointwise *expansion = j->conv->expansion;
    tn_span rows = tn_span_inside(patch->y, 1, patch->rows, in->height);
    if (rows.first < rows.end) {
        size_t pixel = tn_pixel_at(in, patch->item, 0, (size_t)patch->y + rows.first, 0);
        size_t channel = panels.first * TN_PANEL;
        tn_gemm gemm = {.rows = (rows.end - rows.first) * in->width,
                        .columns = TN_MIN(panels.end * TN_PANEL, j->outputs) - channel,
                        .depth = in->channels,
                        .a = in->parts->data + pixel * in->parts->stride,
                        .a_stride = in->parts->stride,
                        .w = expansion->weights + channel * in->channels,
                        .panel_stride = in->channels * TN_PANEL,
                        .c = tiles + rows.first * patch->columns * TN_PANEL,
                        .c_stride = TN_PANEL,
                        .row_targets = j->tile_pixels,
                        .c_gap = j->tile_floats - TN_PANEL};
        gemm.epilogue.bias = expansion->bias ? expansion->bias + channel : NULL;
        if (expansion->activation.kind <= TN_ACTIVATION_CLIP)
            gemm.epilogue.activation = expansion->activation;
        tn_gemm_kernels_for(j->isa)->multiply(&gemm);
    }
    for (size_t i = 0; i < panels.end - panels.first; i++)
        pad_expanded(j, patch, rows, tiles + i * j->tile_floats);
}

/* Gives the tile the inputs of the panel of outputs from `channel` on, unless it is expanded. */
static void fill_tile(const job *j, tn_patch patch, size_t channel, float *buffer,
                      tn_depthwise_tile *tile)
{
    const tn_conv *conv = j->conv;
    size_t group = 0, member = channel % conv->group_outputs;
    for (size_t lane = 0; lane < TN_PANEL; lane++) {
        tile->sources[lane] = (int32_t)(group * conv->group_inputs);
        if (++member == conv->group_outputs) {
            member = 0;
            group++;
        }
    }
    patch.channel = channel / conv->group_outputs * conv->group_inputs;
    patch.channels = TN_MIN(conv->groups * conv->group_inputs - patch.channel, TN_PANEL);
    if (!conv->expansion)
        tn_image_kernels_for(j->isa)->gather(&conv->input, &patch, buffer, TN_PANEL);
    tile->input = buffer;
}

/* The projection of `count` pixels, from pixel number `first` on. */
static tn_gemm projecting(const job *j, const float *results, size_t first, size_t count)
{
    const tn_pointwise *projection = j->conv->projection;
    tn_epilogue epilogue = j->conv->epilogue;
    epilogue.bias = projection->bias;
    epilogue.activation = projection->activation;
    return (tn_gemm){.rows = count,
                     .columns = projection->outputs,
                     .depth = j->outputs,
                     .a = results,
                     .a_stride = j->outputs,
                     .w = projection->weights,
                     .panel_stride = j->outputs * TN_PANEL,
                     .c = j->conv->output + first * projection->outputs,
                     .c_stride = projection->outputs,
                     .epilogue = tn_epilogue_at(epilogue, first, 0)};
}

/* A long tile goes a piece of a row at a time, so that a run can be stopped. */
static void convolve_tile(const job *j, const tn_depthwise_tile *tile)
{
    const tn_depthwise_kernels *kernels = tn_depthwise_kernels_for(j->isa);
    size_t taps = tile->y.kernel * tile->x.kernel * tile->group_inputs, width = tile->x.output;
    if ((double)(tile->y.output * width) * (double)taps <= MOST_TAPS_BETWEEN_STOPS) {
        kernels->convolve(tile);
        return;
    }
    size_t length = tn_round_up(MOST_TAPS_BETWEEN_STOPS / taps + 1, TN_DEPTHWISE_STRIP);
    tn_depthwise_tile piece = *tile;
    piece.y.output = 1;
    for (size_t y = 0; y < tile->y.output; y++)
        for (size_t x = 0; x < width && !tn_pool_is_stopped(j->pool); x += length) {
            piece.x.output = TN_MIN(length, width - x);
            piece.input =
                tile->input + y * tile->y.stride * tile->row_stride + x * tile->x.stride * TN_PANEL;
            piece.output = tile->output + (y * width + x) * tile->output_stride;
            piece.epilogue = tn_epilogue_at(tile->epilogue, y * width + x, 0);
            kernels->convolve(&piece);
        }
}

static void convolve_band(void *context, size_t task, int thread)
{
    const job *j = context;
    const tn_conv *conv = j->conv;
    const tn_slide *y = &conv->axes[TN_HEIGHT], *x = &conv->axes[TN_WIDTH];
    size_t band = task / j->panel_parts, item = band / j->bands;
    tn_span rows = tn_share(y->output, j->bands, band % j->bands);
    tn_span panels = tn_share(j->panels, j->panel_parts, task % j->panel_parts);
    size_t height = rows.end - rows.first, pixel = (item * y->output + rows.first) * x->output;
    tn_patch patch = {.item = item,
                      .y = (ptrdiff_t)(rows.first * y->stride) - y->pad,
                      .x = -x->pad,
                      .rows = extent(y, height),
                      .columns = j->tile_columns,
                      .step = 1};

    tn_depthwise_tile tile = {.group_inputs = conv->group_inputs,
                              .group_outputs = conv->group_outputs,
                              .row_stride = j->tile_columns * TN_PANEL,
                              .y = *y,
                              .x = *x,
                              .output_stride = j->outputs};
    tile.y.output = height;
    if (j->tile_columns == 1) { /* a sequence: its strips run down the one column */
        tile.x = tile.y;
        tile.y = *x;
    }
    float *results =
        j->results ? j->results + pixel * j->outputs : tn_buffer_of(j->band_results, thread);
    tn_epilogue epilogue = conv->epilogue;
    epilogue.residual = conv->projection ? NULL : epilogue.residual;
    for (size_t panel = panels.first; panel < panels.end; panel++) {
        if (tn_pool_is_stopped(j->pool))
            return;
        size_t channel = panel * TN_PANEL, place = (panel - panels.first) % j->tiles;
        float *buffer = tn_buffer_of(j->buffers, thread) + place * j->tile_floats;
        if (conv->expansion && place == 0)
            expand(j, &patch, (tn_span){panel, TN_MIN(panel + j->tiles, panels.end)}, buffer);
        fill_tile(j, patch, channel, buffer, &tile);
        tile.weights = conv->weights + channel * y->kernel * x->kernel * tile.group_inputs;
        tile.channels = TN_MIN(j->outputs - channel, TN_PANEL);
        tile.output = results + channel;
        tile.epilogue = tn_epilogue_at(epilogue, pixel, channel);
        convolve_tile(j, &tile);
        if (conv->means)
            tn_pooling_kernels_for(j->isa)->add_columns(height * x->output, tile.channels,
                                                        tile.output, j->outputs, TN_PLAIN_NUMBERS,
                                                        j->band_sums + band * j->outputs + channel);
    }
    if (!j->results) {
        tn_gemm gemm = projecting(j, results, pixel, height * x->output);
        tn_gemm_serial(tn_gemm_kernels_for(j->isa), &gemm, j->pool);
    }
}

static void divide_work(job *j, const tn_workspace *space)
{
    const tn_conv *conv = j->conv;
    const tn_slide *y = &conv->axes[TN_HEIGHT], *x = &conv->axes[TN_WIDTH];
    size_t pixel_floats = TN_PANEL + conv->input.channels;
    if (conv->projection)
        pixel_floats += j->outputs / (y->stride * x->stride);
    size_t rows = BAND_FLOATS / (j->tile_columns * pixel_floats * y->stride);
    /* Rows that two bands share are made twice, which an expansion makes costly. */
    size_t shared = tn_ceil_div(extent(y, 1) - TN_MIN(y->stride, extent(y, 1)), y->stride);
    rows = TN_MAX(rows, TN_MAX(shared * (conv->expansion ? 12 : 4), 1));
    j->bands = TN_MAX((y->output + rows / 2) / rows, 1);

    double each = (double)(y->kernel * x->kernel * conv->group_inputs) * TN_MOVE_WORK +
                  (conv->expansion ? (double)conv->input.channels : 0);
    double work = (double)(conv->input.batch * y->output * x->output * j->outputs) * each;
    size_t tasks = tn_task_count(space, work), bands = conv->input.batch * j->bands;
    size_t parts = tasks > 1 ? tn_ceil_div(2 * tasks, bands) : 1;
    if (conv->projection && bands >= 2 * (size_t)tn_pool_threads(space->pool))
        parts = 1;
    j->panel_parts = TN_MIN(parts, j->panels);
}

static bool take_memory(job *j, const tn_workspace *space)
{
    const tn_conv *conv = j->conv;
    const tn_slide *y = &conv->axes[TN_HEIGHT], *x = &conv->axes[TN_WIDTH];
    size_t rows = extent(y, tn_ceil_div(y->output, j->bands));
    size_t slack = TN_DEPTHWISE_STRIP * TN_MAX(x->stride, y->stride);
    j->tile_floats = ((rows * j->tile_columns + slack) | 1) * TN_PANEL;
    if (!tn_take_buffers(space, j->tiles * j->tile_floats, &j->buffers))
        return false;

    if (conv->expansion) {
        size_t width = conv->input.width;
        size_t *pixels = space->take(space->context, rows * width, sizeof *pixels);
        if (!pixels)
            return false;
        j->tile_pixels = pixels;
        for (size_t row = 0; row < rows; row++)
            for (size_t column = 0; column < width; column++)
                *pixels++ = row * j->tile_columns + (size_t)x->pad + column;
    }
    size_t row_floats = x->output * j->outputs;
    if (!conv->projection)
        j->results = conv->output;
    else if (j->panel_parts > 1)
        j->results =
            space->take(space->context, conv->input.batch * y->output, row_floats * sizeof(float));
    else
        tn_take_buffers(space, tn_ceil_div(y->output, j->bands) * row_floats, &j->band_results);
    if (!j->results && !j->band_results.floats)
        return false;
    if (conv->means) {
        size_t count = conv->input.batch * j->bands * j->outputs;
        j->band_sums = space->take(space->context, count, sizeof(float));
        if (!j->band_sums)
            return false;
        memset(j->band_sums, 0, count * sizeof(float));
    }
    return true;
}

static void average_bands(const job *j)
{
    const tn_conv *conv = j->conv;
    size_t pixels = conv->axes[TN_HEIGHT].output * conv->axes[TN_WIDTH].output;
    for (size_t item = 0; item < conv->input.batch; item++)
        tn_average_sums(j->isa, j->bands, j->outputs, j->band_sums + item * j->bands * j->outputs,
                        pixels, conv->means + item * j->outputs);
}

bool tn_conv_depthwise(const tn_conv *conv, const tn_workspace *space)
{
    const tn_slide *x = &conv->axes[TN_WIDTH];
    job j = {.conv = conv,
             .isa = space->isa,
             .pool = space->pool,
             .outputs = conv->groups * conv->group_outputs};
    j.panels = tn_ceil_div(j.outputs, TN_PANEL);
    j.tile_columns = TN_MAX(extent(x, x->output), (size_t)x->pad + conv->input.width);
    j.tiles = conv->expansion ? TN_MIN(tn_gemm_kernels_for(j.isa)->tile_panels, MOST_TILES) : 1;
    divide_work(&j, space);
    if (!take_memory(&j, space))
        return false;
    tn_parallel(space->pool, conv->input.batch * j.bands * j.panel_parts, convolve_band, &j);
    if (conv->means)
        average_bands(&j);
    if (conv->projection && j.results) {
        size_t pixels = conv->input.batch * conv->axes[TN_HEIGHT].output * x->output;
        tn_gemm gemm = projecting(&j, j.results, 0, pixels);
        tn_gemm_parallel(tn_gemm_kernels_for(j.isa), &gemm, space->pool);
    }
    return true;
}

/* Depthwise 8-bit layers. A patch of codes is decoded into floats, in which the float kernel's sums
 * are exact. */
#include "kernels/depthwise.h"
#include "kernels/int8.h"

/* The inputs of a patch, not counting its margin. */
#define PATCH_COLUMNS 28
#define PATCH_PIXELS 280
/* Sums of so many taps stay below 2^22, so starting them at TN_ROUNDER makes them integers. */
#define MOST_ROUNDED_TAPS 64

typedef struct job {
    const tn_int8_layer *layer;
    tn_isa isa;
    const tn_pool *pool;
    size_t rows, columns; /* the outputs of a whole patch */
    size_t down, across, panels, pieces, tasks;
    size_t sum_count;
    tn_thread_buffers buffers;
    float rounders[TN_PANEL];
} job;

static void convolve_patch(const job *j, size_t item, size_t y, size_t x, size_t channel,
                           float *buffer)
{
    const tn_int8_layer *layer = j->layer;
    const tn_int8_kernels *kernels = tn_int8_kernels_for(j->isa);
    size_t rows = TN_MIN(layer->down.output - y, j->rows), taps = tn_int8_depth(layer);
    size_t columns = TN_MIN(layer->across.output - x, j->columns);
    tn_patch patch = {.item = item,
                      .y = (ptrdiff_t)(y * layer->down.stride) - layer->down.pad,
                      .x = (ptrdiff_t)(x * layer->across.stride) - layer->across.pad,
                      .rows = tn_int8_span(&layer->down, rows),
                      .columns = tn_int8_span(&layer->across, columns),
                      .channel = channel,
                      .channels = TN_MIN(layer->groups - channel, TN_PANEL)};
    kernels->decode(layer, &patch, buffer + j->sum_count);

    tn_depthwise_tile tile = {.input = buffer + j->sum_count,
                              .row_stride = patch.columns * TN_PANEL,
                              .group_inputs = 1,
                              .group_outputs = 1,
                              .sources = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
                              .y = layer->down,
                              .x = layer->across,
                              .weights = (const float *)layer->weights + channel * taps,
                              .channels = TN_PANEL,
                              .output = buffer,
                              .output_stride = TN_PANEL,
                              .epilogue.bias = taps <= MOST_ROUNDED_TAPS ? j->rounders : NULL};
    tile.y.output = rows;
    tile.x.output = columns;
    tn_depthwise_kernels_for(j->isa)->convolve(&tile);
    if (taps > MOST_ROUNDED_TAPS)
        kernels->make_whole(rows * columns * TN_PANEL, buffer);

    size_t joined = j->across == 1 ? rows : 1;
    for (size_t row = 0; row < rows; row += joined) {
        size_t pixel = (item * layer->down.output + y + row) * layer->across.output + x;
        kernels->finish(&layer->output,
                        &(tn_int8_tile){(int32_t *)buffer + row * columns * TN_PANEL, NULL,
                                        TN_PANEL, pixel, joined * columns, channel,
                                        patch.channels});
    }
}

static void convolve_patches(void *context, size_t task, int thread)
{
    const job *j = context;
    tn_span pieces = tn_share(j->pieces, j->tasks, task);
    for (size_t piece = pieces.first; piece < pieces.end && !tn_pool_is_stopped(j->pool); piece++) {
        size_t place = piece / j->panels, line = place / j->across;
        convolve_patch(j, line / j->down, line % j->down * j->rows, place % j->across * j->columns,
                       piece % j->panels * TN_PANEL, tn_buffer_of(j->buffers, thread));
    }
}

bool tn_int8_convolve_depthwise(const tn_int8_layer *layer, const tn_workspace *space)
{
    const tn_slide *down = &layer->down, *across = &layer->across;
    job j = {layer, space->isa, space->pool, .panels = tn_ceil_div(layer->groups, TN_PANEL)};
    for (size_t i = 0; i < TN_PANEL; i++)
        j.rounders[i] = TN_ROUNDER;
    size_t widest = down->output == 1 ? PATCH_PIXELS : PATCH_COLUMNS;
    j.columns = TN_MIN(tn_ceil_div(widest, across->stride), across->output);
    j.across = tn_ceil_div(across->output, j.columns);
    j.down = tn_ceil_div(down->output,
                         tn_ceil_div(PATCH_PIXELS, j.columns * across->stride * down->stride));
    j.rows = tn_ceil_div(down->output, j.down);
    j.pieces = layer->batch * j.down * j.across * j.panels;

    double outputs = (double)(layer->batch * down->output * across->output * layer->groups);
    double work = outputs * (double)(tn_int8_depth(layer) + 4) * TN_MOVE_WORK;
    j.tasks = TN_MIN(tn_task_count(space, work), j.pieces);
    j.sum_count = j.rows * j.columns * TN_PANEL;
    size_t pixels = tn_int8_span(down, j.rows) * tn_int8_span(across, j.columns) +
                    TN_DEPTHWISE_STRIP * across->stride;
    if (!tn_take_buffers(space, j.sum_count + pixels * TN_PANEL, &j.buffers))
        return false;
    tn_parallel(space->pool, j.tasks, convolve_patches, &j);
    return true;
}

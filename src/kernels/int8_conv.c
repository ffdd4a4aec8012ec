/* Dividing an 8-bit convolution into tasks. */
#include "kernels/int8.h"

/* Gathered rows stay in the second-level cache while every column passes over them. */
#define BLOCK_BYTES ((size_t)128 << 10)
#define MOST_BLOCK_ROWS 96
#define TILES_AT_ONCE 4 /* that are finished together */
#define MOST_SQUARES 30 /* that share one pass over Winograd's weights */
#define PRODUCT_STRIDE ((size_t)MOST_SQUARES * TN_INT8_COLUMNS + 16)

typedef struct job {
    const tn_int8_product_kernels *products;
    const tn_int8_kernels *kernels;
    const tn_int8_layer *layer;
    tn_thread_buffers buffers;
    size_t pixels, lanes, stride;
    size_t row_blocks, column_parts; /* of a product */
    const tn_int8_winograd_kernels *winograd;
    size_t down, across, pieces, tasks; /* Winograd's squares, or a depthwise layer's patches */
} job;

static void multiply_block(const job *j, size_t group, tn_span pixels, tn_span chunks,
                           int32_t *rows)
{
    const tn_int8_layer *layer = j->layer;
    size_t count = pixels.end - pixels.first, tiles = tn_ceil_div(count, TN_INT8_ROWS);
    size_t column_bytes = j->lanes * j->products->terms;
    const int8_t *weights =
        (const int8_t *)layer->weights +
        group * tn_round_up(layer->group_outputs, j->products->panel) * column_bytes;
    _Alignas(64) int32_t sums[TILES_AT_ONCE * TN_INT8_ROWS * TN_INT8_COLUMNS];
    int32_t row_sums[MOST_BLOCK_ROWS];
    j->products->gather(layer, group, pixels.first, count, rows, j->stride,
                        layer->output.weight_zeros ? row_sums : NULL);
    for (size_t chunk = chunks.first; chunk < chunks.end; chunk++) {
        size_t column = chunk * TN_INT8_COLUMNS;
        size_t columns = TN_MIN(layer->group_outputs - column, TN_INT8_COLUMNS);
        for (size_t t = 0, finished = 0; t < tiles; t++) {
            tn_span part = tn_share(count, tiles, t);
            j->products->multiply(
                part.end - part.first, columns, j->lanes, rows + part.first * j->stride, j->stride,
                weights + column * column_bytes, sums + (part.first - finished) * TN_INT8_COLUMNS);
            if ((t + 1) % TILES_AT_ONCE != 0 && t + 1 < tiles)
                continue;
            j->kernels->finish(&layer->output,
                               &(tn_int8_tile){sums, row_sums + finished, pixels.first + finished,
                                               part.end - finished,
                                               group * layer->group_outputs + column, columns});
            finished = part.end;
        }
    }
}

static void product_task(void *context, size_t task, int thread)
{
    const job *j = context;
    size_t tiles = tn_ceil_div(j->pixels, TN_INT8_ROWS);
    tn_span block = tn_share(tiles, j->row_blocks, task % j->row_blocks);
    tn_span pixels = {block.first * TN_INT8_ROWS, TN_MIN(block.end * TN_INT8_ROWS, j->pixels)};
    tn_span chunks = tn_share(tn_ceil_div(j->layer->group_outputs, TN_INT8_COLUMNS),
                              j->column_parts, task / j->row_blocks);
    for (size_t group = 0; group < j->layer->groups; group++)
        multiply_block(j, group, pixels, chunks, (int32_t *)tn_buffer_of(j->buffers, thread));
}

static bool run_products(job *j, const tn_workspace *space)
{
    const tn_int8_layer *layer = j->layer;
    size_t depth = tn_int8_depth(layer), tiles = tn_ceil_div(j->pixels, TN_INT8_ROWS);
    j->lanes = tn_ceil_div(depth, j->products->terms);
    /* An odd number of cache lines keeps the rows of a tile in different sets. */
    j->stride = tn_round_up(j->lanes + TN_INT8_SLACK / 4, 16) | 16;
    size_t block_tiles = BLOCK_BYTES / (j->stride * sizeof(int32_t) * TN_INT8_ROWS);
    block_tiles = TN_MAX(TN_MIN(block_tiles, MOST_BLOCK_ROWS / TN_INT8_ROWS), 1);

    /* Few rows are shared out by column, so that each thread reads only its own weights. */
    double work =
        (double)j->pixels * (double)depth * (double)(layer->groups * layer->group_outputs);
    size_t wanted = tn_task_count(space, work),
           threads = TN_MIN((size_t)tn_pool_threads(space->pool), wanted);
    size_t chunks = tn_ceil_div(layer->group_outputs, TN_INT8_COLUMNS);
    bool by_column = j->pixels < layer->group_outputs && chunks >= 2 * threads;
    j->column_parts = by_column ? threads : 1;
    j->row_blocks = tn_ceil_div(tiles, block_tiles);
    if (!by_column)
        j->row_blocks = TN_MIN(tn_round_up(TN_MAX(j->row_blocks, wanted), threads), tiles);
    if (!tn_take_buffers(space, block_tiles * TN_INT8_ROWS * j->stride, &j->buffers))
        return false;
    tn_parallel(wanted > 1 ? space->pool : NULL, j->row_blocks * j->column_parts, product_task, j);
    return true;
}

/* Finishes the squares from `first` on that lie side by side, and gives their count. */
static size_t finish_squares(const job *j, const int32_t *products, size_t first, size_t most,
                             tn_int8_tile tile)
{
    const tn_int8_layer *layer = j->layer;
    _Alignas(64) int32_t sums[2][2 * MOST_SQUARES * TN_INT8_COLUMNS];
    size_t x = first % j->across * 2, line = first / j->across, y = line % j->down * 2;
    size_t count = TN_MIN(most, j->across - x / 2);
    for (size_t i = 0; i < count; i++)
        j->winograd->collect(tile.columns, products + i * TN_INT8_COLUMNS, PRODUCT_STRIDE,
                             sums[0] + 2 * i * TN_INT8_COLUMNS, sums[1] + 2 * i * TN_INT8_COLUMNS);
    tile.rows = TN_MIN(2 * count, layer->across.output - x);
    for (size_t half = 0; half < 2 && y + half < layer->down.output; half++) {
        tile.sums = sums[half];
        tile.row = (line / j->down * layer->down.output + y + half) * layer->across.output + x;
        j->kernels->finish(&layer->output, &tile);
    }
    return count;
}

static void winograd_task(void *context, size_t task, int thread)
{
    const job *j = context;
    const tn_int8_layer *layer = j->layer;
    tn_span squares = tn_share(j->pieces, j->tasks, task);
    size_t count = squares.end - squares.first, tiles = tn_ceil_div(count, TN_INT8_ROWS);
    size_t all_columns = tn_round_up(layer->group_outputs, j->products->panel);
    size_t square_stride = TN_INT8_POINTS * j->stride + 16;
    int32_t *products = (int32_t *)tn_buffer_of(j->buffers, thread);
    int32_t *points = products + TN_INT8_POINTS * PRODUCT_STRIDE;
    for (size_t i = 0; i < count; i++)
        j->winograd->spread(layer, squares.first + i, points + i * square_stride, j->stride);
    for (size_t column = 0; column < layer->group_outputs; column += TN_INT8_COLUMNS) {
        tn_int8_tile tile = {.column = column,
                             .columns = TN_MIN(layer->group_outputs - column, TN_INT8_COLUMNS)};
        for (size_t point = 0; point < TN_INT8_POINTS; point++)
            for (size_t t = 0; t < tiles; t++) {
                tn_span part = tn_share(count, tiles, t);
                j->winograd->multiply(
                    part.end - part.first, tile.columns, j->lanes,
                    points + part.first * square_stride + point * j->stride, square_stride,
                    (const int32_t *)layer->weights + (point * all_columns + column) * j->lanes,
                    products + point * PRODUCT_STRIDE + part.first * TN_INT8_COLUMNS);
            }
        for (size_t i = 0; i < count;)
            i += finish_squares(j, products + i * TN_INT8_COLUMNS, squares.first + i, count - i,
                                tile);
    }
}

static bool run_winograd(job *j, const tn_workspace *space)
{
    const tn_int8_layer *layer = j->layer;
    j->winograd = tn_int8_winograd_kernels_for(space->isa);
    j->lanes = tn_ceil_div(layer->group_inputs, 2);
    j->stride = tn_round_up(j->lanes, 16) | 16;
    j->down = tn_ceil_div(layer->down.output, 2);
    j->across = tn_ceil_div(layer->across.output, 2);
    j->pieces = layer->batch * j->down * j->across;
    size_t threads = (size_t)tn_pool_threads(space->pool);
    j->tasks = TN_MIN(tn_round_up(tn_ceil_div(j->pieces, MOST_SQUARES), threads),
                      tn_ceil_div(j->pieces, TN_INT8_ROWS));
    if (!tn_take_buffers(space,
                         TN_INT8_POINTS * PRODUCT_STRIDE +
                             MOST_SQUARES * (TN_INT8_POINTS * j->stride + 16),
                         &j->buffers))
        return false;
    tn_parallel(space->pool, j->tasks, winograd_task, j);
    return true;
}

static void depthwise_task(void *context, size_t task, int thread)
{
    const job *j = context;
    const tn_int8_layer *layer = j->layer;
    size_t slabs = tn_ceil_div(layer->groups, TN_INT8_SLAB);
    tn_span pieces = tn_share(j->pieces, j->tasks, task);
    for (size_t piece = pieces.first; piece < pieces.end; piece++) {
        size_t place = piece / slabs, channel = piece % slabs * TN_INT8_SLAB;
        tn_span columns = tn_share(layer->across.output, j->across, place % j->across);
        tn_span rows = tn_share(layer->down.output, j->down, place / j->across % j->down);
        tn_patch patch = {.item = place / j->across / j->down,
                          .y = (ptrdiff_t)rows.first,
                          .x = (ptrdiff_t)columns.first,
                          .rows = rows.end - rows.first,
                          .columns = columns.end - columns.first,
                          .channel = channel,
                          .channels = TN_MIN(layer->groups - channel, TN_INT8_SLAB)};
        j->kernels->depthwise(layer, &patch, tn_buffer_of(j->buffers, thread));
    }
}

static bool run_depthwise(job *j, const tn_workspace *space)
{
    const tn_int8_layer *layer = j->layer;
    size_t rows = tn_ceil_div(TN_INT8_PATCH, layer->down.stride),
           columns = tn_ceil_div(TN_INT8_PATCH, layer->across.stride);
    j->down = tn_ceil_div(layer->down.output, rows);
    j->across = tn_ceil_div(layer->across.output, columns);
    j->pieces = layer->batch * j->down * j->across * tn_ceil_div(layer->groups, TN_INT8_SLAB);
    double work =
        (double)j->pixels * (double)(layer->groups * (tn_int8_depth(layer) + 4) * TN_MOVE_WORK);
    j->tasks = TN_MIN(tn_task_count(space, work), j->pieces);
    size_t pixels = tn_int8_span(&layer->down, TN_MIN(rows, layer->down.output)) *
                    tn_int8_span(&layer->across, TN_MIN(columns, layer->across.output));
    if (!tn_take_buffers(space, pixels * TN_INT8_SLAB, &j->buffers))
        return false;
    tn_parallel(space->pool, j->tasks, depthwise_task, j);
    return true;
}

bool tn_int8_convolve(const tn_int8_product_kernels *kernels, const tn_int8_layer *layer,
                      const tn_workspace *space)
{
    job j = {kernels, tn_int8_kernels_for(space->isa), layer,
             .pixels = layer->batch * layer->down.output * layer->across.output};
    if (tn_int8_suits_winograd(kernels, layer))
        return run_winograd(&j, space);
    return tn_int8_is_depthwise(layer) ? run_depthwise(&j, space) : run_products(&j, space);
}

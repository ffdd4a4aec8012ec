/* Dividing an 8-bit convolution into tasks. */
#include "kernels/int8.h"

/* Gathered rows stay in the second-level cache while every column passes over them. */
#define BLOCK_BYTES ((size_t)192 << 10)
#define ROW_UNIT 8
#define MOST_BLOCK_ROWS 96
#define BLOCK_SUMS ((size_t)TN_INT8_MOST_TURNED_ROWS * TN_INT8_COLUMNS)
#define ROWS_AT_ONCE ((size_t)4 * TN_INT8_ROWS) /* that are multiplied, and then finished */
#define MOST_SQUARES 30                         /* that share one pass over Winograd's weights */
#define PRODUCT_STRIDE ((size_t)MOST_SQUARES * TN_INT8_COLUMNS + 16)

_Static_assert(ROWS_AT_ONCE * 3 / 2 * TN_INT8_COLUMNS <= BLOCK_SUMS, "the last rows fit too");

typedef struct job {
    const tn_int8_product_kernels *products;
    const tn_int8_kernels *kernels;
    const tn_int8_layer *layer;
    const tn_pool *pool;
    tn_thread_buffers buffers;
    size_t pixels, lanes, stride;
    size_t row_blocks, column_parts; /* of a product */
    const tn_int8_winograd_kernels *winograd;
    size_t down, across, pieces, tasks; /* Winograd's squares */
} job;

/* Some gathered rows, and room for their sums. */
typedef struct block {
    size_t group, first, count;
    int32_t *rows, *turned, *sums;
    int32_t row_sums[MOST_BLOCK_ROWS];
} block;

static void multiply_chunk(const job *j, const block *b, size_t chunk)
{
    const tn_int8_layer *layer = j->layer;
    const tn_int8_extra_kernels *extras = j->products->extras;
    size_t column = chunk * TN_INT8_COLUMNS;
    size_t columns = TN_MIN(layer->group_outputs - column, TN_INT8_COLUMNS);
    size_t before = b->group * tn_round_up(layer->group_outputs, TN_PANEL) + column;
    const int8_t *weights = (const int8_t *)layer->weights + before * j->lanes * j->products->terms;
    if (extras) {
        const size_t *starts = layer->extra_starts + b->group * tn_int8_chunks(layer) + chunk;
        extras->multiply(b->count, columns, b->turned, layer->extras + starts[0],
                         starts[1] - starts[0], b->sums);
    }
    for (size_t row = 0, rows; row < b->count; row += rows) {
        int32_t *sums = b->sums + (extras ? row * TN_INT8_COLUMNS : 0);
        rows = b->count - row < ROWS_AT_ONCE * 3 / 2 ? b->count - row : ROWS_AT_ONCE;
        j->products->multiply(rows, columns, j->lanes, b->rows + row * j->stride, j->stride,
                              weights, sums);
        j->kernels->finish(&layer->output,
                           &(tn_int8_tile){sums, b->row_sums + row, TN_INT8_COLUMNS, b->first + row,
                                           rows, b->group * layer->group_outputs + column,
                                           columns});
    }
}

static void product_task(void *context, size_t task, int thread)
{
    const job *j = context;
    const tn_int8_layer *layer = j->layer;
    tn_span units = tn_share(tn_ceil_div(j->pixels, ROW_UNIT), j->row_blocks, task % j->row_blocks);
    tn_span chunks = tn_share(tn_int8_chunks(layer), j->column_parts, task / j->row_blocks);
    block b;
    b.first = units.first * ROW_UNIT;
    b.count = TN_MIN(units.end * ROW_UNIT, j->pixels) - b.first;
    b.sums = (int32_t *)tn_buffer_of(j->buffers, thread);
    b.rows = b.sums + BLOCK_SUMS;
    b.turned = b.rows + b.count * j->stride;
    for (b.group = 0; b.group < layer->groups; b.group++) {
        j->products->gather(layer, b.group, b.first, b.count, b.rows, j->stride,
                            layer->output.weight_zeros ? b.row_sums : NULL);
        if (j->products->extras)
            j->products->extras->turn(b.count, j->lanes, b.rows, j->stride, b.turned);
        for (size_t chunk = chunks.first; chunk < chunks.end && !tn_pool_is_stopped(j->pool);
             chunk++)
            multiply_chunk(j, &b, chunk);
    }
}

static bool run_products(job *j, const tn_workspace *space)
{
    const tn_int8_layer *layer = j->layer;
    size_t depth = tn_int8_depth(layer), units = tn_ceil_div(j->pixels, ROW_UNIT);
    j->lanes = tn_ceil_div(depth, j->products->terms);
    /* An odd number of cache lines keeps the rows of a tile in different sets. */
    j->stride = tn_round_up(j->lanes + TN_INT8_SLACK / 4, 16) | 16;
    size_t most_rows = j->products->extras ? TN_INT8_MOST_TURNED_ROWS : MOST_BLOCK_ROWS;
    most_rows = TN_MIN(BLOCK_BYTES / (j->stride * sizeof(int32_t)), most_rows);
    size_t block_units = TN_MAX(most_rows / ROW_UNIT, 1);

    /* Few rows are shared out by column, so that each thread reads only its own weights. */
    double work =
        (double)j->pixels * (double)depth * (double)(layer->groups * layer->group_outputs);
    size_t wanted = tn_task_count(space, work),
           threads = TN_MIN((size_t)tn_pool_threads(space->pool), wanted);
    bool by_column = j->pixels < layer->group_outputs && tn_int8_chunks(layer) >= 2 * threads;
    j->column_parts = by_column ? threads : 1;
    j->row_blocks = tn_ceil_div(units, block_units);
    if (!by_column)
        j->row_blocks = TN_MIN(tn_round_up(TN_MAX(j->row_blocks, wanted), threads), units);
    size_t rows = tn_round_up(tn_ceil_div(units, j->row_blocks) * ROW_UNIT, TN_PANEL);
    size_t copies = j->products->extras ? 2 : 1;
    if (!tn_take_buffers(space, BLOCK_SUMS + copies * rows * j->stride, &j->buffers))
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
    size_t count = squares.end - squares.first;
    size_t all_columns = tn_round_up(layer->group_outputs, TN_PANEL);
    size_t square_stride = TN_INT8_POINTS * j->stride + 16;
    int32_t *products = (int32_t *)tn_buffer_of(j->buffers, thread);
    int32_t *points = products + TN_INT8_POINTS * PRODUCT_STRIDE;
    for (size_t i = 0; i < count; i++)
        j->winograd->spread(layer, squares.first + i, points + i * square_stride, j->stride);
    for (size_t column = 0; column < layer->group_outputs; column += TN_INT8_COLUMNS) {
        if (tn_pool_is_stopped(j->pool))
            return;
        tn_int8_tile tile = {.stride = TN_INT8_COLUMNS,
                             .column = column,
                             .columns = TN_MIN(layer->group_outputs - column, TN_INT8_COLUMNS)};
        for (size_t point = 0; point < TN_INT8_POINTS; point++)
            j->winograd->multiply(
                count, tile.columns, j->lanes, points + point * j->stride, square_stride,
                (const int32_t *)layer->weights + (point * all_columns + column) * j->lanes,
                products + point * PRODUCT_STRIDE);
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

bool tn_int8_convolve(const tn_int8_product_kernels *kernels, const tn_int8_layer *layer,
                      const tn_workspace *space)
{
    job j = {kernels, tn_int8_kernels_for(space->isa), layer, space->pool,
             .pixels = layer->batch * layer->down.output * layer->across.output};
    if (tn_int8_suits_winograd(kernels, layer))
        return run_winograd(&j, space);
    return tn_int8_is_depthwise(layer) ? tn_int8_convolve_depthwise(layer, space)
                                       : run_products(&j, space);
}

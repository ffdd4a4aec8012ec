/* Divides a 3x3 convolution into blocks of Winograd tiles. One with dilation d is d * d ordinary
 * ones, each on the lattice of every dth row and column. */
#include "kernels/conv.h"
#include "kernels/winograd.h"

#define TILE TN_WINOGRAD_OUTPUTS
#define SIDE TN_WINOGRAD_INPUTS

/* A block's transformed inputs should fit in the second-level cache, unless that leaves too few
 * tiles to repay transforming the weights. */
#define BLOCK_FLOATS 65536
#define LEAST_BLOCK_TILES 54
#define MOST_BLOCK_TILES 60

/* How much larger than an output's own sum the transform's terms may be; 30 is usual. */
#define MOST_TERMS_RATIO 1024.0

typedef struct job {
    const tn_conv *conv;
    tn_isa isa;
    size_t tiles_down, tiles_across, tiles; /* those of all lattices; `tiles` counts the batch */
    size_t blocks, panels, panel_parts;     /* panels in each group */
    tn_thread_buffers buffers;
    size_t *transformed; /* the block and group in each thread's buffer */
} job;

static size_t tiles_along(const tn_slide *s)
{
    size_t period = TILE * s->dilation;
    return s->output / period * s->dilation + TN_MIN(s->output % period, s->dilation);
}

/* The first output of a tile. Neighbouring tiles belong to different lattices. */
static size_t tile_start(const tn_slide *s, size_t tile)
{
    return tile / s->dilation * TILE * s->dilation + tile % s->dilation;
}

/* The pairs of an output and a tap that tn_conv_direct() works on. */
static double direct_terms(const tn_slide *s, size_t input)
{
    size_t count = 0;
    for (size_t k = 0; k < s->kernel; k++) {
        tn_span inside = tn_span_inside((ptrdiff_t)(k * s->dilation) - s->pad, 1, s->output, input);
        count += tn_slide_is_sparse(s) ? inside.end - inside.first : s->output;
    }
    return (double)count;
}

bool tn_conv_suits_winograd(const tn_conv *conv)
{
    const tn_slide *z = &conv->axes[TN_DEPTH], *y = &conv->axes[TN_HEIGHT];
    const tn_slide *x = &conv->axes[TN_WIDTH];
    if (conv->transposed || conv->input.depth != 1 || z->kernel != 1 || z->output != 1 ||
        z->pad != 0 || y->kernel != 3 || x->kernel != 3 || y->stride != 1 || x->stride != 1 ||
        y->dilation != x->dilation || conv->group_inputs < 8)
        return false;

    /* Costs in multiply-adds for each pair of an input and an output channel. */
    double inputs = (double)conv->group_inputs, outputs = (double)conv->group_outputs;
    double tiles = (double)(conv->input.batch * tiles_along(y) * tiles_along(x));
    double transforms = 300 / outputs + 300 / inputs;
    double padding = (double)tn_round_up(conv->group_outputs, TN_PANEL) / outputs;
    double cost = tiles * (TN_WINOGRAD_POINTS * padding + transforms) + 140;
    return cost < (double)conv->input.batch * direct_terms(y, conv->input.height) *
                      direct_terms(x, conv->input.width);
}

static void locate_tile(const job *j, size_t tile, size_t group, tn_patch *patch,
                        tn_winograd_target *target)
{
    const tn_conv *conv = j->conv;
    const tn_slide *y = &conv->axes[TN_HEIGHT], *x = &conv->axes[TN_WIDTH];
    size_t line = tile / j->tiles_across, item = line / j->tiles_down, step = y->dilation;
    size_t row = tile_start(y, line % j->tiles_down),
           column = tile_start(x, tile % j->tiles_across);
    *patch = (tn_patch){.item = item,
                        .y = (ptrdiff_t)row - y->pad,
                        .x = (ptrdiff_t)column - x->pad,
                        .rows = SIDE,
                        .columns = SIDE,
                        .step = step,
                        .channel = group * conv->group_inputs,
                        .channels = conv->group_inputs};
    *target =
        (tn_winograd_target){.pixel = (item * y->output + row) * x->output + column,
                             .row_step = step * x->output,
                             .column_step = step,
                             .rows = tn_span_inside(0, step, TILE, y->output - row).end,
                             .columns = tn_span_inside(0, step, TILE, x->output - column).end};
}

static void transform_tile(const job *j, const tn_winograd_block *block, size_t tile,
                           const tn_patch *p, float *gathered)
{
    const tn_winograd_kernels *kernels = tn_winograd_kernels_for(j->isa);
    const tn_image *in = &j->conv->input;
    size_t reach = (SIDE - 1) * p->step;
    if (tn_image_is_plain(in) && p->y >= 0 && p->x >= 0 && (size_t)p->y + reach < in->height &&
        (size_t)p->x + reach < in->width) {
        size_t pixel = tn_pixel_at(in, p->item, 0, (size_t)p->y, (size_t)p->x);
        size_t stride = in->parts->stride;
        kernels->transform_input(block, tile, in->parts->data + pixel * stride + p->channel,
                                 p->step * in->width * stride, p->step * stride);
    } else {
        tn_image_kernels_for(j->isa)->gather(in, p, gathered, p->channels);
        kernels->transform_input(block, tile, gathered, SIDE * p->channels, p->channels);
    }
}

/* Whether a faint output's own terms are large enough that the plain sum would be little better.
 * On ordinary activations the first few show that. */
static bool cancels_by_chance(const job *j, const tn_gemm *panel, const tn_patch *tile,
                              tn_winograd_doubt doubt, float *gathered)
{
    double least = doubt.terms / MOST_TERMS_RATIO, missing = least * least;
    tn_patch pixel = *tile;
    pixel.rows = pixel.columns = 1;
    for (size_t i = 0; i < 9; i++) {
        size_t tap = (i + 4) % 9; /* the middle one is seldom padding */
        pixel.y = tile->y + (ptrdiff_t)((doubt.y + tap / 3) * tile->step);
        pixel.x = tile->x + (ptrdiff_t)((doubt.x + tap % 3) * tile->step);
        tn_image_kernels_for(j->isa)->gather(&j->conv->input, &pixel, gathered, pixel.channels);
        const float *w = panel->w + tap * pixel.channels * TN_PANEL + doubt.channel;
        for (size_t c = 0; c < pixel.channels; c++) {
            double term = (double)gathered[c] * w[c * TN_PANEL];
            missing -= term * term;
            if (missing <= 0)
                return true;
        }
    }
    return false;
}

/* The plain sums for one tile. `panel` has the weights, the output and the epilogue. */
static void convolve_directly(const job *j, tn_gemm panel, const tn_patch *p, tn_winograd_target at,
                              float *gathered)
{
    size_t offsets[TILE * TILE], targets[TILE * TILE];
    tn_gemm_segment segments[3];
    for (size_t y = 0; y < 3; y++)
        segments[y] = (tn_gemm_segment){y * SIDE * p->channels, y * 3 * p->channels * TN_PANEL};
    for (size_t y = 0; y < at.rows; y++)
        for (size_t x = 0; x < at.columns; x++, panel.rows++) {
            offsets[panel.rows] = (y * SIDE + x) * p->channels;
            targets[panel.rows] = at.pixel + y * at.row_step + x * at.column_step;
        }
    tn_image_kernels_for(j->isa)->gather(&j->conv->input, p, gathered, p->channels);
    panel.a = gathered;
    panel.depth = 3 * p->channels;
    panel.row_offsets = offsets;
    panel.row_targets = targets;
    panel.segments = segments;
    panel.segment_count = 3;
    tn_gemm_kernels_for(j->isa)->multiply(&panel);
}

/* Each pixel of a tile is in another cache line, and the stores would wait for them in turn. */
static void prefetch_tile(const tn_gemm *panel, const tn_winograd_target *at)
{
    const tn_epilogue *e = &panel->epilogue;
    for (size_t y = 0; y < at->rows; y++)
        for (size_t x = 0; x < at->columns; x++) {
            size_t pixel = at->pixel + y * at->row_step + x * at->column_step;
            __builtin_prefetch(panel->c + pixel * panel->c_stride);
            if (e->residual)
                __builtin_prefetch(e->residual + pixel * e->residual_stride);
        }
}

static void store_tile(const job *j, const tn_winograd_block *block, size_t tile,
                       const tn_gemm *panel, const tn_patch *patch,
                       const tn_winograd_target *target, float *gathered)
{
    tn_winograd_doubts doubts;
    bool is_precise =
        tn_winograd_kernels_for(j->isa)->transform_output(block, tile, target, panel, &doubts);
    for (size_t i = 0; is_precise && i < doubts.count; i++)
        is_precise = cancels_by_chance(j, panel, patch, doubts.at[i], gathered);
    if (!is_precise)
        convolve_directly(j, *panel, patch, *target, gathered);
}

/* The extra line in each stride keeps the 36 points from competing for one set of the cache. */
static tn_winograd_block block_of(size_t tiles, size_t channels)
{
    return (tn_winograd_block){.tiles = tiles,
                               .channels = channels,
                               .input_stride =
                                   (tiles * tn_ceil_div(channels, TN_PANEL) | 1) * TN_PANEL,
                               .product_stride = (tiles | 1) * TN_PANEL};
}

static void convolve_block(void *context, size_t task, int thread)
{
    job *j = context;
    const tn_conv *conv = j->conv;
    size_t unit = task / j->panel_parts, group = unit % conv->groups;
    tn_span tiles = tn_share(j->tiles, j->blocks, unit / conv->groups);
    tn_winograd_block block = block_of(tiles.end - tiles.first, conv->group_inputs);
    block.weights = tn_buffer_of(j->buffers, thread);
    block.products = block.weights + TN_WINOGRAD_WEIGHT_FLOATS;
    block.inputs = block.products + TN_WINOGRAD_POINTS * block.product_stride;
    float *gathered = block.inputs + TN_WINOGRAD_POINTS * block.input_stride;

    tn_winograd_target targets[MOST_BLOCK_TILES];
    tn_patch patches[MOST_BLOCK_TILES];
    for (size_t i = 0; i < block.tiles; i++) {
        locate_tile(j, tiles.first + i, group, &patches[i], &targets[i]);
        if (j->transformed[thread] != unit)
            transform_tile(j, &block, i, &patches[i], gathered);
    }
    j->transformed[thread] = unit;

    const tn_winograd_kernels *kernels = tn_winograd_kernels_for(j->isa);
    tn_span panels = tn_share(j->panels, j->panel_parts, task % j->panel_parts);
    for (size_t panel = panels.first; panel < panels.end; panel++) {
        size_t column = panel * TN_PANEL, channel = group * conv->group_outputs + column;
        size_t panel_stride = 9 * block.channels * TN_PANEL;
        tn_gemm g = {.columns = TN_MIN(conv->group_outputs - column, TN_PANEL),
                     .w = conv->weights + (group * j->panels + panel) * panel_stride,
                     .panel_stride = panel_stride,
                     .c = conv->output + channel,
                     .c_stride = conv->groups * conv->group_outputs,
                     .epilogue = tn_epilogue_at(conv->epilogue, 0, channel)};
        kernels->multiply(&block, g.w);
        for (size_t i = 0; i < block.tiles; i++) {
            if (i + 1 < block.tiles)
                prefetch_tile(&g, &targets[i + 1]);
            store_tile(j, &block, i, &g, &patches[i], &targets[i], gathered);
        }
    }
}

static void divide_work(job *j, const tn_workspace *space)
{
    const tn_conv *conv = j->conv;
    size_t most = BLOCK_FLOATS / (TN_WINOGRAD_POINTS * conv->group_inputs);
    j->blocks = tn_ceil_div(j->tiles, TN_MIN(TN_MAX(most, LEAST_BLOCK_TILES), MOST_BLOCK_TILES));
    j->panel_parts = 1;

    double pairs = (double)(conv->groups * conv->group_inputs * conv->group_outputs);
    size_t tasks = tn_task_count(space, (double)j->tiles * TN_WINOGRAD_POINTS * pairs);
    size_t threads = TN_MIN(tasks, (size_t)tn_pool_threads(space->pool));
    if (j->blocks * conv->groups >= tasks && conv->groups > 1)
        return;
    /* Splitting tiles repeats the weights' transform, and splitting panels the inputs'. */
    size_t even_blocks = tn_round_up(j->blocks, threads);
    if (j->tiles / even_blocks >= TN_MIN(conv->group_outputs / 8, LEAST_BLOCK_TILES / 2))
        j->blocks = TN_MIN(even_blocks, j->tiles);
    j->panel_parts = TN_MIN(tn_ceil_div(tasks, j->blocks * conv->groups), j->panels);
}

bool tn_conv_winograd(const tn_conv *conv, const tn_workspace *space)
{
    job j = {.conv = conv,
             .isa = space->isa,
             .tiles_down = tiles_along(&conv->axes[TN_HEIGHT]),
             .tiles_across = tiles_along(&conv->axes[TN_WIDTH]),
             .panels = tn_ceil_div(conv->group_outputs, TN_PANEL)};
    j.tiles = conv->input.batch * j.tiles_down * j.tiles_across;
    divide_work(&j, space);

    tn_winograd_block largest = block_of(tn_ceil_div(j.tiles, j.blocks), conv->group_inputs);
    size_t threads = (size_t)tn_pool_threads(space->pool);
    size_t point_floats = largest.input_stride + largest.product_stride + largest.channels;
    j.transformed = space->take(space->context, threads, sizeof *j.transformed);
    if (!j.transformed ||
        !tn_take_buffers(space, TN_WINOGRAD_WEIGHT_FLOATS + TN_WINOGRAD_POINTS * point_floats,
                         &j.buffers))
        return false;
    for (size_t thread = 0; thread < threads; thread++)
        j.transformed[thread] = SIZE_MAX;

    tn_parallel(space->pool, j.blocks * conv->groups * j.panel_parts, convolve_block, &j);
    return true;
}

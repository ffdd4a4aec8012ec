/* Convolution as matrix products: a row for each output pixel, and a segment for each tap.
 *
 * A task takes a band of output rows. If the band needs padding or the input is not plain, it
 * first gathers the pixels that it reads.
 *
 * Two kinds are done in phases, each an ordinary convolution that makes some of the outputs from
 * some of the taps. A transposed convolution has one for each remainder by its stride. A widely
 * dilated one, whose taps would mostly read padding, has one for each stretch of outputs that finds
 * the same taps inside the image. */
#include "kernels/conv.h"
#include "kernels/gemm.h"

/* A band's input should fit in the second-level cache, unless that leaves too few pixels to repay
 * fetching the weights. */
#define BAND_FLOATS 40000
#define LEAST_BAND_PIXELS 96
#define MOST_BAND_PIXELS 4096

/* One axis of an ordinary convolution. Its output q is output `target + q * target_step` of the
 * whole. Its tap t is tap `tap + t * tap_step`, and reads q * stride + start + t * dilation. */
typedef struct axis {
    size_t outputs, target, target_step;
    size_t taps;
    ptrdiff_t tap, tap_step;
    ptrdiff_t start;
    size_t stride, dilation;
} axis;

typedef struct job {
    const tn_conv *conv;
    const tn_workspace *space;
    axis z, y, x;

    size_t band_rows, bands, column_parts; /* bands in each plane of the output */
    bool gathers;
    size_t pixel_stride, row_stride, slab_stride; /* a band reads a slab for each tap in depth */

    tn_gemm gemm; /* for the first group of a full band, apart from `a`, `c` and the epilogue */
    tn_thread_buffers buffers;
    size_t *gathered; /* the band in each thread's buffer */

    char *memory; /* for all of the above, and reused by later phases */
    size_t memory_size;
} job;

/* Keeps only the taps that some output finds inside the input. */
static axis trim(axis a, size_t input)
{
    size_t reach = a.outputs > 0 ? (a.outputs - 1) * a.stride : 0;
    tn_span useful = tn_span_inside(a.start + (ptrdiff_t)reach, a.dilation, a.taps, input + reach);
    a.taps = useful.end - useful.first;
    a.tap += (ptrdiff_t)useful.first * a.tap_step;
    a.start += (ptrdiff_t)(useful.first * a.dilation);
    return a;
}

/* The outputs of a transposed convolution that leave the remainder `phase` by its stride. */
static axis transposed_axis(const tn_slide *s, size_t phase)
{
    axis a = {.outputs = tn_ceil_div(s->output - phase, s->stride),
              .target = phase,
              .target_step = s->stride,
              .stride = 1,
              .dilation = 1};
    for (ptrdiff_t k = (ptrdiff_t)s->kernel - 1; k >= 0; k--) {
        ptrdiff_t spread = (ptrdiff_t)phase + s->pad - k * (ptrdiff_t)s->dilation;
        if (spread % (ptrdiff_t)s->stride != 0)
            continue;
        if (++a.taps == 1) {
            a.tap = k;
            a.start = spread / (ptrdiff_t)s->stride;
        } else if (a.taps == 2) {
            a.tap_step = k - a.tap;
            a.dilation = (size_t)(spread / (ptrdiff_t)s->stride - a.start);
        }
    }
    return a;
}

/* The outputs from `first` on that find the same taps inside the input. */
static axis stretch_axis(const tn_slide *s, size_t first, size_t input)
{
    ptrdiff_t start = (ptrdiff_t)(first * s->stride) - s->pad;
    size_t outputs = s->output - first;
    for (size_t k = 0; k < s->kernel; k++) {
        tn_span inside =
            tn_span_inside(start + (ptrdiff_t)(k * s->dilation), s->stride, outputs, input);
        if (inside.first < inside.end)
            outputs = inside.first > 0 ? inside.first : inside.end;
    }
    return (axis){outputs, first, 1, s->kernel, 0, 1, start, s->stride, s->dilation};
}

/* Moves on to the next phase along an axis, from a zeroed one to the first. False after the last.
 */
static bool next_phase(const tn_conv *conv, int index, size_t input, axis *a)
{
    const tn_slide *s = &conv->axes[index];
    size_t first = a->target + (conv->transposed ? TN_MIN(a->outputs, 1) : a->outputs);
    if (first >= s->output || (conv->transposed && first >= s->stride))
        return false;
    if (conv->transposed)
        *a = transposed_axis(s, first);
    else if (tn_slide_is_sparse(s))
        *a = stretch_axis(s, first, input);
    else
        *a = (axis){s->output, 0, 1, s->kernel, 0, 1, -s->pad, s->stride, s->dilation};
    *a = trim(*a, input);
    return true;
}

/* The inputs from the first that `outputs` outputs read to the last. */
static size_t extent(const axis *a, size_t outputs)
{
    return (outputs - 1) * a->stride + (TN_MAX(a->taps, 1) - 1) * a->dilation + 1;
}

static bool stays_inside(const axis *a, size_t input)
{
    return a->start >= 0 && (size_t)a->start + extent(a, a->outputs) <= input;
}

static size_t panel_count(const tn_conv *conv)
{
    return conv->groups * tn_ceil_div(conv->group_outputs, TN_PANEL);
}

static void divide_work(job *j)
{
    const tn_conv *conv = j->conv;
    size_t planes = conv->input.batch * j->z.outputs, width = j->x.outputs;
    size_t row_floats = extent(&j->x, width) * conv->input.channels * j->y.stride;
    size_t rows = TN_MIN(BAND_FLOATS / row_floats, MOST_BAND_PIXELS / width);
    rows = TN_MAX(rows, tn_ceil_div(LEAST_BAND_PIXELS, width));
    j->bands = tn_ceil_div(j->y.outputs, rows);

    size_t pixels = planes * j->y.outputs * width;
    double depth = (double)(j->z.taps * j->y.taps * j->x.taps * conv->group_inputs);
    size_t outputs = conv->groups * conv->group_outputs;
    size_t tasks = tn_task_count(j->space, (double)pixels * (double)outputs * depth);
    size_t threads = TN_MIN(tasks, (size_t)tn_pool_threads(j->space->pool));
    j->column_parts = 1;
    if (pixels > outputs && j->y.outputs * planes >= 2 * tasks) {
        j->bands = TN_MAX(j->bands, tn_ceil_div(tasks, planes));
        j->bands = TN_MIN(planes == 1 ? tn_round_up(j->bands, threads) : j->bands, j->y.outputs);
    } else if (planes * j->bands < tasks) {
        size_t parts = tn_round_up(tn_ceil_div(tasks, planes * j->bands), threads);
        j->column_parts = TN_MIN(parts, panel_count(conv));
    }
    j->band_rows = tn_ceil_div(j->y.outputs, j->bands);
}

static void lay_out_input(job *j)
{
    const tn_image *in = &j->conv->input;
    j->gathers = !tn_image_is_plain(in) || !stays_inside(&j->z, in->depth) ||
                 !stays_inside(&j->y, in->height) || !stays_inside(&j->x, in->width);
    if (!j->gathers) {
        j->pixel_stride = in->parts->stride;
        j->row_stride = in->width * j->pixel_stride;
        j->slab_stride = j->z.dilation * in->height * j->row_stride;
        return;
    }
    j->pixel_stride = in->channels;
    j->row_stride = extent(&j->x, j->x.outputs) * j->pixel_stride;
    j->slab_stride = extent(&j->y, j->band_rows) * j->row_stride;
}

static size_t tap_at(const axis *a, size_t t)
{
    return (size_t)(a->tap + (ptrdiff_t)t * a->tap_step);
}

static void list_segments(job *j, tn_gemm_segment *segments)
{
    const tn_conv *conv = j->conv;
    bool rows_are_adjacent =
        j->pixel_stride == conv->group_inputs && j->x.dilation == 1 && j->x.tap_step == 1;
    size_t joined = rows_are_adjacent ? TN_MAX(j->x.taps, 1) : 1, count = 0;
    size_t y_step = j->y.dilation * j->row_stride;
    for (size_t z = 0; z < j->z.taps; z++)
        for (size_t y = 0; y < j->y.taps; y++)
            for (size_t x = 0; x < j->x.taps; x += joined) {
                size_t row = tap_at(&j->z, z) * conv->axes[TN_HEIGHT].kernel + tap_at(&j->y, y);
                size_t tap = row * conv->axes[TN_WIDTH].kernel + tap_at(&j->x, x);
                segments[count++] = (tn_gemm_segment){z * j->slab_stride + y * y_step +
                                                          x * j->x.dilation * j->pixel_stride,
                                                      tap * conv->group_inputs * TN_PANEL};
            }
    j->gemm.depth = joined * conv->group_inputs;
    j->gemm.segments = segments;
    j->gemm.segment_count = count;
}

static void list_rows(job *j, size_t *offsets, size_t *targets)
{
    size_t output_width = j->conv->axes[TN_WIDTH].output;
    j->gemm.row_offsets = offsets;
    j->gemm.row_targets = j->y.target_step > 1 || j->x.outputs < output_width ? targets : NULL;
    for (size_t y = 0; y < j->band_rows; y++)
        for (size_t x = 0; x < j->x.outputs; x++) {
            *offsets++ = y * j->y.stride * j->row_stride + x * j->x.stride * j->pixel_stride;
            *targets++ = y * j->y.target_step * output_width + x * j->x.target_step;
        }
}

static bool prepare_tables(job *j)
{
    size_t threads = (size_t)tn_pool_threads(j->space->pool);
    size_t pixels = j->band_rows * j->x.outputs, taps = j->z.taps * j->y.taps * j->x.taps;
    double floats =
        j->gathers ? (double)(j->z.taps * extent(&j->y, j->band_rows)) * (double)j->row_stride : 0;
    /* A size past this could overflow, and no allocator will give this much. */
    j->buffers.stride = tn_round_up((size_t)TN_MIN(floats, 1e15) + TN_GATHER_SLACK, TN_PANEL);
    size_t buffers_size = threads * j->buffers.stride * sizeof(float);
    size_t size =
        buffers_size + (threads + 2 * pixels) * sizeof(size_t) + taps * sizeof(tn_gemm_segment);
    if (size > j->memory_size) {
        j->memory_size = size;
        j->memory = j->space->take(j->space->context, size, 1);
    }
    if (!j->memory)
        return false;

    j->buffers.floats = (float *)j->memory;
    j->gathered = (size_t *)(j->memory + buffers_size);
    for (size_t thread = 0; thread < threads; thread++)
        j->gathered[thread] = SIZE_MAX;
    size_t *offsets = j->gathered + threads, *targets = offsets + pixels;
    list_rows(j, offsets, targets);
    list_segments(j, (tn_gemm_segment *)(targets + pixels));
    return true;
}

static void gather_band(const job *j, tn_patch patch, float *buffer)
{
    const tn_image_kernels *kernels = tn_image_kernels_for(j->space->isa);
    for (size_t z = 0; z < j->z.taps; z++, patch.z += (ptrdiff_t)j->z.dilation)
        kernels->gather(&j->conv->input, &patch, buffer + z * j->slab_stride, j->pixel_stride);
}

/* Multiplies those panels, counted through all groups. `band` has the first group's operands. */
static void multiply_panels(const job *j, const tn_gemm *band, tn_span panels)
{
    const tn_conv *conv = j->conv;
    size_t group_panels = tn_ceil_div(conv->group_outputs, TN_PANEL);
    for (size_t panel = panels.first, count; panel < panels.end; panel += count) {
        size_t group = panel / group_panels, column = panel % group_panels * TN_PANEL;
        count = TN_MIN(panels.end, (group + 1) * group_panels) - panel;
        size_t output = group * conv->group_outputs + column;
        tn_gemm part = *band;
        part.columns = TN_MIN(count * TN_PANEL, conv->group_outputs - column);
        part.a += group * conv->group_inputs;
        part.w += panel * band->panel_stride;
        part.c += output;
        part.epilogue = tn_epilogue_at(band->epilogue, 0, output);
        tn_gemm_serial(tn_gemm_kernels_for(j->space->isa), &part, j->space->pool);
    }
}

static void convolve_band(void *context, size_t task, int thread)
{
    const job *j = context;
    const tn_conv *conv = j->conv;
    const tn_image *in = &conv->input;
    size_t band = task / j->column_parts, plane = band / j->bands, z = plane % j->z.outputs;
    tn_span rows = tn_share(j->y.outputs, j->bands, band % j->bands);
    tn_patch patch = {.item = plane / j->z.outputs,
                      .z = j->z.start + (ptrdiff_t)(z * j->z.stride),
                      .y = j->y.start + (ptrdiff_t)(rows.first * j->y.stride),
                      .x = j->x.start,
                      .rows = extent(&j->y, rows.end - rows.first),
                      .columns = extent(&j->x, j->x.outputs),
                      .step = 1,
                      .channels = in->channels};

    tn_gemm gemm = j->gemm;
    if (j->gathers) {
        if (j->gathered[thread] != band)
            gather_band(j, patch, tn_buffer_of(j->buffers, thread));
        j->gathered[thread] = band;
        gemm.a = tn_buffer_of(j->buffers, thread);
    } else {
        size_t pixel =
            tn_pixel_at(in, patch.item, (size_t)patch.z, (size_t)patch.y, (size_t)patch.x);
        gemm.a = in->parts->data + pixel * j->pixel_stride;
    }

    size_t target = patch.item * conv->axes[TN_DEPTH].output + j->z.target + z * j->z.target_step;
    target = target * conv->axes[TN_HEIGHT].output + j->y.target + rows.first * j->y.target_step;
    target = target * conv->axes[TN_WIDTH].output + j->x.target;
    gemm.rows = (rows.end - rows.first) * j->x.outputs;
    gemm.c = conv->output + target * gemm.c_stride;
    gemm.epilogue = tn_epilogue_at(conv->epilogue, target, 0);
    multiply_panels(j, &gemm, tn_share(panel_count(conv), j->column_parts, task % j->column_parts));
}

static bool convolve_phase(job *j)
{
    divide_work(j);
    lay_out_input(j);
    if (!prepare_tables(j))
        return false;
    size_t tasks = j->conv->input.batch * j->z.outputs * j->bands * j->column_parts;
    tn_parallel(j->space->pool, tasks, convolve_band, j);
    return true;
}

static bool is_pointwise(const tn_conv *conv)
{
    const size_t inputs[] = {conv->input.depth, conv->input.height, conv->input.width};
    for (int i = 0; i < TN_IMAGE_AXES; i++) {
        const tn_slide *s = &conv->axes[i];
        if (s->kernel != 1 || s->stride != 1 || s->pad != 0 || s->output != inputs[i])
            return false;
    }
    return true;
}

/* A pointwise convolution sees only a list of pixels, which can be cut anywhere. */
static tn_conv as_sequence(tn_conv conv)
{
    conv.input = tn_image_as_sequence(conv.input);
    conv.transposed = false;
    conv.axes[TN_DEPTH].output = conv.axes[TN_WIDTH].output = 1;
    conv.axes[TN_HEIGHT].output = conv.input.height;
    return conv;
}

static void multiply_pixels(const tn_conv *conv, tn_gemm gemm, const tn_workspace *space)
{
    gemm.rows = conv->input.batch * conv->input.height;
    gemm.columns = conv->group_outputs;
    gemm.depth = conv->group_inputs;
    gemm.a = conv->input.parts->data;
    gemm.a_stride = conv->input.parts->stride;
    gemm.c = conv->output;
    gemm.epilogue = conv->epilogue;
    tn_gemm_parallel(tn_gemm_kernels_for(space->isa), &gemm, space->pool);
}

bool tn_conv_direct(const tn_conv *conv, const tn_workspace *space)
{
    job j = {.conv = conv, .space = space};
    j.gemm = (tn_gemm){.w = conv->weights,
                       .panel_stride = conv->group_inputs * TN_PANEL,
                       .c_stride = conv->groups * conv->group_outputs};
    tn_conv sequence;
    if (is_pointwise(conv)) {
        sequence = as_sequence(*conv);
        j.conv = &sequence;
        if (conv->groups == 1 && tn_image_is_plain(&conv->input)) {
            multiply_pixels(&sequence, j.gemm, space);
            return true;
        }
    }

    for (int i = 0; i < TN_IMAGE_AXES; i++)
        j.gemm.panel_stride *= conv->axes[i].kernel;
    const tn_image *in = &j.conv->input;
    for (j.z = (axis){0}; next_phase(j.conv, TN_DEPTH, in->depth, &j.z);)
        for (j.y = (axis){0}; next_phase(j.conv, TN_HEIGHT, in->height, &j.y);)
            for (j.x = (axis){0}; next_phase(j.conv, TN_WIDTH, in->width, &j.x);)
                if (!convolve_phase(&j))
                    return false;
    return true;
}

/* Pooling over regions of interest: RoiAlign and MaxRoiPool. */
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/lanes.h"

#include <math.h>

enum { IN_X, IN_ROIS, IN_IMAGES };

/* Bounds on the samples along one axis of a bin, far beyond those of any detector. */
#define MOST_CHOSEN_SAMPLES 256
#define MOST_SAMPLES 65536
#define LARGEST_COORDINATE 1e9

static tn_status check_image_index(tn_call *c, double index)
{
    if (!(index >= 0 && index < (double)c->in[IN_X]->dims[0]))
        return tn_bad_data(c, "a region is in image %g, but the batch has %" PRId64 " images",
                           index, c->in[IN_X]->dims[0]);
    return TN_OK;
}

/* ---- RoiAlign -------------------------------------------------------------------------------- */

/* One axis of a region, in pixels. */
typedef struct span {
    double start, bin_size;
    size_t bins, samples; /* samples in each bin */
} span;

/* A position between two pixels of one axis, with their offsets in the plane. */
typedef struct sample {
    size_t low, high;
    double low_weight, high_weight;
} sample;

/* Those of bin i that lie in the image end at ends[i]. */
typedef struct sampled_axis {
    sample *samples;
    size_t *ends;
} sampled_axis;

typedef struct aligning {
    const tn_call *c;
    double scale, shift;
    size_t chosen_samples;
    bool takes_maximum;
} aligning;

static tn_status infer_roi_align(tn_call *c)
{
    int choice;
    int64_t height, width;
    TN_TRY(tn_expect_choice(c, "mode", "avg, max", &choice));
    TN_TRY(tn_expect_choice(c, "coordinate_transformation_mode", "half_pixel, output_half_pixel",
                            &choice));
    TN_TRY(tn_expect_setting(c, "output_height", 1, &height));
    TN_TRY(tn_expect_setting(c, "output_width", 1, &width));
    if (tn_attr_int(c->node, "sampling_ratio") > MOST_CHOSEN_SAMPLES)
        return tn_bad_node(c, "sampling_ratio is %" PRId64 ", but must be at most %d",
                           tn_attr_int(c->node, "sampling_ratio"), MOST_CHOSEN_SAMPLES);

    tn_dim regions = tn_size_at(c->in[IN_ROIS], 0);
    TN_TRY(tn_expect_rank(c, IN_X, 4, 4));
    TN_TRY(tn_expect_shape(c, IN_ROIS, TN_INTS(regions, 4)));
    TN_TRY(tn_expect_shape(c, IN_IMAGES, &regions, 1));
    tn_shape_output(c, 0, TN_INTS(regions, tn_size_at(c->in[IN_X], 1), height, width));
    return TN_OK;
}

/* `axis` is 2 or 3. The arithmetic is float32, as elsewhere, since it decides the sample count. */
static span span_of(const aligning *a, size_t region, int axis)
{
    const tn_tensor *rois = a->c->in[IN_ROIS];
    size_t corner = 4 * region + (axis == 2), bins = (size_t)a->c->out[0]->dims[axis];
    float start = (float)(tn_get_double(rois, corner) * a->scale) - (float)a->shift;
    float size = (float)(tn_get_double(rois, corner + 2) * a->scale) - (float)a->shift - start;
    float bin_size = (a->shift == 0 && size < 1 ? 1 : size) / (float)bins;

    span s = {start, bin_size, bins, a->chosen_samples};
    if (s.samples == 0 && bin_size > 0)
        s.samples = (size_t)fminf(ceilf(bin_size), MOST_SAMPLES + 1);
    return s;
}

static size_t lanes_for(span s)
{
    return s.bins * (1 + s.samples * sizeof(sample) / sizeof(double));
}

static sampled_axis sample_axis(span s, size_t size, size_t stride, double *lanes)
{
    sampled_axis axis = {(sample *)(lanes + s.bins), (size_t *)lanes};
    size_t count = 0;
    for (size_t bin = 0; bin < s.bins; bin++) {
        for (size_t i = 0; i < s.samples && size > 0; i++) {
            double at =
                s.start + ((double)bin + ((double)i + 0.5) / (double)s.samples) * s.bin_size;
            if (!(at >= -1 && at <= (double)size))
                continue;
            at = fmin(fmax(at, 0), (double)(size - 1));
            size_t low = (size_t)at, high = TN_MIN(low + 1, size - 1);
            double past = at - (double)low;
            axis.samples[count++] = (sample){low * stride, high * stride, 1 - past, past};
        }
        axis.ends[bin] = count;
    }
    return axis;
}

typedef struct bin {
    const sample *rows, *rows_end, *columns, *columns_end;
    size_t samples;
    const tn_pool *pool; /* with those outside the image, which count as zeros */
} bin;

static inline double pixel_at(const tn_tensor *x, size_t index)
{
    return x->dtype == TN_FLOAT32 ? ((const float *)x->data)[index]
                                  : ((const double *)x->data)[index];
}

static double bin_mean(const tn_tensor *x, size_t plane, const bin *b)
{
    double total = 0;
    for (const sample *row = b->rows; row < b->rows_end && !tn_pool_is_stopped(b->pool); row++) {
        double above = 0, below = 0;
        for (const sample *column = b->columns; column < b->columns_end; column++) {
            above += column->low_weight * pixel_at(x, plane + row->low + column->low) +
                     column->high_weight * pixel_at(x, plane + row->low + column->high);
            below += column->low_weight * pixel_at(x, plane + row->high + column->low) +
                     column->high_weight * pixel_at(x, plane + row->high + column->high);
        }
        total += row->low_weight * above + row->high_weight * below;
    }
    return total / (double)TN_MAX(b->samples, 1);
}

/* ONNX takes the greatest weighted corner, and not the greatest interpolated value. */
static double bin_maximum(const tn_tensor *x, size_t plane, const bin *b)
{
    size_t inside = (size_t)(b->rows_end - b->rows) * (size_t)(b->columns_end - b->columns);
    double best = inside > 0 && inside == b->samples ? -INFINITY : 0;
    for (const sample *row = b->rows; row < b->rows_end && !tn_pool_is_stopped(b->pool); row++)
        for (const sample *column = b->columns; column < b->columns_end; column++)
            for (int corner = 0; corner < 4; corner++) {
                bool right = corner & 1, down = corner & 2;
                size_t offset =
                    (down ? row->high : row->low) + (right ? column->high : column->low);
                double weight = (down ? row->high_weight : row->low_weight) *
                                (right ? column->high_weight : column->low_weight);
                best = fmax(best, weight * pixel_at(x, plane + offset));
            }
    return best;
}

static void align_region(const void *context, size_t region, double *lanes)
{
    const aligning *a = context;
    const tn_tensor *x = a->c->in[IN_X], *y = a->c->out[0];
    size_t channels = (size_t)x->dims[1], height = (size_t)x->dims[2], width = (size_t)x->dims[3];
    size_t image = (size_t)tn_get_int(a->c->in[IN_IMAGES], region);
    span down = span_of(a, region, 2), across = span_of(a, region, 3);
    size_t bins = down.bins * across.bins;
    sampled_axis rows = sample_axis(down, height, width, lanes + bins);
    sampled_axis columns = sample_axis(across, width, 1, lanes + bins + lanes_for(down));

    for (size_t channel = 0; channel < channels; channel++) {
        size_t plane = (image * channels + channel) * height * width;
        double *result = lanes;
        bin b = {
            .rows = rows.samples, .samples = down.samples * across.samples, .pool = a->c->pool};
        for (size_t i = 0; i < down.bins; i++, b.rows = b.rows_end) {
            b.rows_end = rows.samples + rows.ends[i];
            b.columns = columns.samples;
            for (size_t k = 0; k < across.bins; k++, b.columns = b.columns_end) {
                b.columns_end = columns.samples + columns.ends[k];
                *result++ = a->takes_maximum ? bin_maximum(x, plane, &b) : bin_mean(x, plane, &b);
            }
        }
        if (tn_pool_is_stopped(b.pool))
            return;
        tn_store_line(y, (region * channels + channel) * bins, 1, bins, lanes);
    }
}

static tn_status run_roi_align(tn_call *c)
{
    const tn_tensor *y = c->out[0];
    aligning a = {
        .c = c,
        .scale = tn_attr_float(c->node, "spatial_scale"),
        .shift = tn_attr_is(c->node, "coordinate_transformation_mode", "half_pixel") ? 0.5 : 0,
        .chosen_samples = (size_t)TN_MAX(tn_attr_int(c->node, "sampling_ratio"), 0),
        .takes_maximum = tn_attr_is(c->node, "mode", "max"),
    };
    tn_lane_tasks tasks = {.count = (size_t)y->dims[0], .run = align_region, .context = &a};
    for (size_t region = 0; region < tasks.count; region++) {
        TN_TRY(check_image_index(c, tn_get_double(c->in[IN_IMAGES], region)));
        span down = span_of(&a, region, 2), across = span_of(&a, region, 3);
        if (down.samples > MOST_SAMPLES || across.samples > MOST_SAMPLES)
            return tn_bad_data(c, "region %zu has bins of more than %d pixels a side", region,
                               MOST_SAMPLES);
        size_t lanes = down.bins * across.bins + lanes_for(down) + lanes_for(across);
        tasks.lanes = TN_MAX(tasks.lanes, lanes);
        tasks.work = fmax(tasks.work, (double)tn_count_between(y, 1, 4) *
                                          (double)(8 * down.samples * across.samples));
    }
    return tn_run_lane_tasks(c, tasks);
}

static void upgrade_roi_align(tn_builder *b, const tn_node *node)
{
    tn_attr unshifted = tn_str("coordinate_transformation_mode", "output_half_pixel");
    tn_emit_instead(b, node, "RoiAlign", tn_inputs_of(node),
                    tn_attrs_except(b, node, unshifted.name, unshifted));
}

static void downgrade_roi_align(tn_builder *b, const tn_node *node)
{
    const char *name = "coordinate_transformation_mode";
    if (tn_attr_is(node, name, "output_half_pixel"))
        tn_emit_instead(b, node, "RoiAlign@10", tn_inputs_of(node),
                        tn_attrs_except(b, node, name, TN_SKIPPED_ATTR));
    else
        tn_builder_fail(b, TN_UNSUPPORTED, "its half-pixel alignment needs opset 16");
}

/* ---- MaxRoiPool ------------------------------------------------------------------------------ */

static tn_status infer_max_roi_pool(tn_call *c)
{
    size_t count;
    const int64_t *bins = tn_attr_ints(c->node, "pooled_shape", &count);
    if (count != 2 || bins[0] < 1 || bins[1] < 1)
        return tn_bad_node(c, "pooled_shape must be a height and a width, each at least 1");
    tn_dim regions = tn_size_at(c->in[IN_ROIS], 0);
    TN_TRY(tn_expect_rank(c, IN_X, 4, 4));
    TN_TRY(tn_expect_shape(c, IN_ROIS, TN_INTS(regions, 5)));
    tn_shape_output(c, 0, TN_INTS(regions, tn_size_at(c->in[IN_X], 1), bins[0], bins[1]));
    return TN_OK;
}

typedef struct pixel_range {
    size_t first, end;
} pixel_range;

/* The pixels of one bin along `axis`, given the region's rounded corners. */
static pixel_range bin_pixels(const tn_call *c, const double *corners, int axis, size_t bin)
{
    double start = corners[axis == 2], size = (double)c->in[IN_X]->dims[axis];
    float bin_size =
        (float)fmax(corners[2 + (axis == 2)] - start + 1, 1) / (float)c->out[0]->dims[axis];
    double first = start + floorf((float)bin * bin_size);
    double end = start + ceilf((float)(bin + 1) * bin_size);
    return (pixel_range){(size_t)fmin(fmax(first, 0), size), (size_t)fmin(fmax(end, 0), size)};
}

static double greatest_pixel(const tn_tensor *x, size_t plane, pixel_range rows,
                             pixel_range columns)
{
    if (rows.first >= rows.end || columns.first >= columns.end)
        return 0;
    double best = -INFINITY;
    size_t top = plane * (size_t)x->dims[2], width = (size_t)x->dims[3];
    for (size_t row = rows.first; row < rows.end; row++)
        for (size_t column = columns.first; column < columns.end; column++)
            best = fmax(best, pixel_at(x, (top + row) * width + column));
    return best;
}

static void pool_region_plane(const void *context, size_t task, double *roi)
{
    const tn_call *c = context;
    const tn_tensor *y = c->out[0];
    size_t channels = (size_t)y->dims[1], height = (size_t)y->dims[2], width = (size_t)y->dims[3];
    tn_load_line(c->in[IN_ROIS], task / channels * 5, 1, 5, roi);
    for (int i = 1; i < 5; i++) {
        double scaled = roi[i] * tn_attr_float(c->node, "spatial_scale");
        roi[i] = roundf((float)fmin(fmax(scaled, -LARGEST_COORDINATE), LARGEST_COORDINATE));
    }
    size_t plane = (size_t)roi[0] * channels + task % channels;
    for (size_t bin = 0; bin < height * width && !tn_pool_is_stopped(c->pool); bin++)
        tn_set_double(y, task * height * width + bin,
                      greatest_pixel(c->in[IN_X], plane, bin_pixels(c, roi + 1, 2, bin / width),
                                     bin_pixels(c, roi + 1, 3, bin % width)));
}

static tn_status run_max_roi_pool(tn_call *c)
{
    const tn_tensor *y = c->out[0];
    for (size_t region = 0; region < (size_t)y->dims[0]; region++)
        TN_TRY(check_image_index(c, tn_get_double(c->in[IN_ROIS], region * 5)));
    double work = (double)(tn_count_between(c->in[IN_X], 2, 4) + tn_count_between(y, 2, 4));
    return tn_run_lane_tasks(
        c, (tn_lane_tasks){tn_count_between(y, 0, 2), work, 5, pool_region_plane, c});
}

static const tn_op ops[] = {
    {.name = "RoiAlign", .since = 10, .rules = {TN_RULE(upgrade_roi_align)}},
    {.name = "RoiAlign",
     .since = 16,
     .infer = infer_roi_align,
     .run = run_roi_align,
     .rules = {TN_RULE(downgrade_roi_align)}},
    {.name = "MaxRoiPool", .since = 1, .infer = infer_max_roi_pool, .run = run_max_roi_pool},
};

TN_OP_FAMILY(tn_region_ops, ops);

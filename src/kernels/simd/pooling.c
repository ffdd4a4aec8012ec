/* Maxima and means over windows of pixels, and sums over all of them. */
#include "kernels/pooling.h"
#include "kernels/simd/vec.h"

#include <float.h>
#include <math.h>

#define MOST_VECTORS 4

/* The taps of a window that lie inside the image, along one axis. */
typedef struct reach {
    size_t first, count, step; /* in pixels */
    float size;                /* what a mean divides by */
} reach;

typedef struct window {
    reach z, y, x;
    float factor; /* turns a sum into a mean; a maximum starts from it */
} window;

TN_INLINE void reduce_window(bool is_max, int vectors, size_t width, const window *w,
                             const float *from, size_t stride, float *to)
{
    tn_vf results[MOST_VECTORS];
    TN_UNROLL
    for (int j = 0; j < vectors; j++)
        results[j] = is_max ? tn_vf_splat(w->factor) : tn_vf_zero();
    size_t corner = w->z.first + w->y.first + w->x.first;
    for (size_t z = 0; z < w->z.count; z++, corner += w->z.step)
        for (size_t y = 0, row = corner; y < w->y.count; y++, row += w->y.step)
            for (size_t x = 0, pixel = row; x < w->x.count; x++, pixel += w->x.step) {
                TN_UNROLL
                for (int j = 0; j < vectors; j++) {
                    tn_vf v = tn_vf_load_upto(from + pixel * stride + j * TN_LANES, width);
                    results[j] = is_max ? tn_vf_max_or_nan(v, results[j]) : results[j] + v;
                }
            }
    TN_UNROLL
    for (int j = 0; j < vectors; j++)
        tn_vf_store_upto(to + j * TN_LANES, is_max ? results[j] : results[j] * w->factor, width);
}

TN_INLINE void reduce_parts(bool is_max, const tn_image *image, const window *w, float *to)
{
    for (size_t i = 0; i < image->part_count; i++) {
        tn_image_part part = image->parts[i];
        size_t c = 0;
        TN_UNROLL
        for (int vectors = MOST_VECTORS; vectors > 0; vectors--)
            for (; c + vectors * TN_LANES <= part.channels; c += vectors * TN_LANES)
                reduce_window(is_max, vectors, TN_LANES, w, part.data + c, part.stride, to + c);
        if (c < part.channels)
            reduce_window(is_max, 1, part.channels - c, w, part.data + c, part.stride, to + c);
        to += part.channels;
    }
}

/* `size` and `stride` are those of the input along the axis, in pixels. */
TN_INLINE reach find_reach(const tn_pooling *p, int axis, size_t output, size_t size, size_t stride)
{
    const tn_slide *s = &p->axes[axis];
    ptrdiff_t padded_start = (ptrdiff_t)(output * s->stride), start = padded_start - s->pad;
    tn_span taps = tn_span_inside(start, s->dilation, s->kernel, size), counted = taps;
    if (p->kind == TN_POOL_MEAN_WITH_PADS)
        counted = tn_span_inside(padded_start, s->dilation, s->kernel,
                                 size + (size_t)(s->pad + s->pad_end));
    return (reach){((size_t)start + taps.first * s->dilation) * stride, taps.end - taps.first,
                   s->dilation * stride, (float)(ptrdiff_t)(counted.end - counted.first)};
}

static void pool_row(const tn_pooling *p, size_t row, tn_span columns, float *to)
{
    const tn_image *in = &p->input;
    size_t plane = row / p->axes[TN_HEIGHT].output, planes = p->axes[TN_DEPTH].output;
    window w = {
        .z = find_reach(p, TN_DEPTH, plane % planes, in->depth, in->height * in->width),
        .y = find_reach(p, TN_HEIGHT, row % p->axes[TN_HEIGHT].output, in->height, in->width)};
    w.z.first += tn_pixel_at(in, plane / planes, 0, 0, 0);
    for (size_t x = columns.first; x < columns.end; x++, to += in->channels) {
        w.x = find_reach(p, TN_WIDTH, x, in->width, 1);
        float size = w.z.size * w.y.size * w.x.size;
        if (p->kind == TN_POOL_MAX) {
            w.factor = size > 0 ? -INFINITY : -FLT_MAX;
            reduce_parts(true, in, &w, to);
        } else {
            w.factor = 1 / TN_MAX(size, 1);
            reduce_parts(false, in, &w, to);
        }
    }
}

static void pool(const tn_pooling *p, tn_span pixels)
{
    size_t width = p->axes[TN_WIDTH].output;
    for (size_t pixel = pixels.first; pixel < pixels.end;) {
        tn_span columns = {pixel % width, TN_MIN(pixel % width + pixels.end - pixel, width)};
        pool_row(p, pixel / width, columns, p->output + pixel * p->input.channels);
        pixel += columns.end - columns.first;
    }
}

TN_INLINE tn_vf add_term(tn_vf sum, tn_vf distance, bool squared)
{
    return squared ? tn_vf_fma(distance, distance, sum) : sum + distance;
}

TN_INLINE tn_vf sum_column(size_t rows, size_t width, const float *from, size_t stride,
                           tn_vf centre, bool squared)
{
    enum { CHAINS = 4 };
    tn_vf chains[CHAINS] = {0};
    size_t row = 0;
    for (; row + CHAINS <= rows; row += CHAINS) {
        TN_UNROLL
        for (size_t i = 0; i < CHAINS; i++)
            chains[i] = add_term(
                chains[i], tn_vf_load_upto(from + (row + i) * stride, width) - centre, squared);
    }
    for (; row < rows; row++)
        chains[0] =
            add_term(chains[0], tn_vf_load_upto(from + row * stride, width) - centre, squared);
    return (chains[0] + chains[1]) + (chains[2] + chains[3]);
}

static void add_columns(size_t rows, size_t columns, const float *from, size_t stride,
                        tn_distances terms, float *sums)
{
    const size_t block = 64; /* short sums round less, and their rows stay in the cache */
    for (size_t row = 0; row < rows; row += block, from += block * stride)
        for (size_t c = 0; c < columns; c += TN_LANES) {
            size_t count = TN_MIN(rows - row, block), width = columns - c;
            tn_vf centre = terms.centres ? tn_vf_load_upto(terms.centres + c, width) : tn_vf_zero();
            tn_vf sum = terms.centres || terms.squared || width < TN_LANES
                            ? sum_column(count, width, from + c, stride, centre, terms.squared)
                            : sum_column(count, TN_LANES, from + c, stride, tn_vf_zero(), false);
            tn_vf_store_upto(sums + c, sum + tn_vf_load_upto(sums + c, width), width);
        }
}

const tn_pooling_kernels TN_ISA(tn_pooling_kernels_for) = {pool, add_columns};

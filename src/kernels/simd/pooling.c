/* Maxima and means over windows of pixels, and sums over all of them. */
#include "kernels/pooling.h"
#include "kernels/simd/vec.h"

#include <float.h>
#include <math.h>

#define MOST_VECTORS 4

/* The taps of one window that lie inside the image. */
typedef struct window {
    size_t pixel;                                       /* that of the first */
    size_t counts[TN_IMAGE_AXES], steps[TN_IMAGE_AXES]; /* steps count pixels */
    float factor; /* turns a sum into a mean; a maximum starts from it */
} window;

TN_INLINE void reduce_window(bool is_max, int vectors, size_t width, const window *w,
                             const float *from, size_t stride, float *to)
{
    tn_vf results[MOST_VECTORS];
    TN_UNROLL
    for (int j = 0; j < vectors; j++)
        results[j] = is_max ? tn_vf_splat(w->factor) : tn_vf_zero();
    for (size_t z = 0; z < w->counts[TN_DEPTH]; z++)
        for (size_t y = 0; y < w->counts[TN_HEIGHT]; y++) {
            size_t pixel = w->pixel + z * w->steps[TN_DEPTH] + y * w->steps[TN_HEIGHT];
            for (size_t x = 0; x < w->counts[TN_WIDTH]; x++, pixel += w->steps[TN_WIDTH])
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
        for (; c + MOST_VECTORS * TN_LANES <= part.channels; c += MOST_VECTORS * TN_LANES)
            reduce_window(is_max, MOST_VECTORS, TN_LANES, w, part.data + c, part.stride, to + c);
        for (; c < part.channels; c += TN_LANES)
            reduce_window(is_max, 1, part.channels - c, w, part.data + c, part.stride, to + c);
        to += part.channels;
    }
}

TN_INLINE window find_window(const tn_pooling *p, size_t item, const size_t *at)
{
    const size_t sizes[] = {p->input.depth, p->input.height, p->input.width};
    const size_t strides[] = {sizes[TN_HEIGHT] * sizes[TN_WIDTH], sizes[TN_WIDTH], 1};
    window w = {.pixel = item * sizes[TN_DEPTH] * strides[TN_DEPTH]};
    float count = 1;
    TN_UNROLL
    for (int i = 0; i < TN_IMAGE_AXES; i++) {
        const tn_slide *s = &p->axes[i];
        ptrdiff_t start = (ptrdiff_t)(at[i] * s->stride);
        tn_span taps = tn_span_inside(start - s->pad, s->dilation, s->kernel, sizes[i]);
        w.pixel += ((size_t)(start - s->pad) + taps.first * s->dilation) * strides[i];
        w.counts[i] = taps.end - taps.first;
        w.steps[i] = s->dilation * strides[i];
        if (p->kind == TN_POOL_MEAN_WITH_PADS)
            taps = tn_span_inside(start, s->dilation, s->kernel,
                                  sizes[i] + (size_t)(s->pad + s->pad_end));
        count *= (float)(taps.end - taps.first);
    }
    if (p->kind == TN_POOL_MAX)
        w.factor = count > 0 ? -INFINITY : -FLT_MAX;
    else
        w.factor = 1 / TN_MAX(count, 1);
    return w;
}

static void pool(const tn_pooling *p, tn_span pixels)
{
    size_t at[TN_IMAGE_AXES], item = pixels.first;
    for (int i = TN_IMAGE_AXES - 1; i >= 0; i--) {
        at[i] = item % p->axes[i].output;
        item /= p->axes[i].output;
    }
    for (size_t pixel = pixels.first; pixel < pixels.end; pixel++) {
        window w = find_window(p, item, at);
        float *to = p->output + pixel * p->input.channels;
        if (p->kind == TN_POOL_MAX)
            reduce_parts(true, &p->input, &w, to);
        else
            reduce_parts(false, &p->input, &w, to);

        int axis = TN_WIDTH;
        for (; axis >= 0 && ++at[axis] == p->axes[axis].output; axis--)
            at[axis] = 0;
        item += axis < 0;
    }
}

TN_INLINE tn_vf add_term(tn_vf sum, tn_vf x, bool squares, tn_vf centre)
{
    return squares ? tn_vf_fma(x - centre, x - centre, sum) : sum + x;
}

TN_INLINE tn_vf sum_column(size_t rows, size_t width, const float *from, size_t stride,
                           const float *centres)
{
    enum { CHAINS = 4 };
    tn_vf chains[CHAINS] = {0}, centre = centres ? tn_vf_load_upto(centres, width) : tn_vf_zero();
    size_t row = 0;
    for (; row + CHAINS <= rows; row += CHAINS)
        TN_UNROLL
    for (size_t i = 0; i < CHAINS; i++)
        chains[i] =
            add_term(chains[i], tn_vf_load_upto(from + (row + i) * stride, width), centres, centre);
    for (; row < rows; row++)
        chains[0] =
            add_term(chains[0], tn_vf_load_upto(from + row * stride, width), centres, centre);
    return (chains[0] + chains[1]) + (chains[2] + chains[3]);
}

static void add_columns(size_t rows, size_t columns, const float *from, size_t stride,
                        const float *centres, float *sums)
{
    const size_t block = 64; /* short sums round less, and their rows stay in the cache */
    for (size_t row = 0; row < rows; row += block, from += block * stride)
        for (size_t c = 0; c < columns; c += TN_LANES) {
            size_t count = TN_MIN(rows - row, block), width = columns - c;
            tn_vf sum =
                centres || width < TN_LANES
                    ? sum_column(count, width, from + c, stride, centres ? centres + c : NULL)
                    : sum_column(count, TN_LANES, from + c, stride, NULL);
            tn_vf_store_upto(sums + c, sum + tn_vf_load_upto(sums + c, width), width);
        }
}

const tn_pooling_kernels TN_ISA(tn_pooling_kernels_for) = {pool, add_columns};

/* Depthwise convolution of a padded tile, a strip of outputs at a time. */
#include "kernels/depthwise.h"
#include "kernels/simd/vec_activation.h"

#define STRIP TN_DEPTHWISE_STRIP
#define MOST_HELD_TAPS 7

/* Adds one row of taps. With a constant `taps` and `stride`, each input is loaded only once. */
TN_INLINE void add_fixed_row(int taps, int stride, tn_vf *sums, const float *input,
                             const float *weights, size_t tap_stride)
{
    tn_vf held[MOST_HELD_TAPS];
    TN_UNROLL
    for (int k = 0; k < taps; k++)
        held[k] = tn_vf_load(weights + k * tap_stride);
    TN_UNROLL
    for (int at = 0; at < (STRIP - 1) * stride + taps; at++) {
        tn_vf x = tn_vf_load(input + at * TN_PANEL);
        TN_UNROLL
        for (int k = 0; k < taps; k++)
            if (at >= k && (at - k) % stride == 0 && (at - k) / stride < STRIP)
                tn_vf_add_product(&sums[(at - k) / stride], x, held[k]);
    }
}

TN_INLINE void add_any_row(const tn_slide *x, tn_vf *sums, const float *input, const float *weights,
                           size_t tap_stride)
{
    for (size_t k = 0; k < x->kernel; k++, input += x->dilation * TN_PANEL) {
        tn_vf weight = tn_vf_load(weights + k * tap_stride);
        TN_UNROLL
        for (size_t i = 0; i < STRIP; i++)
            sums[i] = tn_vf_fma(tn_vf_load(input + i * x->stride * TN_PANEL), weight, sums[i]);
    }
}

/* Stores the first `count` sums, as channels from `lane` on of the pixels from `pixel` on. */
TN_INLINE void store_strip(const tn_depthwise_tile *t, tn_vf *sums, size_t pixel, size_t count,
                           size_t lane, size_t width)
{
    const tn_epilogue *e = &t->epilogue;
    if (e->residual && !e->residual_last)
        TN_UNROLL
    for (size_t i = 0; i < STRIP; i++)
        if (i < count)
            sums[i] +=
                tn_vf_load_upto(e->residual + (pixel + i) * e->residual_stride + lane, width);
    if (e->activation.kind == TN_ACTIVATION_CLIP) {
        tn_bounds bounds = tn_bounds_of(&e->activation);
        TN_UNROLL
        for (size_t i = 0; i < STRIP; i++)
            sums[i] = tn_vf_clamp(sums[i], bounds.low, bounds.high);
    }
    float *output = t->output + pixel * t->output_stride + lane;
    TN_UNROLL
    for (size_t i = 0; i < STRIP; i++, output += t->output_stride)
        if (i < count)
            tn_vf_store_upto(output, sums[i], width);
}

/* `taps` is 0 for a window that has no kernel of its own. */
TN_INLINE void convolve_strip(int taps, int stride, const tn_depthwise_tile *t, size_t y, size_t x,
                              size_t lane)
{
    size_t width = t->channels - lane, tap_stride = t->planes * TN_PANEL;
    const float *bias = t->epilogue.bias;
    tn_vf sums[STRIP];
    TN_UNROLL
    for (int i = 0; i < STRIP; i++)
        sums[i] = bias ? tn_vf_load_upto(bias + lane, width) : tn_vf_zero();

    const float *corner = t->input + y * t->y.stride * t->row_stride + x * t->x.stride * TN_PANEL;
    for (size_t plane = 0; plane < t->planes; plane++) {
        const float *input = corner + plane * t->plane_stride + lane;
        const float *weights = t->weights + plane * TN_PANEL + lane;
        for (size_t k = 0; k < t->y.kernel; k++) {
            if (taps > 0)
                add_fixed_row(taps, stride, sums, input, weights, tap_stride);
            else
                add_any_row(&t->x, sums, input, weights, tap_stride);
            input += t->y.dilation * t->row_stride;
            weights += t->x.kernel * tap_stride;
        }
    }
    size_t count = t->x.output - x, pixel = y * t->x.output + x;
    if (count >= STRIP && width >= TN_LANES)
        store_strip(t, sums, pixel, STRIP, lane, TN_LANES);
    else
        store_strip(t, sums, pixel, count, lane, width);
}

TN_INLINE void convolve_strips(int taps, int stride, const tn_depthwise_tile *tile)
{
    const tn_depthwise_tile t = *tile; /* a copy, which no store can change */
    for (size_t y = 0; y < t.y.output; y++)
        for (size_t x = 0; x < t.x.output; x += STRIP)
            for (size_t lane = 0; lane < t.channels; lane += TN_LANES)
                convolve_strip(taps, stride, &t, y, x, lane);
}

static void convolve(const tn_depthwise_tile *t)
{
    size_t taps = t->x.dilation == 1 ? t->x.kernel : 0, stride = t->x.stride;
    if (taps == 3 && stride == 1)
        convolve_strips(3, 1, t);
    else if (taps == 3 && stride == 2)
        convolve_strips(3, 2, t);
    else if (taps == 5 && stride == 1)
        convolve_strips(5, 1, t);
    else if (taps == 5 && stride == 2)
        convolve_strips(5, 2, t);
    else if (taps == 7 && stride == 1)
        convolve_strips(7, 1, t);
    else
        convolve_strips(0, 0, t);

    if (tn_epilogue_needs_finish(&t->epilogue))
        tn_finish_epilogue(&t->epilogue, t->y.output * t->x.output, t->channels, t->output,
                           t->output_stride);
}

static void spread(size_t pixels, const float *from, const int32_t *sources, float *to)
{
    for (size_t lane = 0; lane < TN_PANEL; lane += TN_LANES) {
        tn_vi lanes;
        memcpy(&lanes, sources + lane, sizeof lanes);
        int32_t first = sources[lane];
        for (size_t at = 0; at < pixels * TN_PANEL; at += TN_PANEL)
            tn_vf_store(to + at + lane,
                        tn_vf_permute(tn_vf_load(from + at + first), lanes - first));
    }
}

static void activate(tn_activation activation, size_t count, float *floats)
{
    tn_finish_epilogue(&(tn_epilogue){.activation = activation}, 1, count, floats, count);
}

const tn_depthwise_kernels TN_ISA(tn_depthwise_kernels_for) = {convolve, spread, activate};

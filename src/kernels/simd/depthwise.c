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
            tn_vf_add_product(&sums[i], tn_vf_load(input + i * x->stride * TN_PANEL), weight);
    }
}

/* The window of the kernels that have it as constants; all zeros for any other. */
typedef struct fixed_window {
    int taps, stride; /* along a row */
    bool is_square;   /* and in one plane */
} fixed_window;

TN_INLINE void sum_strip(fixed_window f, const tn_depthwise_tile *t, const float *corner,
                         const float *weights, tn_vf *sums)
{
    size_t planes = f.is_square ? 1 : t->planes, tap_stride = planes * TN_PANEL;
    size_t row_step = t->y.dilation * t->row_stride;
    if (f.is_square && f.taps == 3) {
        TN_UNROLL
        for (size_t k = 0; k < 3; k++)
            add_fixed_row(3, f.stride, sums, corner + k * row_step, weights + 3 * k * TN_PANEL, TN_PANEL);
        return;
    }
    for (size_t plane = 0; plane < planes; plane++) {
        const float *input = corner + plane * t->plane_stride, *row = weights + plane * TN_PANEL;
        for (size_t k = 0; k < t->y.kernel; k++, input += row_step, row += t->x.kernel * tap_stride)
            if (f.taps > 0)
                add_fixed_row(f.taps, f.stride, sums, input, row, tap_stride);
            else
                add_any_row(&t->x, sums, input, row, tap_stride);
    }
}

TN_NOINLINE void store_edge(const tn_vf *sums, size_t count, size_t width, float *output, size_t stride)
{
    for (size_t i = 0; i < TN_MIN(count, STRIP); i++)
        tn_vf_store_upto(output + i * stride, sums[i], width);
}

/* One row of outputs, for the channels from `lane` on. */
TN_INLINE void convolve_row(fixed_window f, const tn_depthwise_tile *t, size_t y, size_t lane)
{
    const tn_epilogue *e = &t->epilogue;
    size_t width = t->channels - lane, stride = t->output_stride;
    const float *input = t->input + y * t->y.stride * t->row_stride + lane;
    float *output = t->output + y * t->x.output * stride + lane;
    for (size_t x = 0; x < t->x.output; x += STRIP) {
        tn_vf sums[STRIP], bias = e->bias ? tn_vf_load_upto(e->bias + lane, width) : tn_vf_zero();
        TN_UNROLL
        for (int i = 0; i < STRIP; i++)
            sums[i] = bias;
        sum_strip(f, t, input, t->weights + lane, sums);
        if (e->activation.kind == TN_ACTIVATION_CLIP)
            TN_UNROLL
            for (int i = 0; i < STRIP; i++)
                sums[i] = tn_vf_clamp(sums[i], tn_vf_splat(e->activation.alpha), tn_vf_splat(e->activation.beta));

        if (x + STRIP <= t->x.output && width >= TN_LANES) {
            TN_UNROLL
            for (size_t i = 0; i < STRIP; i++)
                tn_vf_store(output + i * stride, sums[i]);
        } else {
            tn_vf edge[STRIP];
            TN_UNROLL
            for (int i = 0; i < STRIP; i++)
                edge[i] = sums[i];
            store_edge(edge, t->x.output - x, width, output, stride);
        }
        input += STRIP * t->x.stride * TN_PANEL;
        output += STRIP * stride;
    }
}

#define CONVOLVE(name, ...)                                                                        \
    TN_NOINLINE void name(const tn_depthwise_tile *t)                                              \
    {                                                                                              \
        for (size_t y = 0; y < t->y.output; y++)                                                   \
            for (size_t lane = 0; lane < t->channels; lane += TN_LANES)                            \
                convolve_row((fixed_window){__VA_ARGS__}, t, y, lane);                             \
    }

CONVOLVE(convolve_3x3, 3, 1, true)
CONVOLVE(convolve_3x3_halving, 3, 2, true)
CONVOLVE(convolve_3, 3, 1, false)
CONVOLVE(convolve_3_halving, 3, 2, false)
CONVOLVE(convolve_5x5, 5, 1, true)
CONVOLVE(convolve_5x5_halving, 5, 2, true)
CONVOLVE(convolve_7, 7, 1, false)
CONVOLVE(convolve_any, 0, 0, false)

static void convolve(const tn_depthwise_tile *t)
{
    size_t stride = t->x.stride, taps = t->x.dilation == 1 && stride <= 2 ? t->x.kernel : 0;
    bool is_square = t->y.kernel == taps && t->planes == 1;
    if (taps == 3 && is_square)
        (stride == 1 ? convolve_3x3 : convolve_3x3_halving)(t);
    else if (taps == 3)
        (stride == 1 ? convolve_3 : convolve_3_halving)(t);
    else if (taps == 5 && is_square)
        (stride == 1 ? convolve_5x5 : convolve_5x5_halving)(t);
    else if (taps == 7 && stride == 1)
        convolve_7(t);
    else
        convolve_any(t);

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

/* Depthwise convolution of a padded tile, a strip of outputs at a time. */
#include "kernels/depthwise.h"
#include "kernels/simd/vec_activation.h"

#define STRIP TN_DEPTHWISE_STRIP
#define MOST_HELD_TAPS 7

/* How a vector of output channels finds its inputs in a pixel. */
typedef enum reading { OWN_CHANNELS, ONE_CHANNEL, NEAR_CHANNELS, ANY_CHANNELS } reading;

/* What a kernel has as constants. With no `taps` it takes any window. */
typedef struct variant {
    reading reading;
    int taps, stride; /* along a row */
} variant;

TN_INLINE tn_vf load_input(variant v, const float *input, tn_vi lanes)
{
    if (v.reading == ONE_CHANNEL)
        return tn_vf_splat(*input);
    if (v.reading == NEAR_CHANNELS)
        return tn_vf_permute_fours(tn_vf_load(input), lanes);
    return v.reading == ANY_CHANNELS ? tn_vf_permute(tn_vf_load(input), lanes) : tn_vf_load(input);
}

/* Adds one row of taps, loading each input only once. */
TN_INLINE void add_fixed_row(variant v, tn_vf *sums, const float *input, tn_vi lanes,
                             const float *weights, size_t tap_stride)
{
    tn_vf held[MOST_HELD_TAPS];
    TN_UNROLL
    for (int k = 0; k < v.taps; k++)
        held[k] = tn_vf_load(weights + k * tap_stride);
    TN_UNROLL
    for (int at = 0; at < (STRIP - 1) * v.stride + v.taps; at++) {
        tn_vf x = load_input(v, input + at * TN_PANEL, lanes);
        TN_UNROLL
        for (int k = 0; k < v.taps; k++)
            if (at >= k && (at - k) % v.stride == 0 && (at - k) / v.stride < STRIP)
                tn_vf_add_product(&sums[(at - k) / v.stride], x, held[k]);
    }
}

TN_INLINE void add_any_row(variant v, const tn_slide *x, tn_vf *sums, const float *input,
                           tn_vi lanes, const float *weights, size_t tap_stride)
{
    for (size_t k = 0; k < x->kernel; k++, input += x->dilation * TN_PANEL) {
        tn_vf weight = tn_vf_load(weights + k * tap_stride);
        TN_UNROLL
        for (size_t i = 0; i < STRIP; i++)
            tn_vf_add_product(&sums[i], load_input(v, input + i * x->stride * TN_PANEL, lanes),
                              weight);
    }
}

TN_INLINE void sum_strip(variant v, const tn_depthwise_tile *t, const float *corner, tn_vi lanes,
                         const float *weights, tn_vf *sums)
{
    size_t inputs = v.reading == OWN_CHANNELS ? 1 : t->group_inputs, tap_stride = inputs * TN_PANEL;
    size_t row_step = t->y.dilation * t->row_stride;
    if (v.reading == OWN_CHANNELS && v.taps == 3 && t->y.kernel == 3) {
        TN_UNROLL
        for (size_t k = 0; k < 3; k++)
            add_fixed_row(v, sums, corner + k * row_step, lanes, weights + 3 * k * TN_PANEL,
                          TN_PANEL);
        return;
    }
    for (size_t k = 0; k < t->y.kernel;
         k++, corner += row_step, weights += t->x.kernel * tap_stride)
        for (size_t i = 0; i < inputs; i++)
            if (v.taps > 0)
                add_fixed_row(v, sums, corner + i, lanes, weights + i * TN_PANEL, tap_stride);
            else
                add_any_row(v, &t->x, sums, corner + i, lanes, weights + i * TN_PANEL, tap_stride);
}

TN_NOINLINE void store_edge(const tn_vf *sums, size_t count, size_t width, float *output,
                            size_t stride)
{
    for (size_t i = 0; i < TN_MIN(count, STRIP); i++)
        tn_vf_store_upto(output + i * stride, sums[i], width);
}

/* One row of outputs, for the channels from `lane` on. */
TN_INLINE void convolve_row(variant v, const tn_depthwise_tile *t, size_t y, size_t lane)
{
    const tn_epilogue *e = &t->epilogue;
    size_t width = t->channels - lane, stride = t->output_stride;
    const float *input = t->input + y * t->y.stride * t->row_stride + t->sources[lane];
    tn_vi lanes;
    memcpy(&lanes, t->sources + lane, sizeof lanes);
    lanes -= t->sources[lane];
    float *output = t->output + y * t->x.output * stride + lane;
    for (size_t x = 0; x < t->x.output; x += STRIP) {
        tn_vf sums[STRIP], bias = e->bias ? tn_vf_load_upto(e->bias + lane, width) : tn_vf_zero();
        TN_UNROLL
        for (int i = 0; i < STRIP; i++)
            sums[i] = bias;
        sum_strip(v, t, input, lanes, t->weights + lane, sums);
        if (e->activation.kind == TN_ACTIVATION_CLIP) {
            TN_UNROLL
            for (int i = 0; i < STRIP; i++)
                sums[i] = tn_vf_clamp(sums[i], tn_vf_splat(e->activation.alpha),
                                      tn_vf_splat(e->activation.beta));
        }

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
                convolve_row((variant){__VA_ARGS__}, t, y, lane);                                  \
    }

CONVOLVE(own_3, OWN_CHANNELS, 3, 1)
CONVOLVE(own_3_halving, OWN_CHANNELS, 3, 2)
CONVOLVE(own_5, OWN_CHANNELS, 5, 1)
CONVOLVE(own_5_halving, OWN_CHANNELS, 5, 2)
CONVOLVE(own_7, OWN_CHANNELS, 7, 1)
CONVOLVE(own_any, OWN_CHANNELS, 0, 0)
CONVOLVE(one_3, ONE_CHANNEL, 3, 1)
CONVOLVE(one_3_halving, ONE_CHANNEL, 3, 2)
CONVOLVE(one_any, ONE_CHANNEL, 0, 0)
CONVOLVE(near_3, NEAR_CHANNELS, 3, 1)
CONVOLVE(near_3_halving, NEAR_CHANNELS, 3, 2)
CONVOLVE(any_3, ANY_CHANNELS, 3, 1)
CONVOLVE(any_any, ANY_CHANNELS, 0, 0)

static void convolve(const tn_depthwise_tile *t)
{
    size_t taps = t->x.dilation == 1 ? t->x.kernel : 0, stride = t->x.stride;
    bool is_usual = taps == 3 && stride <= 2;
    if (t->group_outputs % TN_LANES == 0)
        (!is_usual ? one_any : stride == 1 ? one_3 : one_3_halving)(t);
    else if (t->group_inputs > 1 && t->group_inputs <= 4 && is_usual)
        (stride == 1 ? near_3 : near_3_halving)(t);
    else if (t->group_outputs > 1)
        (taps == 3 && stride == 1 ? any_3 : any_any)(t);
    else if (is_usual)
        (stride == 1 ? own_3 : own_3_halving)(t);
    else if (taps == 5 && stride <= 2)
        (stride == 1 ? own_5 : own_5_halving)(t);
    else
        (taps == 7 && stride == 1 ? own_7 : own_any)(t);

    if (tn_epilogue_needs_finish(&t->epilogue))
        tn_finish_epilogue(&t->epilogue, t->y.output * t->x.output, t->channels, t->output,
                           t->output_stride);
}

static void activate(tn_activation activation, size_t count, float *floats)
{
    tn_finish_epilogue(&(tn_epilogue){.activation = activation}, 1, count, floats, count);
}

const tn_depthwise_kernels TN_ISA(tn_depthwise_kernels_for) = {convolve, activate};

/* Choosing the 8-bit product for this processor, and laying weights out for it. */
#include <string.h>

#include "kernels/int8.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

bool tn_has_quad_products(tn_isa isa)
{
#if defined(__x86_64__)
    unsigned a = 0, b = 0, c = 0, d = 0;
    if (isa == TN_ISA_AVX512)
        return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (c & 1U << 11);
    return isa == TN_ISA_AVX2 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & 1U << 4);
#elif defined(__aarch64__) && defined(__linux__)
    return isa == TN_ISA_NEON && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
#elif defined(__aarch64__) && defined(__APPLE__)
    return isa == TN_ISA_NEON;
#else
    (void)isa;
    return false;
#endif
}

bool tn_int8_extras_pay(const tn_int8_layer *layer, size_t count)
{
    /* In instructions for a vector of results. */
    double depth = (double)tn_int8_depth(layer), columns = (double)layer->group_outputs;
    double extras = 3.5 * (double)count / columns / (double)layer->groups;
    double turning = 7 + 1.75 * depth / columns;
    return extras + turning < 0.4 * depth;
}

const tn_int8_product_kernels *tn_choose_int8_products(tn_isa isa, const tn_int8_layer *layer)
{
    if (tn_has_quad_products(isa))
        return tn_int8_quad_kernels_for(isa);
    const tn_int8_product_kernels *pairs = tn_int8_pair_kernels_for(isa);
    bool caps = (isa == TN_ISA_AVX2 || isa == TN_ISA_AVX512) && tn_int8_extras_pay(layer, 0) &&
                !tn_int8_is_depthwise(layer) && !tn_int8_suits_winograd(pairs, layer);
    return caps ? tn_int8_capped_kernels_for(isa) : pairs;
}

size_t tn_int8_packed_size(const tn_int8_product_kernels *kernels, const tn_int8_layer *layer)
{
    size_t depth = tn_int8_depth(layer);
    if (tn_int8_is_depthwise(layer))
        return tn_packed_count(depth, layer->groups) * sizeof(float);
    if (tn_int8_suits_winograd(kernels, layer))
        return TN_INT8_POINTS * tn_round_up(layer->group_outputs, TN_PANEL) *
               tn_round_up(layer->group_inputs, 2) * sizeof(int16_t);
    return layer->groups * tn_round_up(layer->group_outputs, TN_PANEL) *
           tn_round_up(depth, kernels->terms);
}

/* As floats in panels, with nothing left to make up for. */
static void pack_depthwise(const tn_int8_layer *layer, const tn_int8_source *source, float *packed)
{
    size_t taps = tn_int8_depth(layer);
    for (size_t n = 0; n < layer->groups; n++)
        for (size_t tap = 0; tap < taps; tap++) {
            int code =
                source->codes[n * source->output_stride + tap * source->tap_stride] ^ source->flip;
            packed[(n / TN_PANEL * taps + tap) * TN_PANEL + n % TN_PANEL] =
                (float)(code - source->zeros[n]);
        }
}

static void spread_weights(int a, int b, int c, int *out)
{
    out[0] = 2 * a;
    out[1] = a + b + c;
    out[2] = a - b + c;
    out[3] = 2 * c;
}

/* Twice Winograd's G along each axis, which keeps them whole: [point][column / TN_PANEL]
 * [input / 2][TN_PANEL][2], with nothing left to make up for. */
static void pack_winograd(const tn_int8_layer *layer, const tn_int8_source *source, int16_t *packed)
{
    size_t inputs = tn_round_up(layer->group_inputs, 2);
    size_t point_size = tn_round_up(layer->group_outputs, TN_PANEL) * inputs;
    for (size_t n = 0; n < layer->group_outputs; n++)
        for (size_t c = 0; c < layer->group_inputs; c++) {
            const uint8_t *codes =
                source->codes + n * source->output_stride + c * source->input_stride;
            int w[9], half[3][4];
            for (size_t tap = 0; tap < 9; tap++)
                w[tap] = (codes[tap * source->tap_stride] ^ source->flip) - source->zeros[n];
            for (size_t y = 0; y < 3; y++)
                spread_weights(w[3 * y], w[3 * y + 1], w[3 * y + 2], half[y]);
            int16_t *out = packed + n / TN_PANEL * TN_PANEL * inputs + c / 2 * 2 * TN_PANEL +
                           n % TN_PANEL * 2 + c % 2;
            for (size_t x = 0; x < 4; x++) {
                int whole[4];
                spread_weights(half[0][x], half[1][x], half[2][x], whole);
                for (size_t y = 0; y < 4; y++)
                    out[(4 * y + x) * point_size] = (int16_t)whole[y];
            }
        }
}

/* As signed bytes, which are 128 less than the unsigned codes. */
static int32_t pack_column(const tn_int8_product_kernels *kernels, const tn_int8_layer *layer,
                           tn_int8_source source, int8_t *column)
{
    size_t taps = layer->down.kernel * layer->across.kernel, inputs = layer->group_inputs;
    size_t last_term = kernels->terms - 1, k = 0;
    int32_t sum = 0;
    for (size_t tap = 0; tap < taps; tap++)
        for (size_t c = 0; c < inputs; c++, k++) {
            int weight =
                (source.codes[tap * source.tap_stride + c * source.input_stride] ^ source.flip) -
                128;
            column[(k & ~last_term) * TN_PANEL + (k & last_term)] = (int8_t)weight;
            sum += weight;
        }
    return sum;
}

void tn_int8_pack(const tn_int8_product_kernels *kernels, const tn_int8_layer *layer,
                  const tn_int8_source *source, void *packed, int32_t *sums, int32_t *zeros)
{
    size_t outputs = layer->groups * layer->group_outputs;
    size_t size = tn_int8_packed_size(kernels, layer);
    memset(packed, 0, size);
    memset(sums, 0, outputs * sizeof *sums);
    memset(zeros, 0, outputs * sizeof *zeros);
    if (tn_int8_is_depthwise(layer)) {
        pack_depthwise(layer, source, packed);
        return;
    }
    if (tn_int8_suits_winograd(kernels, layer)) {
        pack_winograd(layer, source, packed);
        return;
    }
    size_t depth = tn_round_up(tn_int8_depth(layer), kernels->terms);
    for (size_t n = 0; n < outputs; n++) {
        size_t group = n / layer->group_outputs, within = n % layer->group_outputs;
        int8_t *column = (int8_t *)packed + group * (size / layer->groups) +
                         within / TN_PANEL * TN_PANEL * depth + within % TN_PANEL * kernels->terms;
        tn_int8_source own = *source;
        own.codes += n * source->output_stride;
        sums[n] = pack_column(kernels, layer, own, column);
        zeros[n] = source->zeros[n] - 128;
    }
}

size_t tn_int8_take_extras(const tn_int8_product_kernels *kernels, const tn_int8_layer *layer,
                           void *packed, tn_int8_extra *extras, size_t *starts)
{
    size_t lanes = tn_ceil_div(tn_int8_depth(layer), kernels->terms), count = 0;
    int8_t *panel = packed;
    for (size_t group = 0; group < layer->groups; group++)
        for (size_t column = 0; column < layer->group_outputs; column += TN_PANEL) {
            if (extras && column % TN_INT8_COLUMNS == 0)
                *starts++ = count;
            count += kernels->extras->take(panel, lanes, column % TN_INT8_COLUMNS,
                                           extras ? extras + count : NULL);
            panel += lanes * kernels->terms * TN_PANEL;
        }
    if (extras)
        *starts = count;
    return count;
}

/* The sum of (a - za) (w - zw) is that of a w, less za sum(w), less zw sum(a), plus depth za zw.
 * Its parts may wrap; the whole does not. */
void tn_int8_offsets(const tn_int8_product_kernels *kernels, const tn_int8_layer *layer,
                     const int32_t *sums, const int32_t *zeros, const int32_t *bias,
                     int32_t *offsets)
{
    int64_t zero = layer->coding.zero - kernels->shift, depth = (int64_t)tn_int8_depth(layer);
    int64_t surplus = tn_int8_is_depthwise(layer) ? TN_ROUNDER_BITS : 0;
    for (size_t n = 0, outputs = layer->groups * layer->group_outputs; n < outputs; n++)
        offsets[n] = (int32_t)(uint32_t)((bias ? bias[n] : 0) - surplus +
                                         zero * (depth * zeros[n] - sums[n]));
}

/* All that 8-bit layers do besides the product: finishing sums, and conversions. */
#include "kernels/int8.h"

#include "kernels/simd/vec_activation.h"
#include "kernels/simd/vec_integer.h"

#define EACH_VECTOR(v)                                                                             \
    TN_UNROLL                                                                                      \
    for (size_t v = 0; (v) < TN_CODE_VECTORS; (v)++)

/* The codes that are encoded together, from four vectors, and how many runs of sixteen they are. */
#define BATCH sizeof(tn_vb)
#define RUNS (BATCH / 16)

/* Turns numbers that are counted in steps of the scale into codes. */
typedef struct encoder {
    tn_vf highest;
    tn_code_limits limits;
} encoder;

TN_INLINE encoder encoder_of(tn_coding coding, const tn_activation *clip)
{
    tn_bounds bounds = tn_bounds_of(clip);
    tn_vf least = tn_vf_splat((float)-coding.zero), most = tn_vf_splat((float)(255 - coding.zero));
    tn_vf highest = tn_vf_clamp(bounds.high, least, most);
    int lowest = tn_vf_to_nearest(tn_vf_clamp(bounds.low, least, highest))[0] + coding.zero;
    return (encoder){highest, tn_code_limits_of(coding.zero, (uint8_t)lowest, coding.flip)};
}

/* None of the steps may be NaN. */
TN_INLINE tn_vb encode(const encoder *e, const tn_vf steps[4])
{
    tn_vi levels[4];
    TN_UNROLL
    for (size_t v = 0; v < 4; v++)
        levels[v] = tn_vf_to_nearest(tn_vf_min(e->highest, steps[v]));
    return tn_vb_narrow(levels, &e->limits);
}

/* Gives the codes less their zero point. Each is first put in the low bits of TN_ROUNDER. */
TN_INLINE void decode(const uint8_t *p, size_t count, tn_coding coding, tn_vf *steps)
{
    uint8_t padded[16];
    if (count < 16)
        tn_codes_store(padded, tn_codes_load(p, count), 16);
    EACH_VECTOR (v)
        steps[v] = (tn_vf)(tn_vi_load_codes((count < 16 ? padded : p) + v * TN_LANES) ^
                           (TN_ROUNDER_BITS | coding.flip)) -
                   (TN_ROUNDER + (float)coding.zero);
}

/* ---- Finishing a tile ------------------------------------------------------------------------ */

/* What the rows of a tile share, over some runs of sixteen columns. */
typedef struct band {
    const int32_t *sums, *row_sums;
    size_t stride, vectors;
    bool has_zeros;
    tn_vu offsets[4], zeros[4];
    tn_vf scales[4], biases[4];
} band;

/* Clang unrolls only loops whose count is plainly constant. */
#define EACH_VECTOR_OF(b, v)                                                                       \
    TN_UNROLL                                                                                      \
    for (size_t v = 0; (v) < 4; (v)++)                                                             \
        if ((v) < (b).vectors)

TN_INLINE band band_of(const tn_int8_output *out, const tn_int8_tile *tile, size_t at, size_t runs,
                       bool has_zeros)
{
    band b = {tile->sums + at, tile->row_sums, tile->stride, runs * TN_CODE_VECTORS,
              .has_zeros = has_zeros};
    EACH_VECTOR_OF (b, v) {
        size_t column = tile->column + at + v * TN_LANES;
        b.offsets[v] = (tn_vu)tn_vi_load(out->offsets + column);
        b.zeros[v] = has_zeros ? (tn_vu)tn_vi_load(out->weight_zeros + column) : (tn_vu){0};
        b.scales[v] = tn_vf_load(out->scales + column);
        b.biases[v] = tn_vf_load(out->epilogue.bias + column);
    }
    return b;
}

TN_INLINE tn_vi true_sums(const band *b, size_t row, size_t v)
{
    tn_vu sums = (tn_vu)tn_vi_load(b->sums + row * b->stride + v * TN_LANES) + b->offsets[v];
    return (tn_vi)(b->has_zeros ? sums - b->zeros[v] * (uint32_t)b->row_sums[row] : sums);
}

TN_INLINE tn_vf scaled_sums(const band *b, size_t row, size_t v)
{
    return tn_vf_fma(tn_vi_to_float(true_sums(b, row, v)), b->scales[v], b->biases[v]);
}

/* A narrow band fills a batch from several rows, or else repeats one: `step` is 1 or 0. */
TN_INLINE void finish_batch(const band *b, size_t row, size_t step, size_t width, const encoder *e,
                            uint8_t *to, size_t stride)
{
    size_t runs = b->vectors / TN_CODE_VECTORS;
    tn_vf steps[4];
    TN_UNROLL
    for (size_t v = 0; v < 4; v++)
        steps[v] = scaled_sums(b, row + v / b->vectors * step, v % b->vectors);
    tn_vb codes = encode(e, steps);
    TN_UNROLL
    for (size_t i = 0; i < RUNS; i++)
        if (i == 0 || (step == 1 && i * runs < RUNS))
            tn_vb_store_runs(to + (row + i) * stride, codes, i * runs, runs, width);
}

TN_INLINE void finish_codes(band b, size_t rows, size_t width, encoder e, uint8_t *to,
                            size_t stride)
{
    size_t row = 0, together = 4 / b.vectors;
    for (; row + together <= rows; row += together)
        finish_batch(&b, row, 1, width, &e, to, stride);
    for (; together > 1 && row < rows; row++)
        finish_batch(&b, row, 0, width, &e, to, stride);
}

TN_INLINE void finish_floats(band b, size_t rows, size_t width, tn_epilogue e, float *to,
                             size_t stride)
{
    bool adds = e.residual && !e.residual_last, clips = e.activation.kind == TN_ACTIVATION_CLIP;
    tn_bounds bounds = tn_bounds_of(&e.activation);
    for (size_t row = 0; row < rows; row++)
        EACH_VECTOR_OF (b, v) {
            size_t at = TN_MIN(v * TN_LANES, width);
            tn_vf y = scaled_sums(&b, row, v);
            if (adds)
                y += tn_vf_load_upto(e.residual + row * e.residual_stride + at, width - at);
            if (clips)
                y = tn_vf_clamp(y, bounds.low, bounds.high);
            tn_vf_store_upto(to + row * stride + at, y, width - at);
        }
}

TN_INLINE void finish_sums(band b, size_t rows, size_t width, float *to, size_t stride)
{
    for (size_t row = 0; row < rows; row++)
        EACH_VECTOR_OF (b, v) {
            size_t at = TN_MIN(v * TN_LANES, width);
            tn_vf_store_upto(to + row * stride + at, (tn_vf)true_sums(&b, row, v), width - at);
        }
}

TN_INLINE void finish_band(const tn_int8_output *out, const tn_int8_tile *tile, const encoder *e,
                           size_t at, size_t runs, size_t width, bool has_zeros)
{
    band b = band_of(out, tile, at, runs, has_zeros);
    size_t first = tile->row * out->stride + tile->column + at;
    if (out->result == TN_GIVE_CODES)
        finish_codes(b, tile->rows, width, *e, (uint8_t *)out->data + first, out->stride);
    else if (out->result == TN_GIVE_FLOATS)
        finish_floats(b, tile->rows, width,
                      tn_epilogue_at(out->epilogue, tile->row, tile->column + at),
                      (float *)out->data + first, out->stride);
    else
        finish_sums(b, tile->rows, width, (float *)out->data + first, out->stride);
}

TN_NOINLINE void finish_any_band(const tn_int8_output *out, const tn_int8_tile *tile,
                                 const encoder *e, size_t at)
{
    finish_band(out, tile, e, at, 1, TN_MIN(tile->columns - at, 16), out->weight_zeros != NULL);
}

static void finish(const tn_int8_output *out, const tn_int8_tile *tile)
{
    const encoder e = encoder_of(out->coding, &out->epilogue.activation);
    size_t at = 0;
    TN_UNROLL
    for (size_t runs = RUNS; runs > 0; runs /= 2)
        for (; at + 16 * runs <= tile->columns && !out->weight_zeros; at += 16 * runs)
            finish_band(out, tile, &e, at, runs, 16 * runs, false);
    for (; at < tile->columns; at += 16)
        finish_any_band(out, tile, &e, at);

    if (out->result == TN_GIVE_FLOATS && tn_epilogue_needs_finish(&out->epilogue)) {
        tn_epilogue rest = tn_epilogue_at(out->epilogue, tile->row, tile->column);
        tn_finish_epilogue(&rest, tile->rows, tile->columns,
                           (float *)out->data + tile->row * out->stride + tile->column,
                           out->stride);
    }
}

/* ---- Depthwise layers ------------------------------------------------------------------------ */

TN_INLINE void decode_pixels(const uint8_t *codes, size_t stride, size_t pixels, size_t channels,
                             tn_coding coding, float *floats)
{
    for (; pixels > 0; pixels--, codes += stride, floats += TN_PANEL) {
        tn_vf steps[TN_CODE_VECTORS];
        decode(codes, channels, coding, steps);
        EACH_VECTOR (v)
            tn_vf_store(floats + v * TN_LANES, steps[v]);
    }
}

TN_INLINE void clear_pixels(float *floats, size_t first, size_t end)
{
    for (size_t x = first; x < end; x++)
        EACH_VECTOR (v)
            tn_vf_store(floats + x * TN_PANEL + v * TN_LANES, tn_vf_in_order(tn_vf_zero()));
}

static void decode_patch(const tn_int8_layer *layer, const tn_patch *patch, float *floats)
{
    const tn_coding coding = layer->coding;
    const tn_patch p = *patch;
    tn_span rows = tn_span_inside(p.y, 1, p.rows, layer->height);
    tn_span columns = tn_span_inside(p.x, 1, p.columns, layer->width);
    size_t width = columns.end - columns.first, cleared = 0;
    for (size_t row = rows.first; row < rows.end && width > 0; row++) {
        size_t line = p.item * layer->height + (size_t)p.y + row;
        size_t pixel = line * layer->width + (size_t)p.x + columns.first;
        size_t first = row * p.columns + columns.first;
        const uint8_t *codes = layer->input + pixel * layer->groups + p.channel;
        clear_pixels(floats, cleared, first);
        if (p.channels == TN_PANEL) /* a copy without the test in its loop */
            decode_pixels(codes, layer->groups, width, TN_PANEL, coding, floats + first * TN_PANEL);
        else
            decode_pixels(codes, layer->groups, width, p.channels, coding,
                          floats + first * TN_PANEL);
        cleared = first + width;
    }
    clear_pixels(floats, cleared, p.rows * p.columns);
}

static void make_whole(size_t count, float *floats)
{
    for (size_t i = 0; i < count; i += TN_LANES)
        tn_vi_store(floats + i, tn_vf_to_int(tn_vf_load(floats + i)) + TN_ROUNDER_BITS);
}

/* ---- Conversions ----------------------------------------------------------------------------- */

TN_INLINE tn_vf load_floats(const float *x, size_t at, size_t count)
{
    return at < count ? tn_vf_load_upto(x + at, count - at) : tn_vf_zero();
}

/* NaN gets the lowest code. */
TN_INLINE void quantize_batch(size_t count, const float *x, float scale, const encoder *e,
                              uint8_t *y)
{
    tn_vf steps[4];
    TN_UNROLL
    for (size_t v = 0; v < 4; v++) {
        steps[v] = load_floats(x, v * TN_LANES, count) / scale;
        steps[v] = tn_vf_select(tn_vf_is_nan(steps[v]), tn_vf_splat(-255), steps[v]);
    }
    tn_vb_store_runs(y, encode(e, steps), 0, RUNS, count);
}

static void quantize(size_t count, const float *x, tn_coding coding, uint8_t *y)
{
    const encoder e = encoder_of(coding, &(tn_activation){0});
    size_t i = 0;
    for (; i + BATCH <= count; i += BATCH)
        quantize_batch(BATCH, x + i, coding.scale, &e, y + i);
    if (i < count)
        quantize_batch(count - i, x + i, coding.scale, &e, y + i);
}

static void dequantize(size_t count, const uint8_t *x, tn_coding coding, float *y)
{
    for (size_t i = 0; i < count; i += 16) {
        tn_vf steps[TN_CODE_VECTORS];
        decode(x + i, count - i, coding, steps);
        EACH_VECTOR (v)
            if (i + v * TN_LANES < count)
                tn_vf_store_upto(y + i + v * TN_LANES, steps[v] * coding.scale,
                                 count - i - v * TN_LANES);
    }
}

TN_INLINE void add_batch(size_t count, const uint8_t *a, const uint8_t *b, const tn_coding *codings,
                         const encoder *e, uint8_t *y)
{
    tn_vf steps[4], left[TN_CODE_VECTORS], right[TN_CODE_VECTORS];
    TN_UNROLL
    for (size_t run = 0; run < RUNS; run++) {
        size_t at = TN_MIN(16 * run, count);
        decode(a + at, count - at, codings[0], left);
        decode(b + at, count - at, codings[1], right);
        EACH_VECTOR (v)
            steps[run * TN_CODE_VECTORS + v] =
                (left[v] * codings[0].scale + right[v] * codings[1].scale) / codings[2].scale;
    }
    tn_vb_store_runs(y, encode(e, steps), 0, RUNS, count);
}

static void add(size_t count, const uint8_t *a, const uint8_t *b, const tn_coding *codings,
                tn_activation clip, uint8_t *y)
{
    const tn_coding own[] = {codings[0], codings[1], codings[2]}; /* which no store can change */
    clip.alpha /= own[2].scale;
    clip.beta /= own[2].scale;
    const encoder e = encoder_of(own[2], &clip);
    size_t i = 0;
    for (; i + BATCH <= count; i += BATCH)
        add_batch(BATCH, a + i, b + i, own, &e, y + i);
    if (i < count)
        add_batch(count - i, a + i, b + i, own, &e, y + i);
}

static void cover(size_t count, const float *x, float *range)
{
    enum { WAYS = 4 };
    tn_vf low[WAYS], high[WAYS];
    for (int way = 0; way < WAYS; way++) {
        low[way] = tn_vf_splat(range[0]);
        high[way] = tn_vf_splat(range[1]);
    }
    for (size_t i = 0; i < count; i += (size_t)WAYS * TN_LANES) {
        TN_UNROLL
        for (size_t way = 0; way < WAYS; way++) {
            tn_vf v = load_floats(x, i + way * TN_LANES, count);
            low[way] = tn_vf_select(v < low[way], v, low[way]);
            high[way] = tn_vf_select(v > high[way], v, high[way]);
        }
    }
    for (int way = 0; way < WAYS; way++) {
        range[0] = fminf(range[0], tn_vf_lowest(low[way]));
        range[1] = fmaxf(range[1], tn_vf_highest(high[way]));
    }
}

const tn_int8_kernels TN_ISA(tn_int8_kernels_for) = {finish,     decode_patch, make_whole, quantize,
                                                     dequantize, add,          cover};

/* All that 8-bit layers do besides the product: finishing sums, depthwise windows, and conversions.
 */
#include "kernels/int8.h"

#include "kernels/simd/vec_activation.h"
#include "kernels/simd/vec_integer.h"

#define EACH_VECTOR(v)                                                                             \
    TN_UNROLL                                                                                      \
    for (size_t v = 0; (v) < TN_CODE_VECTORS; (v)++)

/* Adding this leaves a small number in the low bits, rounded to the nearest with ties to even. */
#define ROUNDER 0x1.8p23F
#define ROUNDER_BITS 0x4b400000

/* Turns numbers that are counted in steps of the scale into codes. */
typedef struct encoder {
    tn_vf low, high;
    tn_vi zero;
    uint8_t flip;
} encoder;

TN_INLINE encoder encoder_of(tn_coding coding, const tn_activation *clip)
{
    tn_bounds bounds = tn_bounds_of(clip);
    tn_vf least = tn_vf_splat((float)-coding.zero), most = tn_vf_splat((float)(255 - coding.zero));
    return (encoder){tn_vf_clamp(bounds.low, least, most), tn_vf_clamp(bounds.high, least, most),
                     (tn_vi){0} + (coding.zero - ROUNDER_BITS), coding.flip};
}

/* No step may be NaN. */
TN_INLINE tn_vi level_of(const encoder *e, tn_vf steps)
{
    return (tn_vi)((tn_vu)(tn_vf_clamp(steps, e->low, e->high) + ROUNDER) + (tn_vu)e->zero);
}

TN_INLINE tn_codes encode(const encoder *e, const tn_vf *steps)
{
    tn_vi levels[TN_CODE_VECTORS];
    EACH_VECTOR(v) levels[v] = level_of(e, steps[v]);
    return tn_codes_narrow(levels) ^ e->flip;
}

/* Gives the codes less their zero point. */
TN_INLINE void decode(const uint8_t *p, size_t count, tn_coding coding, tn_vf *steps)
{
    tn_vi codes[TN_CODE_VECTORS];
    tn_codes_widen(tn_codes_load(p, count) ^ coding.flip, codes);
    EACH_VECTOR(v) steps[v] = tn_vi_to_float(codes[v] - coding.zero);
}

/* ---- Finishing a tile ------------------------------------------------------------------------ */

#define ROWS_AT_ONCE 3

TN_INLINE tn_vi true_sums(const tn_int8_output *out, const tn_int8_tile *tile, size_t row,
                          size_t at)
{
    tn_vu sums = (tn_vu)tn_vi_load(tile->sums + row * TN_INT8_COLUMNS + at) +
                 (tn_vu)tn_vi_load(out->offsets + tile->column + at);
    if (out->weight_zeros)
        sums -= (tn_vu)tn_vi_load(out->weight_zeros + tile->column + at) *
                (uint32_t)tile->row_sums[row];
    return (tn_vi)sums;
}

TN_INLINE tn_vf scaled_sums(const tn_int8_output *out, const tn_int8_tile *tile, size_t row,
                            size_t at)
{
    return tn_vf_fma(tn_vi_to_float(true_sums(out, tile, row, at)),
                     tn_vf_load(out->scales + tile->column + at),
                     tn_vf_load(out->epilogue.bias + tile->column + at));
}

/* Each stage is done for several rows before the next, because one row's is a long chain. */
TN_INLINE void finish_code_rows(const tn_int8_output *out, const tn_int8_tile *tile,
                                const encoder *e, size_t first, size_t rows, size_t at)
{
    uint8_t *codes = (uint8_t *)out->data + (tile->row + first) * out->stride + tile->column + at;
    tn_vf steps[ROWS_AT_ONCE][TN_CODE_VECTORS];
    tn_vi levels[ROWS_AT_ONCE][TN_CODE_VECTORS];
    TN_UNROLL
    for (size_t i = 0; i < rows; i++)
        EACH_VECTOR(v) steps[i][v] = scaled_sums(out, tile, first + i, at + v * TN_LANES);
    TN_UNROLL
    for (size_t i = 0; i < rows; i++)
        EACH_VECTOR(v) levels[i][v] = level_of(e, steps[i][v]);
    TN_UNROLL
    for (size_t i = 0; i < rows; i++)
        tn_codes_store(codes + i * out->stride, tn_codes_narrow(levels[i]) ^ e->flip,
                       tile->columns - at);
}

TN_INLINE void finish_codes(const tn_int8_output *out, const tn_int8_tile *tile, const encoder *e)
{
    for (size_t at = 0; at < tile->columns; at += 16) {
        size_t row = 0;
        for (; row + ROWS_AT_ONCE <= tile->rows; row += ROWS_AT_ONCE)
            finish_code_rows(out, tile, e, row, ROWS_AT_ONCE, at);
        for (; row < tile->rows; row++)
            finish_code_rows(out, tile, e, row, 1, at);
    }
}

TN_INLINE void finish_words(const tn_int8_output *out, const tn_int8_tile *tile)
{
    float *words = (float *)out->data + tile->row * out->stride + tile->column;
    tn_epilogue epilogue = tn_epilogue_at(out->epilogue, tile->row, tile->column);
    tn_bounds bounds = tn_bounds_of(&epilogue.activation);
    for (size_t row = 0; row < tile->rows; row++)
        for (size_t at = 0; at < tile->columns; at += TN_LANES) {
            tn_vf y = (tn_vf)true_sums(out, tile, row, at);
            if (out->result == TN_GIVE_FLOATS) {
                y = scaled_sums(out, tile, row, at);
                if (epilogue.residual && !epilogue.residual_last)
                    y += tn_vf_load_upto(epilogue.residual + row * epilogue.residual_stride + at,
                                         tile->columns - at);
                y = tn_vf_clamp(y, bounds.low, bounds.high);
            }
            tn_vf_store_upto(words + row * out->stride + at, y, tile->columns - at);
        }
    if (tn_epilogue_needs_finish(&epilogue))
        tn_finish_epilogue(&epilogue, tile->rows, tile->columns, words, out->stride);
}

/* It works on copies, since a store of bytes could otherwise change anything. */
static void finish(const tn_int8_output *output, const tn_int8_tile *whole)
{
    const tn_int8_output out = *output;
    const tn_int8_tile tile = *whole;
    encoder e = encoder_of(out.coding, &out.epilogue.activation);
    if (out.result != TN_GIVE_CODES)
        finish_words(&out, &tile);
    else if (!out.weight_zeros) // NOLINT(bugprone-branch-clone): a copy without the test in its
                                // loop
        finish_codes(&out, &tile, &e);
    else
        finish_codes(&out, &tile, &e);
}

/* ---- Depthwise layers ------------------------------------------------------------------------ */

#define SLAB_VECTORS TN_MIN(TN_INT8_SLAB / TN_LANES, 4)
#define PIXELS_AT_ONCE 3

TN_INLINE void clear_pixels(float *room, size_t first, size_t end)
{
    for (size_t x = first; x < end; x++)
        memset(room + x * TN_INT8_SLAB, 0, TN_INT8_SLAB * sizeof *room);
}

TN_INLINE void decode_line(const uint8_t *input, size_t line, tn_span inside, size_t channels,
                           size_t count, tn_coding coding, float *room)
{
    for (size_t x = inside.first; x < inside.end; x++) {
        tn_vf steps[TN_CODE_VECTORS] = {0};
        if (count > 0)
            decode(input + (line + x) * channels, count, coding, steps);
        EACH_VECTOR(v) tn_vf_store(room + x * TN_INT8_SLAB + v * TN_LANES, steps[v]);
    }
}

/* Decodes the pixels that a patch of outputs reads, as room[rows][columns][slab]. */
static void decode_patch(const tn_int8_layer *layer, const tn_patch *patch, size_t rows,
                         size_t columns, float *room)
{
    const tn_coding coding = layer->coding;
    size_t channels = layer->groups, left = channels - patch->channel;
    ptrdiff_t top = patch->y * (ptrdiff_t)layer->down.stride - layer->down.pad;
    ptrdiff_t first = patch->x * (ptrdiff_t)layer->across.stride - layer->across.pad;
    for (size_t row = 0; row < rows; row++, room += columns * TN_INT8_SLAB) {
        size_t y = (size_t)top + row;
        tn_span inside =
            y < layer->height ? tn_span_inside(first, 1, columns, layer->width) : (tn_span){0};
        size_t line = (patch->item * layer->height + y) * layer->width + (size_t)first;
        clear_pixels(room, 0, inside.first);
        clear_pixels(room, inside.end, columns);
        for (size_t c = 0; c < TN_INT8_SLAB; c += 16) {
            const uint8_t *input = layer->input + patch->channel + TN_MIN(c, left);
            size_t count = left - TN_MIN(c, left);
            if (count >= 16) /* a copy without the test in its loop */
                decode_line(input, line, inside, channels, 16, coding, room + c);
            else
                decode_line(input, line, inside, channels, count, coding, room + c);
        }
    }
}

TN_INLINE void sum_windows(int pixels, const float *room, size_t step, const size_t *offsets,
                           size_t taps, const float *weights, int32_t *sums)
{
    tn_vf acc[PIXELS_AT_ONCE][SLAB_VECTORS] = {0};
    for (size_t tap = 0; tap < taps; tap++) {
        TN_UNROLL
        for (size_t j = 0; j < SLAB_VECTORS; j++) {
            tn_vf weight = tn_vf_load(weights + tap * TN_INT8_SLAB + j * TN_LANES);
            TN_UNROLL
            for (int i = 0; i < pixels; i++)
                acc[i][j] = tn_vf_fma(tn_vf_load(room + i * step + offsets[tap] + j * TN_LANES),
                                      weight, acc[i][j]);
        }
    }
    TN_UNROLL
    for (int i = 0; i < pixels; i++) {
        TN_UNROLL
        for (size_t j = 0; j < SLAB_VECTORS; j++)
            tn_vi_store(sums + (size_t)i * TN_INT8_COLUMNS + j * TN_LANES, tn_vf_to_int(acc[i][j]));
    }
}

static void sum_line(size_t pixels, const float *room, size_t step, const size_t *offsets,
                     size_t taps, const float *weights, int32_t *sums)
{
    for (size_t c = 0; c < TN_INT8_SLAB; c += (size_t)SLAB_VECTORS * TN_LANES)
        for (size_t x = 0; x < pixels; x += PIXELS_AT_ONCE) {
            TN_UNROLL
            for (int count = PIXELS_AT_ONCE; count > 0; count--)
                if (TN_MIN(pixels - x, PIXELS_AT_ONCE) == (size_t)count)
                    sum_windows(count, room + x * step + c, step, offsets, taps, weights + c,
                                sums + x * TN_INT8_COLUMNS + c);
        }
}

static void depthwise(const tn_int8_layer *layer, const tn_patch *patch, float *room)
{
    const tn_slide *down = &layer->down, *across = &layer->across;
    size_t rows = tn_int8_span(down, patch->rows), columns = tn_int8_span(across, patch->columns);
    size_t offsets[TN_INT8_MOST_TAPS], taps = 0, step = across->stride * TN_INT8_SLAB;
    for (size_t ky = 0; ky < down->kernel; ky++)
        for (size_t kx = 0; kx < across->kernel; kx++)
            offsets[taps++] =
                (ky * down->dilation * columns + kx * across->dilation) * TN_INT8_SLAB;
    decode_patch(layer, patch, rows, columns, room);

    const float *weights = (const float *)layer->weights + patch->channel * taps;
    _Alignas(64) int32_t sums[TN_INT8_PATCH * TN_INT8_COLUMNS];
    for (size_t row = 0; row < patch->rows; row++) {
        size_t line = patch->item * down->output + (size_t)patch->y + row;
        sum_line(patch->columns, room + row * down->stride * columns * TN_INT8_SLAB, step, offsets,
                 taps, weights, sums);
        finish(&layer->output, &(tn_int8_tile){sums, NULL, line * across->output + (size_t)patch->x,
                                               patch->columns, patch->channel, patch->channels});
    }
}

/* ---- Conversions ----------------------------------------------------------------------------- */

TN_INLINE tn_vf load_floats(const float *x, size_t at, size_t count)
{
    return at < count ? tn_vf_load_upto(x + at, count - at) : tn_vf_zero();
}

/* NaN gets the lowest code. */
static void quantize(size_t count, const float *x, tn_coding coding, uint8_t *y)
{
    encoder e = encoder_of(coding, &(tn_activation){0});
    for (size_t i = 0; i < count; i += 16) {
        tn_vf steps[TN_CODE_VECTORS];
        EACH_VECTOR(v) steps[v] = load_floats(x, i + v * TN_LANES, count) / coding.scale;
        EACH_VECTOR(v) steps[v] = tn_vf_select(tn_vf_is_nan(steps[v]), e.low, steps[v]);
        tn_codes_store(y + i, encode(&e, steps), count - i);
    }
}

static void dequantize(size_t count, const uint8_t *x, tn_coding coding, float *y)
{
    for (size_t i = 0; i < count; i += 16) {
        tn_vf steps[TN_CODE_VECTORS];
        decode(x + i, count - i, coding, steps);
        EACH_VECTOR(v)
        if (i + v * TN_LANES < count)
            tn_vf_store_upto(y + i + v * TN_LANES, steps[v] * coding.scale,
                             count - i - v * TN_LANES);
    }
}

static void add(size_t count, const uint8_t *a, const uint8_t *b, const tn_coding *codings,
                tn_activation clip, uint8_t *y)
{
    const tn_coding left = codings[0], right = codings[1], sum = codings[2];
    clip.alpha /= sum.scale;
    clip.beta /= sum.scale;
    encoder e = encoder_of(sum, &clip);
    for (size_t i = 0; i < count; i += 16) {
        tn_vf steps[TN_CODE_VECTORS], others[TN_CODE_VECTORS];
        decode(a + i, count - i, left, steps);
        decode(b + i, count - i, right, others);
        EACH_VECTOR(v) steps[v] = (steps[v] * left.scale + others[v] * right.scale) / sum.scale;
        tn_codes_store(y + i, encode(&e, steps), count - i);
    }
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

const tn_int8_kernels TN_ISA(tn_int8_kernels_for) = {finish,     depthwise, quantize,
                                                     dequantize, add,       cover};

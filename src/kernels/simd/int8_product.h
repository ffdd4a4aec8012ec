/* The 8-bit product, for a file that defines TERMS, SHIFT, TARGET, KERNELS, the type `term`, and
 * store_terms(), load_weights() and add_products(). */
#pragma once

#include "kernels/int8.h"

#define PANEL (TN_LANES == 16 ? 32 : 16)
#define VECTORS (PANEL / TN_LANES)

/* Works in whole vectors, so it overwrites up to fifteen terms too many. It reads past the codes
 * too, but never past `end`. */
TN_INLINE term *put_codes(term *out, const uint8_t *codes, size_t count, const uint8_t *end,
                          uint8_t flip)
{
    for (size_t i = 0; i < count; i += 16)
        store_terms(out + i, tn_codes_load(codes + i, (size_t)(end - codes) - i) ^ flip);
    return out + count;
}

TN_INLINE term *put_padding(term *out, size_t count, uint8_t code)
{
    for (size_t i = 0; i < count; i += 16)
        store_terms(out + i, (tn_codes){0} + code);
    return out + count;
}

typedef struct window {
    const uint8_t *image, *end; /* the item's first pixel, at the group's channel */
    size_t channels;
    ptrdiff_t y, x;
    uint8_t flip, padding;
} window;

TN_INLINE term *put_window(const tn_int8_layer *layer, const window *w, term *out)
{
    const tn_slide *across = &layer->across;
    size_t inputs = layer->group_inputs;
    tn_span inside = tn_span_inside(w->x, across->dilation, across->kernel, layer->width);
    /* Neighbouring taps are neighbours in memory, unless they skip pixels or channels. */
    size_t run = across->dilation == 1 && layer->groups == 1 ? inside.end - inside.first : 1;
    for (size_t ky = 0; ky < layer->down.kernel; ky++) {
        size_t y = (size_t)w->y + ky * layer->down.dilation;
        if (y >= layer->height) {
            out = put_padding(out, across->kernel * inputs, w->padding);
            continue;
        }
        out = put_padding(out, inside.first * inputs, w->padding);
        for (size_t kx = inside.first; kx < inside.end; kx += run) {
            size_t pixel = y * layer->width + (size_t)w->x + kx * across->dilation;
            out = put_codes(out, w->image + pixel * w->channels, run * inputs, w->end, w->flip);
        }
        out = put_padding(out, (across->kernel - inside.end) * inputs, w->padding);
    }
    return out;
}

static int32_t sum_terms(const term *terms, size_t count)
{
    int32_t sum = 0;
    size_t i = 0;
    for (; i + 32 <= count; i += 32) /* a loop of fixed length becomes vector code */
        for (size_t j = 0; j < 32; j++)
            sum += terms[i + j];
    for (; i < count; i++)
        sum += terms[i];
    return sum;
}

static void gather(const tn_int8_layer *shared, size_t group, size_t pixel, size_t count,
                   int32_t *rows, size_t stride, int32_t *row_sums)
{
    const tn_int8_layer copy = *shared, *layer = &copy; /* which no store below can change */
    size_t channels = layer->groups * layer->group_inputs;
    size_t item_size = layer->height * layer->width * channels;
    size_t x = pixel % layer->across.output, line = pixel / layer->across.output;
    size_t y = line % layer->down.output, item = line / layer->down.output;
    window w = {.end = layer->input + layer->batch * item_size,
                .channels = channels,
                .flip = layer->coding.flip ^ SHIFT,
                .padding = (uint8_t)(layer->coding.zero ^ SHIFT)};
    for (size_t i = 0; i < count; i++) {
        term *row = (term *)(rows + i * stride);
        w.image = layer->input + item * item_size + group * layer->group_inputs;
        w.y = (ptrdiff_t)(y * layer->down.stride) - layer->down.pad;
        w.x = (ptrdiff_t)(x * layer->across.stride) - layer->across.pad;
        put_padding(put_window(layer, &w, row), TERMS, 0);
        if (row_sums)
            row_sums[i] = sum_terms(row, tn_int8_depth(layer));
        if (++x == layer->across.output) {
            x = 0;
            y = y + 1 == layer->down.output ? 0 : y + 1;
            item += y == 0;
        }
    }
}

TARGET TN_INLINE void multiply_panel(int rows, size_t lanes, const int32_t *a, size_t stride,
                                     const int8_t *w, int32_t *sums)
{
    tn_vi acc[TN_INT8_ROWS][VECTORS] = {0};
    for (size_t k = 0; k < lanes; k++, w += (ptrdiff_t)PANEL * TERMS) {
        tn_vi weights[VECTORS];
        TN_UNROLL
        for (int j = 0; j < VECTORS; j++)
            weights[j] = load_weights(w + (ptrdiff_t)j * TN_LANES * TERMS);
        TN_UNROLL
        for (int i = 0; i < rows; i++) {
            int32_t lane;
            memcpy(&lane, a + i * stride + k, sizeof lane);
            TN_UNROLL
            for (int j = 0; j < VECTORS; j++)
                acc[i][j] = add_products(acc[i][j], (tn_vi){0} + lane, weights[j]);
        }
    }
    TN_UNROLL
    for (int i = 0; i < rows; i++) {
        TN_UNROLL
        for (int j = 0; j < VECTORS; j++)
            tn_vi_store(&sums[i * TN_INT8_COLUMNS + j * TN_LANES], acc[i][j]);
    }
}

TARGET static void multiply(size_t rows, size_t columns, size_t lanes, const int32_t *a,
                            size_t stride, const int8_t *w, int32_t *sums)
{
    for (size_t column = 0; column < columns; column += PANEL, w += lanes * PANEL * TERMS) {
        /* Each count of rows gets its own unrolled copy. */
        TN_UNROLL
        for (int count = TN_INT8_ROWS; count > 0; count--)
            if (rows == (size_t)count)
                multiply_panel(count, lanes, a, stride, w, sums + column);
    }
}

const tn_int8_product_kernels KERNELS = {TERMS, PANEL, SHIFT, gather, multiply};

/* gather() and multiply() of an 8-bit product, for a file that defines SHIFT, the type `term`,
 * store_terms(), and what int8_tile.h needs. */
#pragma once

typedef int8_t weight;
#include "kernels/simd/int8_tile.h"

/* Works in whole vectors, so it overwrites up to fifteen terms too many. It reads past the codes
 * too, but never past `end`. */
TN_INLINE term *put_codes(term *out, const uint8_t *codes, size_t count, const uint8_t *end,
                          uint8_t flip)
{
    size_t i = 0;
    for (; sizeof(term) == 1 && i + sizeof(tn_vb) <= count; i += sizeof(tn_vb))
        tn_vi_store(out + i, (tn_vi)((tn_vb)tn_vi_load(codes + i) ^ flip));
    for (; i < count; i += 16)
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

TN_INLINE void put_window(const tn_int8_layer *layer, const window *w, term *out)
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

/* Whether each window is just the pixel of the same number. */
static bool is_pointwise(const tn_int8_layer *layer)
{
    return tn_int8_depth(layer) == layer->group_inputs && layer->down.stride == 1 &&
           layer->across.stride == 1 && layer->down.pad == 0 && layer->across.pad == 0 &&
           layer->down.output == layer->height && layer->across.output == layer->width;
}

/* Windows side by side that meet no padding, and whose rows each lie in one piece. */
TN_INLINE void put_inner_windows(const tn_int8_layer *layer, const window *w, size_t count,
                                 int32_t *rows, size_t stride)
{
    size_t length = layer->across.kernel * w->channels, step = layer->across.stride * w->channels;
    for (size_t ky = 0; ky < layer->down.kernel; ky++) {
        size_t pixel = ((size_t)w->y + ky * layer->down.dilation) * layer->width + (size_t)w->x;
        for (size_t i = 0; i < count; i++)
            put_codes((term *)(rows + i * stride) + ky * length,
                      w->image + pixel * w->channels + i * step, length, w->end, w->flip);
    }
}

/* How many of those start at `w`. */
TN_INLINE size_t count_inner_windows(const tn_int8_layer *layer, const window *w)
{
    size_t end = (size_t)w->x + layer->across.kernel;
    if (layer->groups > 1 || layer->across.dilation > 1 || w->x < 0 || w->y < 0 ||
        end > layer->width || (size_t)w->y + tn_int8_span(&layer->down, 1) > layer->height)
        return 0;
    return (layer->width - end) / layer->across.stride + 1;
}

static void gather_windows(const tn_int8_layer *shared, window w, size_t pixel, size_t count,
                           int32_t *rows, size_t stride)
{
    const tn_int8_layer copy = *shared, *layer = &copy; /* which no store below can change */
    size_t item_size = layer->height * layer->width * w.channels;
    size_t x = pixel % layer->across.output, line = pixel / layer->across.output;
    size_t y = line % layer->down.output;
    w.image += line / layer->down.output * item_size;
    for (size_t done; count > 0; count -= done, rows += done * stride, x += done) {
        if (x == layer->across.output) {
            x = 0;
            y = y + 1 == layer->down.output ? 0 : y + 1;
            w.image += y == 0 ? item_size : 0;
        }
        w.y = (ptrdiff_t)(y * layer->down.stride) - layer->down.pad;
        w.x = (ptrdiff_t)(x * layer->across.stride) - layer->across.pad;
        done = TN_MIN(count_inner_windows(layer, &w), TN_MIN(count, layer->across.output - x));
        if (done > 0)
            put_inner_windows(layer, &w, done, rows, stride);
        else
            put_window(layer, &w, (term *)rows);
        done = TN_MAX(done, 1);
    }
}

/* Terms that fill up a row's last lane are unspecified, and meet weights of 0. */
static void gather(const tn_int8_layer *layer, size_t group, size_t pixel, size_t count,
                   int32_t *rows, size_t stride, int32_t *row_sums)
{
    size_t depth = tn_int8_depth(layer), channels = layer->groups * layer->group_inputs;
    const window w = {.image = layer->input + group * layer->group_inputs,
                      .end = layer->input + layer->batch * layer->height * layer->width * channels,
                      .channels = channels,
                      .flip = layer->coding.flip ^ SHIFT,
                      .padding = (uint8_t)(layer->coding.zero ^ SHIFT)};
    if (is_pointwise(layer))
        for (size_t i = 0; i < count; i++)
            put_codes((term *)(rows + i * stride), w.image + (pixel + i) * channels, depth, w.end,
                      w.flip);
    else
        gather_windows(layer, w, pixel, count, rows, stride);
    for (size_t i = 0; row_sums && i < count; i++)
        row_sums[i] = sum_terms((const term *)(rows + i * stride), depth);
}

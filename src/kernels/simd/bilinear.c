/* Bilinear resizing: input rows are stretched once, and pairs of them blended. */
#include "kernels/bilinear.h"
#include "kernels/simd/vec.h"

TN_INLINE void blend(size_t count, const float *weights, const float *a, const float *b, float *to)
{
    tn_vf first = tn_vf_splat(weights[0]), second = tn_vf_splat(weights[1]);
    for (size_t i = 0; i < count; i += TN_LANES) {
        tn_vf x = tn_vf_load_upto(a + i, count - i), y = tn_vf_load_upto(b + i, count - i);
        tn_vf_store_upto(to + i, tn_vf_fma(x, first, y * second), count - i);
    }
}

static void stretch_row(const tn_bilinear *r, const float *from, float *to)
{
    const tn_blend *at = r->columns;
    size_t channels = r->channels;
    if (channels == 1)
        for (size_t x = 0; x < r->width; x++, at++)
            to[x] = from[at->sources[0]] * at->weights[0] + from[at->sources[1]] * at->weights[1];
    else
        for (size_t x = 0; x < r->width; x++, at++)
            blend(channels, at->weights, from + at->sources[0] * channels,
                  from + at->sources[1] * channels, to + x * channels);
}

static void resize(const tn_bilinear *r, tn_span rows, float *buffer)
{
    /* The two sources of a row are neighbours or the same, so their parity gives each a place. */
    size_t length = r->width * r->channels, held[] = {SIZE_MAX, SIZE_MAX};
    for (size_t row = rows.first; row < rows.end; row++) {
        const tn_blend *at = &r->rows[row % r->height];
        const float *stretched[2];
        for (int i = 0; i < 2; i++) {
            size_t source = row / r->height * r->input_height + at->sources[i];
            float *place = buffer + source % 2 * length;
            if (held[source % 2] != source)
                stretch_row(r, r->input + source * r->input_width * r->channels, place);
            held[source % 2] = source;
            stretched[i] = place;
        }
        blend(length, at->weights, stretched[0], stretched[1], r->output + row * length);
    }
}

const tn_bilinear_kernels TN_ISA(tn_bilinear_kernels_for) = {resize};

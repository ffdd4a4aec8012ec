/* Gathering the pixels of an image, and shuffling their channels. */
#include "kernels/image.h"
#include "kernels/gemm.h"
#include "kernels/simd/vec_activation.h"

/* Pixels of one part, a constant distance apart, and where they go. */
typedef struct run {
    const float *from;
    float *to;
    size_t pixels, channels, from_stride, to_stride;
    const float *scale, *shift;
} run;

static void copy_run(run r)
{
    if (r.from_stride == r.channels && r.to_stride == r.channels)
        memcpy(r.to, r.from, r.pixels * r.channels * sizeof(float));
    else if (r.channels == TN_PANEL)
        for (size_t i = 0; i < r.pixels; i++)
            memcpy(r.to + i * r.to_stride, r.from + i * r.from_stride, TN_PANEL * sizeof(float));
    else
        for (size_t i = 0; i < r.pixels; i++, r.from += r.from_stride, r.to += r.to_stride)
            for (size_t c = 0; c < r.channels; c += TN_LANES)
                tn_vf_store_upto(r.to + c, tn_vf_load_upto(r.from + c, r.channels - c),
                                 r.channels - c);
}

TN_INLINE void adjust_vector(run r, size_t c, size_t count, const tn_bounds *bounds)
{
    tn_vf scale = r.scale ? tn_vf_load_upto(r.scale + c, count) : tn_vf_splat(1);
    /* Not fused: a norm's shift cancels the rounded product of its mean exactly. */
    tn_vf x = tn_vf_load_upto(r.from + c, count) * scale;
    if (r.shift)
        x += tn_vf_load_upto(r.shift + c, count);
    tn_vf_store_upto(r.to + c, bounds ? tn_vf_clamp(x, bounds->low, bounds->high) : x, count);
}

TN_INLINE void adjust_pixels(run r, const tn_bounds *bounds)
{
    size_t whole = r.channels - r.channels % TN_LANES;
    for (size_t i = 0; i < r.pixels; i++, r.from += r.from_stride, r.to += r.to_stride) {
        for (size_t c = 0; c < whole; c += TN_LANES)
            adjust_vector(r, c, TN_LANES, bounds);
        if (whole < r.channels)
            adjust_vector(r, whole, r.channels - whole, bounds);
    }
}

/* A gate and a batch norm each get a copy without the tests in its loop. */
static void adjust_run(run r, tn_activation activation)
{
    tn_bounds bounds = tn_bounds_of(&activation);
    if (r.scale && !r.shift && activation.kind == TN_ACTIVATION_NONE)
        adjust_pixels(r, NULL);
    else if (r.scale && r.shift) // NOLINT(bugprone-branch-clone)
        adjust_pixels(r, &bounds);
    else
        adjust_pixels(r, &bounds);
}

/* With few channels, whole vectors are stored, and each pixel overwrites the last one's excess. */
static void interleave_planes(run r, size_t plane)
{
    size_t i = 0;
    if (r.from_stride == 1 && r.channels >= TN_LANES) {
        TN_ISA(tn_gemm_kernels_for)
            .transpose(r.channels, r.pixels, r.from, plane, r.to, r.to_stride);
        return;
    }
    for (; r.from_stride == 1 && i + TN_LANES <= r.pixels; i += TN_LANES) {
        tn_vf square[TN_LANES];
        TN_UNROLL
        for (size_t c = 0; c < TN_LANES; c++)
            square[c] = c < r.channels ? tn_vf_load(r.from + c * plane + i) : tn_vf_zero();
        tn_vf_transpose(square);
        TN_UNROLL
        for (size_t j = 0; j < TN_LANES; j++)
            tn_vf_store(r.to + (i + j) * r.to_stride, square[j]);
    }
    for (; i < r.pixels; i++)
        for (size_t c = 0; c < r.channels; c++)
            r.to[i * r.to_stride + c] = r.from[c * plane + i * r.from_stride];
}

/* Gathers `count` pixels inside the image, from pixel number `pixel` on. */
static void gather_run(const tn_image *image, const tn_patch *p, size_t pixel, size_t count,
                       float *out, size_t stride)
{
    if (image->is_planar) {
        size_t plane = image->depth * image->height * image->width;
        size_t planes_before = p->item * (image->channels - 1) + p->channel;
        const float *from = image->parts->data + planes_before * plane + pixel;
        interleave_planes((run){from, out, count, p->channels, p->step, stride, NULL, NULL}, plane);
        return;
    }
    bool adjusts = image->scale || image->shift || image->activation.kind != TN_ACTIVATION_NONE;
    size_t start = 0, end = p->channel + p->channels;
    for (const tn_image_part *part = image->parts; start < end; start += part++->channels) {
        size_t first = TN_MAX(start, p->channel), stop = TN_MIN(start + part->channels, end);
        if (first >= stop)
            continue;
        run r = {part->data + pixel * part->stride + (first - start),
                 out + (first - p->channel),
                 count,
                 stop - first,
                 part->stride * p->step,
                 stride,
                 image->scale ? image->scale + p->item * image->scale_stride + first : NULL,
                 image->shift ? image->shift + p->item * image->shift_stride + first : NULL};
        if (adjusts)
            adjust_run(r, image->activation);
        else
            copy_run(r);
    }
}

static void clear(float *out, size_t first, size_t end, size_t stride)
{
    if (first < end)
        memset(out + first * stride, 0, (end - first) * stride * sizeof(float));
}

static void gather(const tn_image *image, const tn_patch *p, float *out, size_t stride)
{
    tn_span rows = tn_span_inside(p->y, p->step, p->rows, image->height);
    tn_span columns = tn_span_inside(p->x, p->step, p->columns, image->width);
    size_t width = columns.end - columns.first, cleared = 0;
    if (p->z < 0 || (size_t)p->z >= image->depth || width == 0)
        rows.end = rows.first;
    /* Whole rows follow each other, both here and there. */
    bool whole_rows = width == image->width && width == p->columns && (p->step == 1 || width == 1);
    size_t joined = whole_rows ? rows.end - rows.first : 1;

    for (size_t row = rows.first; row < rows.end; row += joined) {
        size_t first = row * p->columns + columns.first;
        size_t pixel = tn_pixel_at(image, p->item, (size_t)p->z, (size_t)p->y + row * p->step,
                                   (size_t)p->x + columns.first * p->step);
        clear(out, cleared, first, stride);
        gather_run(image, p, pixel, joined * width, out + first * stride, stride);
        cleared = first + joined * width;
    }
    clear(out, cleared, p->rows * p->columns, stride);
}

/* Interleaves two lists of floats. */
static void zip(size_t count, const float *a, const float *b, float *to)
{
    tn_vi halves = tn_vi_iota() >> 1, is_odd = (tn_vi_iota() & 1) != 0;
    for (size_t i = 0; i < count; i += TN_LANES / 2) {
        size_t left = count - i;
        tn_vf even = tn_vf_permute(tn_vf_load_upto(a + i, left), halves);
        tn_vf odd = tn_vf_permute(tn_vf_load_upto(b + i, left), halves);
        tn_vf_store_upto(to + 2 * i, tn_vf_select(is_odd, odd, even), 2 * left);
    }
}

static void shuffle(size_t pixels, size_t groups, size_t members, const float *from, float *to)
{
    for (size_t i = 0; i < pixels; i++, from += groups * members, to += groups * members) {
        if (groups == 2)
            zip(members, from, from + members, to);
        else
            TN_ISA(tn_gemm_kernels_for).transpose(groups, members, from, members, to, groups);
    }
}

const tn_image_kernels TN_ISA(tn_image_kernels_for) = {gather, shuffle};

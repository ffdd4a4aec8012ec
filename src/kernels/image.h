/* Channels-last images as convolutions and pools read them. Strides count floats. */
#pragma once

#include "base/pool.h"
#include "kernels/activation.h"
#include "kernels/isa.h"
#include "kernels/layout.h"

/* Some channels of every pixel. */
typedef struct tn_image_part {
    const float *data;
    size_t channels, stride;
} tn_image_part;

/* Pixels in the order [batch][depth][height][width]. A sequence is an image of width 1.
 *
 * An image need not exist in memory: its channels are those of its parts side by side, so that
 * concatenating and slicing copy nothing, and each is read as activation(x * scale + shift). */
typedef struct tn_image {
    size_t batch, depth, height, width, channels;
    const tn_image_part *parts;
    size_t part_count;
    bool is_planar; /* its one part is [batch][channels][depth][height][width] */

    const float *scale, *shift;        /* one for each channel, or NULL */
    size_t scale_stride, shift_stride; /* between the items of the batch; may be 0 */
    tn_activation activation;          /* a clip, or none */
} tn_image;

/* Whether its pixels can be read where they are. */
static inline bool tn_image_is_plain(const tn_image *image)
{
    return image->part_count == 1 && !image->is_planar && !image->scale && !image->shift &&
           image->activation.kind == TN_ACTIVATION_NONE;
}

/* The same pixels as one list for each item, or as one in all if nothing tells the items apart. */
static inline tn_image tn_image_as_sequence(tn_image image)
{
    image.height *= image.depth * image.width;
    image.depth = image.width = 1;
    if (!image.is_planar && image.scale_stride == 0 && image.shift_stride == 0) {
        image.height *= image.batch;
        image.batch = 1;
    }
    return image;
}

/* The number of a pixel, counting through the whole batch. */
static inline size_t tn_pixel_at(const tn_image *image, size_t item, size_t z, size_t y, size_t x)
{
    return ((item * image->depth + z) * image->height + y) * image->width + x;
}

/* A rectangle that may reach outside the image, where all is zero. */
typedef struct tn_patch {
    size_t item;
    ptrdiff_t z, y, x;
    size_t rows, columns, step; /* it takes every `step`th row and column */
    size_t channel, channels;
} tn_patch;

/* How a window moves along one axis: tap k of output o reads o * stride + k * dilation - pad. */
typedef struct tn_slide {
    size_t output, kernel, stride, dilation;
    ptrdiff_t pad, pad_end;
} tn_slide;

enum { TN_DEPTH, TN_HEIGHT, TN_WIDTH, TN_IMAGE_AXES };

/* The i below `count` for which start + i * step lies in [0, size). */
static inline tn_span tn_span_inside(ptrdiff_t start, size_t step, size_t count, size_t size)
{
    size_t before = start < 0 ? (size_t)-start : 0;
    size_t within = start < (ptrdiff_t)size ? (size_t)((ptrdiff_t)size - start) : 0;
    if (step > 1) {
        before = tn_ceil_div(before, step);
        within = tn_ceil_div(within, step);
    }
    size_t end = TN_MIN(within, count);
    return (tn_span){TN_MIN(before, end), end};
}

/* The floats after its result that gather() may overwrite. */
#define TN_GATHER_SLACK 16

typedef struct tn_image_kernels {
    /* Copies a patch to out[rows][columns][stride]. Floats past its channels are unspecified. */
    void (*gather)(const tn_image *image, const tn_patch *patch, float *out, size_t stride);
    /* A channel shuffle of each pixel: to[pixels][members][groups] = from[pixels][groups][members].
     */
    void (*shuffle)(size_t pixels, size_t groups, size_t members, const float *from, float *to);
} tn_image_kernels;

TN_DECLARE_KERNELS(tn_image_kernels, tn_image_kernels_for)

/* What a kernel that divides its own work needs from its caller. */
typedef struct tn_workspace {
    tn_isa isa;
    tn_pool *pool;
    /* Uninitialized memory aligned to 64 bytes, until the kernel returns. If it gives NULL, the
     * kernel gives false. */
    void *(*take)(void *context, size_t count, size_t size);
    void *context;
} tn_workspace;

/* Reading or writing a float takes about as long as this many multiply-adds of a product. */
#define TN_MOVE_WORK 4

/* How many tasks to make of that many multiply-adds: none too small to repay handing it out, and a
 * few for each thread, so that the others can make up for one that is held up. */
static inline size_t tn_task_count(const tn_workspace *space, double work)
{
    const double least_work = 100000, most_each = 4;
    size_t threads = (size_t)tn_pool_threads(space->pool);
    if (threads == 1 || work < least_work * (double)threads)
        return (size_t)TN_MAX(TN_MIN(work / least_work, (double)threads), 1);
    return threads * (size_t)TN_MIN(work / least_work / (double)threads, most_each);
}

/* A buffer for each thread, with no cache line shared. */
typedef struct tn_thread_buffers {
    float *floats;
    size_t stride;
} tn_thread_buffers;

static inline bool tn_take_buffers(const tn_workspace *space, size_t floats, tn_thread_buffers *out)
{
    out->stride = tn_round_up(floats + TN_GATHER_SLACK, TN_PANEL);
    out->floats = space->take(space->context, out->stride,
                              (size_t)tn_pool_threads(space->pool) * sizeof(float));
    return out->floats != NULL;
}

static inline float *tn_buffer_of(tn_thread_buffers buffers, int thread)
{
    return buffers.floats + (size_t)thread * buffers.stride;
}

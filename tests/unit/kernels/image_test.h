/* Random images and windows, for the tests of convolution and pooling kernels. */
#pragma once

#include "kernel_test.h"
#include "kernels/image.h"

/* The guarded buffers of one case. */
typedef struct test_memory {
    uint64_t seed;
    float *buffers[64];
    size_t sizes[64], count;
    tn_image_part parts[3];
} test_memory;

static inline float *take_floats(test_memory *memory, size_t count)
{
    assert_true(memory->count < TN_COUNT(memory->buffers));
    memory->sizes[memory->count] = count;
    return memory->buffers[memory->count++] = random_floats(&memory->seed, count);
}

/* A workspace full of NaN, so that relying on what it holds spoils the result. */
static inline void *take_memory(void *memory, size_t count, size_t size)
{
    size_t floats = tn_ceil_div(count * size, sizeof(float));
    return memset(take_floats(memory, floats), GUARD_BYTE, floats * sizeof(float));
}

static inline void release_memory(test_memory *memory)
{
    for (size_t i = 0; i < memory->count; i++)
        free_floats(memory->buffers[i], memory->sizes[i]);
    memory->count = 0;
}

static inline bool one_in(uint64_t *seed, size_t count)
{
    return random_size(seed, 1, count) == 1;
}

static inline tn_slide random_slide(uint64_t *seed, size_t input, size_t largest_kernel,
                                    bool transposed)
{
    tn_slide s = {.kernel = random_size(seed, 1, largest_kernel), .stride = 1, .dilation = 1};
    if (largest_kernel > 1 || one_in(seed, 4)) {
        s.stride = one_in(seed, 2) ? 1 : random_size(seed, 2, 3);
        s.dilation = one_in(seed, 4) ? random_size(seed, 2, 5) : 1;
        s.pad = (ptrdiff_t)random_size(seed, 0, 3);
        s.pad_end = (ptrdiff_t)random_size(seed, 0, 3);
    }
    ptrdiff_t extent = (ptrdiff_t)((s.kernel - 1) * s.dilation + 1), pads = s.pad + s.pad_end;
    if (transposed) {
        ptrdiff_t output = (ptrdiff_t)((input - 1) * s.stride) + extent - pads;
        s.output = (size_t)TN_MAX(output, 1);
    } else {
        s.pad_end += TN_MAX(extent - pads - (ptrdiff_t)input, 0);
        s.output = (size_t)((ptrdiff_t)input + s.pad + s.pad_end - extent) / s.stride + 1;
    }
    return s;
}

/* Sets the sizes of the image, and a window over `rank` of its axes. */
static inline void random_geometry(uint64_t *seed, int rank, size_t size, size_t largest_kernel,
                                   bool transposed, tn_image *image, tn_slide *axes)
{
    size_t *inputs[] = {&image->depth, &image->height, &image->width};
    const bool slides[] = {rank == 3, true, rank >= 2};
    image->batch = random_size(seed, 1, 2);
    for (int i = 0; i < TN_IMAGE_AXES; i++) {
        *inputs[i] = slides[i] ? random_size(seed, 1 + size / 16 * 8, rank == 3 ? 4 : size) : 1;
        axes[i] = slides[i] ? random_slide(seed, *inputs[i], largest_kernel, transposed)
                            : (tn_slide){1, 1, 1, 1, 0, 0};
    }
}

/* Random pixels, now and then with one that is not finite. Unless it `varies`, it is plain. */
static inline void fill_image(test_memory *memory, tn_image *image, size_t channels, bool varies)
{
    uint64_t *seed = &memory->seed;
    size_t pixels = image->batch * image->depth * image->height * image->width;
    image->channels = channels;
    image->parts = memory->parts;
    image->is_planar = varies && one_in(seed, 4);
    varies = varies && !image->is_planar;
    image->part_count = varies && channels >= 3 && one_in(seed, 3) ? 3 : 1;
    for (size_t i = 0; i < image->part_count; i++) {
        tn_span share = tn_share(channels, image->part_count, i);
        size_t width = share.end - share.first;
        size_t stride = width + (!image->is_planar && one_in(seed, 3) ? 5 : 0);
        float *data = take_floats(memory, pixels * stride);
        if (one_in(seed, 6))
            data[random_size(seed, 0, pixels * stride - 1)] = one_in(seed, 2) ? NAN : INFINITY;
        memory->parts[i] = (tn_image_part){data, width, stride};
    }
    if (varies && one_in(seed, 3)) {
        image->scale_stride = one_in(seed, 2) ? channels : 0;
        image->scale = take_floats(memory, image->batch * channels);
        image->shift = one_in(seed, 2) ? take_floats(memory, channels) : NULL;
        image->activation = (tn_activation){one_in(seed, 2) ? TN_ACTIVATION_CLIP : 0, -0.25F, 0.5F};
    }
}

static inline double plain_pixel(const tn_image *image, size_t item, const size_t *at,
                                 size_t channel)
{
    size_t pixel = tn_pixel_at(image, 0, at[0], at[1], at[2]), within = channel;
    size_t plane = image->depth * image->height * image->width;
    const tn_image_part *part = image->parts;
    if (image->is_planar)
        return part->data[(item * image->channels + channel) * plane + pixel];
    for (; within >= part->channels; part++)
        within -= part->channels;
    double x = part->data[(item * plane + pixel) * part->stride + within];
    x *= image->scale ? image->scale[item * image->scale_stride + channel] : 1;
    x += image->shift ? image->shift[item * image->shift_stride + channel] : 0;
    return plain_activation(x, image->activation);
}

static inline size_t output_pixels(const tn_image *image, const tn_slide *axes)
{
    return image->batch * axes[0].output * axes[1].output * axes[2].output;
}

/* Finds the input that a tap of an output pixel reads. False if there is none. */
static inline bool find_input(const tn_image *image, const tn_slide *axes, bool transposed,
                              size_t pixel, size_t tap, size_t *item, size_t *at)
{
    const size_t inputs[] = {image->depth, image->height, image->width};
    for (int i = TN_IMAGE_AXES - 1; i >= 0; i--) {
        const tn_slide *s = &axes[i];
        ptrdiff_t output = (ptrdiff_t)(pixel % s->output), stride = (ptrdiff_t)s->stride;
        ptrdiff_t offset = (ptrdiff_t)(tap % s->kernel * s->dilation) - s->pad;
        ptrdiff_t input = transposed ? (output - offset) / stride : output * stride + offset;
        if (input < 0 || (size_t)input >= inputs[i] || (transposed && (output - offset) % stride))
            return false;
        at[i] = (size_t)input;
        pixel /= s->output;
        tap /= s->kernel;
    }
    *item = pixel;
    return true;
}

/* Checks one case whose axes have at most `size` pixels. */
typedef void (*case_fn)(test_memory *memory, tn_isa isa, tn_pool *pool, size_t size);

/* Most cases are small. A few are large enough to be divided into bands and among threads. */
static inline void try_random_cases(case_fn check, int count)
{
    tn_pool *pool = NULL;
    assert_int_equal(tn_pool_create(3, &pool, NULL), TN_OK);
    FOR_EACH_ISA (isa) {
        test_memory memory = {.seed = 1};
        for (int i = 0; i < count; i++)
            check(&memory, isa, pool, i % 10 == 9 ? 48 : 9);
    }
    tn_pool_free(pool);
}

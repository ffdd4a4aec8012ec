/* Pools, means, channel shuffles and bilinear resizing, against plain loops. */
#include <float.h>

#include "image_test.h"
#include "kernels/bilinear.h"
#include "kernels/pooling.h"

/* Pools read parts, but no planes and no factors. */
static void fill_parts(test_memory *memory, tn_image *image)
{
    size_t channels = random_size(&memory->seed, 1, 80);
    do
        fill_image(memory, image, channels, true);
    while (image->is_planar);
    image->scale = image->shift = NULL;
    image->activation.kind = TN_ACTIVATION_NONE;
}

static double plain_pool(const tn_pooling *p, size_t pixel, size_t channel)
{
    size_t taps = p->axes[0].kernel * p->axes[1].kernel * p->axes[2].kernel, count = 0, item, at[3];
    double sum = 0, highest = -FLT_MAX;
    for (size_t tap = 0; tap < taps; tap++) {
        if (!find_input(&p->input, p->axes, false, pixel, tap, &item, at))
            continue;
        double x = plain_pixel(&p->input, item, at, channel);
        highest = count++ == 0 || x > highest || isnan(x) ? x : highest;
        sum += x;
    }
    if (p->kind == TN_POOL_MAX)
        return highest;
    return sum / (double)(p->kind == TN_POOL_MEAN ? TN_MAX(count, 1) : taps);
}

static void check_pool(test_memory *memory, tn_isa isa, tn_pool *pool, size_t size)
{
    tn_pooling p = {.kind = random_size(&memory->seed, TN_POOL_MAX, TN_POOL_MEAN_WITH_PADS)};
    int rank = (int)random_size(&memory->seed, 1, size > 10 ? 2 : 3);
    random_geometry(&memory->seed, rank, size, 3, false, &p.input, p.axes);
    fill_parts(memory, &p.input);
    size_t channels = p.input.channels, count = output_pixels(&p.input, p.axes) * channels;
    p.output = take_floats(memory, count);
    tn_pool_image(&p, &(tn_workspace){isa, pool, take_memory, memory});
    for (size_t i = 0; i<count; i += count> 3000 ? 101 : 1)
        assert_close(p.output[i], plain_pool(&p, i / channels, i % channels), 1e-6);
    release_memory(memory);
}

static void check_means(test_memory *memory, tn_isa isa, tn_pool *pool, size_t size)
{
    tn_image image = {0};
    tn_slide axes[TN_IMAGE_AXES];
    random_geometry(&memory->seed, 2, size, 1, false, &image, axes);
    fill_parts(memory, &image);
    size_t count = image.batch * image.channels, pixels = image.height * image.width;
    const float *centres = one_in(&memory->seed, 2) ? take_floats(memory, count) : NULL;
    tn_distances terms = {centres, one_in(&memory->seed, 2)};
    float *means = take_floats(memory, count), *alone = take_floats(memory, count);
    assert_true(
        tn_image_means(&image, terms, means, &(tn_workspace){isa, pool, take_memory, memory}));
    assert_true(
        tn_image_means(&image, terms, alone, &(tn_workspace){isa, NULL, take_memory, memory}));
    for (size_t i = 0; i < count; i++) {
        double sum = 0;
        for (size_t pixel = 0; pixel < pixels; pixel++) {
            size_t at[] = {0, pixel / image.width, pixel % image.width};
            double x = plain_pixel(&image, i / image.channels, at, i % image.channels);
            x -= centres ? centres[i] : 0;
            sum += terms.squared ? x * x : x;
        }
        assert_close(means[i], sum / (double)pixels, 1e-6);
        assert_close(means[i], alone[i], 0);
    }
    release_memory(memory);
}

static void check_shuffle(test_memory *memory, tn_isa isa, tn_pool *pool, size_t size)
{
    (void)pool;
    size_t groups = one_in(&memory->seed, 2) ? 2 : random_size(&memory->seed, 1, 9);
    size_t members = random_size(&memory->seed, 1, 35), channels = groups * members;
    float *from = take_floats(memory, size * channels), *to = take_floats(memory, size * channels);
    tn_image_kernels_for(isa)->shuffle(size, groups, members, from, to);
    for (size_t i = 0; i < size * channels; i++) {
        size_t channel = i % channels;
        assert_true(to[i] == from[i - channel + channel % groups * members + channel / groups]);
    }
    release_memory(memory);
}

static void random_blends(uint64_t *seed, size_t count, size_t inputs, tn_blend *blends)
{
    for (size_t i = 0; i < count; i++) {
        size_t first = random_size(seed, 0, inputs - 1);
        float share = (float)random_size(seed, 0, 8) / 8;
        blends[i] = (tn_blend){{(uint32_t)first, (uint32_t)TN_MIN(first + 1, inputs - 1)},
                               {share, 1 - share}};
    }
}

static void check_bilinear(test_memory *memory, tn_isa isa, tn_pool *pool, size_t size)
{
    (void)pool;
    uint64_t *seed = &memory->seed;
    tn_blend rows[9], columns[64];
    tn_bilinear r = {.planes = 2,
                     .input_height = 3,
                     .input_width = 5,
                     .height = TN_COUNT(rows),
                     .width = size,
                     .rows = rows,
                     .columns = columns};
    r.channels = one_in(seed, 3) ? 1 : random_size(seed, 2, 35);
    random_blends(seed, r.height, r.input_height, rows);
    random_blends(seed, r.width, r.input_width, columns);
    size_t length = r.width * r.channels, count = r.planes * r.height * length;
    r.input = take_floats(memory, r.planes * r.input_height * r.input_width * r.channels);
    r.output = take_floats(memory, count);
    tn_bilinear_kernels_for(isa)->resize(&r, (tn_span){0, r.planes * r.height},
                                         take_floats(memory, 2 * length));
    for (size_t i = 0; i < count; i++) {
        const tn_blend *y = &rows[i / length % r.height], *x = &columns[i % length / r.channels];
        double sum = 0;
        for (int corner = 0; corner < 4; corner++) {
            size_t row = i / length / r.height * r.input_height + y->sources[corner / 2];
            size_t pixel = row * r.input_width + x->sources[corner % 2];
            sum += r.input[pixel * r.channels + i % r.channels] * y->weights[corner / 2] *
                   x->weights[corner % 2];
        }
        assert_close(r.output[i], sum, 1e-6);
    }
    release_memory(memory);
}

static void pools_match_plain_loops(void **state)
{
    (void)state;
    try_random_cases(check_pool, 80);
}

static void means_match_plain_loops(void **state)
{
    (void)state;
    try_random_cases(check_means, 30);
}

static void shuffles_match_plain_loops(void **state)
{
    (void)state;
    try_random_cases(check_shuffle, 40);
}

static void resizing_matches_plain_loops(void **state)
{
    (void)state;
    try_random_cases(check_bilinear, 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pools_match_plain_loops),
        cmocka_unit_test(means_match_plain_loops),
        cmocka_unit_test(shuffles_match_plain_loops),
        cmocka_unit_test(resizing_matches_plain_loops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

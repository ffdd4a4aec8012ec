/* Dot products with rows of floats and of small integers, against plain loops. */
#include "kernel_test.h"
#include "kernels/dot.h"
#include "kernels/layout.h"

static uint8_t *random_bytes(uint64_t *seed, size_t count)
{
    uint8_t *bytes = malloc(count);
    if (!bytes)
        abort();
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)random_bits(seed);
    return bytes;
}

static int field(const uint8_t *bytes, size_t index, int bits)
{
    size_t at = index * (size_t)bits;
    return bytes[at / 8] >> at % 8 & ((1 << bits) - 1);
}

static float plain_weight(const tn_block_weights *w, size_t row, size_t k)
{
    size_t blocks = tn_ceil_div(w->depth, w->block_size), block = k / w->block_size;
    float zero = w->zeros ? w->zeros[row * blocks + block] : (float)(1 << (w->bits - 1));
    if (w->zero_codes)
        zero = (float)field(w->zero_codes + row * tn_ceil_div(blocks * (size_t)w->bits, 8), block,
                            w->bits);
    float code = (float)field(w->codes, row * blocks * w->block_size + k, w->bits);
    return (code - zero) * w->scales[row * blocks + block];
}

static void assert_products(const float *x, const float *w, size_t depth, size_t count,
                            const float *y)
{
    for (size_t j = 0; j < count; j++) {
        double sum = 0, magnitude = 0;
        for (size_t k = 0; k < depth; k++) {
            sum += (double)x[k] * w[j * depth + k];
            magnitude += fabs((double)x[k] * w[j * depth + k]);
        }
        assert_true(fabs(y[j] - sum) <= 1e-6 * magnitude);
    }
}

static void check_rows(const tn_dot_kernels *k, const tn_block_weights *w, size_t first,
                       size_t count, uint64_t *seed)
{
    size_t depth = w->depth;
    float *x = random_floats(seed, depth), *floats = random_floats(seed, count * depth);
    float *y = random_floats(seed, count);
    float *packed = random_floats(seed, tn_packed_count(depth, count));
    k->pack_blocks(w, first, count, packed);
    for (size_t i = 0; i < count * depth; i++) {
        size_t row = i / depth,
               at = (row / TN_PANEL * depth + i % depth) * TN_PANEL + row % TN_PANEL;
        floats[i] = plain_weight(w, first + row, i % depth);
        assert_close(packed[at], floats[i], 0);
    }
    free_floats(packed, tn_packed_count(depth, count));
    k->dot_blocks(x, w, first, count, y);
    assert_products(x, floats, depth, count, y);
    memset(y, 0, count * sizeof(float));
    k->dot(x, depth, floats, depth, count, y);
    assert_products(x, floats, depth, count, y);
    free_floats(x, depth);
    free_floats(floats, count * depth);
    free_floats(y, count);
}

static void products_match_plain_ones(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (size_t round = 0; round < 270; round++) {
        size_t rows = random_size(&seed, 1, 40), first = random_size(&seed, 0, rows - 1);
        tn_block_weights w = {.depth = random_size(&seed, 1, 150),
                              .block_size = (size_t)16 << round % 3,
                              .bits = 2 << round / 3 % 3};
        size_t blocks = tn_ceil_div(w.depth, w.block_size), bits = (size_t)w.bits;
        uint8_t *codes = random_bytes(&seed, rows * blocks * w.block_size * bits / 8);
        uint8_t *zero_codes = random_bytes(&seed, rows * tn_ceil_div(blocks * bits, 8));
        float *scales = random_floats(&seed, rows * blocks),
              *zeros = random_floats(&seed, rows * blocks);
        w.codes = codes;
        w.scales = scales;
        w.zero_codes = round / 9 % 3 == 1 ? zero_codes : NULL;
        w.zeros = round / 9 % 3 == 2 ? zeros : NULL;
        FOR_EACH_ISA (isa) {
            check_rows(tn_dot_kernels_for(isa), &w, first, rows - first, &seed);
        }
        free(codes);
        free(zero_codes);
        free_floats(scales, rows * blocks);
        free_floats(zeros, rows * blocks);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(products_match_plain_ones)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

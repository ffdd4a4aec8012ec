/* Products with rows of floats, of 16-bit floats and of small integers, against plain loops. */
#include "kernel_test.h"
#include "kernels/compact.h"
#include "kernels/dot.h"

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

static float plain_weight(const tn_block_source *w, size_t row, size_t k)
{
    size_t blocks = tn_ceil_div(w->depth, w->block_size), block = k / w->block_size;
    float zero =
        w->zeros ? ((const float *)w->zeros)[row * blocks + block] : (float)(1 << (w->bits - 1));
    if (w->zero_codes)
        zero = (float)field(w->zero_codes + row * tn_ceil_div(blocks * (size_t)w->bits, 8), block,
                            w->bits);
    float code = (float)field(w->codes, row * blocks * w->block_size + k, w->bits);
    return (code - zero) * ((const float *)w->scales)[row * blocks + block];
}

static void assert_product(const float *x, const float *w, size_t depth, double slack, float y)
{
    double sum = 0, magnitude = 0;
    for (size_t k = 0; k < depth; k++) {
        sum += (double)x[k] * w[k];
        magnitude += fabs((double)x[k] * w[k]) + slack;
    }
    assert_true(fabs(y - sum) <= 1e-6 * magnitude);
}

/* Inputs are whole numbers that reach 127 in each block, so rounding them changes nothing. */
static void check_products(tn_isa isa, tn_compact w, const float *plain, uint64_t *seed)
{
    size_t rows = random_size(seed, 1, 9), depth = w.depth;
    float *x = random_floats(seed, rows * depth), *y = random_floats(seed, rows * w.columns);
    for (size_t i = 0; i < rows * depth; i++)
        x[i] = i % depth % 16 == 0 ? -127 : (float)random_size(seed, 0, 254) - 127;
    tn_gemm g = tn_dense_gemm(NULL, depth, w.columns);
    g.rows = rows;
    g.a = x;
    g.c = y;
    tn_compact_product p = tn_compact_product_of(isa, w);
    if (rows % 2)
        p.blocks = tn_block_kernels_for(isa);
    void *workspace = random_bytes(seed, tn_compact_workspace(&p, rows, NULL) + 1);
    tn_multiply_compact(&p, &g, workspace, NULL);
    for (size_t i = 0; i < rows * w.columns; i++)
        assert_product(x + i / w.columns * depth, plain + i % w.columns * depth, depth,
                       w.rounds_inputs ? 127 : 0, y[i]);
    tn_dot_kernels_for(isa)->dot(x, depth, plain, depth, w.columns, y);
    for (size_t j = 0; j < w.columns; j++)
        assert_product(x, plain + j * depth, depth, 0, y[j]);
    free(workspace);
    free_floats(x, rows * depth);
    free_floats(y, rows * w.columns);
}

static void blocks_match_plain_products(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (size_t round = 0; round < 162; round++) {
        tn_block_source s = {.depth = random_size(&seed, 1, 150),
                             .columns = random_size(&seed, 1, 40),
                             .block_size = (size_t)16 << round % 3,
                             .bits = 2 << round / 3 % 3};
        size_t blocks = tn_ceil_div(s.depth, s.block_size), bits = (size_t)s.bits;
        uint8_t *codes = random_bytes(&seed, s.columns * blocks * s.block_size * bits / 8);
        uint8_t *zero_codes = random_bytes(&seed, s.columns * tn_ceil_div(blocks * bits, 8));
        float *scales = random_floats(&seed, s.columns * blocks);
        float *zeros = random_floats(&seed, s.columns * blocks);
        s.codes = codes;
        s.scales = scales;
        s.zero_codes = round / 9 % 3 == 1 ? zero_codes : NULL;
        s.zeros = round / 9 % 3 == 2 ? zeros : NULL;
        float *plain = random_floats(&seed, s.columns * s.depth);
        for (size_t i = 0; i < s.columns * s.depth; i++)
            plain[i] = plain_weight(&s, i / s.depth, i % s.depth);

        tn_compact w = tn_compact_blocks(&s);
        void *panels = random_bytes(&seed, tn_compact_bytes(&w));
        tn_pack_blocks(&s, panels);
        w.panels = panels;
        w.rounds_inputs = round / 27 % 2;
        FOR_EACH_ISA (isa) {
            check_products(isa, w, plain, &seed);
        }
        free(panels);
        free(codes);
        free(zero_codes);
        free_floats(plain, s.columns * s.depth);
        free_floats(scales, s.columns * blocks);
        free_floats(zeros, s.columns * blocks);
    }
}

static void halves_match_plain_products(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (size_t round = 0; round < 40; round++) {
        tn_compact w = {.format = round % 2 ? TN_COMPACT_FLOAT16 : TN_COMPACT_BFLOAT16,
                        .depth = 2 * random_size(&seed, 1, 40),
                        .columns = random_size(&seed, 1, 70)};
        size_t count = w.columns * w.depth;
        float *plain = random_floats(&seed, count);
        void *narrow = random_bytes(&seed, 2 * count);
        void *panels = random_bytes(&seed, tn_compact_bytes(&w));
        plain[count - 1] = 0.1F;
        assert_false(tn_narrow_floats(w.format, plain, count, narrow));
        for (size_t i = 0; i < count; i++)
            plain[i] = ldexpf((float)random_size(&seed, 0, 254) - 127, -(int)(i % 25));
        assert_true(tn_narrow_floats(w.format, plain, count, narrow));
        tn_layout_pack(TN_LAYOUT_TRANSPOSED, 1, 2, 2,
                       (int64_t[]){(int64_t)w.columns, (int64_t)w.depth}, narrow, 0,
                       2 * tn_packed_count(w.depth, w.columns), panels);
        tn_pair_rows(&w, panels);
        w.panels = panels;
        FOR_EACH_ISA (isa) {
            check_products(isa, w, plain, &seed);
        }
        free(narrow);
        free(panels);
        free_floats(plain, count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(blocks_match_plain_products),
                                       cmocka_unit_test(halves_match_plain_products)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The matrix product, packing and transposing, against plain loops. */
#include "kernel_test.h"
#include "kernels/gemm.h"

static double plain_product(const tn_gemm *g, const float *w, size_t row, size_t column)
{
    const float *a = g->a + (g->row_offsets ? g->row_offsets[row] : row * g->a_stride);
    double sum = 0;
    for (size_t s = 0; s < (g->segments ? g->segment_count : 1); s++) {
        tn_gemm_segment at = g->segments ? g->segments[s] : (tn_gemm_segment){0, 0};
        for (size_t k = 0; k < g->depth; k++)
            sum +=
                (double)a[at.a_offset + k] * w[(at.w_offset / TN_PANEL + k) * g->columns + column];
    }
    return sum;
}

static void check_product(tn_isa isa, uint64_t *seed, size_t rows, size_t columns, size_t depth,
                          tn_pool *pool)
{
    const tn_gemm_kernels *kernels = tn_gemm_kernels_for(isa);
    bool gathers = random_bits(seed) % 3 == 0;
    size_t whole = gathers ? 2 * depth : depth, a_stride = whole + 3, c_stride = columns + 2;
    size_t counts[] = {rows * a_stride, whole * columns, tn_packed_count(whole, columns),
                       columns,         rows * columns,  rows * c_stride,
                       rows * c_stride, rows * c_stride};
    float *buffers[TN_COUNT(counts)];
    for (size_t i = 0; i < TN_COUNT(counts); i++)
        buffers[i] = random_floats(seed, counts[i]);
    float *a = buffers[0], *w = buffers[1], *packed = buffers[2], *before = buffers[5];
    a[random_size(seed, 0, counts[0] - 1)] = rows % 2 ? NAN : 1;
    kernels->pack(whole, columns, w, columns, packed);

    tn_gemm g = {.rows = rows,
                 .columns = columns,
                 .depth = depth,
                 .a = a,
                 .a_stride = a_stride,
                 .w = packed,
                 .panel_stride = whole * TN_PANEL,
                 .c_stride = c_stride,
                 .accumulate = random_bits(seed) % 3 == 0};
    g.epilogue = random_epilogue(seed, buffers[3], buffers[4], columns);
    size_t offsets[256];
    tn_gemm_segment segments[] = {{depth + 2, 0}, {1, depth * TN_PANEL}};
    if (gathers) {
        for (size_t i = 0; i < rows; i++)
            offsets[i] = (rows - 1 - i) * a_stride;
        g.row_offsets = offsets;
        g.segments = segments;
        g.segment_count = 2;
    }

    g.c = memcpy(buffers[6], before, counts[5] * sizeof(float));
    kernels->multiply(&g);
    for (size_t i = 0; i < counts[5]; i++) {
        size_t row = i / c_stride, column = i % c_stride;
        double want = before[i];
        if (column < columns)
            want = plain_epilogue(plain_product(&g, w, row, column) + (g.accumulate ? want : 0),
                                  &g.epilogue, row, column);
        assert_close(g.c[i], want, 2e-6 * sqrt((double)whole + 100));
    }
    g.c = memcpy(buffers[7], before, counts[5] * sizeof(float));
    tn_gemm_parallel(kernels, &g, pool);
    for (size_t i = 0; i < counts[5]; i++)
        assert_close(buffers[7][i], buffers[6][i], 0);
    for (size_t i = 0; i < TN_COUNT(counts); i++)
        free_floats(buffers[i], counts[i]);
}

static void multiplies_at_every_tile_edge(void **state)
{
    (void)state;
    static const size_t widths[] = {1, 3, 4, 7, 8, 9, 15, 16, 17, 24, 32, 47, 63, 64, 65, 113, 250};
    uint64_t seed = 1;
    FOR_EACH_ISA (isa)
        for (size_t rows = 1; rows <= 14; rows++)
            for (size_t i = 0; i < TN_COUNT(widths); i++)
                check_product(isa, &seed, rows, widths[i], random_size(&seed, 0, 13), NULL);
}

static void gives_the_same_bits_in_blocks_and_on_threads(void **state)
{
    (void)state;
    tn_pool *pool;
    assert_int_equal(tn_pool_create(3, &pool, NULL), TN_OK);
    uint64_t seed = 2;
    FOR_EACH_ISA (isa) {
        check_product(isa, &seed, 250, 37, 40, pool);
        check_product(isa, &seed, 44, 130, 131, pool);
        for (size_t depth = 1030; depth < 2500; depth += 350)
            check_product(isa, &seed, 31, 17, depth, pool);
        check_product(isa, &seed, 1, 515, 200, pool);
        check_product(isa, &seed, 150, 70, 200, pool);
        check_product(isa, &seed, 230, 66, 803, pool);
    }
    tn_pool_free(pool);
}

static void check_transposes(const tn_gemm_kernels *kernels, size_t rows, size_t columns)
{
    uint64_t seed = rows * columns;
    size_t count = rows * columns, packed_count = tn_packed_count(columns, rows);
    float *from = random_floats(&seed, count), *to = random_floats(&seed, count);
    float *packed = random_floats(&seed, packed_count), *want = random_floats(&seed, packed_count);

    kernels->transpose(rows, columns, from, columns, to, rows);
    for (size_t i = 0; i < count; i++)
        assert_true(to[i % columns * rows + i / columns] == from[i]);

    int64_t dims[] = {(int64_t)rows, (int64_t)columns};
    size_t size = packed_count * sizeof(float);
    tn_layout_pack(TN_LAYOUT_TRANSPOSED, 1, sizeof(float), 2, dims, from, 0, size, want);
    kernels->pack_transposed(columns, rows, from, columns, packed);
    assert_memory_equal(packed, want, size);
    kernels->pack(columns, rows, to, rows, packed);
    assert_memory_equal(packed, want, size);

    free_floats(from, count);
    free_floats(to, count);
    free_floats(packed, packed_count);
    free_floats(want, packed_count);
}

static void transposes_and_packs(void **state)
{
    (void)state;
    static const size_t sizes[] = {1, 3, 4, 8, 13, 16, 17, 35, 261};
    FOR_EACH_ISA (isa)
        for (size_t i = 0; i < TN_COUNT(sizes) - 1; i++)
            for (size_t j = 0; j < TN_COUNT(sizes); j++)
                check_transposes(tn_gemm_kernels_for(isa), sizes[i], sizes[j]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(multiplies_at_every_tile_edge),
        cmocka_unit_test(gives_the_same_bits_in_blocks_and_on_threads),
        cmocka_unit_test(transposes_and_packs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

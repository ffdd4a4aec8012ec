/* Strassen's product against a plain one, and the weights and rows that it must not mix. */
#include "kernel_test.h"
#include "kernels/strassen.h"

typedef struct problem {
    tn_gemm gemm;
    float *a, *plain_w, *w;
} problem;

static problem make_problem(size_t rows, size_t depth, size_t columns, uint64_t *seed)
{
    problem p = {.a = random_floats(seed, rows * depth)};
    p.plain_w = random_floats(seed, depth * columns);
    p.w = random_floats(seed, tn_packed_count(depth, columns));
    p.gemm = (tn_gemm){.rows = rows,
                       .columns = columns,
                       .depth = depth,
                       .a = p.a,
                       .a_stride = depth,
                       .w = p.w,
                       .panel_stride = depth * TN_PANEL,
                       .c_stride = columns};
    return p;
}

static void free_problem(problem *p)
{
    const tn_gemm *g = &p->gemm;
    free_floats(p->a, g->rows * g->depth);
    free_floats(p->plain_w, g->depth * g->columns);
    free_floats(p->w, tn_packed_count(g->depth, g->columns));
}

static bool study(tn_isa isa, problem *p)
{
    const tn_gemm *g = &p->gemm;
    uint64_t seed = 0;
    float *workspace = random_floats(&seed, g->depth * TN_PANEL);
    tn_gemm_kernels_for(isa)->pack(g->depth, g->columns, p->plain_w, g->columns, p->w);
    bool accepts = tn_strassen_kernels_for(isa)->accepts(g->depth, g->columns, p->w, workspace);
    free_floats(workspace, g->depth * TN_PANEL);
    return accepts;
}

static float *multiply(tn_isa isa, problem *p, tn_pool *pool)
{
    uint64_t seed = 0;
    p->gemm.c = random_floats(&seed, p->gemm.rows * p->gemm.columns);
    void *workspace = aligned_alloc(64, tn_strassen_workspace(&p->gemm, pool));
    assert_non_null(workspace);
    tn_strassen_parallel(tn_strassen_kernels_for(isa), &p->gemm, 1, workspace, pool);
    free(workspace);
    return p->gemm.c;
}

/* Gives the sum of the terms' magnitudes too, which a plain product's error is a share of. */
static double plain_product(const problem *p, size_t row, size_t column, double *magnitude)
{
    const tn_gemm *g = &p->gemm;
    double sum = *magnitude = 0;
    for (size_t k = 0; k < g->depth; k++) {
        double term = (double)p->a[row * g->depth + k] * p->plain_w[k * g->columns + column];
        sum += term;
        *magnitude += fabs(term);
    }
    return sum;
}

static void check_random_product(tn_isa isa, size_t most_rows, size_t most_steps, tn_pool *pool,
                                 uint64_t *seed)
{
    size_t rows = random_size(seed, TN_MAX(most_rows / 4, TN_STRASSEN_LEAST_ROWS), most_rows);
    size_t columns = random_size(seed, 24, 80);
    size_t depth = TN_STRASSEN_DEPTH_UNIT * random_size(seed, 1, most_steps);
    problem p = make_problem(rows, depth, columns, seed);
    float *bias = random_floats(seed, columns), *residual = random_floats(seed, rows * columns);
    p.gemm.epilogue = random_epilogue(seed, bias, residual, columns);
    assert_true(study(isa, &p));
    memset(p.a + random_size(seed, 0, rows - 1) * depth, 0,
           random_size(seed, 0, depth) * sizeof(float));

    float *alone = multiply(isa, &p, NULL), *shared = multiply(isa, &p, pool);
    assert_memory_equal(alone, shared, rows * columns * sizeof(float));
    for (size_t i = 0; i < rows * columns; i++) {
        double magnitude, sum = plain_product(&p, i / columns, i % columns, &magnitude);
        assert_close(alone[i], plain_epilogue(sum, &p.gemm.epilogue, i / columns, i % columns),
                     1e-6 * (1 + magnitude));
    }
    free_floats(alone, rows * columns);
    free_floats(shared, rows * columns);
    free_floats(residual, rows * columns);
    free_floats(bias, columns);
    free_problem(&p);
}

static void products_match_on_any_number_of_threads(void **state)
{
    (void)state;
    uint64_t seed = 1;
    tn_pool *pool;
    assert_int_equal(tn_pool_create(3, &pool, NULL), TN_OK);
    FOR_EACH_ISA (isa) {
        for (int round = 0; round < 16; round++)
            check_random_product(isa, 45, round % 2 ? 5 : 110, pool, &seed);
        for (int round = 0; round < 4; round++)
            check_random_product(isa, 2 * TN_STRASSEN_MOST_ROWS, 12, pool, &seed);
    }
    tn_pool_free(pool);
}

static void every_kind_of_row_keeps_its_accuracy(void **state)
{
    (void)state;
    enum { DEPTH = 512, COLUMNS = 32 };
    const float scales[] = {1, 1e-6F, 3e6F, 0, 1e-30F, 1e30F, 1, 1, 1, 1, 1};
    size_t rows = 3 * TN_COUNT(scales); /* each kind meets both of its neighbours */
    uint64_t seed = 2;
    problem p = make_problem(rows, DEPTH, COLUMNS, &seed);
    for (size_t i = 0; i < rows * DEPTH; i++)
        p.a[i] = i / DEPTH == 6 ? p.a[i] + 5 : p.a[i] * scales[i / DEPTH % TN_COUNT(scales)];
    p.a[7 * DEPTH] = INFINITY;
    p.a[8 * DEPTH + 1] = NAN;
    p.a[9 * DEPTH + 4] = 100;
    FOR_EACH_ISA (isa) {
        assert_true(study(isa, &p));
        float *c = multiply(isa, &p, NULL);
        for (size_t i = 0; i < rows * COLUMNS; i++) {
            double magnitude, want = plain_product(&p, i / COLUMNS, i % COLUMNS, &magnitude);
            assert_true(isfinite(want) ? fabs(c[i] - want) <= 1e-6 * magnitude
                                       : is_close(c[i], want, 0));
        }
        free_floats(c, rows * COLUMNS);
    }
    free_problem(&p);
}

static void uneven_weights_are_refused(void **state)
{
    (void)state;
    enum { SIZE = 32, FAINT_ROW = 0, FAINT_COLUMN, DIAGONAL, INFINITE, HUGE_ONES, KINDS };
    uint64_t seed = 3;
    for (int kind = 0; kind < KINDS; kind++) {
        problem p = make_problem(1, SIZE, SIZE, &seed);
        for (size_t i = 0; i < (size_t)SIZE * SIZE; i++) {
            size_t row = i / SIZE, column = i % SIZE;
            const float factors[] = {row == 5 ? 0.01F : 1, column == 21 ? 0.01F : 1,
                                     row == column ? 1 / p.plain_w[i] : 0, i == 9 ? INFINITY : 1,
                                     1e15F};
            p.plain_w[i] *= factors[kind];
        }
        FOR_EACH_ISA (isa) {
            assert_false(study(isa, &p));
        }
        free_problem(&p);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_match_on_any_number_of_threads),
        cmocka_unit_test(every_kind_of_row_keeps_its_accuracy),
        cmocka_unit_test(uneven_weights_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Norms, softmax, reductions and rotations against plain loops in doubles. */
#include "kernel_test.h"
#include "kernels/rows.h"

static const size_t lengths[] = {1, 2, 3, 4, 7, 8, 9, 16, 17, 31, 32, 33, 64, 65, 130, 1025, 2100};

typedef void (*check_fn)(const tn_row_kernels *kernels, size_t length, uint64_t *seed);

static void for_each_length(check_fn check)
{
    uint64_t seed = 1;
    FOR_EACH_ISA (isa) {
        for (size_t i = 0; i < 4 * TN_COUNT(lengths); i++)
            check(tn_row_kernels_for(isa), lengths[i / 4], &seed);
    }
}

/* Half of the time, one element is not finite. */
static float *spoiled_floats(uint64_t *seed, size_t count, float scale)
{
    const float odd[] = {NAN, INFINITY, -INFINITY};
    float *x = random_floats(seed, count);
    for (size_t i = 0; i < count; i++)
        x[i] *= scale;
    size_t choice = random_size(seed, 0, 5);
    if (choice < TN_COUNT(odd))
        x[random_size(seed, 0, count - 1)] = odd[choice];
    return x;
}

static double plain_reduce(tn_reduction reduction, const float *x, size_t length, size_t stride)
{
    double result = x[0];
    for (size_t i = 1; i < length; i++) {
        double next = x[i * stride];
        if (reduction == TN_REDUCE_SUM)
            result += next;
        else if (isnan(next) || (reduction == TN_REDUCE_MAX ? next > result : next < result))
            result = next;
    }
    return result;
}

static void check_norm(const tn_row_kernels *k, size_t n, uint64_t *seed)
{
    const float sizes[] = {1, 1e-3F, 1e25F};
    float *x = spoiled_floats(seed, n, sizes[random_size(seed, 0, 2)]);
    float *scale = random_floats(seed, n), *bias = random_floats(seed, n);
    float *y = random_floats(seed, n), *even = random_floats(seed, n);
    bool centred = random_size(seed, 0, 1), is_affine = random_size(seed, 0, 1);
    tn_moments moments = k->moments(x, n, centred, 1e-5F);
    k->normalize(x, n, moments, is_affine ? scale : NULL, is_affine ? bias : NULL, y);
    k->normalize_evenly(x, n, moments, scale[0], bias[0], even);

    double mean = centred ? plain_reduce(TN_REDUCE_SUM, x, n, 1) / (double)n : 0, variance = 0;
    for (size_t i = 0; i < n; i++)
        variance += (x[i] - mean) * (x[i] - mean) / (double)n;
    for (size_t i = 0; i < n; i++) {
        double standard = (x[i] - mean) / sqrt(variance + 1e-5);
        assert_close(y[i], is_affine ? standard * scale[i] + bias[i] : standard, 1e-5);
        assert_close(even[i], standard * scale[0] + bias[0], 1e-5);
    }
    float *all[] = {x, scale, bias, y, even};
    for (size_t i = 0; i < TN_COUNT(all); i++)
        free_floats(all[i], n);
}

static void assert_softmax(const float *x, const float *y, size_t n, size_t stride, bool logarithm)
{
    double highest = plain_reduce(TN_REDUCE_MAX, x, n, stride), total = 0;
    for (size_t i = 0; i < n; i++)
        total += exp(x[i * stride] - highest);
    for (size_t i = 0; i < n; i++) {
        double want = x[i * stride] - highest - log(total);
        assert_close(y[i * stride], logarithm ? want : exp(want), 1e-6);
    }
}

static tn_columns random_columns(size_t length, uint64_t *seed)
{
    size_t count = length < 5 ? random_size(seed, 500, 530) : random_size(seed, 1, 19);
    return (tn_columns){length, count, count + random_size(seed, 0, 2)};
}

static void check_softmax(const tn_row_kernels *k, size_t n, uint64_t *seed)
{
    tn_columns columns = random_columns(n, seed);
    size_t size = (n - 1) * columns.stride + columns.count;
    bool logarithm = random_size(seed, 0, 1);
    float *x = spoiled_floats(seed, size, random_size(seed, 0, 1) ? 3 : 300);
    float *y = random_floats(seed, size), *row = random_floats(seed, n);
    k->softmax_columns(x, columns, logarithm, y);
    for (size_t j = 0; j < columns.count; j++)
        assert_softmax(x + j, y + j, n, columns.stride, logarithm);
    free_floats(x, size);
    free_floats(y, size);

    x = spoiled_floats(seed, n, 100);
    k->softmax(x, n, logarithm, row);
    assert_softmax(x, row, n, 1, logarithm);
    free_floats(x, n);
    free_floats(row, n);
}

static void check_reductions(const tn_row_kernels *k, size_t n, uint64_t *seed)
{
    tn_columns columns = random_columns(n, seed);
    size_t size = (n - 1) * columns.stride + columns.count;
    float *x = spoiled_floats(seed, size, 1), *row = spoiled_floats(seed, n, 1);
    float *y = random_floats(seed, columns.count);
    for (tn_reduction r = TN_REDUCE_SUM; r <= TN_REDUCE_MIN; r++) {
        assert_close(k->reduce(r, row, n, 4), plain_reduce(r, row, n, 1) / 4, 1e-5);
        k->reduce_columns(r, x, columns, 4, y);
        for (size_t j = 0; j < columns.count; j++)
            assert_close(y[j], plain_reduce(r, x + j, n, columns.stride) / 4, 1e-5);
    }
    free_floats(x, size);
    free_floats(row, n);
    free_floats(y, columns.count);
}

static void check_rotation(const tn_row_kernels *k, size_t n, uint64_t *seed)
{
    float *x = random_floats(seed, 2 * n), *y = random_floats(seed, 2 * n);
    float *cos = random_floats(seed, 2 * n), *sin = random_floats(seed, 2 * n);
    k->rotate(x, n, &(tn_rotation){{cos, cos + n}, {sin, sin + n}}, y);
    for (size_t i = 0; i < 2 * n; i++)
        assert_close(y[i], x[i] * cos[i] + (i < n ? -x[i + n] : x[i - n]) * sin[i], 1e-6);
    float *all[] = {x, y, cos, sin};
    for (size_t i = 0; i < TN_COUNT(all); i++)
        free_floats(all[i], 2 * n);
}

static void norms_match(void **state)
{
    (void)state;
    for_each_length(check_norm);
}

static void softmax_matches(void **state)
{
    (void)state;
    for_each_length(check_softmax);
}

static void reductions_match(void **state)
{
    (void)state;
    for_each_length(check_reductions);
}

static void rotations_match(void **state)
{
    (void)state;
    for_each_length(check_rotation);
}

static void a_constant_row_has_its_own_mean(void **state)
{
    (void)state;
    float x[777];
    for (size_t i = 0; i < TN_COUNT(x); i++)
        x[i] = 1234.567F;
    FOR_EACH_ISA (isa) {
        assert_close(tn_row_kernels_for(isa)->moments(x, TN_COUNT(x), true, 1e-12F).mean, x[0], 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(norms_match),
        cmocka_unit_test(softmax_matches),
        cmocka_unit_test(reductions_match),
        cmocka_unit_test(rotations_match),
        cmocka_unit_test(a_constant_row_has_its_own_mean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Element-wise kernels, and through them the accuracy of the elementary functions. */
#include <float.h>

#include "kernel_test.h"
#include "kernels/elementwise.h"

static const float special[] = {0,       -0.0F,    1,        -1,        0.5F, 2.5F, -3.5F,
                                1e-40F,  FLT_MIN,  88.7F,    88.8F,     -90,  -104, 1e20F,
                                FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};

static double plain(tn_operation operation, tn_activation activation, double a, double b, double c)
{
    switch (operation) {
    case TN_OPERATION_ADD:
        return a + b;
    case TN_OPERATION_SUB:
        return a - b;
    case TN_OPERATION_MUL:
        return a * b;
    case TN_OPERATION_DIV:
        return a / b;
    case TN_OPERATION_MIN:
        return isnan(a) || a < b ? a : b;
    case TN_OPERATION_MAX:
        return isnan(a) || a > b ? a : b;
    case TN_OPERATION_LESS:
        return a < b;
    case TN_OPERATION_EQUAL:
        return a == b;
    case TN_OPERATION_WHERE:
        return a != 0 ? b : c;
    case TN_OPERATION_NOT:
        return a == 0;
    case TN_OPERATION_COPY:
        break;
    case TN_OPERATION_NEG:
        return -a;
    case TN_OPERATION_ABS:
        return fabs(a);
    case TN_OPERATION_FLOOR:
        return floor(a);
    case TN_OPERATION_ROUND:
        return rint(a);
    case TN_OPERATION_SQRT:
        return sqrt(a);
    case TN_OPERATION_EXP:
        return exp(a);
    case TN_OPERATION_LOG:
        return log(a);
    case TN_OPERATION_ERF:
        return erf(a);
    case TN_OPERATION_SQUARE:
        return pow(a, 2);
    case TN_OPERATION_CUBE:
        return pow(a, 3);
    case TN_OPERATION_POW_HALF:
        return pow(a, 0.5);
    case TN_OPERATION_SIN:
        return sin(a);
    case TN_OPERATION_COS:
        return cos(a);
    case TN_OPERATION_ATAN:
        return atan(a);
    case TN_OPERATION_ACTIVATE:
        return plain_activation(a, activation);
    }
    return a;
}

static void check_operation(tn_isa isa, tn_operation operation, tn_activation activation,
                            size_t count, uint64_t *seed)
{
    float *in[TN_MAX_OPERANDS], *y = random_floats(seed, count);
    for (int n = 0; n < TN_MAX_OPERANDS; n++) {
        in[n] = random_floats(seed, count);
        for (size_t i = 0; i < count; i++)
            in[n][i] = random_bits(seed) & 64
                           ? 6 * in[n][i]
                           : special[random_size(seed, 0, TN_COUNT(special) - 1)];
    }
    const float *operands[] = {in[0], in[1], in[2]};
    tn_elementwise_kernels_for(isa)->apply(operation, &activation, operands, count, y);
    for (size_t i = 0; i < count; i++)
        assert_close(y[i], (float)plain(operation, activation, in[0][i], in[1][i], in[2][i]), 1e-6);
    for (int n = 0; n < TN_MAX_OPERANDS; n++)
        free_floats(in[n], count);
    free_floats(y, count);
}

static void operations_match_plain_ones(void **state)
{
    (void)state;
    uint64_t seed = 1;
    FOR_EACH_ISA (isa) {
        for (size_t count = 1; count < 40; count++) {
            for (tn_operation operation = 0; operation < TN_OPERATION_ACTIVATE; operation++)
                check_operation(isa, operation, (tn_activation){0}, count, &seed);
            for (tn_activation_kind kind = 0; kind <= TN_ACTIVATION_GELU_TANH; kind++)
                check_operation(isa, TN_OPERATION_ACTIVATE, (tn_activation){kind, 0.25F, 0.75F},
                                count, &seed);
        }
    }
}

/* Over floats of every magnitude from `least` on. */
static void check_accuracy(tn_operation operation, tn_activation_kind kind, float least,
                           double tolerance)
{
    enum { COUNT = 1 << 15 };
    static float x[COUNT], y[COUNT];
    for (uint32_t i = 0; i < COUNT; i++) {
        uint32_t bits = i * (UINT32_MAX / COUNT);
        memcpy(&x[i], &bits, sizeof bits);
    }
    tn_activation activation = {kind, 1, 0};
    FOR_EACH_ISA (isa) {
        tn_elementwise_kernels_for(isa)->apply(operation, &activation, (const float *[]){x, x, x},
                                               COUNT, y);
        for (size_t i = 0; i < COUNT; i++) {
            double want = plain(operation, activation, x[i], 0, 0);
            if (x[i] < least || !isfinite((float)want))
                assert_close(y[i], (float)want, 2e-7);
            else if (!(fabs(y[i] - want) <= tolerance * fmax(fabs(want), FLT_MIN)))
                fail_msg("at %.9g: got %.9g, expected %.9g", x[i], y[i], want);
        }
    }
}

static void functions_have_small_relative_errors(void **state)
{
    (void)state;
    check_accuracy(TN_OPERATION_EXP, 0, -INFINITY, 3e-7);
    check_accuracy(TN_OPERATION_LOG, 0, -INFINITY, 3e-7);
    check_accuracy(TN_OPERATION_SIN, 0, -INFINITY, 4e-7);
    check_accuracy(TN_OPERATION_COS, 0, -INFINITY, 4e-7);
    check_accuracy(TN_OPERATION_ATAN, 0, -INFINITY, 4e-7);
    check_accuracy(TN_OPERATION_ERF, 0, -INFINITY, 4e-7);
    check_accuracy(TN_OPERATION_ACTIVATE, TN_ACTIVATION_TANH, -INFINITY, 4e-7);
    check_accuracy(TN_OPERATION_ACTIVATE, TN_ACTIVATION_SIGMOID, -87, 4e-7);
    check_accuracy(TN_OPERATION_ACTIVATE, TN_ACTIVATION_GELU, -2, 2e-6);
    check_accuracy(TN_OPERATION_ACTIVATE, TN_ACTIVATION_GELU_TANH, -2, 2e-6);
}

static void cosines_peak_at_exactly_one(void **state)
{
    (void)state;
    enum { COUNT = 1000 };
    float x[COUNT], y[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        x[i] = (float)i * 1e-6F;
    FOR_EACH_ISA (isa) {
        tn_elementwise_kernels_for(isa)->apply(TN_OPERATION_COS, &(tn_activation){0},
                                               (const float *[]){x, x, x}, COUNT, y);
        assert_close(y[0], 1, 0);
        for (size_t i = 0; i < COUNT; i++)
            assert_true(y[i] <= 1);
    }
}

static void booleans_become_numbers_and_back(void **state)
{
    (void)state;
    uint64_t seed = 2;
    FOR_EACH_ISA (isa) {
        for (size_t count = 1; count < 70; count++) {
            uint8_t *flags = malloc(count), *back = malloc(count);
            assert_non_null(flags);
            assert_non_null(back);
            for (size_t i = 0; i < count; i++)
                flags[i] = (uint8_t)random_size(&seed, 0, 1);
            float *y = random_floats(&seed, count);
            tn_elementwise_kernels_for(isa)->widen_booleans(flags, count, y);
            for (size_t i = 0; i < count; i++)
                assert_close(y[i], flags[i], 0);
            tn_elementwise_kernels_for(isa)->narrow_booleans(y, count, back);
            assert_memory_equal(back, flags, count);
            free_floats(y, count);
            free(flags);
            free(back);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operations_match_plain_ones),
        cmocka_unit_test(functions_have_small_relative_errors),
        cmocka_unit_test(cosines_peak_at_exactly_one),
        cmocka_unit_test(booleans_become_numbers_and_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

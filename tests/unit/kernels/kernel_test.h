/* What the tests of vector kernels share. They also run cross-compiled, so they may use only
 * src/kernels/, the pool, and the part of cmocka that tests/kernels/cmocka.h stands in for. */
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernels/activation.h"
#include "kernels/isa.h"

/* A cross run tests only the set that it was built for. */
#ifdef TEST_ONLY_ISA
#define IS_TESTED(isa) ((isa) == TEST_ONLY_ISA)
#else
#define IS_TESTED(isa) tn_isa_is_usable(isa)
#endif

#define FOR_EACH_ISA(isa)                                                                          \
    for (tn_isa isa = 0; (isa) < TN_ISA_COUNT; (isa)++)                                            \
        if (IS_TESTED(isa))

static inline uint32_t random_bits(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 32);
}

/* From `least` to `most`, inclusive. */
static inline size_t random_size(uint64_t *seed, size_t least, size_t most)
{
    return least + random_bits(seed) % (most - least + 1);
}

#define GUARD_FLOATS 32
#define GUARD_BYTE 0xff /* a NaN, so reading a guard spoils the result */

/* `count` floats between -1 and 1, with guards on both sides that free_floats() checks. */
static inline float *random_floats(uint64_t *seed, size_t count)
{
    size_t size = (GUARD_FLOATS + count + GUARD_FLOATS) * sizeof(float);
    float *block = malloc(size);
    if (!block)
        abort();
    memset(block, GUARD_BYTE, size);
    for (size_t i = 0; i < count; i++)
        block[GUARD_FLOATS + i] = (float)(random_bits(seed) >> 8) * 0x1p-23F - 1;
    return block + GUARD_FLOATS;
}

static inline void free_floats(float *floats, size_t count)
{
    unsigned char guard[GUARD_FLOATS * sizeof(float)];
    memset(guard, GUARD_BYTE, sizeof guard);
    assert_memory_equal(floats - GUARD_FLOATS, guard, sizeof guard);
    assert_memory_equal(floats + count, guard, sizeof guard);
    free(floats - GUARD_FLOATS);
}

/* NaN is close only to NaN, and an infinity only to itself. */
static inline bool is_close(double got, double want, double tolerance)
{
    if (!isfinite(want))
        return got == want || (isnan(got) && isnan(want));
    return fabs(got - want) <= tolerance * (1 + fabs(want));
}

#define assert_close(got, want, tolerance)                                                         \
    do {                                                                                           \
        double got_ = (got), want_ = (want);                                                       \
        if (!is_close(got_, want_, (tolerance)))                                                   \
            fail_msg("got %.9g, expected %.9g", got_, want_);                                      \
    } while (0)

static inline double plain_clip(double x, double low, double high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

static inline double plain_activation(double x, tn_activation a)
{
    switch (a.kind) {
    case TN_ACTIVATION_NONE:
        break;
    case TN_ACTIVATION_CLIP:
        return plain_clip(x, a.alpha, a.beta);
    case TN_ACTIVATION_LEAKY_RELU:
        return x < 0 ? a.alpha * x : x;
    case TN_ACTIVATION_HARD_SIGMOID:
        return plain_clip(a.alpha * x + a.beta, 0, 1);
    case TN_ACTIVATION_HARD_SWISH:
        return x * plain_clip(a.alpha * x + a.beta, 0, 1);
    case TN_ACTIVATION_SIGMOID:
        return 1 / (1 + exp(-x));
    case TN_ACTIVATION_SILU:
        return x / (1 + exp(-a.alpha * x));
    case TN_ACTIVATION_TANH:
        return tanh(x);
    case TN_ACTIVATION_GELU:
        return x * (1 + erf(x * M_SQRT1_2)) / 2;
    case TN_ACTIVATION_GELU_TANH:
        return x * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x))) / 2;
    }
    return x;
}

static inline double plain_epilogue(double x, const tn_epilogue *e, size_t row, size_t column)
{
    double residual = e->residual ? e->residual[row * e->residual_stride + column] : 0;
    x += e->bias ? e->bias[column] : 0;
    return e->residual_last ? plain_activation(x, e->activation) + residual
                            : plain_activation(x + residual, e->activation);
}

/* Any mixture of the parts, with `bias` and `residual` if it has them. */
static inline tn_epilogue random_epilogue(uint64_t *seed, const float *bias, const float *residual,
                                          size_t residual_stride)
{
    uint32_t bits = random_bits(seed);
    tn_activation_kind kind = random_size(seed, 0, bits & 8 ? 1 : TN_ACTIVATION_GELU_TANH);
    return (tn_epilogue){bits & 1 ? bias : NULL,
                         bits & 2 ? residual : NULL,
                         residual_stride,
                         bits & 4,
                         {kind, 0.25F, 0.75F}};
}

/* Loops of a fixed length, which compilers turn into this set's instructions. */
#include "kernels/integers.h"

#include <math.h>

#include "kernels/simd/vec_integer.h"
#include "tenon.h"

#define CHUNK 32

/* Doubles divide natural numbers of 31 bits exactly enough to truncate. The masks keep the others,
 * whose results are not used, from overflowing. */
#define ARE_SMALL(type) ((((type)x | (type)y) >> 31 == 0) & (y != 0))
#define DIVIDEND ((int32_t)x & INT32_MAX)
#define DIVISOR TN_MAX((int32_t)y, 1)
#define QUOTIENT (int32_t)((double)DIVIDEND / DIVISOR)

/* clang-format off */
#define ARITHMETIC(X, name, dtype, type)                                                           \
    X(add_##name, "Add", dtype, u##type, dtype, u##type, x + y, true)                              \
    X(sub_##name, "Sub", dtype, u##type, dtype, u##type, x - y, true)                              \
    X(mul_##name, "Mul", dtype, u##type, dtype, u##type, x * y, true)                              \
    X(div_##name, "Div", dtype, type, dtype, type, QUOTIENT, ARE_SMALL(u##type))                   \
    X(mod_##name, "Mod", dtype, type, dtype, type, DIVIDEND - QUOTIENT * DIVISOR,                  \
      ARE_SMALL(u##type))                                                                          \
    X(min_##name, "Min", dtype, type, dtype, type, x < y ? x : y, true)                            \
    X(max_##name, "Max", dtype, type, dtype, type, x > y ? x : y, true)                            \
    X(and_##name, "BitwiseAnd", dtype, type, dtype, type, x & y, true)                             \
    X(less_##name, "Less", dtype, type, TN_BOOL, uint8_t, x < y, true)                             \
    X(equal_##name, "Equal", dtype, type, TN_BOOL, uint8_t, x == y, true)                          \
    X(name##_to_bool, "Cast", dtype, type, TN_BOOL, uint8_t, x != 0, true)                         \
    X(bool_to_##name, "Cast", TN_BOOL, uint8_t, dtype, type, x != 0, true)                         \
    X(float_to_##name, "Cast", TN_FLOAT32, float, dtype, type,                                     \
      (int32_t)(fabsf(x) < 0x1p31F ? x : 0), fabsf(x) < 0x1p31F)

#define EACH_LOOP(X)                                                                               \
    ARITHMETIC(X, ints, TN_INT32, int32_t)                                                         \
    ARITHMETIC(X, longs, TN_INT64, int64_t)                                                        \
    X(and_bools, "And", TN_BOOL, uint8_t, TN_BOOL, uint8_t, (x != 0) & (y != 0), true)             \
    X(or_bools, "Or", TN_BOOL, uint8_t, TN_BOOL, uint8_t, (x | y) != 0, true)                      \
    X(xor_bools, "Xor", TN_BOOL, uint8_t, TN_BOOL, uint8_t, (x != 0) ^ (y != 0), true)             \
    X(not_bools, "Not", TN_BOOL, uint8_t, TN_BOOL, uint8_t, x == 0, true)                          \
    X(ints_to_longs, "Cast", TN_INT32, int32_t, TN_INT64, int64_t, x, true)                        \
    X(longs_to_ints, "Cast", TN_INT64, uint64_t, TN_INT32, uint32_t, x, true)                      \
    X(longs_to_float, "Cast", TN_INT64, uint64_t, TN_FLOAT32, float, (int32_t)x,                   \
      (uint32_t)((x + 0x80000000) >> 32) == 0)                                                     \
    X(float_to_bool, "Cast", TN_FLOAT32, float, TN_BOOL, uint8_t, x != 0, true)                    \
    X(float_to_bytes, "Cast", TN_FLOAT32, float, TN_UINT8, uint8_t,                                \
      (int32_t)(fabsf(x) < 256 ? x : 0), (x > -1) & (x < 256))                                     \
    X(float_to_double, "Cast", TN_FLOAT32, float, TN_FLOAT64, double, x, true)                     \
    X(double_to_float, "Cast", TN_FLOAT64, double, TN_FLOAT32, float, x, true)                     \
    X(power_of_floats, "Pow", TN_FLOAT32, float, TN_FLOAT32, float, powf(x, y), true)
/* clang-format on */

#define DEFINE_LOOP(name, op, from_dtype, from, to_dtype, to, result, is_covered)                  \
    TN_INLINE bool name##_chunk(const from *xs, const from *ys, size_t count, void *out)           \
    {                                                                                              \
        to results[CHUNK];                                                                         \
        int covered = 1;                                                                           \
        for (size_t i = 0; i < count; i++) {                                                       \
            __attribute__((unused)) from x = xs[i], y = ys[i];                                     \
            results[i] = (to)(result);                                                             \
            covered &= (is_covered);                                                               \
        }                                                                                          \
        memcpy(out, results, count * sizeof(to));                                                  \
        return covered;                                                                            \
    }                                                                                              \
    static bool name(const void *x, const void *y, size_t count, void *out)                        \
    {                                                                                              \
        const from *xs = x, *ys = y;                                                               \
        size_t i = 0;                                                                              \
        for (; i + CHUNK <= count; i += CHUNK)                                                     \
            if (!name##_chunk(xs + i, ys + i, CHUNK, (to *)out + i))                               \
                return false;                                                                      \
        return name##_chunk(xs + i, ys + i, count % CHUNK, (to *)out + i);                         \
    }
EACH_LOOP(DEFINE_LOOP)

static bool halves_to_float(const void *x, const void *y, size_t count, void *out)
{
    (void)y;
    size_t i = 0;
    for (; i + TN_LANES <= count; i += TN_LANES)
        tn_vf_store((float *)out + i, tn_vf_load_float16((const uint16_t *)x + i));
    uint16_t rest[TN_LANES] = {0};
    memcpy(rest, (const uint16_t *)x + i, (count - i) * sizeof *rest);
    tn_vf_store_part((float *)out + i, tn_vf_load_float16(rest), count - i);
    return true;
}

#ifdef TN_HAS_FLOAT16_STORES
static bool float_to_halves(const void *x, const void *y, size_t count, void *out)
{
    (void)y;
    size_t i = 0;
    for (; i + TN_LANES <= count; i += TN_LANES)
        tn_vf_store_float16((uint16_t *)out + i, tn_vf_load((const float *)x + i));
    uint16_t rest[TN_LANES];
    tn_vf_store_float16(rest, tn_vf_load_part((const float *)x + i, count - i));
    memcpy((uint16_t *)out + i, rest, (count - i) * sizeof *rest);
    return true;
}
#endif

/* A loop may give up if its condition is more than the word `true`. */
#define LIST_LOOP(name, op, from_dtype, from, to_dtype, to, result, is_covered)                    \
    {op, from_dtype, to_dtype, name, sizeof #is_covered > sizeof "true"},
static const tn_integer_loop loops[] = {
#ifdef TN_HAS_FLOAT16_STORES
    {"Cast", TN_FLOAT32, TN_FLOAT16, float_to_halves, false},
#endif
    {"Cast", TN_FLOAT16, TN_FLOAT32, halves_to_float, false},
    EACH_LOOP(LIST_LOOP)};

const tn_integer_kernels TN_ISA(tn_integer_kernels_for) = {loops, sizeof loops / sizeof *loops};

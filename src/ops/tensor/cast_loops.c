/* Casts to and from float32, without branches and in chunks, so that compilers vectorize them. */
#include "ops/tensor/cast_loops.h"

#include <string.h>

enum { CHUNK = 32, FLOAT_INFINITY = 0x7f800000, HALF_INFINITY = 0x7c00 };

static inline uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t choose(bool condition, uint32_t x, uint32_t y)
{
    return y ^ ((x ^ y) & (0 - (uint32_t)condition));
}

/* The exponent's bias goes from 15 to 127. A subnormal half is a count of 2^-24. */
static inline float from_half(uint16_t half)
{
    int32_t size = half & 0x7fff;
    uint32_t rebias = choose(size >= HALF_INFINITY, 255 - 31, 127 - 15) << 23;
    uint32_t bits =
        choose(size < 0x400, bits_of((float)size * 0x1p-24F), ((uint32_t)size << 13) + rebias);
    return float_of(bits | (uint32_t)(half & 0x8000) << 16);
}

/* Drops the low bits, rounding to nearest and ties to even. */
static inline uint32_t rounded(uint32_t bits, int dropped)
{
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

/* Adding 0.5, whose last place is 2^-24, rounds a tiny value to a subnormal half. */
static inline uint16_t to_half(float value)
{
    int32_t size = (int32_t)(bits_of(value) & 0x7fffffff);
    uint32_t subnormal = bits_of(float_of((uint32_t)size) + 0.5F) - bits_of(0.5F);
    uint32_t half = rounded((uint32_t)size - ((127 - 15) << 23), 13);
    half = choose(size < (int32_t)bits_of(0x1p-14F), subnormal, half);
    half = choose(size >= (int32_t)bits_of(0x1p16F), HALF_INFINITY, half);
    half = choose(size > FLOAT_INFINITY, HALF_INFINITY | 0x200, half);
    return (uint16_t)(half | (bits_of(value) >> 16 & 0x8000));
}

static inline uint16_t to_bfloat(float value)
{
    uint32_t bits = bits_of(value);
    bool is_nan = (int32_t)(bits & 0x7fffffff) > FLOAT_INFINITY;
    return (uint16_t)choose(is_nan, bits >> 16 | 0x40, rounded(bits, 16));
}

typedef void (*chunk_fn)(const void *restrict in, void *restrict out);

#define CHUNK_LOOP(name, from, to, expression)                                                     \
    static void name(const void *restrict in, void *restrict out)                                  \
    {                                                                                              \
        for (int i = 0; i < CHUNK; i++) {                                                          \
            from x = ((const from *)in)[i];                                                        \
            ((to *)out)[i] = (expression);                                                         \
        }                                                                                          \
    }

/* clang-format off */
CHUNK_LOOP(widen_halves, uint16_t, float, from_half(x))
CHUNK_LOOP(narrow_to_halves, float, uint16_t, to_half(x))
CHUNK_LOOP(widen_bfloats, uint16_t, float, float_of((uint32_t)x << 16))
CHUNK_LOOP(narrow_to_bfloats, float, uint16_t, to_bfloat(x))
CHUNK_LOOP(widen_bytes, uint8_t, float, x)
CHUNK_LOOP(widen_signed_bytes, int8_t, float, x)
CHUNK_LOOP(round_ints, int32_t, float, (float)x)

static chunk_fn find_loop(tn_dtype from, tn_dtype to)
/* clang-format on */
{
    static const chunk_fn to_float32[TN_DTYPE_COUNT] = {
        [TN_FLOAT16] = widen_halves,    [TN_BFLOAT16] = widen_bfloats, [TN_UINT8] = widen_bytes,
        [TN_INT8] = widen_signed_bytes, [TN_INT32] = round_ints,
    };
    static const chunk_fn from_float32[TN_DTYPE_COUNT] = {
        [TN_FLOAT16] = narrow_to_halves,
        [TN_BFLOAT16] = narrow_to_bfloats,
    };
    return to == TN_FLOAT32 ? to_float32[from] : from == TN_FLOAT32 ? from_float32[to] : NULL;
}

void tn_cast_elements(tn_dtype from, const void *in, tn_dtype to, void *out, size_t count)
{
    chunk_fn loop = find_loop(from, to);
    size_t in_size = tn_dtype_size(from), out_size = tn_dtype_size(to), done = 0;
    for (; loop && done + CHUNK <= count; done += CHUNK)
        loop((const char *)in + done * in_size, (char *)out + done * out_size);
    tn_convert_elements(from, (const char *)in + done * in_size, to, (char *)out + done * out_size,
                        count - done);
}

/* The vector layer: the only way that kernels reach an instruction set.
 *
 * tn_vf holds TN_LANES floats, and tn_vi and tn_vu as many 32-bit integers. They are the compiler's
 * vector types, so C's operators work lane by lane, with a scalar on either side too. A comparison
 * gives a tn_vi mask of 0 or -1, a cast keeps the bits, and v[i] is a lane. Products and sums are
 * never contracted: ask for tn_vf_fma().
 *
 * Each set's header gives TN_LANES, the matrix tile of TN_MR rows by TN_NV vectors, the name suffix
 * TN_ISA() and the functions declared below. Intrinsics appear nowhere else. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* TN_UNROLL goes before a loop with a constant count. Without it, arrays of vectors stay in memory.
 * Sanitizers get neither it nor forced inlining: instrumenting every copy takes minutes. */
#if defined(TN_SANITIZED) || defined(TN_NO_UNROLLING)
#define TN_INLINE static inline
#define TN_UNROLL
#else
#define TN_INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define TN_UNROLL _Pragma("clang loop unroll(full)")
#else
#define TN_UNROLL _Pragma("GCC unroll 64")
#endif
#endif
#define TN_NOINLINE static __attribute__((noinline))

#if defined(TN_VEC_AVX512)
#define TN_LANES 16
#elif defined(TN_VEC_AVX2)
#define TN_LANES 8
#else
#define TN_LANES 4
#endif

typedef float tn_vf __attribute__((vector_size(4 * TN_LANES)));
typedef int32_t tn_vi __attribute__((vector_size(4 * TN_LANES)));
typedef uint32_t tn_vu __attribute__((vector_size(4 * TN_LANES)));

TN_INLINE tn_vf tn_vf_splat(float x);
/* The first `count` lanes, from 0 to TN_LANES. Nothing past them is touched; they load as 0. */
TN_INLINE tn_vf tn_vf_load_part(const float *p, size_t count);
TN_INLINE void tn_vf_store_part(float *p, tn_vf v, size_t count);
/* a * b + c and c - a * b, rounded once on every set but the portable one. */
TN_INLINE tn_vf tn_vf_fma(tn_vf a, tn_vf b, tn_vf c);
TN_INLINE tn_vf tn_vf_fnma(tn_vf a, tn_vf b, tn_vf c);
/* NaN where `x` is NaN; unspecified where only `bound` is. */
TN_INLINE tn_vf tn_vf_min(tn_vf bound, tn_vf x);
TN_INLINE tn_vf tn_vf_max(tn_vf bound, tn_vf x);
TN_INLINE tn_vf tn_vf_sqrt(tn_vf x);
TN_INLINE tn_vf tn_vf_round(tn_vf x); /* ties go to even */
TN_INLINE tn_vf tn_vf_floor(tn_vf x);
/* `yes` in the lanes where a comparison's mask is set, and `no` in the others. */
TN_INLINE tn_vf tn_vf_select(tn_vi mask, tn_vf yes, tn_vf no);
TN_INLINE bool tn_vi_any(tn_vi mask);
/* A bit for each lane of a mask, the first lowest. */
TN_INLINE uint32_t tn_vi_bits(tn_vi mask);
/* Lane i is v[lanes[i]]. */
TN_INLINE tn_vf tn_vf_permute(tn_vf v, tn_vi lanes);
/* Transposes the square that the vectors make. */
TN_INLINE void tn_vf_transpose(tn_vf rows[TN_LANES]);
TN_INLINE float tn_vf_sum(tn_vf v);

/* Pointers need only the alignment of a float. */
TN_INLINE tn_vf tn_vf_load(const float *p)
{
    typedef tn_vf unaligned __attribute__((aligned(4)));
    return *(const unaligned *)p;
}

TN_INLINE void tn_vf_store(float *p, tn_vf v)
{
    typedef tn_vf unaligned __attribute__((aligned(4)));
    *(unaligned *)p = v;
}

/* 0, 1, 2... */
TN_INLINE tn_vi tn_vi_iota(void)
{
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    tn_vi v;
    memcpy(&v, numbers, sizeof v);
    return v;
}

/* The mask of the first `count` lanes. */
TN_INLINE tn_vi tn_vi_first(size_t count)
{
    return tn_vi_iota() < (int32_t)count;
}

#if defined(TN_VEC_AVX512)
#include "kernels/simd/vec_avx512.h"
#elif defined(TN_VEC_AVX2)
#include "kernels/simd/vec_avx2.h"
#elif defined(TN_VEC_NEON)
#include "kernels/simd/vec_neon.h"
#else
#include "kernels/simd/vec_portable.h"
#endif

#if TN_LANES == 4 /* neither of these sets has masked loads and stores, or masks of bits */
TN_INLINE uint32_t tn_vi_bits(tn_vi mask)
{
    return (uint32_t)((mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8));
}

TN_INLINE tn_vf tn_vf_load_part(const float *p, size_t count)
{
    tn_vf v = {0};
    TN_UNROLL
    for (size_t i = 0; i < TN_LANES; i++)
        if (i < count)
            v[i] = p[i];
    return v;
}

TN_INLINE void tn_vf_store_part(float *p, tn_vf v, size_t count)
{
    TN_UNROLL
    for (size_t i = 0; i < TN_LANES; i++)
        if (i < count)
            p[i] = v[i];
}
#endif

TN_INLINE tn_vf tn_vf_zero(void)
{
    return (tn_vf){0};
}

/* A whole vector if `count` floats are at least that many, and otherwise a part. */
TN_INLINE tn_vf tn_vf_load_upto(const float *p, size_t count)
{
    return __builtin_expect(count >= TN_LANES, 1) ? tn_vf_load(p) : tn_vf_load_part(p, count);
}

TN_INLINE void tn_vf_store_upto(float *p, tn_vf v, size_t count)
{
    if (__builtin_expect(count >= TN_LANES, 1))
        tn_vf_store(p, v);
    else
        tn_vf_store_part(p, v, count);
}

TN_INLINE tn_vf tn_vf_abs(tn_vf x)
{
    return (tn_vf)((tn_vi)x & INT32_MAX);
}

TN_INLINE tn_vf tn_vf_copy_sign(tn_vf magnitude, tn_vf sign)
{
    return (tn_vf)((tn_vi)tn_vf_abs(magnitude) | ((tn_vi)sign & INT32_MIN));
}

TN_INLINE tn_vi tn_vf_is_nan(tn_vf x)
{
    return x != x; // NOLINT(misc-redundant-expression)
}

/* NaN stays NaN. */
TN_INLINE tn_vf tn_vf_clamp(tn_vf x, tn_vf low, tn_vf high)
{
    return tn_vf_min(high, tn_vf_max(low, x));
}

/* NaN where either is. */
TN_INLINE tn_vf tn_vf_max_or_nan(tn_vf a, tn_vf b)
{
    return (tn_vf)((tn_vi)tn_vf_max(a, b) | tn_vf_is_nan(a));
}

TN_INLINE tn_vf tn_vf_min_or_nan(tn_vf a, tn_vf b)
{
    return (tn_vf)((tn_vi)tn_vf_min(a, b) | tn_vf_is_nan(a));
}

/* The largest and the smallest lane; NaN if any is. */
TN_INLINE float tn_vf_highest(tn_vf v)
{
    TN_UNROLL
    for (int step = 1; step < TN_LANES; step *= 2)
        v = tn_vf_max_or_nan(v, tn_vf_permute(v, tn_vi_iota() ^ step));
    return v[0];
}

TN_INLINE float tn_vf_lowest(tn_vf v)
{
    return -tn_vf_highest(-v);
}

/* Truncates toward zero. Lanes that are NaN or out of range are unspecified. */
TN_INLINE tn_vi tn_vf_to_int(tn_vf x)
{
    return __builtin_convertvector(x, tn_vi);
}

TN_INLINE tn_vf tn_vi_to_float(tn_vi x)
{
    return __builtin_convertvector(x, tn_vf);
}

/* 2 to the power of n, for n from -126 to 127. It is 0 at -127 and infinity at 128. */
TN_INLINE tn_vf tn_vi_exp2(tn_vi n)
{
    return (tn_vf)(((tn_vu)n + 127) << 23);
}

/* On x86 GCC needs the next hints. Clang does not, and they make it reload. */
#if (defined(TN_VEC_AVX2) || defined(TN_VEC_AVX512)) && !defined(TN_EMULATE_AVX512) &&             \
    !defined(__clang__)
#define TN_STEERS_GCC
#endif

/* *sum += a * b, for unrolled tiles that fill the registers. Left to choose the form and the order
 * of the instructions, GCC moves sums about until they spill, and loads operands again. */
TN_INLINE void tn_vf_add_product(tn_vf *sum, tn_vf a, tn_vf b)
{
#ifdef TN_STEERS_GCC
    tn_vf held = *sum;
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(held) : "v"(a), "v"(b));
    *sum = held;
#else
    *sum = tn_vf_fma(a, b, *sum);
#endif
}

/* The same for an `a` that scales one panel only. Where that is one vector, the instruction can
 * spread `a` as it loads it. */
TN_INLINE void tn_vf_add_scaled(tn_vf *sum, float a, tn_vf b)
{
    if (TN_LANES == 16)
        *sum = tn_vf_fma(tn_vf_splat(a), b, *sum);
    else
        tn_vf_add_product(sum, tn_vf_splat(a), b);
}

/* Gives `v`, and keeps the compiler from undoing the order in which such values are computed. */
TN_INLINE tn_vf tn_vf_in_order(tn_vf v)
{
#if defined(TN_STEERS_GCC) && defined(TN_VEC_AVX2)
    __asm__ volatile("" : "+x"(v));
#endif
    return v;
}

/* Gives `p`, and makes the compiler forget what it knew of it and of what it points to. */
TN_INLINE void *tn_opaque(const void *p)
{
    __asm__ volatile("" : "+r"(p));
    return (void *)p;
}

/* tn_vf_permute() where no lane leaves its group of four, which some sets do more quickly. */
TN_INLINE tn_vf tn_vf_permute_fours(tn_vf v, tn_vi lanes)
{
#ifdef TN_VEC_AVX2
    return _mm256_permutevar_ps(v, (__m256i)lanes);
#else
    return tn_vf_permute(v, lanes);
#endif
}

/* Starts fetching the cache line at `p`, which need not be valid: for now, or for later. */
TN_INLINE void tn_prefetch(const void *p)
{
    __builtin_prefetch(p, 0, 3);
}

TN_INLINE void tn_prefetch_far(const void *p)
{
    __builtin_prefetch(p, 0, 2);
}

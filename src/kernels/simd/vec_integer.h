/* The integer part of the vector layer: bytes in and out of lanes, and exact products of small
 * integers. */
#pragma once

#include "kernels/simd/vec.h"

/* Sixteen unsigned bytes, which fill TN_CODE_VECTORS vectors. */
typedef uint8_t tn_codes __attribute__((vector_size(16)));
#define TN_CODE_VECTORS (16 / TN_LANES)

TN_INLINE void tn_codes_widen(tn_codes codes, tn_vi *out);
/* Each lane must be from 0 to 255. */
TN_INLINE tn_codes tn_codes_narrow(const tn_vi *lanes);
TN_INLINE void tn_codes_store_as_halves(int16_t *p, tn_codes codes);

/* Lanes of two 16-bit integers, from signed bytes; and `sum` plus each lane's two products. */
TN_INLINE tn_vi tn_vi_load_pairs(const int8_t *p);
TN_INLINE tn_vi tn_vi_add_pairs(tn_vi sum, tn_vi a, tn_vi w);
/* The same where a product may need more than 16 bits. It wraps. */
TN_INLINE tn_vi tn_vi_add_wide_pairs(tn_vi sum, tn_vi a, tn_vi w);

/* tn_vi_add_quads() does the same for lanes of four bytes: signed in `w`, and in `a` unsigned codes
 * less TN_QUAD_SHIFT. It needs tn_has_quad_products(), and a caller marked TN_QUAD_TARGET. */

#if defined(TN_VEC_AVX512) || defined(TN_VEC_AVX2)

#define TN_QUAD_SHIFT 0
#if defined(SIMDE_ENABLE_NATIVE_ALIASES)
#define TN_QUAD_TARGET
#elif defined(TN_VEC_AVX512)
#define TN_QUAD_TARGET __attribute__((target("avx512vnni")))
#else
#define TN_QUAD_TARGET __attribute__((target("avxvnni")))
#endif

TN_INLINE void tn_codes_store_as_halves(int16_t *p, tn_codes codes)
{
    _mm256_storeu_si256((void *)p, _mm256_cvtepu8_epi16((__m128i)codes));
}

TN_INLINE tn_vi tn_vi_add_wide_pairs(tn_vi sum, tn_vi a, tn_vi w)
{
    return tn_vi_add_pairs(sum, a, w);
}

#endif

#if defined(TN_VEC_AVX512)

TN_INLINE void tn_codes_widen(tn_codes codes, tn_vi *out)
{
    __m256i low = _mm256_cvtepu8_epi32((__m128i)codes);
    __m256i high = _mm256_cvtepu8_epi32(_mm_srli_si128((__m128i)codes, 8));
    out[0] = (tn_vi)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

TN_INLINE tn_codes tn_codes_narrow(const tn_vi *lanes)
{
    return __builtin_convertvector(lanes[0], tn_codes);
}

TN_INLINE tn_vi tn_vi_load_pairs(const int8_t *p)
{
    return (tn_vi)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)p));
}

TN_INLINE tn_vi tn_vi_add_pairs(tn_vi sum, tn_vi a, tn_vi w)
{
    return (tn_vi)_mm512_add_epi32((__m512i)sum, _mm512_madd_epi16((__m512i)a, (__m512i)w));
}

TN_QUAD_TARGET TN_INLINE tn_vi tn_vi_add_quads(tn_vi sum, tn_vi a, tn_vi w)
{
    return (tn_vi)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)w);
}

#elif defined(TN_VEC_AVX2)

TN_INLINE void tn_codes_widen(tn_codes codes, tn_vi *out)
{
    out[0] = (tn_vi)_mm256_cvtepu8_epi32((__m128i)codes);
    out[1] = (tn_vi)_mm256_cvtepu8_epi32(_mm_srli_si128((__m128i)codes, 8));
}

TN_INLINE tn_codes tn_codes_narrow(const tn_vi *lanes)
{
    __m256i halves = _mm256_packus_epi32((__m256i)lanes[0], (__m256i)lanes[1]);
    __m128i bytes =
        _mm_packus_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    return (tn_codes)_mm_shuffle_epi32(bytes, 0xd8);
}

TN_INLINE tn_vi tn_vi_load_pairs(const int8_t *p)
{
    return (tn_vi)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)p));
}

TN_INLINE tn_vi tn_vi_add_pairs(tn_vi sum, tn_vi a, tn_vi w)
{
    tn_vu total = (tn_vu)sum + (tn_vu)_mm256_madd_epi16((__m256i)a, (__m256i)w);
    return (tn_vi)tn_vf_in_order((tn_vf)total);
}

TN_QUAD_TARGET TN_INLINE tn_vi tn_vi_add_quads(tn_vi sum, tn_vi a, tn_vi w)
{
    return (tn_vi)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)w);
}

#elif defined(TN_VEC_NEON)

#define TN_QUAD_SHIFT 128
#define TN_QUAD_TARGET

TN_INLINE void tn_codes_widen(tn_codes codes, tn_vi *out)
{
    uint16x8_t low = vmovl_u8(vget_low_u8((uint8x16_t)codes)),
               high = vmovl_high_u8((uint8x16_t)codes);
    out[0] = (tn_vi)vmovl_u16(vget_low_u16(low));
    out[1] = (tn_vi)vmovl_high_u16(low);
    out[2] = (tn_vi)vmovl_u16(vget_low_u16(high));
    out[3] = (tn_vi)vmovl_high_u16(high);
}

TN_INLINE tn_codes tn_codes_narrow(const tn_vi *lanes)
{
    uint16x8_t low = vuzp1q_u16((uint16x8_t)lanes[0], (uint16x8_t)lanes[1]);
    uint16x8_t high = vuzp1q_u16((uint16x8_t)lanes[2], (uint16x8_t)lanes[3]);
    return (tn_codes)vuzp1q_u8((uint8x16_t)low, (uint8x16_t)high);
}

TN_INLINE void tn_codes_store_as_halves(int16_t *p, tn_codes codes)
{
    vst1q_s16(p, (int16x8_t)vmovl_u8(vget_low_u8((uint8x16_t)codes)));
    vst1q_s16(p + 8, (int16x8_t)vmovl_high_u8((uint8x16_t)codes));
}

TN_INLINE tn_vi tn_vi_load_pairs(const int8_t *p)
{
    return (tn_vi)vmovl_s8(vld1_s8(p));
}

/* A code times a weight fits in 16 bits. */
TN_INLINE tn_vi tn_vi_add_pairs(tn_vi sum, tn_vi a, tn_vi w)
{
    return (tn_vi)vpadalq_s16((int32x4_t)sum, vmulq_s16((int16x8_t)a, (int16x8_t)w));
}

TN_INLINE tn_vi tn_vi_add_wide_pairs(tn_vi sum, tn_vi a, tn_vi w)
{
    int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)w));
    return (tn_vi)((tn_vu)sum + (tn_vu)vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)w)));
}

/* As assembly, because compilers disagree on how one function may ask for the extension. */
TN_INLINE tn_vi tn_vi_add_quads(tn_vi sum, tn_vi a, tn_vi w)
{
    __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(w));
    return sum;
}

#else

#define TN_QUAD_SHIFT 0
#define TN_QUAD_TARGET

typedef int16_t tn_halves __attribute__((vector_size(16)));

TN_INLINE void tn_codes_widen(tn_codes codes, tn_vi *out)
{
    for (int i = 0; i < 16; i++)
        out[i / TN_LANES][i % TN_LANES] = codes[i];
}

TN_INLINE tn_codes tn_codes_narrow(const tn_vi *lanes)
{
    tn_codes codes = {0};
    for (int i = 0; i < 16; i++)
        codes[i] = (uint8_t)lanes[i / TN_LANES][i % TN_LANES];
    return codes;
}

TN_INLINE void tn_codes_store_as_halves(int16_t *p, tn_codes codes)
{
    for (int i = 0; i < 16; i++)
        memcpy(p + i, &(int16_t){codes[i]}, sizeof *p);
}

TN_INLINE tn_vi tn_vi_load_pairs(const int8_t *p)
{
    return (tn_vi)(tn_halves){p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7]};
}

/* A code times a weight fits in 16 bits. */
TN_INLINE tn_vi tn_vi_add_pairs(tn_vi sum, tn_vi a, tn_vi w)
{
    tn_vi products = (tn_vi)((tn_halves)a * (tn_halves)w);
    return sum + (products >> 16) + ((tn_vi)((tn_vu)products << 16) >> 16);
}

TN_INLINE tn_vi tn_vi_add_wide_pairs(tn_vi sum, tn_vi a, tn_vi w)
{
    tn_vi low = ((tn_vi)((tn_vu)a << 16) >> 16) * ((tn_vi)((tn_vu)w << 16) >> 16);
    return (tn_vi)((tn_vu)sum + (tn_vu)(low + (a >> 16) * (w >> 16)));
}

TN_INLINE tn_vi tn_vi_add_quads(tn_vi sum, tn_vi a, tn_vi w)
{
    for (int bit = 0; bit < 32; bit += 8)
        sum += (a >> bit & 255) * ((tn_vi)((tn_vu)w << (24 - bit)) >> 24);
    return sum;
}

#endif

TN_INLINE tn_vi tn_vi_load(const void *p)
{
    tn_vi v;
    memcpy(&v, p, sizeof v);
    return v;
}

TN_INLINE void tn_vi_store(void *p, tn_vi v)
{
    memcpy(p, &v, sizeof v);
}

/* Sixteen codes if `count` is at least that. Nothing past `count` is touched. */
TN_INLINE tn_codes tn_codes_load(const uint8_t *p, size_t count)
{
    tn_codes codes = {0};
    if (__builtin_expect(count >= 16, 1))
        memcpy(&codes, p, 16);
    else
        memcpy(&codes, p, count);
    return codes;
}

TN_INLINE void tn_codes_store(uint8_t *p, tn_codes codes, size_t count)
{
    if (__builtin_expect(count >= 16, 1))
        memcpy(p, &codes, 16);
    else if (count == 8)
        memcpy(p, &codes, 8);
    else
        memcpy(p, &(tn_codes[]){codes}, count);
}

/* The integer part of the vector layer: bytes in and out of lanes, and exact products of small
 * integers. */
#pragma once

#include "kernels/simd/vec.h"

/* Sixteen unsigned bytes, which fill TN_CODE_VECTORS vectors. */
typedef uint8_t tn_codes __attribute__((vector_size(16)));
#define TN_CODE_VECTORS (16 / TN_LANES)
/* A whole vector of them, which is made from four vectors of integers. */
typedef uint8_t tn_vb __attribute__((vector_size(4 * TN_LANES)));

/* TN_LANES of them. */
TN_INLINE tn_vi tn_vi_load_codes(const uint8_t *p);
TN_INLINE void tn_codes_store_as_halves(int16_t *p, tn_codes codes);

/* Rounds with ties to even. `x` must be below 2^31; any below -2^31 gives INT32_MIN. */
TN_INLINE tn_vi tn_vf_to_nearest(tn_vf x);

/* An integer's code is that plus `zero`, kept from `lowest` to 255, and then XORed with `flip`. */
typedef struct tn_code_limits {
    tn_vi zero, lowest, flip; /* repeated in each 16 bits, and in each byte */
} tn_code_limits;

TN_INLINE tn_code_limits tn_code_limits_of(int zero, uint8_t lowest, uint8_t flip)
{
    return (tn_code_limits){(tn_vi){0} + zero * 0x10001, (tn_vi)((tn_vu){0} + lowest * 0x1010101U),
                            (tn_vi)((tn_vu){0} + flip * 0x1010101U)};
}

TN_INLINE tn_vb tn_vb_narrow(const tn_vi lanes[4], const tn_code_limits *limits);
/* The sixteen codes from 16 * `index` on. */
TN_INLINE tn_codes tn_vb_run(tn_vb codes, size_t index);

/* Lanes of two 16-bit integers, from signed bytes; and `sum` plus each lane's two products. */
TN_INLINE tn_vi tn_vi_load_pairs(const int8_t *p);
TN_INLINE tn_vi tn_vi_add_pairs(tn_vi sum, tn_vi a, tn_vi w);
/* The same where a product may need more than 16 bits. It wraps. */
TN_INLINE tn_vi tn_vi_add_wide_pairs(tn_vi sum, tn_vi a, tn_vi w);

/* tn_vi_add_quads() does the same for lanes of four bytes: signed in `w`, and in `a` unsigned codes
 * less TN_QUAD_SHIFT. It needs tn_has_quad_products(), and a caller marked TN_QUAD_TARGET. */

/* That for unsigned codes on any processor, if the first two weights of each lane at `w` sum to no
 * more than 128 in size, and the last two as well. */
TN_INLINE tn_vi tn_vi_add_capped_quads(tn_vi sum, tn_vi a, const int8_t *w);

/* Adds two products to each 16 bits of `sums`, of codes below 16 and signed bytes. Eight such
 * calls cannot overflow. */
TN_INLINE tn_vi tn_vi_add_nibble_quads(tn_vi sums, tn_vi codes, tn_vi levels)
{
    typedef int16_t halves __attribute__((vector_size(sizeof(tn_vi))));
#if defined(TN_VEC_AVX512)
    halves products = (halves)_mm512_maddubs_epi16((__m512i)codes, (__m512i)levels);
#elif defined(TN_VEC_AVX2)
    halves products = (halves)_mm256_maddubs_epi16((__m256i)codes, (__m256i)levels);
#else
    halves products = ((halves)codes & 15) * ((halves)((tn_vu)levels << 8) >> 8) +
                      ((halves)codes >> 8) * ((halves)levels >> 8);
#endif
    return (tn_vi)tn_vf_in_order((tn_vf)((halves)sums + products));
}

TN_INLINE tn_vf tn_vf_load_float16(const uint16_t *p)
{
#if defined(TN_VEC_AVX512) && !defined(TN_EMULATE_AVX512)
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)p));
#elif defined(TN_VEC_AVX2)
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)p));
#elif defined(TN_VEC_NEON)
    return (tn_vf)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
#else
    uint16_t __attribute__((vector_size(2 * TN_LANES))) narrow;
    memcpy(&narrow, p, sizeof narrow);
    tn_vi bits = __builtin_convertvector(narrow, tn_vi), size = bits & 0x7fff;
    tn_vf normal = (tn_vf)((size << 13) + (112 << 23) + ((size >= 0x7c00) & (112 << 23)));
    tn_vf value = tn_vf_select(size < 0x400, tn_vi_to_float(size) * 0x1p-24F, normal);
    return tn_vf_copy_sign(value, (tn_vf)((tn_vu)bits << 16));
#endif
}

#if (defined(TN_VEC_AVX512) && !defined(TN_EMULATE_AVX512)) || defined(TN_VEC_AVX2) ||             \
    defined(TN_VEC_NEON)
#define TN_HAS_FLOAT16_STORES
TN_INLINE void tn_vf_store_float16(uint16_t *p, tn_vf v)
{
#if defined(TN_VEC_AVX512)
    _mm256_storeu_si256((void *)p, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(TN_VEC_AVX2)
    _mm_storeu_si128((void *)p, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#else
    vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)v)));
#endif
}
#endif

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

TN_INLINE tn_vi tn_vi_load_codes(const uint8_t *p)
{
    return (tn_vi)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)p));
}

TN_INLINE tn_vb tn_vb_narrow(const tn_vi lanes[4], const tn_code_limits *limits)
{
    __m512i low = _mm512_packs_epi32((__m512i)lanes[0], (__m512i)lanes[1]);
    __m512i high = _mm512_packs_epi32((__m512i)lanes[2], (__m512i)lanes[3]);
    __m512i bytes = _mm512_packus_epi16(_mm512_adds_epi16(low, (__m512i)limits->zero),
                                        _mm512_adds_epi16(high, (__m512i)limits->zero));
    tn_vi order = (tn_vi_iota() >> 2) + ((tn_vi_iota() & 3) << 2);
    bytes = _mm512_max_epu8(bytes, (__m512i)limits->lowest);
    return (tn_vb)_mm512_permutexvar_epi32((__m512i)order, bytes) ^ (tn_vb)limits->flip;
}

TN_INLINE tn_codes tn_vb_run(tn_vb codes, size_t index)
{
    return (tn_codes)(index == 0   ? _mm512_castsi512_si128((__m512i)codes)
                      : index == 1 ? _mm512_extracti32x4_epi32((__m512i)codes, 1)
                      : index == 2 ? _mm512_extracti32x4_epi32((__m512i)codes, 2)
                                   : _mm512_extracti32x4_epi32((__m512i)codes, 3));
}

TN_INLINE tn_vi tn_vf_to_nearest(tn_vf x)
{
#ifdef SIMDE_ENABLE_NATIVE_ALIASES
    return tn_vf_to_int(tn_vf_round(tn_vf_max(tn_vf_splat(-0x1p31F), x)));
#else
    return (tn_vi)_mm512_cvtps_epi32(x);
#endif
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

TN_INLINE tn_vi tn_vi_add_capped_quads(tn_vi sum, tn_vi a, const int8_t *w)
{
    __m512i pairs = _mm512_maddubs_epi16((__m512i)a, _mm512_loadu_si512(w));
    return tn_vi_add_pairs(sum, (tn_vi)pairs, (tn_vi){0} + 0x10001);
}

#elif defined(TN_VEC_AVX2)

TN_INLINE tn_vi tn_vi_load_codes(const uint8_t *p)
{
    return (tn_vi)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)p));
}

TN_INLINE tn_vb tn_vb_narrow(const tn_vi lanes[4], const tn_code_limits *limits)
{
    __m256i low = _mm256_packs_epi32((__m256i)lanes[0], (__m256i)lanes[1]);
    __m256i high = _mm256_packs_epi32((__m256i)lanes[2], (__m256i)lanes[3]);
    __m256i bytes = _mm256_packus_epi16(_mm256_adds_epi16(low, (__m256i)limits->zero),
                                        _mm256_adds_epi16(high, (__m256i)limits->zero));
    bytes = _mm256_max_epu8(bytes, (__m256i)limits->lowest) ^ (__m256i)limits->flip;
    return (tn_vb)_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

TN_INLINE tn_codes tn_vb_run(tn_vb codes, size_t index)
{
    return (tn_codes)(index == 0 ? _mm256_castsi256_si128((__m256i)codes)
                                 : _mm256_extracti128_si256((__m256i)codes, 1));
}

TN_INLINE tn_vi tn_vf_to_nearest(tn_vf x)
{
    return (tn_vi)_mm256_cvtps_epi32(x);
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

/* As assembly, because compilers would hold the weights in registers that the sums need. */
TN_INLINE tn_vi tn_vi_add_capped_quads(tn_vi sum, tn_vi a, const int8_t *w)
{
    tn_vi pairs;
    __asm__ volatile("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
                     : "+x"(sum), "=&x"(pairs)
                     : "x"(a), "m"(*(const int8_t(*)[32])w), "x"((tn_vi){0} + 0x10001));
    return sum;
}

#elif defined(TN_VEC_NEON)

#define TN_QUAD_SHIFT 128
#define TN_QUAD_TARGET

TN_INLINE tn_vi tn_vi_load_codes(const uint8_t *p)
{
    uint32_t word;
    memcpy(&word, p, sizeof word);
    return (tn_vi)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(word))));
}

TN_INLINE tn_vi tn_vf_to_nearest(tn_vf x)
{
    return (tn_vi)vcvtnq_s32_f32((float32x4_t)x);
}

TN_INLINE tn_vb tn_vb_narrow(const tn_vi lanes[4], const tn_code_limits *limits)
{
    int16x8_t low = vqmovn_high_s32(vqmovn_s32((int32x4_t)lanes[0]), (int32x4_t)lanes[1]);
    int16x8_t high = vqmovn_high_s32(vqmovn_s32((int32x4_t)lanes[2]), (int32x4_t)lanes[3]);
    uint8x16_t bytes = vqmovun_high_s16(vqmovun_s16(vqaddq_s16(low, (int16x8_t)limits->zero)),
                                        vqaddq_s16(high, (int16x8_t)limits->zero));
    return (tn_vb)vmaxq_u8(bytes, (uint8x16_t)limits->lowest) ^ (tn_vb)limits->flip;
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

TN_INLINE tn_vi tn_vi_load_codes(const uint8_t *p)
{
    return (tn_vi){p[0], p[1], p[2], p[3]};
}

TN_INLINE tn_vi tn_vf_to_nearest(tn_vf x)
{
    return tn_vf_to_int(tn_vf_round(tn_vf_max(tn_vf_splat(-0x1p31F), x)));
}

TN_INLINE tn_vb tn_vb_narrow(const tn_vi lanes[4], const tn_code_limits *limits)
{
    tn_vb codes = {0};
    int zero = limits->zero[0] & 255, lowest = limits->lowest[0] & 255;
    for (int i = 0; i < 16; i++) {
        int level = lanes[i / TN_LANES][i % TN_LANES];
        int code = level < lowest - zero ? lowest : level > 255 - zero ? 255 : level + zero;
        codes[i] = (uint8_t)(code ^ limits->flip[0]);
    }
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
    return tn_vi_add_capped_quads(sum, a, (const int8_t *)&w);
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

#if !defined(TN_VEC_AVX512) && !defined(TN_VEC_AVX2)
TN_INLINE tn_codes tn_vb_run(tn_vb codes, size_t index)
{
    (void)index;
    return codes;
}

/* No other processor gains from it, so this form is only correct, and that for any weights. */
TN_INLINE tn_vi tn_vi_add_capped_quads(tn_vi sum, tn_vi a, const int8_t *w)
{
    for (int bit = 0; bit < 32; bit += 8)
        sum += (a >> bit & 255) * ((tn_vi)((tn_vu)tn_vi_load(w) << (24 - bit)) >> 24);
    return sum;
}
#endif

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

/* Up to `count` of the codes from 16 * `first` on, and at most `runs` times sixteen. */
TN_INLINE void tn_vb_store_runs(uint8_t *p, tn_vb codes, size_t first, size_t runs, size_t count)
{
    if (runs * 16 == sizeof codes && __builtin_expect(count >= sizeof codes, 1)) {
        memcpy(p, &codes, sizeof codes);
        return;
    }
    TN_UNROLL
    for (size_t i = 0; i < sizeof codes / 16; i++)
        if (i < runs && 16 * i < count)
            tn_codes_store(p + 16 * i, tn_vb_run(codes, first + i), count - 16 * i);
}

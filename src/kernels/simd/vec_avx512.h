/* The vector layer on AVX-512. Include vec.h, which documents it. */
#pragma once

#ifdef TN_EMULATE_AVX512
#include "emulated_avx512.h" /* of the tests */
#else
#include <immintrin.h>
#endif

#define TN_ISA(name) name##_avx512
#define TN_MR 6
#define TN_NV 4

TN_INLINE tn_vf tn_vf_splat(float x)
{
    return _mm512_set1_ps(x);
}

TN_INLINE tn_vf tn_vf_load_part(const float *p, size_t count)
{
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), p);
}

TN_INLINE void tn_vf_store_part(float *p, tn_vf v, size_t count)
{
    _mm512_mask_storeu_ps(p, (__mmask16)((1U << count) - 1), v);
}

TN_INLINE tn_vf tn_vf_fma(tn_vf a, tn_vf b, tn_vf c)
{
    return _mm512_fmadd_ps(a, b, c);
}

TN_INLINE tn_vf tn_vf_fnma(tn_vf a, tn_vf b, tn_vf c)
{
    return _mm512_fnmadd_ps(a, b, c);
}

TN_INLINE tn_vf tn_vf_min(tn_vf bound, tn_vf x)
{
    return _mm512_min_ps(bound, x);
}

TN_INLINE tn_vf tn_vf_max(tn_vf bound, tn_vf x)
{
    return _mm512_max_ps(bound, x);
}

TN_INLINE tn_vf tn_vf_sqrt(tn_vf x)
{
    return _mm512_sqrt_ps(x);
}

TN_INLINE tn_vf tn_vf_round(tn_vf x)
{
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT);
}

TN_INLINE tn_vf tn_vf_floor(tn_vf x)
{
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF);
}

TN_INLINE tn_vf tn_vf_select(tn_vi mask, tn_vf yes, tn_vf no)
{
    return _mm512_mask_blend_ps(_mm512_movepi32_mask((__m512i)mask), no, yes);
}

TN_INLINE bool tn_vi_any(tn_vi mask)
{
    return _mm512_movepi32_mask((__m512i)mask) != 0;
}

TN_INLINE uint32_t tn_vi_bits(tn_vi mask)
{
    return _mm512_movepi32_mask((__m512i)mask);
}

TN_INLINE tn_vf tn_vf_permute(tn_vf v, tn_vi lanes)
{
    return _mm512_permutexvar_ps((__m512i)lanes, v);
}

TN_INLINE void tn_vf_transpose(tn_vf rows[TN_LANES])
{
    /* Interleaving the two halves of the rows four times over transposes them. */
    tn_vi low = (tn_vi_iota() >> 1) + ((tn_vi_iota() & 1) << 4), high = low + 8;
    TN_UNROLL
    for (int round = 0; round < 4; round++) {
        tn_vf mixed[16];
        TN_UNROLL
        for (int i = 0; i < 8; i++) {
            mixed[2 * i] = _mm512_permutex2var_ps(rows[i], (__m512i)low, rows[i + 8]);
            mixed[2 * i + 1] = _mm512_permutex2var_ps(rows[i], (__m512i)high, rows[i + 8]);
        }
        TN_UNROLL
        for (int i = 0; i < 16; i++)
            rows[i] = mixed[i];
    }
}

TN_INLINE float tn_vf_sum(tn_vf v)
{
    TN_UNROLL
    for (int step = 8; step > 0; step /= 2)
        v += tn_vf_permute(v, tn_vi_iota() ^ step);
    return v[0];
}

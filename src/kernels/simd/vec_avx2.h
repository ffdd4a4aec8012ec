/* The vector layer on AVX2 with FMA. Include vec.h, which documents it. */
#pragma once

#include <immintrin.h>

#define TN_ISA(name) name##_avx2
#define TN_MR 6
#define TN_NV 2

TN_INLINE tn_vf tn_vf_splat(float x)
{
    return _mm256_set1_ps(x);
}

TN_INLINE tn_vf tn_vf_load_part(const float *p, size_t count)
{
    return _mm256_maskload_ps(p, (__m256i)tn_vi_first(count));
}

TN_INLINE void tn_vf_store_part(float *p, tn_vf v, size_t count)
{
    /* A masked store takes dozens of cycles on AMD processors. */
    if (count == 8) {
        tn_vf_store(p, v);
        return;
    }
    __m128 rest = _mm256_castps256_ps128(v);
    if (count & 4) {
        _mm_storeu_ps(p, rest);
        rest = _mm256_extractf128_ps(v, 1);
        p += 4;
    }
    if (count & 2) {
        memcpy(p, &rest, 2 * sizeof(float));
        rest = _mm_movehl_ps(rest, rest);
        p += 2;
    }
    if (count & 1)
        *p = rest[0];
}

TN_INLINE tn_vf tn_vf_fma(tn_vf a, tn_vf b, tn_vf c)
{
    return _mm256_fmadd_ps(a, b, c);
}

TN_INLINE tn_vf tn_vf_fnma(tn_vf a, tn_vf b, tn_vf c)
{
    return _mm256_fnmadd_ps(a, b, c);
}

TN_INLINE tn_vf tn_vf_min(tn_vf bound, tn_vf x)
{
    return _mm256_min_ps(bound, x);
}

TN_INLINE tn_vf tn_vf_max(tn_vf bound, tn_vf x)
{
    return _mm256_max_ps(bound, x);
}

TN_INLINE tn_vf tn_vf_sqrt(tn_vf x)
{
    return _mm256_sqrt_ps(x);
}

TN_INLINE tn_vf tn_vf_round(tn_vf x)
{
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

TN_INLINE tn_vf tn_vf_floor(tn_vf x)
{
    return _mm256_floor_ps(x);
}

TN_INLINE tn_vf tn_vf_select(tn_vi mask, tn_vf yes, tn_vf no)
{
    return _mm256_blendv_ps(no, yes, (__m256)mask);
}

TN_INLINE bool tn_vi_any(tn_vi mask)
{
    return _mm256_movemask_ps((__m256)mask) != 0;
}

TN_INLINE uint32_t tn_vi_bits(tn_vi mask)
{
    return (uint32_t)_mm256_movemask_ps((__m256)mask);
}

TN_INLINE tn_vf tn_vf_permute(tn_vf v, tn_vi lanes)
{
    return _mm256_permutevar8x32_ps(v, (__m256i)lanes);
}

TN_INLINE void tn_vf_transpose(tn_vf rows[TN_LANES])
{
    tn_vf pairs[8], quads[8];
    TN_UNROLL
    for (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    TN_UNROLL
    for (int i = 0; i < 4; i++) {
        int from = i / 2 * 4 + i % 2;
        quads[2 * i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        quads[2 * i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
    }
    TN_UNROLL
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

TN_INLINE float tn_vf_sum(tn_vf v)
{
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

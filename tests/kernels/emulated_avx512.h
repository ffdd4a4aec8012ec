/* AVX-512's intrinsics from SIMDe, with the few that Debian 12's version lacks. */
#pragma once

#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* Its alias takes the arguments of the masked form. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

#ifndef _mm512_maskz_loadu_ps
static inline simde__m512 emulated_maskz_loadu_ps(simde__mmask16 mask, const float *p)
{
    float lanes[16] = {0};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            lanes[i] = p[i];
    return simde_mm512_loadu_ps(lanes);
}
#define _mm512_maskz_loadu_ps emulated_maskz_loadu_ps
#endif

#ifndef _mm512_mask_storeu_ps
static inline void emulated_mask_storeu_ps(float *p, simde__mmask16 mask, simde__m512 v)
{
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            p[i] = v[i];
}
#define _mm512_mask_storeu_ps emulated_mask_storeu_ps
#endif

#ifndef _mm512_cvtepu8_epi32
static inline simde__m512i emulated_cvtepu8_epi32(__m128i bytes)
{
    __m256i low = _mm256_cvtepu8_epi32(bytes),
            high = _mm256_cvtepu8_epi32(_mm_srli_si128(bytes, 8));
    return simde_mm512_inserti64x4(simde_mm512_castsi256_si512(low), high, 1);
}
#define _mm512_cvtepu8_epi32 emulated_cvtepu8_epi32
#endif

/* The vector layer on 64-bit Arm. Include vec.h, which documents it. */
#pragma once

#include <arm_neon.h>

#define TN_ISA(name) name##_neon
#define TN_MR 5
#define TN_NV 4

TN_INLINE tn_vf tn_vf_splat(float x)
{
    return vdupq_n_f32(x);
}

TN_INLINE tn_vf tn_vf_fma(tn_vf a, tn_vf b, tn_vf c)
{
    return vfmaq_f32(c, a, b);
}

TN_INLINE tn_vf tn_vf_fnma(tn_vf a, tn_vf b, tn_vf c)
{
    return vfmsq_f32(c, a, b);
}

TN_INLINE tn_vf tn_vf_min(tn_vf bound, tn_vf x)
{
    return vminq_f32(bound, x);
}

TN_INLINE tn_vf tn_vf_max(tn_vf bound, tn_vf x)
{
    return vmaxq_f32(bound, x);
}

TN_INLINE tn_vf tn_vf_sqrt(tn_vf x)
{
    return vsqrtq_f32(x);
}

TN_INLINE tn_vf tn_vf_round(tn_vf x)
{
    return vrndnq_f32(x);
}

TN_INLINE tn_vf tn_vf_floor(tn_vf x)
{
    return vrndmq_f32(x);
}

TN_INLINE tn_vf tn_vf_select(tn_vi mask, tn_vf yes, tn_vf no)
{
    return vbslq_f32((uint32x4_t)mask, yes, no);
}

TN_INLINE bool tn_vi_any(tn_vi mask)
{
    return vmaxvq_u32((uint32x4_t)mask) != 0;
}

TN_INLINE tn_vf tn_vf_permute(tn_vf v, tn_vi lanes)
{
    tn_vi bytes = lanes * 0x04040404 + 0x03020100;
    return (tn_vf)vqtbl1q_u8((uint8x16_t)v, (uint8x16_t)bytes);
}

TN_INLINE void tn_vf_transpose(tn_vf rows[TN_LANES])
{
    tn_vf a = vzip1q_f32(rows[0], rows[2]), b = vzip2q_f32(rows[0], rows[2]);
    tn_vf c = vzip1q_f32(rows[1], rows[3]), d = vzip2q_f32(rows[1], rows[3]);
    rows[0] = vzip1q_f32(a, c);
    rows[1] = vzip2q_f32(a, c);
    rows[2] = vzip1q_f32(b, d);
    rows[3] = vzip2q_f32(b, d);
}

TN_INLINE float tn_vf_sum(tn_vf v)
{
    return vaddvq_f32(v);
}

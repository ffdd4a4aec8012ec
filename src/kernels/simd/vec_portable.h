/* The vector layer in plain C, for any processor. Include vec.h, which documents it. */
#pragma once

#include <math.h>

#define TN_ISA(name) name##_portable
#define TN_MR 3
#define TN_NV 4

TN_INLINE tn_vf tn_vf_splat(float x)
{
    return (tn_vf){x, x, x, x};
}

TN_INLINE tn_vf tn_vf_fma(tn_vf a, tn_vf b, tn_vf c)
{
    return a * b + c;
}

TN_INLINE tn_vf tn_vf_fnma(tn_vf a, tn_vf b, tn_vf c)
{
    return c - a * b;
}

TN_INLINE tn_vf tn_vf_min(tn_vf bound, tn_vf x)
{
    return tn_vf_select(bound < x, bound, x);
}

TN_INLINE tn_vf tn_vf_max(tn_vf bound, tn_vf x)
{
    return tn_vf_select(bound > x, bound, x);
}

TN_INLINE tn_vf tn_vf_sqrt(tn_vf x)
{
    return (tn_vf){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

TN_INLINE tn_vf tn_vf_round(tn_vf x)
{
    return (tn_vf){rintf(x[0]), rintf(x[1]), rintf(x[2]), rintf(x[3])};
}

TN_INLINE tn_vf tn_vf_floor(tn_vf x)
{
    return (tn_vf){floorf(x[0]), floorf(x[1]), floorf(x[2]), floorf(x[3])};
}

TN_INLINE tn_vf tn_vf_select(tn_vi mask, tn_vf yes, tn_vf no)
{
    return (tn_vf)((mask & (tn_vi)yes) | (~mask & (tn_vi)no));
}

TN_INLINE bool tn_vi_any(tn_vi mask)
{
    return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
}

TN_INLINE tn_vf tn_vf_permute(tn_vf v, tn_vi lanes)
{
    return (tn_vf){v[lanes[0]], v[lanes[1]], v[lanes[2]], v[lanes[3]]};
}

TN_INLINE void tn_vf_transpose(tn_vf rows[TN_LANES])
{
    tn_vf a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    TN_UNROLL
    for (int i = 0; i < TN_LANES; i++)
        rows[i] = (tn_vf){a[i], b[i], c[i], d[i]};
}

TN_INLINE float tn_vf_sum(tn_vf v)
{
    return (v[0] + v[2]) + (v[1] + v[3]);
}

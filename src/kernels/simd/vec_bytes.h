/* Loading small unsigned integers into the lanes of a vector. */
#pragma once

#include "kernels/simd/vec.h"

/* Lane i gets field i of `words`. Repeating whole words and shifting each lane's field down is what
 * compilers translate well. */
TN_INLINE tn_vi tn_vi_spread_fields(const uint32_t *words, int bits)
{
    tn_vi position = tn_vi_iota() * bits;
    tn_vu spread = (tn_vu){0} + words[0];
    TN_UNROLL
    for (int i = 1; i < TN_LANES * bits / 32; i++)
        spread =
            (tn_vu)tn_vf_select(position >= 32 * i, (tn_vf)((tn_vu){0} + words[i]), (tn_vf)spread);
    return (tn_vi)(spread >> (tn_vu)(position & 31)) & ((1 << bits) - 1);
}

/* TN_LANES fields of 2, 4 or 8 bits, the first in the lowest bits of the first byte. */
TN_INLINE tn_vi tn_vi_load_fields(const uint8_t *p, int bits)
{
    uint32_t words[TN_LANES / 4] = {0};
    memcpy(words, p, (size_t)(TN_LANES * bits / 8));
    return tn_vi_spread_fields(words, bits);
}

/* Up to TN_LANES bytes; nothing past them is read, and the other lanes are 0. */
TN_INLINE tn_vi tn_vi_load_bytes(const uint8_t *p, size_t count)
{
    if (__builtin_expect(count >= TN_LANES, 1))
        return tn_vi_load_fields(p, 8);
    uint32_t words[TN_LANES / 4] = {0};
    for (size_t i = 0; i < count; i++)
        words[i / 4] |= (uint32_t)p[i] << i % 4 * 8;
    return tn_vi_spread_fields(words, 8);
}

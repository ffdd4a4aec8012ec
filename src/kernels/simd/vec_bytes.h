/* Loading bytes into the lanes of a vector. */
#pragma once

#include "kernels/simd/vec.h"

/* Up to TN_LANES bytes; nothing past them is read, and the other lanes are 0. Repeating whole words
 * and shifting each lane's byte down is what compilers translate well. */
TN_INLINE tn_vi tn_vi_load_bytes(const uint8_t *p, size_t count)
{
    uint32_t words[TN_LANES / 4] = {0};
    if (__builtin_expect(count >= TN_LANES, 1))
        memcpy(words, p, TN_LANES);
    else
        for (size_t i = 0; i < count; i++)
            words[i / 4] |= (uint32_t)p[i] << i % 4 * 8;
    tn_vi spread = {0};
    TN_UNROLL for (int i = 0; i < TN_LANES / 4; i++) spread |=
        ((tn_vi){0} + (int32_t)words[i]) & (tn_vi_iota() >> 2 == i);
    return spread >> (tn_vi_iota() & 3) * 8 & 0xff;
}

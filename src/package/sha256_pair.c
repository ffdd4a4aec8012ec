/* Two SHA-256 hashes at once. Each of x86's round instructions waits for the one before, so a
 * second message fills the gaps. libcrypto has no such function, and hashing is most of a large
 * start-up. */
#include "package/sha256.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <immintrin.h>

#define WITH_SHA __attribute__((target("sha,ssse3")))
#define BLOCK_SIZE 64

/* FIPS 180-4, 4.2.2. */
static const uint32_t round_constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

/* The words a to h, as the instructions hold them: the first named is in the highest lane. */
typedef struct state {
    __m128i abef, cdgh;
} state;

WITH_SHA static inline __m128i big_endian_words(__m128i bytes)
{
    return _mm_shuffle_epi8(bytes,
                            _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12));
}

/* Replaces the oldest four words of the schedule, at `oldest`, with the next four. */
WITH_SHA static inline void extend_schedule(__m128i words[4], int oldest)
{
    __m128i newest = words[(oldest + 3) % 4];
    __m128i seventh_last = _mm_alignr_epi8(newest, words[(oldest + 2) % 4], 4);
    __m128i partial = _mm_sha256msg1_epu32(words[oldest], words[(oldest + 1) % 4]);
    words[oldest] = _mm_sha256msg2_epu32(_mm_add_epi32(partial, seventh_last), newest);
}

WITH_SHA static inline void four_rounds(state *s, __m128i terms)
{
    s->cdgh = _mm_sha256rnds2_epu32(s->cdgh, s->abef, terms);
    s->abef = _mm_sha256rnds2_epu32(s->abef, s->cdgh, _mm_unpackhi_epi64(terms, terms));
}

WITH_SHA static void add_blocks(state states[2], const uint8_t *const messages[2], size_t size)
{
    for (size_t at = 0; at < size; at += BLOCK_SIZE) {
        state working[2] = {states[0], states[1]};
        __m128i words[2][4];
#pragma GCC unroll 16
        for (int step = 0; step < 16; step++) {
            __m128i constants = _mm_loadu_si128((const __m128i *)round_constants + step);
#pragma GCC unroll 2
            for (int m = 0; m < 2; m++) {
                if (step < 4)
                    words[m][step] = big_endian_words(
                        _mm_loadu_si128((const __m128i *)(messages[m] + at) + step));
                else
                    extend_schedule(words[m], step % 4);
                four_rounds(&working[m], _mm_add_epi32(words[m][step % 4], constants));
            }
        }
#pragma GCC unroll 2
        for (int m = 0; m < 2; m++)
            states[m] = (state){_mm_add_epi32(states[m].abef, working[m].abef),
                                _mm_add_epi32(states[m].cdgh, working[m].cdgh)};
    }
}

WITH_SHA static void hash_whole_blocks(const uint8_t *const messages[2], size_t size,
                                       tn_digest digests[2])
{
    static const uint32_t initial[] = {0x9b05688c, 0x510e527f, 0xbb67ae85, 0x6a09e667,
                                       0x5be0cd19, 0x1f83d9ab, 0xa54ff53a, 0x3c6ef372};
    state start = {_mm_loadu_si128((const __m128i *)initial),
                   _mm_loadu_si128((const __m128i *)initial + 1)};
    state states[2] = {start, start};
    add_blocks(states, messages, size);

    uint8_t padding[BLOCK_SIZE] = {0x80};
    for (int i = 0; i < 8; i++)
        padding[BLOCK_SIZE - 1 - i] = (uint8_t)((uint64_t)size * 8 >> 8 * i);
    add_blocks(states, (const uint8_t *[]){padding, padding}, BLOCK_SIZE);

    __m128i reversed = _mm_setr_epi8(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    for (int m = 0; m < 2; m++) {
        __m128i dcba = _mm_unpackhi_epi64(states[m].cdgh, states[m].abef);
        __m128i hgfe = _mm_unpacklo_epi64(states[m].cdgh, states[m].abef);
        _mm_storeu_si128((__m128i *)digests[m].bytes, _mm_shuffle_epi8(dcba, reversed));
        _mm_storeu_si128((__m128i *)digests[m].bytes + 1, _mm_shuffle_epi8(hgfe, reversed));
    }
}

static bool has_sha_instructions(void)
{
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_SHA);
}

#endif

static void hash_in_turn(const uint8_t *const messages[2], size_t size, tn_digest digests[2])
{
    for (int m = 0; m < 2; m++)
        digests[m] = tn_sha256(messages[m], size);
}

tn_pair_hasher tn_choose_pair_hasher(void)
{
#ifdef __x86_64__
    if (has_sha_instructions())
        return hash_whole_blocks;
#endif
    return hash_in_turn;
}

/* SHA-256 with a message in each lane. The names are those of FIPS 180-4, section 6.2. */
#include "kernels/digests.h"

#if !defined(TN_VEC_AVX2) && !defined(TN_VEC_AVX512) && !defined(TN_NO_UNROLLING)
#define TN_NO_UNROLLING /* four lanes lose to libcrypto, so these copies stay small */
#endif
#include "kernels/simd/vec.h"

#define STATE_WORDS 8
#define BLOCK_WORDS 16
#define ROUNDS 64
#define FETCHED_AHEAD (4 * TN_DIGEST_BLOCK)

/* The fractions of the square roots and of the cube roots of the first primes. */
static const uint32_t initial_state[STATE_WORDS] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                                    0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
static const uint32_t round_constants[ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

TN_INLINE tn_vu rotate(tn_vu x, int bits)
{
    return x >> bits | x << (32 - bits);
}

TN_INLINE tn_vu swap_bytes(tn_vu x)
{
    return (rotate(x, 8) & 0xff00ff00) | (rotate(x, 24) & 0x00ff00ff);
}

/* The schedule keeps its last 16 words, and word t takes the place of word t - 16. */
TN_INLINE void extend_schedule(tn_vu w[BLOCK_WORDS], int t)
{
    tn_vu early = w[(t + 1) % BLOCK_WORDS], late = w[(t + 14) % BLOCK_WORDS];
    w[t] += (rotate(early, 7) ^ rotate(early, 18) ^ early >> 3) + w[(t + 9) % BLOCK_WORDS] +
            (rotate(late, 17) ^ rotate(late, 19) ^ late >> 10);
}

TN_INLINE void do_round(tn_vu v[STATE_WORDS], tn_vu word)
{
    tn_vu a = v[0], b = v[1], c = v[2], e = v[4], f = v[5], g = v[6], h = v[7];
    tn_vu t1 = h + word + (g ^ (e & (f ^ g))) + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25));
    tn_vu t2 = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) | (c & (a | b)));
    TN_UNROLL
    for (int i = STATE_WORDS - 1; i > 0; i--)
        v[i] = v[i - 1];
    v[4] += t1;
    v[0] = t1 + t2;
}

TN_NOINLINE void compress(tn_vu *restrict state, tn_vu *restrict w)
{
    tn_vu v[STATE_WORDS];
    TN_UNROLL
    for (int i = 0; i < STATE_WORDS; i++)
        v[i] = state[i];
    for (int first = 0; first < ROUNDS; first += BLOCK_WORDS) {
        TN_UNROLL
        for (int t = 0; t < BLOCK_WORDS; t++) {
            do_round(v, w[t] + round_constants[first + t]);
            if (first + BLOCK_WORDS < ROUNDS)
                extend_schedule(w, t);
        }
    }
    TN_UNROLL
    for (int i = 0; i < STATE_WORDS; i++)
        state[i] += v[i];
}

/* Spare lanes repeat the last message. */
TN_INLINE void load_block(const char *first, size_t stride, size_t count, tn_vu w[BLOCK_WORDS])
{
    for (size_t word = 0; word < BLOCK_WORDS; word += TN_LANES) {
        tn_vf square[TN_LANES];
        TN_UNROLL
        for (size_t lane = 0; lane < TN_LANES; lane++) {
            const char *block = first + (lane < count ? lane : count - 1) * stride;
            tn_prefetch_far(block + FETCHED_AHEAD);
            memcpy(&square[lane], block + word * sizeof(uint32_t), sizeof(tn_vf));
        }
        tn_vf_transpose(square);
        TN_UNROLL
        for (size_t i = 0; i < TN_LANES; i++)
            w[word + i] = swap_bytes((tn_vu)square[i]);
    }
}

static void hash(const void *messages, size_t size, size_t count, void *digests)
{
    tn_vu state[STATE_WORDS], w[BLOCK_WORDS];
    for (size_t i = 0; i < STATE_WORDS; i++)
        state[i] = (tn_vu){0} + initial_state[i];
    for (size_t at = 0; at < size; at += TN_DIGEST_BLOCK) {
        load_block((const char *)messages + at, size, count, w);
        compress(state, w);
    }

    /* The padding fills a block of its own: a set bit, zeros, and the length in bits. */
    uint64_t bits = (uint64_t)size * 8;
    memset(w, 0, sizeof w);
    w[0] += 1U << 31;
    w[BLOCK_WORDS - 2] += (uint32_t)(bits >> 32);
    w[BLOCK_WORDS - 1] += (uint32_t)bits;
    compress(state, w);

    uint8_t *out = digests;
    for (size_t lane = 0; lane < count; lane++)
        for (size_t byte = 0; byte < TN_DIGEST_BYTES; byte++)
            *out++ = (uint8_t)(state[byte / 4][lane] >> (24 - byte % 4 * 8));
}

const tn_digest_kernels TN_ISA(tn_digest_kernels_for) = {TN_LANES, hash};

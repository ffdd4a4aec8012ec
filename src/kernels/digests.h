/* SHA-256 (FIPS 180-4) of several messages at once, one in each lane of a vector. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "kernels/isa.h"

#define TN_DIGEST_BYTES 32
#define TN_DIGEST_BLOCK 64

typedef struct tn_digest_kernels {
    size_t lanes;
    /* Hashes from 1 to `lanes` messages that follow each other. Each has `size` bytes, which is a
     * multiple of TN_DIGEST_BLOCK. Fewer messages take no less time. */
    void (*hash)(const void *messages, size_t size, size_t count, void *digests);
} tn_digest_kernels;

TN_DECLARE_KERNELS(tn_digest_kernels, tn_digest_kernels_for)

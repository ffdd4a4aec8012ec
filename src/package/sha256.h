/* SHA-256. */
#pragma once

#include "base/file.h"

typedef struct tn_digest {
    uint8_t bytes[32];
} tn_digest;

typedef struct tn_digest_text {
    char text[65];
} tn_digest_text;

/* A hash in progress. */
typedef struct tn_hasher {
    uint64_t state[16];
} tn_hasher;

void tn_hasher_start(tn_hasher *hasher);
void tn_hasher_add(tn_hasher *hasher, const void *bytes, size_t size);
/* Keeps none of the file in memory. */
tn_status tn_hasher_add_file(tn_hasher *hasher, const tn_file *file, tn_error *err);
tn_digest tn_hasher_finish(tn_hasher *hasher);

tn_digest tn_sha256(const void *bytes, size_t size);
/* Hashes two messages of one size, a multiple of 64. Choose it once: that is slow in a virtual
 * machine. */
typedef void (*tn_pair_hasher)(const uint8_t *const messages[2], size_t size, tn_digest digests[2]);
tn_pair_hasher tn_choose_pair_hasher(void);

/* Lower-case hexadecimal. */
tn_digest_text tn_digest_hex(tn_digest digest);

/* SHA-256. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct tn_digest {
    uint8_t bytes[32];
} tn_digest;

typedef struct tn_digest_text {
    char text[65];
} tn_digest_text;

tn_digest tn_sha256(const void *bytes, size_t size);
/* Lower-case hexadecimal. */
tn_digest_text tn_digest_hex(tn_digest digest);

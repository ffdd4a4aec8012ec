/* The seal. The body is hashed in chunks, so that threads can share the work. The content digest
 * covers those hashes and the header's fields, and is what gets signed. The seal covers the content
 * digest and the signature, and so every byte of the file but its own. */
#pragma once

#include "package/format.h"

#define TN_SEAL_CHUNK ((size_t)256 << 10)

/* Takes the body in order, as it is written. */
typedef struct tn_sealer {
    tn_hasher content, chunk;
    size_t chunk_size;
} tn_sealer;

void tn_sealer_start(tn_sealer *sealer);
void tn_sealer_add(tn_sealer *sealer, const void *bytes, size_t size);
tn_digest tn_sealer_finish(tn_sealer *sealer, const tn_header *header);

tn_digest tn_seal_of(tn_digest content, const tn_header *header);

/* Runs tasks on threads that last for the call, when `bytes` of work make that worthwhile. */
#define TN_MOST_HELPERS 16
void tn_share_work(uint64_t bytes, size_t count, void (*task)(void *, size_t, int), void *context);

/* The seal. */
#include "package/seal.h"

#include "base/pool.h"

/* Less work than this takes no longer than starting a thread for it. */
#define BYTES_PER_THREAD ((uint64_t)512 << 10)

void tn_sealer_start(tn_sealer *sealer)
{
    tn_hasher_start(&sealer->content);
    tn_hasher_start(&sealer->chunk);
    sealer->chunk_size = 0;
}

static void end_chunk(tn_sealer *sealer)
{
    tn_digest digest = tn_hasher_finish(&sealer->chunk);
    tn_hasher_add(&sealer->content, &digest, sizeof digest);
    tn_hasher_start(&sealer->chunk);
    sealer->chunk_size = 0;
}

void tn_sealer_add(tn_sealer *sealer, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size;) {
        size_t part = TN_MIN(size - at, TN_SEAL_CHUNK - sealer->chunk_size);
        tn_hasher_add(&sealer->chunk, (const char *)bytes + at, part);
        at += part;
        if ((sealer->chunk_size += part) == TN_SEAL_CHUNK)
            end_chunk(sealer);
    }
}

tn_digest tn_sealer_finish(tn_sealer *sealer, const tn_header *header)
{
    if (sealer->chunk_size > 0)
        end_chunk(sealer);
    tn_hasher_add(&sealer->content, header, offsetof(tn_header, signing));
    return tn_hasher_finish(&sealer->content);
}

tn_digest tn_seal_of(tn_digest content, const tn_header *header)
{
    tn_hasher hasher;
    tn_hasher_start(&hasher);
    tn_hasher_add(&hasher, &content, sizeof content);
    tn_hasher_add(&hasher, &header->signing, sizeof header->signing);
    return tn_hasher_finish(&hasher);
}

void tn_share_work(uint64_t bytes, size_t count, void (*task)(void *, size_t, int), void *context)
{
    int threads = (int)TN_MIN(bytes / BYTES_PER_THREAD, TN_MOST_HELPERS);
    int cores = threads > 1 ? tn_default_threads() : 1;
    threads = TN_MIN(threads, cores);
    tn_pool *pool = NULL;
    if (threads > 1 && tn_pool_create(threads, &pool, NULL) != TN_OK)
        pool = NULL; /* the caller can do it all */
    tn_parallel(pool, count, task, context);
    tn_pool_free(pool);
}

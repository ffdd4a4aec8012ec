/* The seal. */
#include "package/seal.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/pool.h"
#include "kernels/digests.h"
#include "kernels/layout.h"

#define CHUNK_SIZE ((size_t)256 << 10)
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
        size_t part = TN_MIN(size - at, CHUNK_SIZE - sealer->chunk_size);
        tn_hasher_add(&sealer->chunk, (const char *)bytes + at, part);
        at += part;
        if ((sealer->chunk_size += part) == CHUNK_SIZE)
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

/* A task takes a batch of whole chunks. One more takes what is left of the body. */
typedef struct hashing {
    const tn_file *file;
    const tn_digest_kernels *kernels; /* NULL if libcrypto is quicker, and a batch is one chunk */
    size_t whole_chunks, batches;
    tn_digest *digests;
} hashing;

/* Sixteen lanes beat the processor's SHA instructions, and eight beat plain arithmetic. */
static const tn_digest_kernels *choose_kernels(size_t chunks)
{
    tn_isa isa = tn_choose_isa();
    const tn_digest_kernels *kernels = tn_digest_kernels_for(isa);
    bool is_wide = isa == TN_ISA_AVX512 || (isa == TN_ISA_AVX2 && !tn_has_sha_instructions());
    return is_wide && chunks >= kernels->lanes / 2 ? kernels : NULL;
}

static void hash_batch(void *context, size_t batch, int thread)
{
    (void)thread;
    const hashing *work = context;
    bool is_rest = batch == work->batches;
    tn_span chunks = is_rest ? (tn_span){work->whole_chunks, work->whole_chunks}
                             : tn_share(work->whole_chunks, work->batches, batch);
    size_t count = chunks.end - chunks.first;
    size_t size =
        is_rest ? (work->file->size - sizeof(tn_header)) % CHUNK_SIZE : count * CHUNK_SIZE;
    const char *aligned = (const char *)work->file->bytes + chunks.first * CHUNK_SIZE;
#ifdef MADV_POPULATE_READ
    /* One call maps what would otherwise take a fault every few pages. */
    if (work->file->is_mapped)
        madvise((void *)aligned, sizeof(tn_header) + size, MADV_POPULATE_READ);
#endif
    tn_digest *digests = work->digests + chunks.first;
    if (work->kernels && !is_rest)
        work->kernels->hash(aligned + sizeof(tn_header), CHUNK_SIZE, count, digests);
    else
        *digests = tn_sha256(aligned + sizeof(tn_header), size);
}

tn_status tn_content_digest(const tn_file *file, const tn_header *header, tn_digest *out,
                            tn_error *err)
{
    size_t size = file->size - sizeof *header, whole = size / CHUNK_SIZE;
    size_t count = tn_ceil_div(size, CHUNK_SIZE);
    hashing work = {file, choose_kernels(whole), whole, whole,
                    calloc(whole + 1, sizeof(tn_digest))};
    if (!work.digests)
        return tn_out_of_memory(err);
    if (work.kernels)
        work.batches = tn_ceil_div(whole, work.kernels->lanes);
    tn_share_work(file->size, work.batches + (count > whole), hash_batch, &work);
    tn_sealer sealer;
    tn_sealer_start(&sealer);
    tn_hasher_add(&sealer.content, work.digests, count * sizeof(tn_digest));
    *out = tn_sealer_finish(&sealer, header);
    free(work.digests);
    return TN_OK;
}

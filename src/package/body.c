/* Reading a package's body so that only bytes that were hashed can be used. */
#include "package/body.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "base/pages.h"
#include "kernels/layout.h"
#include "package/seal.h"

static size_t chunk_start(size_t chunk)
{
    return sizeof(tn_header) + chunk * TN_SEAL_CHUNK;
}

/* ---- Hashing every chunk ---- */

#define PAIR_SIZE (2 * TN_SEAL_CHUNK)

typedef struct hashing {
    const tn_file *file;
    tn_pair_hasher hash_pair;
    tn_digest *digests;
    char *copy;                     /* of the whole file, or NULL */
    char *windows[TN_MOST_HELPERS]; /* without a copy, each thread's room for two chunks */
    atomic_bool has_failed;
    tn_error failure;
} hashing;

static tn_status get_chunks(hashing *work, size_t offset, size_t size, int thread, const char **out,
                            tn_error *err)
{
    const tn_file *file = work->file;
    if (!file->store) {
        *out = (const char *)file->bytes + offset;
#ifdef MADV_POPULATE_READ
        /* One call maps what would otherwise take a fault every few pages. */
        if (file->is_releasable)
            madvise((char *)*out - sizeof(tn_header), sizeof(tn_header) + size, MADV_POPULATE_READ);
#endif
        return TN_OK;
    }
    if (!work->copy && !work->windows[thread])
        work->windows[thread] = tn_pages_allocate(PAIR_SIZE);
    char *into = work->copy ? work->copy + offset : work->windows[thread];
    *out = into;
    return into ? file->store->read(file->store, offset, size, into, err) : tn_out_of_memory(err);
}

/* Chunks are hashed as soon as they are read, while they are in the cache. */
static void hash_two_chunks(void *context, size_t pair, int thread)
{
    hashing *work = context;
    if (work->has_failed)
        return;
    size_t start = chunk_start(2 * pair), size = TN_MIN(work->file->size - start, PAIR_SIZE);
    tn_digest *digests = work->digests + 2 * pair;
    const char *bytes;
    tn_error err;
    if (get_chunks(work, start, size, thread, &bytes, &err) != TN_OK) {
        if (!atomic_exchange(&work->has_failed, true))
            work->failure = err;
    } else if (size == PAIR_SIZE) {
        const uint8_t *first = (const uint8_t *)bytes;
        work->hash_pair((const uint8_t *[]){first, first + TN_SEAL_CHUNK}, TN_SEAL_CHUNK, digests);
    } else {
        for (size_t at = 0; at < size; at += TN_SEAL_CHUNK)
            *digests++ = tn_sha256(bytes + at, TN_MIN(size - at, TN_SEAL_CHUNK));
    }
}

static tn_status hash_chunks(const tn_file *file, char *copy, size_t count, tn_digest *digests,
                             tn_error *err)
{
    hashing work = {
        .file = file, .hash_pair = tn_choose_pair_hasher(), .digests = digests, .copy = copy};
    tn_share_work(file->size, tn_ceil_div(count, 2), hash_two_chunks, &work);
    for (int i = 0; i < TN_MOST_HELPERS; i++)
        tn_pages_free(work.windows[i], PAIR_SIZE);
    if (!work.has_failed)
        return TN_OK;
    if (err)
        *err = work.failure;
    return work.failure.status;
}

/* ---- Reading again what was not kept ---- */

typedef struct sealed_store {
    tn_store store;
    tn_file file;
    const tn_digest *digests;
    size_t held; /* the number of the chunk below, or SIZE_MAX */
    char chunk[TN_SEAL_CHUNK];
} sealed_store;

static tn_status hold_chunk(sealed_store *sealed, size_t chunk, tn_error *err)
{
    size_t size = TN_MIN(sealed->file.size - chunk_start(chunk), TN_SEAL_CHUNK);
    tn_store *disk = sealed->file.store;
    sealed->held = SIZE_MAX;
    TN_TRY(disk->read(disk, chunk_start(chunk), size, sealed->chunk, err));
    tn_digest digest = tn_sha256(sealed->chunk, size);
    if (memcmp(&digest, &sealed->digests[chunk], sizeof digest) != 0)
        return tn_fail(err, TN_IO, "the package changed while it was being read; try again");
    sealed->held = chunk;
    return TN_OK;
}

static tn_status read_sealed(tn_store *store, uint64_t offset, size_t size, void *into,
                             tn_error *err)
{
    sealed_store *sealed = (sealed_store *)store;
    for (size_t done = 0; done < size;) {
        size_t at = (size_t)offset + done - sizeof(tn_header), within = at % TN_SEAL_CHUNK;
        size_t part = TN_MIN(size - done, TN_SEAL_CHUNK - within);
        if (sealed->held != at / TN_SEAL_CHUNK)
            TN_TRY(hold_chunk(sealed, at / TN_SEAL_CHUNK, err));
        memcpy((char *)into + done, sealed->chunk + within, part);
        done += part;
    }
    return TN_OK;
}

tn_status tn_read_body(tn_arena *arena, const tn_file *file, const tn_header *header, bool keeps,
                       tn_file *body, tn_digest *content, tn_error *err)
{
    size_t count = tn_ceil_div(file->size - sizeof *header, TN_SEAL_CHUNK);
    tn_digest *digests = TN_NEW(arena, tn_digest, count);
    char *copy = NULL;
    *body = *file;
    if (file->store && keeps) {
        copy = tn_arena_buffer(arena, file->size);
        *body = (tn_file){copy, file->size, .is_releasable = true};
    } else if (file->store) {
        sealed_store *sealed = TN_NEW(arena, sealed_store, 1);
        if (!sealed)
            return tn_out_of_memory(err);
        sealed->store.read = read_sealed;
        sealed->file = *file;
        sealed->digests = digests;
        sealed->held = SIZE_MAX;
        body->store = &sealed->store;
    }
    if (!digests || !body->bytes)
        return tn_out_of_memory(err);
    TN_TRY(hash_chunks(file, copy, count, digests, err));

    tn_sealer sealer;
    tn_sealer_start(&sealer);
    tn_hasher_add(&sealer.content, digests, count * sizeof *digests);
    *content = tn_sealer_finish(&sealer, header);
    return TN_OK;
}

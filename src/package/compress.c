/* Compressing blobs. */
#include "package/compress.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "package/seal.h"

#define BLOCK_SIZE ((size_t)1 << 20)
#define LEVEL 1

/* Writes the transpose of a matrix of bytes. */
static void transpose(const uint8_t *in, size_t rows, size_t columns, uint8_t *out)
{
    if (rows == 4) { /* the planes of float32, on the way to every start-up */
        for (size_t i = 0; i < columns; i++) {
            uint32_t word = in[i] | (uint32_t)in[columns + i] << 8 |
                            (uint32_t)in[2 * columns + i] << 16 |
                            (uint32_t)in[3 * columns + i] << 24;
            memcpy(out + 4 * i, &word, sizeof word);
        }
        return;
    }
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            out[column * rows + row] = in[row * columns + column];
}

/* ---- Compressing ---- */

struct tn_compressor {
    ZSTD_CCtx *zstd;
    tn_sink out;
    size_t planes, filled;
    uint8_t *block, *shuffled, *frame;
};

static void free_context(void *zstd)
{
    ZSTD_freeCCtx(zstd);
}

tn_compressor *tn_compressor_create(tn_arena *arena, tn_sink out)
{
    tn_compressor *c = TN_NEW(arena, tn_compressor, 1);
    if (!c || !(c->zstd = ZSTD_createCCtx()) || !tn_arena_defer(arena, free_context, c->zstd))
        return NULL;
    c->out = out;
    c->block = tn_arena_buffer(arena, BLOCK_SIZE);
    c->shuffled = tn_arena_buffer(arena, BLOCK_SIZE);
    c->frame = tn_arena_buffer(arena, ZSTD_COMPRESSBOUND(BLOCK_SIZE));
    return c->block && c->shuffled && c->frame ? c : NULL;
}

tn_status tn_compressor_end(tn_compressor *c, tn_error *err)
{
    if (c->filled == 0)
        return TN_OK;
    transpose(c->block, c->filled / c->planes, c->planes, c->shuffled);
    size_t size = ZSTD_compressCCtx(c->zstd, c->frame, ZSTD_COMPRESSBOUND(BLOCK_SIZE), c->shuffled,
                                    c->filled, LEVEL);
    c->filled = 0;
    return ZSTD_isError(size) ? tn_out_of_memory(err)
                              : c->out.write(c->out.context, c->frame, size, err);
}

static tn_status compress_bytes(void *context, const void *bytes, size_t size, tn_error *err)
{
    tn_compressor *c = context;
    for (size_t at = 0; at < size;) {
        size_t part = TN_MIN(size - at, BLOCK_SIZE - c->filled);
        memcpy(c->block + c->filled, (const char *)bytes + at, part);
        at += part;
        if ((c->filled += part) == BLOCK_SIZE)
            TN_TRY(tn_compressor_end(c, err));
    }
    return TN_OK;
}

bool tn_has_whole_planes(const tn_blob *blob)
{
    return blob->planes != 0 && BLOCK_SIZE % blob->planes == 0 && blob->size % blob->planes == 0;
}

tn_sink tn_compressor_begin(tn_compressor *compressor, size_t planes)
{
    compressor->planes = planes;
    return (tn_sink){compress_bytes, compressor};
}

/* ---- Decompressing ---- */

typedef struct block {
    tn_string frame;
    uint8_t *out;
    size_t size, planes;
} block;

typedef struct expansion {
    const tn_file *file;
    tn_stop *stop;
    tn_arena scratch;
    block *blocks;
    size_t count;
    struct {
        ZSTD_DCtx *zstd;
        uint8_t *shuffled;
    } threads[TN_MOST_HELPERS];
    atomic_bool is_damaged, is_out_of_memory;
} expansion;

static tn_status damaged(tn_error *err)
{
    return tn_fail(err, TN_INVALID_MODEL, "the package's compressed data is malformed");
}

static void expand_block(void *context, size_t index, int thread)
{
    expansion *work = context;
    const block *b = &work->blocks[index];
    if (work->is_damaged || work->is_out_of_memory || tn_stop_is_due(work->stop))
        return;
    if (!work->threads[thread].zstd) {
        work->threads[thread].zstd = ZSTD_createDCtx();
        work->threads[thread].shuffled = malloc(BLOCK_SIZE);
    }
    uint8_t *shuffled = work->threads[thread].shuffled;
    if (!work->threads[thread].zstd || !shuffled)
        work->is_out_of_memory = true;
    else if (ZSTD_decompressDCtx(work->threads[thread].zstd, shuffled, b->size, b->frame.bytes,
                                 b->frame.length) != b->size)
        work->is_damaged = true;
    else
        transpose(shuffled, b->planes, b->size / b->planes, b->out);
    tn_file_release(work->file, (size_t)(b->frame.bytes - (const char *)work->file->bytes),
                    b->frame.length);
}

static tn_status list_blocks(expansion *work, tn_string frames, const tn_blob *blob, uint8_t *out,
                             tn_error *err)
{
    if (!tn_has_whole_planes(blob))
        return damaged(err);
    for (size_t at = 0; at < blob->size; at += BLOCK_SIZE) {
        size_t length = ZSTD_findFrameCompressedSize(frames.bytes, frames.length);
        if (ZSTD_isError(length))
            return damaged(err);
        if (!(work->blocks =
                  tn_arena_grow(&work->scratch, work->blocks, work->count, sizeof(block))))
            return tn_out_of_memory(err);
        work->blocks[work->count++] = (block){
            {frames.bytes, length}, out + at, TN_MIN(blob->size - at, BLOCK_SIZE), blob->planes};
        frames = (tn_string){frames.bytes + length, frames.length - length};
    }
    return frames.length == 0 ? TN_OK : damaged(err);
}

tn_status tn_decompress(tn_arena *arena, const tn_file *file, const tn_blob *blobs, size_t count,
                        tn_stop *stop, tn_stored *contents, tn_error *err)
{
    expansion work = {.file = file, .stop = stop};
    uint64_t total = 0;
    tn_status status = TN_OK;
    for (size_t i = 0; i < count && status == TN_OK; i++) {
        tn_string frames = {(const char *)file->bytes + blobs[i].offset, blobs[i].stored_size};
        uint8_t *out = tn_arena_buffer(arena, blobs[i].size);
        contents[i] = (tn_stored){.bytes = out, .size = blobs[i].size};
        total += blobs[i].size;
        status = out ? list_blocks(&work, frames, &blobs[i], out, err) : tn_out_of_memory(err);
    }
    if (status == TN_OK)
        tn_share_work(total, work.count, expand_block, &work);
    for (int i = 0; i < TN_MOST_HELPERS; i++) {
        ZSTD_freeDCtx(work.threads[i].zstd);
        free(work.threads[i].shuffled);
    }
    tn_arena_free(&work.scratch);
    TN_TRY(tn_stop_check(stop, err));
    return work.is_out_of_memory ? tn_out_of_memory(err) : work.is_damaged ? damaged(err) : status;
}

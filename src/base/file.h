/* Reading files. */
#pragma once

#include "base/arena.h"
#include "base/stop.h"

/* Bytes that are read when they are needed. A read gives the bytes that were there when the store
 * was opened, or fails. */
typedef struct tn_store tn_store;
struct tn_store {
    tn_status (*read)(tn_store *store, uint64_t offset, size_t size, void *into, tn_error *err);
    tn_stop *stop; /* ends a long read; may be NULL */
};

/* The start of a file, which is in memory as soon as it is opened. */
#define TN_FILE_HEAD ((size_t)16 << 10)

typedef struct tn_file {
    const void *bytes; /* never NULL, even when empty */
    size_t size;
    tn_store *store;    /* if set, only the head and the parts that were fetched are in `bytes` */
    bool is_releasable; /* its pages are not the caller's, and can be given back */
    struct tn_disk_file *disk; /* NULL unless tn_file_open() found a plain file */
} tn_file;

/* Each of these three gives a file that lasts until the arena is freed, and reads a pipe to its
 * end. Errors do not name the path: the caller adds it. */

/* Whatever happens to the file later, no read gives a byte of another version of it. */
tn_status tn_file_open(tn_arena *arena, const char *path, tn_file *out, tn_error *err);
/* The same, with up to `most` bytes fetched. */
tn_status tn_file_read(tn_arena *arena, const char *path, size_t most, tn_file *out, tn_error *err);
/* Takes no memory of its own, but shows later changes, and a truncation ends the process. */
tn_status tn_file_map(tn_arena *arena, const char *path, tn_file *out, tn_error *err);

/* Brings that part into `bytes`. */
tn_status tn_file_fetch(const tn_file *file, size_t offset, size_t size, tn_error *err);
/* Gives back the pages that lie wholly in that part, so that reading a large file once does not
 * grow the process. Only a mapping or a store can bring them back. */
void tn_file_release(const tn_file *file, size_t offset, size_t size);
/* The same for any bytes, if they are many and lie in a file that was mapped into `arena`. */
void tn_release_if_mapped(const tn_arena *arena, const void *bytes, size_t size);

/* Lets go of the descriptor. Later reads find the file by its path, and fail if it was replaced. */
void tn_file_close(const tn_file *file);
/* Fails unless the path still leads to the version that was opened. */
tn_status tn_file_check_path(const tn_file *file, tn_error *err);

/* What follows the last slash. */
const char *tn_path_name(const char *path);

/* Reading files. */
#pragma once

#include "base/arena.h"

typedef struct tn_file {
    const void *bytes; /* never NULL, even when empty */
    size_t size;
    bool is_mapped; /* from a file, so its pages can be dropped and read again */
} tn_file;

/* Maps the file, or reads a pipe to its end, until the arena is freed. Errors do not name the path:
 * the caller adds it. */
tn_status tn_file_map(tn_arena *arena, const char *path, tn_file *out, tn_error *err);

/* Gives back the pages that lie wholly in that part of a mapped file, so that reading a large file
 * once does not grow the process. They are read again on demand. */
void tn_file_release(const tn_file *file, size_t offset, size_t size);
/* The same for any bytes, if they are many and lie in a file that was mapped into `arena`. */
void tn_release_if_mapped(const tn_arena *arena, const void *bytes, size_t size);

/* What follows the last slash. */
const char *tn_path_name(const char *path);

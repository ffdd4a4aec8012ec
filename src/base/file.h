/* Reading files, and writing them so that a failure or a kill damages nothing. */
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

/* Outputs that appear together or not at all. Errors name the path.
 *
 *     tn_outfiles files = {0};
 *     tn_status status = write_everything(&files, err);
 *     return tn_outfiles_finish(&files, status, err); */
typedef struct tn_outfile tn_outfile;
typedef struct tn_outfiles {
    tn_outfile *first;
} tn_outfiles;

enum {
    TN_FILE_PRIVATE = 1 << 0, /* mode 0600 */
    TN_FILE_NEW = 1 << 1      /* fail if the path exists */
};

/* Starts a temporary file that will take the place of `path`. A device or a pipe is written to
 * directly. */
tn_status tn_outfile_create(tn_outfiles *files, const char *path, unsigned flags, tn_outfile **out,
                            tn_error *err);
/* Appends. Small writes are buffered, and large ones are not copied. */
tn_status tn_outfile_write(tn_outfile *file, const void *bytes, size_t size, tn_error *err);
/* Overwrites bytes that were already appended. */
tn_status tn_outfile_patch(tn_outfile *file, uint64_t offset, const void *bytes, size_t size,
                           tn_error *err);
uint64_t tn_outfile_size(const tn_outfile *file);
/* Creates and writes in one step. */
tn_status tn_outfiles_add(tn_outfiles *files, const char *path, const void *bytes, size_t size,
                          tn_error *err);

/* If `status` is TN_OK, flushes every file and then puts each in its place, in the order of their
 * creation; otherwise discards them and gives `status`. Either way `files` is empty afterwards. */
tn_status tn_outfiles_finish(tn_outfiles *files, tn_status status, tn_error *err);

/* All of that for one file. */
tn_status tn_write_file(const char *path, const void *bytes, size_t size, tn_error *err);

/* Makes the folder and any missing parents. One that exists is no error. */
tn_status tn_make_folders(const char *path, tn_error *err);

/* What follows the last slash. */
const char *tn_path_name(const char *path);

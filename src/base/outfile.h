/* Writing files so that a failure or a kill damages nothing: what the library needs beyond the
 * tn_outfiles of tenon.h. Errors name the path. */
#pragma once

#include "base/file.h"

typedef struct tn_outfile tn_outfile;

enum {
    TN_FILE_PRIVATE = 1 << 0, /* mode 0600 */
    TN_FILE_NEW = 1 << 1      /* fail if the path exists */
};

/* tn_outfiles_begin(), for a job that reads its files into `reader`, which may be NULL and must
 * otherwise last until the finish. None of those files is written over. */
tn_status tn_outfiles_begin_after(const tn_arena *reader, const tn_options *options,
                                  tn_outfiles **out, tn_error *err);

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

/* The file that was created for `path`, as it was spelled, or NULL. */
tn_outfile *tn_outfiles_find(const tn_outfiles *files, const char *path);
/* Hands all that was written to `take`, a piece at a time. */
tn_status tn_outfile_read_back(tn_outfile *file, void (*take)(void *, const void *, size_t),
                               void *context, tn_error *err);

/* NumPy's .npz format: a zip archive of .npy files. */
#pragma once

#include <zip.h>

#include "command.h"
#include "util/file.h"

#define CLI_NPZ_MAGIC "PK"

/* Opens `bytes` or, when that is NULL, the file. Close the archive with zip_discard(). */
tn_status cli_npz_open(const char *path, const cli_bytes *bytes, zip_t **out, tn_error *err);

/* The name of each entry's array; NULL for an entry that is none, such as a folder. */
tn_status cli_npz_names(cli_arena *arena, zip_t *archive, const char ***names, size_t *count,
                        tn_error *err);

/* What one archive has been decompressed to, against --max-decompressed. */
typedef struct cli_allowance {
    uint64_t limit, used;
} cli_allowance;

cli_allowance cli_npz_allowance(const cli_call *call);

/* Counts `size` bytes of an entry, which are about to be held in memory, if it is compressed. */
tn_status cli_npz_spend(cli_allowance *allowance, zip_t *archive, size_t index, uint64_t size,
                        tn_error *err);

tn_status cli_npz_read(cli_arena *arena, zip_t *archive, size_t index, cli_allowance *allowance,
                       tn_array *out, tn_error *err);

/* Stores tensors, uncompressed. The same arrays give the same bytes. */
tn_status cli_npz_encode(cli_arena *arena, const char *const *names, const tn_array *tensors,
                         size_t count, cli_bytes *out, tn_error *err);

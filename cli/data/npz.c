/* NumPy's .npz format: a zip archive of .npy files. */
#include "data/npz.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "data/npy.h"
#include "util/interrupt.h"
#include "util/text.h"

tn_status cli_npz_open(const char *path, const cli_bytes *bytes, zip_t **out, tn_error *err)
{
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = bytes ? zip_source_buffer_create(bytes->data, bytes->size, 0, &error)
                                 : zip_source_file_create(path, 0, -1, &error);
    *out = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : NULL;
    if (!*out) {
        cli_error_set(err, TN_INVALID_INPUT, "the .npz file is cut short or damaged (%s)",
                      zip_error_strerror(&error));
        zip_source_free(source);
    }
    zip_error_fini(&error);
    return *out ? TN_OK : TN_INVALID_INPUT;
}

tn_status cli_npz_names(cli_arena *arena, zip_t *archive, const char ***names, size_t *count,
                        tn_error *err)
{
    *count = (size_t)zip_get_num_entries(archive, 0);
    *names = CLI_NEW(arena, const char *, *count);
    bool has_arrays = *count == 0;
    for (size_t i = 0; i < *count; i++) {
        const char *entry = zip_get_name(archive, i, ZIP_FL_ENC_RAW);
        if (entry && cli_has_suffix(entry, ".npy") && strncmp(entry, "__MACOSX/", 9) != 0) {
            (*names)[i] = cli_format(arena, "%.*s", (int)(strlen(entry) - strlen(".npy")), entry);
            has_arrays = true;
        }
    }
    if (!has_arrays)
        return cli_bad_input(err, "this zip archive holds no NumPy array; if torch.save() wrote "
                                  "it, use numpy.savez() instead");
    return TN_OK;
}

tn_status cli_npz_read(cli_arena *arena, zip_t *archive, size_t index, tn_array *out, tn_error *err)
{
    const uint64_t best_deflate_ratio = 1032;
    zip_stat_t info;
    if (zip_stat_index(archive, index, 0, &info) != 0)
        return cli_bad_input(err, "%s", zip_strerror(archive));
    if (info.size / best_deflate_ratio > info.comp_size)
        return cli_bad_input(err, "the archive is damaged: %" PRIu64 " bytes cannot hold %" PRIu64,
                             info.comp_size, info.size);
    zip_file_t *entry = zip_fopen_index(archive, index, 0);
    if (!entry)
        return cli_bad_input(err, "%s", zip_strerror(archive));

    /* Asking for a byte too many reaches the end, where the checksum is compared. */
    char *bytes = cli_alloc(arena, info.size + 1, 1);
    bool is_whole = zip_fread(entry, bytes, info.size) == (zip_int64_t)info.size &&
                    zip_fread(entry, bytes + info.size, 1) == 0;
    if (!is_whole)
        cli_error_set(err, TN_INVALID_INPUT, "the archive is damaged (%s)",
                      zip_file_strerror(entry));
    zip_fclose(entry);
    return is_whole ? cli_npy_decode(arena, (cli_bytes){bytes, info.size}, out, err)
                    : TN_INVALID_INPUT;
}

static tn_status add_entry(cli_arena *arena, zip_t *archive, const char *name,
                           const tn_array *tensor, tn_error *err)
{
    const zip_uint16_t first_dos_day = 1 << 5 | 1;
    cli_bytes parts[2];
    CLI_TRY(cli_npy_encode(arena, tensor, parts, err));
    const zip_buffer_fragment_t fragments[] = {{(zip_uint8_t *)parts[0].data, parts[0].size},
                                               {(zip_uint8_t *)parts[1].data, parts[1].size}};
    zip_source_t *source = zip_source_buffer_fragment(archive, fragments, 1 + !!parts[1].size, 0);
    zip_int64_t index =
        source ? zip_file_add(archive, cli_format(arena, "%s.npy", name), source, 0) : -1;
    if (index < 0)
        zip_source_free(source);
    if (index < 0 || zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) != 0 ||
        zip_file_set_dostime(archive, (zip_uint64_t)index, 0, first_dos_day, 0) != 0)
        return cli_fail(err, TN_IO, "cannot store '%s': %s", name, zip_strerror(archive));
    return TN_OK;
}

tn_status cli_npz_write(cli_arena *arena, const char *path, const char *const *names,
                        const tn_array *tensors, size_t count, tn_error *err)
{
    static const char empty_archive[22] = "PK\5\6"; /* which libzip would not write */
    if (count == 0)
        return cli_write_file(path, &(cli_bytes){empty_archive, sizeof empty_archive}, 1, err);

    char linked[PATH_MAX];
    zip_t *archive =
        zip_open(realpath(path, linked) ? linked : path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    if (!archive)
        return cli_fail(err, TN_IO, "cannot write %s: it is not a plain file", path);
    tn_status status = TN_OK;
    for (size_t i = 0; i < count && status == TN_OK; i++)
        status = add_entry(arena, archive, names[i], &tensors[i], err);

    cli_interrupt_hold(NULL); /* libzip writes a temporary file, then renames it */
    if (status == TN_OK && zip_close(archive) != 0)
        status = cli_fail(err, TN_IO, "cannot write %s: %s", path, zip_strerror(archive));
    cli_interrupt_release();
    if (status != TN_OK)
        zip_discard(archive);
    return status;
}

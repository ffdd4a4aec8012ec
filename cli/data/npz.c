/* NumPy's .npz format: a zip archive of .npy files. */
#include "data/npz.h"

#include <string.h>

#include "data/npy.h"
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

cli_allowance cli_npz_allowance(const cli_call *call)
{
    cli_allowance allowance = {0};
    /* Opening the model has already refused a limit that is misspelled. */
    (void)tn_options_limit(call->options, "max-decompressed", &allowance.limit, NULL);
    return allowance;
}

tn_status cli_npz_spend(cli_allowance *allowance, zip_t *archive, size_t index, uint64_t size,
                        tn_error *err)
{
    zip_stat_t info;
    if (zip_stat_index(archive, index, 0, &info) == 0 && info.comp_method == ZIP_CM_STORE)
        return TN_OK;
    if (size > allowance->limit - allowance->used)
        return cli_fail(err, TN_LIMIT,
                        "needs %" PRIu64 " more bytes once decompressed, but the limit is %" PRIu64
                        " in all; if the file is trusted, raise --max-decompressed",
                        size, allowance->limit);
    allowance->used += size;
    return TN_OK;
}

tn_status cli_npz_read(cli_arena *arena, zip_t *archive, size_t index, cli_allowance *allowance,
                       tn_array *out, tn_error *err)
{
    const uint64_t best_deflate_ratio = 1032;
    zip_stat_t info;
    if (zip_stat_index(archive, index, 0, &info) != 0)
        return cli_bad_input(err, "%s", zip_strerror(archive));
    if (info.size / best_deflate_ratio > info.comp_size)
        return cli_bad_input(err, "the archive is damaged: %" PRIu64 " bytes cannot hold %" PRIu64,
                             info.comp_size, info.size);
    CLI_TRY(cli_npz_spend(allowance, archive, index, info.size, err));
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

static tn_status fill(cli_arena *arena, zip_source_t *memory, const char *const *names,
                      const tn_array *tensors, size_t count, tn_error *err)
{
    zip_t *archive = zip_open_from_source(memory, ZIP_TRUNCATE, NULL);
    if (!archive)
        cli_out_of_memory();
    zip_source_keep(memory);
    tn_status status = TN_OK;
    for (size_t i = 0; i < count && status == TN_OK; i++)
        status = add_entry(arena, archive, names[i], &tensors[i], err);
    if (status == TN_OK && zip_close(archive) != 0)
        status = cli_fail(err, TN_IO, "cannot make the archive: %s", zip_strerror(archive));
    if (status != TN_OK)
        zip_discard(archive);
    return status;
}

static cli_bytes read_back(cli_arena *arena, zip_source_t *memory)
{
    zip_stat_t info;
    if (zip_source_stat(memory, &info) != 0 || zip_source_open(memory) != 0)
        cli_out_of_memory();
    char *bytes = cli_alloc(arena, info.size, 1);
    if (zip_source_read(memory, bytes, info.size) != (zip_int64_t)info.size)
        cli_out_of_memory();
    zip_source_close(memory);
    return (cli_bytes){bytes, info.size};
}

/* Made in memory: to name a temporary file, libzip would spend milliseconds starting OpenSSL. */
tn_status cli_npz_encode(cli_arena *arena, const char *const *names, const tn_array *tensors,
                         size_t count, cli_bytes *out, tn_error *err)
{
    static const char empty_archive[22] = "PK\5\6"; /* which libzip does not write */
    *out = (cli_bytes){empty_archive, sizeof empty_archive};
    if (count == 0)
        return TN_OK;
    zip_source_t *memory = zip_source_buffer_create(NULL, 0, 0, NULL);
    if (!memory)
        cli_out_of_memory();
    tn_status status = fill(arena, memory, names, tensors, count, err);
    if (status == TN_OK)
        *out = read_back(arena, memory);
    zip_source_free(memory);
    return status;
}

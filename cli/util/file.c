/* Reading whole files, and handing those to be written to the library. */
#include "util/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/text.h"

bool cli_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool cli_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool cli_is_plain_file(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool cli_is_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

const char *cli_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *cli_join_path(cli_arena *arena, const char *folder, const char *name)
{
    return cli_format(arena, "%s%s%s", folder, cli_has_suffix(folder, "/") ? "" : "/", name);
}

tn_status cli_io_failure(const char *verb, const char *path, tn_error *err)
{
    return cli_fail(err, TN_IO, "cannot %s %s: %s", verb, path, strerror(errno));
}

tn_status cli_refuse_foreign(const char *path, tn_error *err)
{
    return cli_bad_usage(err,
                         "%s is not as an earlier run wrote it, so it is left alone; move it away, "
                         "or choose another folder",
                         path);
}

tn_status cli_read_own_file(cli_arena *arena, const char *path, cli_bytes *out, tn_error *err)
{
    const size_t longest_pipe = INT32_MAX; /* as for a model */
    FILE *file = fopen(path, "rb");
    if (!file)
        return cli_io_failure("read", path, err);
    struct stat info;
    bool is_regular = fstat(fileno(file), &info) == 0 && S_ISREG(info.st_mode);
    size_t size = 0, capacity = is_regular ? (size_t)info.st_size + 1 : BUFSIZ;
    char *bytes = cli_alloc(arena, capacity, 1);
    while ((size += fread(bytes + size, 1, capacity - size, file)) == capacity &&
           size < longest_pipe) {
        capacity *= 2;
        bytes = memcpy(cli_alloc(arena, capacity, 1), bytes, size);
    }
    tn_status status = ferror(file) ? cli_io_failure("read", path, err) : TN_OK;
    if (size == capacity)
        status = cli_fail(err, TN_IO, "%s: the stream is longer than 2 GB; save it to a file first",
                          path);
    fclose(file);
    *out = (cli_bytes){bytes, size};
    return status;
}

tn_status cli_read_file(tn_options *options, cli_arena *arena, const char *path, cli_bytes *out,
                        tn_error *err)
{
    CLI_TRY(tn_options_protect(options, path, err));
    return cli_read_own_file(arena, path, out, err);
}

/* FNV-1a */
const char *cli_checksum(cli_arena *arena, const cli_bytes *parts, size_t count)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (const cli_bytes *part = parts; part < parts + count; part++)
        for (size_t i = 0; i < part->size; i++)
            hash = (hash ^ ((const uint8_t *)part->data)[i]) * UINT64_C(0x100000001b3);
    return cli_format(arena, "%016" PRIx64, hash);
}

tn_status cli_add_report(tn_outfiles *files, const char *path, const tn_report *report,
                         tn_error *err)
{
    tn_string content;
    content.bytes = tn_report_content(report, &content.length);
    return tn_outfiles_add(files, path, &content, 1, err);
}

void cli_draft_open(cli_draft *draft)
{
    draft->stream = open_memstream(&draft->bytes, &draft->size);
    if (!draft->stream)
        cli_out_of_memory();
}

tn_status cli_draft_save(cli_draft *draft, tn_outfiles *files, const char *path, tn_error *err)
{
    if (ferror(draft->stream) || fclose(draft->stream) != 0 || !draft->bytes)
        cli_out_of_memory();
    tn_status status =
        tn_outfiles_add(files, path, &(tn_string){draft->bytes, draft->size}, 1, err);
    free(draft->bytes);
    return status;
}

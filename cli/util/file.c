/* Reading whole files, and writing them so that a failure never damages an earlier one. */
#include "util/file.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/interrupt.h"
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

tn_status cli_read_file(cli_arena *arena, const char *path, cli_bytes *out, tn_error *err)
{
    const size_t longest_pipe = (size_t)1 << 30;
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
    if (size == capacity)
        errno = EFBIG;
    tn_status status = ferror(file) || size == capacity ? cli_io_failure("read", path, err) : TN_OK;
    fclose(file);
    *out = (cli_bytes){bytes, size};
    return status;
}

tn_status cli_read_lines(cli_arena *arena, const char *path, char ***lines, size_t *count,
                         tn_error *err)
{
    cli_bytes text;
    CLI_TRY(cli_read_file(arena, path, &text, err));
    if (strlen(text.data) != text.size)
        return cli_bad_input(err, "%s is not UTF-8 text", path);
    *lines = cli_split_lines(arena, (char *)text.data, count);
    return TN_OK;
}

static bool write_and_close(FILE *file, const cli_bytes *parts, size_t count)
{
    bool written = true;
    for (size_t i = 0; i < count && written; i++)
        written = !parts[i].size || fwrite(parts[i].data, parts[i].size, 1, file) == 1;
    return fclose(file) == 0 && written;
}

static mode_t new_file_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

/* Leaves the cause of a failure in errno. */
static bool replace(const char *path, mode_t mode, const cli_bytes *parts, size_t count)
{
    char temporary[PATH_MAX + 16];
    snprintf(temporary, sizeof temporary, "%.*s.tenon-XXXXXX", (int)(cli_base_name(path) - path),
             path);
    int descriptor = mkstemp(temporary);
    if (descriptor < 0)
        return false;
    fchmod(descriptor, mode);
    FILE *file = fdopen(descriptor, "wb");
    if (file && write_and_close(file, parts, count) && rename(temporary, path) == 0)
        return true;
    int cause = errno;
    if (!file)
        close(descriptor);
    unlink(temporary);
    errno = cause;
    return false;
}

tn_status cli_write_file(const char *path, const cli_bytes *parts, size_t count, tn_error *err)
{
    struct stat info;
    bool exists = stat(path, &info) == 0, written;
    if (exists && !S_ISREG(info.st_mode)) { /* a pipe or a device must not be replaced */
        FILE *file = fopen(path, "wb");
        written = file && write_and_close(file, parts, count);
    } else {
        char linked[PATH_MAX];
        cli_interrupt_hold(NULL);
        written = replace(exists && realpath(path, linked) ? linked : path,
                          exists ? info.st_mode & 0777 : new_file_mode(), parts, count);
        cli_interrupt_release();
    }
    return written ? TN_OK : cli_io_failure("write", path, err);
}

tn_status cli_write_report(const char *path, const tn_report *report, tn_error *err)
{
    cli_bytes content;
    content.data = tn_report_content(report, &content.size);
    return cli_write_file(path, &content, 1, err);
}

tn_status cli_make_folder(const char *path, tn_error *err)
{
    char parent[PATH_MAX];
    for (size_t length = 1; length <= strlen(path); length++) {
        if (path[length] != '/' && path[length] != '\0')
            continue;
        snprintf(parent, sizeof parent, "%.*s", (int)length, path);
        if (!cli_is_folder(parent) && mkdir(parent, 0777) != 0 && !cli_is_folder(parent))
            return cli_io_failure("make the folder", parent, err);
    }
    return TN_OK;
}

void cli_draft_open(cli_draft *draft)
{
    draft->stream = open_memstream(&draft->bytes, &draft->size);
    if (!draft->stream)
        cli_out_of_memory();
}

tn_status cli_draft_save(cli_draft *draft, const char *path, tn_error *err)
{
    if (ferror(draft->stream) || fclose(draft->stream) != 0 || !draft->bytes)
        cli_out_of_memory();
    tn_status status = cli_write_file(path, &(cli_bytes){draft->bytes, draft->size}, 1, err);
    free(draft->bytes);
    return status;
}

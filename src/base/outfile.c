/* Writing files so that a failure or a kill damages nothing.
 *
 * Where the system allows, an unfinished file has no name at all, so even SIGKILL leaves nothing
 * behind. It gets a temporary name only for the instant before the rename. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

#define BUFFER_SIZE ((size_t)64 << 10)
#define LARGEST_WRITE ((size_t)1 << 30)
#define NAMING_ATTEMPTS 1000

struct tn_outfile {
    tn_outfile *next;
    unsigned flags;
    int descriptor;
    bool is_direct;   /* a device or a pipe */
    bool replaces;    /* there is an earlier file to protect */
    bool is_reserved; /* we created `destination`, and must remove it on failure */
    uint64_t size;
    size_t buffered;
    char path[PATH_MAX];           /* as the user spelled it */
    char destination[PATH_MAX];    /* with links resolved */
    char temporary[PATH_MAX + 64]; /* empty while there is no such name */
    char buffer[BUFFER_SIZE];
};

static tn_status cannot_write(const tn_outfile *file, tn_error *err)
{
    if (errno == ENOSPC)
        return tn_fail(err, TN_IO, "cannot write %s: no space left on the disk", file->path);
    if (errno == ENOENT)
        return tn_fail(err, TN_IO, "cannot write %s: its folder does not exist", file->path);
    if (errno == EEXIST)
        return tn_fail(err, TN_IO, "%s exists already, and is never overwritten", file->path);
    return tn_fail(err, TN_IO, "cannot write %s: %s", file->path, strerror(errno));
}

static mode_t creation_mode(const tn_outfile *file)
{
    return file->flags & TN_FILE_PRIVATE ? 0600 : 0666;
}

/* Of the destination, with its last slash. */
static int folder_length(const tn_outfile *file)
{
    return (int)(tn_path_name(file->destination) - file->destination);
}

/* Gives the open file a temporary name, or creates a file with one. */
static bool take_temporary_name(tn_outfile *file)
{
    char handle[40];
    snprintf(handle, sizeof handle, "/proc/self/fd/%d", file->descriptor);
    bool is_open = file->descriptor >= 0;
    for (int attempt = 0; attempt < NAMING_ATTEMPTS; attempt++) {
        snprintf(file->temporary, sizeof file->temporary, "%.*s.tenon-%ld-%d.tmp",
                 folder_length(file), file->destination, (long)getpid(), attempt);
        if (is_open && linkat(AT_FDCWD, handle, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) == 0)
            return true;
        if (!is_open)
            file->descriptor =
                open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, creation_mode(file));
        if (!is_open && file->descriptor >= 0)
            return true;
        if (errno != EEXIST)
            break;
    }
    file->temporary[0] = '\0';
    return false;
}

static bool open_temporary(tn_outfile *file)
{
#ifdef O_TMPFILE
    char folder[PATH_MAX + 2];
    snprintf(folder, sizeof folder, "%.*s.", folder_length(file), file->destination);
    if (access("/proc/self/fd", X_OK) == 0)
        file->descriptor = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, creation_mode(file));
#endif
    return file->descriptor >= 0 || take_temporary_name(file);
}

/* On failure, errno says why. */
static bool open_output(tn_outfile *file)
{
    struct stat info;
    if ((file->flags & TN_FILE_NEW) && lstat(file->path, &info) == 0) {
        errno = EEXIST;
        return false;
    }
    if (stat(file->path, &info) != 0) {
        memcpy(file->destination, file->path, sizeof file->path);
        return errno == ENOENT && tn_path_name(file->path)[0] && open_temporary(file);
    }
    if (!S_ISREG(info.st_mode) || !realpath(file->path, file->destination)) {
        file->is_direct = true;
        file->descriptor = open(file->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        return file->descriptor >= 0;
    }
    file->replaces = true;
    if (!open_temporary(file))
        return false;
    if (!(file->flags & TN_FILE_PRIVATE))
        (void)fchmod(file->descriptor, info.st_mode & 0777); /* some file systems have no modes */
    return true;
}

tn_status tn_outfile_create(tn_outfiles *files, const char *path, unsigned flags, tn_outfile **out,
                            tn_error *err)
{
    *out = NULL;
    if (!path || !path[0] || strlen(path) >= PATH_MAX)
        return tn_fail(err, TN_INVALID_ARGUMENT, "the output path is empty or too long");
    tn_outfile *file = calloc(1, sizeof *file);
    if (!file)
        return tn_out_of_memory(err);
    file->flags = flags;
    file->descriptor = -1;
    memcpy(file->path, path, strlen(path) + 1);
    if (!open_output(file)) {
        tn_status status = cannot_write(file, err);
        free(file);
        return status;
    }
    tn_outfile **link = &files->first;
    while (*link)
        link = &(*link)->next;
    *out = *link = file;
    return TN_OK;
}

static tn_status write_all(tn_outfile *file, const char *bytes, size_t size, tn_error *err)
{
    while (size > 0) {
        ssize_t count = write(file->descriptor, bytes, TN_MIN(size, LARGEST_WRITE));
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return cannot_write(file, err);
        bytes += count;
        size -= (size_t)count;
    }
    return TN_OK;
}

static tn_status flush(tn_outfile *file, tn_error *err)
{
    size_t size = file->buffered;
    file->buffered = 0;
    return write_all(file, file->buffer, size, err);
}

tn_status tn_outfile_write(tn_outfile *file, const void *bytes, size_t size, tn_error *err)
{
    file->size += size;
    if (size > BUFFER_SIZE - file->buffered)
        TN_TRY(flush(file, err));
    if (size == 0 || size >= BUFFER_SIZE)
        return write_all(file, bytes, size, err);
    memcpy(file->buffer + file->buffered, bytes, size);
    file->buffered += size;
    return TN_OK;
}

tn_status tn_outfile_patch(tn_outfile *file, uint64_t offset, const void *bytes, size_t size,
                           tn_error *err)
{
    TN_TRY(flush(file, err));
    if (lseek(file->descriptor, (off_t)offset, SEEK_SET) < 0)
        return tn_fail(err, TN_IO, "cannot write %s: this output needs a file, not a pipe",
                       file->path);
    TN_TRY(write_all(file, bytes, size, err));
    return lseek(file->descriptor, 0, SEEK_END) < 0 ? cannot_write(file, err) : TN_OK;
}

uint64_t tn_outfile_size(const tn_outfile *file)
{
    return file->size;
}

tn_status tn_outfiles_add(tn_outfiles *files, const char *path, const void *bytes, size_t size,
                          tn_error *err)
{
    tn_outfile *file;
    TN_TRY(tn_outfile_create(files, path, 0, &file, err));
    return tn_outfile_write(file, bytes, size, err);
}

/* An earlier file gives way only to data that has reached the disk. */
static tn_status complete(tn_outfile *file, tn_error *err)
{
    TN_TRY(flush(file, err));
    if (file->replaces && fsync(file->descriptor) != 0 && errno != EINVAL)
        return cannot_write(file, err);
    return TN_OK;
}

/* Everything that can still fail, short of the rename. */
static tn_status prepare_to_rename(tn_outfile *file, tn_error *err)
{
    if (!file->is_direct && !file->temporary[0] && !take_temporary_name(file))
        return cannot_write(file, err);
    int closed = close(file->descriptor);
    file->descriptor = -1;
    if (closed != 0 && errno != EINTR)
        return cannot_write(file, err);
    if (file->flags & TN_FILE_NEW) {
        int reserved = open(file->destination, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (reserved < 0)
            return cannot_write(file, err);
        file->is_reserved = true;
        close(reserved);
    }
    return TN_OK;
}

static tn_status put_in_place(tn_outfile *file, tn_error *err)
{
    if (!file->is_direct && rename(file->temporary, file->destination) != 0)
        return cannot_write(file, err);
    file->temporary[0] = '\0';
    return TN_OK;
}

tn_status tn_outfiles_finish(tn_outfiles *files, tn_status status, tn_error *err)
{
    static tn_status (*const stages[])(tn_outfile *, tn_error *) = {complete, prepare_to_rename,
                                                                    put_in_place};
    for (size_t stage = 0; stage < TN_COUNT(stages); stage++)
        for (tn_outfile *file = files->first; file && status == TN_OK; file = file->next)
            status = stages[stage](file, err);

    while (files->first) {
        tn_outfile *file = files->first;
        files->first = file->next;
        if (file->descriptor >= 0)
            close(file->descriptor);
        if (file->temporary[0])
            unlink(file->temporary);
        if (file->is_reserved && status != TN_OK)
            unlink(file->destination);
        free(file);
    }
    return status;
}

tn_status tn_write_file(const char *path, const void *bytes, size_t size, tn_error *err)
{
    tn_outfiles files = {0};
    return tn_outfiles_finish(&files, tn_outfiles_add(&files, path, bytes, size, err), err);
}

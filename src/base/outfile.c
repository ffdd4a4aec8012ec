/* Writing files so that a failure or a kill damages nothing.
 *
 * Where the system allows, an unfinished file has no name at all, so even SIGKILL leaves nothing
 * behind. It gets a hidden name only for the instant before the rename. */
#include "base/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "base/map.h"
#include "base/options.h"
#include "base/reads.h"

#define BUFFER_SIZE ((size_t)64 << 10)
#define LARGEST_WRITE ((size_t)1 << 30)
#define NAMING_ATTEMPTS 1000
/* Files beyond this many are closed at once, for which they need their hidden names early. */
#define MOST_OPEN 64

struct tn_outfile {
    tn_outfiles *set;
    tn_outfile *next, *previous;
    const char *path;        /* as the user spelled it */
    const char *folder;      /* with links resolved; it ends in a slash */
    const char *destination; /* in that folder */
    const char *temporary;   /* the hidden name of the new file, or NULL */
    const char *aside;       /* the hidden name that is reserved for the old file, or NULL */
    unsigned flags;
    int descriptor;
    bool is_direct;  /* a device or a pipe */
    bool is_removal; /* there is no new file */
    bool is_withdrawn, is_placed;
    uint64_t size;
    char *buffer; /* NULL until the first small write */
    size_t buffered;
};

struct tn_outfiles {
    tn_arena arena;
    const tn_arena *readers[2]; /* hold the records of the files to protect */
    tn_outfile *first, *last;
    tn_map by_destination; /* all that are not direct */
    unsigned names_taken;
};

static tn_status cannot_write(const char *path, tn_error *err)
{
    if (errno == ENOMEM)
        return tn_out_of_memory(err);
    if (errno == ENOSPC)
        return tn_fail(err, TN_IO, "cannot write %s: no space left on the disk", path);
    if (errno == ENOENT)
        return tn_fail(err, TN_IO, "cannot write %s: its folder does not exist", path);
    if (errno == EEXIST)
        return tn_fail(err, TN_IO, "%s exists already, and is never overwritten", path);
    return tn_fail(err, TN_IO, "cannot write %s: %s", path, strerror(errno));
}

tn_status tn_outfiles_begin_after(const tn_arena *reader, const tn_options *options,
                                  tn_outfiles **out, tn_error *err)
{
    if (!out)
        return tn_fail(err, TN_INVALID_ARGUMENT, "there is nowhere to put the set of files");
    tn_outfiles *files = *out = calloc(1, sizeof *files);
    if (!files)
        return tn_out_of_memory(err);
    files->readers[0] = reader;
    files->readers[1] = options ? &options->arena : NULL;
    files->by_destination.arena = &files->arena;
    return TN_OK;
}

tn_status tn_outfiles_begin(const tn_options *options, tn_outfiles **out, tn_error *err)
{
    return tn_outfiles_begin_after(NULL, options, out, err);
}

/* ---- Naming a file ---- */

static tn_status check_is_not_read(tn_outfile *file, tn_error *err)
{
    struct stat info;
    if (stat(file->path, &info) != 0)
        return TN_OK;
    for (size_t i = 0; i < TN_COUNT(file->set->readers); i++) {
        const char *input = tn_find_read(file->set->readers[i], &info);
        if (input)
            return tn_fail(err, TN_INVALID_ARGUMENT,
                           "%s %s would overwrite the input %s; choose another path",
                           file->is_removal ? "clearing" : "writing", file->path, input);
    }
    return TN_OK;
}

/* A link is written through, but removed itself. On failure, errno says why. */
static bool locate(tn_outfile *file)
{
    tn_arena *arena = &file->set->arena;
    char real[PATH_MAX];
    struct stat info;
    const char *path = file->path;
    if (!file->is_removal && stat(path, &info) == 0) {
        file->is_direct = !S_ISREG(info.st_mode) || !realpath(path, real);
        if (file->is_direct)
            return true;
        path = real;
    }
    const char *name = tn_path_name(path);
    char folder[PATH_MAX + 2], real_folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);
    if (!realpath(folder, real_folder))
        return false;
    file->folder = tn_arena_format(arena, "%s/", real_folder);
    file->destination = tn_arena_format(arena, "%s/%s", real_folder, name);
    errno = ENOMEM;
    return file->folder && file->destination;
}

static tn_status name_file(tn_outfiles *files, tn_outfile model, tn_outfile **out, tn_error *err)
{
    if (!files || !model.path || !model.path[0] || strlen(model.path) >= PATH_MAX)
        return tn_fail(err, TN_INVALID_ARGUMENT, "the output path is empty or too long");
    model.set = files;
    model.previous = files->last;
    model.descriptor = -1;
    model.path = tn_arena_string(&files->arena, model.path, strlen(model.path));
    tn_outfile *file = *out = tn_arena_copy(&files->arena, &model, sizeof model);
    if (!file || !file->path)
        return tn_out_of_memory(err);
    TN_TRY(check_is_not_read(file, err));
    if (!locate(file))
        return cannot_write(file->path, err);
    if (!file->is_direct) {
        const tn_outfile *twin = tn_map_get(&files->by_destination, file->destination);
        if (twin)
            return tn_fail(err, TN_INVALID_ARGUMENT,
                           "the outputs %s and %s are one file; give each a path of its own",
                           twin->path, file->path);
        if (!tn_map_put(&files->by_destination, file->destination, file))
            return tn_out_of_memory(err);
    }
    *(files->last ? &files->last->next : &files->first) = file;
    files->last = file;
    return TN_OK;
}

/* Makes a hidden name beside the destination: for the nameless file `*descriptor` if that is open,
 * and otherwise for a new, empty one. On failure it gives NULL, and errno says why. */
static const char *take_hidden_name(const tn_outfile *file, const char *suffix, int *descriptor)
{
    char handle[40];
    snprintf(handle, sizeof handle, "/proc/self/fd/%d", *descriptor);
    mode_t mode = file->flags & TN_FILE_PRIVATE ? 0600 : 0666;
    errno = EEXIST;
    for (int attempt = 0; attempt < NAMING_ATTEMPTS && errno == EEXIST; attempt++) {
        const char *name = tn_arena_format(&file->set->arena, "%s.tenon-%ld-%u.%s", file->folder,
                                           (long)getpid(), file->set->names_taken++, suffix);
        if (!name) {
            errno = ENOMEM;
        } else if (*descriptor >= 0) {
            if (linkat(AT_FDCWD, handle, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0)
                return name;
        } else {
            *descriptor = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
            if (*descriptor >= 0)
                return name;
        }
    }
    return NULL;
}

static bool open_temporary(tn_outfile *file)
{
    bool is_private = file->flags & TN_FILE_PRIVATE;
#ifdef O_TMPFILE
    if (access("/proc/self/fd", X_OK) == 0)
        file->descriptor =
            open(file->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, is_private ? 0600 : 0666);
#endif
    if (file->descriptor < 0)
        file->temporary = take_hidden_name(file, "new", &file->descriptor);
    struct stat old;
    if (file->descriptor >= 0 && !is_private && stat(file->destination, &old) == 0)
        (void)fchmod(file->descriptor, old.st_mode & 0777); /* some file systems have no modes */
    return file->descriptor >= 0;
}

tn_status tn_outfile_create(tn_outfiles *files, const char *path, unsigned flags, tn_outfile **out,
                            tn_error *err)
{
    TN_TRY(name_file(files, (tn_outfile){.path = path, .flags = flags}, out, err));
    tn_outfile *file = *out;
    struct stat info;
    if ((flags & TN_FILE_NEW) && lstat(path, &info) == 0) {
        errno = EEXIST;
        return cannot_write(path, err);
    }
    if (file->is_direct)
        file->descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    bool is_open = file->is_direct ? file->descriptor >= 0 : open_temporary(file);
    return is_open ? TN_OK : cannot_write(path, err);
}

tn_status tn_outfiles_remove(tn_outfiles *files, const char *path, tn_error *err)
{
    tn_outfile *file;
    return name_file(files, (tn_outfile){.path = path, .is_removal = true}, &file, err);
}

tn_outfile *tn_outfiles_find(const tn_outfiles *files, const char *path)
{
    tn_outfile *file = files->first;
    while (file && (file->is_removal || strcmp(file->path, path) != 0))
        file = file->next;
    return file;
}

/* ---- Its content ---- */

static tn_status write_all(tn_outfile *file, const char *bytes, size_t size, tn_error *err)
{
    while (size > 0) {
        ssize_t count = write(file->descriptor, bytes, TN_MIN(size, LARGEST_WRITE));
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return cannot_write(file->path, err);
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
    if (!file->buffer && !(file->buffer = tn_arena_buffer(&file->set->arena, BUFFER_SIZE)))
        return tn_out_of_memory(err);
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
    return lseek(file->descriptor, 0, SEEK_END) < 0 ? cannot_write(file->path, err) : TN_OK;
}

uint64_t tn_outfile_size(const tn_outfile *file)
{
    return file->size;
}

tn_status tn_outfile_read_back(tn_outfile *file, void (*take)(void *, const void *, size_t),
                               void *context, tn_error *err)
{
    TN_TRY(flush(file, err));
    char piece[16384];
    for (off_t at = 0;;) {
        ssize_t count = pread(file->descriptor, piece, sizeof piece, at);
        if (count <= 0)
            return count == 0 ? TN_OK : cannot_write(file->path, err);
        take(context, piece, (size_t)count);
        at += count;
    }
}

/* A name is given only to data that has reached the disk. */
static tn_status sync_content(tn_outfile *file, tn_error *err)
{
    TN_TRY(flush(file, err));
    if (file->descriptor >= 0 && !file->is_direct && fsync(file->descriptor) != 0 &&
        errno != EINVAL && errno != ENOTSUP)
        return cannot_write(file->path, err);
    return TN_OK;
}

static tn_status close_under_hidden_name(tn_outfile *file, tn_error *err)
{
    if (file->descriptor < 0)
        return TN_OK;
    if (!file->is_direct && !file->temporary &&
        !(file->temporary = take_hidden_name(file, "new", &file->descriptor)))
        return cannot_write(file->path, err);
    int closed = close(file->descriptor);
    file->descriptor = -1;
    return closed == 0 || errno == EINTR ? TN_OK : cannot_write(file->path, err);
}

tn_status tn_outfiles_add(tn_outfiles *files, const char *path, const tn_string *parts,
                          size_t part_count, tn_error *err)
{
    tn_outfile *file;
    TN_TRY(tn_outfile_create(files, path, 0, &file, err));
    for (size_t i = 0; i < part_count; i++) {
        TN_TRY(write_all(file, parts[i].bytes, parts[i].length, err));
        file->size += parts[i].length;
    }
    if (files->by_destination.count <= MOST_OPEN)
        return TN_OK;
    TN_TRY(sync_content(file, err));
    return close_under_hidden_name(file, err);
}

/* ---- Changing the set ---- */

/* A file that stands alone needs no more than the rename that replaces it. */
static tn_status withdraw(tn_outfile *file, tn_error *err)
{
    struct stat info;
    bool is_alone = file->set->by_destination.count == 1 && !file->is_removal;
    if (file->is_direct || is_alone || (file->flags & TN_FILE_NEW) ||
        lstat(file->destination, &info) != 0)
        return TN_OK;
    int reserved = -1;
    if (!(file->aside = take_hidden_name(file, "old", &reserved)))
        return cannot_write(file->path, err);
    close(reserved);
    file->is_withdrawn = rename(file->destination, file->aside) == 0;
    return file->is_withdrawn ? TN_OK : cannot_write(file->path, err);
}

static tn_status place(tn_outfile *file, tn_error *err)
{
    if (!file->temporary)
        return TN_OK;
    /* Unlike a rename, a link never replaces a file; but not every file system has links. */
    if (file->flags & TN_FILE_NEW) {
        file->is_placed = link(file->temporary, file->destination) == 0;
        if (file->is_placed || errno == EEXIST)
            return file->is_placed ? TN_OK : cannot_write(file->path, err);
    }
    if (rename(file->temporary, file->destination) != 0)
        return cannot_write(file->path, err);
    file->temporary = NULL;
    file->is_placed = true;
    return TN_OK;
}

/* So that a loss of power cannot reorder the renames. Not every system can sync a folder. */
static void sync_folders(const tn_outfiles *files)
{
    const char *done = "";
    for (const tn_outfile *file = files->first; file; file = file->next) {
        if ((!file->is_withdrawn && !file->is_placed) || !strcmp(file->folder, done))
            continue;
        done = file->folder;
        int folder = open(done, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (folder >= 0) {
            (void)fsync(folder);
            close(folder);
        }
    }
}

static void restore_old_set(const tn_outfiles *files)
{
    for (const tn_outfile *file = files->first; file; file = file->next)
        if (file->is_placed)
            unlink(file->destination);
    for (tn_outfile *file = files->last; file; file = file->previous)
        if (file->is_withdrawn) {
            (void)rename(file->aside, file->destination);
            file->aside = NULL; /* if that failed, it is the only copy */
        }
}

static tn_status for_each(const tn_outfiles *files, tn_status (*stage)(tn_outfile *, tn_error *),
                          tn_error *err)
{
    for (tn_outfile *file = files->first; file; file = file->next)
        TN_TRY(stage(file, err));
    return TN_OK;
}

static tn_status exchange(const tn_outfiles *files, tn_error *err)
{
    TN_TRY(for_each(files, close_under_hidden_name, err));
    TN_TRY(for_each(files, withdraw, err));
    sync_folders(files);
    for (tn_outfile *file = files->last; file; file = file->previous)
        TN_TRY(place(file, err));
    sync_folders(files);
    return TN_OK;
}

static void discard_leftovers(const tn_outfiles *files)
{
    for (const tn_outfile *file = files->first; file; file = file->next) {
        if (file->descriptor >= 0)
            close(file->descriptor);
        if (file->temporary)
            unlink(file->temporary);
        if (file->aside)
            unlink(file->aside);
    }
}

tn_status tn_outfiles_finish(tn_outfiles *files, tn_status status, tn_error *err)
{
    if (!files)
        return status;
    if (status == TN_OK)
        status = for_each(files, check_is_not_read, err);
    if (status == TN_OK)
        status = for_each(files, sync_content, err);

    /* Ctrl-C waits for the renames, so that it leaves a whole set. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    if (status == TN_OK)
        status = exchange(files, err);
    if (status != TN_OK)
        restore_old_set(files);
    discard_leftovers(files);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    tn_arena_free(&files->arena);
    free(files);
    return status;
}

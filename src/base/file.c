/* Reading files, and making folders. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/pages.h"
#include "base/reads.h"
#include "base/text.h"

/* A stream has no size to check first, and may never end. */
#define LONGEST_STREAM ((size_t)INT32_MAX)
#define LONGEST_READ ((size_t)16 << 20)
#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NOCTTY)
#define LEAST_RELEASED ((size_t)64 << 10)

typedef struct tn_disk_file {
    tn_store store;
    const char *path;
    int descriptor; /* negative once closed */
    struct stat opened;
} disk_file;

static void close_disk(void *object)
{
    disk_file *disk = object;
    if (disk->descriptor >= 0)
        close(disk->descriptor);
    disk->descriptor = -1;
}

static tn_status cannot_read(tn_error *err)
{
    return tn_fail(err, errno == ENOMEM ? TN_NO_MEMORY : TN_IO, "cannot be read: %s",
                   strerror(errno));
}

static tn_status read_to_end(int descriptor, tn_text *text, tn_error *err)
{
    char piece[16384];
    while (!text->failed) {
        ssize_t count = read(descriptor, piece, sizeof piece);
        if (count == 0)
            return TN_OK;
        if (count < 0 && errno != EINTR)
            return cannot_read(err);
        if (text->length > LONGEST_STREAM)
            return tn_fail(err, TN_IO, "the stream is longer than 2 GB; save it to a file first");
        if (count > 0)
            tn_text_append(text, piece, (size_t)count);
    }
    return tn_out_of_memory(err);
}

static tn_status read_stream(tn_arena *arena, disk_file *disk, tn_file *out, tn_error *err)
{
    tn_text text = {0};
    tn_status status = read_to_end(disk->descriptor, &text, err);
    close_disk(disk);
    void *aligned = status == TN_OK ? tn_arena_buffer(arena, text.length) : NULL;
    if (aligned)
        *out = (tn_file){.bytes = memcpy(aligned, tn_text_string(&text), text.length),
                         .size = text.length};
    else if (status == TN_OK)
        status = tn_out_of_memory(err);
    tn_text_free(&text);
    return status;
}

/* ---- Reading one version of a file ---- */

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* A writer can put the time of modification back, but not that of the last change. That one also
 * moves when the file loses its name to a new one, which leaves its bytes alone. */
static bool is_same_version(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           is_same_time(a->st_mtim, b->st_mtim) &&
           (is_same_time(a->st_ctim, b->st_ctim) || a->st_nlink != b->st_nlink);
}

static tn_status changed(const disk_file *disk, tn_error *err)
{
    return tn_fail(err, TN_IO,
                   "the file '%s' changed while it was being read; try again once it is written",
                   tn_path_name(disk->path));
}

/* The system stamps a file before it changes its bytes, so the stamp is checked after the read. */
static tn_status read_version(const disk_file *disk, int descriptor, uint64_t offset, size_t size,
                              char *into, tn_error *err)
{
    for (size_t done = 0; done < size;) {
        TN_TRY(tn_stop_check(disk->store.stop, err));
        ssize_t count = pread(descriptor, into + done, TN_MIN(size - done, LONGEST_READ),
                              (off_t)(offset + done));
        if (count == 0)
            return changed(disk, err);
        if (count < 0 && errno != EINTR)
            return cannot_read(err);
        done += (size_t)TN_MAX(count, 0);
    }
    struct stat now;
    if (fstat(descriptor, &now) != 0)
        return cannot_read(err);
    return is_same_version(&disk->opened, &now) ? TN_OK : changed(disk, err);
}

static tn_status read_disk(tn_store *store, uint64_t offset, size_t size, void *into, tn_error *err)
{
    const disk_file *disk = (disk_file *)store;
    if (disk->descriptor >= 0)
        return read_version(disk, disk->descriptor, offset, size, into, err);
    int descriptor = open(disk->path, OPEN_FLAGS | O_NONBLOCK);
    if (descriptor < 0)
        return errno == ENOENT ? changed(disk, err) : cannot_read(err);
    tn_status status = read_version(disk, descriptor, offset, size, into, err);
    close(descriptor);
    return status;
}

/* A pipe, and a file that does not tell its size, get a `*size` of 0. */
static tn_status open_disk(tn_arena *arena, const char *path, disk_file **out, size_t *size,
                           tn_error *err)
{
    disk_file *disk = *out = TN_NEW(arena, disk_file, 1);
    if (!disk || !(disk->path = tn_arena_string(arena, path, strlen(path))))
        return tn_out_of_memory(err);
    disk->store.read = read_disk;
    if ((disk->descriptor = open(path, OPEN_FLAGS)) < 0)
        return cannot_read(err);
    if (!tn_arena_defer(arena, close_disk, disk))
        return tn_out_of_memory(err);
    if (fstat(disk->descriptor, &disk->opened) != 0)
        return cannot_read(err);
    if (S_ISDIR(disk->opened.st_mode))
        return tn_fail(err, TN_IO, "is a folder, not a file; name the file inside it");
    if ((uint64_t)disk->opened.st_size > SIZE_MAX / 2)
        return tn_fail(err, TN_IO, "is too large for this machine's address space");
    *size = S_ISREG(disk->opened.st_mode) ? (size_t)disk->opened.st_size : 0;
    return tn_record_read(arena, path, err);
}

tn_status tn_file_open(tn_arena *arena, const char *path, tn_file *out, tn_error *err)
{
    disk_file *disk;
    size_t size;
    *out = (tn_file){.bytes = ""};
    TN_TRY(open_disk(arena, path, &disk, &size, err));
    if (size == 0)
        return read_stream(arena, disk, out, err);
    bool is_large = size > TN_FILE_HEAD;
    void *bytes = is_large ? tn_pages_reserve(arena, size) : tn_arena_buffer(arena, size);
    if (!bytes)
        return tn_out_of_memory(err);
    TN_TRY(read_disk(&disk->store, 0, TN_MIN(size, TN_FILE_HEAD), bytes, err));
    *out = (tn_file){bytes, size, is_large ? &disk->store : NULL, is_large, disk};
    return TN_OK;
}

tn_status tn_file_read(tn_arena *arena, const char *path, size_t most, tn_file *out, tn_error *err)
{
    TN_TRY(tn_file_open(arena, path, out, err));
    tn_status status = tn_file_fetch(out, 0, TN_MIN(out->size, most), err);
    tn_file_close(out);
    return status;
}

tn_status tn_file_fetch(const tn_file *file, size_t offset, size_t size, tn_error *err)
{
    if (!file->store)
        return TN_OK;
    return file->store->read(file->store, offset, size, (char *)file->bytes + offset, err);
}

void tn_file_close(const tn_file *file)
{
    if (file->disk)
        close_disk(file->disk);
}

tn_status tn_file_check_path(const tn_file *file, tn_error *err)
{
    const disk_file *disk = file->disk;
    struct stat now;
    if (!disk || (stat(disk->path, &now) == 0 && is_same_version(&disk->opened, &now)))
        return TN_OK;
    return changed(disk, err);
}

/* ---- Mapping ---- */

static void unmap(void *object)
{
    const tn_file *file = object;
    munmap((void *)file->bytes, file->size);
}

tn_status tn_file_map(tn_arena *arena, const char *path, tn_file *out, tn_error *err)
{
    disk_file *disk;
    size_t size;
    *out = (tn_file){.bytes = ""};
    TN_TRY(open_disk(arena, path, &disk, &size, err));
    tn_file *file = TN_NEW(arena, tn_file, 1);
    if (!file)
        return tn_out_of_memory(err);
    if (size == 0)
        return read_stream(arena, disk, out, err);
    *file = (tn_file){mmap(NULL, size, PROT_READ, MAP_PRIVATE, disk->descriptor, 0), size,
                      .is_releasable = true};
    if (file->bytes == MAP_FAILED)
        return errno == ENODEV ? read_stream(arena, disk, out, err) : cannot_read(err);
    close_disk(disk);
    if (!tn_arena_defer(arena, unmap, file))
        return tn_out_of_memory(err);
    *out = *file;
    return TN_OK;
}

void tn_file_release(const tn_file *file, size_t offset, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *start = (char *)file->bytes + offset;
    size_t lead = -(uintptr_t)start % page;
    if (file->is_releasable && size >= lead + page)
        madvise(start + lead, (size - lead) / page * page, MADV_DONTNEED);
}

static bool holds(const void *object, const void *bytes)
{
    const tn_file *file = object;
    return (uintptr_t)bytes - (uintptr_t)file->bytes < file->size;
}

void tn_release_if_mapped(const tn_arena *arena, const void *bytes, size_t size)
{
    const tn_file *file = size >= LEAST_RELEASED ? tn_arena_find(arena, unmap, holds, bytes) : NULL;
    if (!file)
        return;
    /* The system maps pages around each one that is read, so the neighbours go too. */
    size_t offset = (size_t)((const char *)bytes - (const char *)file->bytes);
    size_t before = TN_MIN(offset, LEAST_RELEASED);
    tn_file_release(file, offset - before, before + size);
}

static tn_status make_folder(const char *path, tn_error *err)
{
    struct stat info;
    if (mkdir(path, 0777) == 0)
        return TN_OK;
    int cause = errno;
    if (stat(path, &info) == 0 && S_ISDIR(info.st_mode))
        return TN_OK;
    return tn_fail(err, TN_IO, "cannot make the folder %s: %s", path,
                   cause == EEXIST ? "a file has that name" : strerror(cause));
}

tn_status tn_make_folders(const char *path, tn_error *err)
{
    if (!path)
        return tn_fail(err, TN_INVALID_ARGUMENT, "a folder needs a path");
    char *partial = strdup(path);
    if (!partial)
        return tn_out_of_memory(err);
    tn_status status = TN_OK;
    for (char *at = partial + strspn(partial, "/"); *at && status == TN_OK; at++)
        if (*at == '/') {
            *at = '\0';
            status = make_folder(partial, err);
            *at = '/';
        }
    free(partial);
    return status == TN_OK ? make_folder(path, err) : status;
}

const char *tn_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

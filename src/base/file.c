/* Reading files, and making folders. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/reads.h"
#include "base/text.h"

/* A stream has no size to check first, and may never end. */
#define LONGEST_STREAM ((size_t)INT32_MAX)
#define LEAST_RELEASED ((size_t)64 << 10)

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

static tn_status read_stream(tn_arena *arena, int descriptor, tn_file *out, tn_error *err)
{
    tn_text text = {0};
    tn_status status = read_to_end(descriptor, &text, err);
    void *aligned = status == TN_OK ? tn_arena_buffer(arena, text.length) : NULL;
    if (aligned)
        *out = (tn_file){memcpy(aligned, tn_text_string(&text), text.length), text.length, false};
    else if (status == TN_OK)
        status = tn_out_of_memory(err);
    tn_text_free(&text);
    return status;
}

static void unmap(void *object)
{
    const tn_file *file = object;
    munmap((void *)file->bytes, file->size);
}

static tn_status map_descriptor(tn_arena *arena, int descriptor, tn_file *out, tn_error *err)
{
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return cannot_read(err);
    if (S_ISDIR(info.st_mode))
        return tn_fail(err, TN_IO, "is a folder, not a file; name the file inside it");
    if (!S_ISREG(info.st_mode) || info.st_size == 0)
        return read_stream(arena, descriptor, out, err);
    if ((uint64_t)info.st_size > SIZE_MAX / 2)
        return tn_fail(err, TN_IO, "is too large for this machine's address space");

    tn_file *file = TN_NEW(arena, tn_file, 1);
    if (!file)
        return tn_out_of_memory(err);
    size_t size = (size_t)info.st_size;
    *file = (tn_file){mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0), size, true};
    if (file->bytes == MAP_FAILED)
        return errno == ENODEV ? read_stream(arena, descriptor, out, err) : cannot_read(err);
    if (!tn_arena_defer(arena, unmap, file))
        return tn_out_of_memory(err);
    *out = *file;
    return TN_OK;
}

tn_status tn_file_map(tn_arena *arena, const char *path, tn_file *out, tn_error *err)
{
    *out = (tn_file){"", 0, false};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0)
        return cannot_read(err);
    tn_status status = map_descriptor(arena, descriptor, out, err);
    close(descriptor);
    return status == TN_OK ? tn_record_read(arena, path, err) : status;
}

void tn_file_release(const tn_file *file, size_t offset, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t start = (offset + page - 1) / page * page, end = (offset + size) / page * page;
    if (file->is_mapped && start < end)
        madvise((char *)file->bytes + start, end - start, MADV_DONTNEED);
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

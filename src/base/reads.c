/* Remembering which files were read. The records ride on the arena's list of deferred objects, so
 * code that reads a file needs no more than the arena that it reads into. */
#include "base/reads.h"

#include <string.h>

#include "base/options.h"

/* With `on_read` it stands for a watcher, and otherwise for a file. */
typedef struct record {
    dev_t device;
    ino_t inode;
    const char *path;
    tn_read_fn on_read;
    void *context;
} record;

static void forget(void *object)
{
    (void)object;
}

static bool keep(tn_arena *arena, record fresh)
{
    record *kept = tn_arena_copy(arena, &fresh, sizeof fresh);
    return kept && tn_arena_defer(arena, forget, kept);
}

static bool is_watcher(const void *object, const void *key)
{
    (void)key;
    return ((const record *)object)->on_read != NULL;
}

static bool is_file(const void *object, const void *key)
{
    const record *known = object;
    const struct stat *file = key;
    return known->path && known->device == file->st_dev && known->inode == file->st_ino;
}

static tn_status remember(tn_arena *arena, const char *path, tn_error *err)
{
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode))
        return TN_OK;
    record file = {info.st_dev, info.st_ino, .path = tn_arena_string(arena, path, strlen(path))};
    return file.path && keep(arena, file) ? TN_OK : tn_out_of_memory(err);
}

tn_status tn_record_read(tn_arena *arena, const char *path, tn_error *err)
{
    TN_TRY(remember(arena, path, err));
    const record *watcher = tn_arena_find(arena, forget, is_watcher, NULL);
    return watcher ? watcher->on_read(watcher->context, path, err) : TN_OK;
}

bool tn_watch_reads(tn_arena *arena, const tn_options *options)
{
    return !options || !options->on_read ||
           keep(arena, (record){.on_read = options->on_read, .context = options->read_context});
}

const char *tn_find_read(const tn_arena *arena, const struct stat *file)
{
    const record *found = arena ? tn_arena_find(arena, forget, is_file, file) : NULL;
    return found ? found->path : NULL;
}

tn_status tn_options_protect(tn_options *options, const char *path, tn_error *err)
{
    if (!options || !path)
        return tn_fail(err, TN_INVALID_ARGUMENT, "protecting a file needs options and a path");
    return remember(&options->arena, path, err);
}

void tn_options_on_read(tn_options *options, tn_read_fn on_read, void *context)
{
    if (!options)
        return;
    options->on_read = on_read;
    options->read_context = context;
}

/* Remembering which files were read, so that none of them is written over. A file is known by its
 * device and inode, whatever link or spelling led to it. */
#pragma once

#include <sys/stat.h>

#include "base/arena.h"

/* Remembers the file until the arena is freed, and tells whoever watches the arena. */
tn_status tn_record_read(tn_arena *arena, const char *path, tn_error *err);

/* Has the options' tn_read_fn, if any, told of each later record. False when out of memory. */
bool tn_watch_reads(tn_arena *arena, const tn_options *options);

/* The path by which the file was recorded, or NULL. `arena` may be NULL. */
const char *tn_find_read(const tn_arena *arena, const struct stat *file);

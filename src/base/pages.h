/* Large blocks straight from the system, so that freeing one really gives it back. */
#pragma once

#include "base/arena.h"

#define TN_HUGE_PAGE ((size_t)2 << 20)

/* Aligned to TN_ALIGNMENT and uninitialized; NULL when out of memory. */
void *tn_pages_allocate(size_t size);
/* `size` is the one that was asked for. */
void tn_pages_free(void *memory, size_t size);

/* Gives back the whole pages inside any block whose content is no longer needed. */
void tn_pages_discard(void *memory, size_t size);

/* Zeroed addresses that take memory only where they are written, until the arena is freed. */
void *tn_pages_reserve(tn_arena *arena, size_t size);

/* Memory in a nameless file beside `path`, which the system may write out, until the arena is
 * freed. NULL if there is no room there. */
void *tn_pages_on_disk(tn_arena *arena, const char *path, size_t size);

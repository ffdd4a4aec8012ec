/* Memory that is freed all at once. A zeroed tn_arena is empty and ready. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define TN_ALIGNMENT 64

typedef struct tn_arena {
    struct tn_arena_block *blocks;
    struct tn_arena_cleanup *cleanups;
    size_t held; /* bytes taken from the system */
} tn_arena;

/* All of these give NULL when out of memory or when the size overflows, and never for size 0. */
void *tn_arena_zeroed(tn_arena *arena, size_t count, size_t size);
void *tn_arena_buffer(tn_arena *arena, size_t size); /* not zeroed; TN_ALIGNMENT-aligned */
void *tn_arena_copy(tn_arena *arena, const void *bytes, size_t size);
char *tn_arena_string(tn_arena *arena, const char *bytes, size_t length); /* adds the terminator */
char *tn_arena_format(tn_arena *arena, const char *format, ...) TN_PRINTF(2, 3);

#define TN_NEW(arena, type, count) ((type *)tn_arena_zeroed((arena), (size_t)(count), sizeof(type)))

/* Makes room for one more element in an array that only this function has ever allocated, and
 * returns the array, which may have moved. */
void *tn_arena_grow(tn_arena *arena, void *items, size_t count, size_t size);

/* Calls release(object) when the arena is reset or freed, latest first. On failure it calls it at
 * once and gives false. */
bool tn_arena_defer(tn_arena *arena, void (*release)(void *), void *object);

/* The first object deferred with `release` for which matches(object, key) holds, or NULL. */
void *tn_arena_find(const tn_arena *arena, void (*release)(void *),
                    bool (*matches)(const void *object, const void *key), const void *key);

/* The largest buffer that it can give without asking the system. */
size_t tn_arena_room(const tn_arena *arena);

/* Forgets every allocation but keeps the memory, so that repeating them takes none. */
void tn_arena_reset(tn_arena *arena);
void tn_arena_free(tn_arena *arena);

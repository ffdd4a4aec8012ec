/* Memory that is freed all at once. */
#include "base/arena.h"

#include <stdio.h>
#include <string.h>

#include "base/pages.h"
#include "base/sanitizer.h"

#define SMALLEST_BLOCK ((size_t)4 << 10)
#define LARGEST_SHARED_BLOCK ((size_t)1 << 20)
#define LARGEST_SIZE (SIZE_MAX / 4)
#define TEXT_ALIGNMENT (TN_GUARD_GAP ? 8 : 1) /* poison has a grain of 8 bytes */

typedef struct tn_arena_block {
    struct tn_arena_block *next;
    size_t size, used;
    unsigned char bytes[];
} block;

typedef struct tn_arena_cleanup {
    struct tn_arena_cleanup *next;
    void (*release)(void *);
    void *object;
} cleanup;

static block *new_block(tn_arena *arena, size_t size)
{
    block *made = tn_pages_allocate(sizeof *made + size);
    if (!made)
        return NULL;
    *made = (block){.size = size};
    TN_POISON(made->bytes, size);
    arena->held += size;
    return made;
}

static void *take(block *from, size_t size, size_t alignment)
{
    size_t start = from->used + (-(uintptr_t)(from->bytes + from->used) & (alignment - 1));
    if (start + size + TN_GUARD_GAP > from->size)
        return NULL;
    from->used = start + size + TN_GUARD_GAP;
    TN_UNPOISON(from->bytes + start, size);
    return from->bytes + start;
}

static void *allocate(tn_arena *arena, size_t size, size_t alignment)
{
    if (size > LARGEST_SIZE)
        return NULL;
    size = TN_MAX(size, 1); /* so that every allocation has its own address */
    void *memory = arena->blocks ? take(arena->blocks, size, alignment) : NULL;
    if (memory)
        return memory;

    size_t shared = TN_MIN(TN_MAX(arena->held, SMALLEST_BLOCK), LARGEST_SHARED_BLOCK);
    size_t needed = size + alignment + TN_GUARD_GAP;
    bool is_large = needed > shared / 4;
    block *made = new_block(arena, is_large ? needed : shared);
    if (!made)
        return NULL;
    /* A large allocation has a block to itself, behind the one that still has room. */
    block **link = is_large && arena->blocks ? &arena->blocks->next : &arena->blocks;
    made->next = *link;
    *link = made;
    return take(made, size, alignment);
}

void *tn_arena_buffer(tn_arena *arena, size_t size)
{
    return allocate(arena, size, TN_ALIGNMENT);
}

void *tn_arena_zeroed(tn_arena *arena, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        return NULL;
    void *memory = allocate(arena, total, _Alignof(max_align_t));
    return memory ? memset(memory, 0, total) : NULL;
}

void *tn_arena_copy(tn_arena *arena, const void *bytes, size_t size)
{
    void *memory = allocate(arena, size, _Alignof(max_align_t));
    return memory && size > 0 ? memcpy(memory, bytes, size) : memory;
}

char *tn_arena_string(tn_arena *arena, const char *bytes, size_t length)
{
    char *string = length < LARGEST_SIZE ? allocate(arena, length + 1, TEXT_ALIGNMENT) : NULL;
    if (!string)
        return NULL;
    if (length > 0)
        memcpy(string, bytes, length);
    string[length] = '\0';
    return string;
}

char *tn_arena_format(tn_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *string = length < 0 ? NULL : allocate(arena, (size_t)length + 1, TEXT_ALIGNMENT);
    if (!string)
        return NULL;
    va_start(args, format);
    vsnprintf(string, (size_t)length + 1, format, args);
    va_end(args);
    return string;
}

/* The capacity is implied: the count rounded up to a power of two, and at least 4. */
void *tn_arena_grow(tn_arena *arena, void *items, size_t count, size_t size)
{
    bool is_full = count >= 4 && (count & (count - 1)) == 0;
    if (items && !is_full)
        return items;
    void *larger = tn_arena_zeroed(arena, TN_MAX(2 * count, 4), size);
    return larger && items ? memcpy(larger, items, count * size) : larger;
}

bool tn_arena_defer(tn_arena *arena, void (*release)(void *), void *object)
{
    cleanup *entry = TN_NEW(arena, cleanup, 1);
    if (!entry) {
        release(object);
        return false;
    }
    *entry = (cleanup){arena->cleanups, release, object};
    arena->cleanups = entry;
    return true;
}

void *tn_arena_find(const tn_arena *arena, void (*release)(void *),
                    bool (*matches)(const void *object, const void *key), const void *key)
{
    for (const cleanup *entry = arena->cleanups; entry; entry = entry->next)
        if (entry->release == release && matches(entry->object, key))
            return entry->object;
    return NULL;
}

size_t tn_arena_room(const tn_arena *arena)
{
    size_t left = arena->blocks ? arena->blocks->size - arena->blocks->used : 0;
    return left - TN_MIN(left, TN_ALIGNMENT + TN_GUARD_GAP);
}

static void run_cleanups(tn_arena *arena)
{
    for (cleanup *entry = arena->cleanups; entry; entry = entry->next)
        entry->release(entry->object);
    arena->cleanups = NULL;
}

void tn_arena_reset(tn_arena *arena)
{
    run_cleanups(arena);
    block *first = arena->blocks;
    if (first && first->next) {
        size_t used = 0;
        for (block *each = first; each; each = each->next)
            used += each->used + TN_ALIGNMENT;
        tn_arena_free(arena);
        arena->blocks = new_block(arena, used + used / 4);
    } else if (first) {
        first->used = 0;
        TN_POISON(first->bytes, first->size);
    }
}

void tn_arena_free(tn_arena *arena)
{
    run_cleanups(arena);
    for (block *each = arena->blocks, *next; each; each = next) {
        next = each->next;
        tn_pages_free(each, sizeof *each + each->size);
    }
    *arena = (tn_arena){0};
}

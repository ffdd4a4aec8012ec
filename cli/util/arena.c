/* Memory that is freed all at once. */
#include "util/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct cli_block {
    struct cli_block *next;
    max_align_t bytes[];
};

void cli_out_of_memory(void)
{
    fputs("tenon: out of memory\n", stderr);
    _Exit(2);
}

void *cli_alloc(cli_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        cli_out_of_memory();
    struct cli_block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        cli_out_of_memory();
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *cli_copy(cli_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = cli_alloc(arena, count, size);
    return count > 0 ? memcpy(copy, items, count * size) : copy;
}

char *cli_format(cli_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = cli_alloc(arena, size, 1);
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

void *cli_grow(cli_arena *arena, void *items, size_t count, size_t size)
{
    bool full = (count & (count - 1)) == 0; /* capacities are powers of two */
    if (!full)
        return items;
    void *larger = cli_alloc(arena, count > 0 ? 2 * count : 1, size);
    return count > 0 ? memcpy(larger, items, count * size) : larger;
}

void cli_arena_free(cli_arena *arena)
{
    while (arena->blocks) {
        struct cli_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}

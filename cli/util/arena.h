/* Memory that is freed all at once. When there is none left, the program says so and ends. */
#pragma once

#include "util/error.h"

typedef struct cli_arena {
    struct cli_block *blocks;
} cli_arena;

/* Zeroed, and aligned for any type. */
void *cli_alloc(cli_arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
#define CLI_NEW(arena, type, count) ((type *)cli_alloc((arena), (count), sizeof(type)))

void *cli_copy(cli_arena *arena, const void *items, size_t count, size_t size);
char *cli_format(cli_arena *arena, const char *format, ...) CLI_PRINTF(2);

/* Makes room for one more in a list of `count` items that only this function has grown. */
void *cli_grow(cli_arena *arena, void *items, size_t count, size_t size);

/* The arena can be used again afterwards. */
void cli_arena_free(cli_arena *arena);

_Noreturn void cli_out_of_memory(void);

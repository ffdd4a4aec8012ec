/* A list of strings in an arena. */
#include "base/words.h"

#include <stdlib.h>
#include <string.h>

bool tn_words_add(tn_words *words, tn_arena *arena, const char *word)
{
    const char **items = tn_arena_grow(arena, (void *)words->items, words->count, sizeof(char *));
    if (!items || !word)
        return false;
    items[words->count++] = word;
    words->items = items;
    return true;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void tn_words_sort(tn_words *words)
{
    if (words->count == 0)
        return;
    qsort((void *)words->items, words->count, sizeof(char *), by_name);
    size_t kept = 1;
    for (size_t i = 1; i < words->count; i++)
        if (strcmp(words->items[i], words->items[kept - 1]) != 0)
            words->items[kept++] = words->items[i];
    words->count = kept;
}

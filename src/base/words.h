/* A list of strings in an arena. A zeroed one is empty. */
#pragma once

#include "base/arena.h"

typedef struct tn_words {
    const char **items;
    size_t count;
} tn_words;

/* Keeps `word`, and does not copy it. False when out of memory, as a NULL `word` is taken to be. */
bool tn_words_add(tn_words *words, tn_arena *arena, const char *word);
/* Sorts them and drops repeats. Add no more afterwards. */
void tn_words_sort(tn_words *words);

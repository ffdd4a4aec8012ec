/* A list of strings in an arena. A zeroed one is empty. */
#pragma once

#include <string.h>

#include "base/arena.h"

/* strcmp() for searches, where most words differ in their first letter and the call is the cost. */
static inline int tn_word_order(const char *a, const char *b)
{
    return *a != *b || !*a ? (unsigned char)*a - (unsigned char)*b : strcmp(a, b);
}

typedef struct tn_words {
    const char **items;
    size_t count;
} tn_words;

/* Keeps `word`, and does not copy it. False when out of memory, as a NULL `word` is taken to be. */
bool tn_words_add(tn_words *words, tn_arena *arena, const char *word);
/* Sorts them and drops repeats. Add no more afterwards. */
void tn_words_sort(tn_words *words);

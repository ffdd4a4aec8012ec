/* UTF-8, and writing names from a model so that they stay text. */
#pragma once

#include <stdio.h>

#include "util/arena.h"

/* The length of the character at `bytes`, which goes to `*code`; 0 if it is not UTF-8. */
size_t cli_utf8_decode(const char *bytes, size_t size, uint32_t *code);
/* Writes up to four bytes and gives their number; 0 if `code` is no character. */
size_t cli_utf8_encode(uint32_t code, char *bytes);

/* Writes control characters and broken UTF-8 as \xNN. */
void cli_put_escaped(FILE *out, const char *bytes, size_t size);
/* The same for a name, padded with spaces to `width`. */
void cli_put_name(FILE *out, const char *name, int width);
/* A JSON string, or null. */
void cli_put_json(FILE *out, const char *text);

/* Compares without regard to case. */
bool cli_has_suffix(const char *text, const char *suffix);

/* Finds, among the words offered, the one that `typed` was probably meant to be. */
typedef struct cli_guess {
    const char *typed;
    const char *best; /* NULL until a word is close enough */
    size_t distance;
} cli_guess;

void cli_guess_offer(cli_guess *guess, const char *word);

/* Cuts text into lines, dropping a byte-order mark, spaces at the ends and final empty lines. */
char **cli_split_lines(cli_arena *arena, char *text, size_t *count);

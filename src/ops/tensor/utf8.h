/* The characters of a string. */
#pragma once

#include "base/text.h"

/* The character at byte `*at`, which moves past it. A byte that is no UTF-8 gives -1. */
static inline int32_t tn_next_character(tn_string text, size_t *at)
{
    const unsigned char *bytes = (const unsigned char *)text.bytes + *at;
    size_t length = tn_utf8_length(text.bytes + *at, text.length - *at);
    *at += TN_MAX(length, 1);
    if (length <= 1)
        return bytes[0] < 0x80 ? bytes[0] : -1;
    int32_t character = bytes[0] & (0x7f >> length);
    for (size_t i = 1; i < length; i++)
        character = character << 6 | (bytes[i] & 0x3f);
    return character;
}

/* Gives the number of bytes written, at most 4. */
static inline size_t tn_put_character(char *out, int32_t character)
{
    size_t length = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, character >>= 6)
        out[i] = (char)(0x80 | (character & 0x3f));
    out[0] = (char)(length == 1 ? character : 0xf00 >> length | character);
    return length;
}

/* UTF-8, and writing names from a model so that they stay text. */
#include "util/text.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static size_t utf8_length(uint32_t code)
{
    if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return 0;
    return 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

size_t cli_utf8_decode(const char *bytes, size_t size, uint32_t *code)
{
    const uint8_t *in = (const uint8_t *)bytes;
    *code = in[0];
    if (in[0] < 0x80)
        return 1;
    size_t length = 2 + (in[0] >= 0xe0) + (in[0] >= 0xf0);
    if (in[0] < 0xc0 || in[0] >= 0xf8 || length > size)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((in[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (in[i] & 0x3f);
    }
    return utf8_length(*code) == length ? length : 0;
}

size_t cli_utf8_encode(uint32_t code, char *bytes)
{
    static const uint8_t first_bits[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t length = utf8_length(code);
    for (size_t i = length; i > 1; i--, code >>= 6)
        bytes[i - 1] = (char)(0x80 | (code & 0x3f));
    bytes[0] = (char)(first_bits[length] | code);
    return length;
}

/* Control characters, and those that make a terminal reorder text. */
static bool is_unsafe(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Gives the number of characters written. */
static int put_escaped(FILE *out, const char *bytes, size_t size)
{
    int columns = 0;
    for (size_t at = 0; at < size;) {
        uint32_t code;
        size_t length = cli_utf8_decode(bytes + at, size - at, &code);
        if (length == 0 || is_unsafe(code)) {
            columns += fprintf(out, "\\x%02x", (uint8_t)bytes[at++]);
        } else {
            fwrite(bytes + at, 1, length, out);
            at += length;
            columns++;
        }
    }
    return columns;
}

void cli_put_escaped(FILE *out, const char *bytes, size_t size)
{
    put_escaped(out, bytes, size);
}

void cli_put_name(FILE *out, const char *name, int width)
{
    int columns = put_escaped(out, name, strlen(name));
    fprintf(out, "%*s", CLI_MAX(width - columns, 0), "");
}

void cli_put_json(FILE *out, const char *text)
{
    if (!text) {
        fputs("null", out);
        return;
    }
    fputc('"', out);
    for (size_t at = 0, size = strlen(text); at < size;) {
        uint32_t code;
        size_t length = cli_utf8_decode(text + at, size - at, &code);
        if (length == 0 || is_unsafe(code))
            fprintf(out, "\\u%04" PRIx32, length == 0 ? 0xfffd : code);
        else if (code == '"' || code == '\\')
            fprintf(out, "\\%c", (char)code);
        else
            fwrite(text + at, 1, length, out);
        at += CLI_MAX(length, 1);
    }
    fputc('"', out);
}

bool cli_has_suffix(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && !strcasecmp(text + length - suffix_length, suffix);
}

enum { LONGEST_WORD = 63 };

static size_t edit_distance(const char *from, const char *to)
{
    size_t row[LONGEST_WORD + 1], length = strlen(to);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *from; from++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (tolower((uint8_t)*from) != tolower((uint8_t)to[j - 1]));
            diagonal = row[j];
            row[j] = CLI_MIN(replaced, CLI_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

void cli_guess_offer(cli_guess *guess, const char *word)
{
    if (strlen(word) > LONGEST_WORD)
        return;
    size_t length = strlen(guess->typed);
    bool abbreviated = length >= 3 && !strncmp(word, guess->typed, length);
    size_t distance = abbreviated ? 1 : edit_distance(guess->typed, word);
    if (distance <= (length + 2) / 3 && (!guess->best || distance < guess->distance)) {
        guess->best = word;
        guess->distance = distance;
    }
}

char **cli_split_lines(cli_arena *arena, char *text, size_t *count)
{
    char **lines = NULL;
    if (!strncmp(text, "\xef\xbb\xbf", 3))
        text += 3;
    *count = 0;
    for (size_t seen = 0; *text; seen++) {
        char *line = text + strspn(text, " \t"), *end = line + strcspn(line, "\r\n");
        text = end + (*end != '\0') + !strncmp(end, "\r\n", 2);
        while (end > line && isblank((uint8_t)end[-1]))
            end--;
        *end = '\0';
        lines = cli_grow(arena, lines, seen, sizeof *lines);
        lines[seen] = line;
        if (*line)
            *count = seen + 1;
    }
    return lines;
}

/* A growing buffer of text, and the UTF-8 that may go into it. */
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool make_room(tn_text *text, size_t more)
{
    if (text->failed)
        return false;
    if (more < text->capacity - text->length)
        return true;
    size_t capacity = TN_MAX(2 * text->capacity, text->length + more + 64);
    char *bytes = more < SIZE_MAX / 4 ? realloc(text->bytes, capacity) : NULL;
    if (!bytes) {
        text->failed = true;
        return false;
    }
    text->bytes = bytes;
    text->capacity = capacity;
    return true;
}

void tn_text_append(tn_text *text, const void *bytes, size_t size)
{
    if (!make_room(text, size))
        return;
    if (size > 0)
        memcpy(text->bytes + text->length, bytes, size);
    text->length += size;
    text->bytes[text->length] = '\0';
}

void tn_text_add(tn_text *text, const char *string)
{
    tn_text_append(text, string, strlen(string));
}

void tn_text_format(tn_text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (length < 0 || !make_room(text, (size_t)length))
        return;
    va_start(args, format);
    vsnprintf(text->bytes + text->length, (size_t)length + 1, format, args);
    va_end(args);
    text->length += (size_t)length;
}

void tn_text_name(tn_text *text, const char *name)
{
    for (size_t left = strlen(name); left > 0;) {
        size_t length = tn_printable_length(name, left);
        if (length > 0)
            tn_text_append(text, name, length);
        else
            tn_text_format(text, "\\x%02x", (unsigned char)*name);
        name += TN_MAX(length, 1);
        left -= TN_MAX(length, 1);
    }
}

void tn_text_quantity(tn_text *text, double amount, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    size_t power = 0;
    for (; amount >= 999.5 && power + 1 < TN_COUNT(prefixes); power++)
        amount /= 1000;
    int decimals = power > 0 && amount < 99.95 ? 1 : 0;
    const char *space = power > 0 || *unit ? " " : "";
    tn_text_format(text, "%.*f%s%s%s", decimals, amount, space, prefixes[power], unit);
}

const char *tn_text_string(const tn_text *text)
{
    return text->length > 0 ? text->bytes : "";
}

void tn_text_free(tn_text *text)
{
    free(text->bytes);
    *text = (tn_text){0};
}

static size_t decode(const char *bytes, size_t available, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (available == 0)
        return 0;
    unsigned char lead = (unsigned char)bytes[0];
    *code = lead;
    if (lead < 0x80)
        return 1;
    size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || lead > 0xf4 || length > available)
        return 0;
    *code = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || is_surrogate ? 0 : length;
}

size_t tn_utf8_length(const char *bytes, size_t available)
{
    uint32_t code = 0;
    return decode(bytes, available, &code);
}

size_t tn_printable_length(const char *bytes, size_t available)
{
    uint32_t code = 0;
    size_t length = decode(bytes, available, &code);
    bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return is_control || reorders ? 0 : length;
}

/* Making and annotating errors. */
#include "base/error.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Copies as many whole characters as fit, escaping those that are not printable. */
static size_t copy_escaped(char *out, size_t capacity, const char *in, bool keeps_lines)
{
    size_t used = 0;
    for (size_t left = strlen(in); left > 0 && used + 5 < capacity;) {
        size_t length = keeps_lines && *in == '\n' ? 1 : tn_printable_length(in, left);
        if (length > 0) {
            memcpy(out + used, in, length);
            used += length;
        } else {
            used += (size_t)snprintf(out + used, 5, "\\x%02x", (unsigned char)*in);
            length = 1;
        }
        in += length;
        left -= length;
    }
    out[used] = '\0';
    return used;
}

void tn_error_vset(tn_error *err, tn_status status, const char *format, va_list args)
{
    if (!err)
        return;
    char raw[sizeof err->message];
    vsnprintf(raw, sizeof raw, format, args);
    err->status = status;
    copy_escaped(err->message, sizeof err->message, raw, false);
}

void tn_error_set(tn_error *err, tn_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    tn_error_vset(err, status, format, args);
    va_end(args);
}

void tn_error_prefix(tn_error *err, const char *format, ...)
{
    if (!err)
        return;
    char place[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(place, sizeof place, format, args);
    va_end(args);
    const tn_error cause = *err;
    tn_error_set(err, cause.status, "%s: ", place);
    tn_error_append(err, cause.message);
}

void tn_error_append(tn_error *err, const char *lines)
{
    if (!err)
        return;
    size_t used = strlen(err->message);
    copy_escaped(err->message + used, sizeof err->message - used, lines, true);
}

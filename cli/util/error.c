/* Making and annotating errors. */
#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_on_one_line(tn_error *err, const char *format, va_list args)
{
    char raw[sizeof err->message];
    vsnprintf(raw, sizeof raw, format, args);
    size_t used = strlen(err->message);
    for (const char *at = raw; *at && used + 5 < sizeof err->message; at++)
        used += (size_t)snprintf(err->message + used, 5, *at == '\n' ? "\\x%02x" : "%c", *at);
}

void cli_error_vset(tn_error *err, tn_status status, const char *format, va_list args)
{
    tn_error fresh = {.status = status}; /* an argument may be the old message */
    append_on_one_line(&fresh, format, args);
    *err = fresh;
}

void cli_error_set(tn_error *err, tn_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    cli_error_vset(err, status, format, args);
    va_end(args);
}

static void append_lines(tn_error *err, const char *lines)
{
    size_t used = strlen(err->message);
    snprintf(err->message + used, sizeof err->message - used, "%.*s",
             (int)(sizeof err->message - used - 1), lines);
}

void cli_error_append(tn_error *err, const char *format, ...)
{
    bool starts_line = *format == '\n';
    append_lines(err, starts_line ? "\n" : "");
    va_list args;
    va_start(args, format);
    append_on_one_line(err, format + starts_line, args);
    va_end(args);
}

void cli_error_prefix(tn_error *err, const char *place)
{
    const tn_error cause = *err;
    cli_error_set(err, cause.status, "%s: ", place);
    append_lines(err, cause.message);
}

int cli_exit_status(tn_status status)
{
    switch (status) {
    case TN_OK:
        return CLI_EXIT_DONE;
    case TN_UNSUPPORTED:
    case TN_CORRUPT:
    case TN_UNTRUSTED:
    case TN_LIMIT:
        return CLI_EXIT_NO;
    default:
        return CLI_EXIT_TROUBLE;
    }
}

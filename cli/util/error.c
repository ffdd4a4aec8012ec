/* Making and annotating errors. */
#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void cli_error_set(tn_error *err, tn_status status, const char *format, ...)
{
    tn_error fresh = {.status = status}; /* an argument may be the old message */
    va_list args;
    va_start(args, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, args);
    va_end(args);
    *err = fresh;
}

void cli_error_append(tn_error *err, const char *format, ...)
{
    size_t used = strlen(err->message);
    va_list args;
    va_start(args, format);
    vsnprintf(err->message + used, sizeof err->message - used, format, args);
    va_end(args);
}

void cli_error_prefix(tn_error *err, const char *place)
{
    cli_error_set(err, err->status, "%s: %s", place, err->message);
}

/* Making and annotating errors. Line breaks are escaped here, so that no name can start a line of
 * its own; other control characters are when the message is printed. */
#pragma once

#include <inttypes.h>
#include <stdarg.h>

#include "tenon.h"

#define CLI_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define CLI_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CLI_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CLI_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Returns from the calling function unless `call` gives TN_OK. */
#define CLI_TRY(call)                                                                              \
    do {                                                                                           \
        tn_status tried_ = (call);                                                                 \
        if (tried_ != TN_OK)                                                                       \
            return tried_;                                                                         \
    } while (0)

void cli_error_set(tn_error *err, tn_status status, const char *format, ...) CLI_PRINTF(3);
void cli_error_vset(tn_error *err, tn_status status, const char *format, va_list args);
/* A `format` that starts with a line break starts a new line. */
void cli_error_append(tn_error *err, const char *format, ...) CLI_PRINTF(2);
void cli_error_prefix(tn_error *err, const char *place);

enum { CLI_EXIT_DONE = 0, CLI_EXIT_NO = 1, CLI_EXIT_TROUBLE = 2 };
int cli_exit_status(tn_status status);

/* States a fault and gives `status`. A macro, so that analyzers can see the result. */
#define cli_fail(err, status, ...) (cli_error_set((err), (status), __VA_ARGS__), (status))
#define cli_bad_usage(err, ...) cli_fail((err), TN_INVALID_ARGUMENT, __VA_ARGS__)
#define cli_bad_input(err, ...) cli_fail((err), TN_INVALID_INPUT, __VA_ARGS__)

/* Gives `status`, after putting "place: " before the message if it is a failure. */
static inline tn_status cli_at(const char *place, tn_status status, tn_error *err)
{
    if (status != TN_OK)
        cli_error_prefix(err, place);
    return status;
}

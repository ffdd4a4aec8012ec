/* Making and annotating errors. Every function accepts a NULL `err`. */
#pragma once

#include <inttypes.h>
#include <stdarg.h>

#include "base/c_locale.h"
#include "tenon.h"

#define TN_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TN_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Returns from the calling function unless `call` gives TN_OK. */
#define TN_TRY(call)                                                                               \
    do {                                                                                           \
        tn_status tried_ = (call);                                                                 \
        if (tried_ != TN_OK)                                                                       \
            return tried_;                                                                         \
    } while (0)

void tn_error_set(tn_error *err, tn_status status, const char *format, ...) TN_PRINTF(3, 4);
void tn_error_vset(tn_error *err, tn_status status, const char *format, va_list args)
    TN_PRINTF(3, 0);
void tn_error_prefix(tn_error *err, const char *format, ...) TN_PRINTF(2, 3);
/* The one way to get line breaks into a message. Put names into `lines` with tn_text_name(). */
void tn_error_append(tn_error *err, const char *lines);

/* States a fault and gives `status`. Control characters and line breaks are escaped, so names from
 * a file are safe as arguments. These are macros so that analyzers can see the result. */
#define tn_fail(err, status, ...) (tn_error_set((err), (status), __VA_ARGS__), (status))
#define tn_out_of_memory(err) tn_fail((err), TN_NO_MEMORY, "out of memory")

/* Puts "place: " before the message and gives `status`, which must be a plain variable. */
#define tn_wrap(err, status, ...) (tn_error_prefix((err), __VA_ARGS__), (status))

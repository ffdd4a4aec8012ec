/* A growing buffer of text or bytes. A zeroed one is empty. Running out of memory sets `failed`
 * and makes later calls do nothing, so callers check once, at the end. */
#pragma once

#include "base/error.h"

typedef struct tn_text {
    char *bytes; /* terminated; NULL while empty */
    size_t length, capacity;
    bool failed;
} tn_text;

void tn_text_append(tn_text *text, const void *bytes, size_t size);
void tn_text_add(tn_text *text, const char *string);
void tn_text_format(tn_text *text, const char *format, ...) TN_PRINTF(2, 3);

/* Appends a name from a model so that it stays text on a terminal: control characters, direction
 * overrides and invalid UTF-8 become \xNN. */
void tn_text_name(tn_text *text, const char *name);

/* Appends "812 B", "4.9 MB" and the like; `unit` is "B", "FLOP" or "". */
void tn_text_quantity(tn_text *text, double amount, const char *unit);

const char *tn_text_string(const tn_text *text); /* never NULL */
void tn_text_free(tn_text *text);

/* The length of the valid UTF-8 character at `bytes`, or 0. */
size_t tn_utf8_length(const char *bytes, size_t available);
/* The same, but also 0 for a character that a terminal would act on. */
size_t tn_printable_length(const char *bytes, size_t available);

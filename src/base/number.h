/* Numbers as text, whatever the application's locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TN_NUMBER_TEXT 32

/* Both are false unless all `length` bytes are one number. */
bool tn_parse_int(const char *text, size_t length, int64_t *out);
bool tn_parse_double(const char *text, size_t length, double *out);

/* The fewest digits that read back as `value`, in float32 if `single`. Returns `text`. */
char *tn_format_double(char text[TN_NUMBER_TEXT], double value, bool single);

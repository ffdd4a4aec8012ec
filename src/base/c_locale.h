/* The C library's text functions, freed from the application's locale, in which 0.5 may be "0,5"
 * and the capital of "i" no "I". They take the place of the standard names in all of the library,
 * and a test holds that no other file reaches the originals. */
#pragma once

#include <ctype.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define TN_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))

int tn_vsnprintf(char *out, size_t size, const char *format, va_list args) TN_PRINTF(3, 0);
int tn_snprintf(char *out, size_t size, const char *format, ...) TN_PRINTF(3, 4);
int tn_sscanf(const char *text, const char *format, ...) __attribute__((format(scanf, 2, 3)));
double tn_strtod(const char *text, char **end);
int tn_strncasecmp(const char *a, const char *b, size_t most);

static inline int tn_tolower(int c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static inline int tn_toupper(int c)
{
    return c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c;
}

static inline bool tn_isdigit(int c)
{
    return c >= '0' && c <= '9';
}

static inline bool tn_isspace(int c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

#ifndef TN_NEEDS_HOST_LOCALE
#undef vsnprintf
#undef snprintf
#undef sscanf
#undef tolower
#undef toupper
#undef isdigit
#undef isspace
#define vsnprintf tn_vsnprintf
#define snprintf tn_snprintf
#define sscanf tn_sscanf
#define strtod tn_strtod
#define strncasecmp tn_strncasecmp
#define strcasecmp(a, b) tn_strncasecmp((a), (b), (size_t)-1)
#define tolower tn_tolower
#define toupper tn_toupper
#define isdigit tn_isdigit
#define isspace tn_isspace
#endif

/* Regular expressions in RE2's syntax, matched in time proportional to pattern times text.
 *
 * Unicode classes (\p), \Q, \C, octal escapes, and ignoring case beyond ASCII are refused. */
#pragma once

#include "base/error.h"
#include "base/pool.h"

#define TN_REGEX_STEPS 16384

typedef enum tn_regex_op {
    TN_REGEX_SET,    /* takes a character that is in the `a` ranges that follow; if `b`, one not */
    TN_REGEX_RANGE,  /* from `a` to `b` */
    TN_REGEX_FORK,   /* goes on both with the next step and `a` steps away */
    TN_REGEX_JUMP,   /* goes `a` steps away */
    TN_REGEX_ASSERT, /* goes on if the place is of the kind `a`: one of ^ $ A z b B */
    TN_REGEX_ACCEPT
} tn_regex_op;

/* Distances are relative, so a repeated part is copied as it is. */
typedef struct tn_regex_step {
    tn_regex_op op;
    int32_t a, b;
} tn_regex_step;

typedef struct tn_regex {
    tn_regex_step steps[TN_REGEX_STEPS];
    int count;

    /* Working memory for matching. */
    size_t visited[TN_REGEX_STEPS];
    int waiting[TN_REGEX_STEPS], pending[3 * TN_REGEX_STEPS];
} tn_regex;

tn_status tn_regex_compile(tn_regex *regex, tn_string pattern, tn_error *err);
#define TN_NO_MATCH SIZE_MAX
/* The end of the longest match that starts at byte `start`. It gives up if the pool is stopped. */
size_t tn_regex_longest(tn_regex *regex, tn_string text, size_t start, const tn_pool *pool);
/* Whether the whole text matches. */
bool tn_regex_matches(tn_regex *regex, tn_string text, const tn_pool *pool);

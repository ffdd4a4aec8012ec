/* Splitting a condition into tokens. The scanner keeps its first error, and after it gives only the
 * end of the text, so that a parser needs few checks. */
#pragma once

#include "base/error.h"

typedef enum tn_token_kind {
    TN_TOKEN_END,
    TN_TOKEN_WORD,
    TN_TOKEN_NUMBER,
    TN_TOKEN_STRING, /* with its quotes */
    TN_TOKEN_SIGN
} tn_token_kind;

typedef struct tn_token {
    tn_token_kind kind;
    const char *text;
    size_t length;
} tn_token;

typedef struct tn_scanner {
    tn_token token;  /* the next one */
    const char *end; /* of the one before it */
    tn_status status;
    const char *fault; /* where the error lies */
    tn_error *err;
} tn_scanner;

tn_scanner tn_scan(const char *text, tn_error *err);
/* Gives the next token and moves past it. */
tn_token tn_scanner_take(tn_scanner *s);

bool tn_token_is(tn_token token, const char *text);
/* Moves past the next token if it is `text`. The second fails if it is not. */
bool tn_scanner_accept(tn_scanner *s, const char *text);
void tn_scanner_expect(tn_scanner *s, const char *text);

void tn_scanner_fail(tn_scanner *s, const char *place, const char *format, ...) TN_PRINTF(3, 4);
/* Fails at the next token, saying that `wanted` should stand there. */
void tn_scanner_want(tn_scanner *s, const char *wanted);
/* Takes on the `status` of a call that was given `s->err`. */
void tn_scanner_check(tn_scanner *s, const char *place, tn_status status);

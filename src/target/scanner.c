/* Splitting a condition into tokens. */
#include "target/scanner.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

void tn_scanner_check(tn_scanner *s, const char *place, tn_status status)
{
    if (status == TN_OK || s->status != TN_OK)
        return;
    s->status = status;
    s->fault = place;
    s->token = (tn_token){TN_TOKEN_END, place, 0};
    s->err = NULL; /* so that later errors leave the message alone */
}

void tn_scanner_fail(tn_scanner *s, const char *place, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    tn_error_vset(s->err, TN_INVALID_MODEL, format, args);
    va_end(args);
    tn_scanner_check(s, place, TN_INVALID_MODEL);
}

static size_t number_length(const char *text)
{
    size_t length = strspn(text, DIGITS ".");
    if (text[length] == 'e' || text[length] == 'E') {
        length += 1 + (text[length + 1] == '-' || text[length + 1] == '+');
        length += strspn(text + length, DIGITS);
    }
    return length;
}

static size_t sign_length(const char *text)
{
    static const char *const pairs[] = {"==", "!=", "<=", ">=", "//", "&&", "||", "**"};
    for (size_t i = 0; i < TN_COUNT(pairs); i++)
        if (!strncmp(text, pairs[i], 2))
            return 2;
    return TN_MAX(tn_utf8_length(text, strnlen(text, 4)), 1);
}

static void read_token(tn_scanner *s, const char *at)
{
    at += strspn(at, " \t\r\n");
    if (!*at) {
        s->token = (tn_token){TN_TOKEN_END, at, 0};
    } else if (strchr(LETTERS, *at)) {
        s->token = (tn_token){TN_TOKEN_WORD, at, strspn(at, LETTERS DIGITS)};
    } else if (strchr(DIGITS, *at)) {
        s->token = (tn_token){TN_TOKEN_NUMBER, at, number_length(at)};
    } else if (*at == '"' || *at == '\'') {
        const char *close = strchr(at + 1, *at);
        if (close)
            s->token = (tn_token){TN_TOKEN_STRING, at, (size_t)(close + 1 - at)};
        else
            tn_scanner_fail(s, at, "this quote is never closed");
    } else {
        s->token = (tn_token){TN_TOKEN_SIGN, at, sign_length(at)};
    }
}

tn_scanner tn_scan(const char *text, tn_error *err)
{
    tn_scanner s = {.end = text, .err = err};
    read_token(&s, text);
    return s;
}

tn_token tn_scanner_take(tn_scanner *s)
{
    tn_token taken = s->token;
    if (taken.kind != TN_TOKEN_END) {
        s->end = taken.text + taken.length;
        read_token(s, s->end);
    }
    return taken;
}

bool tn_token_is(tn_token token, const char *text)
{
    return token.length == strlen(text) && !memcmp(token.text, text, token.length);
}

bool tn_scanner_accept(tn_scanner *s, const char *text)
{
    bool is_next = tn_token_is(s->token, text);
    if (is_next)
        tn_scanner_take(s);
    return is_next;
}

/* What people write out of habit from other languages. */
static const char *hint_for(tn_token token)
{
    static const char *const hints[][2] = {{"=", "; compare with '=='"},
                                           {"&&", "; write 'and'"},
                                           {"||", "; write 'or'"},
                                           {"!", "; write 'not'"},
                                           {"\xc2\xa0", ", a no-break space"},
                                           {"mod", "; write '%'"}};
    for (size_t i = 0; i < TN_COUNT(hints); i++)
        if (tn_token_is(token, hints[i][0]))
            return hints[i][1];
    return "";
}

void tn_scanner_want(tn_scanner *s, const char *wanted)
{
    tn_token found = s->token;
    if (found.kind == TN_TOKEN_END)
        tn_scanner_fail(s, found.text, "expected %s, but the text ends", wanted);
    else
        tn_scanner_fail(s, found.text, "expected %s, but found '%.*s'%s", wanted,
                        (int)TN_MIN(found.length, 60), found.text, hint_for(found));
}

void tn_scanner_expect(tn_scanner *s, const char *text)
{
    if (tn_scanner_accept(s, text))
        return;
    char quoted[16];
    snprintf(quoted, sizeof quoted, "'%s'", text);
    tn_scanner_want(s, quoted);
}

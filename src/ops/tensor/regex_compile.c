/* Compiles a regular expression to steps. The parser keeps its first error and then winds down. */
#include <string.h>

#include "ops/tensor/regex.h"
#include "ops/tensor/utf8.h"

enum { MAX_DEPTH = 100, MAX_REPEAT = 1000, UNBOUNDED = -1, LAST_CHARACTER = 0x10ffff };
enum { IGNORE_CASE = 1, MULTILINE = 2, DOT_TAKES_NEWLINE = 4, UNGREEDY = 8 };

typedef struct parser {
    tn_regex *regex;
    tn_string pattern;
    size_t at;
    int flags, depth;
    tn_status status;
    tn_error *err;
} parser;

/* Each class is a string of ascending pairs: first character, last character. */
#define CLASS(name, pairs)                                                                         \
    {                                                                                              \
        (name),                                                                                    \
        {                                                                                          \
            (pairs), sizeof(pairs) - 1                                                             \
        }                                                                                          \
    }
static const struct {
    const char *name;
    tn_string pairs;
} classes[] = {
    CLASS("d", "09"),
    CLASS("s", "\t\n\f\r  "),
    CLASS("w", "09AZ__az"),
    CLASS("alnum:]", "09AZaz"),
    CLASS("alpha:]", "AZaz"),
    CLASS("ascii:]", "\0\x7f"),
    CLASS("blank:]", "\t\t  "),
    CLASS("cntrl:]", "\0\x1f\x7f\x7f"),
    CLASS("digit:]", "09"),
    CLASS("graph:]", "!~"),
    CLASS("lower:]", "az"),
    CLASS("print:]", " ~"),
    CLASS("punct:]", "!/:@[`{~"),
    CLASS("space:]", "\t\r  "),
    CLASS("upper:]", "AZ"),
    CLASS("word:]", "09AZ__az"),
    CLASS("xdigit:]", "09AFaf"),
};
enum { ESCAPED_CLASSES = 3 };

static void fail(parser *p, tn_status status, const char *problem)
{
    if (p->status == TN_OK)
        p->status =
            tn_fail(p->err, status, "the pattern has %s, near its byte %zu", problem, p->at);
}

/* The byte `ahead` places on, or -1 past the end and after an error. */
static int peek(const parser *p, size_t ahead)
{
    bool has_one = p->status == TN_OK && p->at + ahead < p->pattern.length;
    return has_one ? (unsigned char)p->pattern.bytes[p->at + ahead] : -1;
}

static bool skip(parser *p, const char *text)
{
    size_t length = strlen(text);
    for (size_t i = 0; i < length; i++)
        if (peek(p, i) != text[i])
            return false;
    p->at += length;
    return true;
}

/* The place of a byte in `choices`, or -1. */
static int place_in(const char *choices, int byte)
{
    const char *found = byte > 0 ? strchr(choices, byte) : NULL;
    return found ? (int)(found - choices) : -1;
}

static bool has_room(parser *p, int steps)
{
    if (p->regex->count + steps > TN_REGEX_STEPS)
        fail(p, TN_UNSUPPORTED, "too many steps");
    return p->status == TN_OK;
}

static void insert(parser *p, int index, tn_regex_step step)
{
    if (!has_room(p, 1))
        return;
    tn_regex_step *place = &p->regex->steps[index];
    memmove(place + 1, place, (size_t)(p->regex->count++ - index) * sizeof step);
    *place = step;
}

static void append(parser *p, tn_regex_op op, int32_t a, int32_t b)
{
    insert(p, p->regex->count, (tn_regex_step){op, a, b});
}

/* Adds the other cases of the letters in a range, the Kelvin sign and the long s among them. */
static void add_other_cases(parser *p, int32_t first, int32_t last)
{
    for (int32_t letter = 'a'; letter <= 'z'; letter++) {
        int32_t capital = letter - 'a' + 'A';
        if ((letter < first || letter > last) && (capital < first || capital > last))
            continue;
        int32_t rare = letter == 'k' ? 0x212a : letter == 's' ? 0x17f : letter;
        append(p, TN_REGEX_RANGE, letter, letter);
        append(p, TN_REGEX_RANGE, capital, capital);
        append(p, TN_REGEX_RANGE, rare, rare);
    }
}

static void add_range(parser *p, int32_t first, int32_t last)
{
    append(p, TN_REGEX_RANGE, first, last);
    if (p->flags & IGNORE_CASE && last >= 0x80)
        fail(p, TN_UNSUPPORTED, "(?i) with a negated class or a character beyond ASCII");
    else if (p->flags & IGNORE_CASE)
        add_other_cases(p, first, last);
}

static void add_class(parser *p, tn_string pairs, bool negated)
{
    int32_t next = 0;
    for (size_t i = 0; i < pairs.length; i += 2) {
        int32_t first = (unsigned char)pairs.bytes[i], last = (unsigned char)pairs.bytes[i + 1];
        add_range(p, negated ? next : first, negated ? first - 1 : last);
        next = last + 1;
    }
    if (negated)
        add_range(p, next, LAST_CHARACTER);
}

/* \d, \s, \w and their capitals. */
static bool parse_escaped_class(parser *p)
{
    int place = peek(p, 0) == '\\' ? place_in("dswDSW", peek(p, 1)) : -1;
    if (place < 0)
        return false;
    p->at += 2;
    add_class(p, classes[place % ESCAPED_CLASSES].pairs, place >= ESCAPED_CLASSES);
    return true;
}

/* [:alpha:] and the like. */
static bool parse_named_class(parser *p)
{
    if (!skip(p, "[:"))
        return false;
    bool negated = skip(p, "^");
    for (size_t i = ESCAPED_CLASSES; i < TN_COUNT(classes); i++) {
        if (skip(p, classes[i].name)) {
            add_class(p, classes[i].pairs, negated);
            return true;
        }
    }
    fail(p, TN_UNSUPPORTED, "an unknown class");
    return true;
}

static int32_t parse_hex(parser *p)
{
    bool braced = skip(p, "{");
    int32_t value = 0;
    int digits = 0;
    for (; digits < (braced ? 6 : 2); digits++, p->at++) {
        int place = place_in("0123456789abcdefABCDEF", peek(p, 0));
        if (place < 0)
            break;
        value = value * 16 + (place < 16 ? place : place - 6);
    }
    if (braced ? digits == 0 || !skip(p, "}") || value > LAST_CHARACTER : digits != 2)
        fail(p, TN_INVALID_MODEL, "a malformed \\x");
    return value;
}

static int32_t parse_character(parser *p)
{
    bool escaped = skip(p, "\\");
    int32_t character = peek(p, 0) < 0 ? -1 : tn_next_character(p->pattern, &p->at);
    if (character < 0)
        fail(p, TN_INVALID_MODEL, "an early end, or a byte that is not UTF-8");
    if (!escaped || character < 0)
        return character;
    if (character == 'x')
        return parse_hex(p);
    bool is_letter = (character | ' ') >= 'a' && (character | ' ') <= 'z';
    int control = is_letter ? place_in("aftnrv", character) : -1;
    if (control >= 0)
        return "\a\f\t\n\r\v"[control];
    if (is_letter || character >= 0x80 || (character >= '0' && character <= '9'))
        fail(p, TN_UNSUPPORTED, "an escape that tenon does not support");
    return character;
}

/* After the opening bracket and any caret. */
static void parse_bracket_items(parser *p)
{
    do {
        if (parse_escaped_class(p) || parse_named_class(p))
            continue;
        int32_t first = parse_character(p), last = first;
        if (peek(p, 1) != ']' && skip(p, "-"))
            last = parse_character(p);
        if (last < first)
            fail(p, TN_INVALID_MODEL, "a range that runs backward");
        add_range(p, first, last);
    } while (p->status == TN_OK && !skip(p, "]"));
}

/* Anything that takes one character. */
static void parse_set(parser *p)
{
    int start = p->regex->count;
    bool negated = false;
    if (skip(p, ".")) {
        negated = true;
        if (!(p->flags & DOT_TAKES_NEWLINE))
            add_range(p, '\n', '\n');
    } else if (skip(p, "[")) {
        negated = skip(p, "^");
        parse_bracket_items(p);
    } else if (!parse_escaped_class(p)) {
        int32_t character = parse_character(p);
        add_range(p, character, character);
    }
    insert(p, start, (tn_regex_step){TN_REGEX_SET, p->regex->count - start, negated});
}

static void parse_flags(parser *p)
{
    for (bool clears = false;; p->at++) {
        int place = place_in("imsU", peek(p, 0));
        if (place >= 0)
            p->flags = clears ? p->flags & ~(1 << place) : p->flags | 1 << place;
        else if (peek(p, 0) == '-' && !clears)
            clears = true;
        else
            return;
    }
}

static void parse_alternatives(parser *p);

/* After the opening parenthesis. What a group captures is of no use to a full match. */
static void parse_group(parser *p)
{
    int outer_flags = p->flags;
    if (skip(p, "?P<") || (place_in("=!", peek(p, 2)) < 0 && skip(p, "?<"))) {
        while (peek(p, 0) >= 0 && !skip(p, ">"))
            p->at++;
    } else if (skip(p, "?")) {
        parse_flags(p);
        if (skip(p, ")"))
            return; /* the flags hold until the enclosing group ends */
        if (!skip(p, ":"))
            fail(p, TN_INVALID_MODEL, "a kind of group that RE2 does not have");
    }
    if (++p->depth > MAX_DEPTH)
        fail(p, TN_UNSUPPORTED, "groups nested too deeply");
    else
        parse_alternatives(p);
    if (!skip(p, ")"))
        fail(p, TN_INVALID_MODEL, "a group that is not closed");
    p->depth--;
    p->flags = outer_flags;
}

static int parse_number(parser *p)
{
    int value = -1;
    for (int digit; (digit = place_in("0123456789", peek(p, 0))) >= 0; p->at++)
        value = TN_MIN(TN_MAX(value, 0) * 10 + digit, MAX_REPEAT + 1);
    return value;
}

/* A brace that starts no count is an ordinary character. */
static bool parse_repetition(parser *p, int *least, int *most)
{
    size_t start = p->at;
    int symbol = place_in("*+?", peek(p, 0));
    if (symbol >= 0) {
        p->at++;
        *least = symbol == 1;
        *most = symbol == 2 ? 1 : UNBOUNDED;
        return true;
    }
    *least = *most = skip(p, "{") ? parse_number(p) : -1;
    if (*least >= 0 && skip(p, ","))
        *most = parse_number(p);
    if (*least < 0 || !skip(p, "}")) {
        p->at = start;
        return false;
    }
    if (TN_MAX(*least, *most) > MAX_REPEAT || (*most != UNBOUNDED && *most < *least))
        fail(p, TN_INVALID_MODEL, "a wrong count of repeats");
    return true;
}

/* Repeats the steps from `start` on. The copies are built after the original, which then goes. */
static void repeat(parser *p, int start, int least, int most)
{
    tn_regex *regex = p->regex;
    int length = regex->count - start, copies = most == UNBOUNDED ? least + 1 : most;
    size_t size = sizeof regex->steps[0];
    for (int copy = 0; copy < copies && has_room(p, length + 2); copy++) {
        if (copy >= least)
            append(p, TN_REGEX_FORK, length + (most == UNBOUNDED ? 2 : 1), 0);
        memcpy(&regex->steps[regex->count], &regex->steps[start], (size_t)length * size);
        regex->count += length;
    }
    if (most == UNBOUNDED)
        append(p, TN_REGEX_JUMP, -length - 1, 0);
    regex->count -= length;
    memmove(&regex->steps[start], &regex->steps[start + length],
            (size_t)(regex->count - start) * size);
}

static void parse_piece(parser *p)
{
    int start = p->regex->count, least, most;
    if (parse_repetition(p, &least, &most)) {
        fail(p, TN_INVALID_MODEL, "a repeat of nothing");
    } else if (skip(p, "(")) {
        parse_group(p);
    } else if (skip(p, "^")) {
        append(p, TN_REGEX_ASSERT, p->flags & MULTILINE ? '^' : 'A', 0);
    } else if (skip(p, "$")) {
        append(p, TN_REGEX_ASSERT, p->flags & MULTILINE ? '$' : 'z', 0);
    } else if (place_in("AzbB", peek(p, 1)) >= 0 && skip(p, "\\")) {
        append(p, TN_REGEX_ASSERT, (unsigned char)p->pattern.bytes[p->at++], 0);
    } else {
        parse_set(p);
    }
    if (parse_repetition(p, &least, &most)) {
        skip(p, "?"); /* a lazy repeat matches the same whole texts */
        repeat(p, start, least, most);
    }
}

static void parse_alternatives(parser *p)
{
    int start = p->regex->count, jump = -1;
    for (;;) {
        while (peek(p, 0) >= 0 && place_in("|)", peek(p, 0)) < 0)
            parse_piece(p);
        if (jump >= 0 && p->status == TN_OK)
            p->regex->steps[jump].a = p->regex->count - jump;
        if (!skip(p, "|"))
            return;
        insert(p, start, (tn_regex_step){TN_REGEX_FORK, p->regex->count - start + 2, 0});
        jump = p->regex->count;
        append(p, TN_REGEX_JUMP, 0, 0);
    }
}

tn_status tn_regex_compile(tn_regex *regex, tn_string pattern, tn_error *err)
{
    parser p = {.regex = regex, .pattern = pattern, .err = err};
    regex->count = 0;
    parse_alternatives(&p);
    if (p.at < pattern.length)
        fail(&p, TN_INVALID_MODEL, "a parenthesis that closes nothing");
    append(&p, TN_REGEX_ACCEPT, 0, 0);
    return p.status;
}

/* Runs a compiled regular expression, following all its paths at once. */
#include <string.h>

#include "ops/tensor/regex.h"
#include "ops/tensor/utf8.h"

static bool is_word_byte(tn_string text, size_t at)
{
    char byte = at < text.length ? text.bytes[at] : ' ';
    return byte == '_' || (byte >= '0' && byte <= '9') ||
           ((byte | ' ') >= 'a' && (byte | ' ') <= 'z');
}

static bool place_is(int32_t kind, tn_string text, size_t at)
{
    if (kind == 'A' || kind == '^')
        return at == 0 || (kind == '^' && text.bytes[at - 1] == '\n');
    if (kind == 'z' || kind == '$')
        return at == text.length || (kind == '$' && text.bytes[at] == '\n');
    bool is_boundary = (at > 0 && is_word_byte(text, at - 1)) != is_word_byte(text, at);
    return is_boundary == (kind == 'b');
}

static bool set_takes(const tn_regex_step *set, int32_t character)
{
    bool is_listed = false;
    for (const tn_regex_step *range = set + 1; range <= set + set->a; range++)
        is_listed |= character >= range->a && character <= range->b;
    return character >= 0 && is_listed != (set->b != 0);
}

/* Follows the `pending` steps until each waits for a character. Gives how many do. */
static int advance(tn_regex *regex, int pending, tn_string text, size_t at)
{
    int waiting = 0;
    while (pending > 0) {
        int index = regex->pending[--pending];
        const tn_regex_step *step = &regex->steps[index];
        if (regex->visited[index] == at + 1)
            continue;
        regex->visited[index] = at + 1;
        if (step->op == TN_REGEX_SET)
            regex->waiting[waiting++] = index;
        if (step->op == TN_REGEX_FORK || step->op == TN_REGEX_JUMP)
            regex->pending[pending++] = index + step->a;
        if (step->op == TN_REGEX_FORK ||
            (step->op == TN_REGEX_ASSERT && place_is(step->a, text, at)))
            regex->pending[pending++] = index + 1;
    }
    return waiting;
}

size_t tn_regex_longest(tn_regex *regex, tn_string text, size_t start, const tn_pool *pool)
{
    memset(regex->visited, 0, (size_t)regex->count * sizeof regex->visited[0]);
    regex->pending[0] = 0;
    int waiting = advance(regex, 1, text, start);
    for (size_t at = start; at < text.length && waiting > 0 && !tn_pool_is_stopped(pool);) {
        int32_t character = tn_next_character(text, &at);
        int pending = 0;
        for (int i = 0; i < waiting; i++) {
            const tn_regex_step *set = &regex->steps[regex->waiting[i]];
            if (set_takes(set, character))
                regex->pending[pending++] = regex->waiting[i] + 1 + set->a;
        }
        waiting = advance(regex, pending, text, at);
    }
    size_t after_end = regex->visited[regex->count - 1];
    return after_end ? after_end - 1 : TN_NO_MATCH;
}

bool tn_regex_matches(tn_regex *regex, tn_string text, const tn_pool *pool)
{
    return tn_regex_longest(regex, text, 0, pool) == text.length;
}

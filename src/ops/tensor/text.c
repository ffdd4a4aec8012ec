/* StringConcat, StringSplit, StringNormalizer and RegexFullMatch. */
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "ops/tensor/common.h"
#include "ops/tensor/regex.h"
#include "ops/tensor/utf8.h"
#include "ops/tensor/view.h"

static tn_string string_attribute(const tn_node *node, const char *name)
{
    const tn_attr *attr = tn_attr_given(node, name);
    return attr ? (tn_string){attr->s, attr->count} : (tn_string){"", 0};
}

static tn_status keep_joined(tn_call *c, tn_string x, tn_string y, tn_string *out)
{
    char *bytes = tn_keep(c, x.length + y.length, 1);
    if (!bytes)
        return c->err->status;
    if (x.length > 0)
        memcpy(bytes, x.bytes, x.length);
    if (y.length > 0)
        memcpy(bytes + x.length, y.bytes, y.length);
    *out = (tn_string){bytes, x.length + y.length};
    return TN_OK;
}

static tn_status run_string_concat(tn_call *c)
{
    tn_view left, right;
    tn_view_broadcast(&left, c->in[0], c->out[0]);
    tn_view_broadcast(&right, c->in[1], c->out[0]);
    tn_string *out = c->out[0]->data;
    for (size_t i = 0; i < left.count; i++) {
        TN_TRY(tn_check_interrupt(c));
        TN_TRY(keep_joined(c, tn_string_at(&left, i), tn_string_at(&right, i), &out[i]));
    }
    return TN_OK;
}

static tn_status infer_string_split(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    if (in->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    TN_TRY(tn_check_rank(c, in->rank + 1));
    tn_set_shape(c->out[1], in->rank, in->dims);
    tn_set_shape(c->out[0], in->rank, in->dims);
    c->out[0]->dims[c->out[0]->rank++] = TN_DIM_UNKNOWN;
    return TN_OK;
}

typedef struct splitter {
    tn_string delimiter; /* if empty, runs of white space */
    size_t most_splits;
} splitter;

static bool is_space(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static bool delimiter_is_at(const splitter *s, tn_string text, size_t at)
{
    if (s->delimiter.length == 0)
        return is_space(text.bytes[at]);
    return text.length - at >= s->delimiter.length &&
           memcmp(text.bytes + at, s->delimiter.bytes, s->delimiter.length) == 0;
}

/* Gives the number of pieces, and stores them unless `pieces` is NULL. */
static size_t split(const splitter *s, tn_string text, tn_string *pieces)
{
    bool by_space = s->delimiter.length == 0;
    while (by_space && text.length > 0 && is_space(text.bytes[text.length - 1]))
        text.length--;
    size_t count = 0;
    for (size_t start = 0, end; start <= text.length && text.length > 0; count++) {
        while (by_space && is_space(text.bytes[start]))
            start++;
        end = count < s->most_splits ? start : text.length;
        while (end < text.length && !delimiter_is_at(s, text, end))
            end++;
        if (pieces)
            pieces[count] = (tn_string){text.bytes + start, end - start};
        start = end + TN_MAX(s->delimiter.length, 1);
    }
    return count;
}

static tn_status run_string_split(tn_call *c)
{
    splitter s = {string_attribute(c->node, "delimiter"), SIZE_MAX};
    if (tn_attr_given(c->node, "maxsplit") && tn_attr_int(c->node, "maxsplit") >= 0)
        s.most_splits = (size_t)tn_attr_int(c->node, "maxsplit");
    const tn_string *texts = c->in[0]->data;
    size_t count = tn_count(c->in[0]), width = 0;
    for (size_t i = 0; i < count; i++) {
        TN_TRY(tn_check_interrupt(c));
        size_t pieces = split(&s, texts[i], NULL);
        width = TN_MAX(width, pieces);
    }
    c->out[0]->dims[c->in[0]->rank] = (tn_dim)width;
    TN_TRY(tn_allocate_output(c, 0));

    tn_string *row = c->out[0]->data;
    for (size_t i = 0; i < count; i++, row += width) {
        TN_TRY(tn_check_interrupt(c));
        size_t pieces = split(&s, texts[i], row);
        tn_set_int(c->out[1], i, (int64_t)pieces);
        for (size_t empty = pieces; empty < width; empty++)
            row[empty] = (tn_string){"", 0};
    }
    return TN_OK;
}

static tn_status infer_normalizer(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    const char *action = tn_attr_string(c->node, "case_change_action");
    if (strcmp(action, "NONE") != 0 && strcmp(action, "LOWER") != 0 && strcmp(action, "UPPER") != 0)
        return tn_bad_node(c, "'case_change_action' is '%s', but must be NONE, LOWER or UPPER",
                           action);
    const char *locale = tn_attr_string(c->node, "locale");
    if (strncmp(locale, "tr", 2) == 0 || strncmp(locale, "az", 2) == 0)
        return tn_fail(c->err, TN_UNSUPPORTED,
                       "the locale '%s' has case rules of its own; change case in the application",
                       locale);
    if (in->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    if (in->rank < 1 || in->rank > 2 || (in->rank == 2 && tn_dim_differs(in->dims[0], 1)))
        return tn_bad_node(c, "the input is %s, but must have the shape [C] or [1,C]",
                           tn_tensor_label(c->dims, in).text);
    tn_set_shape(c->out[0], in->rank, in->dims);
    c->out[0]->dims[in->rank - 1] = TN_DIM_UNKNOWN;
    return TN_OK;
}

/* `unicode` is a locale that knows the case of every character, or 0 if the system has none. */
static tn_status change_case(tn_call *c, locale_t unicode, bool to_upper, tn_string *text)
{
    char *bytes = tn_keep(c, text->length, 2); /* no character grows by more than half */
    if (!bytes)
        return c->err->status;
    size_t length = 0;
    for (size_t at = 0; at < text->length;) {
        int32_t character = tn_next_character(*text, &at);
        if (character < 0)
            return tn_bad_data(c, "a string is not UTF-8, at its byte %zu", at - 1);
        if (character >= 0x80 && !unicode)
            return tn_fail(c->err, TN_UNSUPPORTED,
                           "changing case beyond ASCII needs the locale C.UTF-8");
        if (character >= 0x80)
            character = (int32_t)(to_upper ? towupper_l((wint_t)character, unicode)
                                           : towlower_l((wint_t)character, unicode));
        else if ((character | ' ') >= 'a' && (character | ' ') <= 'z')
            character = to_upper ? character & ~' ' : character | ' ';
        length += tn_put_character(bytes + length, character);
    }
    *text = (tn_string){bytes, length};
    return TN_OK;
}

static int by_bytes(const void *a, const void *b)
{
    return tn_compare_strings(*(const tn_string *)a, *(const tn_string *)b);
}

/* Copies to `kept` the input's words that are no stop words. */
static tn_status drop_stop_words(tn_call *c, locale_t unicode, tn_string *kept, size_t *count)
{
    const tn_attr *listed = tn_attr_given(c->node, "stopwords");
    size_t stop_count = listed ? listed->count : 0;
    bool folds = stop_count > 0 && !tn_attr_int(c->node, "is_case_sensitive");
    tn_string *stops = tn_scratch(c, stop_count, sizeof *stops);
    if (!stops)
        return c->err->status;
    for (size_t i = 0; i < stop_count; i++) {
        stops[i] = listed->strings[i];
        TN_TRY(folds ? change_case(c, unicode, false, &stops[i]) : TN_OK);
    }
    qsort(stops, stop_count, sizeof *stops, by_bytes);

    const tn_string *words = c->in[0]->data;
    for (size_t i = 0, total = tn_count(c->in[0]); i < total; i++) {
        TN_TRY(tn_check_interrupt(c));
        tn_string word = words[i];
        TN_TRY(folds ? change_case(c, unicode, false, &word) : TN_OK);
        if (!bsearch(&word, stops, stop_count, sizeof *stops, by_bytes))
            kept[(*count)++] = words[i];
    }
    return TN_OK;
}

static tn_status normalize(tn_call *c, locale_t unicode)
{
    tn_tensor *out = c->out[0];
    tn_string *words = tn_scratch(c, tn_count(c->in[0]) + 1, sizeof *words);
    if (!words)
        return c->err->status;
    size_t count = 0;
    TN_TRY(drop_stop_words(c, unicode, words, &count));
    if (count == 0)
        words[count++] = (tn_string){"", 0};
    bool to_upper = tn_attr_is(c->node, "case_change_action", "UPPER");
    for (size_t i = 0; i < count && !tn_attr_is(c->node, "case_change_action", "NONE"); i++) {
        TN_TRY(tn_check_interrupt(c));
        TN_TRY(change_case(c, unicode, to_upper, &words[i]));
    }
    out->dims[out->rank - 1] = (tn_dim)count;
    TN_TRY(tn_allocate_output(c, 0));
    memcpy(out->data, words, count * sizeof *words);
    return TN_OK;
}

static tn_status run_normalizer(tn_call *c)
{
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!unicode)
        unicode = newlocale(LC_CTYPE_MASK, "en_US.UTF-8", (locale_t)0);
    tn_status status = normalize(c, unicode);
    if (unicode)
        freelocale(unicode);
    return status;
}

static tn_status infer_regex(tn_call *c)
{
    TN_TRY(tn_infer_like_input(c));
    if (!c->dims)
        return TN_OK;
    tn_regex *regex = malloc(sizeof *regex);
    if (!regex)
        return tn_out_of_memory(c->err);
    tn_status status = tn_regex_compile(regex, string_attribute(c->node, "pattern"), c->err);
    free(regex);
    return status;
}

static tn_status run_regex(tn_call *c)
{
    tn_regex *regex = tn_scratch(c, 1, sizeof *regex);
    if (!regex)
        return c->err->status;
    TN_TRY(tn_regex_compile(regex, string_attribute(c->node, "pattern"), c->err));
    const tn_string *texts = c->in[0]->data;
    for (size_t i = 0, count = tn_count(c->in[0]); i < count; i++) {
        TN_TRY(tn_check_interrupt(c));
        tn_set_int(c->out[0], i, tn_regex_matches(regex, texts[i], c->pool));
    }
    return TN_OK;
}

static const tn_op ops[] = {
    {.name = "StringConcat", .since = 20, .infer = tn_infer_broadcast, .run = run_string_concat},
    {.name = "StringSplit",
     .since = 20,
     .flags = TN_OP_DATA_DEPENDENT,
     .infer = infer_string_split,
     .run = run_string_split},
    {.name = "StringNormalizer",
     .since = 10,
     .flags = TN_OP_DATA_DEPENDENT,
     .infer = infer_normalizer,
     .run = run_normalizer},
    {.name = "RegexFullMatch", .since = 20, .infer = infer_regex, .run = run_regex},
};

TN_OP_FAMILY(tn_text_ops, ops);

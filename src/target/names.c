/* The names that a target file may use, and help when one is misspelt. */
#include "target/names.h"

#include <ctype.h>
#include <string.h>

#include "base/options.h"
#include "ops/table.h"

#define LONGEST_COMPARED 48
#define NEAR_MISS 2

/* Edits from one word to the other, ignoring case. */
static size_t distance(const char *a, size_t a_length, const char *b)
{
    size_t b_length = strlen(b), row[LONGEST_COMPARED + 1];
    if (b_length > LONGEST_COMPARED)
        return SIZE_MAX;
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b_length; j++) {
            bool differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            size_t best = TN_MIN(diagonal + differs, TN_MIN(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[b_length];
}

tn_status tn_choose_word(const char *word, const char *choices, const char *what, int *index,
                         tn_error *err)
{
    if ((*index = tn_word_index(choices, word)) >= 0)
        return TN_OK;
    const char *nearest = NULL;
    size_t least = TN_MIN(NEAR_MISS, strlen(word) / 2) + 1;
    for (const char *choice = choices; *(choice += strspn(choice, " "));) {
        size_t length = strcspn(choice, " "), edits = distance(choice, length, word);
        if (edits < least) {
            least = edits;
            nearest = choice;
        }
        choice += length;
    }
    if (nearest)
        return tn_fail(err, TN_INVALID_MODEL, "'%s' is no %s; did you mean '%.*s'?", word, what,
                       (int)strcspn(nearest, " "), nearest);
    return tn_fail(err, TN_INVALID_MODEL, "'%s' is no %s; expected one of: %s", word, what,
                   choices);
}

bool tn_has_domain(const char *op)
{
    const char *colon = strchr(op, ':');
    return colon && colon[1];
}

tn_status tn_check_operator_name(const char *op, tn_error *err)
{
    size_t count, least = NEAR_MISS + 1;
    const tn_signature *all = tn_all_signatures(&count);
    for (size_t i = 0; i < count; i++)
        if (!strcmp(all[i].name, op))
            return TN_OK;
    if (tn_has_domain(op))
        return TN_OK;

    const char *nearest = NULL;
    for (size_t i = 0; i < count; i++) {
        size_t edits = distance(all[i].name, strlen(all[i].name), op);
        if (edits < least) {
            least = edits;
            nearest = all[i].name;
        }
    }
    if (nearest)
        return tn_fail(err, TN_INVALID_MODEL, "'%s' is no ONNX operator; did you mean '%s'?", op,
                       nearest);
    return tn_fail(err, TN_INVALID_MODEL,
                   "'%s' is no ONNX operator; write one of another domain as 'my.domain:%s'", op,
                   op);
}

/* A search through every version of an operator, which collects the other names on its way. */
typedef struct search {
    const char *wanted;
    bool is_found;
    tn_kind kind;
    tn_text others;
} search;

static void consider(search *s, const char *name, tn_kind kind)
{
    if (!strcmp(name, s->wanted)) {
        s->kind = s->is_found && s->kind != kind ? TN_KIND_ANY : kind;
        s->is_found = true;
        return;
    }
    int index;
    if (tn_choose_word(name, tn_text_string(&s->others), "", &index, NULL) != TN_OK)
        tn_text_format(&s->others, "%s%s", s->others.length ? " " : "", name);
}

static void consider_formals(search *s, const tn_formal *formal)
{
    for (; formal && formal->name; formal++)
        consider(s, formal->name, formal->arity >= TN_VARIADIC ? TN_KIND_LIST : TN_KIND_TENSOR);
}

static tn_kind kind_of_attr(tn_attr_kind kind)
{
    switch (kind) {
    case TN_ATTR_FLOAT:
    case TN_ATTR_INT:
        return TN_KIND_NUMBER;
    case TN_ATTR_STRING:
        return TN_KIND_STRING;
    case TN_ATTR_TENSOR:
        return TN_KIND_TENSOR;
    case TN_ATTR_FLOATS:
    case TN_ATTR_INTS:
    case TN_ATTR_STRINGS:
        return TN_KIND_LIST;
    default:
        return TN_KIND_ANY;
    }
}

tn_status tn_kind_of_name(const char *op, const char *name, tn_kind *kind, tn_error *err)
{
    *kind = TN_KIND_ANY;
    if (!op)
        return tn_fail(err, TN_INVALID_MODEL,
                       "'%s' is not defined; a condition on every node can use inputs, outputs "
                       "and node",
                       name);
    if (tn_has_domain(op))
        return TN_OK;

    size_t count;
    const tn_signature *all = tn_all_signatures(&count);
    search s = {.wanted = name};
    /* The versions before the oldest that is written have only obsolete names to add. */
    const tn_signature *oldest = tn_find_signature(op, 13);
    for (const tn_signature *version = all; version < all + count; version++) {
        if (strcmp(version->name, op) != 0 || (oldest && version->since < oldest->since))
            continue;
        consider_formals(&s, version->inputs);
        consider_formals(&s, version->outputs);
        for (const tn_attr_spec *spec = version->attrs; spec && spec->attr.name; spec++)
            consider(&s, spec->attr.name, kind_of_attr(spec->attr.kind));
    }
    *kind = s.kind;
    tn_status status = TN_OK;
    if (!s.is_found) {
        tn_text what = {0};
        tn_text_format(&what, "input, output or attribute of %s (text needs quotes)", op);
        int index;
        status =
            tn_choose_word(name, tn_text_string(&s.others), tn_text_string(&what), &index, err);
        tn_text_free(&what);
    }
    if (status != TN_OK && s.others.failed)
        status = tn_out_of_memory(err);
    tn_text_free(&s.others);
    return status;
}

const char *tn_kind_name(tn_kind kind)
{
    static const char *const names[] = {"a value", "true or false", "a number",
                                        "text",    "a list",        "a tensor"};
    return names[kind];
}

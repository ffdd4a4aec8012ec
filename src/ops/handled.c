/* Refusing, by name, whatever a node has that its entry does not handle. A signature that is
 * written beside its entry says so itself; for a generated one, handled_standard.c does. */
#include "ops/handled.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "ops/table.h"

/* Values are separated by '|', and end at a space or with the string. */
static bool lists_value(const char *values, const char *value, size_t length)
{
    for (size_t each;; values += each + 1) {
        each = strcspn(values, "| ");
        if (each == length && memcmp(values, value, length) == 0)
            return true;
        if (values[each] != '|')
            return false;
    }
}

/* What follows `name` in its word, or NULL if it has none. */
static const char *find_word(const char *words, const char *name)
{
    size_t length = strlen(name);
    for (; *words; words += strcspn(words, " "), words += *words == ' ')
        if (strcspn(words, "= ") == length && memcmp(words, name, length) == 0)
            return words + length;
    return NULL;
}

/* Only ONNX's own domain has versions, so in any other a new value may well be valid. */
static tn_status check_value(const tn_node *node, const tn_attr *attr, const char *values,
                             tn_error *err)
{
    bool is_text = attr->kind == TN_ATTR_STRING;
    if (!values || (!is_text && attr->kind != TN_ATTR_INT))
        return TN_OK;
    char number[24];
    const char *value = is_text ? attr->s : number, *quote = is_text ? "'" : "";
    size_t length =
        is_text ? attr->count : (size_t)snprintf(number, sizeof number, "%" PRId64, attr->i);
    if (lists_value(values, value, length))
        return TN_OK;

    tn_text list = {0};
    for (size_t each; (each = strcspn(values, "| ")); values += each + (values[each] == '|'))
        tn_text_format(&list, "%s%.*s", list.length ? ", " : "", (int)each, values);
    tn_status status = node->domain[0] ? TN_UNSUPPORTED : TN_INVALID_MODEL;
    tn_error_set(err, status, "%s is %s%s%s, but %s %s", attr->name, quote, value, quote,
                 node->domain[0] ? "tenon handles only" : "must be one of", tn_text_string(&list));
    tn_text_free(&list);
    return status;
}

static tn_status refuse(const char *what, const char *name, tn_error *err)
{
    return tn_fail(err, TN_UNSUPPORTED, "tenon does not handle its %s '%s'", what, name);
}

/* `words` is NULL for a signature that is written by hand. */
static tn_status check_attr(const tn_node *node, const tn_attr *attr, const char *words,
                            tn_error *err)
{
    const tn_attr_spec *spec = tn_signature_attr(node->signature, attr->name);
    if (!spec)
        spec = tn_signature_attr(node->newest_signature, attr->name);
    if (!spec)
        return node->domain[0] ? refuse("attribute", attr->name, err) : TN_OK;
    if (spec->attr.kind != attr->kind)
        return TN_OK; /* it is invalid, which tn_resolve() says */
    if (!words)
        return check_value(node, attr, spec->values, err);
    const char *rest = find_word(words, attr->name);
    if (rest)
        return check_value(node, attr, *rest == '=' ? rest + 1 : NULL, err);
    bool is_default = spec->need == TN_HAS_DEFAULT && tn_attr_equal(attr, &spec->attr);
    return is_default ? TN_OK : refuse("attribute", attr->name, err);
}

static bool is_handled(const tn_formal *formal, const char *words)
{
    return formal->arity != TN_UNHANDLED &&
           (formal->arity != TN_OPTIONAL || !words || find_word(words, formal->name));
}

static tn_status check_formals(const tn_node *node, const tn_signature *signature,
                               const char *words, tn_error *err)
{
    for (int i = 0; i < node->input_count && signature->inputs[i].name; i++)
        if (node->inputs[i] && !is_handled(&signature->inputs[i], words))
            return refuse("input", signature->inputs[i].name, err);
    for (int i = 0; i < node->output_count && signature->outputs[i].name; i++)
        if (node->outputs[i]->name && !is_handled(&signature->outputs[i], words))
            return refuse("output", signature->outputs[i].name, err);
    return TN_OK;
}

tn_status tn_check_handled(const tn_node *node, tn_error *err)
{
    const tn_signature *signature = node->newest_signature;
    if (!signature)
        return TN_OK;
    bool is_generated = signature == tn_find_signature(signature->name, signature->since);
    const char *words = is_generated ? tn_handled_words(signature->name) : NULL;
    for (int i = 0; i < node->attr_count; i++)
        TN_TRY(check_attr(node, &node->attrs[i], words, err));
    return check_formals(node, signature, words, err);
}

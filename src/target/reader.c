/* Reading the plain values of a target file. */
#include "target/reader.h"

#include <limits.h>
#include <string.h>

#include "base/number.h"
#include "target/names.h"

static const char *describe(const tn_yaml *part)
{
    if (part->kind == TN_YAML_TEXT)
        return part->text[0] ? "text" : "nothing";
    return part->kind == TN_YAML_LIST ? "a list" : "a map";
}

static tn_status want_text(const tn_reader *r, const tn_yaml *part, const char *what)
{
    if (part->kind == TN_YAML_TEXT && part->text[0])
        return TN_OK;
    const char *hint = part->kind == TN_YAML_TEXT
                           ? ""
                           : "; text that starts with a bracket or holds ': ' needs quotes";
    return tn_read_fail(r, part, "%s must be text, but is %s%s", what, describe(part), hint);
}

tn_status tn_read_locate(const tn_reader *r, const tn_yaml *part, tn_status status)
{
    return tn_document_locate(r->document, part, 0, status, r->err);
}

tn_status tn_read_keys(const tn_reader *r, const tn_yaml *map, const char *known, const char *what)
{
    if (map->kind != TN_YAML_MAP)
        return tn_read_fail(r, map, "%s must be a map of 'key: value' lines, but is %s", what,
                            describe(map));
    for (size_t i = 0; known && i < map->count; i += 2) {
        int index;
        const tn_yaml *key = map->items[i];
        TN_TRY(
            tn_read_locate(r, key, tn_choose_word(key->text, known, "key here", &index, r->err)));
    }
    return TN_OK;
}

size_t tn_item_count(const tn_yaml *list)
{
    if (!list || (list->kind == TN_YAML_TEXT && !list->text[0]))
        return 0;
    return list->kind == TN_YAML_LIST ? list->count : 1;
}

const tn_yaml *tn_item(const tn_yaml *list, size_t index)
{
    return list->kind == TN_YAML_LIST ? list->items[index] : list;
}

tn_status tn_read_text(const tn_reader *r, const tn_yaml *map, const char *key, const char **out)
{
    const tn_yaml *value = tn_yaml_get(map, key);
    if (!value)
        return TN_OK;
    TN_TRY(want_text(r, value, key));
    *out = value->text;
    return TN_OK;
}

tn_status tn_read_choice(const tn_reader *r, const tn_yaml *map, const char *key,
                         const char *choices, int *out)
{
    const tn_yaml *value = tn_yaml_get(map, key);
    if (!value)
        return TN_OK;
    TN_TRY(want_text(r, value, key));
    char *lower = tn_arena_format(r->arena, "%s", value->text);
    const char *what = tn_arena_format(r->arena, "value for %s", key);
    if (!lower || !what)
        return tn_out_of_memory(r->err);
    for (char *c = lower; *c; c++)
        *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    return tn_read_locate(r, value, tn_choose_word(lower, choices, what, out, r->err));
}

tn_status tn_read_flag(const tn_reader *r, const tn_yaml *map, const char *key, bool *out)
{
    int index = *out;
    TN_TRY(tn_read_choice(r, map, key, "false true no yes off on", &index));
    *out = index % 2;
    return TN_OK;
}

tn_status tn_read_count(const tn_reader *r, const tn_yaml *map, const char *key, int *out)
{
    const tn_yaml *value = tn_yaml_get(map, key);
    int64_t number = 0;
    if (!value)
        return TN_OK;
    if (!tn_parse_int(value->text, strlen(value->text), &number) || number < 1 || number > 1000000)
        return tn_read_fail(r, value, "%s must be a whole number from 1 to 1000000", key);
    *out = (int)number;
    return TN_OK;
}

tn_status tn_read_words(const tn_reader *r, const tn_yaml *map, const char *key, tn_words *out)
{
    const tn_yaml *list = tn_yaml_get(map, key);
    for (size_t i = 0; i < tn_item_count(list); i++) {
        TN_TRY(want_text(r, tn_item(list, i), key));
        if (!tn_words_add(out, r->arena, tn_item(list, i)->text))
            return tn_out_of_memory(r->err);
    }
    return TN_OK;
}

static bool parse_opset(const char **text, int *out)
{
    size_t length = strspn(*text, "0123456789");
    int64_t number = 0;
    bool is_valid = tn_parse_int(*text, length, &number) && number >= 1 && number <= 1000;
    *text += length + strspn(*text + length, " ");
    *out = is_valid ? (int)number : 0;
    return is_valid;
}

static bool parse_opsets(const char *text, int *first, int *last)
{
    static const char *const dashes[] = {"-", "..", "\xe2\x80\x93", "to"};
    if (!parse_opset(&text, first))
        return false;
    *last = *text == '+' ? INT_MAX : *first;
    for (size_t i = 0; i < TN_COUNT(dashes); i++)
        if (!strncmp(text, dashes[i], strlen(dashes[i]))) {
            text += strlen(dashes[i]);
            text += strspn(text, " ");
            return parse_opset(&text, last) && !*text && *first <= *last;
        }
    return !text[*text == '+'];
}

tn_status tn_read_opset_range(const tn_reader *r, const tn_yaml *map, const char *key, int *first,
                              int *last)
{
    const tn_yaml *value = tn_yaml_get(map, key);
    if (!value || parse_opsets(value->text, first, last))
        return TN_OK;
    return tn_read_fail(r, value, "%s must be a number or a range, such as 17, 14-17 or 14+", key);
}

tn_status tn_read_types(const tn_reader *r, const tn_yaml *map, const char *key, tn_types *out)
{
    const tn_yaml *list = tn_yaml_get(map, key);
    if (!list)
        return TN_OK;
    if (tn_item_count(list) == 0)
        return tn_read_fail(r, list, "%s must list at least one type, or be 'any'", key);
    *out = 0;
    for (size_t i = 0; i < tn_item_count(list); i++) {
        const tn_yaml *item = tn_item(list, i);
        TN_TRY(want_text(r, item, "a type"));
        tn_dtype dtype = tn_dtype_from_name(item->text);
        if (dtype == TN_UNDEFINED && strcmp(item->text, "any") != 0)
            return tn_read_fail(r, item,
                                "'%s' is no element type; expected a list such as [float32, "
                                "float16, int8, int64, bool], or 'any'",
                                item->text);
        *out |= dtype == TN_UNDEFINED ? TN_TYPES_ANY : TN_TYPE(dtype);
    }
    return TN_OK;
}

tn_status tn_read_evidence(const tn_reader *r, const tn_yaml *map, const tn_evidence **out)
{
    const tn_yaml *value = tn_yaml_get(map, "evidence");
    if (!value)
        return TN_OK;
    tn_evidence *evidence = TN_NEW(r->arena, tn_evidence, 1);
    if (!evidence)
        return tn_out_of_memory(r->err);
    *out = evidence;
    if (!strcmp(value->text, "documents"))
        return TN_OK;
    if (value->kind == TN_YAML_MAP) {
        TN_TRY(tn_read_keys(r, value, "tool version", "evidence"));
        TN_TRY(tn_read_text(r, value, "tool", &evidence->tool));
        TN_TRY(tn_read_text(r, value, "version", &evidence->version));
    }
    if (evidence->tool && evidence->version)
        return TN_OK;
    return tn_read_fail(r, value, "evidence must be 'documents' or {tool: NAME, version: VERSION}");
}

tn_status tn_read_expr(const tn_reader *r, const tn_yaml *part, const tn_scope *scope,
                       bool is_condition, const tn_expr **out)
{
    TN_TRY(want_text(r, part, is_condition ? "a condition" : "a definition"));
    size_t offset;
    tn_status status =
        tn_expr_parse(r->arena, part->text, scope, is_condition, out, &offset, r->err);
    return tn_document_locate(r->document, part, offset, status, r->err);
}

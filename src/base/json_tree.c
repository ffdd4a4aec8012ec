/* JSON trees, built from events. */
#include <stdlib.h>
#include <string.h>

#include "base/json_reader.h"

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static tn_status check_keys(const tn_json_tree *tree, const tn_json_value *object, tn_error *err)
{
    const char **keys = TN_NEW(tree->arena, const char *, object->count);
    if (!keys)
        return tn_out_of_memory(err);
    size_t count = 0;
    for (const tn_json_value *member = object->first; member; member = member->next)
        keys[count++] = member->key;
    qsort((void *)keys, count, sizeof *keys, compare_keys);
    for (size_t i = 1; i < count; i++)
        if (strcmp(keys[i - 1], keys[i]) == 0)
            return tn_fail(err, tree->fault, "an object has the key '%s' twice", keys[i]);
    return TN_OK;
}

static void attach(tn_json_tree *tree, tn_json_value *value)
{
    if (tree->depth == 0) {
        tree->root = value;
        return;
    }
    tn_json_value *parent = tree->open[tree->depth - 1], **last = &tree->last[tree->depth - 1];
    *(*last ? &(*last)->next : &parent->first) = value;
    *last = value;
    parent->count++;
}

tn_status tn_json_tree_add(tn_json_tree *tree, const tn_json_event *event, tn_error *err)
{
    if (event->kind == TN_JSON_END) {
        const tn_json_value *closed = tree->open[--tree->depth];
        return closed->kind == TN_JSON_OBJECT ? check_keys(tree, closed, err) : TN_OK;
    }
    const char *text =
        event->length ? tn_arena_string(tree->arena, event->text, event->length) : "";
    if (!text)
        return tn_out_of_memory(err);
    if (event->kind == TN_JSON_KEY) {
        tree->key = text;
        if (strlen(text) != event->length)
            return tn_fail(err, tree->fault, "the key '%s' holds a NUL character", text);
        return TN_OK;
    }

    tn_json_value *value = TN_NEW(tree->arena, tn_json_value, 1);
    if (!value)
        return tn_out_of_memory(err);
    *value = (tn_json_value){
        .kind = event->kind, .key = tree->key, .text = text, .length = event->length};
    tree->key = NULL;
    attach(tree, value);
    if (event->kind == TN_JSON_ARRAY || event->kind == TN_JSON_OBJECT) {
        tree->open[tree->depth] = value;
        tree->last[tree->depth++] = NULL;
    }
    return TN_OK;
}

static tn_status add_event(void *tree, const tn_json_event *event, tn_error *err)
{
    return tn_json_tree_add(tree, event, err);
}

tn_status tn_json_parse(const tn_json_input *input, tn_arena *arena, const tn_json_value **out,
                        tn_error *err)
{
    tn_json_tree tree = {.arena = arena, .fault = input->fault};
    *out = NULL;
    TN_TRY(tn_json_stream(input, add_event, &tree, err));
    *out = tree.root;
    return TN_OK;
}

const tn_json_value *tn_json_member(const tn_json_value *object, const char *key)
{
    if (!object || object->kind != TN_JSON_OBJECT)
        return NULL;
    for (const tn_json_value *member = object->first; member; member = member->next)
        if (strcmp(member->key, key) == 0)
            return member;
    return NULL;
}

/* Making, comparing and reading attributes. */
#include "graph/attr.h"

#include <string.h>

#include "graph/graph.h"

tn_attr tn_int(const char *name, int64_t value)
{
    return (tn_attr){name, TN_ATTR_INT, .i = value};
}

tn_attr tn_float(const char *name, double value)
{
    return (tn_attr){name, TN_ATTR_FLOAT, .f = value};
}

tn_attr tn_str(const char *name, const char *value)
{
    return (tn_attr){name, TN_ATTR_STRING, strlen(value), .s = value};
}

tn_attr tn_ints(const char *name, const int64_t *values, size_t count)
{
    return (tn_attr){name, TN_ATTR_INTS, count, .ints = values};
}

tn_attr tn_floats(const char *name, const float *values, size_t count)
{
    return (tn_attr){name, TN_ATTR_FLOATS, count, .floats = values};
}

static bool same_bytes(const void *a, const void *b, size_t size)
{
    return size == 0 || !memcmp(a, b, size);
}

static bool same_strings(const tn_string *a, const tn_string *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (a[i].length != b[i].length || !same_bytes(a[i].bytes, b[i].bytes, a[i].length))
            return false;
    return true;
}

bool tn_attr_equal(const tn_attr *a, const tn_attr *b)
{
    if (a->kind != b->kind)
        return false;
    bool same_count = a->count == b->count;
    switch (a->kind) {
    case TN_ATTR_INT:
        return a->i == b->i;
    case TN_ATTR_FLOAT:
        return same_bytes(&a->f, &b->f, sizeof a->f);
    case TN_ATTR_STRING:
    case TN_ATTR_OPAQUE:
        return same_count && same_bytes(a->s, b->s, a->count);
    case TN_ATTR_INTS:
        return same_count && same_bytes(a->ints, b->ints, a->count * sizeof *a->ints);
    case TN_ATTR_FLOATS:
        return same_count && same_bytes(a->floats, b->floats, a->count * sizeof *a->floats);
    case TN_ATTR_STRINGS:
        return same_count && same_strings(a->strings, b->strings, a->count);
    case TN_ATTR_TENSOR:
        return a->tensor == b->tensor;
    case TN_ATTR_GRAPH:
        return a->graph == b->graph;
    default:
        return a->type == b->type;
    }
}

const tn_attr *tn_attr_given(const tn_node *node, const char *name)
{
    for (int i = 0; i < node->attr_count; i++)
        if (!strcmp(node->attrs[i].name, name))
            return &node->attrs[i];
    return NULL;
}

const tn_attr_spec *tn_signature_attr(const tn_signature *signature, const char *name)
{
    for (const tn_attr_spec *spec = signature ? signature->attrs : NULL; spec && spec->attr.name;
         spec++)
        if (!strcmp(spec->attr.name, name))
            return spec;
    return NULL;
}

const tn_attr *tn_attr_find(const tn_node *node, const char *name)
{
    const tn_attr *given = tn_attr_given(node, name);
    if (given)
        return given;
    const tn_attr_spec *spec = tn_signature_attr(node->signature, name);
    if (!spec || spec->need != TN_HAS_DEFAULT)
        spec = tn_signature_attr(node->newest_signature, name);
    return spec && spec->need == TN_HAS_DEFAULT ? &spec->attr : NULL;
}

static const tn_attr *find_of_kind(const tn_node *node, const char *name, tn_attr_kind kind)
{
    static const tn_attr empty;
    const tn_attr *attr = tn_attr_find(node, name);
    return attr && attr->kind == kind ? attr : &empty;
}

int64_t tn_attr_int(const tn_node *node, const char *name)
{
    return find_of_kind(node, name, TN_ATTR_INT)->i;
}

double tn_attr_float(const tn_node *node, const char *name)
{
    return find_of_kind(node, name, TN_ATTR_FLOAT)->f;
}

const char *tn_attr_string(const tn_node *node, const char *name)
{
    const char *text = find_of_kind(node, name, TN_ATTR_STRING)->s;
    return text ? text : "";
}

const int64_t *tn_attr_ints(const tn_node *node, const char *name, size_t *count)
{
    const tn_attr *attr = find_of_kind(node, name, TN_ATTR_INTS);
    *count = attr->count;
    return attr->ints;
}

const float *tn_attr_floats(const tn_node *node, const char *name, size_t *count)
{
    const tn_attr *attr = find_of_kind(node, name, TN_ATTR_FLOATS);
    *count = attr->count;
    return attr->floats;
}

tn_graph *tn_attr_graph(const tn_node *node, const char *name)
{
    return find_of_kind(node, name, TN_ATTR_GRAPH)->graph;
}

bool tn_attr_is(const tn_node *node, const char *name, const char *text)
{
    return !strcmp(tn_attr_string(node, name), text);
}

static const tn_string *copy_strings(tn_arena *arena, const tn_string *strings, size_t count)
{
    tn_string *copies = TN_NEW(arena, tn_string, count);
    for (size_t i = 0; copies && i < count; i++) {
        copies[i].bytes = tn_arena_string(arena, strings[i].bytes, strings[i].length);
        copies[i].length = strings[i].length;
        if (!copies[i].bytes)
            return NULL;
    }
    return copies;
}

static bool copy_content(tn_arena *arena, tn_attr *attr)
{
    switch (attr->kind) {
    case TN_ATTR_STRING:
    case TN_ATTR_OPAQUE:
        return (attr->s = tn_arena_string(arena, attr->s, attr->count));
    case TN_ATTR_INTS:
        return (attr->ints = tn_arena_copy(arena, attr->ints, attr->count * sizeof(int64_t)));
    case TN_ATTR_FLOATS:
        return (attr->floats = tn_arena_copy(arena, attr->floats, attr->count * sizeof(float)));
    case TN_ATTR_STRINGS:
        return (attr->strings = copy_strings(arena, attr->strings, attr->count));
    case TN_ATTR_TYPE:
        return (attr->type = tn_arena_copy(arena, attr->type, sizeof *attr->type));
    case TN_ATTR_FLOAT:
        attr->f = (float)attr->f; /* so that running and writing agree */
        return true;
    default:
        return true;
    }
}

bool tn_node_set_attr(tn_module *module, tn_node *node, tn_attr attr)
{
    if (attr.kind == TN_ATTR_NONE)
        return true;
    tn_arena *arena = &module->arena;
    attr.name = tn_arena_string(arena, attr.name, strlen(attr.name));
    if (!attr.name || !copy_content(arena, &attr))
        return false;
    tn_attr *place = (tn_attr *)tn_attr_given(node, attr.name);
    if (!place) {
        tn_attr *attrs = tn_arena_grow(arena, node->attrs, (size_t)node->attr_count, sizeof attr);
        if (!attrs)
            return false;
        node->attrs = attrs;
        place = &attrs[node->attr_count++];
    }
    *place = attr;
    return true;
}

void tn_node_remove_attr(tn_node *node, const char *name)
{
    tn_attr *place = (tn_attr *)tn_attr_given(node, name);
    if (place)
        memmove(place, place + 1,
                (size_t)(node->attrs + --node->attr_count - place) * sizeof *place);
}

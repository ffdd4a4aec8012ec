/* A YAML file as a tree that remembers where each part stands. */
#include "target/document.h"

#include <string.h>
#include <yaml.h>

#include "base/map.h"
#include "base/text.h"

#define MOST_DEPTH 16
#define MOST_PARTS 100000
#define MOST_BYTES (1 << 20)
#define NO_BREAK_SPACE "\xc2\xa0"
#define SPACES " \t\r\n"

typedef struct open_part {
    tn_yaml *part;
    const char *anchor;
    tn_map keys;
} open_part;

typedef struct builder {
    tn_document *document;
    tn_arena *arena;
    tn_error *err;
    tn_map anchors;
    open_part open[MOST_DEPTH];
    int depth;
} builder;

/* ---- Places ---- */

typedef struct cursor {
    const char *at, *end;
    size_t line, column;
} cursor;

static void advance(cursor *c)
{
    bool ends_line =
        *c->at == '\n' || (*c->at == '\r' && (c->at + 1 == c->end || c->at[1] != '\n'));
    c->at += TN_MAX(tn_utf8_length(c->at, (size_t)(c->end - c->at)), 1);
    c->line += ends_line;
    c->column = ends_line ? 0 : c->column + 1;
}

static cursor start_of(const tn_document *document)
{
    bool has_mark = document->size >= 3 && !memcmp(document->bytes, "\xef\xbb\xbf", 3);
    return (cursor){document->bytes + (has_mark ? 3 : 0), document->bytes + document->size, 0, 0};
}

/* Quotes and folding make a text differ from its source, so this finds its characters in turn. */
static cursor find_offset(const tn_document *document, const tn_yaml *part, size_t offset)
{
    cursor c = start_of(document), found = {.line = part->line, .column = part->column};
    while (c.at < c.end && (c.line < part->line || c.column < part->column))
        advance(&c);
    const char *text = part->text;
    for (size_t i = 0; i <= offset && text[i]; i++) {
        if (strchr(SPACES, text[i]) || (text[i] & 0xc0) == 0x80)
            continue;
        while (c.at < c.end && *c.at != text[i])
            advance(&c);
        if (c.at == c.end)
            break;
        found = c;
        found.column += i < offset;
        advance(&c);
    }
    return found;
}

tn_status tn_document_locate(const tn_document *document, const tn_yaml *part, size_t offset,
                             tn_status status, tn_error *err)
{
    if (status == TN_OK)
        return status;
    cursor place = {.line = part->line, .column = part->column};
    bool is_utf8 = !memchr(document->bytes, 0, document->size);
    if (part->text[0] && is_utf8)
        place = find_offset(document, part, offset);
    return tn_wrap(err, status, "%s:%zu:%zu", document->path, place.line + 1, place.column + 1);
}

static tn_status report_syntax(const builder *b, const yaml_parser_t *parser)
{
    if (parser->error == YAML_MEMORY_ERROR)
        return tn_out_of_memory(b->err);
    tn_yaml place = {.text = "", .line = parser->problem_mark.line};
    place.column = parser->problem_mark.column;
    cursor c = start_of(b->document);
    if (parser->error == YAML_READER_ERROR) {
        while (c.at < c.end && c.at < b->document->bytes + parser->problem_offset)
            advance(&c);
        place = (tn_yaml){.text = "", .line = c.line, .column = c.column};
    }
    while (c.at < c.end && (c.line < place.line || c.column < place.column))
        advance(&c);
    const char *hint =
        parser->error == YAML_READER_ERROR ? "save the file as UTF-8 text"
        : c.at < c.end && *c.at == '\t'    ? "indent with spaces, not tabs"
        : memmem(b->document->bytes, b->document->size, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE))
            ? "the file has no-break spaces, as text from a web page does; make them plain ones"
            : "check the indentation, and put quotes around text that starts with a "
              "bracket or a quote or that holds ': '";
    return tn_document_fail(b->document, &place, b->err, "not valid YAML: %s; %s",
                            parser->problem ? parser->problem : "unknown fault", hint);
}

/* ---- The tree ---- */

static tn_status check_key(builder *b, open_part *map, const tn_yaml *key)
{
    if (key->kind != TN_YAML_TEXT)
        return tn_document_fail(b->document, key, b->err, "a key must be text");
    const tn_yaml *earlier = tn_map_get(&map->keys, key->text);
    if (earlier)
        return tn_document_fail(b->document, key, b->err,
                                "the key '%s' is a duplicate of the one on line %zu", key->text,
                                earlier->line + 1);
    return tn_map_put(&map->keys, key->text, (void *)key) ? TN_OK : tn_out_of_memory(b->err);
}

/* Gives a complete part to the one that holds it. */
static tn_status attach(builder *b, const tn_yaml *part, const char *anchor)
{
    if (anchor && !tn_map_put(&b->anchors, anchor, (void *)part))
        return tn_out_of_memory(b->err);
    if (b->depth == 0) {
        if (!b->document->root)
            b->document->root = part;
        else if (part->kind != TN_YAML_TEXT || part->text[0])
            return tn_document_fail(b->document, part, b->err, "the file has a second document");
        return TN_OK;
    }
    open_part *holder = &b->open[b->depth - 1];
    tn_yaml *parent = holder->part;
    if (parent->kind == TN_YAML_MAP && parent->count % 2 == 0)
        TN_TRY(check_key(b, holder, part));
    parent->weight += part->weight;
    if (parent->weight > MOST_PARTS)
        return tn_document_fail(b->document, parent, b->err,
                                "this has more than %d parts once its aliases are written out",
                                MOST_PARTS);
    const tn_yaml **items =
        tn_arena_grow(b->arena, (void *)parent->items, parent->count, sizeof(tn_yaml *));
    if (!items)
        return tn_out_of_memory(b->err);
    items[parent->count++] = part;
    parent->items = items;
    return TN_OK;
}

static tn_status add_text(builder *b, tn_yaml *part, const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;
    size_t length = event->data.scalar.length;
    if (memchr(text, 0, length))
        return tn_document_fail(b->document, part, b->err, "text must not hold a NUL character");
    if (event->data.scalar.tag && event->data.scalar.tag[0] == '!')
        return tn_document_fail(b->document, part, b->err,
                                "'!' starts a YAML tag, which has no meaning here; in a condition, "
                                "write 'not'");
    while (length > 0 && strchr(SPACES, text[length - 1]))
        length--;
    bool is_null = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                   (!strcmp(text, "null") || !strcmp(text, "~"));
    part->text = tn_arena_string(b->arena, text, is_null ? 0 : length);
    part->weight += length / 16;
    if (!part->text)
        return tn_out_of_memory(b->err);
    return attach(b, part, (const char *)event->data.scalar.anchor);
}

static tn_status add_alias(builder *b, const tn_yaml *place, const char *name)
{
    const tn_yaml *meant = tn_map_get(&b->anchors, name);
    if (!meant)
        return tn_document_fail(b->document, place, b->err, "no earlier anchor is named '%s'",
                                name);
    return attach(b, meant, NULL);
}

static tn_status open_collection(builder *b, tn_yaml *part, tn_yaml_kind kind,
                                 const yaml_char_t *anchor)
{
    if (b->depth == MOST_DEPTH)
        return tn_document_fail(b->document, part, b->err,
                                "this is nested more than %d levels deep", MOST_DEPTH);
    part->kind = kind;
    open_part *entry = &b->open[b->depth++];
    *entry = (open_part){.part = part, .keys = {.arena = b->arena}};
    if (anchor && !(entry->anchor = tn_arena_format(b->arena, "%s", (const char *)anchor)))
        return tn_out_of_memory(b->err);
    return TN_OK;
}

static tn_status handle(builder *b, const yaml_event_t *event)
{
    if (event->type == YAML_SEQUENCE_END_EVENT || event->type == YAML_MAPPING_END_EVENT) {
        const open_part *closed = &b->open[--b->depth];
        return attach(b, closed->part, closed->anchor);
    }
    tn_yaml *part = TN_NEW(b->arena, tn_yaml, 1);
    if (!part)
        return tn_out_of_memory(b->err);
    *part = (tn_yaml){.text = "",
                      .line = event->start_mark.line,
                      .column = event->start_mark.column,
                      .weight = 1};
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return add_text(b, part, event);
    case YAML_ALIAS_EVENT:
        return add_alias(b, part, (const char *)event->data.alias.anchor);
    case YAML_SEQUENCE_START_EVENT:
        return open_collection(b, part, TN_YAML_LIST, event->data.sequence_start.anchor);
    case YAML_MAPPING_START_EVENT:
        return open_collection(b, part, TN_YAML_MAP, event->data.mapping_start.anchor);
    default:
        return TN_OK;
    }
}

static tn_status read_events(builder *b, yaml_parser_t *parser)
{
    for (bool is_last = false; !is_last;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return report_syntax(b, parser);
        is_last = event.type == YAML_STREAM_END_EVENT;
        tn_status status = handle(b, &event);
        yaml_event_delete(&event);
        TN_TRY(status);
    }
    return TN_OK;
}

tn_status tn_document_parse(tn_document *document, tn_arena *arena, tn_error *err)
{
    static const tn_yaml nothing = {.text = ""};
    if (document->size > MOST_BYTES)
        return tn_fail(err, TN_INVALID_MODEL, "%s: it has %zu bytes, and a target file at most %d",
                       document->path, document->size, MOST_BYTES);
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return tn_out_of_memory(err);
    yaml_parser_set_input_string(&parser, (const unsigned char *)document->bytes, document->size);
    builder b = {.document = document, .arena = arena, .err = err, .anchors = {.arena = arena}};
    tn_status status = read_events(&b, &parser);
    yaml_parser_delete(&parser);
    if (!document->root)
        document->root = &nothing;
    return status;
}

const tn_yaml *tn_yaml_get(const tn_yaml *map, const char *key)
{
    for (size_t i = 0; map->kind == TN_YAML_MAP && i + 1 < map->count; i += 2)
        if (!strcmp(map->items[i]->text, key))
            return map->items[i + 1];
    return NULL;
}

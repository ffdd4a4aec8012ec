/* Reads a request's JSON as a stream, so that no memory is spent on the numbers of its tensors. */
#include "serve/outline.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

typedef enum kind { OBJECT, LIST, STRING, NUMBER, FLAG, NOTHING } kind;

/* Where a value stands. */
typedef enum place {
    START,
    REQUEST,
    ID,
    SETTINGS,
    ALL_BINARY,
    INPUTS,
    OUTPUTS,
    ENTRY,
    NAME,
    DATATYPE,
    SHAPE,
    SIZE,
    DATA,
    ENTRY_SETTINGS,
    BINARY_SIZE,
    BINARY,
    UNSUPPORTED,
    SKIPPED
} place;

/* clang-format off */
static const struct field {
    place within;
    const char *key; /* NULL for the items of a list */
    place place;
    kind kind;
} fields[] = {
    {START, NULL, REQUEST, OBJECT},
    {REQUEST, "id", ID, STRING},
    {REQUEST, "parameters", SETTINGS, OBJECT},
    {REQUEST, "inputs", INPUTS, LIST},
    {REQUEST, "outputs", OUTPUTS, LIST},
    {SETTINGS, "binary_data_output", ALL_BINARY, FLAG},
    {SETTINGS, "sequence_id", UNSUPPORTED, NOTHING},
    {INPUTS, NULL, ENTRY, OBJECT},
    {OUTPUTS, NULL, ENTRY, OBJECT},
    {ENTRY, "name", NAME, STRING},
    {ENTRY, "datatype", DATATYPE, STRING},
    {ENTRY, "shape", SHAPE, LIST},
    {ENTRY, "data", DATA, LIST},
    {ENTRY, "parameters", ENTRY_SETTINGS, OBJECT},
    {SHAPE, NULL, SIZE, NUMBER},
    {ENTRY_SETTINGS, "binary_data_size", BINARY_SIZE, NUMBER},
    {ENTRY_SETTINGS, "binary_data", BINARY, FLAG},
    {ENTRY_SETTINGS, "classification", UNSUPPORTED, NOTHING},
    {ENTRY_SETTINGS, "shared_memory_region", UNSUPPORTED, NOTHING},
};
/* clang-format on */

enum { MOST_DEPTH = 2 * SERVE_MOST_AXES };

typedef struct reader {
    cli_arena *arena;
    tn_string json;
    yajl_handle parser;
    serve_outline *outline;
    serve_entry *entry;
    place open[MOST_DEPTH];
    int depth;
    const struct field *field; /* of the next value; NULL if it is to be skipped */
    tn_status status;
    tn_error *err;
} reader;

static const struct field *find_field(place within, const unsigned char *key, size_t length)
{
    for (const struct field *f = fields; f < fields + CLI_COUNT(fields) && within != SKIPPED; f++)
        if (f->within == within &&
            (key ? f->key && strlen(f->key) == length && !memcmp(f->key, key, length) : !f->key))
            return f;
    return NULL;
}

static const char *title(const struct field *f)
{
    return f->key              ? f->key
           : f->place == SIZE  ? "each item of shape"
           : f->place == ENTRY ? "each input and output"
                               : "the request";
}

static tn_status keep_text(reader *r, tn_string text, const char **out)
{
    if (text.length > SERVE_LONGEST_NAME || memchr(text.bytes, 0, text.length))
        return cli_bad_input(r->err, "%s must have at most %d bytes, and no zero among them",
                             title(r->field), SERVE_LONGEST_NAME);
    if (*out)
        return cli_bad_input(r->err, "%s is given twice", title(r->field));
    *out = cli_format(r->arena, "%.*s", (int)text.length, text.bytes);
    return TN_OK;
}

static tn_status keep_count(reader *r, tn_string text, int64_t *out)
{
    char digits[24] = {0}, *end;
    memcpy(digits, text.bytes, CLI_MIN(text.length, sizeof digits - 1));
    errno = 0;
    *out = strtoll(digits, &end, 10);
    if (*end || errno != 0 || *out < 0)
        return cli_bad_input(r->err, "%s must be a whole number from 0 up, but is %s",
                             title(r->field), digits);
    return TN_OK;
}

static tn_status add_entry(reader *r, serve_entries *list)
{
    if (list->count == SERVE_MOST_TENSORS)
        return cli_bad_input(r->err, "a request may name at most %d tensors", SERVE_MOST_TENSORS);
    list->items = cli_grow(r->arena, list->items, list->count, sizeof *list->items);
    r->entry = &list->items[list->count++];
    *r->entry = (serve_entry){.rank = -1, .binary_size = -1};
    return TN_OK;
}

static const char *position(const reader *r)
{
    return r->json.bytes + yajl_get_bytes_consumed(r->parser);
}

static tn_status take(reader *r, tn_string text)
{
    serve_outline *o = r->outline;
    switch (r->field->place) {
    case ID:
        return keep_text(r, text, &o->id);
    case ALL_BINARY:
    case BINARY:
        *(r->field->place == BINARY ? &r->entry->as_binary : &o->as_binary) =
            text.length ? SERVE_YES : SERVE_NO;
        return TN_OK;
    case ENTRY:
        return add_entry(r, r->field->within == INPUTS ? &o->inputs : &o->outputs);
    case NAME:
        return keep_text(r, text, &r->entry->name);
    case DATATYPE:
        return keep_text(r, text, &r->entry->datatype);
    case SHAPE:
        r->entry->rank = 0;
        return TN_OK;
    case SIZE:
        if (r->entry->rank == SERVE_MOST_AXES)
            return cli_bad_input(r->err, "a shape may have at most %d axes", SERVE_MOST_AXES);
        return keep_count(r, text, &r->entry->shape[r->entry->rank++]);
    case DATA:
        r->entry->data.bytes = position(r) - 1;
        return TN_OK;
    case BINARY_SIZE:
        return keep_count(r, text, &r->entry->binary_size);
    default:
        return TN_OK;
    }
}

/* Clients write null for a member that they leave out. */
static int on_value(reader *r, kind found, tn_string text)
{
    static const char *const kinds[] = {"an object", "a list",        "a string",
                                        "a number",  "true or false", "null"};
    if (r->field && found == NOTHING && r->field->key)
        return true;
    if (r->field && r->field->place == UNSUPPORTED)
        r->status = cli_bad_input(
            r->err, "this server does not have the parameter %s; leave it out", r->field->key);
    else if (r->field && found != r->field->kind)
        r->status = cli_bad_input(r->err, "%s must be %s, but is %s", title(r->field),
                                  kinds[r->field->kind], kinds[found]);
    else if (r->field)
        r->status = take(r, text);
    return r->status == TN_OK;
}

static int on_open(reader *r, kind found)
{
    if (r->depth + 1 == MOST_DEPTH)
        r->status = cli_bad_input(r->err, "the JSON is nested more than %d deep", MOST_DEPTH - 1);
    if (r->status != TN_OK || !on_value(r, found, (tn_string){"", 0}))
        return false;
    r->open[++r->depth] = r->field ? r->field->place : SKIPPED;
    r->field = find_field(r->open[r->depth], NULL, 0);
    return true;
}

static int on_close(void *context)
{
    reader *r = context;
    if (r->open[r->depth--] == DATA)
        r->entry->data.length = (size_t)(position(r) - r->entry->data.bytes);
    r->field = find_field(r->open[r->depth], NULL, 0);
    return true;
}

static int on_key(void *context, const unsigned char *key, size_t length)
{
    reader *r = context;
    r->field = find_field(r->open[r->depth], key, length);
    return true;
}

static int on_null(void *r)
{
    return on_value(r, NOTHING, (tn_string){"", 0});
}

static int on_flag(void *r, int value)
{
    return on_value(r, FLAG, (tn_string){"1", value != 0});
}

static int on_number(void *r, const char *text, size_t length)
{
    return on_value(r, NUMBER, (tn_string){text, length});
}

static int on_string(void *r, const unsigned char *text, size_t length)
{
    return on_value(r, STRING, (tn_string){(const char *)text, length});
}

static int on_object(void *r)
{
    return on_open(r, OBJECT);
}

static int on_list(void *r)
{
    return on_open(r, LIST);
}

tn_status serve_read_outline(cli_arena *arena, tn_string json, serve_outline *out, tn_error *err)
{
    static const yajl_callbacks callbacks = {on_null,   on_flag,   NULL,      NULL,
                                             on_number, on_string, on_object, on_key,
                                             on_close,  on_list,   on_close};
    *out = (serve_outline){0};
    reader r = {arena, json, .outline = out, .field = &fields[0], .err = err};
    if (!(r.parser = yajl_alloc(&callbacks, NULL, &r)))
        cli_out_of_memory();
    yajl_status parsed = yajl_parse(r.parser, (const unsigned char *)json.bytes, json.length);
    size_t stop = yajl_get_bytes_consumed(r.parser);
    if (parsed == yajl_status_ok)
        parsed = yajl_complete_parse(r.parser);
    if (parsed == yajl_status_error) {
        unsigned char *cause = yajl_get_error(r.parser, 0, NULL, 0);
        const char *text = cause ? (const char *)cause : "";
        r.status = cli_bad_input(err, "the request is not JSON, at byte %zu: %.*s", stop,
                                 (int)strcspn(text, "\n"), text);
        yajl_free_error(r.parser, cause);
    }
    yajl_free(r.parser);
    return r.status;
}

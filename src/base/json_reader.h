/* Reads JSON as a stream of events or, for small documents, as a tree.
 *
 * Beyond strict JSON it takes a byte-order mark, UTF-16 text, and the bare words NaN, Infinity and
 * -Infinity, which are numbers. Faults have the status that the caller names, and start with
 * "line 3, column 14: ". */
#pragma once

#include <stdint.h>

#include "base/file.h"

#define TN_JSON_MAX_DEPTH 64

typedef enum tn_json_kind {
    TN_JSON_NULL,
    TN_JSON_FALSE,
    TN_JSON_TRUE,
    TN_JSON_NUMBER,
    TN_JSON_STRING,
    TN_JSON_ARRAY,
    TN_JSON_OBJECT,
    TN_JSON_KEY, /* only in events */
    TN_JSON_END  /* only in events: of an array or object */
} tn_json_kind;

/* "a number", "a list" and so on, for messages. */
const char *tn_json_kind_name(tn_json_kind kind);

/* ---- Events ---------------------------------------------------------------------------------- */

typedef struct tn_json_event {
    tn_json_kind kind;
    /* A number as written, or a decoded string or key. Not terminated; lasts for the call. */
    const char *text;
    size_t length;
    int depth; /* arrays and objects around it; an end has the depth of its start */
} tn_json_event;

/* A failure stops the reading, and gets the line and column as its place. */
typedef tn_status (*tn_json_event_fn)(void *context, const tn_json_event *event, tn_error *err);

typedef struct tn_json_input {
    const void *bytes;
    size_t size;
    tn_status fault; /* the status for text that is not JSON */
    /* The file that the bytes lie in, or NULL. They are fetched as needed, and released once
     * parsed. */
    const tn_file *file;
} tn_json_input;

tn_status tn_json_stream(const tn_json_input *input, tn_json_event_fn on_event, void *context,
                         tn_error *err);

/* The first character after any byte-order mark and white space; 0 if there is none. */
char tn_json_first_character(const void *bytes, size_t size);

/* The value of a number's text. The integer forms are exact, take "3.0" and "1e3" as well, and are
 * false for a fraction or a value out of range. */
bool tn_json_to_double(const char *text, size_t length, double *out);
bool tn_json_to_float(const char *text, size_t length, float *out);
bool tn_json_to_int(const char *text, size_t length, int64_t *out);
bool tn_json_to_uint(const char *text, size_t length, uint64_t *out);

/* ---- Trees ----------------------------------------------------------------------------------- */

typedef struct tn_json_value {
    tn_json_kind kind;
    const char *key;  /* of a member of an object; else NULL */
    const char *text; /* of a number or string; terminated; else "" */
    size_t length;    /* of `text` */
    size_t count;     /* of items or members */
    struct tn_json_value *first, *next;
} tn_json_value;

/* Reads the whole document into `arena`. It refuses a key that an object has twice, and a NUL
 * character in a key. */
tn_status tn_json_parse(const tn_json_input *input, tn_arena *arena, const tn_json_value **out,
                        tn_error *err);

/* NULL if `object` is NULL, is no object or has no such member. */
const tn_json_value *tn_json_member(const tn_json_value *object, const char *key);

/* Builds a tree from part of a stream: `tn_json_tree tree = {.arena = a, .fault = s};`. */
typedef struct tn_json_tree {
    tn_arena *arena;
    tn_status fault;
    tn_json_value *root;
    int depth; /* 0 once the root is complete */
    const char *key;
    tn_json_value *open[TN_JSON_MAX_DEPTH], *last[TN_JSON_MAX_DEPTH];
} tn_json_tree;

tn_status tn_json_tree_add(tn_json_tree *tree, const tn_json_event *event, tn_error *err);

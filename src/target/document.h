/* A YAML file as a tree that remembers where each part stands. */
#pragma once

#include "base/arena.h"

typedef enum tn_yaml_kind { TN_YAML_TEXT, TN_YAML_LIST, TN_YAML_MAP } tn_yaml_kind;

typedef struct tn_yaml {
    tn_yaml_kind kind;
    const char *text;             /* "" for a list, a map or a missing value */
    const struct tn_yaml **items; /* a map's keys, which are text, alternate with its values */
    size_t count;
    size_t line, column; /* from 0 */
    size_t weight;       /* its parts, with aliases written out */
} tn_yaml;

typedef struct tn_document {
    const char *path;
    const char *bytes;
    size_t size;
    const tn_yaml *root;
} tn_document;

/* Sets `root` from the bytes. Duplicate keys, deep nesting and aliases that multiply are refused.
 */
tn_status tn_document_parse(tn_document *document, tn_arena *arena, tn_error *err);

/* The value of that key of a map, or NULL. */
const tn_yaml *tn_yaml_get(const tn_yaml *map, const char *key);

/* Puts "path:line:column" before the message, for the byte at `offset` in the text of `part`. It
 * gives `status`, and does nothing if that is TN_OK. */
tn_status tn_document_locate(const tn_document *document, const tn_yaml *part, size_t offset,
                             tn_status status, tn_error *err);

/* States a mistake at `part`. */
#define tn_document_fail(document, part, err, ...)                                                 \
    (tn_document_locate((document), (part), 0, tn_fail((err), TN_INVALID_MODEL, __VA_ARGS__),      \
                        (err)),                                                                    \
     TN_INVALID_MODEL)

/* Decoding the Protocol Buffers wire format, in place. */
#pragma once

#include "base/arena.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Weights are used straight from little-endian files."
#endif

enum { TN_WIRE_VARINT = 0, TN_WIRE_FIXED64 = 1, TN_WIRE_BYTES = 2, TN_WIRE_FIXED32 = 5 };

typedef enum tn_field_kind {
    TN_FIELD_IGNORED,
    TN_FIELD_BYTES,  /* a string or a message, single or repeated */
    TN_FIELD_VARINT, /* numbers may be single, repeated or packed */
    TN_FIELD_FIXED32,
    TN_FIELD_FIXED64
} tn_field_kind;

#define TN_FIELD_LIMIT 26

typedef struct tn_schema {
    const char *what; /* for messages: "a node" */
    uint8_t kinds[TN_FIELD_LIMIT];
} tn_schema;

/* All zero when the field is absent. */
typedef struct tn_field {
    size_t count; /* of items */
    const char *first;
    uint64_t number; /* the last item */
    tn_string bytes; /* the last item, or the last run of packed numbers */
} tn_field;

typedef struct tn_message {
    const tn_schema *schema;
    const char *end;
    bool ends_early; /* why parsing failed: a field runs past the end */
    tn_field fields[TN_FIELD_LIMIT];
} tn_message;

/* Checks one level of a message and finds its fields, so that nothing below can fail. */
tn_status tn_message_parse(tn_string bytes, const tn_schema *schema, tn_message *out,
                           tn_error *err);

/* Walks the items of a repeated field. */
typedef struct tn_items {
    tn_string rest, packed;
    size_t left;
    uint32_t field;
    tn_field_kind kind;
} tn_items;

tn_items tn_items_of(const tn_message *message, int field);
bool tn_next_bytes(tn_items *items, tn_string *out);
uint64_t tn_next_number(tn_items *items); /* 0 after the last */

#define TN_EACH_ITEM(item, message, field)                                                         \
    for (tn_items item##_items = tn_items_of((message), (field));                                  \
         tn_next_bytes(&item##_items, &(item));)

/* For a message that is not all there: takes one field off `rest`, reading no more than its first
 * TN_LONGEST_FIELD_HEAD bytes. `content` is empty for a number. False if it is not validly encoded.
 */
#define TN_LONGEST_FIELD_HEAD 20
bool tn_take_field(tn_string *rest, uint64_t *field, tn_string *content);

bool tn_bytes_are(tn_string bytes, const char *text);

/* A terminated copy. It refuses a zero byte, which would make two names look alike. */
tn_status tn_copy_name(tn_arena *arena, tn_string bytes, const char **out, tn_error *err);

/* The two arguments for "%.*s". */
#define TN_SHOWN(string) (int)TN_MIN((string).length, 300), (string).bytes ? (string).bytes : ""

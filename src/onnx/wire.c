/* Decoding the Protocol Buffers wire format, in place. */
#include "onnx/wire.h"

#include <string.h>

#define LONGEST_VARINT 10

typedef enum outcome { DECODED, ENDS_EARLY, MALFORMED } outcome;

typedef struct record {
    uint64_t field;
    int wire_type;
    uint64_t number; /* for bytes, their length */
    tn_string bytes;
} record;

static void skip(tn_string *rest, size_t size)
{
    rest->bytes += size;
    rest->length -= size;
}

static outcome take_varint(tn_string *rest, uint64_t *out)
{
    *out = 0;
    for (size_t i = 0; i < LONGEST_VARINT; i++) {
        if (i == rest->length)
            return ENDS_EARLY;
        uint8_t byte = (uint8_t)rest->bytes[i];
        *out |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80) {
            skip(rest, i + 1);
            return DECODED;
        }
    }
    return MALFORMED;
}

static outcome take_number(tn_string *rest, int wire_type, uint64_t *out)
{
    if (wire_type == TN_WIRE_VARINT)
        return take_varint(rest, out);
    *out = 0;
    if (wire_type != TN_WIRE_FIXED32 && wire_type != TN_WIRE_FIXED64)
        return MALFORMED;
    size_t size = wire_type == TN_WIRE_FIXED32 ? 4 : 8;
    if (rest->length < size)
        return ENDS_EARLY;
    memcpy(out, rest->bytes, size);
    skip(rest, size);
    return DECODED;
}

static outcome take_record(tn_string *rest, record *out)
{
    uint64_t tag;
    outcome result = take_varint(rest, &tag);
    *out = (record){.field = tag >> 3, .wire_type = (int)(tag & 7)};
    if (result != DECODED || out->field == 0)
        return result != DECODED ? result : MALFORMED;
    if (out->wire_type != TN_WIRE_BYTES)
        return take_number(rest, out->wire_type, &out->number);
    if ((result = take_varint(rest, &out->number)) != DECODED)
        return result;
    if (out->number > rest->length)
        return ENDS_EARLY;
    out->bytes = (tn_string){rest->bytes, (size_t)out->number};
    skip(rest, out->bytes.length);
    return DECODED;
}

bool tn_take_field(tn_string *rest, uint64_t *field, tn_string *content)
{
    record found;
    outcome result = take_record(rest, &found);
    *field = found.field;
    *content = found.bytes;
    return result == DECODED;
}

static int wire_type_of(tn_field_kind kind)
{
    return kind == TN_FIELD_BYTES     ? TN_WIRE_BYTES
           : kind == TN_FIELD_FIXED32 ? TN_WIRE_FIXED32
           : kind == TN_FIELD_FIXED64 ? TN_WIRE_FIXED64
                                      : TN_WIRE_VARINT;
}

static bool count_packed(tn_field *field, tn_field_kind kind, tn_string packed)
{
    if (kind != TN_FIELD_VARINT) {
        size_t size = kind == TN_FIELD_FIXED32 ? 4 : 8;
        field->count += packed.length / size;
        return packed.length % size == 0;
    }
    for (; packed.length > 0; field->count++)
        if (take_varint(&packed, &field->number) != DECODED)
            return false;
    return true;
}

static bool add_record(tn_message *message, const record *found, const char *start)
{
    if (found->field >= TN_FIELD_LIMIT || !message->schema->kinds[found->field])
        return true;
    tn_field_kind kind = message->schema->kinds[found->field];
    tn_field *field = &message->fields[found->field];
    if (!field->first)
        field->first = start;
    field->bytes = found->bytes;
    if (found->wire_type != wire_type_of(kind))
        return found->wire_type == TN_WIRE_BYTES && count_packed(field, kind, found->bytes);
    field->number = found->number;
    field->count++;
    return true;
}

tn_status tn_message_parse(tn_string bytes, const tn_schema *schema, tn_message *out, tn_error *err)
{
    *out = (tn_message){.schema = schema, .end = bytes.length ? bytes.bytes + bytes.length : NULL};
    while (bytes.length > 0) {
        const char *start = bytes.bytes;
        record found;
        outcome result = take_record(&bytes, &found);
        out->ends_early = result == ENDS_EARLY;
        if (out->ends_early)
            return tn_fail(err, TN_INVALID_MODEL,
                           "%s ends early: its last field needs %" PRIu64 " bytes, but %zu remain",
                           schema->what, TN_MAX(found.number, bytes.length + 1), bytes.length);
        if (result == MALFORMED || !add_record(out, &found, start))
            return tn_fail(err, TN_INVALID_MODEL,
                           "%s is damaged: its field %" PRIu64 " is not validly encoded",
                           schema->what, found.field);
    }
    return TN_OK;
}

tn_items tn_items_of(const tn_message *message, int field)
{
    const tn_field *found = &message->fields[field];
    return (tn_items){
        .rest = {found->first, found->first ? (size_t)(message->end - found->first) : 0},
        .left = found->count,
        .field = (uint32_t)field,
        .kind = message->schema->kinds[field],
    };
}

static bool next_record(tn_items *items, record *out)
{
    while (take_record(&items->rest, out) == DECODED)
        if (out->field == items->field)
            return true;
    return false;
}

bool tn_next_bytes(tn_items *items, tn_string *out)
{
    record found;
    if (items->left == 0 || !next_record(items, &found))
        return false;
    items->left--;
    *out = found.bytes;
    return true;
}

uint64_t tn_next_number(tn_items *items)
{
    record found;
    while (items->packed.length == 0) {
        if (!next_record(items, &found))
            return 0;
        if (found.wire_type != TN_WIRE_BYTES)
            return found.number;
        items->packed = found.bytes;
    }
    take_number(&items->packed, wire_type_of(items->kind), &found.number);
    return found.number;
}

bool tn_bytes_are(tn_string bytes, const char *text)
{
    return bytes.length == strlen(text) &&
           (!bytes.length || !memcmp(bytes.bytes, text, bytes.length));
}

tn_status tn_copy_name(tn_arena *arena, tn_string bytes, const char **out, tn_error *err)
{
    *out = "";
    if (bytes.length == 0)
        return TN_OK;
    if (memchr(bytes.bytes, '\0', bytes.length))
        return tn_fail(err, TN_INVALID_MODEL, "the name that starts '%.*s' contains a zero byte",
                       TN_SHOWN(bytes));
    const char *copy = tn_arena_string(arena, bytes.bytes, bytes.length);
    if (!copy)
        return tn_out_of_memory(err);
    *out = copy;
    return TN_OK;
}

/* Encoding the Protocol Buffers wire format. */
#include "onnx/encoder.h"

#include <string.h>

#include "onnx/proto.h"

typedef struct hole {
    size_t position; /* in `bytes` */
    const tn_value *value;
} hole;

static const tn_weight_layout raw_layout;

static hole *hole_at(const tn_encoder *e, size_t offset)
{
    return (hole *)(void *)(e->holes.bytes + offset);
}

static size_t encode_varint(uint8_t out[10], uint64_t value)
{
    size_t length = 0;
    for (; value >= 0x80; value >>= 7)
        out[length++] = (uint8_t)(value | 0x80);
    out[length++] = (uint8_t)value;
    return length;
}

static void put_varint(tn_encoder *e, uint64_t value)
{
    uint8_t bytes[10];
    tn_text_append(&e->bytes, bytes, encode_varint(bytes, value));
}

static void put_tag(tn_encoder *e, int field, int wire_type)
{
    put_varint(e, (uint64_t)field << 3 | (uint64_t)wire_type);
}

uint64_t tn_encoded_size(const tn_encoder *e)
{
    return e->bytes.length + e->hole_bytes;
}

tn_nesting tn_begin_message(tn_encoder *e, int field)
{
    put_tag(e, field, TN_WIRE_BYTES);
    return (tn_nesting){e->bytes.length, e->holes.length, tn_encoded_size(e)};
}

/* The length goes before the content, which moves up to make room. */
void tn_end_message(tn_encoder *e, tn_nesting start)
{
    uint8_t length[10];
    size_t shift = encode_varint(length, tn_encoded_size(e) - start.size);
    size_t moved = e->bytes.length - start.bytes;
    tn_text_append(&e->bytes, length, shift);
    if (e->bytes.failed)
        return;
    char *content = e->bytes.bytes + start.bytes;
    memmove(content + shift, content, moved);
    memcpy(content, length, shift);
    for (size_t at = start.holes; at < e->holes.length; at += sizeof(hole))
        hole_at(e, at)->position += shift;
}

void tn_put_int(tn_encoder *e, int field, int64_t value)
{
    put_tag(e, field, TN_WIRE_VARINT);
    put_varint(e, (uint64_t)value);
}

void tn_put_float(tn_encoder *e, int field, float value)
{
    put_tag(e, field, TN_WIRE_FIXED32);
    tn_text_append(&e->bytes, &value, sizeof value);
}

void tn_put_bytes(tn_encoder *e, int field, const void *bytes, size_t size)
{
    put_tag(e, field, TN_WIRE_BYTES);
    put_varint(e, size);
    if (size > 0)
        tn_text_append(&e->bytes, bytes, size);
}

void tn_put_string(tn_encoder *e, int field, const char *string)
{
    if (string)
        tn_put_bytes(e, field, string, strlen(string));
}

void tn_put_entry(tn_encoder *e, int field, const char *key, const char *value)
{
    tn_nesting entry = tn_begin_message(e, field);
    tn_put_string(e, ENTRY_KEY, key);
    tn_put_string(e, ENTRY_VALUE, value);
    tn_end_message(e, entry);
}

void tn_put_weight(tn_encoder *e, int field, const tn_value *value)
{
    size_t size = tn_raw_size(&value->tensor);
    put_tag(e, field, TN_WIRE_BYTES);
    put_varint(e, size);
    tn_text_append(&e->holes, &(hole){e->bytes.length, value}, sizeof(hole));
    e->hole_bytes += size;
}

tn_status tn_encoder_send(const tn_encoder *e, tn_sink sink, tn_error *err)
{
    if (e->bytes.failed || e->holes.failed)
        return tn_out_of_memory(err);
    const char *bytes = tn_text_string(&e->bytes);
    size_t sent = 0;
    for (size_t at = 0; at < e->holes.length; at += sizeof(hole)) {
        const hole *next = hole_at(e, at);
        TN_TRY(tn_stop_check(e->stop, err));
        TN_TRY(sink.write(sink.context, bytes + sent, next->position - sent, err));
        TN_TRY(tn_send_weight(next->value, raw_layout, sink, err));
        sent = next->position;
    }
    return sink.write(sink.context, bytes + sent, e->bytes.length - sent, err);
}

void tn_encoder_free(tn_encoder *e)
{
    tn_text_free(&e->bytes);
    tn_text_free(&e->holes);
    *e = (tn_encoder){0};
}

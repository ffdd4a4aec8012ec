/* Encoding the Protocol Buffers wire format. Weights are not copied in: each leaves a hole, which
 * is filled from the weight itself when the bytes are sent on. A zeroed encoder is empty, and
 * running out of memory is reported only then. */
#pragma once

#include "onnx/weight.h"

typedef struct tn_encoder {
    tn_text bytes;
    tn_text holes;
    uint64_t hole_bytes;
    tn_stop *stop; /* checked before each weight; may be NULL */
} tn_encoder;

/* Where the content of a nested message starts. */
typedef struct tn_nesting {
    size_t bytes, holes;
    uint64_t size;
} tn_nesting;

tn_nesting tn_begin_message(tn_encoder *e, int field);
void tn_end_message(tn_encoder *e, tn_nesting start);

void tn_put_int(tn_encoder *e, int field, int64_t value);
void tn_put_float(tn_encoder *e, int field, float value);
void tn_put_bytes(tn_encoder *e, int field, const void *bytes, size_t size);
/* A NULL string is left out. */
void tn_put_string(tn_encoder *e, int field, const char *string);
/* A key and a value, as ONNX's StringStringEntryProto. */
void tn_put_entry(tn_encoder *e, int field, const char *key, const char *value);
/* The elements in ONNX's raw encoding. They must last until they are sent. */
void tn_put_weight(tn_encoder *e, int field, const tn_value *value);

uint64_t tn_encoded_size(const tn_encoder *e);
tn_status tn_encoder_send(const tn_encoder *e, tn_sink sink, tn_error *err);
void tn_encoder_free(tn_encoder *e);

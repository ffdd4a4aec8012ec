/* A constant's elements as a file holds them. */
#pragma once

#include "base/outfile.h"
#include "graph/graph.h"

/* Where bytes go. */
typedef struct tn_sink {
    tn_status (*write)(void *context, const void *bytes, size_t size, tn_error *err);
    void *context;
} tn_sink;

tn_sink tn_file_sink(tn_outfile *file);
tn_sink tn_text_sink(tn_text *text);

/* The bytes that the elements take in ONNX's raw encoding. */
size_t tn_raw_size(const tn_tensor *tensor);
/* The same in any layout. False if the layout does not suit the tensor. */
bool tn_stored_size(const tn_tensor *tensor, tn_weight_layout layout, size_t *size);

/* What makes two constants one weight, as a key for a tn_map. */
typedef struct tn_weight_key {
    const void *holder; /* its bytes, or the store that has them */
    uint64_t offset, size;
    tn_weight_layout layout;
    int64_t dtype, rank, dims[TN_MAX_RANK];
} tn_weight_key;

/* The stored bytes if there are any, else the tensor's data. */
tn_stored tn_weight_source(const tn_value *value);
/* Where that source lies, and what it holds. */
tn_weight_key tn_weight_key_of(const tn_value *value);

/* Sends the bytes as they are, a piece at a time. */
tn_status tn_send_stored(const tn_stored *stored, tn_sink sink, tn_error *err);

/* Sends the elements in a layout that suits them, a piece at a time. Not for strings. */
tn_status tn_send_weight(const tn_value *value, tn_weight_layout layout, tn_sink sink,
                         tn_error *err);

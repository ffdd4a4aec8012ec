/* The two formats of tn_arrays_decode() and tn_arrays_encode(). */
#pragma once

#include "base/text.h"

typedef struct tn_array_request {
    tn_string bytes;
    const tn_port *const *ports;
    size_t port_count;
    tn_array_fn on_array;
    void *context;
} tn_array_request;

/* `err` is never NULL. Arrays to encode have been checked. */
tn_status tn_decode_pb(const tn_array_request *request, tn_error *err);
tn_status tn_encode_pb(const tn_port *port, const tn_array *array, tn_text *out, tn_error *err);

tn_status tn_decode_json(const tn_array_request *request, tn_error *err);
tn_status tn_encode_json(const tn_port *const *ports, const tn_array *arrays, size_t count,
                         tn_text *out, tn_error *err);

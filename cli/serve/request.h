/* An inference request of the Open Inference Protocol, as arrays for a model. */
#pragma once

#include "util/arena.h"

typedef struct serve_wanted {
    size_t index; /* among the model's outputs */
    bool as_binary;
} serve_wanted;

typedef struct serve_request {
    const char *id;   /* NULL if there is none */
    tn_array *inputs; /* the model's, and then one for each of its defaults */
    size_t input_count;
    serve_wanted *outputs;
    size_t output_count;
} serve_request;

/* "FP32" and its like. A type that the protocol lacks has tenon's name, in capitals. */
const char *serve_datatype(cli_arena *arena, tn_dtype dtype);

/* The first `json_size` bytes of `body` are JSON, and the rest binary tensors. The result may point
 * into `body`. */
tn_status serve_read_request(cli_arena *arena, const tn_model *model, tn_string body,
                             size_t json_size, serve_request *out, tn_error *err);

/* The bodies that the server sends. */
#pragma once

#include <stdio.h>

#include "serve/request.h"

typedef struct serve_reply {
    unsigned status;  /* of HTTP; 0 until there is a reply */
    const char *type; /* NULL for JSON */
    char *bytes;      /* from malloc() */
    size_t size;
    size_t json_size; /* 0 unless binary tensors follow the JSON */
} serve_reply;

/* What is written between these two replaces the body. */
FILE *serve_reply_begin(serve_reply *reply, unsigned status);
void serve_reply_end(FILE *body);

void serve_reply_error(serve_reply *reply, unsigned status, const char *format, ...) CLI_PRINTF(3);
void serve_reply_json(serve_reply *reply, unsigned status, const char *json);
void serve_reply_model(serve_reply *reply, const char *name, const tn_model *model);
/* `outputs` are all of the model's. */
tn_status serve_reply_outputs(serve_reply *reply, const char *name, const tn_model *model,
                              const serve_request *request, const tn_array *outputs, tn_error *err);

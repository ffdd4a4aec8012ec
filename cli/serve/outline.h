/* The JSON of an inference request, with the tensors' data left as text. */
#pragma once

#include "util/arena.h"

enum { SERVE_MOST_AXES = 32, SERVE_MOST_TENSORS = 4096, SERVE_LONGEST_NAME = 4096 };

typedef enum serve_choice { SERVE_UNSAID, SERVE_NO, SERVE_YES } serve_choice;

typedef struct serve_entry {
    const char *name, *datatype; /* NULL if absent */
    int rank;                    /* -1 if there is no shape */
    int64_t shape[SERVE_MOST_AXES];
    tn_string data;      /* a JSON list; no bytes if absent */
    int64_t binary_size; /* -1 if absent */
    serve_choice as_binary;
} serve_entry;

typedef struct serve_entries {
    serve_entry *items;
    size_t count;
} serve_entries;

typedef struct serve_outline {
    const char *id;
    serve_entries inputs, outputs;
    serve_choice as_binary;
} serve_outline;

tn_status serve_read_outline(cli_arena *arena, tn_string json, serve_outline *out, tn_error *err);

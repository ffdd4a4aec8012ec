/* The models that are served, each under its file's stem. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "command.h"

enum { SERVE_BUCKETS = 14, SERVE_STATUSES = 600 };

/* A model as it was loaded once. It lasts until its last request has ended. */
typedef struct serve_version {
    tn_model *model;
    atomic_int users;
    /* Made as they are needed: one for each turn, on one thread, and a last on all the threads. */
    tn_session **sessions;
    size_t session_count;
} serve_version;

typedef struct serve_model {
    const char *name, *path;
    serve_version *current;
    atomic_uint_fast64_t replies[SERVE_STATUSES], durations[SERVE_BUCKETS], microseconds;
} serve_model;

typedef struct serve_models {
    const cli_call *call;
    size_t threads;
    bool is_batched;
    serve_model *items;
    size_t count;
    pthread_mutex_t lock; /* of each `current` */
} serve_models;

/* Loads the call's operands into `models`, whose first three fields are set. Close it also after a
 * failure. */
tn_status serve_models_open(serve_models *models, cli_arena *arena, tn_error *err);
void serve_models_close(serve_models *models);
/* Says what it did. A model that cannot be loaded stays as it is. */
void serve_models_reload(serve_models *models);

serve_model *serve_find_model(const serve_models *models, tn_string name);
serve_version *serve_take_version(serve_models *models, serve_model *model);
void serve_release_version(serve_version *version);

/* The open connections, and closing those that stall. A timer for silence would not do: a caller
 * could send a byte at a time for ever. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct serve_caller {
    int socket;
    bool is_surplus; /* it came past the limit, and is only to be told so */
    bool is_dropped;
    _Atomic double since; /* when the server began to wait for it; infinity during its own work */
    struct serve_caller *next, **link;
} serve_caller;

typedef struct serve_callers {
    size_t most;
    pthread_mutex_t lock;
    serve_caller *first;
    atomic_size_t count; /* without the surplus and the dropped */
} serve_callers;

/* At the limit, the caller that has stalled longest makes room. */
serve_caller *serve_add_caller(serve_callers *callers, int socket);
void serve_remove_caller(serve_callers *callers, serve_caller *caller);
void serve_drop_stalled_callers(serve_callers *callers, double most_ms);

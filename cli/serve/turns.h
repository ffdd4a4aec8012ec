/* The queue for the server's threads. A request that finds it idle gets all of them; under load,
 * each gets one. */
#pragma once

#include "serve/models.h"
#include "serve/reply.h"

typedef struct serve_job {
    const char *name;
    serve_version *version;
    const serve_request *request;
    serve_reply *reply;

    /* The queue's own. */
    struct serve_job *next; /* in the queue, and then in its batch */
    enum { SERVE_WAITING, SERVE_RUNNING, SERVE_JOINED, SERVE_DONE } state;
    size_t turn; /* `threads` for all of them */
    pthread_cond_t changed;
} serve_job;

typedef struct serve_turns {
    size_t threads, most_waiting;
    int64_t most_rows;              /* of a batch; 0 for no batches */
    int64_t seconds;                /* that a job may wait */
    tn_options *session_options[2]; /* for one thread, and for all */

    pthread_mutex_t lock;
    bool *is_taken; /* for each thread */
    size_t busy;
    atomic_size_t waiting;
    serve_job *first, **last;
} serve_turns;

/* The fields above `lock` must be set. */
void serve_turns_open(serve_turns *turns, cli_arena *arena);
/* Returns when the job has its reply, which may be a refusal. */
void serve_run(serve_turns *turns, serve_job *job);

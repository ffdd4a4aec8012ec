/* What ends a run or a load early: a cancel, the timeout, or the application's poll. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

#define TN_POLL_MS 100

/* A zeroed one is never due. Once due, it stays so until the next tn_stop_begin(). */
typedef struct tn_stop {
    atomic_bool cancelled; /* any thread or a signal handler may set it */
    tn_poll_fn poll;       /* may be NULL */
    void *poll_context;

    _Atomic tn_status reason;
    const char *work;
    double timeout, deadline_ms, next_poll_ms;
    pthread_t caller; /* the only thread that polls */
} tn_stop;

/* `work` reads as "the run". A `timeout` of 0 seconds is none. Gives the time, as tn_now_ms(). */
double tn_stop_begin(tn_stop *stop, const char *work, double timeout);
/* Counts the timeout from now. */
void tn_stop_extend(tn_stop *stop);

/* Takes a few nanoseconds, on any thread. NULL is never due. */
bool tn_stop_is_due(tn_stop *stop);
/* The same, as TN_CANCELLED or TN_LIMIT. */
tn_status tn_stop_check(tn_stop *stop, tn_error *err);

/* The thread pool. The calling thread works too. A NULL pool runs everything on the caller. */
#pragma once

#include "base/error.h"

typedef struct tn_pool tn_pool;

/* `thread` is below tn_pool_threads(), and no two running tasks share one. */
typedef void (*tn_task_fn)(void *context, size_t task, int thread);

/* The cores that affinity and cgroup limits leave to this process. */
int tn_default_threads(void);

/* A pool keeps working in a child process after fork(). */
tn_status tn_pool_create(int threads, tn_pool **out, tn_error *err);
void tn_pool_free(tn_pool *pool);
int tn_pool_threads(const tn_pool *pool);

/* Runs tasks 0 to count - 1 and returns when all are done. A task must not call it. */
void tn_parallel(tn_pool *pool, size_t count, tn_task_fn task, void *context);

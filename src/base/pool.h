/* The thread pool. The calling thread works too. A NULL pool runs everything on the caller. */
#pragma once

#include "base/machine.h"
#include "base/stop.h"

#define TN_MOST_THREADS 1024

typedef struct tn_pool tn_pool;

/* `thread` is below tn_pool_threads(), and no two running tasks share one. */
typedef void (*tn_task_fn)(void *context, size_t task, int thread);

/* A pool keeps working in a child process after fork(). */
tn_status tn_pool_create(int threads, tn_pool **out, tn_error *err);
void tn_pool_free(tn_pool *pool);
int tn_pool_threads(const tn_pool *pool);

/* Once `stop` is due, the pool starts no more tasks, and those that are long give up. Whoever sets
 * it must therefore check it before trusting a result. */
void tn_pool_set_stop(tn_pool *pool, tn_stop *stop);
/* NULL if it has none. */
tn_stop *tn_pool_stop(const tn_pool *pool);

/* Ask this in any task that may take more than some 50 ms, and return if it is so. */
bool tn_pool_is_stopped(const tn_pool *pool);

/* Runs tasks 0 to count - 1 and returns when all are done, or skipped because the pool is stopped:
 * take no address or size from what they write. A task must not call it. */
void tn_parallel(tn_pool *pool, size_t count, tn_task_fn task, void *context);

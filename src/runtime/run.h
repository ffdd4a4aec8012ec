/* What the executors of one session share: threads, limits and the account of their memory. */
#pragma once

#include "base/arena.h"
#include "base/limits.h"
#include "base/pool.h"

typedef struct tn_run {
    tn_pool *pool;
    tn_limits limits;
    size_t memory; /* bytes held by all of the below and by the executors */
    tn_arena kept; /* strings and the items of sequences, until the next run */
    tn_stop stop;
    tn_step_fn on_step; /* may be NULL */
    void *step_context;
    tn_output_memory_fn take_output; /* may be NULL */
    void *output_context;
    bool reports_taps_only;
    const char *part;
    double start_ms;
    uint64_t random_state;
} tn_run;

/* Call it before each run: it starts the clock and forgets what was kept. */
void tn_run_begin(tn_run *run);
/* Gives the run's final status, and uses up a cancel that came before now. */
tn_status tn_run_end(tn_run *run, tn_status status, tn_error *err);

/* Memory that counts against the limit. On NULL, `err` says why. */
void *tn_run_allocate(tn_run *run, size_t size, tn_error *err);
void tn_run_release(tn_run *run, void *memory, size_t size);
void *tn_run_take(tn_run *run, tn_arena *arena, size_t size, tn_error *err);
void tn_run_reset_arena(tn_run *run, tn_arena *arena);
void tn_run_free_arena(tn_run *run, tn_arena *arena);

/* Blocks for values whose size is known only while running, reused by size class. Zeroed is empty.
 */
typedef struct tn_spares {
    void *by_class[64];
} tn_spares;

void *tn_spares_take(tn_spares *spares, tn_run *run, size_t size, tn_error *err);
/* `size` is the one that was asked for. */
void tn_spares_put(tn_spares *spares, void *block, size_t size);
void tn_spares_free(tn_spares *spares, tn_run *run);

/* The working memory for running one program. One thread at a time may use it. */
#pragma once

#include <stdatomic.h>

#include "runtime/program.h"

typedef struct tn_executor tn_executor;

/* What one run shares among the executors that take part in it. */
typedef struct tn_run {
    tn_pool *pool;
    tn_limits limits;
    atomic_bool cancelled;
    tn_step_fn on_step; /* may be NULL */
    void *step_context;
    const char *part;
    double start_ms;
    uint64_t random_state;
} tn_run;

/* Call it before each run: it starts the clock and clears `cancelled`. */
void tn_run_begin(tn_run *run);

/* `run` must outlive the executor. */
tn_status tn_executor_create(const tn_program *program, tn_run *run, tn_executor **out,
                             tn_error *err);
void tn_executor_free(tn_executor *executor);

/* Checks `inputs`, one for each of the graph's, against their types, sizes and bounds, and runs. */
tn_status tn_execute(tn_executor *executor, const tn_tensor *inputs, tn_error *err);

/* It lasts until the next run or trim. It may share the bytes of an input. */
const tn_tensor *tn_executor_output(const tn_executor *executor, int index);

void tn_executor_trim(tn_executor *executor);
size_t tn_executor_memory(const tn_executor *executor);

/* The bytes that the plan for these shapes needs, without running. */
tn_status tn_executor_measure(tn_executor *executor, const tn_tensor *inputs, size_t *bytes,
                              tn_error *err);

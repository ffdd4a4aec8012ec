/* The working memory for running one program. One thread at a time may use it. */
#pragma once

#include "runtime/program.h"
#include "runtime/run.h"

typedef struct tn_executor tn_executor;

/* `run` must outlive the executor. */
tn_status tn_executor_create(const tn_program *program, tn_run *run, tn_executor **out,
                             tn_error *err);
void tn_executor_free(tn_executor *executor);

/* Checks `inputs`, one for each of the graph's, against their types, sizes and bounds, and runs. */
tn_status tn_execute(tn_executor *executor, const tn_tensor *inputs, tn_error *err);

/* It lasts until the next run or trim. It may share the bytes of an input. */
const tn_tensor *tn_executor_output(const tn_executor *executor, int index);

/* Takes more than the last run needed, because smaller inputs may be computed in other ways. The
 * results of that run are lost. */
tn_status tn_executor_add_headroom(tn_executor *executor, tn_error *err);

/* Frees the working memory. */
void tn_executor_trim(tn_executor *executor);

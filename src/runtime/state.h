/* The inside of an executor, shared by the files that bind and run it. */
#pragma once

#include "runtime/executor.h"
#include "runtime/memory_plan.h"

typedef struct tn_step_state {
    tn_call call;
    tn_timing timing;
    bool reads_data; /* its inference may look at elements that only the run has */
} tn_step_state;

struct tn_executor {
    const tn_program *program;
    tn_run *run;
    bool is_nested;
    tn_arena fixed; /* holds the arrays below */

    tn_tensor *tensors; /* by slot */
    tn_place *places;   /* by slot */
    tn_gap *gaps;
    tn_step_state *steps;
    tn_executor **children; /* by subprogram; NULL until needed */
    tn_dim *symbols;
    int current; /* the step being bound or run */

    bool is_bound;   /* to the shapes of the inputs in `tensors` */
    bool hands_over; /* and to outputs in the caller's memory */
    char *block;     /* planned values */
    size_t capacity;
    tn_arena early, scratch;
    size_t early_bytes, reserved_scratch;
    tn_spares spares;
    bool holds_late;
};

/* Infers every step for the shapes of the inputs, computes what follows from those alone, and plans
 * the memory of the rest. Errors name the node. */
tn_status tn_bind(tn_executor *e, tn_error *err);

/* Infers the current step, whose call has its `err`. */
tn_status tn_infer_step(tn_executor *e);
/* Calls the current step's kernel, unless it is a view or has nothing to write. */
tn_status tn_run_kernel(tn_executor *e);
/* Checks an output's shape against what the compiler relied on. */
tn_status tn_check_output(const tn_call *c, int index);
/* Names the current step in `err`. A model that compiled is valid, so the inputs are at fault. */
tn_status tn_blame_step(const tn_executor *e, tn_status status, tn_error *err);

/* Tells the run's observer of the current step. */
tn_status tn_report_step(tn_executor *e, double start_ms, tn_error *err);

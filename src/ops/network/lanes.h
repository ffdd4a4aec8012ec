/* What the reference kernels share: work split into tasks, over elements widened to doubles. */
#pragma once

#include "ops/op.h"

/* `lanes` is the thread's own working memory, with whatever its last task left there. */
typedef void (*tn_lane_task_fn)(const void *context, size_t task, double *lanes);

typedef struct tn_lane_tasks {
    size_t count;
    double work;  /* roughly the operations in one task */
    size_t lanes; /* the doubles of working memory that one task needs */
    tn_lane_task_fn run;
    const void *context;
} tn_lane_tasks;

/* Runs the tasks on the pool, small ones in batches, stopping early if the run is interrupted. */
tn_status tn_run_lane_tasks(tn_call *c, tn_lane_tasks tasks);
/* The same in two steps, for a kernel that runs one set of tasks many times. */
double *tn_reserve_lanes(tn_call *c, size_t lanes);
tn_status tn_run_on_lanes(tn_call *c, tn_lane_tasks tasks, double *reserved);

/* All the elements in scratch memory, or NULL for a NULL tensor. */
tn_status tn_widen_tensor(tn_call *c, const tn_tensor *tensor, double **out);

/* `count` elements that lie `stride` apart. */
void tn_load_line(const tn_tensor *tensor, size_t first, size_t stride, size_t count, double *out);
void tn_store_line(const tn_tensor *tensor, size_t first, size_t stride, size_t count,
                   const double *in);

/* Where element `index` of a tensor of shape `dims` comes from when `from` is broadcast to it. */
size_t tn_broadcast_source(const tn_tensor *from, int rank, const tn_dim *dims, size_t index);
/* Consecutive elements of `from` as if it were broadcast to the shape of `to`. */
void tn_load_broadcast(const tn_tensor *from, const tn_tensor *to, size_t first, size_t count,
                       double *out);

void tn_fill_lanes(double *lanes, size_t count, double value);
/* sums += factor * terms */
void tn_add_scaled(double *restrict sums, double factor, const double *restrict terms,
                   size_t count);
double tn_dot_lanes(const double *a, const double *b, size_t count);

/* Turns a line into its softmax. */
void tn_softmax_lanes(double *line, size_t count);

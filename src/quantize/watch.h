/* Running a copy of a graph on samples, with functions that see its tensors and may change them. */
#pragma once

#include "session/sample_run.h"
#include "session/sample_set.h"

/* The first member of each kind of watcher. `out` is NULL unless the watcher filters; then it must
 * be filled with as many floats as `x` has. */
typedef struct tn_watcher {
    void (*see)(struct tn_watcher *self, const tn_tensor *x, float *out);
} tn_watcher;

/* Shows the float32 value `x` to the watcher on each run. It counts as a reader of `x`. */
tn_status tn_watch(tn_graph *graph, tn_value *x, tn_watcher *watcher, tn_error *err);
/* The same, but gives what the watcher makes of `x`, for the caller to connect. */
tn_status tn_filter(tn_graph *graph, tn_value *x, tn_watcher *watcher, tn_value **out,
                    tn_error *err);
void tn_remove_watchers(tn_graph *graph);

/* A clone, with its nodes and values listed by the ids that they have in the original. */
typedef struct tn_twin {
    tn_graph *graph;
    tn_node **nodes;
    tn_value **values;
} tn_twin;

/* Numbers `graph` afresh. */
tn_status tn_make_twin(tn_graph *graph, tn_twin *out, tn_error *err);

/* Where the samples enter. */
typedef struct tn_feeder {
    tn_graph *whole;    /* the model whose inputs they are */
    tn_graph *preamble; /* runs first; may be NULL */
    tn_map *seen;       /* gets each sample that is used; may be NULL */
} tn_feeder;

/* Compiles `copy` in place. Close `run` even after a failure. */
tn_status tn_open_fed(const tn_feeder *feeder, tn_graph *copy, tn_sample_run *run, tn_error *err);
/* Runs sample number `i` of the set. */
tn_status tn_feed_sample(const tn_feeder *feeder, tn_sample_run *run, const tn_sample_set *set,
                         size_t i, tn_error *err);

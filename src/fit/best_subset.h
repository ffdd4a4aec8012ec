/* Choosing yes or no for many variables so that they gain the most, subject to implications between
 * them: the closure problem, which is a minimum cut. A zeroed tn_closure is empty. */
#pragma once

#include "base/arena.h"

/* `minor` decides only between equal `major`s. Each part must sum to below 2^61 over the problem.
 */
typedef struct tn_worth {
    int64_t major, minor;
} tn_worth;

typedef struct tn_closure {
    struct tn_closure_vertex *vertices;
    struct tn_closure_arc *arcs;
    size_t vertex_count, vertex_capacity, arc_count, arc_capacity;
    bool failed; /* out of memory; later calls do nothing */
} tn_closure;

/* Adds `count` variables, and gives the number of the first. */
int tn_closure_add(tn_closure *problem, size_t count);
/* Choosing x gains `worth`, which may be negative. */
void tn_closure_gain(tn_closure *problem, int x, tn_worth worth);
/* Choosing x without y is forbidden, or loses `worth`. */
void tn_closure_imply(tn_closure *problem, int x, int y);
void tn_closure_penalize(tn_closure *problem, int x, int y, tn_worth worth);

/* Of several best choices it takes the one with the most yeses. */
tn_status tn_closure_solve(tn_closure *problem, tn_error *err);
bool tn_closure_is_chosen(const tn_closure *problem, int x);
void tn_closure_free(tn_closure *problem);

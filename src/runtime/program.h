/* A graph of primitives made ready to run. It never changes, so executors may share it. */
#pragma once

#include "ops/op.h"

typedef struct tn_program tn_program;

/* Fuses the graph in place, unless the option "optimize" is "false", and lays out its steps. With
 * "keep-tensors", observers see each named value in its plain layout. The graph must be inferred,
 * with constants folded. The program lives in the module's arena. */
tn_status tn_program_create(tn_graph *graph, tn_program **out, tn_error *err);

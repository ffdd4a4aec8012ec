/* The passes between an inferred graph and one that can be written or run. */
#pragma once

#include "fit/search.h"

/* Rewrites that help every target: known values become constants, an If on a constant becomes its
 * branch, nodes that do nothing and dead or duplicate ones go, and batch normalization folds into
 * the weights before it. Large weights are not computed yet; tn_fold_constants() does that. */
tn_status tn_simplify(tn_graph *graph, tn_error *err);

/* Only the part of tn_simplify() that cannot be skipped: a branch that is never taken need not be
 * valid, so an If on a constant becomes its other branch. */
tn_status tn_inline_branches(tn_graph *graph, tn_error *err);

/* What the cpu target accepts. It uses no context, so a caller may set its own. */
tn_goal tn_cpu_goal(void);

/* Leaves only primitives, with constants folded. TN_UNSUPPORTED lists all that cannot run, apart
 * from operators that the options "allow-custom" or tn_options_add_operator() name. With the option
 * "optimize" = "false" it does no more than it must. */
tn_status tn_compile_for_cpu(tn_graph *graph, tn_error *err);
/* The same, but "allow-approximate" counts too. Each approximation gets a note. */
tn_status tn_compile_for_package(tn_graph *graph, tn_error *err);

/* The passes between an inferred graph and one that can be run. */
#pragma once

#include "fit/search.h"

/* What the cpu target accepts. It uses no context, so a caller may set its own. */
tn_goal tn_cpu_goal(void);

/* Leaves only primitives, with constants folded. TN_UNSUPPORTED lists all that cannot run, apart
 * from operators that the options "allow-custom" or tn_options_add_operator() name. With the option
 * "optimize" = "false" it does no more than it must. */
tn_status tn_compile_for_cpu(tn_graph *graph, tn_error *err);
/* The same, but "allow-approximate" counts too. Each approximation gets a note. */
tn_status tn_compile_for_package(tn_graph *graph, tn_error *err);

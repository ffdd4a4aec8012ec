/* What `inspect` says of a model. */
#pragma once

#include "graph/graph.h"
#include "package/package.h"

/* `package` may be NULL. The graph must be inferred. */
tn_status tn_write_inspection(tn_graph *graph, const char *format, const tn_package_file *package,
                              bool as_json, tn_text *out, tn_error *err);

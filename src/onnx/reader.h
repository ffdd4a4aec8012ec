/* Reads ONNX models. */
#pragma once

#include "graph/graph.h"

/* Fills the module's graph, opsets and metadata, without resolving or inferring anything. Weights
 * lie in `file`, which must last as long as the module. `path`, which may be NULL, locates
 * external data; errors do not start with it.
 *
 * Nodes come out sorted, each with its origin. Those of a model-local function take the place of
 * the call and share its origin. A graph input has its declared type in `tensor` too. A Constant
 * node stays a node. */
tn_status tn_onnx_read(tn_module *module, const tn_file *file, const char *path, tn_error *err);

/* TN_INVALID_MODEL, saying what the file is and what to do, if it is empty or of a kind that people
 * mistake for a model: a web page, a Git LFS pointer, a checkpoint. Otherwise TN_OK, as it is for
 * JSON. */
tn_status tn_explain_foreign_file(const void *bytes, size_t size, tn_error *err);

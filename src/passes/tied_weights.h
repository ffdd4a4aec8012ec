/* Keeping tied embeddings as one table. */
#pragma once

#include "graph/graph.h"

/* Turns each MatMul by the Transpose of a table that is also gathered from into a Gemm by the table
 * itself. Folding the Transpose would store the model's largest weight twice. */
tn_status tn_keep_embeddings_tied(tn_graph *graph, tn_error *err);

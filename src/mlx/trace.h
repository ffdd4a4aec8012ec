/* The steps that make a graph of a Graph IR document. For the files of this folder. */
#pragma once

#include "mlx/document.h"
#include "mlx/primitives.h"

/* Gives the node an attribute for each of `arguments`, which may be NULL. */
tn_status tn_mlx_read_arguments(tn_module *module, tn_node *node, const tn_json_value *arguments,
                                tn_arena *scratch, tn_error *err);
/* Whether that argument of the primitive is of a kind that holds sizes. */
bool tn_mlx_is_size_argument(const tn_mlx_primitive *primitive, const char *name);

/* Finds the types that the file leaves out, and checks that operands agree. Values start with what
 * the file says in `declared`, which ends with the type found and with bfloat16 widened. */
tn_status tn_mlx_settle_types(tn_graph *graph, tn_arena *scratch, tn_error *err);

/* Gives a value to each element that the file has as null, or refuses. `values` are the graph's
 * for the document's constants. */
tn_status tn_mlx_fill_nulls(const tn_mlx_document *document, tn_value *const *values,
                            tn_module *module, tn_error *err);

/* Infers every node, and refuses a result that contradicts what the file declares. */
tn_status tn_mlx_infer_trace(tn_graph *graph, tn_arena *scratch, tn_error *err);
/* That check for one tensor. What is unknown contradicts nothing. */
tn_status tn_mlx_check_declared(const tn_tensor *declared, const tn_tensor *found, tn_error *err);

/* Merges two inferred traces of one function into a graph whose differing sizes are symbols.
 * `inputs` has the first's description of each input. */
tn_status tn_mlx_merge_traces(tn_graph *first, tn_graph *second, const tn_json_value *const *inputs,
                              tn_arena *scratch, tn_graph **out, tn_error *err);

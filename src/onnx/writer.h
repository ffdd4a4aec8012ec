/* Writes a graph as an ONNX model, with its module's metadata.
 *
 * The graph must be inferred, its constants folded, and its nodes fit for `opset`, the version of
 * ONNX's own domain (see tn_fits_opset). Nodes of other domains bring their imports. The graph is
 * not changed, though its module's arena grows. */
#pragma once

#include "base/outfile.h"
#include "graph/graph.h"

#define TN_EXTERNAL_THRESHOLD 1024

typedef struct tn_onnx_options {
    int opset;
    bool external_data;        /* a model beyond 2 GB gets it anyway */
    const char *external_name; /* a file beside the model; NULL is the model's name plus ".data" */
    size_t external_threshold; /* smaller weights stay in the model; 0 is TN_EXTERNAL_THRESHOLD */
} tn_onnx_options;

/* Adds the model, and any external data, to `files`. */
tn_status tn_onnx_write(tn_graph *graph, const tn_onnx_options *options, const char *path,
                        tn_outfiles *files, tn_error *err);

/* Appends the model to `out`. TN_LIMIT beyond 2 GB. */
tn_status tn_onnx_encode(tn_graph *graph, int opset, tn_text *out, tn_error *err);

/* Appends a model of that node alone, at its own opset. Its inputs are "input_K" for each input and
 * capture K that is not omitted, constants included; its outputs are "output_K". */
tn_status tn_onnx_encode_node(const tn_node *node, tn_text *out, tn_error *err);

/* ---- The steps that another encoding of the same model shares -------------------------------- */

/* A copy of a graph in the form that ONNX asks for. Every node and value has a name of its own,
 * and a capture has that of the outer value. An omitted output keeps a NULL name. Each output of a
 * graph is a value with the output's name, through an Identity if need be. */
typedef struct tn_named_graph {
    tn_graph *graph;
    tn_opset *imports; /* ONNX's own domain comes first */
    size_t import_count;
    int ir_version;
    bool is_for_package;
    tn_map initializers;
} tn_named_graph;

tn_status tn_onnx_name_graph(tn_graph *graph, int opset, tn_named_graph *out, tn_error *err);

/* The constants to list in `graph`, which is named->graph or one of its subgraphs. Values that
 * share a weight share a name, and only one of them is listed. */
tn_value *const *tn_onnx_initializers(const tn_named_graph *named, const tn_graph *graph,
                                      size_t *count);

/* The type to declare for a value: what is inferred, completed from `declared`, which may be NULL.
 * A dimension is a number, a symbol that has a name, or TN_DIM_UNKNOWN. */
tn_tensor tn_onnx_declared_type(const tn_dims *dims, const tn_value *value,
                                const tn_tensor *declared);

/* How many of the node's outputs to list: omitted ones at the end are left out. */
int tn_onnx_output_count(const tn_node *node);

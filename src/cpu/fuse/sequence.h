/* The passes that transformers and recurrent networks rest on, in the order that they run. */
#pragma once

#include "graph/graph.h"

tn_status tn_fuse_attention(tn_graph *graph, tn_error *err);
tn_status tn_fuse_rotations(tn_graph *graph, tn_error *err);
tn_status tn_fuse_joined_gathers(tn_graph *graph, tn_error *err);
/* MatMul, Gemm and MatMulNBits. */
tn_status tn_fuse_products(tn_graph *graph, tn_error *err);
tn_status tn_fuse_recurrences(tn_graph *graph, tn_error *err);
/* These give vector kernels to Attention, and to norms, softmax and reductions. */
tn_status tn_tune_attention(tn_graph *graph, tn_error *err);
tn_status tn_tune_rows(tn_graph *graph, tn_error *err);
/* Takes whatever float32 element-wise operators are left. */
tn_status tn_fuse_elementwise(tn_graph *graph, tn_error *err);
/* And this those on other types, and casts. */
tn_status tn_tune_integers(tn_graph *graph, tn_error *err);

/* The layout in which those passes want an input of the node; id 0 if they do not pack it. */
tn_weight_layout tn_product_weight_layout(const tn_node *node, int input);
tn_weight_layout tn_recurrence_weight_layout(const tn_node *node, int input);

static inline tn_weight_layout tn_sequence_weight_layout(const tn_node *node, int input)
{
    tn_weight_layout layout = tn_product_weight_layout(node, input);
    return layout.id != 0 ? layout : tn_recurrence_weight_layout(node, input);
}

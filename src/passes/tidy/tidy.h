/* Makes a graph that was traced primitive by primitive look as if it had been built from layers.
 * Nothing here knows of MLX. */
#pragma once

#include "ops/builder.h"

/* Everything below, in a useful order, and tn_simplify(). The graph must be inferred. */
tn_status tn_tidy(tn_graph *graph, tn_error *err);

/* Moves Transposes across the operators that work in any layout, wherever that leaves no more data
 * to transpose. Those that then meet are left for tn_simplify(). */
tn_status tn_sink_transposes(tn_graph *graph, tn_error *err);

/* Rules for tn_sweep(). */

/* Computes before an Expand, and leaves it out where the operator broadcasts anyway. */
void tn_drop_expands(tn_builder *b, const tn_node *node);
/* Joins reshapes of any kind, Transposes that move only axes of size 1 included. */
void tn_join_reshapes(tn_builder *b, const tn_node *node);
/* Relu, Clip, LeakyRelu, PRelu and HardSwish from their formulas. */
void tn_find_activation(tn_builder *b, const tn_node *node);
void tn_find_layer_norm(tn_builder *b, const tn_node *node);
void tn_find_global_pooling(tn_builder *b, const tn_node *node);
/* A product of matrices with weights, and the Add of its bias, as a Gemm. */
void tn_make_gemm(tn_builder *b, const tn_node *node);
/* Gives a Gemm its input through a Flatten, and takes a Transpose before that into its weights. */
void tn_flatten_into_gemm(tn_builder *b, const tn_node *node);

/* What the rules share. */

/* Whether the node works element by element, on inputs that broadcast. */
bool tn_is_elementwise(const tn_node *node);
/* The permutation of a Transpose of known rank. */
void tn_permutation_of(const tn_node *transpose, int64_t *perm);
/* Whether transposing `x` so leaves its elements in their order. */
bool tn_moves_only_units(const tn_tensor *x, const int64_t *perm);
/* The axes of a reduction as bits, if they are known and it keeps them; else 0. */
unsigned tn_kept_axes(const tn_node *reduction);

/* The local rules of the canonical form. */
#pragma once

#include "ops/builder.h"

/* An If that has only one way to go becomes that branch. */
void tn_inline_branch(tn_builder *b, const tn_node *node);
/* Folds BatchNormalization, or arithmetic with a constant for each channel, into the weights of the
 * Conv, ConvTranspose or Gemm before it. The new weights are computed on demand. */
void tn_fold_scale(tn_builder *b, const tn_node *node);
/* Computes before an Expand, and leaves it out where the operator broadcasts anyway. */
void tn_drop_expands(tn_builder *b, const tn_node *node);
/* Joins reshapes of any kind, Transposes that move only axes of size 1 included. */
void tn_join_reshapes(tn_builder *b, const tn_node *node);
/* A mean over each plane as GlobalAveragePool. */
void tn_make_global_pool(tn_builder *b, const tn_node *node);
/* A product of matrices with weights, and the Add of its bias, as a Gemm. */
void tn_make_gemm(tn_builder *b, const tn_node *node);
/* Gives a Gemm its input through a Flatten, and takes a Transpose before that into its weights. */
void tn_flatten_into_gemm(tn_builder *b, const tn_node *node);
/* A MatMul by the transpose of an embedding table as a Gemm, so that the table is stored once. */
void tn_keep_embeddings_tied(tn_builder *b, const tn_node *node);

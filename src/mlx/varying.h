/* Explains a size that differs between two traces by the sizes of the model's tensors. */
#pragma once

#include "graph/graph.h"

#define TN_MLX_MOST_VARYING 256

/* A dimension, and the numbers that it was in the two traces. */
typedef struct tn_mlx_sample {
    tn_dim dim;
    int64_t at[2];
} tn_mlx_sample;

typedef struct tn_mlx_samples {
    tn_mlx_sample items[TN_MLX_MOST_VARYING];
    int count;
} tn_mlx_samples;

/* Keeps a sample whose numbers differ, unless its dimension is there already. */
void tn_mlx_add_sample(tn_mlx_samples *samples, tn_mlx_sample sample);

/* From the most to the least convincing. With d and e as known sizes and k as a number: */
typedef enum tn_mlx_relation {
    TN_MLX_SAME,     /* d */
    TN_MLX_MULTIPLE, /* k d */
    TN_MLX_OFFSET,   /* d + k, or k - d */
    TN_MLX_OF_TWO,   /* k d e */
    TN_MLX_FRACTION  /* d / k */
} tn_mlx_relation;

/* The size that was `at` in the traces and has that relation to a sample. TN_DIM_UNKNOWN if there
 * is none, and TN_DIM_INVALID if there are two that would part ways at other sizes. */
tn_dim tn_mlx_explain(tn_dims *dims, const tn_mlx_sample *samples, int count,
                      tn_mlx_relation relation, const int64_t at[2]);
/* The same for the sum of two samples, such as a cache and the tokens that join it. */
tn_dim tn_mlx_explain_sum(tn_dims *dims, const tn_mlx_samples *samples, const int64_t at[2]);
/* Of two explanations, the one that there is, or TN_DIM_INVALID if they disagree. */
tn_dim tn_mlx_agree(const tn_dims *dims, tn_dim a, tn_dim b);

/* What `dim` comes to when each of `symbols` has its number of trace `which`; TN_DIM_UNKNOWN if it
 * holds another symbol. */
tn_dim tn_mlx_evaluate(const tn_dims *dims, tn_dim dim, const tn_mlx_samples *symbols, int which);

/* The step that runs LSTM, GRU and RNN with their usual activations. */
#pragma once

#include "kernels/cells.h"
#include "kernels/gemm.h"
#include "ops/op.h"

/* The operators' inputs and outputs. The step has the same, with the weights left out. */
enum {
    TN_RNN_X,
    TN_RNN_W,
    TN_RNN_R,
    TN_RNN_BIAS,
    TN_RNN_LENGTHS,
    TN_RNN_HIDDEN,
    TN_RNN_CELL,
    TN_RNN_PEEPHOLES
};
enum { TN_RNN_OUT_Y, TN_RNN_OUT_HIDDEN, TN_RNN_OUT_CELL };

typedef struct tn_recurrence {
    const tn_node *source;
    tn_tensor w_shape, r_shape;
    size_t directions, gates, units;
    bool is_reversed, batch_first;
    const float *w, *r; /* packed: a matrix for each direction, and in `r` for each of its gates */
    const tn_gemm_kernels *products;
    const tn_cell_kernels *cells;
    tn_cell_fn reset, advance; /* the first only for a GRU that resets before its product */
} tn_recurrence;

extern const tn_op tn_recurrence_step;

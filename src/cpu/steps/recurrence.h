/* The step that runs LSTM, GRU and RNN with their usual activations. */
#pragma once

#include "cpu/steps/packed_product.h"
#include "kernels/cells.h"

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

#define TN_MOST_GATES 4

typedef struct tn_recurrence {
    const tn_node *source;
    tn_tensor w_shape, r_shape;
    size_t directions, gates, units;
    bool is_reversed, batch_first;
    tn_packed_matrix w[2], r[2][TN_MOST_GATES];
    const tn_cell_kernels *cells;
    tn_cell_fn reset, advance; /* the first only for a GRU that resets before its product */
} tn_recurrence;

extern const tn_op tn_recurrence_step;

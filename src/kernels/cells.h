/* The gates of recurrent cells, with their default activations, for some units of one sample. */
#pragma once

#include "kernels/isa.h"

typedef struct tn_cell {
    size_t units;
    size_t gate_stride;                    /* floats from one gate's sums to the next's */
    const float *from_input, *from_hidden; /* the two products, with their biases */
    const float *hidden;
    float *memory; /* an LSTM's cell state, which is updated in place */
    float *result;
} tn_cell;

typedef void (*tn_cell_fn)(const tn_cell *cell);

/* Each gives the next hidden state, but for `gru_reset`. */
/* The product of a hidden state by one panel of units in each gate's packed weights, for one step
 * or for two at once. Terms are added one by one, in order. */
typedef struct tn_recall {
    size_t gates, units; /* at most TN_PANEL of the latter */
    const float *w;
    size_t w_stride, sum_stride; /* between gates */
    const float *hidden[2];
    const float *starts[2]; /* what the terms are added to; NULL for 0 */
    float *sums[2];
} tn_recall;

typedef struct tn_cell_kernels {
    /* Adds the terms from `first` up to `end`, for the first `steps` hidden states. */
    void (*recall)(const tn_recall *recall, size_t steps, size_t first, size_t end);
    tn_cell_fn rnn, lstm;
    /* A GRU that resets the hidden state after its product: `linear_before_reset`. */
    tn_cell_fn gru;
    /* One that resets it before: the first gives the state to multiply, and the second ends. */
    tn_cell_fn gru_reset, gru_after_reset;
} tn_cell_kernels;

TN_DECLARE_KERNELS(tn_cell_kernels, tn_cell_kernels_for)

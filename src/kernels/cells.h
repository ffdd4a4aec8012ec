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
typedef struct tn_cell_kernels {
    tn_cell_fn rnn, lstm;
    /* A GRU that resets the hidden state after its product: `linear_before_reset`. */
    tn_cell_fn gru;
    /* One that resets it before: the first gives the state to multiply, and the second ends. */
    tn_cell_fn gru_reset, gru_after_reset;
} tn_cell_kernels;

TN_DECLARE_KERNELS(tn_cell_kernels, tn_cell_kernels_for)

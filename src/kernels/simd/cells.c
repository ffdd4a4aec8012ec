/* The gates of recurrent cells, in ONNX's order. */
#include "kernels/cells.h"

#include "kernels/simd/vec_math.h"

enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };
enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

TN_INLINE tn_vf load(const tn_cell *c, const float *sums, size_t gate, size_t unit)
{
    return tn_vf_load_upto(sums + gate * c->gate_stride + unit, c->units - unit);
}

TN_INLINE tn_vf gate_sum(const tn_cell *c, size_t gate, size_t unit)
{
    return load(c, c->from_input, gate, unit) + load(c, c->from_hidden, gate, unit);
}

static void rnn(const tn_cell *c)
{
    for (size_t i = 0; i < c->units; i += TN_LANES)
        tn_vf_store_upto(c->result + i, tn_vf_tanh(gate_sum(c, 0, i)), c->units - i);
}

/* Two short loops overlap their long chains of operations better than one would. */
static void lstm(const tn_cell *c)
{
    for (size_t i = 0; i < c->units; i += TN_LANES) {
        tn_vf kept = tn_vf_sigmoid(gate_sum(c, LSTM_FORGET, i)) * load(c, c->memory, 0, i);
        tn_vf input = tn_vf_sigmoid(gate_sum(c, LSTM_INPUT, i));
        tn_vf candidate = tn_vf_tanh(gate_sum(c, LSTM_CANDIDATE, i));
        tn_vf_store_upto(c->memory + i, tn_vf_fma(input, candidate, kept), c->units - i);
    }
    for (size_t i = 0; i < c->units; i += TN_LANES) {
        tn_vf output = tn_vf_sigmoid(gate_sum(c, LSTM_OUTPUT, i));
        tn_vf_store_upto(c->result + i, output * tn_vf_tanh(load(c, c->memory, 0, i)),
                         c->units - i);
    }
}

TN_INLINE void update_gru(const tn_cell *c, size_t unit, tn_vf candidate_sum)
{
    tn_vf update = tn_vf_sigmoid(gate_sum(c, GRU_UPDATE, unit));
    tn_vf next = (1 - update) * tn_vf_tanh(candidate_sum) + update * load(c, c->hidden, 0, unit);
    tn_vf_store_upto(c->result + unit, next, c->units - unit);
}

static void gru(const tn_cell *c)
{
    for (size_t i = 0; i < c->units; i += TN_LANES) {
        tn_vf reset = tn_vf_sigmoid(gate_sum(c, GRU_RESET, i));
        tn_vf recalled = reset * load(c, c->from_hidden, GRU_CANDIDATE, i);
        update_gru(c, i, load(c, c->from_input, GRU_CANDIDATE, i) + recalled);
    }
}

static void gru_reset(const tn_cell *c)
{
    for (size_t i = 0; i < c->units; i += TN_LANES) {
        tn_vf reset = tn_vf_sigmoid(gate_sum(c, GRU_RESET, i));
        tn_vf_store_upto(c->result + i, reset * load(c, c->hidden, 0, i), c->units - i);
    }
}

static void gru_after_reset(const tn_cell *c)
{
    for (size_t i = 0; i < c->units; i += TN_LANES)
        update_gru(c, i, gate_sum(c, GRU_CANDIDATE, i));
}

const tn_cell_kernels TN_ISA(tn_cell_kernels_for) = {
    .rnn = rnn,
    .lstm = lstm,
    .gru = gru,
    .gru_reset = gru_reset,
    .gru_after_reset = gru_after_reset,
};

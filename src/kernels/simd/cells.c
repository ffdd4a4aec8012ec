/* The gates of recurrent cells, in ONNX's order. */
#include "kernels/cells.h"

#include "kernels/layout.h"
#include "kernels/simd/vec_math.h"

enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };
enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

#define VECTORS (TN_PANEL / TN_LANES)
#define MOST_SUMS (4 * VECTORS)

TN_INLINE void recall_gates(const tn_recall *r, size_t steps, size_t gate, size_t gates,
                            size_t first, size_t end)
{
#define EACH_SUM(statement)                                                                        \
    TN_UNROLL                                                                                      \
    for (size_t i = 0; i < steps * gates * VECTORS; i++) {                                         \
        size_t step = i % steps, lane = TN_MIN(i / steps % VECTORS * TN_LANES, r->units);          \
        size_t at = (gate + i / steps / VECTORS) * r->sum_stride + lane;                           \
        statement;                                                                                 \
    }
    tn_vf sums[MOST_SUMS];
    EACH_SUM(sums[i] = r->starts[step] ? tn_vf_load_upto(r->starts[step] + at, r->units - lane)
                                       : tn_vf_zero())
    const float *w = r->w + gate * r->w_stride, *hidden[2] = {r->hidden[0], r->hidden[1]};
    for (size_t k = first, stride = r->w_stride; k < end; k++) {
        TN_UNROLL
        for (size_t i = 0; i < gates * VECTORS; i++) {
            tn_vf weights =
                tn_vf_load(w + i / VECTORS * stride + k * TN_PANEL + i % VECTORS * TN_LANES);
            TN_UNROLL
            for (size_t step = 0; step < steps; step++)
                tn_vf_add_product(&sums[i * steps + step], tn_vf_splat(hidden[step][k]), weights);
        }
    }
    EACH_SUM(tn_vf_store_upto(r->sums[step] + at, sums[i], r->units - lane))
}

static void recall(const tn_recall *r, size_t steps, size_t first, size_t end)
{
    if (steps == 2) {
        for (size_t gate = 0; gate + 2 <= r->gates; gate += 2)
            recall_gates(r, 2, gate, 2, first, end);
        if (r->gates % 2)
            recall_gates(r, 2, r->gates - 1, 1, first, end);
    } else if (r->gates == 4) {
        recall_gates(r, 1, 0, 4, first, end);
    } else if (r->gates == 3) {
        recall_gates(r, 1, 0, 3, first, end);
    } else {
        recall_gates(r, 1, 0, 1, first, end);
    }
}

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
    .recall = recall,
    .rnn = rnn,
    .lstm = lstm,
    .gru = gru,
    .gru_reset = gru_reset,
    .gru_after_reset = gru_after_reset,
};

/* The gates of recurrent cells against ONNX's formulas. */
#include "kernel_test.h"
#include "kernels/cells.h"
#include "kernels/layout.h"

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double gate(const tn_cell *c, size_t index, size_t unit)
{
    size_t at = index * c->gate_stride + unit;
    return (double)c->from_input[at] + c->from_hidden[at];
}

static double gru_state(const tn_cell *c, size_t i, double candidate)
{
    double update = sigmoid(gate(c, 0, i));
    return (1 - update) * tanh(candidate) + update * c->hidden[i];
}

static void check_gru(const tn_cell_kernels *k, const tn_cell *c)
{
    k->gru(c);
    for (size_t i = 0, at = 2 * c->gate_stride; i < c->units; i++, at++) {
        double candidate = c->from_input[at] + sigmoid(gate(c, 1, i)) * c->from_hidden[at];
        assert_close(c->result[i], gru_state(c, i, candidate), 1e-6);
    }
    k->gru_reset(c);
    for (size_t i = 0; i < c->units; i++)
        assert_close(c->result[i], sigmoid(gate(c, 1, i)) * c->hidden[i], 1e-6);
    k->gru_after_reset(c);
    for (size_t i = 0; i < c->units; i++)
        assert_close(c->result[i], gru_state(c, i, gate(c, 2, i)), 1e-6);
}

/* The cell state starts as a copy of the hidden one. */
static void check_lstm(const tn_cell_kernels *k, const tn_cell *c)
{
    memcpy(c->memory, c->hidden, c->units * sizeof(float));
    k->lstm(c);
    for (size_t i = 0; i < c->units; i++) {
        double memory =
            sigmoid(gate(c, 2, i)) * c->hidden[i] + sigmoid(gate(c, 0, i)) * tanh(gate(c, 3, i));
        assert_close(c->memory[i], memory, 1e-6);
        assert_close(c->result[i], sigmoid(gate(c, 1, i)) * tanh(memory), 1e-6);
    }
}

static void check_cells(const tn_cell_kernels *k, size_t units, uint64_t *seed)
{
    size_t stride = units + units % 3, size = 3 * stride + units;
    float *from_input = random_floats(seed, size), *from_hidden = random_floats(seed, size);
    float *hidden = random_floats(seed, units);
    tn_cell c = {units, stride, from_input, from_hidden, hidden, NULL, NULL};
    c.memory = random_floats(seed, units);
    c.result = random_floats(seed, units);
    for (size_t i = 0; i < size; i += 5)
        from_input[i] *= 200;

    k->rnn(&c);
    for (size_t i = 0; i < units; i++)
        assert_close(c.result[i], tanh(gate(&c, 0, i)), 1e-6);
    check_gru(k, &c);
    check_lstm(k, &c);

    free_floats(from_input, size);
    free_floats(from_hidden, size);
    free_floats(hidden, units);
    free_floats(c.memory, units);
    free_floats(c.result, units);
}

static void cells_match_their_formulas(void **state)
{
    (void)state;
    uint64_t seed = 1;
    FOR_EACH_ISA (isa) {
        for (size_t units = 1; units < 80; units++)
            check_cells(tn_cell_kernels_for(isa), units, &seed);
    }
}

static void check_recall(const tn_cell_kernels *k, size_t gates, size_t steps, uint64_t *seed)
{
    size_t units = random_size(seed, 1, TN_PANEL), end = random_size(seed, 1, 40);
    size_t first = random_size(seed, 0, end), size = gates * units;
    float *w = random_floats(seed, gates * end * TN_PANEL), *hidden = random_floats(seed, 2 * end);
    float *start = random_floats(seed, size), *sums = random_floats(seed, steps * size);
    tn_recall r = {gates,
                   units,
                   w,
                   end * TN_PANEL,
                   units,
                   .hidden = {hidden, hidden + end},
                   .starts = {start, NULL},
                   .sums = {sums, sums + size}};
    k->recall(&r, steps, first, end);
    for (size_t i = 0; i < steps * size; i++) {
        double sum = i < size ? start[i] : 0;
        for (size_t term = first; term < end; term++)
            sum += (double)hidden[i / size * end + term] *
                   w[(i % size / units * end + term) * TN_PANEL + i % units];
        assert_close(sums[i], sum, 1e-5);
    }
    free_floats(w, gates * end * TN_PANEL);
    free_floats(hidden, 2 * end);
    free_floats(start, size);
    free_floats(sums, steps * size);
}

static void recalls_match_plain_sums(void **state)
{
    (void)state;
    const size_t gates[] = {1, 3, 4};
    uint64_t seed = 2;
    FOR_EACH_ISA (isa) {
        for (size_t round = 0; round < 120; round++)
            check_recall(tn_cell_kernels_for(isa), gates[round % 3], 1 + round % 2, &seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(cells_match_their_formulas),
                                       cmocka_unit_test(recalls_match_plain_sums)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

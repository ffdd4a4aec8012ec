/* The inputs of all steps are projected in one product. Directions then run side by side, and spare
 * threads share each step's units. */
#include "cpu/steps/recurrence.h"

#include <string.h>

#define CHUNK 64              /* units that are not divided among threads */
#define LEAST_PART_WORK 32768 /* multiply-adds in one thread's part of a step */

/* The source node checks the shapes, as if it still had its weights. */
static tn_status ask_source(const tn_call *c, double *cost)
{
    const tn_recurrence *r = c->node->state;
    const tn_tensor *in[TN_RNN_PEEPHOLES];
    for (int i = 0; i < TN_RNN_PEEPHOLES; i++)
        in[i] = i == TN_RNN_W ? &r->w_shape : i == TN_RNN_R ? &r->r_shape : tn_in(c, i);
    tn_call call = *c;
    call.node = r->source;
    call.in = in;
    call.in_count = r->source->input_count - (r->source->input_count > TN_RNN_PEEPHOLES);
    if (!cost)
        return r->source->op->infer(&call);
    *cost = r->source->op->cost(&call);
    return TN_OK;
}

static tn_status infer_recurrence(tn_call *c)
{
    for (int i = 0; i < c->out_count; i++)
        c->out[i]->dtype = TN_FLOAT32;
    return ask_source(c, NULL);
}

static double recurrence_cost(const tn_call *c)
{
    double cost;
    ask_source(c, &cost);
    return cost;
}

/* ---- Running it ------------------------------------------------------------------------------ */

/* One direction's memory. Each array has a row for each sample. */
typedef struct direction {
    size_t index;
    float *from_input;     /* for all steps, laid out as X is */
    float *from_hidden[2]; /* for even and odd steps */
    float *hidden[2];      /* read and written in turns */
    float *memory;         /* an LSTM's cell state, or a GRU's hidden state after its reset */
} direction;

typedef struct job {
    const tn_call *c;
    const tn_recurrence *r;
    size_t steps, batch;
    direction directions[2];
    size_t parts, first_step, end_step;
} job;

typedef struct span {
    size_t first, count;
} span;

static size_t length_of(const job *j, size_t sample)
{
    const tn_tensor *lengths = tn_in(j->c, TN_RNN_LENGTHS);
    return lengths ? (size_t)((const int32_t *)lengths->data)[sample] : j->steps;
}

/* One thread's share of one step. */
typedef struct turn {
    const direction *direction;
    size_t step;
} turn;

/* The weights by which a gate's units from `first` on read the hidden state. */
static const float *hidden_weights(const tn_recurrence *r, const direction *d, size_t gate,
                                   size_t first)
{
    return r->r + (d->index * r->gates + gate) * tn_packed_count(r->units, r->units) +
           first * r->units;
}

static void multiply_hidden(const job *j, turn t, const float *hidden, span gates, span units)
{
    const tn_recurrence *r = j->r;
    const direction *d = t.direction;
    const tn_tensor *bias = tn_in(j->c, TN_RNN_BIAS);
    size_t width = r->gates * r->units;
    tn_gemm gemm = {.rows = j->batch,
                    .columns = units.count,
                    .depth = r->units,
                    .a = hidden,
                    .a_stride = r->units,
                    .panel_stride = r->units * TN_PANEL,
                    .c_stride = width};
    /* A step starts with the weights that the last one ended with, which are still in the cache. */
    for (size_t i = 0; i < gates.count; i++) {
        size_t gate = gates.first + (t.step % 2 ? gates.count - 1 - i : i);
        size_t column = gate * r->units + units.first;
        gemm.c = d->from_hidden[t.step % 2] + column;
        if (bias)
            gemm.epilogue.bias = (float *)bias->data + (2 * d->index + 1) * width + column;
        gemm.w = hidden_weights(r, d, gate, units.first);
        tn_gemm_serial(r->products, &gemm, j->c->pool);
    }
}

/* Resets or advances those units of each sample. One that has ended keeps its state. */
static void apply_gates(const job *j, turn t, span units, bool resets)
{
    const tn_recurrence *r = j->r;
    const direction *d = t.direction;
    size_t step = t.step, width = r->gates * r->units, bytes = units.count * sizeof(float);
    for (size_t sample = 0; sample < j->batch; sample++) {
        size_t at = sample * r->units + units.first, length = length_of(j, sample);
        float *before = d->hidden[step % 2] + at, *after = d->hidden[1 - step % 2] + at;
        if (step >= length) {
            memcpy(after, before, bytes);
            continue;
        }
        size_t time = r->is_reversed || d->index == 1 ? length - 1 - step : step;
        size_t x_row = r->batch_first ? sample * j->steps + time : time * j->batch + sample;
        size_t y_row = r->batch_first ? x_row * r->directions + d->index
                                      : (time * r->directions + d->index) * j->batch + sample;
        tn_cell cell = {.units = units.count,
                        .gate_stride = r->units,
                        .from_input = d->from_input + x_row * width + units.first,
                        .from_hidden = d->from_hidden[step % 2] + sample * width + units.first,
                        .hidden = before,
                        .memory = d->memory + at,
                        .result = resets ? d->memory + at : after};
        (resets ? r->reset : r->advance)(&cell);
        if (!resets)
            memcpy((float *)j->c->out[TN_RNN_OUT_Y]->data + y_row * r->units + units.first, after,
                   bytes);
    }
}

static void advance_samples(const job *j, turn t, span share)
{
    const tn_recurrence *r = j->r;
    const float *hidden = t.direction->hidden[t.step % 2];
    span gates = {0, r->gates};
    if (r->reset) {
        multiply_hidden(j, t, hidden, (span){0, 2}, share);
        apply_gates(j, t, share, true);
        hidden = t.direction->memory;
        gates = (span){2, 1};
    }
    multiply_hidden(j, t, hidden, gates, share);
    apply_gates(j, t, share, false);
}

/* A single sample only waits for its weights, so each weight that it fetches serves two steps.
 * Steps go through the units forward and backward in turns. A panel's weights for the units that
 * came before it multiply their old values to end this step's sums, and their new ones to start the
 * next step's. Threads that share a step cannot do so, but add the terms in the same order. */
static void advance_panel(const job *j, turn t, span units)
{
    const tn_recurrence *r = j->r;
    const direction *d = t.direction;
    const tn_tensor *biases = tn_in(j->c, TN_RNN_BIAS);
    const float *bias = NULL;
    if (biases)
        bias = (float *)biases->data + (2 * d->index + 1) * r->gates * r->units + units.first;
    size_t now = t.step % 2, end = units.first + units.count;
    const size_t sides[2][2] = {{0, units.first}, {end, r->units}};
    float *sums = d->from_hidden[now] + units.first;
    tn_recall recall = {.gates = r->gates,
                        .units = units.count,
                        .w = hidden_weights(r, d, 0, units.first),
                        .w_stride = tn_packed_count(r->units, r->units),
                        .sum_stride = r->units,
                        .hidden = {d->hidden[now], d->hidden[1 - now]},
                        .starts = {bias, bias},
                        .sums = {sums, d->from_hidden[1 - now] + units.first}};
    if (j->parts > 1 || t.step == 0)
        r->cells->recall(&recall, 1, sides[1 - now][0], sides[1 - now][1]);
    recall.starts[0] = sums;
    r->cells->recall(&recall, 1, units.first, end);
    r->cells->recall(&recall, j->parts > 1 ? 1 : 2, sides[now][0], sides[now][1]);
    apply_gates(j, t, units, false);
}

static void advance_units(const job *j, turn t, span share)
{
    if (j->batch > 1 || j->r->reset) {
        advance_samples(j, t, share);
        return;
    }
    for (size_t i = 0, panels = tn_ceil_div(share.count, TN_PANEL); i < panels; i++) {
        size_t offset = (t.step % 2 ? panels - 1 - i : i) * TN_PANEL;
        advance_panel(j, t, (span){share.first + offset, TN_MIN(share.count - offset, TN_PANEL)});
    }
}

static void advance_part(void *context, size_t task, int thread)
{
    (void)thread;
    const job *j = context;
    size_t chunks = tn_ceil_div(j->r->units, CHUNK), part = task % j->parts;
    size_t first = chunks * part / j->parts * CHUNK;
    size_t end = TN_MIN(chunks * (part + 1) / j->parts * CHUNK, j->r->units);
    turn t = {&j->directions[task / j->parts], j->first_step};
    for (; t.step < j->end_step && !tn_pool_is_stopped(j->c->pool); t.step++)
        advance_units(j, t, (span){first, end - first});
}

/* Where a sample's state lies in the initial and the final states. */
static float *state_in(const job *j, const tn_tensor *states, const direction *d, size_t sample)
{
    const tn_recurrence *r = j->r;
    size_t row = r->batch_first ? sample * r->directions + d->index : d->index * j->batch + sample;
    return (float *)states->data + row * r->units;
}

/* As in ONNX Runtime, a sequence of no steps ends in zeros and not in its initial state. */
static tn_status start_direction(tn_call *c, const job *j, direction *d)
{
    const tn_recurrence *r = j->r;
    size_t width = r->gates * r->units, rows = j->steps * j->batch, state = j->batch * r->units;
    d->from_input = tn_scratch(c, rows, width * sizeof(float));
    d->from_hidden[0] = tn_scratch(c, state, (2 * r->gates + 3) * sizeof(float));
    if (!d->from_input || !d->from_hidden[0])
        return c->err->status;
    d->from_hidden[1] = d->from_hidden[0] + r->gates * state;
    d->hidden[0] = d->from_hidden[1] + r->gates * state;
    d->hidden[1] = d->hidden[0] + state;
    d->memory = d->hidden[1] + state;
    memset(d->hidden[0], 0, 3 * state * sizeof(float));
    for (size_t sample = 0; sample < j->batch; sample++)
        for (int i = TN_RNN_HIDDEN; i <= TN_RNN_CELL && length_of(j, sample) > 0; i++)
            if (tn_in(c, i))
                memcpy((i == TN_RNN_HIDDEN ? d->hidden[0] : d->memory) + sample * r->units,
                       state_in(j, c->in[i], d, sample), r->units * sizeof(float));

    const tn_tensor *bias = tn_in(c, TN_RNN_BIAS);
    size_t depth = (size_t)r->w_shape.dims[2];
    tn_gemm projection =
        tn_dense_gemm(r->w + d->index * tn_packed_count(depth, width), depth, width);
    projection.rows = rows;
    projection.a = c->in[TN_RNN_X]->data;
    projection.c = d->from_input;
    projection.epilogue.bias = bias ? (float *)bias->data + 2 * d->index * width : NULL;
    tn_gemm_parallel(r->products, &projection, c->pool);
    return TN_OK;
}

static void finish_direction(const job *j, const direction *d)
{
    for (size_t sample = 0; sample < j->batch; sample++)
        for (int i = TN_RNN_OUT_HIDDEN; i < j->c->out_count; i++)
            memcpy(state_in(j, j->c->out[i], d, sample),
                   (i == TN_RNN_OUT_HIDDEN ? d->hidden[j->steps % 2] : d->memory) +
                       sample * j->r->units,
                   j->r->units * sizeof(float));
}

static tn_status check_lengths(tn_call *c, const job *j)
{
    const tn_tensor *lengths = tn_in(c, TN_RNN_LENGTHS);
    if (!lengths)
        return TN_OK;
    for (size_t i = 0; i < j->batch; i++)
        if (length_of(j, i) > j->steps)
            return tn_bad_data(c, "sequence_lens holds %" PRId64 ", but the input has %zu steps",
                               tn_get_int(lengths, i), j->steps);
    memset(c->out[TN_RNN_OUT_Y]->data, 0, tn_byte_size(c->out[TN_RNN_OUT_Y]));
    return TN_OK;
}

static size_t choose_parts(const job *j, const tn_pool *pool)
{
    const tn_recurrence *r = j->r;
    size_t parts =
        TN_MIN((size_t)tn_pool_threads(pool) / r->directions, tn_ceil_div(r->units, CHUNK));
    double repaid = (double)(j->batch * r->gates * r->units) * (double)r->units / LEAST_PART_WORK;
    return r->reset || parts < 2 || repaid < 2 ? 1 : (size_t)TN_MIN((double)parts, repaid);
}

static tn_status run_recurrence(tn_call *c)
{
    const tn_recurrence *r = c->node->state;
    job j = {c, r, .steps = (size_t)c->in[TN_RNN_X]->dims[r->batch_first],
             .batch = (size_t)c->in[TN_RNN_X]->dims[!r->batch_first], .directions[1].index = 1};
    TN_TRY(check_lengths(c, &j));
    for (size_t i = 0; i < r->directions; i++)
        TN_TRY(start_direction(c, &j, &j.directions[i]));

    j.parts = choose_parts(&j, c->pool);
    for (; j.first_step < j.steps; j.first_step = j.end_step) {
        TN_TRY(tn_check_interrupt(c));
        j.end_step = j.parts == 1 ? j.steps : j.first_step + 1;
        tn_parallel(c->pool, r->directions * j.parts, advance_part, &j);
    }
    for (size_t i = 0; i < r->directions; i++)
        finish_direction(&j, &j.directions[i]);
    return TN_OK;
}

const tn_op tn_recurrence_step = {.name = "Recurrence",
                                  .infer = infer_recurrence,
                                  .run = run_recurrence,
                                  .cost = recurrence_cost};

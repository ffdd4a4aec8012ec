/* LSTM, GRU and RNN with their usual activations. The inputs of all steps are projected in one
 * product. Directions then run side by side, and spare threads share each step's units. */
#include <string.h>
#include <strings.h>

#include "kernels/cells.h"
#include "runtime/fusion/packed_product.h"
#include "runtime/fusion/sequence.h"
#include "runtime/fusion/step.h"
#include "runtime/fusion/weights.h"

enum { IN_X, IN_W, IN_R, IN_BIAS, IN_LENGTHS, IN_HIDDEN, IN_CELL, IN_PEEPHOLES };
enum { OUT_Y, OUT_HIDDEN, OUT_CELL };

#define MOST_GATES 4
#define CHUNK 64              /* units that go through their products and their gates together */
#define LEAST_PART_WORK 32768 /* multiply-adds in one thread's part of a step */
#define STEPS_BETWEEN_CHECKS 256

typedef struct recurrence {
    const tn_node *source;
    tn_tensor w_shape, r_shape;
    size_t directions, gates, units;
    bool is_reversed, batch_first;
    tn_packed_matrix w[2], r[2][MOST_GATES];
    tn_cell_fn reset, advance; /* the first only for a GRU that resets before its product */
} recurrence;

/* The source node checks the shapes, as if it still had its weights. */
static tn_status ask_source(const tn_call *c, double *cost)
{
    const recurrence *r = c->node->state;
    const tn_tensor *in[IN_PEEPHOLES];
    for (int i = 0; i < IN_PEEPHOLES; i++)
        in[i] = i == IN_W ? &r->w_shape : i == IN_R ? &r->r_shape : tn_in(c, i);
    tn_call call = *c;
    call.node = r->source;
    call.in = in;
    call.in_count = r->source->input_count - (r->source->input_count > IN_PEEPHOLES);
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
    float *from_input; /* for all steps, laid out as X is */
    float *from_hidden;
    float *hidden[2]; /* read and written in turns */
    float *memory;    /* an LSTM's cell state, or a GRU's hidden state after its reset */
} direction;

typedef struct job {
    const tn_call *c;
    const recurrence *r;
    size_t steps, batch;
    direction directions[2];
    size_t parts, first_step, end_step;
    char *workspace;
    size_t workspace_each;
} job;

typedef struct span {
    size_t first, count;
} span;

static size_t length_of(const job *j, size_t sample)
{
    const tn_tensor *lengths = tn_in(j->c, IN_LENGTHS);
    return lengths ? (size_t)((const int32_t *)lengths->data)[sample] : j->steps;
}

/* One thread's share of one step. */
typedef struct turn {
    const direction *direction;
    size_t step;
    void *workspace;
} turn;

static void multiply_hidden(const job *j, turn t, const float *hidden, span gates, span units)
{
    const recurrence *r = j->r;
    const direction *d = t.direction;
    const tn_tensor *bias = tn_in(j->c, IN_BIAS);
    size_t width = r->gates * r->units;
    tn_gemm gemm = {.rows = j->batch,
                    .columns = units.count,
                    .a = hidden,
                    .a_stride = r->units,
                    .c_stride = width};
    for (size_t gate = gates.first; gate < gates.first + gates.count; gate++) {
        size_t column = gate * r->units + units.first;
        gemm.c = d->from_hidden + column;
        if (bias)
            gemm.epilogue.bias = (float *)bias->data + (2 * d->index + 1) * width + column;
        tn_multiply_columns(&r->r[d->index][gate], &gemm, units.first, t.workspace);
    }
}

/* Resets or advances those units of each sample. One that has ended keeps its state. */
static void apply_gates(const job *j, turn t, span units, bool resets)
{
    const recurrence *r = j->r;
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
                        .from_hidden = d->from_hidden + sample * width + units.first,
                        .hidden = before,
                        .memory = d->memory + at,
                        .result = resets ? d->memory + at : after};
        (resets ? r->reset : r->advance)(&cell);
        if (!resets)
            memcpy((float *)j->c->out[OUT_Y]->data + y_row * r->units + units.first, after, bytes);
    }
}

/* A single sample only waits for its weights. So it takes them in chunks, backward on every other
 * step, and starts on those that are still in the cache. */
static void advance_units(const job *j, turn t, span share)
{
    const recurrence *r = j->r;
    const float *hidden = t.direction->hidden[t.step % 2];
    span gates = {0, r->gates};
    if (r->reset) {
        multiply_hidden(j, t, hidden, (span){0, 2}, share);
        apply_gates(j, t, share, true);
        hidden = t.direction->memory;
        gates = (span){2, 1};
    }
    size_t size = j->batch == 1 ? CHUNK : share.count, chunks = tn_ceil_div(share.count, size);
    for (size_t i = 0; i < chunks; i++) {
        size_t offset = (t.step % 2 ? chunks - 1 - i : i) * size;
        span units = {share.first + offset, TN_MIN(share.count - offset, size)};
        multiply_hidden(j, t, hidden, gates, units);
        apply_gates(j, t, units, false);
    }
}

static void advance_part(void *context, size_t task, int thread)
{
    const job *j = context;
    size_t chunks = tn_ceil_div(j->r->units, CHUNK), part = task % j->parts;
    size_t first = chunks * part / j->parts * CHUNK;
    size_t end = TN_MIN(chunks * (part + 1) / j->parts * CHUNK, j->r->units);
    turn t = {&j->directions[task / j->parts], j->first_step,
              j->workspace + (size_t)thread * j->workspace_each};
    for (; t.step < j->end_step; t.step++)
        advance_units(j, t, (span){first, end - first});
}

/* Where a sample's state lies in the initial and the final states. */
static float *state_in(const job *j, const tn_tensor *states, const direction *d, size_t sample)
{
    const recurrence *r = j->r;
    size_t row = r->batch_first ? sample * r->directions + d->index : d->index * j->batch + sample;
    return (float *)states->data + row * r->units;
}

/* As in ONNX Runtime, a sequence of no steps ends in zeros and not in its initial state. */
static tn_status start_direction(tn_call *c, const job *j, direction *d)
{
    const recurrence *r = j->r;
    size_t width = r->gates * r->units, rows = j->steps * j->batch, state = j->batch * r->units;
    d->from_input = tn_scratch(c, rows, width * sizeof(float));
    d->from_hidden = tn_scratch(c, state, (r->gates + 3) * sizeof(float));
    if (!d->from_input || !d->from_hidden)
        return c->err->status;
    d->hidden[0] = d->from_hidden + r->gates * state;
    d->hidden[1] = d->hidden[0] + state;
    d->memory = d->hidden[1] + state;
    memset(d->hidden[0], 0, 3 * state * sizeof(float));
    for (size_t sample = 0; sample < j->batch; sample++)
        for (int i = IN_HIDDEN; i <= IN_CELL && length_of(j, sample) > 0; i++)
            if (tn_in(c, i))
                memcpy((i == IN_HIDDEN ? d->hidden[0] : d->memory) + sample * r->units,
                       state_in(j, c->in[i], d, sample), r->units * sizeof(float));

    const tn_tensor *bias = tn_in(c, IN_BIAS);
    tn_gemm projection = {.rows = rows,
                          .a = c->in[IN_X]->data,
                          .a_stride = r->w[0].depth,
                          .c = d->from_input,
                          .c_stride = width,
                          .epilogue.bias =
                              bias ? (float *)bias->data + 2 * d->index * width : NULL};
    return tn_multiply_packed(c, &r->w[d->index], projection);
}

static void finish_direction(const job *j, const direction *d)
{
    for (size_t sample = 0; sample < j->batch; sample++)
        for (int i = OUT_HIDDEN; i < j->c->out_count; i++)
            memcpy(state_in(j, j->c->out[i], d, sample),
                   (i == OUT_HIDDEN ? d->hidden[j->steps % 2] : d->memory) + sample * j->r->units,
                   j->r->units * sizeof(float));
}

static tn_status check_lengths(tn_call *c, const job *j)
{
    const tn_tensor *lengths = tn_in(c, IN_LENGTHS);
    if (!lengths)
        return TN_OK;
    for (size_t i = 0; i < j->batch; i++)
        if (length_of(j, i) > j->steps)
            return tn_bad_data(c, "sequence_lens holds %" PRId64 ", but the input has %zu steps",
                               tn_get_int(lengths, i), j->steps);
    memset(c->out[OUT_Y]->data, 0, tn_byte_size(c->out[OUT_Y]));
    return TN_OK;
}

static size_t choose_parts(const job *j, const tn_pool *pool)
{
    const recurrence *r = j->r;
    size_t parts =
        TN_MIN((size_t)tn_pool_threads(pool) / r->directions, tn_ceil_div(r->units, CHUNK));
    double repaid = (double)(j->batch * r->gates * r->units) * (double)r->units / LEAST_PART_WORK;
    return r->reset || parts < 2 || repaid < 2 ? 1 : (size_t)TN_MIN((double)parts, repaid);
}

static tn_status reserve_workspace(tn_call *c, job *j)
{
    for (size_t i = 0; i < j->r->directions; i++)
        for (size_t gate = 0; gate < j->r->gates; gate++) {
            size_t needed = tn_columns_workspace(&j->r->r[i][gate], j->batch);
            j->workspace_each = TN_MAX(j->workspace_each, needed);
        }
    j->workspace = tn_scratch(c, (size_t)tn_pool_threads(c->pool), j->workspace_each);
    return j->workspace ? TN_OK : c->err->status;
}

static tn_status run_recurrence(tn_call *c)
{
    const recurrence *r = c->node->state;
    job j = {c, r, .steps = (size_t)c->in[IN_X]->dims[r->batch_first],
             .batch = (size_t)c->in[IN_X]->dims[!r->batch_first], .directions[1].index = 1};
    TN_TRY(check_lengths(c, &j));
    TN_TRY(reserve_workspace(c, &j));
    for (size_t i = 0; i < r->directions; i++)
        TN_TRY(start_direction(c, &j, &j.directions[i]));

    j.parts = choose_parts(&j, c->pool);
    for (; j.first_step < j.steps; j.first_step = j.end_step) {
        if (j.first_step % STEPS_BETWEEN_CHECKS == 0)
            TN_TRY(tn_check_interrupt(c));
        j.end_step = TN_MIN(j.first_step + (j.parts == 1 ? STEPS_BETWEEN_CHECKS : 1), j.steps);
        tn_parallel(c->pool, r->directions * j.parts, advance_part, &j);
    }
    for (size_t i = 0; i < r->directions; i++)
        finish_direction(&j, &j.directions[i]);
    return TN_OK;
}

static const tn_op recurrence_op = {.name = "Recurrence",
                                    .infer = infer_recurrence,
                                    .run = run_recurrence,
                                    .cost = recurrence_cost};

/* ---- The pass -------------------------------------------------------------------------------- */

static size_t gate_count(const tn_node *node)
{
    if (tn_is(node, "LSTM"))
        return 4;
    return tn_is(node, "GRU") ? 3 : tn_is(node, "RNN");
}

/* Each direction has a sigmoid for its gates, if it has gates, and otherwise only tanh. */
static bool has_usual_activations(const tn_node *node)
{
    const tn_attr *names = tn_attr_given(node, "activations");
    size_t each = TN_MAX(gate_count(node) - 1, 1);
    for (size_t i = 0; names && i < names->count; i++)
        if (strcasecmp(names->strings[i].bytes, each > 1 && i % each == 0 ? "Sigmoid" : "Tanh") !=
            0)
            return false;
    return true;
}

static bool is_usual(const tn_node *node)
{
    return gate_count(node) > 0 && node->output_count > 0 &&
           tn_is_float_weight(node->inputs[IN_W]) && tn_is_float_weight(node->inputs[IN_R]) &&
           !tn_input(node, IN_PEEPHOLES) && !tn_attr_given(node, "clip") &&
           !tn_attr_int(node, "input_forget") && has_usual_activations(node);
}

tn_weight_layout tn_recurrence_weight_layout(const tn_node *node, int input)
{
    if ((input != IN_W && input != IN_R) || !is_usual(node))
        return (tn_weight_layout){0};
    return (tn_weight_layout){TN_LAYOUT_TRANSPOSED, input == IN_W ? 1 : (uint32_t)gate_count(node)};
}

static void choose_cell(const tn_node *node, recurrence *r)
{
    const tn_cell_kernels *cells = tn_cell_kernels_for(tn_choose_isa());
    if (!tn_is(node, "GRU")) {
        r->advance = tn_is(node, "LSTM") ? cells->lstm : cells->rnn;
    } else if (tn_attr_int(node, "linear_before_reset")) {
        r->advance = cells->gru;
    } else {
        r->reset = cells->gru_reset;
        r->advance = cells->gru_after_reset;
    }
}

static void pack_weights(tn_builder *b, const tn_node *node, recurrence *r)
{
    const tn_tensor *x = &node->inputs[IN_X]->tensor;
    tn_dim rows = x->rank == 3 ? tn_dim_product(NULL, x->dims, 2) : TN_DIM_UNKNOWN;
    size_t depth = (size_t)r->w_shape.dims[2], width = r->gates * r->units;
    const float *w =
        tn_packed_weight(b, node->inputs[IN_W], tn_recurrence_weight_layout(node, IN_W));
    for (size_t i = 0; w && i < r->directions; i++)
        r->w[i] = tn_prepare_matrix(b, w + i * tn_packed_count(depth, width), depth, width, rows);

    tn_dim batch = x->rank == 3 ? x->dims[!r->batch_first] : TN_DIM_UNKNOWN;
    w = tn_packed_weight(b, node->inputs[IN_R], tn_recurrence_weight_layout(node, IN_R));
    for (size_t i = 0; w && i < r->directions * r->gates;
         i++, w += tn_packed_count(r->units, r->units))
        r->r[i / r->gates][i % r->gates] = tn_prepare_matrix(b, w, r->units, r->units, batch);
}

static void fuse_recurrence(tn_builder *b, tn_node *node)
{
    if (!is_usual(node))
        return;
    recurrence r = {
        .source = node,
        .w_shape = node->inputs[IN_W]->tensor,
        .r_shape = node->inputs[IN_R]->tensor,
        .directions = (size_t)node->inputs[IN_R]->tensor.dims[0],
        .gates = gate_count(node),
        .units = (size_t)node->inputs[IN_R]->tensor.dims[2],
        .is_reversed = tn_attr_is(node, "direction", "reverse"),
        .batch_first = tn_attr_int(node, "layout") != 0,
    };
    choose_cell(node, &r);
    pack_weights(b, node, &r);

    tn_value *inputs[IN_PEEPHOLES], *outputs[OUT_CELL + 1];
    for (int i = 0; i < IN_PEEPHOLES; i++)
        inputs[i] = i == IN_W || i == IN_R ? NULL : tn_input(node, i);
    tn_emit_internal(b, &recurrence_op, tn_keep_state(b, &r, sizeof r),
                     (tn_inputs){inputs, IN_PEEPHOLES}, TN_NO_ATTRS, outputs, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        tn_set_output(b, i, outputs[i]);
    tn_builder_commit(b);
}

tn_status tn_fuse_recurrences(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, fuse_recurrence, err);
}

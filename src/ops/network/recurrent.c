/* RNN, GRU and LSTM. */
#include "ops/network/recurrent.h"

#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/lanes.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum { IN_X, IN_W, IN_R, IN_BIAS, IN_LENGTHS, IN_HIDDEN, IN_CELL, IN_PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

/* ---- Activations ----------------------------------------------------------------------------- */

typedef enum activation_kind {
    SIGMOID,
    TANH,
    RELU,
    SOFTSIGN,
    SOFTPLUS,
    LEAKY_RELU,
    THRESHOLDED_RELU,
    ELU,
    AFFINE,
    SCALED_TANH,
    HARD_SIGMOID
} activation_kind;

typedef struct activation {
    const char *name;
    activation_kind kind;
    int parameters; /* it takes alpha if 1, and beta too if 2 */
    double alpha, beta;
} activation;

static const activation activations[] = {
    {"Sigmoid", SIGMOID, 0, 0, 0},
    {"Tanh", TANH, 0, 0, 0},
    {"Relu", RELU, 0, 0, 0},
    {"Softsign", SOFTSIGN, 0, 0, 0},
    {"Softplus", SOFTPLUS, 0, 0, 0},
    {"LeakyRelu", LEAKY_RELU, 1, 0.01, 0},
    {"ThresholdedRelu", THRESHOLDED_RELU, 1, 1, 0},
    {"Elu", ELU, 1, 1, 0},
    {"Affine", AFFINE, 2, 1, 0},
    {"ScaledTanh", SCALED_TANH, 2, 1, 1},
    {"HardSigmoid", HARD_SIGMOID, 2, 0.2, 0.5},
};

static double clamp(double x, double low, double high)
{
    return x < low ? low : TN_MIN(high, x);
}

static double activate(const activation *f, double x)
{
    switch (f->kind) {
    case SIGMOID:
        return 1 / (1 + exp(-x));
    case TANH:
        return tanh(x);
    case RELU:
        return x < 0 ? 0 : x;
    case SOFTSIGN:
        return x / (1 + fabs(x));
    case SOFTPLUS:
        return fmax(x, 0) + log1p(exp(-fabs(x)));
    case LEAKY_RELU:
        return x < 0 ? f->alpha * x : x;
    case THRESHOLDED_RELU:
        return x > f->alpha ? x : 0;
    case ELU:
        return x < 0 ? f->alpha * expm1(x) : x;
    case AFFINE:
        return f->alpha * x + f->beta;
    case SCALED_TANH:
        return f->alpha * tanh(f->beta * x);
    case HARD_SIGMOID:
        return clamp(f->alpha * x + f->beta, 0, 1);
    }
    return x;
}

/* ---- Cells ----------------------------------------------------------------------------------- */

/* One direction's parameters. */
typedef struct layer {
    size_t inputs, units;
    const double *w, *r, *bias, *peepholes; /* the last two may be NULL */
    activation f[3];
    double clip;
    bool couples_forget_gate, linear_before_reset;
} layer;

/* One sample at one step. The sums have a row of `units` for each gate. */
typedef struct step {
    double *from_input, *from_hidden;
    double *hidden, *cell;
    const double *filtered; /* the hidden state as it enters an LSTM's product */
} step;

typedef struct cell_kind {
    int gates, activation_count;
    activation_kind defaults[3];
    void (*advance)(const layer *l, const step *s);
} cell_kind;

static double gate(const layer *l, int function, double x)
{
    return activate(&l->f[function], clamp(x, -l->clip, l->clip));
}

static void project(const double *weights, const double *bias, const double *x, size_t depth,
                    size_t first, size_t end, double *sums)
{
    for (size_t i = first; i < end; i++)
        sums[i] = tn_dot_lanes(weights + i * depth, x, depth) + (bias ? bias[i] : 0);
}

/* Fills `from_hidden` for some of the cell's `gates`. */
static void project_hidden(const layer *l, const step *s, const double *hidden, size_t first,
                           size_t end, size_t gates)
{
    const double *bias = l->bias ? l->bias + gates * l->units : NULL;
    project(l->r, bias, hidden, l->units, first * l->units, end * l->units, s->from_hidden);
}

static double summed(const step *s, size_t index)
{
    return s->from_input[index] + s->from_hidden[index];
}

static void advance_rnn(const layer *l, const step *s)
{
    project_hidden(l, s, s->hidden, 0, 1, 1);
    for (size_t i = 0; i < l->units; i++)
        s->hidden[i] = gate(l, 0, summed(s, i));
}

/* The gates are update, reset and candidate. `cell` holds the hidden state after the reset. */
static void advance_gru(const layer *l, const step *s)
{
    size_t n = l->units;
    project_hidden(l, s, s->hidden, 0, l->linear_before_reset ? 3 : 2, 3);
    for (size_t i = 0; i < n; i++) {
        double reset = gate(l, 0, summed(s, n + i));
        if (l->linear_before_reset)
            s->from_hidden[2 * n + i] *= reset;
        else
            s->cell[i] = reset * s->hidden[i];
    }
    if (!l->linear_before_reset)
        project_hidden(l, s, s->cell, 2, 3, 3);
    for (size_t i = 0; i < n; i++) {
        double update = gate(l, 0, summed(s, i));
        s->hidden[i] = (1 - update) * gate(l, 1, summed(s, 2 * n + i)) + update * s->hidden[i];
    }
}

static double peeping_gate(const layer *l, const step *s, size_t index, double cell)
{
    return gate(l, 0, summed(s, index) + (l->peepholes ? l->peepholes[index] * cell : 0));
}

/* The gates are input, output, forget and candidate. */
static void advance_lstm(const layer *l, const step *s)
{
    size_t n = l->units;
    project_hidden(l, s, s->filtered, 0, 4, 4);
    for (size_t i = 0; i < n; i++) {
        double input = peeping_gate(l, s, i, s->cell[i]);
        double forget =
            l->couples_forget_gate ? 1 - input : peeping_gate(l, s, 2 * n + i, s->cell[i]);
        s->cell[i] = forget * s->cell[i] + input * gate(l, 1, summed(s, 3 * n + i));
        s->hidden[i] = peeping_gate(l, s, n + i, s->cell[i]) * activate(&l->f[2], s->cell[i]);
    }
}

static const cell_kind *kind_of(const tn_node *node)
{
    static const cell_kind rnn = {1, 1, {TANH}, advance_rnn};
    static const cell_kind gru = {3, 2, {SIGMOID, TANH}, advance_gru};
    static const cell_kind lstm = {4, 3, {SIGMOID, TANH, TANH}, advance_lstm};
    if (tn_is(node, "RNN"))
        return &rnn;
    return tn_is(node, "GRU") ? &gru : &lstm;
}

/* ---- Inference ------------------------------------------------------------------------------- */

typedef struct recurrence {
    const tn_call *c;
    const cell_kind *kind;
    int direction, directions;
    bool batch_first;
    tn_dim steps, batch, units;
    layer layers[2];
    size_t time;
    double *states;   /* the hidden state and the cell of each direction and sample */
    double *filtered; /* the hidden states after a filter, or NULL */
} recurrence;

static tn_status find_activation(tn_call *c, const char *name, activation *out)
{
    for (size_t i = 0; i < TN_COUNT(activations); i++)
        if (strcasecmp(name, activations[i].name) == 0) {
            *out = activations[i];
            return TN_OK;
        }
    return tn_bad_node(c, "activations holds '%s', which ONNX does not define for it", name);
}

/* Each function that takes an alpha or a beta uses up the next one of its list. */
static tn_status read_activations(tn_call *c, recurrence *r)
{
    const tn_attr *names = tn_attr_given(c->node, "activations");
    size_t each = (size_t)r->kind->activation_count, needed = each * (size_t)r->directions;
    size_t listed = names ? names->count : 0, alphas_left, betas_left;
    if (listed != 0 && listed != needed && listed != 2 * each)
        return tn_bad_node(c, "activations has %zu names, but needs %zu", listed, needed);
    const float *alphas = tn_attr_floats(c->node, "activation_alpha", &alphas_left);
    const float *betas = tn_attr_floats(c->node, "activation_beta", &betas_left);

    for (size_t i = 0; i < needed; i++) {
        activation *f = &r->layers[i / each].f[i % each];
        *f = activations[r->kind->defaults[i % each]];
        if (listed)
            TN_TRY(find_activation(c, names->strings[i].bytes, f));
        if (f->parameters > 0 && alphas_left > 0) {
            f->alpha = *alphas++;
            alphas_left--;
        }
        if (f->parameters > 1 && betas_left > 0) {
            f->beta = *betas++;
            betas_left--;
        }
    }
    return TN_OK;
}

static tn_status read_recurrence(tn_call *c, recurrence *r)
{
    *r = (recurrence){.c = c, .kind = kind_of(c->node)};
    if (tn_attr_given(c->node, "direction"))
        TN_TRY(tn_expect_choice(c, "direction", "forward, reverse, bidirectional", &r->direction));
    r->directions = r->direction == BIDIRECTIONAL ? 2 : 1;
    r->batch_first = tn_attr_int(c->node, "layout") != 0;
    r->steps = tn_size_at(c->in[IN_X], r->batch_first);
    r->batch = tn_size_at(c->in[IN_X], !r->batch_first);
    r->units = tn_size_at(c->in[IN_R], 2);
    if (tn_attr_given(c->node, "hidden_size"))
        TN_TRY(tn_expect_setting(c, "hidden_size", 1, &r->units));
    if (r->units > INT32_MAX)
        return tn_bad_shape(c, IN_R, "may have at most %d hidden units", INT32_MAX);
    if (tn_attr_given(c->node, "clip") && !(tn_attr_float(c->node, "clip") > 0))
        return tn_bad_node(c, "clip is %g, but must be above 0", tn_attr_float(c->node, "clip"));
    return read_activations(c, r);
}

tn_status tn_infer_recurrent_layer(tn_call *c)
{
    recurrence r;
    TN_TRY(tn_expect_rank(c, IN_X, 3, 3));
    TN_TRY(read_recurrence(c, &r));
    tn_dim ways = r.directions, rows = tn_dim_mul(c->dims, r.kind->gates, r.units);
    TN_TRY(tn_expect_shape(c, IN_W, TN_INTS(ways, rows, tn_size_at(c->in[IN_X], 2))));
    TN_TRY(tn_expect_shape(c, IN_R, TN_INTS(ways, rows, r.units)));
    TN_TRY(tn_expect_shape(c, IN_BIAS, TN_INTS(ways, tn_dim_mul(c->dims, 2, rows))));
    TN_TRY(tn_expect_shape(c, IN_PEEPHOLES, TN_INTS(ways, tn_dim_mul(c->dims, 3, r.units))));
    TN_TRY(tn_expect_shape(c, IN_LENGTHS, &r.batch, 1));

    tn_dim state[] = {r.batch_first ? r.batch : ways, r.batch_first ? ways : r.batch, r.units};
    TN_TRY(tn_expect_shape(c, IN_HIDDEN, state, 3));
    TN_TRY(tn_expect_shape(c, IN_CELL, state, 3));
    if (r.batch_first)
        tn_shape_output(c, 0, TN_INTS(r.batch, r.steps, ways, r.units));
    else
        tn_shape_output(c, 0, TN_INTS(r.steps, ways, r.batch, r.units));
    tn_shape_output(c, 1, state, 3);
    tn_shape_output(c, 2, state, 3);
    return TN_OK;
}

double tn_recurrent_layer_cost(const tn_call *c)
{
    double weights = (double)tn_count(c->in[IN_W]) + (double)tn_count(c->in[IN_R]);
    return 2 * weights * (double)tn_size_at(c->in[IN_X], 0) * (double)tn_size_at(c->in[IN_X], 1);
}

/* ---- Kernel ---------------------------------------------------------------------------------- */

static tn_status load_layers(tn_call *c, recurrence *r)
{
    double *w, *recurrent, *bias, *peepholes;
    TN_TRY(tn_widen_tensor(c, c->in[IN_W], &w));
    TN_TRY(tn_widen_tensor(c, c->in[IN_R], &recurrent));
    TN_TRY(tn_widen_tensor(c, tn_in(c, IN_BIAS), &bias));
    TN_TRY(tn_widen_tensor(c, tn_in(c, IN_PEEPHOLES), &peepholes));
    for (size_t way = 0; way < (size_t)r->directions; way++) {
        layer *l = &r->layers[way];
        l->inputs = (size_t)c->in[IN_X]->dims[2];
        l->units = (size_t)r->units;
        size_t rows_before = way * (size_t)r->kind->gates * l->units;
        l->w = w + rows_before * l->inputs;
        l->r = recurrent + rows_before * l->units;
        l->bias = bias ? bias + 2 * rows_before : NULL;
        l->peepholes = peepholes ? peepholes + way * 3 * l->units : NULL;
        l->clip = tn_attr_given(c->node, "clip") ? tn_attr_float(c->node, "clip") : INFINITY;
        l->couples_forget_gate = tn_attr_int(c->node, "input_forget") != 0;
        l->linear_before_reset = tn_attr_int(c->node, "linear_before_reset") != 0;
    }
    return TN_OK;
}

/* A track is one direction of one sample, numbered as the rows of the initial and final states. */
typedef struct track {
    size_t way, sample;
    int64_t length;
} track;

static track track_at(const recurrence *r, size_t index)
{
    size_t batch = (size_t)r->batch, ways = (size_t)r->directions;
    track t = {r->batch_first ? index % ways : index / batch,
               r->batch_first ? index / ways : index % batch, r->steps};
    if (tn_in(r->c, IN_LENGTHS))
        t.length = tn_get_int(r->c->in[IN_LENGTHS], t.sample);
    return t;
}

static void advance_track(const void *context, size_t index, double *lanes)
{
    const recurrence *r = context;
    track t = track_at(r, index);
    if (r->time >= (size_t)t.length)
        return;
    const layer *l = &r->layers[t.way];
    size_t batch = (size_t)r->batch, ways = (size_t)r->directions;
    size_t time = t.way == 1 || r->direction == REVERSE ? (size_t)t.length - 1 - r->time : r->time;
    size_t x_row = r->batch_first ? t.sample * (size_t)r->steps + time : time * batch + t.sample;
    size_t y_row = r->batch_first ? x_row * ways + t.way : time * ways * batch + index;

    size_t rows = (size_t)r->kind->gates * l->units;
    double *x = lanes + 2 * rows, *state = r->states + 2 * index * l->units;
    step s = {lanes, lanes + rows, state, state + l->units,
              r->filtered ? r->filtered + index * l->units : state};
    tn_load_line(r->c->in[IN_X], x_row * l->inputs, 1, l->inputs, x);
    project(l->w, l->bias, x, l->inputs, 0, rows, s.from_input);
    r->kind->advance(l, &s);
    tn_store_line(r->c->out[0], y_row * l->units, 1, l->units, s.hidden);
}

/* As in ONNX Runtime, a sequence of no steps ends in zeros and not in its initial state. */
static tn_status load_states(tn_call *c, recurrence *r, size_t tracks)
{
    size_t units = (size_t)r->units;
    r->states = tn_scratch(c, 2 * tracks, units * sizeof(double));
    if (!r->states)
        return c->err->status;
    tn_fill_lanes(r->states, 2 * tracks * units, 0);
    for (size_t i = 0; i < tracks; i++) {
        int64_t length = track_at(r, i).length;
        if (length < 0 || length > r->steps)
            return tn_bad_data(
                c, "sequence_lens holds %" PRId64 ", but the input has %" PRId64 " steps", length,
                r->steps);
        for (int part = 0; part < 2 && length > 0; part++)
            if (tn_in(c, IN_HIDDEN + part))
                tn_load_line(c->in[IN_HIDDEN + part], i * units, 1, units,
                             r->states + (2 * i + (size_t)part) * units);
    }
    return TN_OK;
}

/* A sequence that ended before the previous step counts as zeros. */
static void filter_states(const recurrence *r, tn_state_filter filter)
{
    size_t units = (size_t)r->units, batch = (size_t)r->batch;
    for (size_t i = 0; i < (size_t)r->directions * batch; i++) {
        bool has_ended = r->time > (size_t)track_at(r, i).length;
        for (size_t k = 0; k < units; k++)
            r->filtered[i * units + k] = has_ended ? 0 : r->states[2 * i * units + k];
    }
    const tn_tensor *initial = tn_in(r->c, IN_HIDDEN);
    if (r->time == 0 && initial) /* of empty sequences too */
        tn_load_line(initial, 0, 1, tn_count(initial), r->filtered);
    for (size_t way = 0; way < (size_t)r->directions; way++)
        filter(r->filtered + way * batch * units, batch * units);
}

tn_status tn_run_recurrent_layer(tn_call *c, tn_state_filter filter)
{
    recurrence r;
    TN_TRY(read_recurrence(c, &r));
    size_t tracks = (size_t)r.directions * (size_t)r.batch, units = (size_t)r.units;
    TN_TRY(load_layers(c, &r));
    TN_TRY(load_states(c, &r, tracks));
    memset(c->out[0]->data, 0, tn_byte_size(c->out[0]));

    size_t rows = (size_t)r.kind->gates * units, inputs = r.layers[0].inputs;
    tn_lane_tasks tasks = {tracks, (double)rows * (double)(inputs + units), 2 * rows + inputs,
                           advance_track, &r};
    double *lanes = tn_reserve_lanes(c, tasks.lanes);
    if (!lanes || (filter && !(r.filtered = tn_scratch(c, tracks, units * sizeof(double)))))
        return c->err->status;
    for (; r.time < (size_t)r.steps; r.time++) {
        if (filter)
            filter_states(&r, filter);
        TN_TRY(tn_run_on_lanes(c, tasks, lanes));
    }

    for (size_t part = 0; part + 1 < (size_t)c->out_count; part++)
        for (size_t i = 0; i < tracks; i++)
            tn_store_line(c->out[1 + part], i * units, 1, units, r.states + (2 * i + part) * units);
    return TN_OK;
}

static tn_status run_recurrence(tn_call *c)
{
    return tn_run_recurrent_layer(c, NULL);
}

/* ---- Rules ----------------------------------------------------------------------------------- */

static void upgrade_recurrence(tn_builder *b, const tn_node *node)
{
    tn_emit_instead(b, node, node->type, tn_inputs_of(node),
                    tn_attrs_except(b, node, "output_sequence", TN_SKIPPED_ATTR));
}

/* `layout` came with opset 14. */
static void put_time_first(tn_builder *b, const tn_node *node)
{
    if (!tn_attr_int(node, "layout"))
        return;
    tn_value *inputs[IN_PEEPHOLES + 1], *outputs[3];
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = tn_input(node, i);
        if (inputs[i] && (i == IN_X || i == IN_HIDDEN || i == IN_CELL))
            inputs[i] = tn_transpose(b, inputs[i], TN_INTS(1, 0, 2));
    }
    tn_emit_many(b, node->type, (tn_inputs){inputs, node->input_count},
                 tn_attrs_except(b, node, "layout", TN_SKIPPED_ATTR), outputs, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        tn_set_output(b, i,
                      i == 0 ? tn_transpose(b, outputs[i], TN_INTS(2, 0, 1, 3))
                             : tn_transpose(b, outputs[i], TN_INTS(1, 0, 2)));
}

#define RECURRENCE(op)                                                                             \
    {.name = (op),                                                                                 \
     .since = 1,                                                                                   \
     .infer = tn_infer_recurrent_layer,                                                            \
     .rules = {TN_RULE(upgrade_recurrence)},                                                       \
     .cost = tn_recurrent_layer_cost},                                                             \
    {                                                                                              \
        .name = (op), .since = 7, .infer = tn_infer_recurrent_layer, .run = run_recurrence,        \
        .rules = {TN_RULE(put_time_first)}, .cost = tn_recurrent_layer_cost                        \
    }

static const tn_op ops[] = {RECURRENCE("RNN"), RECURRENCE("GRU"), RECURRENCE("LSTM")};

TN_OP_FAMILY(tn_recurrent_ops, ops);

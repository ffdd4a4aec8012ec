/* Writing out each step of an RNN, GRU or LSTM whose length is fixed. */
#include <strings.h>

#include "fit/rewrites/common.h"

enum { IN_X, IN_W, IN_R, IN_BIAS, IN_LENGTHS, IN_HIDDEN, IN_CELL, IN_PEEPHOLES };

typedef struct unroller {
    tn_builder *b;
    const tn_node *node;
    int gates, directions;
    int64_t steps, batch, units;
    /* With a batch of one, the steps can lie side by side, so that only axis 1 is cut and joined.
     */
    bool is_sideways;
    tn_value *lengths; /* (batch, 1); NULL if every sequence is whole */
} unroller;

/* One direction. */
typedef struct layer {
    tn_value *w, *r, *w_bias, *r_bias, *peepholes; /* the last three may be NULL */
    const char *activations[3];
    tn_value *hidden, *cell;
} layer;

/* ---- One step ---- */

static tn_value *project(const unroller *u, tn_value *x, tn_value *weights, tn_value *bias)
{
    return tn_emit(u->b, "Gemm", TN_IN(x, weights, bias), TN_ATTRS(tn_int("transB", 1)));
}

/* The gates from `first` to below `end`, along that axis. */
static tn_value *gates_of(const unroller *u, tn_value *x, int axis, int first, int end)
{
    return x ? tn_slice(u->b, x, axis, first * u->units, end * u->units) : NULL;
}

static tn_value *activate(const unroller *u, const char *activation, tn_value *x)
{
    if (tn_attr_given(u->node, "clip")) {
        double bound = tn_attr_float(u->node, "clip");
        tn_value *low = tn_scalar_like(u->b, x, -bound), *high = tn_scalar_like(u->b, x, bound);
        x = tn_emit(u->b, "Clip", TN_IN(x, low, high), TN_NO_ATTRS);
    }
    return tn_unary(u->b, activation, x);
}

static void advance_rnn(const unroller *u, layer *l, tn_value *input)
{
    tn_value *sum = tn_add(u->b, input, project(u, l->hidden, l->r, l->r_bias));
    l->hidden = activate(u, l->activations[0], sum);
}

static tn_value *project_gates(const unroller *u, const layer *l, tn_value *hidden, int first,
                               int end)
{
    tn_value *weights = gates_of(u, l->r, 0, first, end);
    return project(u, hidden, weights, gates_of(u, l->r_bias, 0, first, end));
}

static void advance_gru(const unroller *u, layer *l, tn_value *input)
{
    tn_builder *b = u->b;
    tn_value *from_hidden = project_gates(u, l, l->hidden, 0, 2);
    tn_value *both =
        activate(u, l->activations[0], tn_add(b, gates_of(u, input, 1, 0, 2), from_hidden));
    tn_value *update = gates_of(u, both, 1, 0, 1), *reset = gates_of(u, both, 1, 1, 2);
    tn_value *recalled = tn_attr_int(u->node, "linear_before_reset")
                             ? tn_mul(b, reset, project_gates(u, l, l->hidden, 2, 3))
                             : project_gates(u, l, tn_mul(b, reset, l->hidden), 2, 3);
    tn_value *candidate =
        activate(u, l->activations[1], tn_add(b, gates_of(u, input, 1, 2, 3), recalled));
    l->hidden = tn_add(b, candidate, tn_mul(b, update, tn_sub(b, l->hidden, candidate)));
}

static tn_value *peeping_gate(const unroller *u, const layer *l, tn_value *sums, int gate)
{
    tn_value *sum = gates_of(u, sums, 1, gate, gate + 1);
    if (l->peepholes)
        sum =
            tn_add(u->b, sum, tn_mul(u->b, l->cell, gates_of(u, l->peepholes, 0, gate, gate + 1)));
    return activate(u, l->activations[0], sum);
}

/* The gates are input, output, forget and candidate. */
static void advance_lstm(const unroller *u, layer *l, tn_value *input)
{
    tn_builder *b = u->b;
    tn_value *sums = tn_add(b, input, project(u, l->hidden, l->r, l->r_bias));
    tn_value *admit = peeping_gate(u, l, sums, 0);
    tn_value *keep = tn_attr_int(u->node, "input_forget")
                         ? tn_sub(b, tn_scalar_like(b, admit, 1), admit)
                         : peeping_gate(u, l, sums, 2);
    tn_value *news = tn_mul(b, admit, activate(u, l->activations[1], gates_of(u, sums, 1, 3, 4)));
    l->cell = tn_add(b, tn_mul(b, keep, l->cell), news);
    tn_value *show = peeping_gate(u, l, sums, 1);
    l->hidden = tn_mul(b, show, tn_unary(b, l->activations[2], l->cell));
}

/* Gives the step's output. Past the end of a sequence that is zero, and the state stands still. */
static tn_value *advance(const unroller *u, layer *l, tn_value *input, int64_t step)
{
    tn_builder *b = u->b;
    layer before = *l;
    (u->gates == 4 ? advance_lstm : u->gates == 3 ? advance_gru : advance_rnn)(u, l, input);
    if (!u->lengths)
        return l->hidden;
    tn_value *is_live = tn_with_number(b, "Greater", u->lengths, (double)step);
    l->hidden = tn_where(b, is_live, l->hidden, before.hidden);
    l->cell = l->cell ? tn_where(b, is_live, l->cell, before.cell) : NULL;
    return tn_where(b, is_live, l->hidden, tn_scalar_like(b, l->hidden, 0));
}

/* ---- One direction ---- */

static tn_value *of_direction(const unroller *u, int input, int direction)
{
    tn_value *all = tn_input(u->node, input);
    if (!all)
        return NULL;
    tn_value *own = u->directions == 1 ? all : tn_slice(u->b, all, 0, direction, direction + 1);
    return tn_view(u->b, own, all->tensor.dims + 1, all->tensor.rank - 1);
}

static tn_value *first_state(const unroller *u, int input, int direction)
{
    tn_value *given = of_direction(u, input, direction);
    return given ? given
                 : tn_blank(u->b, u->node->inputs[IN_X]->tensor.dtype, TN_INTS(u->batch, u->units));
}

static const char *activation_named(const unroller *u, const char *name)
{
    static const char *const plain[] = {"Sigmoid", "Tanh", "Relu", "Softsign", "Softplus"};
    for (size_t i = 0; i < TN_COUNT(plain); i++)
        if (!strcasecmp(name, plain[i]))
            return plain[i];
    tn_builder_fail(u->b, TN_UNSUPPORTED, "the activation %s cannot be unrolled", name);
    return plain[0];
}

static layer read_layer(const unroller *u, int direction)
{
    layer l = {.activations = {u->gates == 1 ? "Tanh" : "Sigmoid", "Tanh", "Tanh"}};
    const tn_attr *names = tn_attr_given(u->node, "activations");
    size_t each = (size_t)TN_MAX(u->gates - 1, 1), first = (size_t)direction * each;
    for (size_t i = 0; names && i < each && first + i < names->count; i++)
        l.activations[i] = activation_named(u, names->strings[first + i].bytes);
    l.w = of_direction(u, IN_W, direction);
    l.r = of_direction(u, IN_R, direction);
    tn_value *bias = of_direction(u, IN_BIAS, direction);
    l.w_bias = gates_of(u, bias, 0, 0, u->gates);
    l.r_bias = gates_of(u, bias, 0, u->gates, 2 * u->gates);
    l.peepholes = of_direction(u, IN_PEEPHOLES, direction);
    l.hidden = first_state(u, IN_HIDDEN, direction);
    l.cell = u->gates == 4 ? first_state(u, IN_CELL, direction) : NULL;
    return l;
}

/* Stores the output of each step in `outputs`, with room between them for the other direction. */
static layer run_direction(const unroller *u, int direction, tn_value **outputs)
{
    tn_builder *b = u->b;
    layer l = read_layer(u, direction);
    tn_value *x = u->node->inputs[IN_X];
    int64_t width = x->tensor.dims[2];
    tn_value *inputs =
        u->is_sideways
            ? tn_view(b, x, TN_INTS(1, u->steps * width))
            : project(u, tn_view(b, x, TN_INTS(u->steps * u->batch, width)), l.w, l.w_bias);
    bool is_backward = direction == 1 || tn_attr_is(u->node, "direction", "reverse");
    for (int64_t i = 0; i < u->steps && b->status == TN_OK; i++) {
        int64_t t = is_backward ? u->steps - 1 - i : i;
        tn_value *input =
            u->is_sideways
                ? project(u, tn_slice(b, inputs, 1, t * width, (t + 1) * width), l.w, l.w_bias)
                : tn_slice(b, inputs, 0, t * u->batch, (t + 1) * u->batch);
        outputs[t * u->directions] = advance(u, &l, input, t);
    }
    return l;
}

/* ---- The node ---- */

static void set_joined(const unroller *u, int index, tn_value **parts, int64_t count)
{
    if (index >= u->node->output_count || !u->node->outputs[index]->uses || u->b->status != TN_OK)
        return;
    const tn_tensor *out = &u->node->outputs[index]->tensor;
    tn_value *joined = tn_concat(u->b, (tn_inputs){parts, (int)count}, u->is_sideways);
    tn_set_output(u->b, index, tn_view(u->b, joined, out->dims, out->rank));
}

static tn_value *read_lengths(const unroller *u)
{
    tn_value *lengths = tn_input(u->node, IN_LENGTHS);
    bool are_whole = !lengths || tn_constant_data(u->b, lengths);
    for (size_t i = 0; lengths && are_whole && i < tn_count(&lengths->tensor); i++)
        are_whole = tn_get_int(&lengths->tensor, i) == u->steps;
    return are_whole ? NULL : tn_view(u->b, lengths, TN_INTS(u->batch, 1));
}

static void unroll(tn_builder *b, const tn_node *node, bool is_sideways)
{
    if (!tn_is_one_of(node, "RNN GRU LSTM") || tn_attr_int(node, "layout"))
        return;
    unroller u = {.b = b,
                  .node = node,
                  .gates = tn_is(node, "LSTM")  ? 4
                           : tn_is(node, "GRU") ? 3
                                                : 1,
                  .directions = tn_attr_is(node, "direction", "bidirectional") ? 2 : 1,
                  .is_sideways = is_sideways};
    u.steps = tn_fixed_size(b, node->inputs[IN_X], 0);
    u.batch = tn_fixed_size(b, node->inputs[IN_X], 1);
    u.units = tn_fixed_size(b, node->inputs[IN_R], 2);
    if ((uint64_t)u.steps > TN_MIN(b->module->limits.max_unroll, INT32_MAX / 2))
        tn_builder_fail(b, TN_UNSUPPORTED,
                        "it has %" PRId64 " steps to unroll, above the limit of %" PRIu64
                        "; raise that with --max-unroll",
                        u.steps, b->module->limits.max_unroll);
    if (b->status != TN_OK || !tn_is_fixed(node->inputs[IN_X]) || (is_sideways && u.batch != 1))
        return;
    u.lengths = read_lengths(&u);

    tn_value **outputs =
        tn_builder_allocate(b, (size_t)(u.steps * u.directions), sizeof(tn_value *));
    tn_value *hidden[2], *cell[2];
    for (int direction = 0; outputs && direction < u.directions; direction++) {
        layer last = run_direction(&u, direction, outputs + direction);
        hidden[direction] = last.hidden;
        cell[direction] = last.cell;
    }
    set_joined(&u, 0, outputs, u.steps * u.directions);
    set_joined(&u, 1, hidden, u.directions);
    set_joined(&u, 2, cell, u.directions);
}

static void unroll_recurrence(tn_builder *b, const tn_node *node)
{
    unroll(b, node, false);
}

static void unroll_recurrence_sideways(tn_builder *b, const tn_node *node)
{
    unroll(b, node, true);
}

const tn_rewrite tn_recurrence_rewrites[] = {
    TN_REWRITE(NULL, unroll_recurrence, "it is unrolled"),
    TN_REWRITE(NULL, unroll_recurrence_sideways, "it is unrolled"), TN_END_OF_REWRITES};

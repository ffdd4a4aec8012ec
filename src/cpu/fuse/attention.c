/* The attention step, and how it is recognized in the nodes that exporters write. */
#include <math.h>

#include "cpu/fuse/sequence.h"
#include "cpu/step.h"
#include "cpu/steps/heads.h"
#include "ops/network/product.h"

/* Nodes between the product of the queries and the softmax. */
#define MOST_SCORE_NODES 8

/* ---- The step -------------------------------------------------------------------------------- */

enum { QUERIES, KEYS, VALUES, FIRST_MASK, MOST_INPUTS = FIRST_MASK + TN_MAX_MASKS };

typedef struct attention_step {
    const tn_attention_kernels *kernels;
    tn_attention settings;
    tn_operand inputs[MOST_INPUTS]; /* the keys are the right factor, so a column a position */
    tn_operand out;
} attention_step;

static tn_status infer_attention(tn_call *c)
{
    const attention_step *step = c->node->state;
    tn_tensor in[MOST_INPUTS] = {0}, *out = c->out[0];
    for (int i = 0; i < c->in_count; i++)
        in[i] = tn_operand_shape(c->dims, &step->inputs[i], c->in[i]);
    TN_TRY(tn_infer_product(c, &in[QUERIES], &in[KEYS]));
    for (int i = FIRST_MASK; i < c->in_count; i++)
        TN_TRY(tn_broadcast_with(c, out, &in[i]));
    tn_tensor scores = *out;
    TN_TRY(tn_infer_product(c, &scores, &in[VALUES]));

    tn_tensor result = *out;
    for (int i = 0; i < result.rank; i++)
        out->dims[step->out.axes[i]] = result.dims[i];
    out->dtype = TN_FLOAT32;
    return TN_OK;
}

static double attention_cost(const tn_call *c)
{
    const attention_step *step = c->node->state;
    tn_tensor queries = tn_operand_shape(NULL, &step->inputs[QUERIES], c->in[QUERIES]);
    tn_tensor values = tn_operand_shape(NULL, &step->inputs[VALUES], c->in[VALUES]);
    double depth = (double)queries.dims[queries.rank - 1];
    double keys = (double)values.dims[values.rank - 2],
           width = (double)values.dims[values.rank - 1];
    return 2 * keys * (double)tn_count(c->out[0]) * (1 + depth / TN_MAX(width, 1));
}

static tn_status run_attention(tn_call *c)
{
    const attention_step *step = c->node->state;
    tn_heads heads = {
        .kernels = step->kernels,
        .settings = step->settings,
        .out = tn_stack_of(&step->out, c->out[0]),
        .queries = tn_stack_of(&step->inputs[QUERIES], c->in[QUERIES]),
        .keys = tn_stack_of(&step->inputs[KEYS], c->in[KEYS]),
        .values = tn_stack_of(&step->inputs[VALUES], c->in[VALUES]),
    };
    size_t position_stride = heads.keys.column_stride;
    heads.keys.column_stride = heads.keys.row_stride;
    heads.keys.row_stride = position_stride;
    heads.key_count = heads.values.rows;
    for (int i = FIRST_MASK; i < c->in_count; i++)
        heads.masks[i - FIRST_MASK] = tn_stack_of(&step->inputs[i], c->in[i]);
    return tn_attend(c, &heads);
}

static const tn_op attention_op = {.name = "TiledAttention",
                                   .infer = infer_attention,
                                   .run = run_attention,
                                   .cost = attention_cost};

/* ---- Recognizing it -------------------------------------------------------------------------- */

typedef struct match {
    const tn_node *product; /* of the queries and the keys */
    double scale, softcap;
    tn_mask masks[TN_MAX_MASKS];
    tn_value *mask_values[TN_MAX_MASKS];
    int mask_count;
} match;

/* A product with a matrix of weights is a layer of its own. */
static bool multiplies_activations(const tn_node *node)
{
    return tn_is(node, "MatMul") && tn_is_float32(node->inputs[0], 2) &&
           tn_is_float32(node->inputs[1], 2) &&
           !(node->inputs[1]->is_constant && node->inputs[1]->tensor.rank == 2);
}

static bool add_mask(match *m, tn_mask mask, tn_value *value)
{
    if (m->mask_count == TN_MAX_MASKS || value->tensor.rank < 0)
        return false;
    m->masks[m->mask_count] = mask;
    m->mask_values[m->mask_count++] = value;
    return true;
}

/* Where(flags, number, number) is read from the flags, so that its floats are never made. */
static bool add_addend(match *m, tn_value *addend, const tn_value *scores)
{
    double yes, no;
    if (tn_is_number_for(addend, scores, &yes) && yes == 0)
        return true;
    const tn_node *where = tn_made_by(addend, "Where");
    if (where && tn_is_number_for(where->inputs[1], where->inputs[0], &yes) &&
        tn_is_number_for(where->inputs[2], where->inputs[0], &no))
        return add_mask(m,
                        (tn_mask){TN_MASK_ADD_EITHER, .if_true = (float)yes, .if_false = (float)no},
                        where->inputs[0]);
    return add_mask(m, (tn_mask){TN_MASK_ADD, .factor = 1}, addend);
}

static bool scale_scores(match *m, double factor)
{
    m->scale *= factor;
    m->softcap *= factor;
    for (tn_mask *mask = m->masks; mask < m->masks + m->mask_count; mask++) {
        mask->factor *= (float)factor;
        mask->if_true *= (float)factor;
        mask->if_false *= (float)factor;
        mask->fill *= (float)factor;
    }
    return isnormal((float)m->scale) && (m->softcap == 0 || isnormal((float)m->softcap));
}

/* Whether `scores` is a product that is then only scaled, capped and masked. Reaching the
 * product starts `m` afresh, so a failed try does no harm to the next. */
static bool match_scores(const tn_value *scores, int nodes_left, match *m)
{
    const tn_node *node = scores->producer;
    if (nodes_left == 0 || !node || !tn_only_consumer(scores))
        return false;
    if (multiplies_activations(node)) {
        *m = (match){.product = node, .scale = 1};
        return true;
    }
    double number;
    const tn_value *scaled = tn_match_scaling(scores, &number);
    if (scaled)
        return match_scores(scaled, nodes_left - 1, m) && scale_scores(m, number);
    if (tn_is(node, "Tanh")) {
        if (!match_scores(node->inputs[0], nodes_left - 1, m) || m->mask_count || m->softcap != 0)
            return false;
        m->softcap = 1;
        return true;
    }
    for (int side = 0; side < 2; side++) {
        if (tn_is(node, "Add") && match_scores(node->inputs[side], nodes_left - 1, m))
            return add_addend(m, node->inputs[1 - side], node->inputs[side]);
        if (tn_is(node, "Where") &&
            tn_is_number_for(node->inputs[2 - side], node->inputs[1 + side], &number) &&
            match_scores(node->inputs[1 + side], nodes_left - 1, m))
            return add_mask(
                m, (tn_mask){TN_MASK_REPLACE, .fill = (float)number, .replaced_when = side == 1},
                node->inputs[0]);
    }
    return false;
}

static bool has_use_count(const tn_value *value, int count)
{
    const tn_use *use = value->uses;
    for (; use && count > 0; count--)
        use = use->next;
    return !use && count == 0;
}

/* If `value` is Where(IsNaN(x), 0, x) and nothing else reads x, gives x. In primitives, IsNaN(x) is
 * Not(Equal(x, x)). */
static tn_value *match_nan_guard(const tn_value *value)
{
    const tn_node *where = tn_made_by(value, "Where");
    if (!where || !tn_only_consumer(where->inputs[0]))
        return NULL;
    const tn_node *negation = tn_made_by(where->inputs[0], "Not");
    const tn_value *is_number = negation ? negation->inputs[0] : where->inputs[0];
    const tn_node *equal = tn_made_by(is_number, "Equal");
    tn_value *x = where->inputs[negation ? 2 : 1];
    double fill;
    bool matches = equal && tn_only_consumer(is_number) && equal->inputs[0] == x &&
                   equal->inputs[1] == x && has_use_count(x, 3) &&
                   tn_is_number_for(where->inputs[negation ? 1 : 2], x, &fill) && fill == 0;
    return matches ? x : NULL;
}

/* A Transpose that leaves the rows whole, as when heads are joined, becomes the output's strides.
 */
static tn_value *match_output(tn_value *result, tn_operand *out)
{
    int rank = result->tensor.rank;
    int64_t perm[TN_MAX_RANK];
    *out = tn_whole_operand(rank);
    const tn_node *next = tn_only_consumer(result);
    if (!tn_is(next, "Transpose"))
        return result;
    tn_read_perm(next, perm);
    if (perm[rank - 1] != rank - 1)
        return result;
    for (int i = 0; i < rank; i++)
        out->axes[perm[i]] = i;
    return next->outputs[0];
}

static void emit_attention(tn_builder *b, const tn_node *last, match *m, tn_guard guard)
{
    attention_step step = {.kernels = tn_attention_kernels_for(tn_choose_isa())};
    const tn_tensor *frame = &m->product->inputs[0]->tensor;
    tn_value *inputs[MOST_INPUTS];
    inputs[QUERIES] =
        tn_trace_operand(m->product->inputs[0], (tn_trace){TN_DENSE_ROWS, .scale = &m->scale},
                         &step.inputs[QUERIES]);
    inputs[KEYS] =
        tn_trace_operand(m->product->inputs[1], (tn_trace){TN_DENSE_COLUMNS, frame, 2, &m->scale},
                         &step.inputs[KEYS]);
    inputs[VALUES] = tn_trace_operand(last->inputs[1], (tn_trace){TN_DENSE_ROWS, frame, 2, NULL},
                                      &step.inputs[VALUES]);

    step.settings = (tn_attention){.scale = (float)m->scale,
                                   .softcap = (float)m->softcap,
                                   .mask_count = m->mask_count,
                                   .guard = guard};
    tn_trace to_scores = {TN_DENSE_ROWS, .frame = &m->product->outputs[0]->tensor};
    for (int i = 0; i < m->mask_count; i++) {
        step.settings.masks[i] = m->masks[i];
        inputs[FIRST_MASK + i] =
            tn_trace_operand(m->mask_values[i], to_scores, &step.inputs[FIRST_MASK + i]);
    }

    tn_value *result = match_output(last->outputs[0], &step.out);
    tn_build_at(b, result);
    tn_substitute(b, result,
                  tn_emit_step(b, &attention_op, tn_keep_state(b, &step, sizeof step),
                               (tn_inputs){inputs, FIRST_MASK + m->mask_count}));
}

static void fuse_attention(tn_builder *b, tn_node *last)
{
    if (!multiplies_activations(last) || !tn_only_consumer(last->inputs[0]))
        return;
    const tn_value *guarded = match_nan_guard(last->inputs[0]);
    const tn_node *softmax = tn_made_by(guarded ? guarded : last->inputs[0], "Softmax");
    match m;
    if (softmax && tn_is_on_last_axis(softmax) &&
        match_scores(softmax->inputs[0], MOST_SCORE_NODES, &m)) {
        b->origin = softmax->origin;
        emit_attention(b, last, &m, guarded ? TN_GUARD_ANY_NAN : TN_GUARD_NONE);
    }
}

tn_status tn_fuse_attention(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, fuse_attention, err);
}

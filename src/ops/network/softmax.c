/* Softmax, LogSoftmax, Hardmax, and the losses that are built on them. */
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/lanes.h"

#include <math.h>

typedef struct lines {
    const tn_tensor *x, *y;
    size_t length, stride;
    void (*transform)(double *line, size_t length);
} lines;

static tn_status infer_along_axis(tn_call *c)
{
    int axis;
    if (c->in[0]->rank != TN_UNKNOWN_RANK)
        TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), c->in[0]->rank, &axis));
    return tn_infer_like_input(c);
}

static void transform_line(const void *context, size_t index, double *line)
{
    const lines *l = context;
    size_t first = index / l->stride * l->stride * l->length + index % l->stride;
    tn_load_line(l->x, first, l->stride, l->length, line);
    l->transform(line, l->length);
    tn_store_line(l->y, first, l->stride, l->length, line);
}

static tn_status transform_lines(tn_call *c, void (*transform)(double *, size_t))
{
    const tn_tensor *x = c->in[0];
    int axis;
    TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), x->rank, &axis));
    lines l = {x, c->out[0], (size_t)x->dims[axis], tn_count_between(x, axis + 1, x->rank),
               transform};
    return tn_run_lane_tasks(c, (tn_lane_tasks){tn_count(x) / l.length, 20.0 * (double)l.length,
                                                l.length, transform_line, &l});
}

/* The highest element's own 1 stays out of the sum, where it would drown the small terms. */
static void log_softmax_lanes(double *line, size_t length)
{
    size_t top = 0;
    for (size_t i = 0; i < length; i++)
        top = line[i] > line[top] ? i : top;
    double highest = line[top], rest = 0;
    for (size_t i = 0; i < length; i++)
        rest += (i == top ? expm1 : exp)(line[i] - highest);
    double log_total = log1p(rest);
    for (size_t i = 0; i < length; i++)
        line[i] = line[i] - highest - log_total;
}

static tn_status run_softmax(tn_call *c)
{
    return transform_lines(c, tn_softmax_lanes);
}

static tn_status run_log_softmax(tn_call *c)
{
    return transform_lines(c, log_softmax_lanes);
}

/* Subtracting the maximum first keeps exp() from overflowing. */
static void decompose_softmax(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_at_least_float32(b, tn_input(node, 0));
    int64_t axis = tn_attr_int(node, "axis");

    tn_value *shifted = tn_sub(b, x, tn_reduce(b, "ReduceMax", x, &axis, 1, TN_KEEP_DIMS));
    tn_value *powers = tn_unary(b, "Exp", shifted);
    tn_value *total = tn_reduce(b, "ReduceSum", powers, &axis, 1, TN_KEEP_DIMS);
    if (tn_is(node, "LogSoftmax"))
        tn_set_result(b, node, 0, tn_sub(b, shifted, tn_unary(b, "Log", total)));
    else
        tn_set_result(b, node, 0, tn_div(b, powers, total));
}

static void decompose_hardmax(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    int64_t axis = tn_attr_int(node, "axis");

    tn_value *winner = tn_emit(b, "ArgMax", TN_IN(x), TN_ATTRS(tn_int("axis", axis)));
    tn_value *positions = tn_along_axis(b, tn_iota(b, tn_size_of(b, x, axis)), x, axis);
    tn_set_result(b, node, 0, tn_binary(b, "Equal", positions, winner));
}

/* Before opset 13, all three work on every axis from `axis` on at once. */
static void upgrade_flattening(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    int64_t axis = tn_attr_int(node, "axis");
    if (axis == -1 || (axis >= 0 && axis == x->tensor.rank - 1)) {
        tn_emit_instead(b, node, node->type, TN_IN(x), TN_ATTRS(tn_int("axis", axis)));
        return;
    }
    tn_value *rows = tn_emit(b, "Flatten", TN_IN(x), TN_ATTRS(tn_int("axis", axis)));
    tn_value *y = tn_emit(b, node->type, TN_IN(rows), TN_ATTRS(tn_int("axis", 1)));
    tn_set_output(b, 0, tn_reshape_to(b, y, tn_shape_of(b, x)));
}

static tn_status infer_loss(tn_call *c)
{
    const tn_tensor *scores = c->in[0];
    int reduction;
    TN_TRY(tn_expect_choice(c, "reduction", "none, sum, mean", &reduction));
    TN_TRY(tn_expect_rank(c, 0, 2, TN_MAX_RANK));
    TN_TRY(tn_expect_shape(c, 2, TN_INTS(tn_size_at(scores, 1))));
    if (c->out_count > 1)
        tn_set_like(c->out[1], scores);
    if (scores->rank != TN_UNKNOWN_RANK) {
        tn_set_shape(c->out[0], scores->rank - 1, scores->dims + 1);
        c->out[0]->dims[0] = scores->dims[0];
        TN_TRY(tn_expect_shape(c, 1, c->out[0]->dims, c->out[0]->rank));
    }
    if (!tn_attr_is(c->node, "reduction", "none"))
        tn_set_rank(c->out[0], 0);
    return TN_OK;
}

/* Where, and not a product, drops the ignored samples: their scores may be infinite. */
static tn_value *likelihood_loss(tn_builder *b, const tn_node *node, tn_value *log_probabilities)
{
    tn_value *labels = tn_cast(b, tn_input(node, 1), TN_INT64), *ignored = NULL;
    if (tn_attr_given(node, "ignore_index")) {
        tn_value *index = tn_int_scalar(b, TN_INT64, tn_attr_int(node, "ignore_index"));
        ignored = tn_binary(b, "Equal", labels, index);
        labels = tn_where(b, ignored, tn_int_scalar(b, TN_INT64, 0), labels);
    }
    tn_value *picked =
        tn_emit(b, "GatherElements", TN_IN(log_probabilities, tn_unsqueeze(b, labels, TN_INTS(1))),
                TN_ATTRS(tn_int("axis", 1)));
    tn_value *losses = tn_unary(b, "Neg", tn_squeeze(b, picked, TN_INTS(1)));

    tn_value *weights = tn_at_least_float32(b, tn_input(node, 2));
    if (weights) {
        weights = tn_gather(b, weights, labels, 0);
        losses = tn_mul(b, losses, weights);
    } else {
        tn_value *one = tn_scalar_like(b, losses, 1);
        weights = tn_binary(b, "Expand", one, tn_shape_of(b, losses));
    }
    if (ignored) {
        losses = tn_where(b, ignored, tn_scalar_like(b, losses, 0), losses);
        weights = tn_where(b, ignored, tn_scalar_like(b, losses, 0), weights);
    }

    if (tn_attr_is(node, "reduction", "none"))
        return losses;
    tn_value *total = tn_reduce(b, "ReduceSum", losses, NULL, 0, TN_DROP_DIMS);
    if (tn_attr_is(node, "reduction", "sum"))
        return total;
    return tn_div(b, total, tn_reduce(b, "ReduceSum", weights, NULL, 0, TN_DROP_DIMS));
}

static void decompose_likelihood_loss(tn_builder *b, const tn_node *node)
{
    tn_set_result(b, node, 0, likelihood_loss(b, node, tn_at_least_float32(b, tn_input(node, 0))));
}

static void decompose_cross_entropy(tn_builder *b, const tn_node *node)
{
    tn_value *scores = tn_at_least_float32(b, tn_input(node, 0));
    tn_value *logs = tn_emit(b, "LogSoftmax", TN_IN(scores), TN_ATTRS(tn_int("axis", 1)));
    tn_set_result(b, node, 0, likelihood_loss(b, node, logs));
    tn_set_result(b, node, 1, logs);
}

#define FLATTENING(op)                                                                             \
    {                                                                                              \
        .name = (op), .since = 1, .infer = infer_along_axis, .rules = {                            \
            TN_RULE(upgrade_flattening)                                                            \
        }                                                                                          \
    }

static const tn_op ops[] = {
    FLATTENING("Softmax"),
    FLATTENING("LogSoftmax"),
    FLATTENING("Hardmax"),
    {.name = "Softmax",
     .since = 13,
     .traits = TN_ALONG_AXIS,
     .infer = infer_along_axis,
     .run = run_softmax,
     .rules = {TN_RULE(decompose_softmax)},
     TN_SPELLINGS(
         "Softmax(x, axis=axis) = Exp(x - ReduceMax(x)) / ReduceSum(Exp(x - ReduceMax(x)))")},
    {.name = "LogSoftmax",
     .since = 13,
     .traits = TN_ALONG_AXIS,
     .infer = infer_along_axis,
     .run = run_log_softmax,
     .rules = {TN_RULE(decompose_softmax)}},
    {.name = "Hardmax",
     .since = 13,
     .traits = TN_ALONG_AXIS,
     .infer = infer_along_axis,
     .rules = {TN_RULE(decompose_hardmax)}},
    {.name = "NegativeLogLikelihoodLoss",
     .since = 12,
     .infer = infer_loss,
     .rules = {TN_RULE(decompose_likelihood_loss)}},
    {.name = "SoftmaxCrossEntropyLoss",
     .since = 12,
     .infer = infer_loss,
     .rules = {TN_RULE(decompose_cross_entropy)}},
};

TN_OP_FAMILY(tn_softmax_ops, ops);

/* FlexAttention, of ONNX's preview domain: attention whose scores and weights pass through
 * subgraphs. */
#include "ops/control/body.h"
#include "ops/network/attention.h"
#include "ops/network/contrib.h"
#include "ops/network/expect.h"
#include "ops/network/idioms.h"

enum { IN_Q, IN_K, IN_V };

static tn_dtype flex_precision(const tn_node *node)
{
    if (tn_attr_given(node, "softmax_precision"))
        return (tn_dtype)tn_attr_int(node, "softmax_precision");
    return tn_input(node, IN_Q)->tensor.dtype == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32;
}

static tn_status infer_modifier(tn_call *c, const char *attr, const tn_tensor *scores)
{
    if (!tn_attr_graph(c->node, attr) || !c->dims)
        return TN_OK;
    TN_TRY(tn_check_body(c, attr, 1, 1));
    tn_describe_input(c, tn_attr_graph(c->node, attr), 0, scores);
    return tn_infer_body(c, attr);
}

static tn_status infer_flex_attention(tn_call *c)
{
    for (int input = IN_Q; input <= IN_V; input++)
        TN_TRY(tn_expect_rank(c, input, 4, 4));
    TN_TRY(tn_infer_attention(c));
    const tn_tensor *q = c->in[IN_Q];
    tn_tensor scores = {
        .dtype = flex_precision(c->node),
        .rank = 4,
        .dims = {tn_size_at(q, 0), tn_size_at(q, 1), tn_size_at(q, 2), tn_size_at(c->in[IN_K], 2)}};
    TN_TRY(infer_modifier(c, "score_mod", &scores));
    return infer_modifier(c, "prob_mod", &scores);
}

/* Values that the body neither takes nor makes are its constants. */
static tn_value *counterpart(tn_builder *b, tn_value **made, const tn_value *value)
{
    if (value && !made[value->id] && !(made[value->id] = tn_constant_like(b->module, value)))
        b->status = tn_out_of_memory(b->err);
    return !value ? NULL : b->status == TN_OK ? made[value->id] : &b->placeholder;
}

/* Writes out a subgraph of the node that has one input and one output. */
static tn_value *emit_body(tn_builder *b, const tn_node *node, tn_graph *body, tn_value *x)
{
    tn_value **made = tn_builder_allocate(b, tn_graph_number(body), sizeof(tn_value *));
    if (!made)
        return x;
    made[body->inputs[0]->id] = x;
    for (int i = 0; i < body->capture_count; i++)
        made[body->inputs[1 + i]->id] = node->inputs[node->input_count + i];
    for (const tn_node *step = body->first; step; step = step->next) {
        if (!step->op || tn_has_subgraphs(step))
            tn_builder_fail(b, TN_UNSUPPORTED, "its modifier uses %s", step->type);
        size_t count = (size_t)step->input_count + (size_t)step->output_count;
        tn_value **values = tn_builder_allocate(b, count, sizeof(tn_value *));
        if (!values || b->status != TN_OK)
            return x;
        for (int i = 0; i < step->input_count; i++)
            values[i] = counterpart(b, made, step->inputs[i]);
        tn_emit_like(b, step, (tn_inputs){values, step->input_count}, values + step->input_count);
        for (int i = 0; i < step->output_count; i++)
            made[step->outputs[i]->id] = values[step->input_count + i];
    }
    return counterpart(b, made, tn_output(body, 0));
}

/* x after the subgraph in that attribute, if there is one. */
static tn_value *modified(tn_builder *b, const tn_node *node, const char *attr, tn_value *x)
{
    tn_graph *body = tn_attr_graph(node, attr);
    if (!body)
        return x;
    tn_value *y = emit_body(b, node, body, x);
    if (y->tensor.dtype != x->tensor.dtype || tn_rank(b, y) != 4)
        tn_builder_fail(b, TN_INVALID_MODEL, "%s must keep the type and the shape of its input",
                        attr);
    return y;
}

static void decompose_flex_attention(tn_builder *b, const tn_node *node)
{
    tn_value *q = tn_at_least_float32(b, tn_input(node, IN_Q));
    tn_value *k = tn_swap_last_axes(b, tn_heads_for_queries(b, tn_input(node, IN_K), q));
    tn_value *v = tn_heads_for_queries(b, tn_input(node, IN_V), q);
    tn_value *scores =
        tn_cast(b, tn_matmul(b, tn_scale_queries(b, node, q), k), flex_precision(node));
    tn_value *weights = tn_unary(b, "Softmax", modified(b, node, "score_mod", scores));
    weights = tn_cast(b, modified(b, node, "prob_mod", weights), q->tensor.dtype);
    tn_set_result(b, node, 0, tn_matmul(b, weights, v));
}

static const tn_signature flex_signature = {
    "FlexAttention", 1, FORMALS(DATA("Q"), DATA("K"), DATA("V")), FORMALS(DATA("Y")),
    ATTRS(FREE("prob_mod", GRAPH), FREE("scale", FLOAT), FREE("score_mod", GRAPH),
          FREE("softmax_precision", INT))};

static const tn_op ops[] = {
    {.domain = "ai.onnx.preview",
     .name = "FlexAttention",
     .since = 1,
     .signature = &flex_signature,
     .infer = infer_flex_attention,
     .rules = {TN_RULE(decompose_flex_attention)},
     .cost = tn_attention_cost},
};

TN_OP_FAMILY(tn_flex_attention_ops, ops);

/* Finds the LSTM, GRU and RNN nodes that the recurrence step can run, and packs their weights. */
#include <strings.h>

#include "cpu/fuse/sequence.h"
#include "cpu/step.h"
#include "cpu/steps/recurrence.h"
#include "cpu/weights.h"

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
           tn_is_float_weight(node->inputs[TN_RNN_W]) &&
           tn_is_float_weight(node->inputs[TN_RNN_R]) && !tn_input(node, TN_RNN_PEEPHOLES) &&
           !tn_attr_given(node, "clip") && !tn_attr_int(node, "input_forget") &&
           has_usual_activations(node);
}

tn_weight_layout tn_recurrence_weight_layout(const tn_node *node, int input)
{
    if ((input != TN_RNN_W && input != TN_RNN_R) || !is_usual(node))
        return (tn_weight_layout){0};
    return (tn_weight_layout){TN_LAYOUT_TRANSPOSED,
                              input == TN_RNN_W ? 1 : (uint32_t)gate_count(node)};
}

static void choose_cell(const tn_node *node, tn_recurrence *r)
{
    const tn_cell_kernels *cells = r->cells = tn_cell_kernels_for(tn_choose_isa());
    if (!tn_is(node, "GRU")) {
        r->advance = tn_is(node, "LSTM") ? cells->lstm : cells->rnn;
    } else if (tn_attr_int(node, "linear_before_reset")) {
        r->advance = cells->gru;
    } else {
        r->reset = cells->gru_reset;
        r->advance = cells->gru_after_reset;
    }
}

static void pack_weights(tn_builder *b, const tn_node *node, tn_recurrence *r)
{
    r->products = tn_gemm_kernels_for(tn_choose_isa());
    r->w = tn_packed_weight(b, node->inputs[TN_RNN_W], tn_recurrence_weight_layout(node, TN_RNN_W));
    r->r = tn_packed_weight(b, node->inputs[TN_RNN_R], tn_recurrence_weight_layout(node, TN_RNN_R));
}

static void fuse_recurrence(tn_builder *b, tn_node *node)
{
    if (!is_usual(node))
        return;
    tn_recurrence r = {
        .source = node,
        .w_shape = node->inputs[TN_RNN_W]->tensor,
        .r_shape = node->inputs[TN_RNN_R]->tensor,
        .directions = (size_t)node->inputs[TN_RNN_R]->tensor.dims[0],
        .gates = gate_count(node),
        .units = (size_t)node->inputs[TN_RNN_R]->tensor.dims[2],
        .is_reversed = tn_attr_is(node, "direction", "reverse"),
        .batch_first = tn_attr_int(node, "layout") != 0,
    };
    choose_cell(node, &r);
    pack_weights(b, node, &r);

    tn_value *inputs[TN_RNN_PEEPHOLES], *outputs[TN_RNN_OUT_CELL + 1];
    for (int i = 0; i < TN_RNN_PEEPHOLES; i++)
        inputs[i] = i == TN_RNN_W || i == TN_RNN_R ? NULL : tn_input(node, i);
    tn_emit_internal(b, &tn_recurrence_step, tn_keep_state(b, &r, sizeof r),
                     (tn_inputs){inputs, TN_RNN_PEEPHOLES}, TN_NO_ATTRS, outputs,
                     node->output_count);
    for (int i = 0; i < node->output_count; i++)
        tn_set_output(b, i, outputs[i]);
    tn_builder_commit(b);
}

tn_status tn_fuse_recurrences(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, fuse_recurrence, err);
}

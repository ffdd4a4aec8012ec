/* The order of the fusion passes, and the layouts that they ask for. */
#include "cpu/back_end.h"

#include "cpu/fuse/images.h"
#include "cpu/fuse/int8.h"
#include "cpu/fuse/sequence.h"
#include "kernels/isa.h"
#include "ops/table.h"
#include "passes/raise.h"
#include "passes/verify.h"

static bool has_kernel(void *context, tn_node *whole, const tn_parts *parts)
{
    (void)context, (void)parts;
    return tn_is_primitive(whole);
}

tn_status tn_fuse(tn_graph *graph, tn_error *err)
{
    TN_TRY(tn_check_isa_setting(err));
    TN_RUN_PASS(tn_raise_formulas, graph, has_kernel, NULL, err);
    TN_RUN_PASS(tn_fuse_rotations, graph, err);
    TN_RUN_PASS(tn_fuse_attention, graph, err);
    TN_RUN_PASS(tn_fuse_joined_gathers, graph, err);
    TN_RUN_PASS(tn_absorb_padding, graph, err);
    TN_RUN_PASS(tn_move_channels_last, graph, err);
    TN_RUN_PASS(tn_fuse_int8, graph, err);
    TN_RUN_PASS(tn_fuse_convolutions, graph, err);
    TN_RUN_PASS(tn_fuse_products, graph, err);
    TN_RUN_PASS(tn_fuse_recurrences, graph, err);
    TN_RUN_PASS(tn_tune_attention, graph, err);
    TN_RUN_PASS(tn_tune_rows, graph, err);
    TN_RUN_PASS(tn_tune_resizes, graph, err);
    TN_RUN_PASS(tn_tune_transposes, graph, err);
    TN_RUN_PASS(tn_fuse_elementwise, graph, err);
    TN_RUN_PASS(tn_tune_integers, graph, err);
    tn_remove_dead_nodes(graph);
    return TN_OK;
}

static tn_weight_layout wanted_by(const tn_use *use)
{
    tn_weight_layout layout = tn_conv_weight_layout(use->node, use->index);
    return layout.id != 0 ? layout : tn_sequence_weight_layout(use->node, use->index);
}

/* A constant whose readers disagree stays raw. */
static void choose_layout(tn_value *constant)
{
    tn_weight_layout layout = wanted_by(constant->uses);
    for (const tn_use *use = constant->uses->next; use && layout.id != 0; use = use->next) {
        tn_weight_layout other = wanted_by(use);
        if (other.id != layout.id || other.groups != layout.groups)
            layout = (tn_weight_layout){0};
    }
    constant->preferred_layout = layout;
}

void tn_choose_weight_layouts(tn_graph *graph)
{
    for (const tn_node *node = graph->first; node; node = node->next) {
        for (int i = 0; i < node->input_count; i++) {
            tn_value *input = node->inputs[i];
            if (input && input->is_constant && input->uses->node == node)
                choose_layout(input);
        }
        for (int i = 0; i < node->attr_count; i++)
            if (node->attrs[i].kind == TN_ATTR_GRAPH)
                tn_choose_weight_layouts(node->attrs[i].graph);
    }
}

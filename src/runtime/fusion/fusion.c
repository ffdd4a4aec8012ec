/* The order of the fusion passes, and the layouts that they ask for. */
#include "runtime/fusion/fusion.h"

#include "kernels/isa.h"
#include "runtime/fusion/sequence.h"

tn_status tn_fuse(tn_graph *graph, tn_error *err)
{
    TN_TRY(tn_check_isa_setting(err));
    TN_TRY(tn_recognize_formulas(graph, err));
    TN_TRY(tn_fuse_rotations(graph, err));
    TN_TRY(tn_fuse_attention(graph, err));
    TN_TRY(tn_fuse_products(graph, err));
    TN_TRY(tn_fuse_recurrences(graph, err));
    TN_TRY(tn_tune_attention(graph, err));
    TN_TRY(tn_tune_rows(graph, err));
    TN_TRY(tn_tune_block_products(graph, err));
    TN_TRY(tn_fuse_elementwise(graph, err));
    tn_remove_dead_nodes(graph);
    return TN_OK;
}

void tn_choose_weight_layouts(tn_graph *graph)
{
    (void)graph;
}

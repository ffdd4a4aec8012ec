/* The order of the fusion passes, and the layouts that they ask for. */
#include "runtime/fusion/fusion.h"

#include "kernels/isa.h"

tn_status tn_fuse(tn_graph *graph, tn_error *err)
{
    TN_TRY(tn_check_isa_setting(err));
    tn_remove_dead_nodes(graph);
    return TN_OK;
}

void tn_choose_weight_layouts(tn_graph *graph)
{
    (void)graph;
}

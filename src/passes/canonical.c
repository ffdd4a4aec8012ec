/* The order of the passes. */
#include "passes/canonical.h"

#include "ops/table.h"
#include "passes/driver.h"
#include "passes/raise.h"
#include "passes/rules.h"
#include "passes/verify.h"

tn_status tn_canonicalize(tn_graph *graph, tn_error *err)
{
    TN_RUN_PASS(tn_simplify, graph, err);
    TN_RUN_PASS(tn_sink_transposes, graph, err);
    return TN_OK;
}

static bool fits_opset(void *opset, tn_node *whole, const tn_parts *parts)
{
    (void)parts;
    return tn_fits_opset(whole->graph->module, whole, *(int *)opset);
}

tn_status tn_canonicalize_trace(tn_graph *graph, int opset, tn_error *err)
{
    /* These two read nodes on small constants, which tn_simplify() would fold. */
    TN_RUN_PASS(tn_run_sweep, graph, TN_RULES(tn_drop_expands, tn_make_gemm), err);
    TN_RUN_PASS(tn_simplify, graph, err);
    TN_RUN_PASS(tn_run_sweep, graph, TN_RULES(tn_join_reshapes), err);
    TN_RUN_PASS(tn_raise_formulas, graph, fits_opset, &opset, err);
    TN_TRY(tn_canonicalize(graph, err));
    TN_RUN_PASS(tn_run_sweep, graph,
                TN_RULES(tn_join_reshapes, tn_make_global_pool, tn_flatten_into_gemm), err);
    TN_RUN_PASS(tn_simplify, graph, err);
    return TN_OK;
}

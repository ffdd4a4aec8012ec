/* Using a rank that only the file declares, without trusting it. */
#include "passes/pin_ranks.h"

#include "ops/evaluate.h"
#include "ops/formula.h"
#include "ops/infer.h"
#include "ops/table.h"

static tn_status accept_any(tn_node *node, const tn_builder *built, tn_error *err)
{
    (void)node, (void)built, (void)err;
    return TN_OK;
}

static bool has_no_rule(tn_node *node)
{
    tn_error unread;
    return !tn_is_primitive(node) && tn_try_rules(node, accept_any, &unread) == TN_UNSUPPORTED;
}

/* Leaves the node's outputs to be inferred again. */
static bool takes_rank(tn_node *node, tn_value *input, int rank)
{
    if (rank > TN_MAX_RANK)
        return false;
    tn_set_rank(&input->tensor, rank);
    tn_status status = tn_infer_node(node, NULL);
    tn_set_rank(&input->tensor, TN_UNKNOWN_RANK);
    return status == TN_OK;
}

/* The rank that the file declares for a tensor whose own is unknown; else 0. */
static int declared_rank(const tn_value *value)
{
    bool is_open = value && value->declared && value->tensor.rank < 0 &&
                   value->tensor.dtype != TN_UNDEFINED && !value->tensor.is_optional;
    return is_open ? TN_MAX(value->declared->rank, 0) : 0;
}

static tn_status pin_input(tn_node *node, int index, int rank, tn_error *err)
{
    int64_t order[TN_MAX_RANK];
    for (int i = 0; i < rank; i++)
        order[i] = i;
    tn_builder b;
    tn_builder_begin(&b, node, err);
    tn_value *pinned = tn_transpose(&b, node->inputs[index], order, rank);
    if (b.status == TN_OK)
        tn_node_set_input(node, index, pinned);
    return b.status;
}

static tn_status pin_inputs(tn_node *node, bool *changed, tn_error *err)
{
    for (int i = 0; i < node->input_count; i++) {
        tn_value *input = node->inputs[i];
        int rank = declared_rank(input);
        if (rank == 0)
            continue;
        bool is_needed = has_no_rule(node) ||
                         (!takes_rank(node, input, rank - 1) && !takes_rank(node, input, rank + 1));
        if (is_needed && takes_rank(node, input, rank)) {
            TN_TRY(pin_input(node, i, rank, err));
            *changed = true;
        }
        TN_TRY(tn_infer_node(node, err));
    }
    return TN_OK;
}

static tn_status pin_in_graph(tn_graph *graph, void *changed, tn_error *err)
{
    bool *is_stale = changed;
    for (tn_node *node = graph->first; node; node = node->next) {
        tn_status status = *is_stale ? tn_infer_node(node, err) : TN_OK;
        if (status == TN_OK && node->op && !tn_has_subgraphs(node))
            status = pin_inputs(node, is_stale, err);
        if (status != TN_OK)
            return tn_wrap(err, status, "%s", tn_node_label(node).text);
        TN_TRY(tn_each_subgraph(node, pin_in_graph, changed, err));
    }
    return TN_OK;
}

tn_status tn_pin_declared_ranks(tn_graph *graph, tn_error *err)
{
    return pin_in_graph(graph, &(bool){false}, err);
}

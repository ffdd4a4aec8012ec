/* One pass over a graph with a list of rules that need no goal. */
#include "ops/sweep.h"

tn_status tn_apply_rule(tn_node *node, tn_rule_fn rule, tn_error *err)
{
    tn_error unread;
    tn_builder b;
    tn_builder_begin(&b, node, err ? err : &unread);
    rule(&b, node);
    if (!tn_builder_is_complete(&b)) {
        tn_builder_discard(&b);
        if (tn_is_fatal(b.status))
            return tn_wrap(err, b.status, "%s", tn_node_label(node).text);
        return TN_OK;
    }
    /* Later rules count uses, so what only this node read must go now. */
    tn_value *inputs[] = {tn_input(node, 0), tn_input(node, 1), tn_input(node, 2)};
    TN_TRY(tn_builder_commit(&b));
    for (size_t i = 0; i < TN_COUNT(inputs); i++)
        tn_remove_if_dead(inputs[i]);
    return TN_OK;
}

tn_status tn_sweep(tn_graph *graph, const tn_rule_fn *rules, size_t rule_count, tn_error *err)
{
    for (tn_node *node = graph->first, *next; node; node = next) {
        next = node->next;
        TN_TRY(tn_stop_check(graph->module->limits.stop, err));
        for (size_t i = 0; i < rule_count && node->graph && node->op; i++)
            TN_TRY(tn_apply_rule(node, rules[i], err));
    }
    tn_remove_dead_nodes(graph);
    return TN_OK;
}

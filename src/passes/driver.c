/* Applying local rules until none applies. */
#include "passes/driver.h"

/* If the rule takes the node, `*next` becomes the first node to offer of those that it built. */
static tn_status offer(const tn_sweep *sweep, tn_rule_fn rule, tn_node *node, tn_node **next,
                       tn_error *err)
{
    tn_builder b;
    tn_builder_begin(&b, node, err);
    b.context = sweep->context;
    rule(&b, node);
    if (!tn_builder_is_complete(&b)) {
        tn_builder_discard(&b);
        return tn_is_fatal(b.status) || b.has_edited ? b.status : TN_OK;
    }
    if (!sweep->is_backward && !sweep->offers_once && tn_builder_first(&b) != node)
        *next = tn_builder_first(&b);
    /* Later rules count uses, so what only this node read must go now. */
    tn_value *inputs[] = {tn_input(node, 0), tn_input(node, 1), tn_input(node, 2)};
    TN_TRY(tn_builder_commit(&b));
    for (size_t i = 0; i < TN_COUNT(inputs); i++)
        tn_remove_if_dead(inputs[i]);
    if (sweep->is_backward)
        *next = b.before ? b.before->previous : b.graph->last;
    return TN_OK;
}

static tn_status visit(const tn_sweep *sweep, tn_node *node, tn_node **next, tn_error *err)
{
    TN_TRY(tn_stop_check(node->graph->module->limits.stop, err));
    if (sweep->before)
        TN_TRY(sweep->before(node, sweep->context, err));
    for (int i = 0; i < sweep->rule_count && node->graph && node->op; i++)
        TN_TRY(offer(sweep, sweep->rules[i], node, next, err));
    return sweep->after && node->graph && node->op ? sweep->after(node, sweep->context, err)
                                                   : TN_OK;
}

/* A rule reads the nodes before its own, so only a backward sweep can leave work for another. */
tn_status tn_run_sweep(tn_graph *graph, const tn_sweep *sweep, tn_error *err)
{
    tn_error unread;
    for (bool is_again = true; is_again;) {
        is_again = false;
        for (tn_node *node = sweep->is_backward ? graph->last : graph->first, *next; node;
             node = next) {
            next = sweep->is_backward ? node->previous : node->next;
            tn_status status = visit(sweep, node, &next, err ? err : &unread);
            if (status != TN_OK)
                return tn_wrap(err, status, "%s", tn_node_label(node).text);
            is_again |= sweep->is_backward && !node->graph;
        }
    }
    tn_remove_dead_nodes(graph);
    return TN_OK;
}

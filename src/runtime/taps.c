/* Keeping named tensors in sight of an observer. */
#include "runtime/taps.h"

#include "ops/builder.h"

static tn_status do_nothing(tn_call *c)
{
    (void)c;
    return TN_OK;
}

static const tn_op tap = {
    .domain = "tenon",
    .name = "Keep",
    .flags = TN_OP_IMPURE | TN_OP_ANY_TYPE,
    .infer = do_nothing,
    .run = do_nothing,
};

const char *tn_tapped_name(const tn_node *node)
{
    return node->op == &tap ? node->state : NULL;
}

/* Taps the values just before `next`, or at the end if that is NULL. */
static tn_status tap_values(tn_graph *graph, tn_node *next, tn_value *const *values, int count,
                            const char *const *names, tn_error *err)
{
    tn_builder b;
    if (next)
        tn_builder_begin(&b, next, err);
    else
        tn_builder_append(&b, graph, err);
    for (int i = 0; i < count; i++) {
        const char *name = names ? names[values[i]->id] : values[i]->name;
        b.origin = values[i]->producer ? values[i]->producer->origin : NULL;
        if (name && !values[i]->is_constant)
            tn_emit_internal(&b, &tap, name, TN_IN(values[i]), TN_NO_ATTRS, NULL, 0);
    }
    return b.status;
}

tn_status tn_add_taps(tn_graph *graph, const char *const *names, tn_error *err)
{
    tn_remove_dead_nodes(graph);
    tn_node *node = graph->first;
    TN_TRY(tap_values(graph, node, graph->inputs, graph->input_count, names, err));
    for (tn_node *next; node; node = next) {
        next = node->next;
        TN_TRY(tap_values(graph, next, node->outputs, node->output_count, names, err));
    }
    return TN_OK;
}

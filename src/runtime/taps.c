/* Keeping named tensors in sight of an observer. */
#include "runtime/taps.h"

#include "ops/builder.h"

/* Every pass may rely on a node having an output, so it has an empty one. */
static tn_status infer_nothing(tn_call *c)
{
    *c->out[0] = (tn_tensor){.dtype = TN_BOOL, .rank = 1};
    return TN_OK;
}

static const tn_op tap = {
    .domain = "tenon",
    .name = "Keep",
    .flags = TN_OP_IMPURE | TN_OP_ANY_TYPE,
    .infer = infer_nothing,
    .run = infer_nothing,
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
        if (!name || values[i]->is_constant)
            continue;
        tn_value *nothing;
        tn_node *node =
            tn_emit_internal(&b, &tap, name, TN_IN(values[i]), TN_NO_ATTRS, &nothing, 1);
        if (node)
            node->is_watcher = true;
    }
    return b.status;
}

tn_status tn_add_taps(tn_graph *graph, const char *const *names, bool with_inputs, tn_error *err)
{
    tn_remove_dead_nodes(graph);
    tn_node *node = graph->first;
    TN_TRY(
        tap_values(graph, node, graph->inputs, with_inputs ? graph->input_count : 0, names, err));
    for (tn_node *next; node; node = next) {
        next = node->next;
        TN_TRY(tap_values(graph, next, node->outputs, node->output_count, names, err));
    }
    return TN_OK;
}

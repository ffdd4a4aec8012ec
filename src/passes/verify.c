/* The invariants of a graph. */
#include "passes/verify.h"

typedef struct verifier {
    tn_map made; /* the values that are there so far; their ids belong to the passes */
    const tn_node *node;
    bool failed;
} verifier;

static void note_made(verifier *v, const tn_value *value)
{
    v->failed |= !tn_map_store(&v->made, (const void *)&value, sizeof(tn_value *), v);
}

static const char *fault_of_inputs(const verifier *v, const tn_node *node)
{
    for (int i = 0; i < node->input_count + node->capture_count; i++) {
        const tn_value *value = node->inputs[i];
        const tn_use *use = &node->input_uses[i];
        if (!value)
            continue;
        if (use->node != node || use->index != i ||
            (use->previous ? use->previous->next : value->uses) != use)
            return "is missing from the uses of an input";
        if ((value->producer || !value->is_constant) && !v->failed &&
            !tn_map_find(&v->made, (const void *)&value, sizeof(tn_value *)))
            return "reads a value that nothing before it makes";
    }
    return NULL;
}

static const char *fault_of_outputs(verifier *v, const tn_node *node)
{
    for (int i = 0; i < node->output_count; i++) {
        const tn_value *value = node->outputs[i];
        if (value->producer != node || value->output_index != i)
            return "has an output that names another producer";
        for (const tn_use *use = value->uses; use; use = use->next)
            if (use->node->graph != node->graph || use->node->inputs[use->index] != value)
                return "has an output with a reader that is gone";
        note_made(v, value);
    }
    return NULL;
}

static const char *fault_of_graph(verifier *v, const tn_graph *graph);

static const char *fault_of_subgraphs(verifier *v, const tn_node *node)
{
    const char *fault = NULL;
    for (int i = 0; i < node->attr_count && !fault; i++) {
        if (node->attrs[i].kind != TN_ATTR_GRAPH)
            continue;
        if (node->attrs[i].graph->capture_count != node->capture_count)
            return "captures other values than its subgraph";
        fault = fault_of_graph(v, node->attrs[i].graph);
    }
    return fault;
}

static const char *fault_of_graph(verifier *v, const tn_graph *graph)
{
    for (int i = 0; i < graph->input_count + graph->capture_count; i++)
        note_made(v, graph->inputs[i]);
    size_t count = 0;
    for (const tn_node *node = graph->first; node; node = node->next, count++) {
        v->node = node;
        if (node->graph != graph || (node->next ? node->next->previous : graph->last) != node)
            return "is not linked into its graph";
        const char *fault = fault_of_inputs(v, node);
        fault = fault ? fault : fault_of_outputs(v, node);
        fault = fault ? fault : fault_of_subgraphs(v, node);
        if (fault)
            return fault;
    }
    v->node = graph->result;
    return count == graph->node_count ? fault_of_inputs(v, graph->result) : "miscounts the nodes";
}

tn_status tn_verify_after(tn_graph *graph, const char *pass, tn_status status, tn_error *err)
{
    if (status != TN_OK || !graph->module->verifies)
        return status;
    tn_arena arena = {0};
    verifier v = {.made.arena = &arena};
    const char *fault = fault_of_graph(&v, graph);
    tn_arena_free(&arena);
    if (v.failed)
        return tn_out_of_memory(err);
    return fault ? tn_fail(err, TN_INVALID_MODEL, "a fault in tenon: after %s, %s %s", pass,
                           tn_node_label(v.node).text, fault)
                 : TN_OK;
}

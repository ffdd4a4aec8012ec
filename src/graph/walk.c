/* Work on a whole graph: ordering, numbering, visiting and copying. */
#include <stdlib.h>

#include "graph/graph.h"

static int edge_count(const tn_node *node)
{
    return node->input_count + node->capture_count;
}

/* The graph's nodes, and then its result node. */
static tn_node *following(const tn_graph *graph, const tn_node *node)
{
    if (node == graph->result)
        return NULL;
    tn_node *next = node ? node->next : graph->first;
    return next ? next : graph->result;
}

#define EACH_READER(node, graph)                                                                   \
    for (tn_node * (node) = following(graph, NULL); (node); (node) = following(graph, node))

static bool is_plain_constant(const tn_value *value)
{
    return value && !value->producer && !value->is_input;
}

tn_status tn_each_constant(tn_graph *graph, tn_value_visit visit, void *context, tn_error *err)
{
    EACH_READER(node, graph)
    for (int i = 0; i < edge_count(node); i++)
        if (is_plain_constant(node->inputs[i]))
            TN_TRY(visit(node->inputs[i], context, err));
    return TN_OK;
}

static tn_status forget_id(tn_value *value, void *context, tn_error *err)
{
    (void)context, (void)err;
    value->id = -1;
    return TN_OK;
}

static tn_status give_id(tn_value *value, void *count, tn_error *err)
{
    (void)err;
    if (value->id < 0)
        value->id = (*(int *)count)++;
    return TN_OK;
}

size_t tn_graph_number(tn_graph *graph)
{
    int values = 0, nodes = 0;
    for (int i = 0; i < graph->input_count + graph->capture_count; i++)
        graph->inputs[i]->id = values++;
    EACH_READER(node, graph)
    {
        node->id = nodes++;
        for (int i = 0; i < node->output_count; i++)
            node->outputs[i]->id = values++;
    }
    tn_each_constant(graph, forget_id, NULL, NULL);
    tn_each_constant(graph, give_id, &values, NULL);
    return (size_t)values;
}

/* ---- Sorting: depth first, with the state of each node in its id ---- */

enum { UNSEEN = -1, PLACED = -2 }; /* otherwise, the next input to look at */

static tn_status report_cycle(const tn_node *node, const tn_value *input, tn_error *err)
{
    return tn_fail(err, TN_INVALID_MODEL,
                   "the graph has a cycle: %s reads '%s' from %s, which depends on it",
                   tn_node_label(node).text, input->name ? input->name : "",
                   tn_node_label(input->producer).text);
}

static tn_status place(tn_node *root, tn_node **stack, tn_node **order, size_t *placed,
                       tn_error *err)
{
    size_t depth = 0;
    stack[depth++] = root;
    root->id = 0;
    while (depth > 0) {
        tn_node *node = stack[depth - 1];
        if (node->id == edge_count(node)) {
            node->id = PLACED;
            order[(*placed)++] = stack[--depth];
            continue;
        }
        const tn_value *input = node->inputs[node->id++];
        tn_node *producer = input ? input->producer : NULL;
        if (!producer || producer->graph != root->graph || producer->id == PLACED)
            continue;
        if (producer->id != UNSEEN)
            return report_cycle(node, input, err);
        producer->id = 0;
        stack[depth++] = producer;
    }
    return TN_OK;
}

tn_status tn_graph_sort(tn_graph *graph, tn_error *err)
{
    size_t count = graph->node_count, placed = 0;
    tn_node **order = calloc(2 * count + 1, sizeof(tn_node *));
    if (!order)
        return tn_out_of_memory(err);
    for (tn_node *node = graph->first; node; node = node->next)
        node->id = UNSEEN;
    tn_status status = TN_OK;
    for (tn_node *node = graph->first; node && status == TN_OK; node = node->next)
        if (node->id == UNSEEN)
            status = place(node, order + count, order, &placed, err);
    for (size_t i = 0; i < placed && status == TN_OK; i++) {
        tn_node_unlink(order[i]);
        tn_node_insert(graph, order[i], NULL);
    }
    free((void *)order);
    return status;
}

/* ---- Copying; `copies` holds the copy of each value by its id ---- */

static void copy_facts(tn_value *copy, const tn_value *value)
{
    tn_value own = *copy;
    *copy = *value;
    copy->producer = own.producer;
    copy->uses = own.uses;
}

static tn_value *copy_of(tn_module *module, const tn_value *value, tn_value **copies)
{
    if (!copies[value->id] && (copies[value->id] = tn_value_create(module, NULL)))
        copy_facts(copies[value->id], value);
    return copies[value->id];
}

static bool copy_attrs(tn_module *module, tn_node *copy, const tn_node *node)
{
    for (int i = 0; i < node->attr_count; i++) {
        tn_attr attr = node->attrs[i];
        if (attr.kind == TN_ATTR_GRAPH && !(attr.graph = tn_graph_clone(attr.graph)))
            return false;
        if (!tn_node_set_attr(module, copy, attr))
            return false;
    }
    return true;
}

static bool copy_node(tn_graph *graph, const tn_node *node, tn_value **copies)
{
    tn_module *module = graph->module;
    tn_node *copy =
        tn_node_create(module, node->domain, node->type, edge_count(node), node->output_count);
    if (!copy || !copy_attrs(module, copy, node))
        return false;
    copy->input_count = node->input_count;
    copy->capture_count = node->capture_count;
    copy->name = node->name;
    copy->opset = node->opset;
    copy->op = node->op;
    copy->signature = node->signature;
    copy->newest_signature = node->newest_signature;
    copy->origin = node->origin;
    copy->state = node->state;
    copy->is_watcher = node->is_watcher;
    copy->only_retypes = node->only_retypes;
    copy->only_reshapes = node->only_reshapes;
    for (int i = 0; i < edge_count(node); i++) {
        tn_value *input = node->inputs[i] ? copy_of(module, node->inputs[i], copies) : NULL;
        if (node->inputs[i] && !input)
            return false;
        tn_node_set_input(copy, i, input);
    }
    for (int i = 0; i < node->output_count; i++) {
        copy_facts(copy->outputs[i], node->outputs[i]);
        copies[node->outputs[i]->id] = copy->outputs[i];
    }
    tn_node_insert(graph, copy, NULL);
    return true;
}

static bool copy_graph(tn_graph *copy, const tn_graph *graph, tn_value **copies)
{
    tn_module *module = graph->module;
    copy->doc = graph->doc;
    copy->frozen_inputs = graph->frozen_inputs;
    copy->frozen_count = graph->frozen_count;
    for (int i = 0; i < graph->input_count + graph->capture_count; i++) {
        tn_value *input = copy_of(module, graph->inputs[i], copies);
        if (!input || !(i < graph->input_count ? tn_graph_add_input(copy, input)
                                               : tn_graph_add_capture(copy, input)))
            return false;
    }
    for (const tn_node *node = graph->first; node; node = node->next)
        if (!copy_node(copy, node, copies))
            return false;
    for (int i = 0; i < tn_output_count(graph); i++) {
        tn_value *output = copy_of(module, tn_output(graph, i), copies);
        if (!output ||
            !tn_graph_add_output(copy, output, graph->output_names[i], graph->declared_outputs[i]))
            return false;
    }
    return true;
}

tn_graph *tn_graph_clone(tn_graph *graph)
{
    tn_graph *copy = tn_graph_create(graph->module, graph->name);
    tn_value **copies = calloc(tn_graph_number(graph) + 1, sizeof(tn_value *));
    bool copied = copy && copies && copy_graph(copy, graph, copies);
    free((void *)copies);
    return copied ? copy : NULL;
}

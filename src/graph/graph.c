/* Making graphs, nodes and values, and changing the edges between them. */
#include "graph/graph.h"

#include <stdio.h>
#include <string.h>

#include "base/words.h"

tn_value *tn_value_create(tn_module *module, const char *name)
{
    tn_value *value = TN_NEW(&module->arena, tn_value, 1);
    if (value) {
        value->name = name;
        value->tensor.rank = TN_UNKNOWN_RANK;
    }
    return value;
}

tn_value *tn_constant_like(tn_module *module, const tn_value *value)
{
    tn_value *copy = tn_value_create(module, value->name);
    if (copy) {
        copy->tensor = value->tensor;
        copy->is_constant = true;
        copy->stored = value->stored;
        copy->preferred_layout = value->preferred_layout;
    }
    return copy;
}

tn_node *tn_node_create(tn_module *module, const char *domain, const char *type, int input_count,
                        int output_count)
{
    tn_arena *arena = &module->arena;
    tn_node *node = TN_NEW(arena, tn_node, 1);
    if (!node)
        return NULL;
    *node = (tn_node){
        .domain = domain ? domain : "",
        .type = type,
        .name = "",
        .inputs = TN_NEW(arena, tn_value *, input_count),
        .input_uses = TN_NEW(arena, tn_use, input_count),
        .input_count = input_count,
        .input_capacity = input_count,
        .outputs = TN_NEW(arena, tn_value *, output_count),
        .output_count = output_count,
    };
    if (!node->inputs || !node->input_uses || !node->outputs)
        return NULL;
    for (int i = 0; i < output_count; i++) {
        tn_value *output = tn_value_create(module, NULL);
        if (!output)
            return NULL;
        output->producer = node;
        output->output_index = i;
        node->outputs[i] = output;
    }
    module->nodes_made++;
    return node;
}

tn_graph *tn_graph_create(tn_module *module, const char *name)
{
    tn_graph *graph = TN_NEW(&module->arena, tn_graph, 1);
    tn_node *result = tn_node_create(module, "tenon", "Result", 0, 0);
    if (!graph || !result)
        return NULL;
    module->nodes_made--;
    *graph = (tn_graph){.module = module, .name = name ? name : "", .result = result};
    result->graph = graph;
    return graph;
}

void tn_node_set_input(tn_node *node, int index, tn_value *value)
{
    tn_use *use = &node->input_uses[index];
    tn_value *old = node->inputs[index];
    if (old) {
        *(use->previous ? &use->previous->next : &old->uses) = use->next;
        if (use->next)
            use->next->previous = use->previous;
    }
    node->inputs[index] = value;
    *use = (tn_use){node, index, NULL, value ? value->uses : NULL};
    if (use->next)
        use->next->previous = use;
    if (value)
        value->uses = use;
}

/* Puts `value` after the node's inputs and captures. Uses are linked by address, so growing the
 * arrays relinks them. */
static bool append_input(tn_module *module, tn_node *node, tn_value *value)
{
    int count = node->input_count + node->capture_count;
    if (count == node->input_capacity) {
        tn_node larger = {.inputs = TN_NEW(&module->arena, tn_value *, 2 * count + 2),
                          .input_uses = TN_NEW(&module->arena, tn_use, 2 * count + 2)};
        if (!larger.inputs || !larger.input_uses)
            return false;
        for (int i = 0; i < count; i++) {
            tn_node_set_input(&larger, i, node->inputs[i]);
            larger.input_uses[i].node = node;
            tn_node_set_input(node, i, NULL);
        }
        node->inputs = larger.inputs;
        node->input_uses = larger.input_uses;
        node->input_capacity = 2 * count + 2;
    }
    tn_node_set_input(node, count, value);
    return true;
}

bool tn_node_add_capture(tn_module *module, tn_node *node, tn_value *value)
{
    if (!append_input(module, node, value))
        return false;
    node->capture_count++;
    return true;
}

static bool add_parameter(tn_graph *graph, tn_value *value, int *counter)
{
    size_t count = (size_t)graph->input_count + (size_t)graph->capture_count;
    tn_value **inputs = tn_arena_grow(&graph->module->arena, graph->inputs, count, sizeof value);
    if (!inputs)
        return false;
    value->is_input = true;
    inputs[count] = value;
    graph->inputs = inputs;
    ++*counter;
    return true;
}

bool tn_graph_add_input(tn_graph *graph, tn_value *value)
{
    return add_parameter(graph, value, &graph->input_count);
}

bool tn_graph_add_capture(tn_graph *graph, tn_value *value)
{
    return add_parameter(graph, value, &graph->capture_count);
}

bool tn_graph_add_output(tn_graph *graph, tn_value *value, const char *name,
                         const tn_tensor *declared)
{
    tn_arena *arena = &graph->module->arena;
    size_t count = (size_t)tn_output_count(graph);
    const char **names = tn_arena_grow(arena, graph->output_names, count, sizeof name);
    const tn_tensor **types = tn_arena_grow(arena, graph->declared_outputs, count, sizeof declared);
    if (!names || !types || !append_input(graph->module, graph->result, value))
        return false;
    names[count] = name;
    types[count] = declared;
    graph->output_names = names;
    graph->declared_outputs = types;
    graph->result->input_count++;
    return true;
}

void tn_graph_clear_outputs(tn_graph *graph)
{
    while (graph->result->input_count > 0)
        tn_node_set_input(graph->result, --graph->result->input_count, NULL);
    graph->output_names = NULL;
    graph->declared_outputs = NULL;
}

bool tn_graph_add_frozen(tn_graph *graph, tn_frozen_input input)
{
    tn_frozen_input *list = tn_arena_grow(&graph->module->arena, graph->frozen_inputs,
                                          graph->frozen_count, sizeof input);
    if (!list)
        return false;
    list[graph->frozen_count++] = input;
    graph->frozen_inputs = list;
    return true;
}

int tn_required_input_count(const tn_graph *graph)
{
    int count = 0;
    for (int i = 0; i < graph->input_count; i++)
        count += !graph->inputs[i]->default_value;
    return count;
}

void tn_node_insert(tn_graph *graph, tn_node *node, tn_node *before)
{
    node->graph = graph;
    node->next = before;
    node->previous = before ? before->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(before ? &before->previous : &graph->last) = node;
    graph->node_count++;
}

/* The node keeps its own `next` and `previous`, so a loop may step on from it. */
void tn_node_unlink(tn_node *node)
{
    tn_graph *graph = node->graph;
    if (!graph)
        return;
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
    graph->node_count--;
    node->graph = NULL;
}

void tn_node_remove(tn_node *node)
{
    tn_node_unlink(node);
    for (int i = 0; i < node->input_count + node->capture_count; i++)
        tn_node_set_input(node, i, NULL);
}

void tn_replace_uses(tn_value *old, tn_value *replacement)
{
    if (old == replacement)
        return;
    while (old->uses)
        tn_node_set_input(old->uses->node, old->uses->index, replacement);
    if (!replacement->name)
        replacement->name = old->name;
}

static bool is_dead(const tn_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->uses)
            return false;
    return node->graph && node->output_count > 0 && !node->is_watcher;
}

void tn_remove_if_dead(tn_value *value)
{
    /* A chain may be longer than the stack is deep, so dead nodes wait in a list of their own. */
    tn_node *pending = value ? value->producer : NULL;
    if (!pending || !is_dead(pending))
        return;
    tn_node_unlink(pending);
    pending->previous = NULL;
    while (pending) {
        tn_node *node = pending;
        pending = node->previous;
        node->previous = NULL;
        for (int i = 0; i < node->input_count + node->capture_count; i++) {
            tn_node *producer = node->inputs[i] ? node->inputs[i]->producer : NULL;
            tn_node_set_input(node, i, NULL);
            if (producer && is_dead(producer)) {
                tn_node_unlink(producer);
                producer->previous = pending;
                pending = producer;
            }
        }
    }
}

void tn_remove_dead_nodes(tn_graph *graph)
{
    for (tn_node *node = graph->last; node; node = node->previous) {
        if (is_dead(node)) {
            tn_node_remove(node);
            continue;
        }
        for (int i = 0; i < node->attr_count; i++)
            if (node->attrs[i].kind == TN_ATTR_GRAPH)
                tn_remove_dead_nodes(node->attrs[i].graph);
    }
}

bool tn_is(const tn_node *node, const char *type)
{
    return node && node->op && !node->domain[0] && !tn_word_order(node->type, type);
}

tn_node *tn_made_by(const tn_value *value, const char *type)
{
    return value && tn_is(value->producer, type) ? value->producer : NULL;
}

static bool is_result(const tn_node *node)
{
    return node->graph && node == node->graph->result;
}

tn_node *tn_only_consumer(const tn_value *value)
{
    const tn_use *use = value->uses;
    return use && !use->next && !is_result(use->node) ? use->node : NULL;
}

bool tn_is_graph_output(const tn_value *value)
{
    for (const tn_use *use = value->uses; use; use = use->next)
        if (is_result(use->node))
            return true;
    return false;
}

bool tn_has_subgraphs(const tn_node *node)
{
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].kind == TN_ATTR_GRAPH)
            return true;
    return false;
}

tn_status tn_each_subgraph(const tn_node *node, tn_graph_pass pass, void *context, tn_error *err)
{
    for (int i = 0; i < node->attr_count; i++) {
        const tn_attr *attr = &node->attrs[i];
        tn_status status = attr->kind == TN_ATTR_GRAPH ? pass(attr->graph, context, err) : TN_OK;
        if (status != TN_OK)
            return tn_wrap(err, status, "%s, %s", tn_node_label(node).text, attr->name);
    }
    return TN_OK;
}

tn_label tn_node_label(const tn_node *node)
{
    const tn_origin *origin = node->origin;
    const char *name = origin && origin->name ? origin->name : node->name;
    const char *type = origin && origin->type ? origin->type : node->type;
    tn_label label;
    if (name && name[0])
        snprintf(label.text, sizeof label.text, "node '%.130s' (%.50s)", name, type);
    else if (origin)
        snprintf(label.text, sizeof label.text, "node %zu (%.50s)", origin->index, type);
    else
        snprintf(label.text, sizeof label.text, "a %.50s node", type);
    return label;
}

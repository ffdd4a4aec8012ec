/* Choosing the nodes and tensors that become int8. */
#include "quantize/quantize.h"
#include "quantize/roles.h"

typedef struct chooser {
    tn_quantize_plan *plan;
    bool *computes_in_int8; /* by node */
    bool *follows_conv;     /* by node: in a run of int8 nodes that a convolution began */
} chooser;

/* Its outputs hold only elements of its first input, so they can share its scale. */
static bool only_selects(const tn_node *node)
{
    return tn_is_among(node,
                       "MaxPool GlobalMaxPool Reshape Flatten Squeeze Unsqueeze Transpose Slice "
                       "Split Identity DepthToSpace SpaceToDepth") ||
           (tn_is(node, "Resize") && tn_attr_is(node, "mode", "nearest") &&
            !tn_attr_is(node, "coordinate_transformation_mode", "tf_crop_and_resize"));
}

static bool continues_convolutions(const chooser *c, const tn_node *node)
{
    if (!only_selects(node) && !tn_is_fused_activation(node) &&
        !tn_is_among(node, "Add Concat AveragePool GlobalAveragePool"))
        return false;
    for (int i = 0; i < tn_data_input_count(node); i++) {
        const tn_node *producer = node->inputs[i]->producer;
        if (!producer || !c->follows_conv[producer->id])
            return false;
    }
    return true;
}

static void choose_node(chooser *c, const tn_node *node)
{
    const tn_quantize_request *request = &c->plan->request;
    if (!node->op || node->output_count == 0 || node->outputs[0]->tensor.dtype != TN_FLOAT32 ||
        tn_has_subgraphs(node) || tn_is_among(node, "DequantizeLinear") ||
        request->keeps_float(request->context, node))
        return;
    bool follows =
        tn_is_among(node, "Conv") ? tn_is_weighted(node) : continues_convolutions(c, node);
    c->follows_conv[node->id] = follows;
    c->computes_in_int8[node->id] =
        request->every_node || follows || tn_is_weighted(node) || tn_is_embedding(node);
}

/* On a CPU, a run of int8 nodes that leads to no further layer would only lose precision. */
static void drop_if_pointless(chooser *c, const tn_node *node)
{
    bool feeds_int8 = tn_is_weighted(node) || tn_is_embedding(node);
    for (int i = 0; i < node->output_count; i++)
        for (const tn_use *use = node->outputs[i]->uses; use; use = use->next)
            feeds_int8 |= c->computes_in_int8[use->node->id];
    c->computes_in_int8[node->id] &= feeds_int8 || tn_is_fused_activation(node);
}

int tn_tensor_index(const tn_quantize_plan *plan, const tn_value *value)
{
    return tn_is_activation(value) ? plan->tensor_of[value->id] - 1 : -1;
}

int tn_scale_owner(const tn_quantize_plan *plan, int index)
{
    while (plan->tensors[index].same_as >= 0)
        index = plan->tensors[index].same_as;
    return index;
}

void tn_spare(tn_quantize_plan *plan, int index)
{
    int owner = tn_scale_owner(plan, index);
    for (int i = owner; i < plan->tensor_count; i++)
        plan->tensors[i].is_spared |= tn_scale_owner(plan, i) == owner;
}

/* Whether the value lies between a layer and the end of the activation that is fused with it. */
static bool is_inside_layer(const chooser *c, const tn_value *value)
{
    const tn_node *layer = value->producer, *reader = tn_only_consumer(value);
    if (!layer || !c->computes_in_int8[layer->id])
        return false;
    if (tn_is_fused_activation(reader))
        return c->computes_in_int8[reader->id];
    bool is_gate = tn_is(reader, "Mul") && layer->input_count == 1 &&
                   tn_activation_of(layer->inputs[0]) == reader;
    const tn_value *result = is_gate ? layer->inputs[0] : value;
    if (!c->plan->request.fuses_activations || !tn_is_weighted(result->producer) ||
        !c->computes_in_int8[result->producer->id] || !tn_activation_of(result))
        return false;
    for (const tn_use *use = result->uses; use; use = use->next)
        if (!c->computes_in_int8[use->node->id])
            return false;
    return true;
}

static void add_tensor(chooser *c, tn_value *value)
{
    if (!tn_is_activation(value) || c->plan->tensor_of[value->id] || is_inside_layer(c, value))
        return;
    const tn_node *producer = value->producer;
    bool is_from_int8 = producer && c->computes_in_int8[producer->id];
    bool shares = is_from_int8 && only_selects(producer);
    int same_as = shares ? c->plan->tensor_of[producer->inputs[0]->id] - 1 : -1;
    c->plan->tensors[c->plan->tensor_count++] =
        (tn_quantized_tensor){.value = value,
                              .same_as = same_as,
                              .is_stored = is_from_int8 && c->plan->request.every_node};
    c->plan->tensor_of[value->id] = c->plan->tensor_count;
}

static void add_node(chooser *c, tn_node *node)
{
    c->plan->nodes[c->plan->node_count++] = node;
    c->plan->work += tn_layer_work(node);
    for (int i = 0; i < tn_data_input_count(node); i++)
        add_tensor(c, node->inputs[i]);
    for (int i = 0; i < node->output_count && c->plan->request.every_node; i++)
        if (node->outputs[i]->uses)
            add_tensor(c, node->outputs[i]);
}

tn_status tn_name_layers(tn_graph *graph, tn_error *err)
{
    size_t place = 0;
    for (const tn_node *node = graph->first; node; node = node->next, place++) {
        tn_value *result = node->output_count > 0 ? node->outputs[0] : NULL;
        if (!tn_is_activation(result) || result->name || !result->uses)
            continue;
        result->name = tn_arena_format(&graph->module->arena, "%s@%zu", node->type, place);
        if (!result->name)
            return tn_out_of_memory(err);
    }
    return TN_OK;
}

tn_status tn_quantize_choose(tn_graph *graph, const tn_quantize_request *request,
                             tn_quantize_plan *out, tn_error *err)
{
    tn_arena *arena = &graph->module->arena;
    size_t value_count = tn_graph_number(graph), node_count = graph->node_count + 1;
    *out = (tn_quantize_plan){.graph = graph,
                              .work = 1,
                              .request = *request,
                              .tensors = TN_NEW(arena, tn_quantized_tensor, value_count),
                              .nodes = TN_NEW(arena, tn_node *, node_count),
                              .moments = TN_NEW(arena, tn_moments *, node_count),
                              .tensor_of = TN_NEW(arena, int, value_count)};
    chooser c = {out, TN_NEW(arena, bool, node_count), TN_NEW(arena, bool, node_count)};
    if (!out->tensors || !out->nodes || !c.computes_in_int8 || !c.follows_conv || !out->tensor_of ||
        !out->moments)
        return tn_out_of_memory(err);
    for (const tn_node *node = graph->first; node; node = node->next)
        choose_node(&c, node);
    for (const tn_node *node = graph->last; node && !request->every_node; node = node->previous)
        drop_if_pointless(&c, node);
    for (tn_node *node = graph->first; node; node = node->next)
        if (c.computes_in_int8[node->id])
            add_node(&c, node);
    for (int i = 0; i < out->tensor_count; i++)
        if (request->spares(request->context, out->tensors[i].value))
            tn_spare(out, i);
    if (out->tensor_count == 0)
        return tn_fail(err, TN_UNSUPPORTED,
                       "there is nothing to quantize: no convolution or matrix product is left "
                       "with float32 weights");
    return TN_OK;
}

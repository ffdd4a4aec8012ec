/* Choosing the nodes and tensors that become int8. */
#include "base/options.h"
#include "quantize/quantize.h"
#include "quantize/roles.h"

typedef struct chooser {
    tn_quantize_plan *plan;
    bool *computes_in_int8; /* by node */
    bool *follows_conv;     /* by node: in a run of int8 nodes that a convolution began */
    int *tensor_of;         /* by value: one more than its place in the plan, or 0 */
} chooser;

static bool is_one_of(const tn_node *node, const char *types)
{
    return node->op && !node->domain[0] && tn_word_index(types, node->type) >= 0;
}

bool tn_is_weighted(const tn_node *node)
{
    if (!is_one_of(node, "Conv ConvTranspose Gemm MatMul"))
        return false;
    const tn_value *weights = node->inputs[1];
    return tn_is_activation(node->inputs[0]) && weights->is_constant && weights->tensor.rank >= 2 &&
           tn_count(&weights->tensor) > 0;
}

bool tn_is_embedding(const tn_node *node)
{
    const tn_value *table = tn_is(node, "Gather") ? node->inputs[0] : NULL;
    return table && table->is_constant && table->tensor.dtype == TN_FLOAT32 &&
           table->tensor.rank == 2 && tn_count(&table->tensor) >= 4096 &&
           tn_attr_int(node, "axis") == 0;
}

/* Its outputs hold only elements of its first input, so they can share its scale. */
static bool only_selects(const tn_node *node)
{
    return is_one_of(node,
                     "MaxPool GlobalMaxPool Reshape Flatten Squeeze Unsqueeze Transpose Slice "
                     "Split Identity DepthToSpace SpaceToDepth") ||
           (tn_is(node, "Resize") && tn_attr_is(node, "mode", "nearest") &&
            !tn_attr_is(node, "coordinate_transformation_mode", "tf_crop_and_resize"));
}

int tn_data_input_count(const tn_node *node)
{
    return is_one_of(node, "Add Sub Mul Div Concat MatMul Gemm Conv Max Min Sum") &&
                   !tn_is_weighted(node)
               ? (tn_is(node, "Gemm") || tn_is(node, "Conv") ? 2 : node->input_count)
               : TN_MIN(node->input_count, 1);
}

/* A Relu or Clip only narrows the range, so it is applied before the layer's result is rounded. */
bool tn_is_fused_activation(const tn_node *node)
{
    const tn_node *layer = is_one_of(node, "Relu Clip") ? node->inputs[0]->producer : NULL;
    return layer && tn_only_consumer(node->inputs[0]) &&
           (tn_is_weighted(layer) || is_one_of(layer, "Add BatchNormalization"));
}

static bool continues_convolutions(const chooser *c, const tn_node *node)
{
    if (!only_selects(node) && !tn_is_fused_activation(node) &&
        !is_one_of(node, "Add Concat AveragePool GlobalAveragePool"))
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
        tn_has_subgraphs(node) || is_one_of(node, "DequantizeLinear") ||
        request->keeps_float(request->context, node))
        return;
    bool follows = is_one_of(node, "Conv") ? tn_is_weighted(node) : continues_convolutions(c, node);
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

static void add_tensor(chooser *c, tn_value *value)
{
    if (!tn_is_activation(value) || c->tensor_of[value->id])
        return;
    const tn_node *producer = value->producer;
    bool is_from_int8 = producer && c->computes_in_int8[producer->id];
    bool shares = is_from_int8 && only_selects(producer);
    int same_as = shares ? c->tensor_of[producer->inputs[0]->id] - 1 : -1;
    c->plan->tensors[c->plan->tensor_count++] =
        (tn_quantized_tensor){.value = value,
                              .same_as = same_as,
                              .is_stored = is_from_int8 && c->plan->request.every_node};
    c->tensor_of[value->id] = c->plan->tensor_count;
}

static bool is_fused_into_producer(const chooser *c, const tn_node *node)
{
    return node && c->computes_in_int8[node->id] && tn_is_fused_activation(node) &&
           c->computes_in_int8[node->inputs[0]->producer->id];
}

static void add_node(chooser *c, tn_node *node)
{
    c->plan->nodes[c->plan->node_count++] = node;
    for (int i = 0; i < tn_data_input_count(node) && !is_fused_into_producer(c, node); i++)
        add_tensor(c, node->inputs[i]);
    for (int i = 0; i < node->output_count && c->plan->request.every_node; i++)
        if (node->outputs[i]->uses &&
            !is_fused_into_producer(c, tn_only_consumer(node->outputs[i])))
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
                              .request = *request,
                              .tensors = TN_NEW(arena, tn_quantized_tensor, value_count),
                              .nodes = TN_NEW(arena, tn_node *, node_count)};
    chooser c = {out, TN_NEW(arena, bool, node_count), TN_NEW(arena, bool, node_count),
                 TN_NEW(arena, int, value_count)};
    if (!out->tensors || !out->nodes || !c.computes_in_int8 || !c.follows_conv || !c.tensor_of)
        return tn_out_of_memory(err);
    for (const tn_node *node = graph->first; node; node = node->next)
        choose_node(&c, node);
    for (const tn_node *node = graph->last; node && !request->every_node; node = node->previous)
        drop_if_pointless(&c, node);
    for (tn_node *node = graph->first; node; node = node->next)
        if (c.computes_in_int8[node->id])
            add_node(&c, node);
    if (out->tensor_count == 0)
        return tn_fail(err, TN_UNSUPPORTED,
                       "there is nothing to quantize: no convolution or matrix product is left "
                       "with float32 weights");
    return TN_OK;
}

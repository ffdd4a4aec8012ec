/* The parts that nodes and values play in quantization. */
#include "quantize/roles.h"

#include "base/options.h"
#include "ops/infer.h"

bool tn_is_among(const tn_node *node, const char *types)
{
    return node && node->op && !node->domain[0] && tn_word_index(types, node->type) >= 0;
}

bool tn_is_weighted(const tn_node *node)
{
    if (!tn_is_among(node, "Conv ConvTranspose Gemm MatMul"))
        return false;
    const tn_value *weights = node->inputs[1];
    return tn_is_activation(node->inputs[0]) && weights->is_constant && weights->tensor.rank >= 2 &&
           tn_count(&weights->tensor) > 0;
}

double tn_layer_work(const tn_node *node)
{
    return tn_is_weighted(node) ? TN_MAX(tn_node_cost(node), 1) : 0;
}

bool tn_is_depthwise(const tn_node *node)
{
    return tn_is(node, "Conv") && tn_is_weighted(node) && node->inputs[1]->tensor.dims[1] == 1 &&
           tn_attr_int(node, "group") > 1;
}

bool tn_is_embedding(const tn_node *node)
{
    const tn_value *table = tn_is(node, "Gather") ? node->inputs[0] : NULL;
    return table && table->is_constant && table->tensor.dtype == TN_FLOAT32 &&
           table->tensor.rank == 2 && tn_count(&table->tensor) >= 4096 &&
           tn_attr_int(node, "axis") == 0;
}

bool tn_is_fused_activation(const tn_node *node)
{
    const tn_node *layer = tn_is_among(node, "Relu Clip") ? node->inputs[0]->producer : NULL;
    return layer && tn_only_consumer(node->inputs[0]) &&
           (tn_is_weighted(layer) || tn_is_among(layer, "Add BatchNormalization"));
}

tn_node *tn_activation_of(const tn_value *x)
{
    tn_node *only = tn_only_consumer(x);
    if (tn_is_among(only, "Relu Clip LeakyRelu PRelu Sigmoid HardSigmoid HardSwish Tanh Elu Selu "
                          "Gelu Mish Swish"))
        return only->inputs[0] == x ? only : NULL;
    if (!x->uses || !x->uses->next || x->uses->next->next)
        return NULL;
    tn_node *readers[] = {x->uses->node, x->uses->next->node};
    for (int i = 0; i < 2; i++)
        if (tn_is_among(readers[i], "Sigmoid HardSigmoid") && tn_is(readers[!i], "Mul") &&
            tn_only_consumer(readers[i]->outputs[0]) == readers[!i])
            return readers[!i];
    return NULL;
}

int tn_data_input_count(const tn_node *node)
{
    return tn_is_among(node, "Add Sub Mul Div Concat MatMul Gemm Conv Max Min Sum") &&
                   !tn_is_weighted(node)
               ? (tn_is(node, "Gemm") || tn_is(node, "Conv") ? 2 : node->input_count)
               : TN_MIN(node->input_count, 1);
}

bool tn_read_layer_shape(const tn_node *node, tn_layer *out)
{
    if (!tn_is_weighted(node) || tn_is(node, "ConvTranspose") || tn_attr_int(node, "transA"))
        return false;
    const tn_tensor *w = &node->inputs[1]->tensor;
    size_t rows = (size_t)w->dims[0], columns = tn_count(w) / rows;
    if (tn_is(node, "Conv")) {
        size_t groups = (size_t)tn_attr_int(node, "group");
        *out = (tn_layer){groups, rows / groups, columns, columns / (size_t)w->dims[1], columns,
                          1,      false};
        return true;
    }
    *out = tn_attr_int(node, "transB") ? (tn_layer){1, rows, columns, 1, columns, 1, true}
                                       : (tn_layer){1, columns, rows, 1, 1, columns, true};
    return w->rank == 2;
}

void tn_build_after(tn_builder *b, tn_graph *graph, const tn_value *x, tn_error *err)
{
    tn_node *next = x->producer ? x->producer->next : graph->first;
    if (next)
        tn_builder_begin(b, next, err);
    else
        tn_builder_append(b, graph, err);
    b->origin = x->producer ? x->producer->origin : b->origin;
}

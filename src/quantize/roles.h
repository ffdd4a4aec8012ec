/* The parts that nodes and values play in quantization. */
#pragma once

#include "ops/builder.h"

static inline bool tn_is_activation(const tn_value *value)
{
    return value && !value->is_constant && value->tensor.dtype == TN_FLOAT32 &&
           !value->tensor.is_sequence && !value->tensor.is_optional;
}

/* Whether the node, which may be NULL, is one of ONNX's operators in the list. */
bool tn_is_among(const tn_node *node, const char *types);
/* A convolution or matrix product of an activation and constant weights. */
bool tn_is_weighted(const tn_node *node);
/* Its operations, if it is weighted; else 0. */
double tn_layer_work(const tn_node *node);
/* A weighted Conv with a group for each input channel. */
bool tn_is_depthwise(const tn_node *node);
/* A lookup in a large table. */
bool tn_is_embedding(const tn_node *node);
/* A Relu or Clip only narrows the range, so it is applied before the layer's result is rounded. */
bool tn_is_fused_activation(const tn_node *node);
/* The last node of the activation function that alone reads `x`: a single operator, or x times a
 * gate of x. NULL if there is none. */
tn_node *tn_activation_of(const tn_value *x);
/* How many of the first inputs are data, as opposed to weights or settings. */
int tn_data_input_count(const tn_node *node);

/* A layer's weights as a matrix for each group, from its inputs to its outputs. Input k of a group
 * is tap k % taps of its channel k / taps. */
typedef struct tn_layer {
    size_t groups, outputs, inputs, taps; /* outputs and inputs are those of one group */
    size_t output_stride, input_stride;
    bool has_channels_last; /* in what it reads and gives; otherwise they are on axis 1 */
} tn_layer;

/* False unless the node is weighted, and its weights are such matrices. */
bool tn_read_layer_shape(const tn_node *node, tn_layer *out);

/* `output` counts through all groups. */
static inline size_t tn_weight_index(const tn_layer *layer, size_t output, size_t input)
{
    return output * layer->output_stride + input * layer->input_stride;
}

/* Starts building where `x` has just been made. */
void tn_build_after(tn_builder *b, tn_graph *graph, const tn_value *x, tn_error *err);

/* The parts that nodes and values play in quantization. */
#pragma once

#include "graph/graph.h"

static inline bool tn_is_activation(const tn_value *value)
{
    return value && !value->is_constant && value->tensor.dtype == TN_FLOAT32 &&
           !value->tensor.is_sequence && !value->tensor.is_optional;
}

/* A convolution or matrix product of an activation and constant weights. */
bool tn_is_weighted(const tn_node *node);
/* A lookup in a large table. */
bool tn_is_embedding(const tn_node *node);
bool tn_is_fused_activation(const tn_node *node);
/* How many of the first inputs are data, as opposed to weights or settings. */
int tn_data_input_count(const tn_node *node);

/* Quantized units: an operator with the DequantizeLinear nodes before it and the QuantizeLinear
 * nodes after it. A Relu or Clip may stand between the operator and its QuantizeLinear. */
#pragma once

#include "graph/graph.h"

/* These accept NULL. */
bool tn_is_dequantizer(const tn_node *node);
bool tn_is_quantizer(const tn_node *node);

/* Whether the node is the operator of a unit, or the activation after that. */
bool tn_is_quantized(const tn_node *node);

/* Whether the node reads floats that are computed, so that it could be quantized. */
bool tn_computes_in_float(const tn_node *node);

/* Whether the node is a QuantizeLinear of a unit, or a DequantizeLinear that only units read. */
bool tn_borders_unit(const tn_node *node);

/* Whether that input of the node comes from a node of the same unit. */
bool tn_is_within_unit(const tn_node *node, int input);

/* The DequantizeLinear that gives an input of the node, or the QuantizeLinear that takes an output;
 * else NULL. */
const tn_node *tn_rounding_of(const tn_node *node, const tn_value *value);

/* The integers that a DequantizeLinear reads or a QuantizeLinear gives. */
tn_value *tn_integers_of(const tn_node *rounding);

/* Whether the value is a constant, or is dequantized from constants. */
bool tn_is_weight(const tn_value *value);

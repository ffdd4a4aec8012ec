/* Inference of types, shapes and small values, while compiling. */
#pragma once

#include "ops/op.h"

/* Values of up to this many elements are computed as soon as their inputs are known. */
#define TN_SMALL_CONSTANT 1024

/* Resolves the node if needed, and infers its outputs afresh. An unknown operator's outputs have
 * the types that the file declares, and no shapes. Errors do not name the node. */
tn_status tn_infer_node(tn_node *node, tn_error *err);

/* The same for every node, in order. Errors name the node. */
tn_status tn_infer_graph(tn_graph *graph, tn_error *err);

/* Tells a subgraph of `node` what is known of the values that it captures. */
void tn_share_captures(const tn_node *node, tn_graph *subgraph);

/* The node's arithmetic operations. A size that is not fixed counts as 1. */
double tn_node_cost(const tn_node *node);
/* The same for a call with known shapes. */
double tn_call_cost(const tn_call *c);

/* Whether an operator that has no entry computes the value. Its node need not be resolved. */
bool tn_is_of_unknown_operator(const tn_value *value);

/* Whether it reads a value, itself or in a subgraph, whose type nothing has given. */
bool tn_has_untyped_input(const tn_node *node);

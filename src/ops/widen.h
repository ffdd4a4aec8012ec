/* The rule that serves every operator on half-precision data. */
#pragma once

#include "ops/builder.h"

/* Casts float16 and bfloat16 inputs to float32 and the results back. Between two such nodes the
 * values stay in float32, as they do in ONNX Runtime. */
void tn_compute_in_float32(tn_builder *b, const tn_node *node);
/* The same for a target with no such type at all: it also widens the nodes that only move data, and
 * looks through the model's own casts. */
void tn_hold_in_float32(tn_builder *b, const tn_node *node);

/* Finds layers again that MLX traces as several primitives with their sizes written in. */
#pragma once

#include "ops/builder.h"

/* Drops the broadcasts that ONNX does by itself, and replaces means, poolings, upsamplings,
 * softmaxes and the unpacking of weights by ONNX's operators. It needs fixed shapes, so it comes
 * before traces are merged. */
tn_status tn_mlx_find_layers(tn_graph *graph, tn_error *err);

/* The maximum or mean that `reduce`, a Reduce, takes, as a pooling in the shape of its output. NULL
 * if its input is not cut into windows. */
tn_value *tn_mlx_pooling(tn_builder *b, const tn_node *reduce, bool is_max);

/* Running quantized graphs on 8-bit kernels, in the QDQ, QLinear and dynamic forms alike. What
 * these passes do not take runs as it is written, in float32 between its conversions. */
#pragma once

#include "ops/builder.h"

/* Replaces a quantized convolution by a step on channels-last codes and gives true, if it is one.
 */
bool tn_make_int8_conv_step(tn_builder *b, tn_node *node);

/* Matrix products, sums of quantized tensors, and the conversions that remain. */
tn_status tn_fuse_int8(tn_graph *graph, tn_error *err);

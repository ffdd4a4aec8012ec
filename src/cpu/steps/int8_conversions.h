/* Element-wise work on codes. Each is a tn_fuse_fn. */
#pragma once

#include "ops/builder.h"

/* An Add of two dequantized tensors whose sum is quantized again becomes one step. */
void tn_fuse_int8_sum(tn_builder *b, tn_node *node);

/* Gives vector kernels to conversions between float32 and bytes that have a single scale. */
void tn_tune_conversion(tn_builder *b, tn_node *node);

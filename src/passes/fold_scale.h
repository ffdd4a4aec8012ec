/* Folding a per-channel scale and shift into the layer before it. */
#pragma once

#include "ops/builder.h"

/* A rule for BatchNormalization, and for Mul, Div, Add or Sub with a per-channel constant, after a
 * Conv, ConvTranspose or Gemm with constant weights. The new weights are computed on demand. */
void tn_fold_scale(tn_builder *b, const tn_node *node);

/* The weights of a dense layer in fewer than 32 bits, where that changes none of them. */
#pragma once

#include "kernels/compact.h"
#include "ops/builder.h"

/* Whether `node` is a MatMulNBits of constants that tn_block_weights() can pack. */
bool tn_has_block_weights(const tn_node *node);
tn_compact tn_block_weights(tn_builder *b, const tn_node *node);

/* Packs a constant matrix of 16-bit floats, or of float32 numbers that are exactly such. `layout`
 * says which axis is the depth. Otherwise the result has no panels. */
tn_compact tn_half_weights(tn_builder *b, tn_value *matrix, uint32_t layout);

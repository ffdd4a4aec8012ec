/* What MatMulNBits' reference kernel shares with the fast one. */
#pragma once

#include "ops/op.h"

/* Whether input A is rounded to 8 bits in each block, as an accuracy_level of 4 allows. */
bool tn_nbits_rounds_activations(const tn_node *node);

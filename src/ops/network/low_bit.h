/* What MatMulNBits' reference kernel shares with the fast one. */
#pragma once

#include "ops/op.h"

/* Input A as it enters the product: with an accuracy_level of 4, a copy in scratch memory that is
 * rounded to 8 bits in each block. */
tn_status tn_nbits_left_factor(tn_call *c, tn_tensor *out);

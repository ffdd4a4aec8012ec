/* Loops of their own for the casts that networks run on large tensors. */
#pragma once

#include "graph/elements.h"

/* As tn_convert_elements(), and with the same results, but for the payload of a NaN. */
void tn_cast_elements(tn_dtype from, const void *in, tn_dtype to, void *out, size_t count);

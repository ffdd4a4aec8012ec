/* Reading quantized operands out of a graph. Matching changes nothing. */
#pragma once

#include "kernels/int8.h"
#include "ops/builder.h"

/* Codes with their scale and zero point. Either of those may be NULL, for 1 and 0. */
typedef struct tn_quantized {
    tn_value *codes, *scale, *zero;
} tn_quantized;

bool tn_is_bytes(const tn_value *value);
/* Whether it is NULL or has exactly one element. */
bool tn_is_single(const tn_value *value);

/* The inputs of the DequantizeLinear that makes float32 `value`, unless it works in blocks. `axis`
 * gets the one that its scales run along, or -1 if there is a single scale. */
bool tn_read_dequantized(const tn_value *value, tn_quantized *out, int *axis);

/* For codes of that type. Either tensor may be NULL, and each has one element. */
tn_coding tn_coding_of(tn_dtype dtype, const tn_tensor *scale, const tn_tensor *zero);
/* The same for constants. False unless they are single, with a scale that is positive and far from
 * overflow and underflow. */
bool tn_read_coding(tn_dtype dtype, const tn_value *scale, const tn_value *zero, tn_coding *out);

/* If `x` feeds only a QuantizeLinear to bytes, perhaps through a Relu or Clip, gives its result.
 * Otherwise NULL. */
tn_value *tn_match_quantizing(tn_value *x, tn_activation *clip, tn_coding *coding);

/* What a constant list of one number, or of one for each output, has for that output. A list that
 * is NULL has `absent`. */
double tn_entry_for(tn_builder *b, tn_value *list, size_t output, double absent);

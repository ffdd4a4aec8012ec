/* Checks for inference functions. Each passes when the input is omitted or too little is known. */
#pragma once

#include "ops/builder.h"

/* The size of an axis, where negative ones count from the end; TN_DIM_UNKNOWN if there is none. */
tn_dim tn_size_at(const tn_tensor *tensor, int axis);
/* The element count; TN_DIM_UNKNOWN if the rank is unknown. */
tn_dim tn_total_size(const tn_call *c, const tn_tensor *tensor);
/* Gives an output its shape, if the node has that output: tn_shape_output(c, 1, TN_INTS(n, 4)). */
void tn_shape_output(tn_call *c, int index, const tn_dim *dims, int rank);

/* Fails with "input 'W' is float32[2,3], but <expectation>". */
tn_status tn_bad_shape(tn_call *c, int input, const char *format, ...) TN_PRINTF(3, 4);

tn_status tn_expect_rank(tn_call *c, int input, int least, int most);
/* TN_DIM_UNKNOWN stands for any size. */
tn_status tn_expect_shape(tn_call *c, int input, const tn_dim *dims, int rank);
/* One element, at any rank. */
tn_status tn_expect_single(tn_call *c, int input);
/* One element, or a list of `count`. */
tn_status tn_expect_single_or_list(tn_call *c, int input, tn_dim count);
/* It can be broadcast to that shape without widening it. */
tn_status tn_expect_broadcasts_to(tn_call *c, int input, const tn_tensor *to);

/* The one integer of an input: a number, a symbol or TN_DIM_UNKNOWN. A number must be at least
 * `least`. `*out` is left alone if the input is omitted. */
tn_status tn_expect_count(tn_call *c, int input, int64_t least, tn_dim *out);

/* An integer attribute from `least` to INT32_MAX. */
tn_status tn_expect_setting(tn_call *c, const char *name, int64_t least, int64_t *out);
/* An attribute that names a float type of 16 bits or more, if it is given. */
tn_status tn_expect_float_type(tn_call *c, const char *name);
/* The position of a string attribute in `choices`, a list separated by ", ". */
tn_status tn_expect_choice(tn_call *c, const char *name, const char *choices, int *out);

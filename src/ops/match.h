/* Reading patterns out of a graph, for passes. Matching changes nothing. */
#pragma once

#include "ops/builder.h"

/* Whether `value`, which may be NULL, is float32 and has a known rank of at least `rank`. */
bool tn_is_float32(const tn_value *value, int rank);
/* The size of the last axis; TN_DIM_UNKNOWN if there is none. */
tn_dim tn_row_length(const tn_value *x);
/* Whether `value` is a constant number, or one that is only expanded to the shape of `x`, and so
 * cannot widen `x`. */
bool tn_is_number_for(const tn_value *value, const tn_value *x, double *number);
/* If `value` is x `op` number, or for Add and Mul the reverse, gives x. Otherwise NULL. */
tn_value *tn_match_number(const tn_value *value, const char *op, double *number);
/* If `value` is x times or over a finite number other than 0, gives x and the factor. */
tn_value *tn_match_scaling(const tn_value *value, double *factor);
/* What `value` expands, if it is an Expand to the shape of `like`; otherwise `value`. */
tn_value *tn_unexpanded(const tn_value *value, const tn_value *like);
/* The input of the node that made `value` if that only reshapes; otherwise NULL. */
tn_value *tn_reshaped_from(const tn_value *value);
/* Whether a Gather reads `value`. It is only a hint: one among very many readers may be missed. */
bool tn_is_gathered(const tn_value *value);
/* Whether the attribute "axis" names the last axis of input 0. */
bool tn_is_on_last_axis(const tn_node *node);
/* The "perm" of a Transpose of known rank. */
void tn_read_perm(const tn_node *node, int *perm);

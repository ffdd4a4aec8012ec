/* Reading patterns out of a graph, for passes. Matching changes nothing. */
#pragma once

#include "ops/builder.h"

/* Whether `value`, which may be NULL, is float32 and has a known rank of at least `rank`. */
bool tn_is_float32(const tn_value *value, int rank);
/* Whether it is float32 or float16, in which every runtime has every layer. */
bool tn_is_usual_float(const tn_value *value);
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
void tn_read_perm(const tn_node *node, int64_t *perm);
/* Whether transposing `x` so leaves its elements in their order. */
bool tn_moves_only_units(const tn_tensor *x, const int64_t *perm);
/* Whether the node, which may be NULL, reshapes, or is such a Transpose. */
bool tn_keeps_order(const tn_node *node);
/* The index of the input that the node's signature calls `name`, or -1. */
int tn_input_called(const tn_node *node, const char *name);
/* The "axes", whether an attribute or an input gives them, counted from the front of input 0. Gives
 * their count: 0 if there are none, and -1 if they are not known. */
int tn_read_axes(const tn_node *node, int64_t *axes);
/* The axes that a reduction, which may be NULL, lists, as bits; 0 if they are not known. */
unsigned tn_reduced_axes(const tn_node *node);
/* The axes of input 0 that the node names, reduces, cuts or pads, as bits. False if unknown. */
bool tn_worked_axes(const tn_node *node, unsigned *bits);

/* Rewrites that bring nodes into the forms that accelerators ask for. None knows any target: one is
 * tried on a node that the target does not take, and kept if the target takes the result. */
#pragma once

#include "compile/fit.h"

/* Each list is in order of preference, and ends with an entry that has no rule. */
extern const tn_rewrite tn_window_rewrites[];
extern const tn_rewrite tn_arithmetic_rewrites[];
extern const tn_rewrite tn_matrix_rewrites[];
extern const tn_rewrite tn_movement_rewrites[];
extern const tn_rewrite tn_recurrence_rewrites[];
extern const tn_rewrite tn_index_rewrites[];
extern const tn_rewrite tn_rank_rewrites[];
extern const tn_rewrite tn_approximations[];
/* These multiply by zero weights, which is exact only for finite data, as an int8 core has. */
extern const tn_rewrite tn_finite_rewrites[];

/* These replace a node together with its producers. */
extern const tn_rewrite tn_merges[];
extern const tn_rewrite tn_finite_merges[];

/* Makes an element-wise node work in the shape that a rewrite left its input in, so that the views
 * between two rewritten nodes cancel. */
extern const tn_rewrite tn_follow_views;

/* Whether the node, which may be NULL, is a Reshape, Flatten, Squeeze or Unsqueeze. */
bool tn_is_view(const tn_node *node);

/* `summary` tells a user what the rewrite does. */
#define TN_REWRITE(op, function, summary) {(op), {#function, function, false}, (summary)}
#define TN_APPROXIMATION(op, function, summary) {(op), {#function, function, true}, (summary)}
#define TN_END_OF_REWRITES {NULL, {NULL, NULL, false}, NULL}

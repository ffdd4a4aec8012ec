/* Moving one node into another layout, by its traits.
 *
 * A layout is a list of `places`: axis i of the tensor as written lies at places[i]. So a Transpose
 * by that list leads back from it. */
#pragma once

#include "ops/builder.h"

/* Whether the node, which may be NULL, can work on operands of that rank in this layout. */
bool tn_works_in_layout(const tn_node *node, const int64_t *places, int rank);
/* Whether that input has the layout, and is no list of axes, amount or single number. */
bool tn_has_layout(const tn_node *node, int input);
/* Whether its results have the layout too. They do not if it drops axes. */
bool tn_keeps_layout(const tn_node *node, int rank);

/* What `value`, which may be NULL, was led back from if that is in this layout; otherwise NULL. */
tn_value *tn_held_in_layout(const tn_value *value, const int64_t *places, int rank);
/* `x` in the layout. One of fewer axes than `rank` is taken as broadcasting to that. */
tn_value *tn_to_layout(tn_builder *b, tn_value *x, const int64_t *places, int rank);
/* Makes a copy of the node that works in the layout, and gives its results; NULL after failure. */
tn_value **tn_emit_in_layout(tn_builder *b, const tn_node *node, const int64_t *places, int rank);

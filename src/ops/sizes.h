/* Turning dimensions, which may be symbols, into values and reshapes. */
#pragma once

#include "ops/builder.h"

/* a `op` b, for any operation but TN_DIM_SYMBOL. */
tn_dim tn_dim_apply(tn_dims *dims, tn_dim_op op, tn_dim a, tn_dim b);

/* An int64 list that holds `sizes` when the model runs. A symbol is read from the shape of a graph
 * input or of an input of the node being replaced; the rule gives up if none has it. */
tn_value *tn_sizes_value(tn_builder *b, const tn_dim *sizes, int count);
/* The same for one size, as a scalar. */
tn_value *tn_size_value(tn_builder *b, tn_dim size);

/* Gives `x` that shape, through a constant with 0 and -1 where that can say it. */
tn_value *tn_reshape_sizes(tn_builder *b, tn_value *x, const tn_dim *sizes, int count);

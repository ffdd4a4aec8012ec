/* Following the elements of small integer tensors while compiling, so that computed shapes resolve.
 *
 * Each function is the last step of an inference function, and does nothing at run time. */
#pragma once

#include "ops/op.h"

/* One element of the output from the matching element of each input. */
typedef tn_dim (*tn_symbol_fn)(tn_dims *dims, const tn_dim *operands);

/* For an element-wise operator of at most three inputs. */
tn_status tn_compute_symbols(tn_call *c, tn_symbol_fn compute);
/* The same, after inferring the broadcast shape. */
tn_status tn_broadcast_symbols(tn_call *c, tn_symbol_fn compute);

/* For an operator that only moves the elements of its first `moved` inputs: runs its kernel on
 * their symbols. The kernel must not ask for memory. */
tn_status tn_move_symbols(tn_call *c, tn_kernel_fn kernel, int moved);

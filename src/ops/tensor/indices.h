/* Turning the indices of the gather and scatter operators into checked positions in their data. */
#pragma once

#include "ops/op.h"

/* Counts an index from the front, or refuses it. */
static inline tn_status tn_check_index(tn_call *c, int64_t *index, int64_t size, int axis)
{
    if (*index < -size || *index >= size)
        return tn_bad_data(c, "index %" PRId64 " is outside axis %d, whose size is %" PRId64,
                           *index, axis, size);
    *index += *index < 0 ? size : 0;
    return TN_OK;
}

/* In all that follows, input 0 is the data and input 1 the indices. */

/* Receives the positions that items `first` to `first + count` point at. */
typedef void (*tn_positions_fn)(void *context, size_t first, size_t count,
                                const int64_t *positions);

/* For GatherElements and ScatterElements: an item is an index, and positions count elements. */
tn_status tn_check_element_indices(tn_call *c);
tn_status tn_visit_elements(tn_call *c, tn_positions_fn visit, void *context);

/* For GatherND and ScatterND: an item is a tuple of indices, and positions count the slices that
 * tuples select. `slices` gets the shape of all those together, as far as it is known. */
tn_status tn_infer_slices(tn_call *c, int64_t batch_dims, tn_tensor *slices);
size_t tn_slice_length(const tn_call *c, int batch_dims); /* in elements */
tn_status tn_visit_slices(tn_call *c, int batch_dims, tn_positions_fn visit, void *context);
/* The rule for opsets before 29, where those two take no int32 indices. */
void tn_tuples_as_int64(tn_builder *b, const tn_node *node);

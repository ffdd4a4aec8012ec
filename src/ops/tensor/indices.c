/* Index checks shared by the gather and scatter operators. */
#include "ops/tensor/indices.h"

#include "ops/formula.h"
#include "ops/tensor/common.h"
#include "ops/tensor/lanes.h"

tn_status tn_check_element_indices(tn_call *c)
{
    const tn_tensor *data = c->in[0], *indices = c->in[1];
    if (data->rank == TN_UNKNOWN_RANK || indices->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    int indexed;
    TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), data->rank, &indexed));
    bool fits = data->rank == indices->rank;
    for (int axis = 0; axis < data->rank && fits; axis++)
        fits = axis == indexed || data->dims[axis] < 0 || indices->dims[axis] <= data->dims[axis];
    if (!fits)
        return tn_bad_node(c, "indices %s must fit inside the data %s on every axis but %d",
                           tn_tensor_label(c->dims, indices).text,
                           tn_tensor_label(c->dims, data).text, indexed);
    return TN_OK;
}

tn_status tn_visit_elements(tn_call *c, tn_positions_fn visit, void *context)
{
    const tn_tensor *data = c->in[0], *indices = c->in[1];
    int indexed = tn_checked_axis(c, data->rank), last = data->rank - 1;
    int64_t strides[TN_MAX_RANK], positions[TN_BLOCK];
    tn_strides(data, strides);
    tn_view rows; /* where each row of indices starts in the data, were its indices 0 */
    tn_view_begin(&rows, NULL, 1);
    for (int axis = 0; axis < last; axis++)
        tn_view_add_axis(&rows, indices->dims[axis], axis == indexed ? 0 : strides[axis]);

    size_t width = (size_t)indices->dims[last], total = tn_count(indices), count;
    int64_t size = data->dims[indexed], stride = strides[indexed], step = indexed == last ? 0 : 1;
    for (size_t first = 0; first < total; first += count) {
        TN_TRY(tn_check_interrupt(c));
        size_t column = first % width;
        int64_t start = tn_view_offset(&rows, first / width) + (int64_t)column * step;
        count = TN_MIN(TN_BLOCK, width - column);
        tn_load_ints(indices->dtype, indices->data, first, count, positions);
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++, start += step) {
            if (__builtin_expect((uint64_t)positions[i] >= (uint64_t)size, 0))
                TN_TRY(tn_check_index(c, &positions[i], size, indexed));
            positions[i] = start + positions[i] * stride;
        }
        visit(context, first, count, positions);
    }
    return TN_OK;
}

tn_status tn_infer_slices(tn_call *c, int64_t batch_dims, tn_tensor *slices)
{
    const tn_tensor *data = c->in[0], *indices = c->in[1];
    if (data->rank == TN_UNKNOWN_RANK || indices->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    bool fits = batch_dims >= 0 && batch_dims < TN_MIN(data->rank, indices->rank);
    tn_dim depth = fits ? indices->dims[indices->rank - 1] : 0;
    fits = fits && depth <= data->rank - batch_dims;
    for (int axis = 0; axis < batch_dims && fits; axis++)
        fits = !tn_dim_differs(data->dims[axis], indices->dims[axis]);
    if (!fits)
        return tn_bad_node(c, "indices %s do not fit the data %s, with %" PRId64 " batch axes",
                           tn_tensor_label(c->dims, indices).text,
                           tn_tensor_label(c->dims, data).text, batch_dims);
    if (depth < 0)
        return TN_OK;

    int first_whole = (int)(batch_dims + depth);
    TN_TRY(tn_check_rank(c, indices->rank - 1 + data->rank - first_whole));
    tn_set_shape(slices, indices->rank - 1, indices->dims);
    for (int axis = first_whole; axis < data->rank; axis++)
        slices->dims[slices->rank++] = data->dims[axis];
    return TN_OK;
}

static int tuple_length(const tn_call *c)
{
    return (int)c->in[1]->dims[c->in[1]->rank - 1];
}

size_t tn_slice_length(const tn_call *c, int batch_dims)
{
    return tn_count_between(c->in[0], batch_dims + tuple_length(c), c->in[0]->rank);
}

tn_status tn_visit_slices(tn_call *c, int batch_dims, tn_positions_fn visit, void *context)
{
    const tn_tensor *data = c->in[0], *indices = c->in[1];
    int depth = tuple_length(c);
    size_t total = tn_count_between(indices, 0, indices->rank - 1);
    size_t per_batch = tn_count_between(indices, batch_dims, indices->rank - 1);
    int64_t positions[TN_BLOCK], tuple[TN_MAX_RANK];
    for (size_t first = 0; first < total; first += TN_BLOCK) {
        TN_TRY(tn_check_interrupt(c));
        size_t count = TN_MIN(TN_BLOCK, total - first);
        for (size_t i = 0; i < count; i++) {
            tn_load_ints(indices->dtype, indices->data, (first + i) * (size_t)depth, (size_t)depth,
                         tuple);
            positions[i] = batch_dims ? (int64_t)((first + i) / per_batch) : 0;
            for (int k = 0; k < depth; k++) {
                int64_t size = data->dims[batch_dims + k];
                TN_TRY(tn_check_index(c, &tuple[k], size, batch_dims + k));
                positions[i] = positions[i] * size + tuple[k];
            }
        }
        visit(context, first, count, positions);
    }
    return TN_OK;
}

void tn_tuples_as_int64(tn_builder *b, const tn_node *node)
{
    if (tn_input(node, 1)->tensor.dtype != TN_INT32)
        return;
    tn_value *tuples = tn_cast(b, tn_input(node, 1), TN_INT64);
    tn_inputs inputs = TN_IN(tn_input(node, 0), tuples, tn_input(node, 2));
    inputs.count = node->input_count < 3 ? 2 : 3;
    tn_emit_instead(b, node, node->type, inputs, tn_attrs_of(node));
}

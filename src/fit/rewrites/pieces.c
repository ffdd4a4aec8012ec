/* Rewrites that cut a tensor into pieces along one axis and join them again, for targets that have
 * Split and Concat but no operator that indexes. */
#include "fit/rewrites/pieces.h"

tn_value **tn_split_into(tn_builder *b, tn_value *x, int axis, const int64_t *sizes, int count)
{
    tn_value **pieces = tn_builder_allocate(b, (size_t)count, sizeof(tn_value *));
    if (pieces && count == 1)
        pieces[0] = x;
    else if (pieces)
        tn_emit_many(b, "Split", TN_IN(x, tn_int_list(b, sizes, count)),
                     TN_ATTRS(tn_int("axis", axis)), pieces, count);
    return b->status == TN_OK ? pieces : NULL;
}

tn_value **tn_split_evenly(tn_builder *b, tn_value *x, int axis, int64_t count)
{
    if (count > TN_MOST_PIECES)
        tn_builder_fail(b, TN_UNSUPPORTED, "it would be cut into more than %d pieces",
                        TN_MOST_PIECES);
    int64_t *sizes = tn_builder_allocate(b, (size_t)count, sizeof *sizes);
    if (!sizes || b->status != TN_OK)
        return NULL;
    for (int64_t i = 0; i < count; i++)
        sizes[i] = x->tensor.dims[axis] / count;
    return tn_split_into(b, x, axis, sizes, (int)count);
}

tn_value *tn_join(tn_builder *b, tn_value *const *pieces, int64_t count, int axis)
{
    if (!pieces)
        return &b->placeholder;
    return count == 1 ? pieces[0] : tn_concat(b, (tn_inputs){pieces, (int)count}, axis);
}

/* ---- Indexing ---- */

static void slice_as_split(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_slicing s;
    if (!tn_is_fixed(x) || !tn_is_fixed(node->outputs[0]) || !tn_read_slicing(b, node, &s) ||
        s.count != 1 || s.steps[0] != 1)
        return;
    int axis = (int)s.axes[0];
    int64_t size = x->tensor.dims[axis], taken = node->outputs[0]->tensor.dims[axis];
    int64_t before = TN_MAX(s.starts[0] < 0 ? s.starts[0] + size : s.starts[0], 0);
    int64_t sizes[] = {before, taken, size - before - taken};
    int first = before == 0, count = 2 - first + (sizes[2] > 0);
    tn_value **pieces = tn_split_into(b, x, axis, sizes + first, count);
    if (pieces)
        tn_set_output(b, 0, pieces[1 - first]);
}

static void gather_as_pieces(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *indices = node->inputs[1];
    if (!tn_is_fixed(x) || indices->tensor.rank != 1 || !tn_is_fixed(indices) ||
        indices->tensor.dims[0] > TN_MOST_PIECES || !tn_constant_data(b, indices))
        return;
    int axis = tn_axis(b, x, tn_attr_int(node, "axis"));
    int64_t size = x->tensor.dims[axis], count = indices->tensor.dims[0];
    tn_value **pieces = tn_split_evenly(b, x, axis, size);
    tn_value **picked = tn_builder_allocate(b, (size_t)count, sizeof(tn_value *));
    for (int64_t i = 0; pieces && picked && i < count; i++) {
        int64_t index = tn_get_int(&indices->tensor, (size_t)i);
        if (index < -size || index >= size)
            return;
        picked[i] = pieces[(index + size) % size];
    }
    if (pieces)
        tn_set_output(b, 0, tn_join(b, picked, count, axis));
}

static void slice_as_gather(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_slicing s;
    if (!tn_is_fixed(x) || !tn_is_fixed(node->outputs[0]) || !tn_read_slicing(b, node, &s) ||
        s.count != 1 || s.steps[0] == 1)
        return;
    tn_value *all = tn_iota(b, tn_int_scalar(b, TN_INT64, x->tensor.dims[s.axes[0]]));
    int64_t axis = s.axes[0];
    s.axes[0] = 0;
    tn_set_output(b, 0, tn_gather(b, x, tn_slice_one(b, all, &s, 0), axis));
}

static void tile_as_concat(tn_builder *b, const tn_node *node)
{
    int64_t repeats[TN_MAX_RANK];
    tn_value *x = node->inputs[0];
    int rank = tn_constant_ints(b, node->inputs[1], repeats, TN_MAX_RANK);
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (repeats[axis] < 1 || repeats[axis] > TN_MOST_PIECES)
            return;
        tn_value **copies = tn_builder_allocate(b, (size_t)repeats[axis], sizeof(tn_value *));
        for (int64_t i = 0; copies && i < repeats[axis]; i++)
            copies[i] = x;
        x = tn_join(b, copies, repeats[axis], axis);
    }
    if (rank >= 0)
        tn_set_output(b, 0, x);
}

/* ---- Arithmetic along one axis ---- */

static tn_value **split_along_its_axis(tn_builder *b, const tn_node *node, int *axis)
{
    unsigned axes;
    tn_value *x = node->inputs[0];
    if (!tn_is_fixed(x) || x->tensor.dtype != TN_FLOAT32 || !tn_worked_axes(node, &axes) ||
        __builtin_popcount(axes) != 1)
        return NULL;
    *axis = __builtin_ctz(axes);
    return tn_split_evenly(b, x, *axis, x->tensor.dims[*axis]);
}

static void product_of_pieces(tn_builder *b, const tn_node *node)
{
    int axis;
    tn_value **pieces = split_along_its_axis(b, node, &axis);
    for (int64_t i = 1; pieces && i < node->inputs[0]->tensor.dims[axis]; i++)
        pieces[0] = tn_mul(b, pieces[0], pieces[i]);
    if (pieces)
        tn_set_viewed_output(b, node, pieces[0]);
}

static void running_sum_of_pieces(tn_builder *b, const tn_node *node)
{
    int axis;
    tn_value **pieces =
        tn_attr_int(node, "exclusive") ? NULL : split_along_its_axis(b, node, &axis);
    if (!pieces)
        return;
    int64_t count = node->inputs[0]->tensor.dims[axis],
            step = tn_attr_int(node, "reverse") ? -1 : 1;
    for (int64_t i = step > 0 ? 1 : count - 2; i >= 0 && i < count; i += step)
        pieces[i] = tn_add(b, pieces[i - step], pieces[i]);
    tn_set_output(b, 0, tn_join(b, pieces, count, axis));
}

const tn_rewrite tn_piece_rewrites[] = {TN_REWRITE("Slice", slice_as_split, NULL),
                                        TN_REWRITE("Slice", slice_as_gather, NULL),
                                        TN_REWRITE("Gather", gather_as_pieces, NULL),
                                        TN_REWRITE("Tile", tile_as_concat, NULL),
                                        TN_REWRITE("ReduceProd", product_of_pieces, NULL),
                                        TN_REWRITE("CumSum", running_sum_of_pieces, NULL),
                                        TN_END_OF_REWRITES};

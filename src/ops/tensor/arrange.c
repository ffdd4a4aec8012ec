/* Operators that reorder or repeat whole axes: Transpose, Expand, Tile and the block shuffles. */
#include "ops/tensor/common.h"
#include "ops/tensor/symbols.h"
#include "ops/tensor/view.h"

/* Without `perm`, the axes are reversed. */
static tn_status read_permutation(tn_call *c, int rank, int64_t *perm)
{
    size_t count;
    const int64_t *given = tn_attr_ints(c->node, "perm", &count);
    if (count != 0 && count != (size_t)rank)
        return tn_bad_node(c, "'perm' has %zu items, but the input has %d axes", count, rank);
    for (int axis = 0; axis < rank; axis++)
        perm[axis] = count ? given[axis] : rank - 1 - axis;
    tn_axis_set all;
    return tn_check_axes(c, perm, rank, rank, &all);
}

static tn_status run_transpose(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    int64_t perm[TN_MAX_RANK], strides[TN_MAX_RANK];
    TN_TRY(read_permutation(c, in->rank, perm));
    tn_strides(in, strides);
    tn_view view;
    tn_view_begin(&view, in->data, tn_element_size(in));
    for (int axis = 0; axis < in->rank; axis++)
        tn_view_add_axis(&view, in->dims[perm[axis]], strides[perm[axis]]);
    tn_view_copy(c->pool, &view, c->out[0]->data);
    return TN_OK;
}

static tn_status infer_transpose(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    if (in->rank == TN_UNKNOWN_RANK) {
        size_t count;
        tn_attr_ints(c->node, "perm", &count);
        TN_TRY(tn_check_rank(c, (int64_t)count));
        tn_set_rank(c->out[0], count ? (int)count : TN_UNKNOWN_RANK);
        return TN_OK;
    }
    int64_t perm[TN_MAX_RANK];
    TN_TRY(read_permutation(c, in->rank, perm));
    tn_set_rank(c->out[0], in->rank);
    for (int axis = 0; axis < in->rank; axis++)
        c->out[0]->dims[axis] = in->dims[perm[axis]];
    return tn_move_symbols(c, run_transpose, 1);
}

/* Reads a list of sizes or counts. */
static tn_status read_sizes(tn_call *c, const char *name, tn_dim *sizes, int *count)
{
    TN_TRY(tn_read_list(c, 1, name, sizes, TN_MAX_RANK, count));
    for (int i = 0; i < *count; i++)
        if (tn_dim_is_number(sizes[i]) && sizes[i] < 0)
            return tn_bad_node(c, "'%s' is %s, but no item may be negative", name,
                               tn_shape_label(c->dims, *count, sizes).text);
    return TN_OK;
}

static tn_status run_expand(tn_call *c)
{
    tn_view view;
    tn_view_broadcast(&view, c->in[0], c->out[0]);
    tn_view_copy(c->pool, &view, c->out[0]->data);
    return TN_OK;
}

static tn_status infer_expand(tn_call *c)
{
    tn_tensor wanted = {.dtype = c->in[0]->dtype};
    TN_TRY(read_sizes(c, "shape", wanted.dims, &wanted.rank));
    if (wanted.rank < 0 || c->in[0]->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    tn_set_shape(c->out[0], c->in[0]->rank, c->in[0]->dims);
    TN_TRY(tn_broadcast_with(c, c->out[0], &wanted));
    return tn_move_symbols(c, run_expand, 1);
}

static tn_status run_tile(tn_call *c)
{
    const tn_tensor *in = c->in[0], *out = c->out[0];
    int64_t strides[TN_MAX_RANK];
    tn_strides(in, strides);
    tn_view view;
    tn_view_begin(&view, in->data, tn_element_size(in));
    for (int axis = 0; axis < in->rank; axis++) {
        tn_view_add_axis(&view, out->dims[axis] / in->dims[axis], 0);
        tn_view_add_axis(&view, in->dims[axis], strides[axis]);
    }
    tn_view_copy(c->pool, &view, out->data);
    return TN_OK;
}

static tn_status infer_tile(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    tn_dim repeats[TN_MAX_RANK];
    int count;
    TN_TRY(read_sizes(c, "repeats", repeats, &count));
    tn_set_rank(c->out[0], TN_MAX(in->rank, count));
    if (in->rank == TN_UNKNOWN_RANK || count < 0)
        return TN_OK;
    if (count != in->rank)
        return tn_bad_node(c, "'repeats' has %d items, but the input has %d axes", count, in->rank);
    for (int axis = 0; axis < count; axis++)
        c->out[0]->dims[axis] = tn_dim_mul(c->dims, in->dims[axis], repeats[axis]);
    return tn_move_symbols(c, run_tile, 1);
}

/* Puts a new axis before each one that repeats, expands it, and merges the two. */
static void tile_as_expand(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    int64_t repeats[TN_MAX_RANK], new_axes[TN_MAX_RANK], spread[2 * TN_MAX_RANK];
    int rank = tn_fixed_list(b, tn_input(node, 1), "repeats", repeats, TN_MAX_RANK);
    int added = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (repeats[axis] != 1) {
            new_axes[added] = axis + added;
            spread[axis + added++] = repeats[axis];
        }
        spread[axis + added] = 1;
    }
    if (rank + added > TN_MAX_RANK)
        return;
    if (added > 0) {
        tn_value *shape = tn_mul(b, tn_shape_of(b, x), tn_input(node, 1));
        tn_value *opened = tn_unsqueeze(b, x, new_axes, added);
        tn_value *repeated = tn_binary(b, "Expand", opened, tn_int_list(b, spread, rank + added));
        x = tn_reshape_to(b, repeated, shape);
    }
    tn_set_output(b, 0, x);
}

/* The four sizes of an image, each as a list of one, and the side of a block. */
typedef struct blocks {
    tn_value *batch, *channels, *height, *width, *side;
} blocks;

static blocks read_blocks(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    int64_t side = tn_attr_int(node, "blocksize");
    if (side < 1 || side > INT32_MAX)
        tn_builder_fail(b, TN_INVALID_MODEL,
                        "'blocksize' is %" PRId64 ", but must be a positive size", side);
    if (x->tensor.rank != TN_UNKNOWN_RANK && x->tensor.rank != 4)
        tn_builder_fail(b, TN_INVALID_MODEL, "the input has %d axes, but needs 4", x->tensor.rank);
    blocks image;
    image.batch = tn_size_list(b, x, 0, 1);
    image.channels = tn_size_list(b, x, 1, 2);
    image.height = tn_size_list(b, x, 2, 3);
    image.width = tn_size_list(b, x, 3, 4);
    image.side = tn_int_list(b, &side, 1);
    return image;
}

/* Reshapes to six axes, permutes them, and reshapes to four. */
static void shuffle(tn_builder *b, const tn_node *node, tn_inputs opened, const int64_t perm[6],
                    tn_inputs closed)
{
    tn_value *x = tn_reshape_to(b, tn_input(node, 0), tn_concat(b, opened, 0));
    x = tn_transpose(b, x, perm, 6);
    tn_set_output(b, 0, tn_reshape_to(b, x, tn_concat(b, closed, 0)));
}

static void depth_to_space_as_transpose(tn_builder *b, const tn_node *node)
{
    blocks x = read_blocks(b, node);
    tn_value *depth = tn_div(b, x.channels, tn_mul(b, x.side, x.side));
    tn_value *height = tn_mul(b, x.height, x.side);
    tn_value *width = tn_mul(b, x.width, x.side);
    tn_inputs closed = TN_IN(x.batch, depth, height, width);
    if (tn_attr_is(node, "mode", "CRD"))
        shuffle(b, node, TN_IN(x.batch, depth, x.side, x.side, x.height, x.width),
                (const int64_t[]){0, 1, 4, 2, 5, 3}, closed);
    else
        shuffle(b, node, TN_IN(x.batch, x.side, x.side, depth, x.height, x.width),
                (const int64_t[]){0, 3, 4, 1, 5, 2}, closed);
}

static void space_to_depth_as_transpose(tn_builder *b, const tn_node *node)
{
    blocks x = read_blocks(b, node);
    tn_value *depth = tn_mul(b, x.channels, tn_mul(b, x.side, x.side));
    tn_value *height = tn_div(b, x.height, x.side);
    tn_value *width = tn_div(b, x.width, x.side);
    shuffle(b, node, TN_IN(x.batch, x.channels, height, x.side, width, x.side),
            tn_attr_is(node, "mode", "CRD") ? (const int64_t[]){0, 1, 3, 5, 2, 4}
                                            : (const int64_t[]){0, 3, 5, 1, 2, 4},
            TN_IN(x.batch, depth, height, width));
}

static const tn_op ops[] = {
    {.name = "Transpose",
     .since = 1,
     .traits = TN_SELECTS,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_transpose,
     .run = run_transpose},
    {.name = "Expand",
     .since = 8,
     .traits = TN_SELECTS,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_expand,
     .run = run_expand},
    {.name = "Tile",
     .since = 6,
     .traits = TN_SELECTS,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_tile,
     .run = run_tile,
     .rules = {TN_RULE(tile_as_expand)}},
    {.name = "DepthToSpace",
     .since = 1,
     .traits = TN_SELECTS,
     .rules = {TN_RULE(depth_to_space_as_transpose)}},
    {.name = "SpaceToDepth",
     .since = 1,
     .traits = TN_SELECTS,
     .rules = {TN_RULE(space_to_depth_as_transpose)}},
};

TN_OP_FAMILY(tn_arrange_ops, ops);

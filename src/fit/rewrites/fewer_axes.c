/* Rewrites that join the axes which a node treats alike, for targets that limit the rank. */
#include "fit/rewrites/common.h"

/* ---- Nodes that work along one run of axes ---- */

typedef enum frame_kind {
    LEAN,          /* (outer, run, inner), without an outer or inner size of 1 */
    ALONG_ROWS,    /* (1, outer, run, inner) */
    ALONG_CHANNELS /* (outer, run, inner, 1) */
} frame_kind;

typedef struct frame {
    tn_tensor shape;
    int first, end; /* the run, in the node's own axes */
    int axis;       /* where it lies in the frame */
} frame;

static bool read_frame(const tn_node *node, frame_kind kind, frame *f)
{
    unsigned axes;
    bool has_run = tn_has_trait(node, TN_ALONG_AXIS | TN_REDUCES) || tn_is(node, "Gather") ||
                   tn_is(node, "Slice") || tn_is(node, "Pad") || tn_is(node, "CumSum");
    if (!has_run || !tn_is_fixed(node->inputs[0]) || !tn_worked_axes(node, &axes) || !axes)
        return false;
    const tn_tensor *x = &node->inputs[0]->tensor;
    f->first = __builtin_ctz(axes);
    f->end = f->first + __builtin_popcount(axes);
    if (axes != (1U << f->end) - (1U << f->first) ||
        (f->end > f->first + 1 && !tn_has_trait(node, TN_REDUCES)))
        return false;
    int64_t outer = (int64_t)tn_count_between(x, 0, f->first);
    int64_t run = (int64_t)tn_count_between(x, f->first, f->end);
    int64_t inner = (int64_t)tn_count_between(x, f->end, x->rank);
    f->axis = kind == ALONG_ROWS ? 2 : kind == ALONG_CHANNELS || outer > 1 || inner == 1;
    f->shape =
        (tn_tensor){.rank = kind == LEAN ? f->axis + 1 + (inner > 1) : 4, .dims = {1, 1, 1, 1}};
    f->shape.dims[TN_MAX(f->axis - 1, 0)] = outer;
    f->shape.dims[f->axis] = run;
    f->shape.dims[f->axis + 1] = inner;
    return !tn_shape_same(&f->shape, x) || f->axis != f->first;
}

static tn_value *in_frame(tn_builder *b, const frame *f, tn_value *x)
{
    tn_tensor shape = f->shape;
    if (!tn_is_fixed(x))
        tn_builder_fail(b, TN_UNSUPPORTED, "its sizes are not fixed, or are 0");
    else
        shape.dims[f->axis] = (int64_t)tn_count_between(&x->tensor, f->first, f->end);
    return tn_view(b, x, shape.dims, shape.rank);
}

static tn_value *pad_in_frame(tn_builder *b, const tn_node *node, const frame *f, tn_value *x)
{
    int64_t own[2 * TN_MAX_RANK], pads[2 * TN_MAX_RANK] = {0};
    int rank = node->inputs[0]->tensor.rank;
    if (tn_input(node, 3) || tn_constant_ints(b, node->inputs[1], own, 2 * rank) != 2 * rank)
        return NULL;
    pads[f->axis] = own[f->first];
    pads[f->shape.rank + f->axis] = own[rank + f->first];
    tn_value *list = tn_int_list(b, pads, 2 * f->shape.rank);
    return tn_emit(b, "Pad", TN_IN(x, list, tn_input(node, 2)), tn_attrs_of(node));
}

/* For those that name the axis in an input. */
static tn_value *emit_listed(tn_builder *b, const tn_node *node, const frame *f, tn_value *x)
{
    tn_slicing s;
    if (tn_is(node, "Pad"))
        return pad_in_frame(b, node, f, x);
    if (tn_is(node, "CumSum"))
        return tn_emit(b, "CumSum", TN_IN(x, tn_int_scalar(b, TN_INT64, f->axis)),
                       tn_attrs_of(node));
    if (!tn_is(node, "Slice"))
        return tn_reduce(b, node->type, x, TN_INTS(f->axis), TN_KEEP_DIMS);
    if (!tn_read_slicing(b, node, &s))
        return NULL;
    s.axes[0] = f->axis;
    return tn_slice_one(b, x, &s, 0);
}

static void compute_along_run(tn_builder *b, const tn_node *node, frame_kind kind)
{
    frame f;
    if (!read_frame(node, kind, &f) || !tn_is_fixed(node->outputs[0]))
        return;
    tn_value **inputs = tn_builder_allocate(b, (size_t)node->input_count, sizeof(tn_value *));
    tn_value **outputs = tn_builder_allocate(b, (size_t)node->output_count, sizeof(tn_value *));
    if (!inputs || !outputs)
        return;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = i == 0 || tn_has_trait(node, TN_JOINS) ? in_frame(b, &f, node->inputs[i])
                                                           : node->inputs[i];
    if (tn_attr_find(node, "axis"))
        tn_emit_many(b, node->type, (tn_inputs){inputs, node->input_count},
                     tn_attrs_with(b, node, TN_ATTRS(tn_int("axis", f.axis))), outputs,
                     node->output_count);
    else
        outputs[0] = emit_listed(b, node, &f, inputs[0]);
    for (int i = 0; i < node->output_count && outputs[i]; i++) {
        const tn_tensor *out = &node->outputs[i]->tensor;
        tn_set_output(b, i, tn_view(b, outputs[i], out->dims, out->rank));
    }
}

static void compute_on_fewest_axes(tn_builder *b, const tn_node *node)
{
    compute_along_run(b, node, LEAN);
}

static void compute_along_rows(tn_builder *b, const tn_node *node)
{
    compute_along_run(b, node, ALONG_ROWS);
}

static void compute_along_channels(tn_builder *b, const tn_node *node)
{
    compute_along_run(b, node, ALONG_CHANNELS);
}

/* ---- Nodes that work along several ---- */

/* These two apply a function to a sum, so they cannot be applied twice. */
static void reduce_axis_by_axis(tn_builder *b, const tn_node *node)
{
    unsigned axes;
    tn_value *x = tn_input(node, 0);
    if (!tn_has_trait(node, TN_REDUCES) || tn_is_one_of(node, "ReduceSumSquare ReduceLogSum") ||
        !tn_is_fixed(x) || x->tensor.dtype != TN_FLOAT32 || !tn_worked_axes(node, &axes) ||
        __builtin_popcount(axes) < 2)
        return;
    for (int axis = x->tensor.rank - 1; axis >= 0; axis--)
        if (axes >> axis & 1)
            x = tn_reduce(b, node->type, x, TN_INTS(axis), TN_KEEP_DIMS);
    tn_set_viewed_output(b, node, x);
}

static void pad_axis_by_axis(tn_builder *b, const tn_node *node)
{
    unsigned axes;
    int64_t own[2 * TN_MAX_RANK];
    tn_value *x = node->inputs[0];
    int rank = x->tensor.rank;
    if (tn_input(node, 3) || !tn_worked_axes(node, &axes) || __builtin_popcount(axes) < 2)
        return;
    tn_constant_ints(b, node->inputs[1], own, 2 * rank);
    for (int axis = 0; axis < rank; axis++) {
        int64_t pads[2 * TN_MAX_RANK] = {0};
        pads[axis] = own[axis];
        pads[rank + axis] = own[rank + axis];
        if (axes >> axis & 1)
            x = tn_emit(b, "Pad", TN_IN(x, tn_int_list(b, pads, 2 * rank), tn_input(node, 2)),
                        tn_attrs_of(node));
    }
    tn_set_output(b, 0, x);
}

static void transpose_on_fewest_axes(tn_builder *b, const tn_node *node)
{
    const tn_tensor *x = &node->inputs[0]->tensor;
    if (!tn_is_fixed(node->inputs[0]))
        return;
    /* Each run of the result's axes, as its size and its stride in the input. */
    int64_t perm[TN_MAX_RANK], sizes[TN_MAX_RANK], strides[TN_MAX_RANK], shape[TN_MAX_RANK];
    int count = 0;
    tn_read_perm(node, perm);
    for (int i = 0; i < x->rank; i++) {
        int64_t size = x->dims[perm[i]];
        int64_t stride = (int64_t)tn_count_between(x, (int)perm[i] + 1, x->rank);
        if (size == 1)
            continue;
        if (count == 0 || strides[count - 1] != size * stride)
            sizes[count++] = 1;
        sizes[count - 1] *= size;
        strides[count - 1] = stride;
    }
    for (int i = 0; i < count; i++) {
        perm[i] = 0;
        for (int k = 0; k < count; k++)
            perm[i] += strides[k] > strides[i];
        shape[perm[i]] = sizes[i];
    }
    if (count > 1 && count < x->rank)
        tn_set_viewed_output(
            b, node, tn_transpose(b, tn_view(b, node->inputs[0], shape, count), perm, count));
}

/* ---- Element-wise nodes ---- */

/* Neighbours can be joined if each operand varies along both, or along neither. */
static void compute_on_joined_axes(tn_builder *b, const tn_node *node, int least_rank)
{
    if (!tn_can_change_frame(node))
        return;
    const tn_tensor *out = &node->outputs[0]->tensor;
    tn_dim sizes[2 * TN_MAX_RANK], *first = sizes + TN_MAX_RANK;
    int rank = 0;
    for (int axis = out->rank - 1, last_varying = -1; axis >= 0; axis--) {
        int varying = 0;
        for (int i = 0; i < node->input_count; i++) {
            const tn_tensor *x = node->inputs[i] ? &node->inputs[i]->tensor : &(tn_tensor){0};
            int own = axis - (out->rank - x->rank);
            varying |= (own >= 0 && x->dims[own] != 1) << i;
        }
        if (out->dims[axis] == 1)
            continue;
        if (varying != last_varying)
            first[-++rank] = 1;
        first[-rank] *= out->dims[axis];
        last_varying = varying;
    }
    while (rank < least_rank)
        first[-++rank] = 1;
    tn_tensor shape = {0};
    tn_set_shape(&shape, rank, first - rank);
    tn_compute_in_frame(b, node, &shape);
}

static void broadcast_on_fewest_axes(tn_builder *b, const tn_node *node)
{
    compute_on_joined_axes(b, node, 2);
}

static void broadcast_on_four_axes(tn_builder *b, const tn_node *node)
{
    compute_on_joined_axes(b, node, 4);
}

const tn_rewrite tn_fewer_axes_rewrites[] = {
    TN_RESTATEMENT("Softmax", compute_on_fewest_axes, "it works on fewer axes"),
    TN_RESTATEMENT("LogSoftmax", compute_on_fewest_axes, "it works on fewer axes"),
    TN_REWRITE(NULL, broadcast_on_fewest_axes, "it works on fewer axes"),
    TN_REWRITE(NULL, broadcast_on_four_axes, "it works on four axes"),
    TN_REWRITE(NULL, compute_on_fewest_axes, "it works on fewer axes"),
    TN_REWRITE(NULL, compute_along_rows, "it works on four axes"),
    TN_REWRITE(NULL, compute_along_channels, "it works on four axes"),
    TN_REWRITE("Transpose", transpose_on_fewest_axes, "it works on fewer axes"),
    TN_REWRITE(NULL, reduce_axis_by_axis, "it reduces one axis at a time"),
    TN_REWRITE("Pad", pad_axis_by_axis, "it pads one axis at a time"),
    TN_END_OF_REWRITES};

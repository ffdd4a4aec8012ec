/* Carries the channels-last order from each convolution through the nodes that follow it. */
#include "cpu/fuse/channels_last.h"

#include <math.h>

#include "cpu/fuse/images.h"
#include "cpu/fuse/int8.h"
#include "cpu/step.h"
#include "cpu/steps/conv.h"
#include "cpu/steps/image.h"
#include "cpu/weights.h"
#include "ops/formula.h"

/* The nodes to look through for one that gains from the order. */
#define LOOKAHEAD 64

static tn_value *moved_from(const tn_value *value, bool from_last)
{
    const tn_node *node = tn_made_by(value, "Transpose");
    int rank = node ? value->tensor.rank : 0, perm[TN_MAX_RANK];
    if (!tn_is_image_rank(rank) || node->inputs[0]->tensor.rank != rank)
        return NULL;
    tn_read_perm(node, perm);
    for (int axis = 0; axis < rank; axis++) {
        int64_t moved = tn_axis_when_last(axis, rank);
        if (from_last ? perm[axis] != moved : perm[moved] != axis)
            return NULL;
    }
    return node->inputs[0];
}

tn_value *tn_moved_from_last(const tn_value *value)
{
    return moved_from(value, true);
}

tn_value *tn_moved_from_first(const tn_value *value)
{
    return moved_from(value, false);
}

/* A move of `x` that an earlier node asked for. */
static tn_value *earlier_move(const tn_builder *b, const tn_value *x)
{
    const tn_node *node = b->before->previous;
    for (int left = LOOKAHEAD; node && left > 0; node = node->previous, left--)
        if (tn_is(node, "Transpose") && tn_moved_from_first(node->outputs[0]) == x)
            return node->outputs[0];
    return NULL;
}

tn_value *tn_channels_last(tn_builder *b, tn_value *x, int rank)
{
    static const int64_t leading[] = {0, 1, 2, 3, 4};
    if (x->tensor.rank >= 0 && x->tensor.rank < rank)
        x = tn_unsqueeze(b, x, leading, rank - x->tensor.rank);
    tn_value *known = tn_moved_from_last(x) ? tn_moved_from_last(x) : earlier_move(b, x);
    if (known)
        return known;
    int64_t perm[TN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        perm[tn_axis_when_last(axis, rank)] = axis;
    return tn_transpose(b, x, perm, rank);
}

void tn_substitute_last(tn_builder *b, tn_value *old, tn_value *last)
{
    if (last->tensor.rank == TN_UNKNOWN_RANK)
        tn_set_rank(&last->tensor, old->tensor.rank);
    int rank = last->tensor.rank;
    int64_t perm[TN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        perm[axis] = tn_axis_when_last(axis, rank);
        /* Keeping the old symbols keeps sizes provably equal to those of other branches. */
        if (old->tensor.rank == rank && last->tensor.dims[perm[axis]] < 0)
            last->tensor.dims[perm[axis]] = old->tensor.dims[axis];
    }
    tn_substitute(b, old, tn_transpose(b, last, perm, rank));
}

static bool is_any_of(const tn_node *node, const char *const *types, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (tn_is(node, types[i]))
            return true;
    return false;
}

#define IS_ANY_OF(node, ...) is_any_of((node), TN_LIST_(const char *, __VA_ARGS__))

static bool is_number(const tn_value *x)
{
    return tn_shape_is_known(&x->tensor) && tn_count(&x->tensor) == 1;
}

static bool converts_by_one_scale(const tn_node *node)
{
    return IS_ANY_OF(node, "QuantizeLinear", "DequantizeLinear") && is_number(node->inputs[1]) &&
           tn_attr_int(node, "block_size") == 0;
}

static bool slides_window(const tn_node *node)
{
    return IS_ANY_OF(node, "Conv", "ConvTranspose", "QLinearConv", "ConvInteger", "MaxPool",
                     "AveragePool");
}

static bool is_elementwise(const tn_node *node)
{
    return IS_ANY_OF(node, "Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Neg", "Abs", "Relu",
                     "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Gelu", "Tanh",
                     "Erf", "Exp", "Log", "Sqrt", "Reciprocal", "Sin", "Cos", "Floor", "Round",
                     "Sign", "Equal", "Less", "Not", "And", "Or", "Where", "Cast", "Identity") ||
           converts_by_one_scale(node);
}

/* Whether a convolution, a pool or a Transpose lies ahead, through nodes that can go either way. */
static bool is_wanted_last(const tn_value *value, int *budget)
{
    for (const tn_use *use = value->uses; use && --*budget > 0; use = use->next) {
        const tn_node *node = use->node;
        if (slides_window(node) || IS_ANY_OF(node, "GlobalAveragePool", "InstanceNormalization",
                                             "GroupNormalization", "Transpose"))
            return true;
        if (!is_elementwise(node) && !IS_ANY_OF(node, "BatchNormalization", "Concat", "Split",
                                                "Slice", "Pad", "Resize", "Reshape"))
            continue;
        for (int i = 0; i < node->output_count; i++)
            if (is_wanted_last(node->outputs[i], budget))
                return true;
    }
    return false;
}

static bool gains_from_last(const tn_node *node)
{
    int budget = LOOKAHEAD;
    for (int i = 0; i < node->output_count; i++)
        if (is_wanted_last(node->outputs[i], &budget))
            return true;
    return false;
}

/* Replaces the node by a copy on those inputs, with `attr` in the place of any of its name. */
static void remake(tn_builder *b, tn_node *node, tn_inputs inputs, tn_attr attr)
{
    tn_value **outputs = tn_builder_allocate(b, (size_t)node->output_count, sizeof(tn_value *));
    if (!outputs)
        return;
    if (attr.kind != TN_ATTR_NONE && !tn_node_set_attr(b->module, node, attr))
        tn_builder_fail(b, TN_NO_MEMORY, "out of memory");
    tn_emit_like(b, node, inputs, outputs);
    for (int i = 0; i < node->output_count && node->graph; i++)
        if (node->outputs[i]->uses)
            tn_substitute_last(b, node->outputs[i], outputs[i]);
}

/* For nodes whose inputs all have the axes of the result, or broadcast to them. */
static void carry_through_all(tn_builder *b, tn_node *node, tn_attr attr)
{
    int rank = node->outputs[0]->tensor.rank;
    bool any_is_last = false;
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *x = node->inputs[i];
        if (x && x->tensor.rank == TN_UNKNOWN_RANK)
            return;
        any_is_last |= tn_moved_from_last(x) && x->tensor.rank == rank;
    }
    tn_value **inputs =
        any_is_last ? tn_builder_allocate(b, (size_t)node->input_count, sizeof(tn_value *)) : NULL;
    if (!inputs)
        return;
    for (int i = 0; i < node->input_count; i++) {
        tn_value *x = node->inputs[i];
        inputs[i] =
            !x || (is_number(x) && !tn_moved_from_last(x)) ? x : tn_channels_last(b, x, rank);
    }
    remake(b, node, (tn_inputs){inputs, node->input_count}, attr);
}

static tn_attr moved_axis(const tn_node *node, int rank)
{
    return tn_int("axis", tn_axis_when_last(tn_attr_int(node, "axis"), rank));
}

/* Moves the listed axes, or if there is no list, the first `count`. */
static void move_axes(const int64_t *listed, int count, int rank, int64_t *out)
{
    for (int i = 0; i < count; i++)
        out[i] = tn_axis_when_last(listed ? listed[i] : i, rank);
}

/* For Slice and Pad, whose input 3 lists the axes that the others describe. */
static void carry_through_listed(tn_builder *b, tn_node *node, tn_value *last)
{
    const tn_value *listed = tn_input(node, 3);
    const tn_tensor *starts = &node->inputs[1]->tensor;
    int64_t axes[TN_MAX_RANK], rank = last->tensor.rank;
    int64_t count = listed               ? tn_read_ints(&listed->tensor, axes, TN_MAX_RANK)
                    : tn_is(node, "Pad") ? rank
                    : starts->rank == 1  ? starts->dims[0]
                                         : -1;
    if (count <= 0 || count > rank)
        return;
    move_axes(listed ? axes : NULL, (int)count, (int)rank, axes);
    tn_value *moved = tn_int_list(b, axes, (int)count);
    if (tn_is(node, "Slice") && starts->dtype != TN_INT64)
        moved = tn_cast(b, moved, starts->dtype);
    tn_value *inputs[] = {last, node->inputs[1], tn_input(node, 2), moved, tn_input(node, 4)};
    tn_value *result = tn_emit(b, node->type, (tn_inputs){inputs, 5}, tn_attrs_of(node));
    tn_substitute_last(b, node->outputs[0], result);
}

static void carry_through_resize(tn_builder *b, tn_node *node, tn_value *last)
{
    size_t count;
    const int64_t *listed = tn_attr_ints(node, "axes", &count);
    int64_t axes[TN_MAX_RANK];
    int rank = last->tensor.rank;
    if (count > (size_t)rank || tn_attr_is(node, "mode", "cubic"))
        return;
    move_axes(count ? listed : NULL, count ? (int)count : rank, rank, axes);
    if (!tn_node_set_attr(b->module, node, tn_ints("axes", axes, count ? count : (size_t)rank)))
        tn_builder_fail(b, TN_NO_MEMORY, "out of memory");
    tn_value *inputs[] = {last, tn_input(node, 1), tn_input(node, 2), tn_input(node, 3)};
    tn_value *result = tn_emit(b, "Resize", (tn_inputs){inputs, 4}, tn_attrs_of(node));
    tn_substitute_last(b, node->outputs[0], result);
}

static void carry_through_reduction(tn_builder *b, tn_node *node, tn_value *last)
{
    int64_t axes[TN_MAX_RANK];
    int rank = last->tensor.rank;
    int count = tn_input(node, 1) ? tn_read_ints(&node->inputs[1]->tensor, axes, rank) : -1;
    if (count <= 0)
        return;
    move_axes(axes, count, rank, axes);
    unsigned reduced = 0, spatial = (1U << (rank - 1)) - 2;
    for (int i = 0; i < count; i++)
        reduced |= 1U << axes[i];

    bool keeps_axes = tn_attr_int(node, "keepdims") != 0;
    if (!keeps_axes && reduced != spatial)
        return;
    tn_value *result = tn_is(node, "ReduceMean") && reduced == spatial && tn_is_image(last)
                           ? tn_emit_image_means(b, last)
                           : tn_reduce(b, node->type, last, axes, count, TN_KEEP_DIMS);
    if (keeps_axes)
        tn_substitute_last(b, node->outputs[0], result);
    else
        tn_substitute(b, node->outputs[0], tn_squeeze(b, result, axes, count));
}

/* A Reshape of the spatial axes alone, as between images and the tokens of a transformer. */
static void carry_through_reshape(tn_builder *b, tn_node *node, tn_value *last)
{
    const tn_tensor *in = &node->inputs[0]->tensor, *out = &node->outputs[0]->tensor;
    if (!tn_is_image_rank(out->rank) || !tn_dim_same(in->dims[0], out->dims[0]) ||
        in->dims[1] <= 0 || in->dims[1] != out->dims[1] || !gains_from_last(node))
        return;
    tn_value *shape = node->inputs[1];
    int64_t order[TN_MAX_RANK], sizes[TN_MAX_RANK];
    int unknown = 0;
    for (int axis = 0; axis < out->rank; axis++) {
        int64_t moved = tn_axis_when_last(axis, out->rank);
        order[moved] = axis;
        sizes[moved] = axis == 0 ? 0 : TN_MAX(out->dims[axis], -1);
        unknown += axis > 0 && out->dims[axis] <= 0 ? 1 + (out->dims[axis] == 0) : 0;
    }
    /* A 0 in the node's own list would copy a size from another axis after the move. */
    if (unknown > 1 && !tn_attr_int(node, "allowzero"))
        return;
    shape = unknown > 1 ? tn_gather(b, shape, tn_int_list(b, order, out->rank), 0)
                        : tn_int_list(b, sizes, out->rank);
    tn_value *result =
        tn_emit(b, "Reshape", TN_IN(last, shape), TN_ATTRS(tn_int("allowzero", unknown > 1)));
    tn_substitute_last(b, node->outputs[0], result);
}

static void merge_transposes(tn_builder *b, tn_node *node, tn_value *last)
{
    int rank = last->tensor.rank, perm[TN_MAX_RANK];
    int64_t merged[TN_MAX_RANK];
    bool cancels = true;
    tn_read_perm(node, perm);
    for (int i = 0; i < rank; i++) {
        merged[i] = tn_axis_when_last(perm[i], rank);
        cancels = cancels && merged[i] == i;
    }
    if (!cancels) {
        tn_substitute(b, node->outputs[0], tn_transpose(b, last, merged, rank));
        return;
    }
    tn_replace_uses(node->outputs[0], last);
    tn_remove_if_dead(node->outputs[0]);
}

/* Measuring the moved tensor would keep its move alive. */
static void measure_last(tn_builder *b, tn_node *node, tn_value *last)
{
    int64_t axes[TN_MAX_RANK], rank = last->tensor.rank, start = tn_attr_int(node, "start");
    const tn_tensor *sizes = &node->outputs[0]->tensor;
    if (sizes->rank != 1 || sizes->dims[0] <= 0)
        return;
    start = start < 0 ? TN_MAX(start + rank, 0) : start;
    for (int i = 0; i < sizes->dims[0]; i++)
        axes[i] = tn_axis_when_last(start + i, (int)rank);
    tn_value *shape = tn_shape_of(b, last);
    tn_substitute(b, node->outputs[0],
                  tn_gather(b, shape, tn_int_list(b, axes, (int)sizes->dims[0]), 0));
}

/* As a product and a sum, it can join the step after it or a chain of element-wise operators. */
static void carry_through_batch_norm(tn_builder *b, tn_node *node, tn_value *last)
{
    const float *lists[4];
    for (int i = 0; i < 4; i++) {
        tn_value *list = node->inputs[1 + i];
        if (!tn_is_image(last) || !tn_is_float_weight(list) || list->tensor.rank != 1 ||
            list->tensor.dims[0] != tn_row_length(last))
            return;
        lists[i] = tn_constant_data(b, list);
    }
    tn_dim channels = tn_row_length(last);
    tn_value *scale = tn_constant(b, TN_FLOAT32, 1, &channels, NULL);
    tn_value *shift = tn_constant(b, TN_FLOAT32, 1, &channels, NULL);
    double epsilon = tn_attr_float(node, "epsilon");
    for (tn_dim c = 0; c < channels && b->status == TN_OK; c++) {
        double factor = lists[0][c] / sqrt(lists[3][c] + epsilon);
        ((float *)scale->tensor.data)[c] = (float)factor;
        ((float *)shift->tensor.data)[c] = (float)(lists[1][c] - lists[2][c] * factor);
    }
    tn_substitute_last(b, node->outputs[0], tn_add(b, tn_mul(b, last, scale), shift));
}

/* For nodes whose only image is input 0. */
static void carry_through(tn_builder *b, tn_node *node, tn_value *last)
{
    int rank = last->tensor.rank;
    if (node->outputs[0]->tensor.rank == TN_UNKNOWN_RANK)
        return;
    if (tn_is(node, "Transpose"))
        merge_transposes(b, node, last);
    else if (tn_is(node, "Shape"))
        measure_last(b, node, last);
    else if (tn_is(node, "Reshape"))
        carry_through_reshape(b, node, last);
    else if (tn_is(node, "BatchNormalization"))
        carry_through_batch_norm(b, node, last);
    else if (tn_is(node, "GlobalAveragePool") && tn_is_image(last))
        tn_substitute_last(b, node->outputs[0], tn_emit_image_means(b, last));
    else if (IS_ANY_OF(node, "ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"))
        carry_through_reduction(b, node, last);
    else if (IS_ANY_OF(node, "Softmax", "LogSoftmax") && moved_axis(node, rank).i == rank - 1)
        remake(b, node, TN_IN(last), moved_axis(node, rank));
    else if (tn_is(node, "Split") && gains_from_last(node))
        remake(b, node, TN_IN(last, tn_input(node, 1)), moved_axis(node, rank));
    else if (IS_ANY_OF(node, "Slice", "Pad") && gains_from_last(node))
        carry_through_listed(b, node, last);
    else if (tn_is(node, "Resize") && gains_from_last(node))
        carry_through_resize(b, node, last);
}

static void move_node(tn_builder *b, tn_node *node)
{
    if (node->output_count == 0 || node->outputs[0]->is_constant)
        return;
    int rank = node->outputs[0]->tensor.rank;
    tn_value *last = tn_moved_from_last(tn_input(node, 0));
    if (tn_make_int8_conv_step(b, node) || tn_make_conv_step(b, node) ||
        tn_make_pool_step(b, node) || tn_make_shuffle_step(b, node) ||
        tn_make_group_norm_step(b, node))
        return;
    if (is_elementwise(node) && tn_is_image_rank(rank))
        carry_through_all(b, node, (tn_attr){0});
    else if (tn_is(node, "Concat") && tn_is_image_rank(rank) && gains_from_last(node))
        carry_through_all(b, node, moved_axis(node, rank));
    else if (last)
        carry_through(b, node, last);
}

tn_status tn_move_channels_last(tn_graph *graph, tn_error *err)
{
    for (const tn_node *node = graph->first; node; node = node->next)
        if (slides_window(node))
            return tn_fuse_each(graph, move_node, err);
    return TN_OK;
}

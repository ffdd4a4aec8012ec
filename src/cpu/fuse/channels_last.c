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
#include "passes/any_layout.h"

/* The nodes to look through for one that gains from the order. */
#define LOOKAHEAD 64

typedef struct order {
    int64_t places[TN_MAX_RANK];
} order;

static order last_order(int rank)
{
    order last = {0};
    for (int axis = 0; axis < rank; axis++)
        last.places[axis] = tn_axis_when_last(axis, rank);
    return last;
}

tn_value *tn_moved_from_last(const tn_value *value)
{
    int rank = value ? value->tensor.rank : 0;
    return tn_is_image_rank(rank) ? tn_held_in_layout(value, last_order(rank).places, rank) : NULL;
}

tn_value *tn_moved_from_first(const tn_value *value)
{
    int64_t places[TN_MAX_RANK];
    int rank = value ? value->tensor.rank : 0;
    for (int axis = 0; axis < rank; axis++)
        places[tn_axis_when_last(axis, rank)] = axis;
    return tn_is_image_rank(rank) ? tn_held_in_layout(value, places, rank) : NULL;
}

tn_value *tn_channels_last(tn_builder *b, tn_value *x, int rank)
{
    return tn_to_layout(b, x, last_order(rank).places, rank);
}

void tn_substitute_last(tn_builder *b, tn_value *old, tn_value *last)
{
    if (last->tensor.rank == TN_UNKNOWN_RANK)
        tn_set_rank(&last->tensor, old->tensor.rank);
    int rank = last->tensor.rank;
    order moved = last_order(rank);
    /* Keeping the old symbols keeps sizes provably equal to those of other branches. */
    for (int axis = 0; axis < rank && old->tensor.rank == rank; axis++)
        if (last->tensor.dims[moved.places[axis]] < 0)
            last->tensor.dims[moved.places[axis]] = old->tensor.dims[axis];
    tn_substitute(b, old, tn_transpose(b, last, moved.places, rank));
}

/* Whether a convolution, a pool or a Transpose lies ahead, through nodes that can go either way. */
static bool is_wanted_last(const tn_value *value, int *budget)
{
    for (const tn_use *use = value->uses; use && --*budget > 0; use = use->next) {
        const tn_node *node = use->node;
        bool goes_either_way =
            tn_has_trait(node, TN_ELEMENTWISE | TN_QUANTIZES | TN_PER_AXIS | TN_JOINS) ||
            tn_is(node, "BatchNormalization") || tn_is(node, "Split") || tn_is(node, "Reshape");
        if (!goes_either_way &&
            (tn_has_trait(node, TN_WINDOWED | TN_PLANEWISE) || tn_is(node, "Transpose")))
            return true;
        for (int i = 0; i < node->output_count && goes_either_way; i++)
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

/* Those that copy or scan along an axis are quicker in one order than in the other. */
static bool is_worth_carrying(const tn_node *node, int rank)
{
    if (tn_has_trait(node, TN_ELEMENTWISE | TN_QUANTIZES | TN_REDUCES))
        return true;
    if (tn_has_trait(node, TN_JOINS | TN_SELECTS | TN_PER_AXIS))
        return gains_from_last(node) && !tn_attr_is(node, "mode", "cubic");
    return tn_axis_when_last(tn_attr_int(node, "axis"), rank) == rank - 1;
}

static bool carry_order(tn_builder *b, tn_node *node)
{
    int rank = 0;
    for (int i = 0; i < node->input_count; i++)
        if (tn_moved_from_last(node->inputs[i]) && tn_has_layout(node, i))
            rank = TN_MAX(rank, node->inputs[i]->tensor.rank);
    order last = last_order(rank);
    if (rank == 0 || !tn_works_in_layout(node, last.places, rank) || !is_worth_carrying(node, rank))
        return false;
    bool keeps_order = tn_keeps_layout(node, rank);
    tn_value **results = tn_emit_in_layout(b, node, last.places, rank);
    for (int i = 0; results && i < node->output_count && node->graph; i++)
        if (node->outputs[i]->uses)
            (keeps_order ? tn_substitute_last : tn_substitute)(b, node->outputs[i], results[i]);
    return true;
}

static bool averages_planes(const tn_node *node)
{
    return tn_is(node, "GlobalAveragePool") ||
           (tn_is(node, "ReduceMean") &&
            tn_reduced_axes(node) == (1U << node->inputs[0]->tensor.rank) - 4);
}

static void average_last(tn_builder *b, tn_node *node, tn_value *last)
{
    static const int64_t planes[] = {1, 2, 3};
    tn_value *means = tn_emit_image_means(b, last);
    if (tn_keeps_layout(node, last->tensor.rank))
        tn_substitute_last(b, node->outputs[0], means);
    else
        tn_substitute(b, node->outputs[0], tn_squeeze(b, means, planes, last->tensor.rank - 2));
}

/* A Reshape of the spatial axes alone, as between images and the tokens of a transformer. */
static void carry_through_reshape(tn_builder *b, tn_node *node, tn_value *last)
{
    const tn_tensor *in = &node->inputs[0]->tensor, *out = &node->outputs[0]->tensor;
    if (!tn_is_image_rank(out->rank) || !tn_dim_same(in->dims[0], out->dims[0]) ||
        in->dims[1] <= 0 || in->dims[1] != out->dims[1] || !gains_from_last(node))
        return;
    tn_value *shape = node->inputs[1];
    int64_t picks[TN_MAX_RANK], sizes[TN_MAX_RANK];
    int unknown = 0;
    for (int axis = 0; axis < out->rank; axis++) {
        int64_t moved = tn_axis_when_last(axis, out->rank);
        picks[moved] = axis;
        sizes[moved] = axis == 0 ? 0 : TN_MAX(out->dims[axis], -1);
        unknown += axis > 0 && out->dims[axis] <= 0 ? 1 + (out->dims[axis] == 0) : 0;
    }
    /* A 0 in the node's own list would copy a size from another axis after the move. */
    if (unknown > 1 && !tn_attr_int(node, "allowzero"))
        return;
    shape = unknown > 1 ? tn_gather(b, shape, tn_int_list(b, picks, out->rank), 0)
                        : tn_int_list(b, sizes, out->rank);
    tn_value *result =
        tn_emit(b, "Reshape", TN_IN(last, shape), TN_ATTRS(tn_int("allowzero", unknown > 1)));
    tn_substitute_last(b, node->outputs[0], result);
}

static void merge_transposes(tn_builder *b, tn_node *node, tn_value *last)
{
    int rank = last->tensor.rank;
    int64_t perm[TN_MAX_RANK], merged[TN_MAX_RANK];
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

static void move_node(tn_builder *b, tn_node *node)
{
    if (node->output_count == 0 || node->outputs[0]->is_constant ||
        tn_make_int8_conv_step(b, node) || tn_make_conv_step(b, node) ||
        tn_make_pool_step(b, node) || tn_make_shuffle_step(b, node) ||
        tn_make_group_norm_step(b, node) || node->outputs[0]->tensor.rank == TN_UNKNOWN_RANK)
        return;
    tn_value *last = tn_moved_from_last(tn_input(node, 0));
    if (last && tn_is_image(last) && averages_planes(node))
        average_last(b, node, last);
    else if (carry_order(b, node) || !last)
        return;
    else if (tn_is(node, "Transpose"))
        merge_transposes(b, node, last);
    else if (tn_is(node, "Shape"))
        measure_last(b, node, last);
    else if (tn_is(node, "Reshape"))
        carry_through_reshape(b, node, last);
    else if (tn_is(node, "BatchNormalization"))
        carry_through_batch_norm(b, node, last);
}

tn_status tn_move_channels_last(tn_graph *graph, tn_error *err)
{
    for (const tn_node *node = graph->first; node; node = node->next)
        if (tn_has_trait(node, TN_WINDOWED))
            return tn_fuse_each(graph, move_node, err);
    return TN_OK;
}

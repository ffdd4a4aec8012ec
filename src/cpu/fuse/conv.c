/* Lets convolution steps take over their neighbours. Each pass replaces a step by a larger one. */
#include "cpu/steps/conv.h"
#include "cpu/fuse/channels_last.h"
#include "cpu/fuse/epilogue.h"
#include "cpu/fuse/images.h"
#include "cpu/step.h"
#include "ops/constant.h"
#include "ops/formula.h"

/* An image with fewer channels is read where it lies, without moving its channels last first. */
#define MOST_PLANAR_CHANNELS 7

/* A step, taken apart to be changed. */
typedef struct draft {
    tn_node *node;
    tn_conv_state state;
    tn_value *inputs[TN_CONV_PARTS];
    tn_image_parts parts;
} draft;

static bool open_draft(tn_node *node, draft *d)
{
    if (!node || node->op != &tn_conv_step)
        return false;
    d->node = node;
    d->state = *(const tn_conv_state *)node->state;
    for (int i = 0; i < TN_CONV_PARTS; i++)
        d->inputs[i] = node->inputs[i];
    d->parts.count = d->state.image.part_count;
    for (int i = 0; i < d->parts.count; i++) {
        d->parts.values[i] = node->inputs[TN_CONV_PARTS + i];
        d->parts.recipes[i] = d->state.image.parts[i];
    }
    return true;
}

/* Makes the step in the place of `result`, and of `means` if that is not NULL. */
static void commit(tn_builder *b, const draft *d, tn_value *result, tn_value *means)
{
    tn_value *made[2];
    tn_build_at(b, result);
    b->origin = d->node->origin;
    tn_emit_image_step(b, &tn_conv_step, tn_keep_state(b, &d->state, sizeof d->state),
                       (tn_inputs){d->inputs, TN_CONV_PARTS}, &d->parts, tn_attrs_of(d->node), made,
                       means ? 2 : 1);
    tn_substitute(b, result, made[0]);
    if (means)
        tn_substitute(b, means, made[1]);
}

/* Whether `factors` has a number for each channel of the image `x`, and perhaps for each item. */
static bool is_per_channel(const tn_value *factors, const tn_value *x, bool or_per_item)
{
    const tn_tensor *t = &factors->tensor;
    if (!tn_is_image(x) || t->rank > x->tensor.rank || tn_row_length(factors) != tn_row_length(x))
        return false;
    bool is_per_item =
        or_per_item && t->rank == x->tensor.rank && tn_dim_same(t->dims[0], x->tensor.dims[0]);
    for (int axis = is_per_item ? 1 : 0; axis < t->rank - 1; axis++)
        if (t->dims[axis] != 1)
            return false;
    return true;
}

/* Takes a constant that is added to each channel into the bias, and gives the sum. */
static tn_value *absorb_bias(tn_builder *b, draft *d, tn_value *x)
{
    tn_node *sum = tn_only_consumer(x);
    tn_value *added = tn_is(sum, "Add") ? tn_other_operand(sum, x) : NULL;
    tn_value *bias = d->inputs[TN_CONV_BIAS];
    if (!added || !added->is_constant || !is_per_channel(added, x, false) ||
        (bias && !bias->is_constant))
        return x;
    tn_build_at(b, sum->outputs[0]);
    d->inputs[TN_CONV_BIAS] = bias ? tn_add(b, bias, added) : added;
    return sum->outputs[0];
}

static void absorb_epilogue(tn_builder *b, tn_node *node)
{
    draft d;
    if (!open_draft(node, &d))
        return;
    tn_value *x = absorb_bias(b, &d, node->outputs[0]);
    tn_epilogue_match match = tn_match_epilogue(x);
    if (d.state.is_narrow && match.residual && !match.residual_last) {
        match.result = tn_match_residual(x, &match.residual);
        match.residual_last = true;
        match.activation = (tn_activation){TN_ACTIVATION_NONE, 0, 0};
    }
    d.inputs[TN_CONV_RESIDUAL] = match.residual;
    d.state.residual_last = match.residual_last;
    d.state.activation = match.activation;
    if (match.result != node->outputs[0])
        commit(b, &d, match.result, NULL);
}

/* If `x` is an image `op` some factors for its channels, and is needed nowhere else, stores those
 * and gives that image. Otherwise gives `x`. */
static tn_value *peel_factors(tn_value *x, const char *op, tn_value **factors)
{
    const tn_node *node = tn_only_consumer(x) ? tn_made_by(x, op) : NULL;
    for (int i = 0; node && i < 2; i++)
        if (is_per_channel(node->inputs[1 - i], node->inputs[i], true)) {
            *factors = node->inputs[1 - i];
            return node->inputs[i];
        }
    return x;
}

static tn_value *peel_clip(tn_value *x, tn_activation *clip)
{
    const tn_node *node = tn_only_consumer(x) ? x->producer : NULL;
    tn_activation found;
    if (!node || node->input_count == 0 || !tn_read_activation(node, node->inputs[0], &found) ||
        found.kind != TN_ACTIVATION_CLIP)
        return x;
    *clip = found;
    return node->inputs[0];
}

/* Batch norm and Relu before a convolution, the gate of a squeeze-excite block, and Concat. */
static void absorb_prologue(tn_builder *b, tn_node *node)
{
    draft d;
    if (!open_draft(node, &d))
        return;
    tn_value *x = d.parts.values[0], *planar = tn_moved_from_first(x);
    size_t channels = d.state.image.channels;
    if (planar && channels <= MOST_PLANAR_CHANNELS) {
        d.state.image.is_planar = true;
        d.parts = tn_whole_image(planar, channels);
    } else {
        x = peel_clip(x, &d.state.image_activation);
        x = peel_factors(x, "Add", &d.inputs[TN_CONV_SHIFT]);
        x = peel_factors(x, "Mul", &d.inputs[TN_CONV_SCALE]);
        d.parts = tn_find_image_parts(x, channels);
    }
    if (d.parts.values[0] != node->inputs[TN_CONV_PARTS])
        commit(b, &d, node->outputs[0], NULL);
}

static bool reads_plain_image(const draft *d)
{
    return d->parts.count == 1 && !d->state.image.is_planar && !d->inputs[TN_CONV_SCALE] &&
           !d->inputs[TN_CONV_SHIFT] && d->state.image_activation.kind == TN_ACTIVATION_NONE;
}

/* The 1x1 convolution before a depthwise one, whose result is usually the largest in its block. */
static void absorb_expansion(tn_builder *b, tn_node *node)
{
    draft d, before;
    if (!open_draft(node, &d) || !d.state.is_narrow || d.state.group_outputs != 1 ||
        !reads_plain_image(&d) || d.parts.recipes[0].stride != d.state.groups ||
        !tn_only_consumer(d.parts.values[0]) || !open_draft(d.parts.values[0]->producer, &before))
        return;
    tn_value *bias = before.inputs[TN_CONV_BIAS];
    if (!before.state.is_pointwise || !before.state.weights || !reads_plain_image(&before) ||
        before.inputs[TN_CONV_RESIDUAL] || (bias && !bias->is_constant))
        return;
    d.state.expansion = (tn_pointwise){d.state.groups, before.state.weights,
                                       tn_constant_data(b, bias), before.state.activation};
    d.parts = before.parts;
    commit(b, &d, node->outputs[0], NULL);
}

/* The squeeze of a squeeze-excite block. */
static void absorb_means(tn_builder *b, tn_node *node)
{
    tn_value *image = tn_averaged_image(node);
    draft d;
    if (image && open_draft(image->producer, &d) && d.state.is_narrow && d.node->output_count == 1)
        commit(b, &d, image, node->outputs[0]);
}

/* The 1x1 convolution after a depthwise one. */
static void absorb_projection(tn_builder *b, tn_node *node)
{
    draft after, d;
    if (!open_draft(node, &after) || !after.state.is_pointwise || !after.state.weights ||
        !reads_plain_image(&after) || !tn_only_consumer(after.parts.values[0]) ||
        !open_draft(after.parts.values[0]->producer, &d))
        return;
    tn_value *bias = after.inputs[TN_CONV_BIAS];
    if (!d.state.is_narrow || d.state.projection.weights || d.node->output_count > 1 ||
        d.inputs[TN_CONV_RESIDUAL] || (bias && !bias->is_constant) ||
        after.state.group_inputs != d.state.groups * d.state.group_outputs)
        return;
    d.state.projection = (tn_pointwise){after.state.group_outputs, after.state.weights,
                                        tn_constant_data(b, bias), after.state.activation};
    d.inputs[TN_CONV_RESIDUAL] = after.inputs[TN_CONV_RESIDUAL];
    d.state.residual_last = after.state.residual_last;
    commit(b, &d, node->outputs[0], NULL);
}

tn_status tn_fuse_convolutions(tn_graph *graph, tn_error *err)
{
    tn_remove_dead_nodes(graph);
    TN_TRY(tn_fuse_each(graph, absorb_epilogue, err));
    TN_TRY(tn_fuse_each(graph, absorb_prologue, err));
    TN_TRY(tn_fuse_each(graph, absorb_expansion, err));
    TN_TRY(tn_fuse_each(graph, absorb_means, err));
    return tn_fuse_each(graph, absorb_projection, err);
}

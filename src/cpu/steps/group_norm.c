/* Instance and group normalization of a channels-last image. The step only works out a scale and a
 * shift for each item and channel, which the nodes after it can then apply in passing.
 *
 * A flat channel must cancel its mean exactly: a norm multiplies any remainder by
 * 1 / sqrt(epsilon), and a few in a row would make it as large as a signal. */
#include <math.h>

#include "cpu/fuse/channels_last.h"
#include "cpu/step.h"
#include "cpu/steps/image.h"
#include "cpu/weights.h"
#include "kernels/pooling.h"
#include "ops/formula.h"

typedef struct norm_state {
    tn_image_recipe image;
    size_t groups;
    const float *gains, *biases;
    size_t sharing; /* the channels that share each of those */
    double epsilon;
} norm_state;

static tn_status infer_norm(tn_call *c)
{
    tn_tensor shape;
    TN_TRY(tn_infer_image(c, &shape));
    tn_set_one_pixel(c->out[0], &shape);
    tn_set_one_pixel(c->out[1], &shape);
    return TN_OK;
}

/* Replaces each of `count` numbers by the mean of its group. */
static void average_groups(float *numbers, size_t count, size_t members)
{
    for (size_t first = 0; first < count; first += members) {
        double sum = 0;
        for (size_t i = first; i < first + members; i++)
            sum += numbers[i];
        for (size_t i = first; i < first + members; i++)
            numbers[i] = (float)(sum / (double)members);
    }
}

/* Sums distances from the first pixel, which is exact where all are alike. `first` is room. */
static bool find_means(const tn_image *image, float *first, float *means, const tn_workspace *space)
{
    size_t pixels = image->depth * image->height * image->width, count = 0;
    for (size_t item = 0; item < image->batch; item++)
        for (const tn_image_part *part = image->parts; part < image->parts + image->part_count;
             part++)
            for (size_t i = 0; i < part->channels; i++)
                first[count++] = pixels ? part->data[item * pixels * part->stride + i] : 0;
    if (!tn_image_means(image, (tn_distances){first, false}, means, space))
        return false;
    for (size_t i = 0; i < count; i++)
        means[i] += first[i];
    return true;
}

static tn_status run_norm(tn_call *c)
{
    const norm_state *state = c->node->state;
    tn_image_part parts[TN_MAX_IMAGE_PARTS];
    tn_image image = tn_image_of(c, parts);
    tn_workspace space = tn_workspace_of(c, state->image.isa);
    size_t count = image.batch * image.channels, members = image.channels / state->groups;
    float *scales = c->out[0]->data, *shifts = c->out[1]->data;

    float *means = shifts, *variances = scales;
    if (!find_means(&image, variances, means, &space))
        return c->err->status;
    average_groups(means, count, members);
    if (!tn_image_means(&image, (tn_distances){means, true}, variances, &space))
        return c->err->status;
    average_groups(variances, count, members);

    for (size_t i = 0; i < count; i++) {
        size_t setting = i % image.channels / state->sharing;
        scales[i] = (float)(state->gains[setting] / sqrt(variances[i] + state->epsilon));
        shifts[i] = state->biases[setting] - means[i] * scales[i]; /* rounds as x * scale will */
    }
    return TN_OK;
}

static const tn_op norm_op = {.name = "GroupStatistics", .infer = infer_norm, .run = run_norm};

/* PyTorch writes a group norm as an instance norm of the image reshaped to [batch, groups, rest].
 * Gives that image, and the norm, if `node` reshapes the result back. */
static tn_value *match_regrouping(const tn_node *node, const tn_node **norm)
{
    *norm = tn_is(node, "Reshape") ? tn_made_by(node->inputs[0], "InstanceNormalization") : NULL;
    tn_value *x = *norm ? tn_reshaped_from((*norm)->inputs[0]) : NULL;
    if (!x || !tn_shape_same(&x->tensor, &node->outputs[0]->tensor))
        return NULL;
    const tn_tensor *grouped = &(*norm)->inputs[0]->tensor;
    return grouped->rank >= 3 && tn_dim_same(grouped->dims[0], x->tensor.dims[0]) ? x : NULL;
}

bool tn_make_group_norm_step(tn_builder *b, tn_node *node)
{
    const tn_node *norm = node;
    bool is_norm = tn_is(node, "InstanceNormalization") || tn_is(node, "GroupNormalization");
    tn_value *last = tn_moved_from_last(is_norm ? node->inputs[0] : match_regrouping(node, &norm));
    if (!tn_is_image(last) || !tn_is_float_weight(norm->inputs[1]) ||
        !tn_is_float_weight(norm->inputs[2]))
        return false;
    size_t channels = (size_t)tn_row_length(last), settings = tn_count(&norm->inputs[1]->tensor);
    size_t groups =
        tn_is(norm, "GroupNormalization") ? (size_t)tn_attr_int(norm, "num_groups") : settings;
    if (tn_count(&norm->inputs[2]->tensor) != settings || channels % settings != 0 || groups == 0 ||
        channels % groups != 0)
        return false;

    norm_state state = {{.rank = last->tensor.rank},
                        groups,
                        .sharing = channels / settings,
                        .epsilon = tn_attr_float(norm, "epsilon")};
    state.gains = tn_constant_data(b, norm->inputs[1]);
    state.biases = tn_constant_data(b, norm->inputs[2]);
    tn_image_parts parts = tn_find_image_parts(last, channels);
    tn_value *factors[2];
    b->origin = norm->origin;
    tn_emit_image_step(b, &norm_op, tn_keep_state(b, &state, sizeof state), TN_NO_INPUTS, &parts,
                       TN_NO_ATTRS, factors, 2);
    tn_substitute_last(b, node->outputs[0], tn_add(b, tn_mul(b, last, factors[0]), factors[1]));
    return true;
}

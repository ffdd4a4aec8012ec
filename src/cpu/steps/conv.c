/* Makes and runs the convolution step. fuse/conv.c then gives it more to do. */
#include "cpu/steps/conv.h"

#include <math.h>

#include "cpu/fuse/channels_last.h"
#include "cpu/fuse/images.h"
#include "cpu/step.h"
#include "cpu/weights.h"
#include "kernels/gemm.h"

static tn_status read_window(const tn_node *node, const tn_conv_state *s, tn_dims *dims,
                             const tn_tensor *image, tn_window *window, tn_error *err)
{
    if (s->transposed)
        return tn_window_read_transposed(node, dims, image, &s->weight_shape, window, err);
    return tn_window_read(node, dims, image, &s->weight_shape, window, err);
}

/* Sizes that were equal as symbols are checked again as numbers, since memory depends on them. */
static tn_status check_count(tn_call *c, int input, const char *what, size_t count, size_t or_count)
{
    const tn_tensor *t = tn_in(c, input);
    if (!t || !tn_shape_is_known(t) || tn_count(t) == count || tn_count(t) == or_count)
        return TN_OK;
    return tn_bad_node(c, "the %s is %s, but needs %zu elements", what,
                       tn_tensor_label(c->dims, t).text, count);
}

static size_t result_channels(const tn_conv_state *s)
{
    return s->projection.weights ? s->projection.outputs : s->groups * s->group_outputs;
}

static tn_status check_operands(tn_call *c, const tn_conv_state *s)
{
    const tn_tensor *result = c->out[0], *residual = tn_in(c, TN_CONV_RESIDUAL);
    size_t outputs = s->groups * s->group_outputs, weights = tn_count(&s->weight_shape);
    size_t channels = s->image.channels, factors = (size_t)result->dims[0] * channels;
    TN_TRY(check_count(c, TN_CONV_WEIGHTS, "kernel", weights, weights));
    TN_TRY(check_count(c, TN_CONV_BIAS, "bias", outputs, outputs));
    TN_TRY(check_count(c, TN_CONV_SCALE, "scale of its input", channels, factors));
    TN_TRY(check_count(c, TN_CONV_SHIFT, "shift of its input", channels, factors));
    if (residual && !tn_shape_same(residual, result))
        return tn_bad_node(c, "its result is %s, but what is added to it is %s",
                           tn_tensor_label(c->dims, result).text,
                           tn_tensor_label(c->dims, residual).text);
    return TN_OK;
}

static tn_status infer_conv(tn_call *c)
{
    const tn_conv_state *s = c->node->state;
    tn_tensor shape;
    tn_window window;
    TN_TRY(tn_infer_image(c, &shape));
    TN_TRY(read_window(c->node, s, c->dims, &shape, &window, c->err));
    tn_window_set_shape(&window, shape.dims[0], (tn_dim)result_channels(s), &shape);
    tn_set_shape_last(c->out[0], &shape);
    if (c->out_count > 1)
        tn_set_one_pixel(c->out[1], &shape);
    return c->dims ? TN_OK : check_operands(c, s);
}

static const float *floats_of(const tn_call *c, int input)
{
    return tn_in(c, input) ? c->in[input]->data : NULL;
}

static size_t item_stride(const tn_call *c, int input, size_t channels)
{
    return tn_in(c, input) && tn_count(c->in[input]) > channels ? channels : 0;
}

static const float *pack_now(tn_call *c, const tn_conv_state *s)
{
    const tn_tensor *w = &s->weight_shape;
    size_t size = 0;
    tn_layout_size(s->layout.id, s->layout.groups, sizeof(float), w->rank, w->dims, &size);
    float *packed = tn_scratch(c, size, 1);
    if (packed)
        tn_layout_pack(s->layout.id, s->layout.groups, sizeof(float), w->rank, w->dims,
                       floats_of(c, TN_CONV_WEIGHTS), 0, size, packed);
    return packed;
}

/* A transposed convolution scatters its pixels, and a narrow one would fill few lanes. */
static bool activate_afterwards(tn_conv conv, const tn_workspace *space)
{
    tn_gemm all = {1, conv.input.batch * conv.groups * conv.group_outputs, .c = conv.output,
                   .epilogue.activation = conv.epilogue.activation};
    for (int axis = 0; axis < TN_IMAGE_AXES; axis++)
        all.columns *= conv.axes[axis].output;
    conv.epilogue.activation = (tn_activation){0};
    if (!tn_conv_direct(&conv, space))
        return false;
    tn_gemm_kernels_for(space->isa)->finish(&all);
    return true;
}

static bool convolve(const tn_conv_state *s, const tn_conv *conv, const tn_workspace *space)
{
    if (s->is_narrow)
        return tn_conv_depthwise(conv, space);
    if (tn_conv_suits_line(conv))
        return tn_conv_line(conv, space);
    if (s->transposed && result_channels(s) < 2 * TN_PANEL && !conv->epilogue.residual &&
        s->activation.kind > TN_ACTIVATION_CLIP)
        return activate_afterwards(*conv, space);
    return tn_conv_suits_winograd(conv) ? tn_conv_winograd(conv, space)
                                        : tn_conv_direct(conv, space);
}

/* The kernel runs for an empty result only because the means of it are wanted. */
static tn_status average_nothing(const tn_call *c)
{
    for (size_t i = 0; i < tn_count(c->out[1]); i++)
        tn_set_double(c->out[1], i, NAN);
    return TN_OK;
}

static tn_status run_conv(tn_call *c)
{
    const tn_conv_state *s = c->node->state;
    tn_tensor shape;
    tn_window window;
    if (tn_count(c->out[0]) == 0)
        return average_nothing(c);
    TN_TRY(tn_infer_image(c, &shape));
    TN_TRY(read_window(c->node, s, NULL, &shape, &window, c->err));

    tn_image_part parts[TN_MAX_IMAGE_PARTS];
    tn_conv conv = {.input = tn_image_of(c, parts),
                    .groups = s->groups,
                    .group_inputs = s->group_inputs,
                    .group_outputs = s->group_outputs,
                    .transposed = s->transposed,
                    .weights = s->weights ? s->weights : pack_now(c, s),
                    .epilogue = {floats_of(c, TN_CONV_BIAS), floats_of(c, TN_CONV_RESIDUAL),
                                 result_channels(s), s->residual_last, s->activation},
                    .output = c->out[0]->data,
                    .expansion = s->expansion.weights ? &s->expansion : NULL,
                    .means = c->out_count > 1 ? c->out[1]->data : NULL,
                    .projection = s->projection.weights ? &s->projection : NULL};
    conv.input.scale = floats_of(c, TN_CONV_SCALE);
    conv.input.scale_stride = item_stride(c, TN_CONV_SCALE, s->image.channels);
    conv.input.shift = floats_of(c, TN_CONV_SHIFT);
    conv.input.shift_stride = item_stride(c, TN_CONV_SHIFT, s->image.channels);
    conv.input.activation = s->image_activation;
    tn_read_slides(&window, conv.axes);

    tn_workspace space = tn_workspace_of(c, s->image.isa);
    return conv.weights && convolve(s, &conv, &space) ? TN_OK : c->err->status;
}

static double conv_cost(const tn_call *c)
{
    const tn_conv_state *s = c->node->state;
    const tn_tensor *in = c->in[TN_CONV_PARTS], *out = c->out[0];
    size_t input_pixels = tn_count(in) / s->image.parts->stride;
    size_t pixels = s->transposed ? input_pixels : tn_count_between(out, 0, out->rank - 1);
    size_t projected = s->groups * s->group_outputs * s->projection.outputs;
    return 2 * ((double)pixels * (double)(tn_count(&s->weight_shape) + projected) +
                (double)input_pixels * (double)(s->image.channels * s->expansion.outputs));
}

const tn_op tn_conv_step = {
    .name = "Convolution", .infer = infer_conv, .run = run_conv, .cost = conv_cost};

static int64_t largest_in(const tn_node *node, const char *name, int64_t least)
{
    size_t count;
    const int64_t *values = tn_attr_ints(node, name, &count);
    for (size_t i = 0; i < count; i++)
        least = TN_MAX(least, values[i]);
    return least;
}

static bool has_modest_window(const tn_node *node, const tn_tensor *w)
{
    int64_t kernel = 1;
    for (int axis = 2; axis < w->rank; axis++)
        kernel = TN_MAX(kernel, w->dims[axis]);
    return largest_in(node, "strides", 1) <= TN_CONV_MAX_EXTENT &&
           largest_in(node, "pads", 0) <= TN_CONV_MAX_EXTENT &&
           kernel <= TN_CONV_MAX_EXTENT / largest_in(node, "dilations", 1);
}

/* Reads what the weights and the attributes say, if the step can run the node. */
static bool describe(const tn_node *node, tn_conv_state *s)
{
    *s = (tn_conv_state){.transposed = tn_is(node, "ConvTranspose")};
    if ((!s->transposed && !tn_is(node, "Conv")) || !tn_is_float32(node->inputs[1], 0))
        return false;
    const tn_tensor *w = &node->inputs[1]->tensor;
    int64_t groups = tn_attr_int(node, "group");
    if (!tn_is_image_rank(w->rank) || !tn_shape_is_known(w) || tn_count(w) == 0 || groups < 1 ||
        groups > UINT32_MAX || w->dims[0] % groups != 0 || !has_modest_window(node, w))
        return false;

    tn_set_like(&s->weight_shape, w);
    s->image.rank = w->rank;
    s->groups = (size_t)groups;
    s->group_inputs = (size_t)(s->transposed ? w->dims[0] / groups : w->dims[1]);
    s->group_outputs = (size_t)(s->transposed ? w->dims[1] : w->dims[0] / groups);
    s->is_narrow = !s->transposed && w->rank < 5 &&
                   tn_conv_is_narrow(s->groups, s->group_inputs, s->group_outputs);
    s->layout = (tn_weight_layout){s->transposed ? TN_LAYOUT_CONV_TRANSPOSE : TN_LAYOUT_CONV,
                                   s->is_narrow ? 1 : (uint32_t)groups};
    return tn_layout_size(s->layout.id, s->layout.groups, sizeof(float), w->rank, w->dims,
                          &(size_t){0});
}

tn_weight_layout tn_conv_weight_layout(const tn_node *node, int input)
{
    tn_conv_state s;
    return input == 1 && describe(node, &s) ? s.layout : (tn_weight_layout){TN_LAYOUT_RAW, 0};
}

bool tn_make_conv_step(tn_builder *b, tn_node *node)
{
    tn_conv_state s;
    if (!describe(node, &s))
        return false;
    tn_value *weights = node->inputs[1], *inputs[TN_CONV_PARTS] = {NULL}, *result;
    if (weights->is_constant)
        s.weights = tn_packed_weight(b, weights, s.layout);
    else
        inputs[TN_CONV_WEIGHTS] = weights;
    inputs[TN_CONV_BIAS] = tn_input(node, 2);

    tn_value *last = tn_channels_last(b, node->inputs[0], s.image.rank);
    s.is_pointwise = !s.transposed && s.groups == 1 && largest_in(node, "pads", 0) == 0 &&
                     largest_in(node, "strides", 1) == 1 &&
                     tn_count_between(&s.weight_shape, 2, s.image.rank) == 1;

    tn_image_parts parts = tn_whole_image(last, s.groups * s.group_inputs);
    tn_emit_image_step(b, &tn_conv_step, tn_keep_state(b, &s, sizeof s),
                       (tn_inputs){inputs, TN_CONV_PARTS}, &parts,
                       s.is_pointwise ? TN_NO_ATTRS : TN_WINDOW_ATTRS(node), &result, 1);
    tn_substitute_last(b, node->outputs[0], result);
    return true;
}

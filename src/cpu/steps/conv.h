/* The step that runs Conv and ConvTranspose on channels-last images. */
#pragma once

#include "cpu/steps/image.h"
#include "kernels/conv.h"

/* Its inputs before the parts of its image. Each may be omitted. */
enum {
    TN_CONV_WEIGHTS, /* only if they are not constant */
    TN_CONV_BIAS,
    TN_CONV_RESIDUAL,
    TN_CONV_SCALE, /* of the image: for each channel, and perhaps for each item */
    TN_CONV_SHIFT,
    TN_CONV_PARTS
};

/* Its outputs are the result and, if it has a second, the means of that. */
typedef struct tn_conv_state {
    tn_image_recipe image;
    tn_activation image_activation;
    tn_pointwise expansion, projection; /* each with no weights if there is none */

    tn_tensor weight_shape;
    tn_weight_layout layout;
    const float *weights; /* packed; NULL unless they are constant */
    size_t groups, group_inputs, group_outputs;
    bool transposed, is_narrow;
    bool is_pointwise; /* 1x1 in one group, without strides or pads */

    bool residual_last;
    tn_activation activation;
} tn_conv_state;

extern const tn_op tn_conv_step;

/* Replaces `node` by that step and gives true, if it is a convolution that the step can run. */
bool tn_make_conv_step(tn_builder *b, tn_node *node);

/* Convolution of channels-last images. The bits of a result do not depend on the thread count. */
#pragma once

#include "kernels/image.h"

/* No window may span more than this along an axis, nor may a stride or a pad be larger. */
#define TN_CONV_MAX_EXTENT 65536

/* A 1x1 convolution of one group, with weights in TN_LAYOUT_CONV. */
typedef struct tn_pointwise {
    size_t outputs;
    const float *weights, *bias;
    tn_activation activation;
} tn_pointwise;

typedef struct tn_conv {
    tn_image input;
    tn_slide axes[TN_IMAGE_AXES];
    size_t groups, group_inputs, group_outputs;
    bool transposed; /* tap k of input i adds to output i * stride + k * dilation - pad */
    /* In TN_LAYOUT_CONV_TRANSPOSE, or TN_LAYOUT_CONV: of one group if the groups are narrow. */
    const float *weights;
    tn_epilogue epilogue;
    float *output; /* dense, with at least one element */

    /* Only with narrow groups. A depthwise convolution may take its input from `expansion` of a
     * plain image, which then never exists in whole. `means` gets the mean of each item's outputs
     * for each channel. Either may be NULL. */
    const tn_pointwise *expansion;
    float *means;
    /* Likewise, it may hand its results to `projection`, whose own go to `output`. The epilogue's
     * residual is then the projection's, and there are no means. */
    const tn_pointwise *projection;
} tn_conv;

/* Whether groups of that size are too narrow for a matrix product, as depthwise ones are. */
static inline bool tn_conv_is_narrow(size_t groups, size_t group_inputs, size_t group_outputs)
{
    return groups > 1 && group_outputs < TN_PANEL &&
           (group_inputs == 1 || (group_inputs == group_outputs && TN_PANEL % group_inputs == 0));
}

/* Whether its taps are so far apart that it pays to leave out those that read padding. */
static inline bool tn_slide_is_sparse(const tn_slide *s)
{
    return s->dilation >= 4 && s->kernel <= 3;
}

/* Four algorithms. Each gives false if it gets no memory. */

/* Matrix products over gathered pixels, for all but narrow groups. */
bool tn_conv_direct(const tn_conv *conv, const tn_workspace *space);

/* For narrow groups on one or two axes, not transposed. Any residual must come last. */
bool tn_conv_depthwise(const tn_conv *conv, const tn_workspace *space);

/* Winograd's F(4x4, 3x3), which needs a quarter of the products. A tile whose range would cost
 * precision, or that has NaN or infinity, gets the plain sums. */
bool tn_conv_suits_winograd(const tn_conv *conv);
bool tn_conv_winograd(const tn_conv *conv, const tn_workspace *space);

/* Winograd's method for 3 to 7 taps along one axis, with the same care. It needs about half of the
 * products. */
bool tn_conv_suits_line(const tn_conv *conv);
bool tn_conv_line(const tn_conv *conv, const tn_workspace *space);

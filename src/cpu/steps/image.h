/* What the steps on channels-last images share, and the making of all but convolutions. */
#pragma once

#include "kernels/image.h"
#include "ops/builder.h"
#include "ops/network/window.h"

#define TN_MAX_IMAGE_PARTS 96

/* How a step reads its image: some channels of each of its inputs from `first_input` on. It is the
 * first member of the state of every step on an image. */
typedef struct tn_image_recipe {
    int first_input, part_count, rank;
    size_t channels;
    struct tn_part_recipe {
        size_t first, channels, stride;
    } * parts;
    bool is_planar;
    tn_isa isa;
} tn_image_recipe;

/* The values that a recipe reads, while a step is being made. */
typedef struct tn_image_parts {
    tn_value *values[TN_MAX_IMAGE_PARTS];
    struct tn_part_recipe recipes[TN_MAX_IMAGE_PARTS];
    int count;
} tn_image_parts;

/* Whether `last` is float32, of one to three spatial axes and a known number of channels. */
bool tn_is_image(const tn_value *last);

/* All `channels` of `x`, where it lies. */
tn_image_parts tn_whole_image(tn_value *x, size_t channels);
/* The same, but looking through the Concats, Splits and Slices of channels that made `x`. */
tn_image_parts tn_find_image_parts(tn_value *x, size_t channels);

/* Emits a step on the `others` and then the parts. Its `state` starts with a recipe whose `rank` is
 * set, and which this completes. */
tn_node *tn_emit_image_step(tn_builder *b, const tn_op *op, tn_image_recipe *state,
                            tn_inputs others, const tn_image_parts *parts, tn_attrs attrs,
                            tn_value **outputs, int output_count);
/* The attributes that describe a window, for the step that replaces `node`. */
#define TN_WINDOW_ATTRS(node)                                                                      \
    TN_ATTRS(tn_attr_of(node, "auto_pad"), tn_attr_of(node, "kernel_shape"),                       \
             tn_attr_of(node, "pads"), tn_attr_of(node, "strides"), tn_attr_of(node, "dilations"), \
             tn_attr_of(node, "ceil_mode"), tn_attr_of(node, "output_padding"),                    \
             tn_attr_of(node, "output_shape"))

/* In a step's functions. The shape of its image as ONNX orders it, after checking the parts. */
tn_status tn_infer_image(tn_call *c, tn_tensor *shape);
/* Gives `out` that shape of ONNX's order, with its channels last. */
void tn_set_shape_last(tn_tensor *out, const tn_tensor *shape);
/* The same, but with a single pixel for each item. */
void tn_set_one_pixel(tn_tensor *out, const tn_tensor *shape);
/* The image, which refers to `parts`: room for TN_MAX_IMAGE_PARTS. */
tn_image tn_image_of(const tn_call *c, tn_image_part *parts);
void tn_read_slides(const tn_window *window, tn_slide *axes);
tn_workspace tn_workspace_of(tn_call *c, tn_isa isa);

/* Each replaces `node` by a step on channels-last tensors and gives true, if it is of its kind. */
bool tn_make_pool_step(tn_builder *b, tn_node *node);
bool tn_make_shuffle_step(tn_builder *b, tn_node *node);
bool tn_make_group_norm_step(tn_builder *b, tn_node *node);

/* The mean of each channel of an image, keeping its axes; and the image if `node` is that step. */
tn_value *tn_emit_image_means(tn_builder *b, tn_value *last);
tn_value *tn_averaged_image(const tn_node *node);

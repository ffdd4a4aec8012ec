/* Rewrites that work across the channels of an image, where accelerators only work along them. */
#include "fit/rewrites/moves.h"
#include "fit/rewrites/pieces.h"

#define MOST_SUMMANDS 64
#define MOST_EXPANDED_CONSTANT 65536

/* ---- An axis that lies within the channels ---- */

/* The channels of `image` are `groups` of `count` blocks, and the axis runs over the blocks. */
typedef struct blocks {
    tn_value *image;
    int64_t groups, count;
} blocks;

static bool read_blocks(tn_builder *b, tn_value *x, int64_t axis, blocks *out)
{
    tn_value *image = tn_holds_floats(x) ? tn_image_behind(x) : NULL;
    if (!image)
        return false;
    int at = tn_axis(b, x, axis);
    int64_t outer = (int64_t)tn_count_between(&x->tensor, 0, at);
    const tn_dim *sizes = image->tensor.dims;
    *out = (blocks){image, outer / sizes[0], x->tensor.dims[at]};
    return outer % sizes[0] == 0 && sizes[1] % (out->groups * out->count) == 0;
}

static bool read_reduced_blocks(tn_builder *b, const tn_node *node, blocks *out)
{
    int64_t axis;
    return tn_constant_ints(b, tn_input(node, 1), &axis, 1) == 1 &&
           read_blocks(b, node->inputs[0], axis, out);
}

static tn_value *combine(tn_builder *b, const char *op, tn_value *const *terms, int64_t count)
{
    tn_value *result = terms[0];
    for (int64_t i = 1; i < count; i++)
        result = tn_binary(b, op, result, terms[i]);
    return result;
}

static void reduce_blocks_of_channels(tn_builder *b, const tn_node *node)
{
    blocks s;
    if (!read_reduced_blocks(b, node, &s) || s.groups * s.count > MOST_SUMMANDS ||
        tn_dtype_in(s.image->tensor.dtype, TN_TYPES_HALF))
        return;
    const char *op = tn_is(node, "ReduceMax") ? "Max" : tn_is(node, "ReduceMin") ? "Min" : "Add";
    tn_value **pieces = tn_split_evenly(b, s.image, 1, s.groups * s.count);
    for (int64_t g = 0; pieces && g < s.groups; g++)
        pieces[g] = combine(b, op, pieces + g * s.count, s.count);
    tn_value *result = tn_join(b, pieces, s.groups, 1);
    if (tn_is(node, "ReduceMean"))
        result = tn_with_number(b, "Mul", result, 1 / (double)s.count);
    tn_set_viewed_output(b, node, result);
}

/* The halves of an odd number of blocks overlap, which does not change an extreme. */
static void extreme_by_halving(tn_builder *b, const tn_node *node)
{
    blocks s;
    if (!read_reduced_blocks(b, node, &s) || s.groups > 1)
        return;
    tn_value *x = s.image;
    int64_t width = x->tensor.dims[1] / s.count;
    for (int64_t count = s.count; count > 1; count = (count + 1) / 2) {
        tn_value *low = tn_slice(b, x, 1, 0, (count + 1) / 2 * width);
        tn_value *high = tn_slice(b, x, 1, count / 2 * width, count * width);
        x = tn_binary(b, tn_is(node, "ReduceMax") ? "Max" : "Min", low, high);
    }
    tn_set_viewed_output(b, node, x);
}

static void softmax_of_two_as_sigmoids(tn_builder *b, const tn_node *node)
{
    blocks s;
    if (!read_blocks(b, node->inputs[0], tn_attr_int(node, "axis"), &s) || s.count != 2 ||
        s.groups > MOST_SUMMANDS)
        return;
    tn_value **pieces = tn_split_evenly(b, s.image, 1, 2 * s.groups);
    for (int64_t i = 0; pieces && i < 2 * s.groups; i += 2) {
        tn_value *lead = tn_sub(b, pieces[i], pieces[i + 1]);
        pieces[i] = tn_unary(b, "Sigmoid", lead);
        pieces[i + 1] = tn_unary(b, "Sigmoid", tn_with_number(b, "Mul", lead, -1));
    }
    tn_set_viewed_output(b, node, tn_join(b, pieces, 2 * s.groups, 1));
}

/* ---- Broadcasting, written out ---- */

static void expand_by_convolution_and_resizing(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    const tn_tensor *in = &x->tensor, *out = &node->outputs[0]->tensor;
    if (in->rank != 4 || out->rank != 4 || in->dtype != TN_FLOAT32 || !tn_is_fixed(x) ||
        !tn_is_fixed(node->outputs[0]) || in->dims[0] != out->dims[0])
        return;
    if (in->dims[1] != out->dims[1]) {
        tn_value *ones = tn_blank(b, TN_FLOAT32, TN_INTS(out->dims[1], 1, 1, 1));
        for (int64_t c = 0; c < out->dims[1] && b->status == TN_OK; c++)
            tn_set_double(&ones->tensor, (size_t)c, 1);
        x = tn_binary(b, "Conv", x, ones);
    }
    if (in->dims[2] != out->dims[2] || in->dims[3] != out->dims[3])
        x = tn_emit(b, "Resize", TN_IN(x, NULL, NULL, tn_int_list(b, out->dims, 4)),
                    TN_ATTRS(tn_str("coordinate_transformation_mode", "asymmetric"),
                             tn_str("nearest_mode", "floor")));
    tn_set_output(b, 0, x);
}

static void expand_operands(tn_builder *b, const tn_node *node)
{
    const tn_tensor *out = &node->outputs[0]->tensor;
    tn_value *x = node->inputs[0], *y = tn_input(node, 1);
    if (node->input_count != 2 || !tn_is_fixed(node->outputs[0]) ||
        ((x->is_constant || y->is_constant) && tn_count(out) > MOST_EXPANDED_CONSTANT) ||
        tn_shape_same(&x->tensor, &y->tensor))
        return;
    tn_value *shape = tn_int_list(b, out->dims, out->rank);
    x = tn_shape_same(&x->tensor, out) ? x : tn_binary(b, "Expand", x, shape);
    y = tn_shape_same(&y->tensor, out) ? y : tn_binary(b, "Expand", y, shape);
    tn_restate(b, node, TN_IN(x, y), TN_NO_ATTRS);
}

const tn_rewrite tn_channel_rewrites[] = {
    TN_REWRITE("ReduceMax", extreme_by_halving, "it compares halves of the channels in turn"),
    TN_REWRITE("ReduceMin", extreme_by_halving, "it compares halves of the channels in turn"),
    TN_REWRITE("ReduceSum", reduce_blocks_of_channels, NULL),
    TN_REWRITE("ReduceMean", reduce_blocks_of_channels, NULL),
    TN_REWRITE("ReduceMax", reduce_blocks_of_channels, NULL),
    TN_REWRITE("ReduceMin", reduce_blocks_of_channels, NULL),
    TN_REWRITE("Softmax", softmax_of_two_as_sigmoids, "of two, it is a Sigmoid of the difference"),
    TN_REWRITE("Expand", expand_by_convolution_and_resizing, NULL),
    TN_END_OF_REWRITES};

/* These copy a whole tensor, so they come after the rewrites that only change a shape. */
const tn_rewrite tn_expanding_rewrites[] = {
    TN_REWRITE("Add", expand_operands, "its broadcast is written out"),
    TN_REWRITE("Max", expand_operands, "its broadcast is written out"),
    TN_REWRITE("Sub", expand_operands, "its broadcast is written out"),
    TN_REWRITE("Mul", expand_operands, "its broadcast is written out"), TN_END_OF_REWRITES};

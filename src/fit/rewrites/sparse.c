/* Rewrites that move data with a convolution, or widen one, through weights that are mostly zero.
 * Zero times an infinity is NaN, so they are only for targets whose data is finite. */
#include <string.h>

#include "fit/rewrites/windows.h"

#define LONGEST_SLICING_KERNEL 16

static bool is_image(const tn_value *x)
{
    return x->tensor.rank == 4 && x->tensor.dtype == TN_FLOAT32 && tn_is_fixed(x);
}

static float *element_at(tn_value *weights, int64_t i, int64_t j, int64_t row, int64_t column)
{
    const tn_dim *sizes = weights->tensor.dims;
    return (float *)weights->tensor.data + ((i * sizes[1] + j) * sizes[2] + row) * sizes[3] +
           column;
}

/* ---- Convolutions in another form ---- */

static bool read_plane_convolution(tn_builder *b, const tn_node *node, tn_geometry *g)
{
    tn_value *weights = node->inputs[1];
    return weights->is_constant && is_image(weights) && tn_read_geometry(b, node, g) &&
           tn_count(&weights->tensor) <= TN_MOST_MADE_ELEMENTS;
}

/* Emits the node with its kernels placed at (`top`, `left`) in the larger ones of `g`. */
static void emit_enlarged(tn_builder *b, const tn_node *node, const tn_geometry *g, int64_t top,
                          int64_t left)
{
    tn_value *old = node->inputs[1];
    const tn_dim *sizes = old->tensor.dims;
    tn_value *weights =
        tn_blank(b, TN_FLOAT32, TN_INTS(sizes[0], sizes[1], g->kernel[0], g->kernel[1]));
    if (!tn_constant_data(b, old))
        return;
    for (int64_t plane = 0; plane < sizes[0] * sizes[1]; plane++)
        for (int64_t row = 0; row < sizes[2]; row++)
            memcpy(element_at(weights, 0, plane, top + row, left),
                   element_at(old, 0, plane, row, 0), (size_t)sizes[3] * sizeof(float));
    tn_inputs inputs = tn_inputs_with(b, node, 1, weights);
    tn_emit_instead(b, node, node->type, inputs, tn_attrs_for(b, node, g, TN_NO_CHANGE));
}

static void make_kernel_square(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    if (!read_plane_convolution(b, node, &g) || g.kernel[0] == g.kernel[1])
        return;
    int shorter = g.kernel[0] > g.kernel[1];
    int64_t extra = g.kernel[!shorter] - g.kernel[shorter];
    /* Where a setting has no effect along the shorter side, it may as well match the other. */
    if (g.kernel[shorter] == 1)
        g.dilations[shorter] = g.dilations[!shorter];
    if (g.window.axes[shorter].output == 1 && g.strides[shorter] < g.strides[!shorter])
        g.strides[shorter] = g.strides[!shorter];
    g.kernel[shorter] += extra;
    g.pads[shorter] += extra / 2 * g.dilations[shorter];
    g.pads[2 + shorter] += (extra - extra / 2) * g.dilations[shorter];
    emit_enlarged(b, node, &g, shorter == 0 ? extra / 2 : 0, shorter == 1 ? extra / 2 : 0);
}

/* Zero taps at either end of the kernel add rows that more padding takes away again. */
static void even_out_transposed_pads(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    int64_t offsets[2];
    if (!read_plane_convolution(b, node, &g) || g.dilations[0] != 1 || g.dilations[1] != 1 ||
        (g.pads[0] == g.pads[2] && g.pads[1] == g.pads[3]))
        return;
    for (int i = 0; i < 2; i++) {
        int64_t pad = TN_MAX(TN_MAX(g.pads[i], g.pads[2 + i]), 0);
        offsets[i] = pad - g.pads[i];
        g.kernel[i] += offsets[i] + pad - g.pads[2 + i];
        g.pads[i] = g.pads[2 + i] = pad;
    }
    emit_enlarged(b, node, &g, offsets[0], offsets[1]);
}

/* The weights of both operators are a block of rows for each group, so one loop serves. */
static void join_groups(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    int64_t groups = tn_attr_int(node, "group");
    if (groups < 2 || !read_plane_convolution(b, node, &g))
        return;
    tn_value *old = node->inputs[1];
    const tn_dim *sizes = old->tensor.dims;
    tn_value *weights =
        tn_blank(b, TN_FLOAT32, TN_INTS(sizes[0], sizes[1] * groups, sizes[2], sizes[3]));
    if (!tn_constant_data(b, old))
        return;
    for (int64_t i = 0; i < sizes[0]; i++)
        memcpy(element_at(weights, i, i / (sizes[0] / groups) * sizes[1], 0, 0),
               element_at(old, i, 0, 0, 0), tn_count_between(&old->tensor, 1, 4) * sizeof(float));
    tn_restate(b, node, tn_inputs_with(b, node, 1, weights), TN_ATTRS(tn_without("group")));
}

/* ---- Moving data ---- */

static void slice_as_convolution(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_slicing s;
    if (!is_image(x) || !is_image(node->outputs[0]) || !tn_read_slicing(b, node, &s) ||
        s.count != 1 || s.axes[0] < 2 || s.steps[0] < 1 || s.steps[0] > INT32_MAX)
        return;
    int axis = (int)s.axes[0] - 2;
    int64_t size = x->tensor.dims[2 + axis], channels = x->tensor.dims[1];
    int64_t kernel[] = {1, 1}, strides[] = {1, 1}, tap[] = {0, 0};
    tap[axis] = TN_MAX(s.starts[0] < 0 ? s.starts[0] + size : s.starts[0], 0);
    strides[axis] = s.steps[0];
    /* The shortest kernel that holds the tap and gives no output too many. */
    int64_t taken = node->outputs[0]->tensor.dims[2 + axis];
    kernel[axis] = TN_MAX(tap[axis], size - taken * s.steps[0]) + 1;
    if (kernel[axis] > LONGEST_SLICING_KERNEL)
        return;
    tn_value *weights = tn_blank(b, TN_FLOAT32, TN_INTS(channels, 1, kernel[0], kernel[1]));
    for (int64_t c = 0; c < channels && b->status == TN_OK; c++)
        *element_at(weights, c, 0, tap[0], tap[1]) = 1;
    tn_emit_instead(b, node, "Conv", TN_IN(x, weights),
                    TN_ATTRS(tn_int("group", channels), tn_ints("strides", strides, 2)));
}

/* Weights that take each of `depth` channels from, or to, its place in a block of pixels. */
static void move_blocks(tn_builder *b, const tn_node *node, const char *op, int64_t depth)
{
    int64_t side = tn_attr_int(node, "blocksize"), area = side * side, channels = depth / area;
    bool is_channel_first = tn_attr_is(node, "mode", "CRD");
    tn_value *weights = tn_blank(b, TN_FLOAT32, TN_INTS(depth, channels, side, side));
    for (int64_t d = 0; d < depth && b->status == TN_OK; d++) {
        int64_t pixel = is_channel_first ? d % area : d / channels;
        *element_at(weights, d, is_channel_first ? d / area : d % channels, 0, pixel) = 1;
    }
    tn_emit_instead(b, node, op, TN_IN(node->inputs[0], weights),
                    TN_ATTRS(tn_ints("strides", (int64_t[]){side, side}, 2)));
}

static void space_to_depth_as_convolution(tn_builder *b, const tn_node *node)
{
    if (is_image(node->inputs[0]) && is_image(node->outputs[0]))
        move_blocks(b, node, "Conv", node->outputs[0]->tensor.dims[1]);
}

static void depth_to_space_as_convolution(tn_builder *b, const tn_node *node)
{
    if (is_image(node->inputs[0]))
        move_blocks(b, node, "ConvTranspose", node->inputs[0]->tensor.dims[1]);
}

static void gather_channels_by_convolution(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *indices = node->inputs[1];
    if (!is_image(x) || tn_axis(b, x, tn_attr_int(node, "axis")) != 1 ||
        indices->tensor.rank != 1 || !tn_is_fixed(indices) || !tn_constant_data(b, indices))
        return;
    int64_t count = indices->tensor.dims[0], channels = x->tensor.dims[1];
    tn_value *weights = tn_blank(b, TN_FLOAT32, TN_INTS(count, channels, 1, 1));
    for (int64_t i = 0; i < count && b->status == TN_OK; i++) {
        int64_t index = tn_get_int(&indices->tensor, (size_t)i);
        if (index < -channels || index >= channels)
            return;
        *element_at(weights, i, (index + channels) % channels, 0, 0) = 1;
    }
    tn_set_output(b, 0, tn_binary(b, "Conv", x, weights));
}

const tn_rewrite tn_sparse_rewrites[] = {
    TN_REWRITE("Conv", make_kernel_square, "zeros make its kernel square"),
    TN_REWRITE("Conv", join_groups, "zeros join its groups into one"),
    TN_REWRITE("ConvTranspose", join_groups, "zeros join its groups into one"),
    TN_REWRITE("ConvTranspose", even_out_transposed_pads, "zeros in its kernel even out its pads"),
    TN_REWRITE("Slice", slice_as_convolution, NULL),
    TN_REWRITE("SpaceToDepth", space_to_depth_as_convolution, NULL),
    TN_REWRITE("DepthToSpace", depth_to_space_as_convolution, NULL),
    TN_REWRITE("Gather", gather_channels_by_convolution, NULL),
    TN_END_OF_REWRITES};

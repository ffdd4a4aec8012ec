/* Rewrites of the operators that move data: axes, views, slices and padding. */
#include <string.h>

#include "fit/rewrites/common.h"

#define MOST_SLICED_PADDING 8

/* ---- Axes ---- */

static bool count_from_front(int64_t *axes, int count, int rank)
{
    bool is_changed = false;
    for (int i = 0; i < count && rank > 0; i++) {
        is_changed |= axes[i] < 0;
        axes[i] += axes[i] < 0 ? rank : 0;
    }
    return is_changed;
}

static void axis_from_front(tn_builder *b, const tn_node *node)
{
    int64_t axis = tn_attr_int(node, "axis");
    if (axis < 0 && tn_has_trait(node, TN_ALONG_AXIS | TN_NAMES_AXIS) &&
        count_from_front(&axis, 1, node->inputs[0]->tensor.rank))
        tn_restate(b, node, tn_inputs_of(node), TN_ATTRS(tn_int("axis", axis)));
}

static void axes_from_front(tn_builder *b, const tn_node *node)
{
    if (!tn_has_trait(node, TN_REDUCES | TN_RESHAPES) || tn_input_called(node, "axes") != 1)
        return;
    int64_t axes[TN_MAX_RANK];
    int count = tn_constant_ints(b, tn_input(node, 1), axes, TN_MAX_RANK);
    const tn_value *whole = tn_is(node, "Unsqueeze") ? node->outputs[0] : node->inputs[0];
    if (count_from_front(axes, count, whole->tensor.rank))
        tn_restate(b, node, TN_IN(node->inputs[0], tn_int_list(b, axes, count)), TN_NO_ATTRS);
}

/* ---- Views ---- */

static bool is_fixed_view(const tn_node *node)
{
    return tn_is_fixed(node->inputs[0]) && tn_is_fixed(node->outputs[0]);
}

/* What replaces a rewrite's own view is one too. */
static void set_view(tn_builder *b, const tn_node *node, tn_value *value)
{
    tn_set_output(b, 0, node->only_reshapes ? tn_as_glue(value) : value);
}

static void reshape_to_literal_sizes(tn_builder *b, const tn_node *node)
{
    const tn_tensor *out = &node->outputs[0]->tensor;
    int64_t sizes[TN_MAX_RANK];
    if (!is_fixed_view(node))
        return;
    int count = tn_constant_ints(b, node->inputs[1], sizes, TN_MAX_RANK);
    bool is_literal =
        count == out->rank && !memcmp(sizes, out->dims, (size_t)count * sizeof *sizes);
    if (!is_literal || tn_attr_int(node, "allowzero"))
        set_view(b, node, tn_reshape(b, node->inputs[0], out->dims, out->rank));
}

static void reshape_as_flatten(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    const tn_tensor *out = &node->outputs[0]->tensor;
    for (int i = 1; i <= x->tensor.rank + 1 && out->rank == 2 && x->tensor.rank > 0; i++) {
        int axis = i % (x->tensor.rank + 1); /* 0 comes last, as the least usual */
        if (tn_dim_same(tn_dim_product(&b->module->dims, x->tensor.dims, axis), out->dims[0])) {
            set_view(b, node, tn_emit(b, "Flatten", TN_IN(x), TN_ATTRS(tn_int("axis", axis))));
            return;
        }
    }
}

/* The axes of size 1 that `longer` has beyond `shorter`; -1 if it differs in any other way. */
static int extra_axes(const tn_tensor *longer, const tn_tensor *shorter, int64_t *axes)
{
    int count = 0;
    for (int i = 0; i < longer->rank; i++) {
        if (i - count < shorter->rank && tn_dim_same(longer->dims[i], shorter->dims[i - count]))
            continue;
        if (longer->dims[i] != 1)
            return -1;
        axes[count++] = i;
    }
    return shorter->rank >= 0 && longer->rank - count == shorter->rank ? count : -1;
}

static void reshape_as_change_of_axes(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    const tn_tensor *out = &node->outputs[0]->tensor;
    int64_t axes[TN_MAX_RANK];
    bool adds = out->rank > x->tensor.rank;
    int count = adds ? extra_axes(out, &x->tensor, axes) : extra_axes(&x->tensor, out, axes);
    if (count > 0)
        set_view(b, node, (adds ? tn_unsqueeze : tn_squeeze)(b, x, axes, count));
}

/* Moving axes of size 1 moves no data. */
static void transpose_as_reshape(tn_builder *b, const tn_node *node)
{
    const tn_tensor *out = &node->outputs[0]->tensor;
    if (is_fixed_view(node) && tn_keeps_order(node))
        set_view(b, node, tn_reshape(b, node->inputs[0], out->dims, out->rank));
}

/* ---- Slices ---- */

bool tn_read_slicing(tn_builder *b, const tn_node *node, tn_slicing *s)
{
    s->count = tn_constant_ints(b, node->inputs[1], s->starts, TN_MAX_RANK);
    for (int i = 0; i < s->count; i++) {
        s->axes[i] = i;
        s->steps[i] = 1;
    }
    int64_t *const lists[] = {s->ends, s->axes, s->steps};
    for (int i = 0; i < 3; i++)
        if (tn_input(node, i + 2) &&
            tn_constant_ints(b, node->inputs[i + 2], lists[i], TN_MAX_RANK) != s->count)
            return false;
    count_from_front(s->axes, s->count, node->inputs[0]->tensor.rank);
    return s->count >= 0 && node->inputs[0]->tensor.rank >= 0;
}

tn_value *tn_slice_one(tn_builder *b, tn_value *x, const tn_slicing *s, int index)
{
    tn_value *starts = tn_int_list(b, &s->starts[index], 1);
    tn_value *ends = tn_int_list(b, &s->ends[index], 1);
    tn_value *axes = tn_int_list(b, &s->axes[index], 1);
    tn_value *steps = s->steps[index] == 1 ? NULL : tn_int_list(b, &s->steps[index], 1);
    return tn_emit(b, "Slice", TN_IN(x, starts, ends, axes, steps), TN_NO_ATTRS);
}

/* The channels are cut last, because conditions on the other axes tend to want many of them. */
static void slice_axis_by_axis(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    const tn_tensor *in = &x->tensor, *out = &node->outputs[0]->tensor;
    tn_slicing s;
    if (!tn_read_slicing(b, node, &s) || out->rank != in->rank)
        return;
    for (int is_channels = 0; is_channels < 2; is_channels++)
        for (int i = 0; i < s.count; i++) {
            bool takes_all =
                s.steps[i] == 1 && tn_dim_same(in->dims[s.axes[i]], out->dims[s.axes[i]]);
            if ((s.axes[i] == 1) == is_channels && !takes_all)
                x = tn_slice_one(b, x, &s, i);
        }
    tn_set_output(b, 0, x);
}

static void split_as_slices(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    if (x->tensor.rank < 1)
        return;
    int axis = tn_axis(b, x, tn_attr_int(node, "axis"));
    int64_t start = 0;
    for (int i = 0; i < node->output_count; i++) {
        int64_t size = tn_fixed_size(b, node->outputs[i], axis);
        if (node->outputs[i]->uses)
            tn_set_output(b, i, tn_slice(b, x, axis, start, start + size));
        start += size;
    }
}

static void gather_as_slice(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    double index;
    if (!tn_is_fixed(x) || !tn_single_number(b, node->inputs[1], &index))
        return;
    int axis = tn_axis(b, x, tn_attr_int(node, "axis"));
    index += index < 0 ? (double)x->tensor.dims[axis] : 0;
    if (index >= 0 && index < (double)x->tensor.dims[axis])
        tn_set_viewed_output(b, node, tn_slice(b, x, axis, (int64_t)index, (int64_t)index + 1));
}

/* ---- Padding ---- */

typedef tn_value *(*pad_fn)(tn_builder *b, const tn_node *node, tn_value *x, int axis,
                            int64_t before, int64_t after);

/* Negative amounts cut, which a constant fill allows. */
static void pad_each_axis(tn_builder *b, const tn_node *node, pad_fn pad)
{
    tn_value *x = node->inputs[0];
    int rank = x->tensor.rank;
    int64_t pads[2 * TN_MAX_RANK];
    if (rank < 1 || tn_input(node, 3) || !tn_is_fixed(node->outputs[0]) || !tn_is_fixed(x) ||
        tn_constant_ints(b, node->inputs[1], pads, 2 * TN_MAX_RANK) != 2 * rank)
        return;
    for (int axis = 0; axis < rank && b->status == TN_OK; axis++) {
        int64_t before = pads[axis], after = pads[rank + axis], size = x->tensor.dims[axis];
        if (before < 0 || after < 0) {
            if (!tn_attr_is(node, "mode", "constant") ||
                TN_MIN(before, 0) + TN_MIN(after, 0) <= -size)
                return;
            x = tn_slice(b, x, axis, -TN_MIN(before, 0), size + TN_MIN(after, 0));
        }
        if (before > 0 || after > 0)
            x = pad(b, node, x, axis, TN_MAX(before, 0), TN_MAX(after, 0));
    }
    tn_set_output(b, 0, x);
}

static tn_value *filled_block(tn_builder *b, const tn_node *node, const tn_value *x, int axis,
                              int64_t size)
{
    int64_t shape[TN_MAX_RANK];
    memcpy(shape, x->tensor.dims, sizeof shape);
    shape[axis] = size;
    tn_value *fill = tn_input(node, 2);
    if (fill && !fill->is_constant)
        return tn_binary(b, "Expand", fill, tn_int_list(b, shape, x->tensor.rank));
    tn_value *block = tn_blank(b, x->tensor.dtype, shape, x->tensor.rank);
    const void *element = fill && tn_is_fixed(fill) ? tn_constant_data(b, fill) : NULL;
    size_t width = tn_element_size(&block->tensor);
    for (size_t i = 0; element && i < tn_count(&block->tensor); i++)
        memcpy((char *)block->tensor.data + i * width, element, width);
    return block;
}

static tn_value *join_blocks(tn_builder *b, const tn_node *node, tn_value *x, int axis,
                             int64_t before, int64_t after)
{
    tn_value *parts[3];
    int count = 0;
    if (before > 0)
        parts[count++] = filled_block(b, node, x, axis, before);
    parts[count++] = x;
    if (after > 0)
        parts[count++] = filled_block(b, node, x, axis, after);
    return tn_concat(b, (tn_inputs){parts, count}, axis);
}

static void pad_as_concat(tn_builder *b, const tn_node *node)
{
    if (tn_attr_is(node, "mode", "constant") && node->inputs[0]->tensor.dtype != TN_STRING)
        pad_each_axis(b, node, join_blocks);
}

/* The element that position `at`, which may lie outside the axis, repeats. */
static int64_t source_of(const tn_node *node, int64_t at, int64_t size)
{
    if (tn_attr_is(node, "mode", "edge") || size == 1)
        return TN_MIN(TN_MAX(at, 0), size - 1);
    int64_t period = tn_attr_is(node, "mode", "wrap") ? size : 2 * (size - 1);
    int64_t phase = (at % period + period) % period;
    return phase < size ? phase : period - phase;
}

static tn_value *gather_repeats(tn_builder *b, const tn_node *node, tn_value *x, int axis,
                                int64_t before, int64_t after)
{
    int64_t size = x->tensor.dims[axis], length = before + size + after;
    tn_value *indices = tn_blank(b, TN_INT64, &length, 1);
    for (int64_t i = 0; i < length && b->status == TN_OK; i++)
        tn_set_int(&indices->tensor, (size_t)i, source_of(node, i - before, size));
    return tn_gather(b, x, indices, axis);
}

static void pad_as_gather(tn_builder *b, const tn_node *node)
{
    if (!tn_attr_is(node, "mode", "constant"))
        pad_each_axis(b, node, gather_repeats);
}

static tn_value *join_repeats(tn_builder *b, const tn_node *node, tn_value *x, int axis,
                              int64_t before, int64_t after)
{
    tn_value *parts[2 * MOST_SLICED_PADDING + 1];
    int count = 0;
    int64_t size = x->tensor.dims[axis];
    if (TN_MAX(before, after) > MOST_SLICED_PADDING)
        tn_builder_fail(b, TN_UNSUPPORTED, "it pads by more than %d", MOST_SLICED_PADDING);
    for (int64_t at = -before; at < size + after && b->status == TN_OK; at += at == 0 ? size : 1) {
        int64_t source = source_of(node, at, size);
        parts[count++] = at == 0 ? x : tn_slice(b, x, axis, source, source + 1);
    }
    return tn_concat(b, (tn_inputs){parts, count}, axis);
}

static void pad_as_slices(tn_builder *b, const tn_node *node)
{
    if (!tn_attr_is(node, "mode", "constant"))
        pad_each_axis(b, node, join_repeats);
}

const tn_rewrite tn_movement_rewrites[] = {
    TN_REWRITE(NULL, axis_from_front, "its axis is counted from the front"),
    TN_REWRITE(NULL, axes_from_front, "its axes are counted from the front"),
    TN_RESTATEMENT("Reshape", reshape_to_literal_sizes, "its sizes are written out"),
    TN_REWRITE("Reshape", reshape_as_flatten, NULL),
    TN_REWRITE("Reshape", reshape_as_change_of_axes, NULL),
    TN_REWRITE("Transpose", transpose_as_reshape, NULL),
    TN_REWRITE("Slice", slice_axis_by_axis, "it cuts one axis at a time, counted from the front"),
    TN_REWRITE("Split", split_as_slices, NULL),
    TN_REWRITE("Gather", gather_as_slice, NULL),
    TN_REWRITE("Pad", pad_as_concat, NULL),
    TN_REWRITE("Pad", pad_as_gather, NULL),
    TN_REWRITE("Pad", pad_as_slices, NULL),
    TN_END_OF_REWRITES};

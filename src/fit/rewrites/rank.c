/* Rewrites that let a node work in another shape, between two views. Accelerators want 4-D tensors,
 * and the views between two such nodes cancel. */
#include "fit/rewrites/windows.h"

#define MOST_GLUE 3 /* views in a row that are looked through */

/* ---- Element-wise nodes ---- */

static int64_t elements_after(const tn_tensor *tensor, int axis)
{
    return (int64_t)tn_count_between(tensor, axis + 1, tensor->rank);
}

/* The shape in which an operand that broadcasts over `out` does the same over `frame`, a view of
 * it. It must vary along all of an axis of the frame, or along none of it. */
static bool shape_in_frame(const tn_tensor *operand, const tn_tensor *out, const tn_tensor *frame,
                           tn_dim *shape)
{
    for (int k = 0; k < frame->rank; k++) {
        int64_t low = elements_after(frame, k), high = low * frame->dims[k];
        bool varies = false, repeats = false;
        for (int i = 0; i < out->rank; i++) {
            int own = i - (out->rank - operand->rank);
            int64_t stride = elements_after(out, i);
            if (TN_MAX(low, stride) < TN_MIN(high, stride * out->dims[i]))
                *(own >= 0 && operand->dims[own] > 1 ? &varies : &repeats) = true;
        }
        if (varies && repeats)
            return false;
        shape[k] = varies ? frame->dims[k] : 1;
    }
    return true;
}

bool tn_can_change_frame(const tn_node *node)
{
    return tn_has_trait(node, TN_ELEMENTWISE) && !node->only_retypes && node->input_count <= 3 &&
           tn_is_fixed(node->outputs[0]);
}

void tn_compute_in_frame(tn_builder *b, const tn_node *node, const tn_tensor *frame)
{
    const tn_tensor *out = &node->outputs[0]->tensor;
    tn_value *inputs[3] = {NULL};
    if (!tn_shape_is_known(frame) || tn_count(frame) != tn_count(out) || tn_shape_same(frame, out))
        return;
    for (int i = 0; i < node->input_count; i++) {
        tn_dim shape[TN_MAX_RANK];
        tn_value *x = node->inputs[i];
        if (!x)
            continue;
        if (!tn_is_fixed(x))
            return;
        bool is_scalar = tn_count(&x->tensor) == 1 &&
                         (x->is_constant || tn_count(out) > 1 || (i > 0 && tn_is(node, "Clip")));
        if (!shape_in_frame(&x->tensor, out, frame, shape))
            return;
        inputs[i] = tn_view(b, x, shape, is_scalar ? 0 : frame->rank);
    }
    tn_value *result;
    tn_emit_like(b, node, (tn_inputs){inputs, node->input_count}, &result);
    tn_set_viewed_output(b, node, result);
}

/* The view that gives the node a whole operand, or NULL. */
static const tn_node *view_before(const tn_node *node, bool must_be_glue)
{
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *x = node->inputs[i];
        if (!x || x->is_constant || !x->producer || (must_be_glue && !x->producer->only_reshapes))
            continue;
        if (tn_has_trait(x->producer, TN_RESHAPES) &&
            (!tn_can_change_frame(node) || tn_shape_same(&x->tensor, &node->outputs[0]->tensor)))
            return x->producer;
    }
    return NULL;
}

static void compute_before_view(tn_builder *b, const tn_node *node)
{
    const tn_node *view = tn_can_change_frame(node) ? view_before(node, false) : NULL;
    if (view)
        tn_compute_in_frame(b, node, &view->inputs[0]->tensor);
}

/* ---- Raising to four axes ---- */

/* (N, C, L) becomes (N, C, 1, L), and (N, C) becomes (N, C, 1, 1). */
static tn_tensor raised_shape(const tn_tensor *tensor)
{
    tn_tensor shape = {.rank = 4, .dims = {1, 1, 1, 1}};
    for (int i = 0; i < tensor->rank; i++)
        shape.dims[tensor->rank == 1 ? 1 : i == 2 ? 3 : i] = tensor->dims[i];
    return shape;
}

static int64_t raised_axis(tn_builder *b, const tn_value *x, int64_t axis)
{
    axis = tn_axis(b, x, axis);
    return x->tensor.rank == 1 ? 1 : axis == 2 ? 3 : axis;
}

static tn_value *raised(tn_builder *b, tn_value *x)
{
    if (x->tensor.rank == 3 && !tn_shape_is_known(&x->tensor))
        return tn_as_glue(tn_unsqueeze(b, x, TN_INTS(2)));
    return tn_view(b, x, raised_shape(&x->tensor).dims, 4);
}

static void emit_raised(tn_builder *b, const tn_node *node, tn_inputs inputs, tn_attrs attrs)
{
    tn_value **outputs = tn_builder_allocate(b, (size_t)node->output_count, sizeof(tn_value *));
    if (!outputs)
        return;
    tn_emit_many(b, node->type, inputs, attrs, outputs, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        const tn_tensor *out = &node->outputs[i]->tensor;
        bool is_open = out->rank == 3 && !tn_shape_is_known(out);
        tn_set_output(b, i,
                      is_open ? tn_as_glue(tn_squeeze(b, outputs[i], TN_INTS(2)))
                              : tn_view(b, outputs[i], out->dims, out->rank));
    }
}

static void raise_window(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    if (node->inputs[0]->tensor.rank != 3 || !tn_read_geometry(b, node, &g))
        return;
    tn_geometry plane = {.rank = 2,
                         .kernel = {1, g.kernel[0]},
                         .strides = {1, g.strides[0]},
                         .dilations = {1, g.dilations[0]},
                         .pads = {0, g.pads[0], 0, g.pads[1]}};
    tn_value *x = raised(b, node->inputs[0]);
    tn_value *weights = node->input_count > 1 ? raised(b, node->inputs[1]) : NULL;
    bool is_automatic = !tn_attr_is(node, "auto_pad", "NOTSET");
    emit_raised(
        b, node, TN_IN(x, weights, tn_input(node, 2)),
        tn_attrs_for(b, node, &plane, is_automatic ? tn_without("ceil_mode") : TN_NO_CHANGE));
}

static void raise_joint(tn_builder *b, const tn_node *node)
{
    tn_value **inputs = tn_builder_allocate(b, (size_t)node->input_count, sizeof(tn_value *));
    for (int i = 0; inputs && i < node->input_count; i++)
        inputs[i] =
            i == 0 || tn_has_trait(node, TN_JOINS) ? raised(b, node->inputs[i]) : node->inputs[i];
    tn_attr axis = tn_int("axis", raised_axis(b, node->inputs[0], tn_attr_int(node, "axis")));
    emit_raised(b, node, (tn_inputs){inputs, inputs ? node->input_count : 0},
                tn_attrs_with(b, node, TN_ATTRS(axis)));
}

static void raise_slice(tn_builder *b, const tn_node *node)
{
    tn_slicing s;
    if (!tn_read_slicing(b, node, &s) || s.count != 1)
        return;
    s.axes[0] = raised_axis(b, node->inputs[0], s.axes[0]);
    tn_set_viewed_output(b, node, tn_slice_one(b, raised(b, node->inputs[0]), &s, 0));
}

static void raise_to_four_axes(tn_builder *b, const tn_node *node)
{
    if (node->input_count == 0 || !node->inputs[0] || node->output_count == 0)
        return;
    const tn_tensor *in = &node->inputs[0]->tensor, *out = &node->outputs[0]->tensor;
    if (out->rank < 1 || out->rank > 3)
        return;
    if (tn_can_change_frame(node)) {
        tn_tensor frame = raised_shape(out);
        tn_compute_in_frame(b, node, &frame);
    } else if (in->rank != out->rank) {
        return;
    } else if (tn_has_trait(node, TN_ALONG_AXIS)) {
        raise_joint(b, node);
    } else if (tn_is(node, "Slice")) {
        raise_slice(b, node);
    } else if (node->output_count == 1 && tn_has_trait(node, TN_PLANEWISE) && in->rank > 1) {
        emit_raised(b, node, tn_inputs_with(b, node, 0, raised(b, node->inputs[0])),
                    tn_attrs_of(node));
    } else if (node->output_count == 1) {
        raise_window(b, node);
    }
}

/* (N, T, C) becomes (N * T, C, 1, 1), so that an operand along the last axis is one per channel. */
static void last_axis_as_channels(tn_builder *b, const tn_node *node)
{
    if (!tn_can_change_frame(node) || node->outputs[0]->tensor.rank != 3)
        return;
    const tn_dim *dims = node->outputs[0]->tensor.dims;
    tn_compute_in_frame(b, node,
                        &(tn_tensor){.rank = 4, .dims = {dims[0] * dims[1], dims[2], 1, 1}});
}

/* ---- Following ---- */

static tn_value *before_glue(tn_value *x)
{
    for (int i = 0;
         i < MOST_GLUE && tn_has_trait(x->producer, TN_RESHAPES) && x->producer->only_reshapes; i++)
        x = x->producer->inputs[0];
    return x;
}

static void follow_views(tn_builder *b, const tn_node *node)
{
    const tn_node *view = view_before(node, true);
    if (!view)
        return;
    tn_value *base = before_glue(view->outputs[0]);
    const tn_tensor *seen = &view->outputs[0]->tensor;
    if (tn_has_trait(node, TN_RESHAPES) && view->outputs[0] == node->inputs[0]) {
        if (tn_is_fixed(node->outputs[0]))
            tn_set_viewed_output(b, node, base);
    } else if (tn_can_change_frame(node)) {
        /* A view that leads into four axes was made for this node, or for one that it came from. */
        if (seen->rank != 4)
            tn_compute_in_frame(b, node, &base->tensor);
    } else if (seen->rank >= 1 && seen->rank <= 3) {
        tn_tensor four_axes = raised_shape(seen);
        if (tn_shape_same(&base->tensor, &four_axes))
            raise_to_four_axes(b, node);
    }
}

const tn_rewrite tn_follow_views =
    TN_REWRITE(NULL, follow_views, "it works in its neighbour's shape");

const tn_rewrite tn_rank_rewrites[] = {
    TN_REWRITE(NULL, compute_before_view, "it works before the view that it followed"),
    TN_REWRITE(NULL, raise_to_four_axes, "it works on four axes"),
    TN_REWRITE(NULL, last_axis_as_channels, "it works on four axes"), TN_END_OF_REWRITES};

/* Rewrites that make a transposed convolution, or a large pool, out of small plain windows. */
#include "fit/rewrites/pieces.h"
#include "fit/rewrites/windows.h"

#define MOST_PHASES 256
#define MOST_GROUPS 32
#define LARGEST_CHAINED_POOL 129
#define SMALL_POOL 3

static bool has_dilation(const tn_geometry *g)
{
    for (size_t i = 0; i < g->rank; i++)
        if (g->dilations[i] != 1)
            return true;
    return false;
}

/* ---- ConvTranspose ---- */

/* From (inputs, outputs per group, kernel...) to a Conv's (outputs, inputs per group, kernel...).
 */
static tn_value *exchange_channels(tn_builder *b, tn_value *weights, int64_t groups)
{
    const tn_tensor *w = &weights->tensor;
    int64_t sizes[TN_MAX_RANK] = {groups * w->dims[1], w->dims[0] / groups};
    for (int i = 2; i < w->rank; i++)
        sizes[i] = w->dims[i];
    tn_value *grouped = tn_reshape(b, weights, TN_INTS(groups, sizes[1], w->dims[1], -1));
    return tn_reshape(b, tn_transpose(b, grouped, TN_INTS(0, 2, 1, 3)), sizes, w->rank);
}

static int64_t outputs_per_phase(const tn_geometry *g, size_t axis)
{
    return (g->window.axes[axis].output + g->strides[axis] - 1) / g->strides[axis];
}

/* The outputs whose place, modulo the strides, is `phase` all read the same taps: a plain Conv. */
static tn_value *convolve_phase(tn_builder *b, const tn_node *node, const tn_geometry *g,
                                tn_value *weights, int64_t phase)
{
    tn_value *x = node->inputs[0];
    int64_t pads[2 * TN_MAX_SPATIAL];
    for (size_t i = g->rank; i-- > 0; phase /= g->strides[i]) {
        int64_t stride = g->strides[i], size = g->window.axes[i].input, axis = 2 + (int64_t)i;
        int64_t place = phase % stride + g->pads[i], shift = place / stride;
        int64_t taps = (g->kernel[i] - place % stride + stride - 1) / stride;
        tn_slicing backwards = {
            1, {place % stride + (taps - 1) * stride}, {INT64_MIN}, {axis}, {-stride}};
        weights = tn_slice_one(b, weights, &backwards, 0);
        int64_t before = taps - 1 - shift, after = outputs_per_phase(g, i) + shift - size;
        if (-TN_MIN(before, 0) >= size + TN_MIN(after, 0))
            tn_builder_fail(b, TN_UNSUPPORTED, "some of its outputs read no input");
        if (before < 0 || after < 0)
            x = tn_slice(b, x, axis, -TN_MIN(before, 0), size + TN_MIN(after, 0));
        pads[i] = TN_MAX(before, 0);
        pads[g->rank + i] = TN_MAX(after, 0);
    }
    return tn_emit(b, "Conv", TN_IN(x, weights, tn_input(node, 2)),
                   TN_ATTRS(tn_attr_of(node, "group"), tn_ints("pads", pads, 2 * g->rank)));
}

/* From (N, phases * C, places...) to (N, C, places * strides...). */
static tn_value *interleave(tn_builder *b, tn_value *x, const tn_geometry *g, const tn_tensor *out)
{
    int rank = (int)g->rank;
    if (rank == 2 && g->strides[0] == g->strides[1])
        return tn_emit(b, "DepthToSpace", TN_IN(x), TN_ATTRS(tn_int("blocksize", g->strides[0])));
    int64_t apart[TN_MAX_RANK] = {out->dims[0]}, perm[TN_MAX_RANK] = {0, 1 + rank};
    int64_t joined[TN_MAX_RANK] = {out->dims[0], out->dims[1]};
    apart[1 + rank] = out->dims[1];
    for (int i = 0; i < rank; i++) {
        apart[1 + i] = g->strides[i];
        apart[2 + rank + i] = outputs_per_phase(g, (size_t)i);
        perm[2 + 2 * i] = 2 + rank + i;
        perm[3 + 2 * i] = 1 + i;
        joined[2 + i] = g->strides[i] * outputs_per_phase(g, (size_t)i);
    }
    x = tn_transpose(b, tn_reshape(b, x, apart, 2 + 2 * rank), perm, 2 + 2 * rank);
    return tn_reshape(b, x, joined, 2 + rank);
}

static void transposed_convolution_by_phases(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    const tn_tensor *out = &node->outputs[0]->tensor;
    if (!tn_is_fixed(node->inputs[0]) || !tn_is_fixed(node->inputs[1]) ||
        !tn_read_geometry(b, node, &g) || has_dilation(&g) || 2 + 2 * g.rank > TN_MAX_RANK)
        return;
    int64_t phases = 1;
    for (size_t i = 0; i < g.rank; i++) {
        if (g.kernel[i] < g.strides[i] || g.pads[i] < 0 || g.strides[i] > MOST_PHASES / phases)
            return;
        phases *= g.strides[i];
    }
    tn_value *weights = exchange_channels(b, node->inputs[1], tn_attr_int(node, "group"));
    tn_value *results[MOST_PHASES];
    for (int64_t phase = 0; phase < phases; phase++)
        results[phase] = convolve_phase(b, node, &g, weights, phase);
    tn_value *y = phases == 1 ? results[0] : interleave(b, tn_join(b, results, phases, 1), &g, out);
    for (size_t i = 0; i < g.rank; i++)
        if (out->dims[2 + i] % g.strides[i])
            y = tn_slice(b, y, 2 + (int64_t)i, 0, out->dims[2 + i]);
    tn_set_output(b, 0, y);
}

/* ---- MaxPool ---- */

/* Takes a small window of stride 1 off the front of `rest`, with as much padding as it can hold. */
static bool take_small_pool(tn_geometry *rest, tn_geometry *small)
{
    bool is_large = false;
    *small = *rest;
    for (size_t i = 0; i < rest->rank; i++) {
        int64_t growth = TN_MIN(TN_MAX(rest->kernel[i] - SMALL_POOL, 0), SMALL_POOL - 1);
        is_large |= growth > 0;
        small->kernel[i] = growth + 1;
        small->strides[i] = 1;
        rest->kernel[i] -= growth;
        for (size_t end = i; end < 2 * rest->rank; end += rest->rank) {
            int64_t pad = rest->pads[end];
            small->pads[end] = TN_MAX(TN_MIN(pad, (growth + 1) / 2), pad - rest->kernel[i] + 1);
            rest->pads[end] -= small->pads[end];
        }
    }
    return is_large;
}

static void large_pool_as_chain(tn_builder *b, const tn_node *node)
{
    tn_geometry rest, small;
    if (node->output_count > 1 || tn_attr_int(node, "ceil_mode") || !tn_is_fixed(node->inputs[0]) ||
        !tn_read_geometry(b, node, &rest) || has_dilation(&rest))
        return;
    for (size_t i = 0; i < rest.rank; i++)
        if (rest.kernel[i] > LARGEST_CHAINED_POOL)
            return;
    tn_value *x = node->inputs[0];
    while (take_small_pool(&rest, &small)) {
        for (size_t i = 0; i < small.rank && b->status == TN_OK; i++)
            if (x->tensor.dims[2 + i] + small.pads[i] + small.pads[small.rank + i] <
                small.kernel[i])
                return;
        x = tn_emit(b, "MaxPool", TN_IN(x), tn_attrs_for(b, node, &small, TN_NO_CHANGE));
    }
    if (x != node->inputs[0])
        tn_emit_instead(b, node, "MaxPool", TN_IN(x), tn_attrs_for(b, node, &rest, TN_NO_CHANGE));
}

/* ---- Any ConvTranspose, and any groups ---- */

/* Puts stride - 1 zeros after each element along the axis. */
static tn_value *spread_out(tn_builder *b, tn_value *x, int axis, int64_t stride)
{
    if (stride == 1 || b->status != TN_OK)
        return x;
    tn_tensor shape = x->tensor;
    int64_t lines = (int64_t)tn_count_between(&shape, 0, axis + 1);
    int64_t inner = (int64_t)tn_count_between(&shape, axis + 1, shape.rank);
    tn_value *rows = tn_view(b, x, TN_INTS(1, lines, 1, inner));
    rows = tn_binary(b, "Pad", rows, tn_int_list(b, TN_INTS(0, 0, 0, 0, 0, 0, stride - 1, 0)));
    shape.dims[axis] *= stride;
    return tn_view(b, rows, shape.dims, shape.rank);
}

static void transposed_convolution_by_spreading(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    tn_value *x = node->inputs[0], *weights = node->inputs[1];
    if (!tn_is_fixed(x) || !tn_is_fixed(weights) || !tn_is_fixed(node->outputs[0]) ||
        !tn_read_geometry(b, node, &g))
        return;
    int64_t pads[2 * TN_MAX_SPATIAL];
    weights = exchange_channels(b, weights, tn_attr_int(node, "group"));
    for (size_t i = 0; i < g.rank; i++) {
        int axis = 2 + (int)i;
        int64_t reach = (g.kernel[i] - 1) * g.dilations[i], before = reach - g.pads[i];
        int64_t size = g.window.axes[i].input * g.strides[i];
        int64_t after = g.window.axes[i].output + reach - size - before;
        if (size + TN_MIN(before, 0) + TN_MIN(after, 0) < 1)
            return;
        weights = tn_slice_one(b, weights, &(tn_slicing){1, {-1}, {INT64_MIN}, {axis}, {-1}}, 0);
        x = spread_out(b, x, axis, g.strides[i]);
        if (before < 0 || after < 0)
            x = tn_slice(b, x, axis, -TN_MIN(before, 0), size + TN_MIN(after, 0));
        pads[i] = TN_MAX(before, 0);
        pads[g.rank + i] = TN_MAX(after, 0);
    }
    tn_emit_instead(b, node, "Conv", TN_IN(x, weights, tn_input(node, 2)),
                    TN_ATTRS(tn_attr_of(node, "group"), tn_ints("pads", pads, 2 * g.rank),
                             tn_ints("dilations", g.dilations, g.rank)));
}

/* Chips that take dilation and strides apart may not take them together. */
static void stride_by_slicing(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    if (!tn_is_fixed(node->inputs[0]) || !tn_read_geometry(b, node, &g) || !has_dilation(&g))
        return;
    tn_geometry dense = g;
    bool has_strides = false;
    for (size_t i = 0; i < g.rank; i++) {
        has_strides |= g.strides[i] > 1;
        dense.strides[i] = 1;
    }
    if (!has_strides)
        return;
    tn_value *y =
        tn_emit(b, "Conv", tn_inputs_of(node), tn_attrs_for(b, node, &dense, TN_NO_CHANGE));
    for (size_t i = 0; i < g.rank; i++) {
        int64_t end = (g.window.axes[i].output - 1) * g.strides[i] + 1;
        if (g.strides[i] > 1)
            y = tn_slice_one(b, y, &(tn_slicing){1, {0}, {end}, {2 + (int64_t)i}, {g.strides[i]}},
                             0);
    }
    tn_set_output(b, 0, y);
}

static void convolve_group_by_group(tn_builder *b, const tn_node *node)
{
    int64_t groups = tn_attr_int(node, "group");
    tn_value *x = node->inputs[0], *weights = node->inputs[1], *bias = tn_input(node, 2);
    if (groups < 2 || groups > MOST_GROUPS || !tn_is_fixed(x) || !tn_is_fixed(weights))
        return;
    int64_t filters = weights->tensor.dims[0] / groups;
    tn_attrs attrs = tn_attrs_with(b, node, TN_ATTRS(tn_without("group")));
    tn_value **parts = tn_split_evenly(b, x, 1, groups);
    for (int64_t i = 0; parts && i < groups; i++) {
        tn_value *own = tn_slice(b, weights, 0, i * filters, (i + 1) * filters);
        tn_value *own_bias = bias ? tn_slice(b, bias, 0, i * filters, (i + 1) * filters) : NULL;
        parts[i] = tn_emit(b, "Conv", TN_IN(parts[i], own, own_bias), attrs);
    }
    tn_set_output(b, 0, tn_join(b, parts, groups, 1));
}

const tn_rewrite tn_large_window_rewrites[] = {
    TN_REWRITE("ConvTranspose", transposed_convolution_by_phases,
               "a Conv gives each phase of its output"),
    TN_REWRITE("ConvTranspose", transposed_convolution_by_spreading,
               "a Conv reads its input with zeros in between"),
    TN_REWRITE("Conv", stride_by_slicing, "a Slice does its striding"),
    TN_REWRITE("Conv", convolve_group_by_group, "each group is a Conv of its own"),
    TN_REWRITE("MaxPool", large_pool_as_chain, "a chain of small pools covers its window"),
    TN_END_OF_REWRITES};

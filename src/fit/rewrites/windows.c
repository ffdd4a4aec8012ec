/* Rewrites of convolution and pooling, and of the reductions that pooling can do. */
#include "fit/rewrites/windows.h"

#include <string.h>

#define WINDOW_OPS "Conv ConvTranspose MaxPool AveragePool LpPool"

bool tn_read_geometry(tn_builder *b, const tn_node *node, tn_geometry *g)
{
    if (!tn_is_one_of(node, WINDOW_OPS))
        return false;
    const tn_tensor *x = &node->inputs[0]->tensor;
    const tn_tensor *w = node->input_count > 1 ? &node->inputs[1]->tensor : NULL;
    tn_status status = (tn_is(node, "ConvTranspose") ? tn_window_read_transposed : tn_window_read)(
        node, &b->module->dims, x, w, &g->window, NULL);
    if (status != TN_OK || g->window.rank < 1)
        return false;
    g->rank = (size_t)g->window.rank;
    bool is_fixed = tn_window_pads(&g->window, g->pads);
    for (size_t i = 0; i < g->rank; i++) {
        g->kernel[i] = g->window.axes[i].kernel;
        g->strides[i] = g->window.axes[i].stride;
        g->dilations[i] = g->window.axes[i].dilation;
        is_fixed &= g->kernel[i] > 0;
    }
    if (!is_fixed)
        tn_builder_fail(b, TN_UNSUPPORTED,
                        "its padding depends on sizes that are not fixed; fix them with --shape");
    return is_fixed;
}

static bool all_are(const int64_t *values, size_t count, int64_t wanted)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] != wanted)
            return false;
    return true;
}

/* Left out where all are at their default. */
static tn_attr listed(tn_builder *b, const char *name, const int64_t *values, size_t count,
                      int64_t usual)
{
    int64_t *copy = tn_builder_allocate(b, count, sizeof *copy);
    if (!copy || all_are(values, count, usual))
        return tn_without(name);
    return tn_ints(name, memcpy(copy, values, count * sizeof *copy), count);
}

/* A transposed window pads both ends alike where output_padding can make up the difference. */
static void split_net_ends(const tn_geometry *g, int64_t *pads, int64_t *extra)
{
    for (size_t i = 0; i < g->rank; i++) {
        int64_t net = pads[g->rank + i], shortfall = pads[i] - net;
        extra[i] = shortfall > 0 && shortfall < g->strides[i] ? shortfall : TN_MAX(-net, 0);
        pads[g->rank + i] = net + extra[i];
    }
}

tn_attrs tn_attrs_for(tn_builder *b, const tn_node *node, const tn_geometry *g, tn_attr change)
{
    int64_t pads[2 * TN_MAX_SPATIAL], extra[TN_MAX_SPATIAL] = {0};
    memcpy(pads, g->pads, 2 * g->rank * sizeof *pads);
    if (tn_is(node, "ConvTranspose"))
        split_net_ends(g, pads, extra);
    /* ONNX Runtime refuses these, though ONNX allows some of them. */
    for (size_t i = 0; i < g->rank; i++) {
        bool pads_too_much = TN_MAX(pads[i], pads[g->rank + i]) >= g->kernel[i];
        if (pads[i] < 0 || extra[i] >= g->strides[i] || (node->input_count == 1 && pads_too_much))
            tn_builder_fail(b, TN_UNSUPPORTED, "its padding cannot be written as pads");
    }
    tn_attr changes[] = {tn_without("auto_pad"),
                         tn_without("output_shape"),
                         listed(b, "kernel_shape", g->kernel, g->rank, 0),
                         listed(b, "strides", g->strides, g->rank, 1),
                         listed(b, "dilations", g->dilations, g->rank, 1),
                         listed(b, "pads", pads, 2 * g->rank, -1),
                         listed(b, "output_padding", extra, g->rank, 0),
                         change};
    return tn_attrs_with(b, node, (tn_attrs){changes, (int)TN_COUNT(changes)});
}

static void emit_with(tn_builder *b, const tn_node *node, tn_value *x, const tn_geometry *g,
                      tn_attr change)
{
    tn_inputs inputs = tn_inputs_with(b, node, 0, x);
    tn_emit_instead(b, node, node->type, inputs, tn_attrs_for(b, node, g, change));
}

static bool gives_indices(const tn_node *node)
{
    return node->output_count > 1 && node->outputs[1]->uses;
}

/* ---- Padding ---- */

/* How far the last window of an axis passes the padding, as ceil_mode lets it. */
static int64_t overhang(const tn_geometry *g, size_t axis)
{
    const tn_window_axis *a = &g->window.axes[axis];
    return TN_MAX(tn_window_reach(a) - a->pad_end, 0);
}

/* Writes ceil_mode out as padding, which an average must then not count. */
static bool spell_out_ceiling(const tn_node *node, tn_geometry *g)
{
    for (size_t i = 0; i < g->rank && tn_attr_int(node, "ceil_mode"); i++) {
        if (g->window.axes[i].input < 0 ||
            (overhang(g, i) > 0 && tn_attr_int(node, "count_include_pad")))
            return false;
        g->pads[g->rank + i] += overhang(g, i);
    }
    return true;
}

static void write_pads_out(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    bool is_implicit = tn_is_one_of(node, WINDOW_OPS) &&
                       (!tn_attr_is(node, "auto_pad", "NOTSET") || tn_attr_int(node, "ceil_mode") ||
                        tn_is(node, "ConvTranspose"));
    if (is_implicit && tn_read_geometry(b, node, &g) && spell_out_ceiling(node, &g))
        emit_with(b, node, node->inputs[0], &g, tn_without("ceil_mode"));
}

bool tn_drops_last_window(const tn_node *node)
{
    tn_window window;
    if (!tn_is_one_of(node, "MaxPool AveragePool") || !tn_attr_int(node, "ceil_mode") ||
        tn_window_read(node, NULL, &node->inputs[0]->tensor, NULL, &window, NULL) != TN_OK)
        return false;
    for (const tn_window_axis *a = window.axes; a < window.axes + window.rank; a++) {
        if (a->input < 0 || a->output < 0)
            continue;
        int64_t span = a->pad_begin + a->input + a->pad_end - (a->kernel - 1) * a->dilation - 1;
        if (span > (a->output - 1) * a->stride)
            return true;
    }
    return false;
}

static bool pads_with_zeros(const tn_node *node)
{
    return tn_is(node, "Conv") || (tn_is(node, "AveragePool") && !tn_attr_int(node, "ceil_mode") &&
                                   tn_attr_int(node, "count_include_pad"));
}

tn_value *tn_take_pads(tn_builder *b, tn_value *x, tn_geometry *g, tn_value *fill)
{
    if (all_are(g->pads, 2 * g->rank, 0))
        return x;
    int64_t pads[2 * TN_MAX_RANK] = {0};
    for (size_t i = 0; i < 2 * g->rank; i++) {
        pads[i + (i < g->rank ? 2 : 4)] = g->pads[i];
        g->pads[i] = 0;
    }
    return tn_emit(b, "Pad", TN_IN(x, tn_int_list(b, pads, 2 * (int)g->rank + 4), fill),
                   TN_NO_ATTRS);
}

static void pad_beforehand(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    if (pads_with_zeros(node) && tn_read_geometry(b, node, &g) && !all_are(g.pads, 2 * g.rank, 0))
        emit_with(b, node, tn_take_pads(b, node->inputs[0], &g, NULL), &g, TN_NO_CHANGE);
}

/* With ceil_mode, an average counts its padding but not what lies beyond. Once the padding is
 * part of the input, no window may start in it that was left out before. */
static void count_pads_as_input(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    if (!tn_attr_int(node, "ceil_mode") || !tn_attr_int(node, "count_include_pad") ||
        !tn_read_geometry(b, node, &g))
        return;
    for (size_t i = 0; i < g.rank; i++) {
        const tn_window_axis *a = &g.window.axes[i];
        if (a->input >= 0)
            g.pads[g.rank + i] = TN_MIN(a->pad_end, tn_window_reach(a));
        else if (a->pad_end > 0 && a->pad_end + a->stride > (a->kernel - 1) * a->dilation + 1)
            return;
    }
    emit_with(b, node, tn_take_pads(b, node->inputs[0], &g, NULL), &g,
              tn_without("count_include_pad"));
}

/* The amounts of a Pad that only adds zeros around the spatial axes. */
static bool read_zero_pad(tn_builder *b, const tn_node *pad, size_t spatial, int64_t *amounts)
{
    int rank = (int)spatial + 2;
    double fill = 0;
    if (!pad || pad->opset < 11 || !tn_attr_is(pad, "mode", "constant") || tn_input(pad, 3) ||
        (tn_input(pad, 2) && !tn_single_number(b, pad->inputs[2], &fill)) || fill != 0 ||
        tn_constant_ints(b, pad->inputs[1], amounts, 2 * TN_MAX_RANK) != 2 * rank)
        return false;
    for (int i = 0; i < 2 * rank; i++)
        if (amounts[i] < 0 || amounts[i] > INT32_MAX || (i % rank < 2 && amounts[i] != 0))
            return false;
    return true;
}

static void absorb_pad(tn_builder *b, const tn_node *node)
{
    const tn_node *pad = tn_made_by(node->inputs[0], "Pad");
    int64_t amounts[2 * TN_MAX_RANK];
    tn_geometry g;
    if (!pad || tn_attr_int(node, "ceil_mode") || !tn_read_geometry(b, node, &g) ||
        !read_zero_pad(b, pad, g.rank, amounts))
        return;
    bool is_average = tn_is(node, "AveragePool");
    if (is_average && !pads_with_zeros(node) && !all_are(g.pads, 2 * g.rank, 0))
        return;
    /* Zeros never win a maximum over what a Relu gives. */
    if (tn_is(node, "MaxPool") && (!tn_made_by(pad->inputs[0], "Relu") || gives_indices(node) ||
                                   !all_are(g.dilations, g.rank, 1)))
        return;
    for (size_t i = 0; i < 2 * g.rank; i++)
        g.pads[i] += amounts[i + (i < g.rank ? 2 : 4)];
    emit_with(b, node, pad->inputs[0], &g,
              is_average ? tn_int("count_include_pad", 1) : TN_NO_CHANGE);
}

static void drop_unused_indices(tn_builder *b, const tn_node *node)
{
    if (gives_indices(node) || (node->output_count == 1 && !tn_attr_int(node, "storage_order")))
        return;
    tn_attrs attrs = tn_attrs_with(b, node, TN_ATTRS(tn_without("storage_order")));
    tn_set_output(b, 0, tn_emit(b, "MaxPool", tn_inputs_of(node), attrs));
}

/* ---- Reductions ---- */

/* The reduced axes, with one bit for each; 0 unless they are known and the data has planes. */
static unsigned reduced_axes(const tn_node *node)
{
    const tn_value *x = node->inputs[0];
    return x->tensor.rank >= 3 && tn_holds_floats(x) ? tn_reduced_axes(node) : 0;
}

static void reduce_by_pooling(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    unsigned axes = reduced_axes(node);
    int rank = x->tensor.rank;
    if (axes == 0 || axes & 3)
        return;
    bool is_max = tn_is(node, "ReduceMax");
    if (axes == (1U << rank) - 4) {
        tn_set_viewed_output(b, node,
                             tn_unary(b, is_max ? "GlobalMaxPool" : "GlobalAveragePool", x));
        return;
    }
    int64_t kernel[TN_MAX_RANK];
    for (int i = 2; i < rank; i++)
        kernel[i - 2] = axes >> i & 1 ? tn_fixed_size(b, x, i) : 1;
    tn_attrs window = TN_ATTRS(tn_ints("kernel_shape", kernel, (size_t)rank - 2));
    tn_set_viewed_output(b, node, tn_emit(b, is_max ? "MaxPool" : "AveragePool", TN_IN(x), window));
}

static void sum_as_scaled_mean(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    unsigned axes = reduced_axes(node);
    if (axes == 0 || !tn_is_fixed(x) || tn_dtype_in(x->tensor.dtype, TN_TYPES_HALF))
        return;
    tn_value *mean = tn_emit(b, "ReduceMean", tn_inputs_of(node), TN_NO_ATTRS);
    size_t count = tn_count(&x->tensor) / tn_count(&mean->tensor);
    tn_set_viewed_output(b, node, tn_with_number(b, "Mul", mean, (double)count));
}

static void average_channels_by_convolution(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    if (reduced_axes(node) != 1U << 1 || x->tensor.rank > 4 || x->tensor.dims[1] < 1)
        return;
    int64_t channels = x->tensor.dims[1], shape[] = {1, channels, 1, 1};
    tn_value *weights = tn_blank(b, x->tensor.dtype, shape, x->tensor.rank);
    for (int64_t i = 0; i < channels && b->status == TN_OK; i++)
        tn_set_double(&weights->tensor, (size_t)i, 1 / (double)channels);
    tn_set_viewed_output(b, node, tn_binary(b, "Conv", x, weights));
}

static void global_pool_as_window(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    if (!tn_is_fixed(x) || x->tensor.rank < 3)
        return;
    tn_attr kernel = tn_ints("kernel_shape", x->tensor.dims + 2, (size_t)x->tensor.rank - 2);
    tn_emit_instead(b, node, node->type + strlen("Global"), TN_IN(x), TN_ATTRS(kernel));
}

const tn_rewrite tn_window_rewrites[] = {
    TN_REWRITE(NULL, write_pads_out, "its padding is written out as pads"),
    TN_REWRITE("MaxPool", drop_unused_indices, "its unused indices are dropped"),
    TN_REWRITE(NULL, pad_beforehand, "a Pad does its padding"),
    TN_REWRITE("AveragePool", count_pads_as_input, "the padding that it counts joins its input"),
    TN_REWRITE("ReduceMean", reduce_by_pooling, NULL),
    TN_REWRITE("ReduceMax", reduce_by_pooling, NULL),
    TN_REWRITE("ReduceMean", average_channels_by_convolution, NULL),
    TN_REWRITE("ReduceSum", sum_as_scaled_mean, NULL),
    TN_REWRITE("GlobalAveragePool", global_pool_as_window, NULL),
    TN_REWRITE("GlobalMaxPool", global_pool_as_window, NULL),
    TN_END_OF_REWRITES};

const tn_rewrite tn_opset_rewrites[] = {TN_REWRITE(NULL, write_pads_out, NULL),
                                        TN_REWRITE("AveragePool", count_pads_as_input, NULL),
                                        TN_END_OF_REWRITES};

const tn_rewrite tn_window_merges[] = {
    TN_REWRITE("Conv", absorb_pad, "the Pad before it joins its own pads"),
    TN_REWRITE("AveragePool", absorb_pad, "the Pad before it joins its own pads"),
    TN_REWRITE("MaxPool", absorb_pad, "the Pad before it joins its own pads"), TN_END_OF_REWRITES};

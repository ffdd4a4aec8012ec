/* Rewrites that make any pool out of plainer ones. */
#include <math.h>

#include "fit/rewrites/windows.h"

#define MOST_TAPS 16

/* The geometry of a pool of fixed size, with ceil_mode written out as padding. */
static bool read_pool(tn_builder *b, const tn_node *node, tn_geometry *g)
{
    if (node->output_count > 1 || !tn_is_fixed(node->inputs[0]) || !tn_is_fixed(node->outputs[0]) ||
        !tn_holds_floats(node->inputs[0]) || !tn_read_geometry(b, node, g))
        return false;
    for (size_t i = 0; i < g->rank; i++)
        g->pads[g->rank + i] = TN_MAX(tn_window_reach(&g->window.axes[i]), 0);
    return true;
}

static tn_value *pool_unpadded(tn_builder *b, const char *op, tn_value *x, const tn_geometry *g)
{
    bool dilates = false;
    for (size_t i = 0; i < g->rank; i++)
        dilates |= g->dilations[i] != 1;
    tn_attr dilations = dilates ? tn_ints("dilations", g->dilations, g->rank) : TN_NO_CHANGE;
    return tn_emit(b, op, TN_IN(x),
                   TN_ATTRS(tn_ints("kernel_shape", g->kernel, g->rank),
                            tn_ints("strides", g->strides, g->rank), dilations));
}

static void pad_maximum_beforehand(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    if (!read_pool(b, node, &g))
        return;
    tn_value *x = node->inputs[0];
    x = tn_take_pads(b, x, &g, tn_scalar_like(b, x, -INFINITY));
    if (x != node->inputs[0])
        tn_set_output(b, 0, pool_unpadded(b, "MaxPool", x, &g));
}

/* The taps of the whole window, over those that the average of each place counts. */
static tn_value *corrections(tn_builder *b, const tn_node *node, const tn_geometry *g)
{
    tn_tensor shape = node->outputs[0]->tensor;
    shape.dims[0] = shape.dims[1] = 1;
    tn_value *factors = tn_blank(b, shape.dtype, shape.dims, shape.rank);
    bool counts_pads = tn_attr_int(node, "count_include_pad"), corrects = false;
    for (size_t at = 0; b->status == TN_OK && at < tn_count(&shape); at++) {
        double factor = 1;
        for (size_t i = g->rank, rest = at; i-- > 0; rest /= (size_t)shape.dims[2 + i]) {
            const tn_window_axis *a = &g->window.axes[i];
            int64_t start = (int64_t)rest % a->output * a->stride - a->pad_begin, taps = 0;
            for (int64_t k = 0, place = start; k < a->kernel; k++, place += a->dilation)
                taps +=
                    counts_pads ? place < a->input + a->pad_end : place >= 0 && place < a->input;
            factor *= (double)a->kernel / (double)TN_MAX(taps, 1);
        }
        corrects |= factor != 1;
        tn_set_double(&factors->tensor, at, factor);
    }
    return corrects ? factors : NULL;
}

static void average_and_correct(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    if (!read_pool(b, node, &g) || node->inputs[0]->tensor.dtype != TN_FLOAT32)
        return;
    tn_value *factors = corrections(b, node, &g);
    tn_value *x = tn_take_pads(b, node->inputs[0], &g, NULL);
    if (x == node->inputs[0])
        return;
    tn_value *means = pool_unpadded(b, "AveragePool", x, &g);
    tn_set_output(b, 0, factors ? tn_mul(b, means, factors) : means);
}

static void lp_pool_by_average(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    tn_value *x = node->inputs[0];
    if (!read_pool(b, node, &g) || x->tensor.dtype != TN_FLOAT32)
        return;
    double p = (double)tn_attr_int(node, "p"), taps = 1;
    for (size_t i = 0; i < g.rank; i++)
        taps *= (double)g.kernel[i];
    x = p == 2 ? tn_mul(b, x, x) : tn_unary(b, "Abs", x);
    x = p > 2 ? tn_with_number(b, "Pow", x, p) : x;
    x = pool_unpadded(b, "AveragePool", tn_take_pads(b, x, &g, NULL), &g);
    x = tn_with_number(b, "Mul", x, taps);
    tn_set_output(b, 0,
                  p == 1   ? x
                  : p == 2 ? tn_unary(b, "Sqrt", x)
                           : tn_with_number(b, "Pow", x, 1 / p));
}

/* A maximum or an average of a box is one of lines, in turn. Each is the height of an image. */
static void pool_axis_by_axis(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    if (!read_pool(b, node, &g) || g.rank == 2)
        return;
    tn_value *x = node->inputs[0];
    tn_tensor shape = x->tensor;
    for (int i = 0; i < (int)g.rank; i++) {
        const tn_window_axis *a = &g.window.axes[i];
        tn_geometry line = {.rank = 2,
                            .kernel = {a->kernel, 1},
                            .strides = {a->stride, 1},
                            .dilations = {a->dilation, 1},
                            .pads = {a->pad_begin, 0, a->pad_end, 0}};
        int64_t outer = (int64_t)tn_count_between(&shape, 0, 2 + i);
        int64_t inner = (int64_t)tn_count_between(&shape, 3 + i, shape.rank);
        x = tn_view(b, x, TN_INTS(1, outer, a->input, inner));
        x = tn_emit(b, node->type, TN_IN(x), tn_attrs_for(b, node, &line, TN_NO_CHANGE));
        shape.dims[2 + i] = a->output;
        if (x->tensor.dims[2] != a->output)
            return;
    }
    tn_set_viewed_output(b, node, x);
}

/* For a pool that has no padding left, and perhaps a dilation. */
static void pool_by_shifted_slices(tn_builder *b, const tn_node *node)
{
    tn_geometry g;
    if (!read_pool(b, node, &g))
        return;
    bool is_max = tn_is(node, "MaxPool");
    tn_value *x = node->inputs[0];
    for (size_t i = 0; i < g.rank; i++) {
        const tn_window_axis *a = &g.window.axes[i];
        if (g.pads[i] > 0 || g.pads[g.rank + i] > 0 || a->kernel > MOST_TAPS)
            return;
        tn_value *result = NULL;
        for (int64_t k = 0; k < a->kernel; k++) {
            int64_t start = k * a->dilation, end = start + (a->output - 1) * a->stride + 1;
            tn_value *tap = x;
            if (a->output != a->input)
                tap = tn_slice_one(
                    b, x, &(tn_slicing){1, {start}, {end}, {2 + (int64_t)i}, {a->stride}}, 0);
            result = result ? tn_binary(b, is_max ? "Max" : "Add", result, tap) : tap;
        }
        x = is_max ? result : tn_with_number(b, "Mul", result, 1 / (double)a->kernel);
    }
    tn_set_output(b, 0, x);
}

const tn_rewrite tn_pool_rewrites[] = {
    TN_REWRITE("MaxPool", pool_axis_by_axis, "it pools one axis at a time"),
    TN_REWRITE("AveragePool", pool_axis_by_axis, "it pools one axis at a time"),
    TN_REWRITE("MaxPool", pad_maximum_beforehand, "a Pad does its padding"),
    TN_REWRITE("AveragePool", average_and_correct, "a Pad does its padding"),
    TN_REWRITE("LpPool", lp_pool_by_average, NULL),
    TN_REWRITE("MaxPool", pool_by_shifted_slices, NULL),
    TN_REWRITE("AveragePool", pool_by_shifted_slices, NULL),
    TN_END_OF_REWRITES};

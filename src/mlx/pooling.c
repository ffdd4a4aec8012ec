/* MLX pools by viewing a tensor as windows and reducing them. This reads the view back. */
#include <math.h>

#include "mlx/emit.h"
#include "mlx/layers.h"
#include "ops/constant.h"

enum { MOST_SPATIAL = 3, MOST_LAYERS_BACK = 32 };

/* The elements of `base`, by sizes and strides. */
typedef struct view {
    tn_value *base;
    const tn_tensor *shape;
    int64_t strides[TN_MAX_RANK];
} view;

/* For each axis of the base. */
typedef struct windows {
    int64_t sizes[TN_MAX_RANK], steps[TN_MAX_RANK];
} windows;

static bool read_strided(tn_builder *b, const tn_node *strided, view *v)
{
    const tn_node *flatten = tn_mlx_made_by(strided->inputs[0], "Flatten");
    tn_mlx_list strides = tn_mlx_list_of(b, strided, "strides", v->shape->rank);
    for (int i = 0; i < strides.count; i++)
        v->strides[i] = strides.at[i];
    v->base = flatten ? flatten->inputs[0] : strided->inputs[0];
    return tn_attr_int(strided, "offset") == 0;
}

static bool read_view(tn_builder *b, const tn_value *value, view *v)
{
    *v = (view){.shape = &value->tensor};
    if (tn_mlx_made_by(value, "AsStrided"))
        return read_strided(b, value->producer, v);
    const tn_node *transpose = tn_mlx_made_by(value, "Transpose");
    const tn_node *reshape = tn_mlx_made_by(transpose ? transpose->inputs[0] : value, "Reshape");
    if (!reshape)
        return false;
    int64_t dense[TN_MAX_RANK];
    tn_strides(&reshape->outputs[0]->tensor, dense);
    tn_mlx_list perm = transpose ? tn_mlx_axes_of(b, transpose, "perm", value) : (tn_mlx_list){0};
    for (int i = 0; i < v->shape->rank; i++)
        v->strides[i] = dense[transpose ? perm.at[i] : i];
    v->base = reshape->inputs[0];
    return true;
}

/* A reduced axis must run along one axis of the base, which gets its size as the window. */
static bool place_window(const view *v, int axis, const int64_t *dense, windows *w)
{
    const tn_tensor *base = &v->base->tensor;
    for (int i = 0; i < base->rank; i++)
        if (dense[i] == v->strides[axis] && base->dims[i] > 1 && w->sizes[i] == 1) {
            w->sizes[i] = v->shape->dims[axis];
            return true;
        }
    return false;
}

static bool read_windows(const view *v, const bool *is_reduced, windows *w)
{
    const tn_tensor *base = &v->base->tensor;
    int64_t dense[TN_MAX_RANK];
    tn_strides(base, dense);
    for (int i = 0; i < base->rank; i++)
        w->sizes[i] = 1;
    for (int axis = 0; axis < v->shape->rank; axis++)
        if (is_reduced[axis] && v->shape->dims[axis] > 1 && !place_window(v, axis, dense, w))
            return false;

    int i = 0; /* the other axes step through those of the base, in order */
    for (int axis = 0; axis < v->shape->rank; axis++) {
        if (is_reduced[axis])
            continue;
        if (i == base->rank)
            return false;
        int64_t count = v->shape->dims[axis], room = base->dims[i] - w->sizes[i];
        bool has_step = v->strides[axis] > 0 && v->strides[axis] % dense[i] == 0;
        w->steps[i] = has_step ? v->strides[axis] / dense[i] : base->dims[i];
        if (room < 0 || count != room / w->steps[i] + 1 || (count > 1 && !has_step))
            return false;
        i++;
    }
    return i == base->rank;
}

/* Whether the axis is passed through, as the batch and the channels are. */
static bool is_untouched(const view *v, const windows *w, int axis)
{
    return w->sizes[axis] == 1 && (w->steps[axis] == 1 || v->base->tensor.dims[axis] == 1);
}

/* Moves a Pad before the pooling into `pads`, if it is one that the pooling can do itself. */
static tn_value *absorb_padding(tn_builder *b, tn_value *x, const windows *w, int first,
                                double fill, int64_t *pads)
{
    const tn_node *pad = tn_mlx_made_by(x, "Pad");
    double number;
    if (!pad || !tn_scalar_value(pad->inputs[1], &number) || number != fill)
        return x;
    tn_mlx_list axes = tn_mlx_axes_of(b, pad, "axes", x);
    tn_mlx_list low = tn_mlx_list_of(b, pad, "low", axes.count);
    tn_mlx_list high = tn_mlx_list_of(b, pad, "high", axes.count);
    for (int i = 0; i < axes.count; i++)
        if (TN_MAX(low.at[i], high.at[i]) >= w->sizes[axes.at[i]])
            return x;
    for (int i = 0, spatial = x->tensor.rank - 2; i < axes.count; i++)
        if (low.at[i] || high.at[i]) {
            pads[axes.at[i] - first] = low.at[i];
            pads[axes.at[i] - first + spatial] = high.at[i];
        }
    return pad->inputs[0];
}

static tn_value *pool(tn_builder *b, const view *v, const windows *w, bool is_max)
{
    int rank = v->base->tensor.rank;
    bool is_channels_last = is_untouched(v, w, rank - 1);
    /* Groups of the last axis alone are more likely a normalization's. */
    if (!is_untouched(v, w, 0) ||
        (!is_channels_last && (!is_untouched(v, w, 1) || w->sizes[rank - 2] == 1)))
        return NULL;
    int first = is_channels_last ? 1 : 2;
    size_t spatial = (size_t)rank - 2;
    int64_t pads[2 * MOST_SPATIAL] = {0};
    tn_value *x = absorb_padding(b, v->base, w, first, is_max ? -INFINITY : 0, pads);
    x = tn_emit(b, is_max ? "MaxPool" : "AveragePool",
                TN_IN(is_channels_last ? tn_mlx_channels_first(b, x) : x),
                TN_ATTRS(tn_ints("kernel_shape", w->sizes + first, spatial),
                         tn_ints("strides", w->steps + first, spatial),
                         tn_ints("pads", pads, 2 * spatial),
                         is_max ? (tn_attr){0} : tn_int("count_include_pad", 1)));
    return is_channels_last ? tn_mlx_channels_last(b, x) : x;
}

static bool is_feature_map(const tn_value *x)
{
    for (int i = 0; i < MOST_LAYERS_BACK && x && x->producer; i++) {
        if (tn_mlx_made_by(x, "Convolution"))
            return true;
        const tn_value *first = tn_input(x->producer, 0);
        x = first && !first->is_constant ? first : tn_input(x->producer, 1);
    }
    return false;
}

tn_value *tn_mlx_pooling(tn_builder *b, const tn_node *reduce, bool is_max)
{
    tn_value *x = reduce->inputs[0];
    tn_mlx_list axes = tn_mlx_axes_of(b, reduce, "axes", x);
    bool is_reduced[TN_MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++)
        is_reduced[axes.at[i]] = true;
    if (x->tensor.dtype == TN_FLOAT64 || b->status != TN_OK)
        return NULL;
    if (is_max && x->tensor.rank == 4 && axes.count == 2 && is_reduced[1] && is_reduced[2] &&
        is_feature_map(x))
        return tn_mlx_channels_last(b, tn_unary(b, "GlobalMaxPool", tn_mlx_channels_first(b, x)));

    view v;
    windows w;
    if (!read_view(b, x, &v) || !tn_shape_is_known(&v.base->tensor) || v.base->tensor.rank < 3 ||
        v.base->tensor.rank > 2 + MOST_SPATIAL || !read_windows(&v, is_reduced, &w))
        return NULL;
    tn_value *pooled = pool(b, &v, &w, is_max);
    return pooled ? tn_unsqueeze(b, pooled, axes.at, axes.count) : NULL;
}

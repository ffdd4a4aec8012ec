/* Primitives that reshape, broadcast, join, cut and pad. */
#include "mlx/emit.h"

/* Works out an entry of -1 from the number of elements that the sizes must hold. */
static void complete(tn_builder *b, tn_mlx_list *sizes, tn_dim total)
{
    tn_dims *dims = tn_mlx_dims(b);
    tn_label given = tn_shape_label(dims, sizes->count, sizes->at);
    tn_dim known = 1;
    int open = -1;
    for (int i = 0; i < sizes->count; i++) {
        if (sizes->at[i] == -1 && open < 0)
            open = i;
        else if (tn_mlx_expect(b, sizes->at[i] >= 0 || !tn_dim_is_number(sizes->at[i]),
                               "the shape %s has a negative size", given.text))
            known = tn_dim_mul(dims, known, sizes->at[i]);
    }
    if (open >= 0) {
        sizes->at[open] = tn_dim_div(dims, total, known);
        known = tn_dim_mul(dims, known, sizes->at[open]);
    }
    tn_mlx_expect(b, known != TN_DIM_INVALID && !tn_dim_differs(known, total),
                  "the shape %s cannot hold %s elements", given.text,
                  tn_shape_label(dims, 1, &total).text);
}

/* Replaces the axes from `first` up to `end` by `sizes`. */
static void reshape_axes(tn_builder *b, tn_value *x, int first, int end, tn_mlx_list sizes)
{
    const tn_dim *old = x->tensor.dims;
    complete(b, &sizes, tn_dim_product(tn_mlx_dims(b), old + first, end - first));
    if (b->status != TN_OK)
        return;
    tn_dim dims[2 * TN_MAX_RANK];
    int rank = x->tensor.rank - (end - first) + sizes.count;
    for (int i = 0; i < rank; i++)
        dims[i] = i < first                 ? old[i]
                  : i < first + sizes.count ? sizes.at[i - first]
                                            : old[i - first - sizes.count + end];
    tn_set_output(b, 0, tn_reshape_sizes(b, x, dims, rank));
}

void tn_mlx_reshape(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_mlx_list shape = tn_mlx_list_of(b, node, "shape", TN_MLX_ANY_COUNT);
    if (x->tensor.rank < 0)
        tn_set_output(b, 0, tn_reshape(b, x, shape.at, shape.count));
    else
        reshape_axes(b, x, 0, x->tensor.rank, shape);
}

void tn_mlx_flatten(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    if (tn_rank(b, x) == 0) {
        tn_set_output(b, 0, tn_mlx_flat(b, x));
        return;
    }
    int first = tn_axis(b, x, tn_attr_int(node, "first"));
    int last = tn_axis(b, x, tn_attr_int(node, "last"));
    if (tn_mlx_expect(b, first <= last, "the first axis, %d, is after the last, %d", first, last))
        reshape_axes(b, x, first, last + 1, (tn_mlx_list){1, {-1}});
}

void tn_mlx_unflatten(tn_builder *b, const tn_node *node)
{
    int axis = tn_axis(b, node->inputs[0], tn_attr_int(node, "axis"));
    reshape_axes(b, node->inputs[0], axis, axis + 1,
                 tn_mlx_list_of(b, node, "shape", TN_MLX_ANY_COUNT));
}

void tn_mlx_transpose(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_mlx_list perm = x->tensor.rank < 0 ? tn_mlx_list_of(b, node, "perm", TN_MLX_ANY_COUNT)
                                          : tn_mlx_axes_of(b, node, "perm", x);
    tn_mlx_expect(b, perm.count >= x->tensor.rank, "the permutation has %d axes, but needs %d",
                  perm.count, x->tensor.rank);
    tn_set_output(b, 0, tn_transpose(b, x, perm.at, perm.count));
}

/* The operator that the row names takes the same axes. */
void tn_mlx_with_axes(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_mlx_list axes = tn_mlx_list_of(b, node, "axes", TN_MLX_ANY_COUNT);
    const char *op = tn_mlx_primitive_of(node)->becomes;
    tn_set_output(b, 0, axes.count ? tn_binary(b, op, x, tn_int_list(b, axes.at, axes.count)) : x);
}

/* ---- Broadcasts ------------------------------------------------------------------------------ */

static tn_status broadcast_together(tn_call *c)
{
    size_t count;
    const int64_t *ignored = tn_attr_ints(c->node, "ignored", &count);
    tn_set_like(c->out[0], c->in[0]);
    for (int i = 1; i < c->in_count; i++) {
        tn_tensor other = *c->in[i];
        for (size_t k = 0; k < count && other.rank >= 0; k++) {
            int axis;
            TN_TRY(tn_check_axis(c, ignored[k], other.rank, &axis));
            other.dims[axis] = 1;
        }
        TN_TRY(tn_broadcast_with(c, c->out[0], &other));
    }
    return TN_OK;
}

tn_status tn_mlx_infer_broadcast(tn_call *c)
{
    size_t rank;
    const int64_t *shape = tn_attr_ints(c->node, "shape", &rank);
    if (c->in_count > 1 || !tn_attr_given(c->node, "shape"))
        return broadcast_together(c);
    const tn_tensor *x = c->in[0];
    tn_tensor *out = c->out[0];
    TN_TRY(tn_check_rank(c, (int64_t)rank));
    *out = (tn_tensor){.dtype = x->dtype, .rank = (int)rank};
    bool fits = x->rank <= out->rank;
    for (int i = 0; i < out->rank; i++) {
        int axis = i - out->rank + x->rank;
        out->dims[i] = tn_mlx_current(c->dims, shape[i]);
        fits = fits &&
               (axis < 0 || x->dims[axis] == 1 || !tn_dim_differs(x->dims[axis], out->dims[i]));
    }
    if (!fits)
        return tn_bad_node(c, "%s cannot be broadcast to the shape %s",
                           tn_tensor_label(c->dims, x).text,
                           tn_shape_label(c->dims, out->rank, out->dims).text);
    return TN_OK;
}

void tn_mlx_broadcast(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_tensor out = node->outputs[0]->tensor;
    int rank = tn_rank(b, node->outputs[0]);
    for (int i = 0, axis = x->tensor.rank - rank; i < rank; i++, axis++)
        if (axis >= 0 && out.dims[i] < 0 && x->tensor.dims[axis] != 1)
            out.dims[i] = 1; /* x has that size already */
    tn_set_output(b, 0, tn_binary(b, "Expand", x, tn_sizes_value(b, out.dims, rank)));
}

/* ---- Joining and cutting --------------------------------------------------------------------- */

void tn_mlx_concatenate(tn_builder *b, const tn_node *node)
{
    tn_emit_instead(b, node, "Concat", tn_inputs_of(node), TN_ATTRS(tn_attr_of(node, "axis")));
}

void tn_mlx_split(tn_builder *b, const tn_node *node)
{
    tn_dims *dims = tn_mlx_dims(b);
    tn_value *x = node->inputs[0];
    size_t count;
    const int64_t *cuts = tn_attr_ints(node, "boundaries", &count);
    int axis = tn_axis(b, x, tn_attr_int(node, "axis"));
    tn_mlx_expect(b, count + 1 == (size_t)node->output_count,
                  "has %d outputs, but %zu boundaries give %zu", node->output_count, count,
                  count + 1);
    tn_dim *sizes = tn_builder_allocate(b, count + 1, sizeof *sizes), start = 0;
    for (size_t i = 0; i <= count && b->status == TN_OK; i++) {
        tn_dim end = i < count ? tn_mlx_current(dims, cuts[i]) : x->tensor.dims[axis];
        sizes[i] = tn_dim_sub(dims, end, start);
        tn_mlx_expect(b, sizes[i] >= 0 || !tn_dim_is_number(sizes[i]),
                      "the boundaries must rise and stay within axis %d", axis);
        start = end;
    }
    if (b->status != TN_OK)
        return;
    tn_value *list = tn_sizes_value(b, sizes, node->output_count);
    tn_emit_instead(b, node, "Split", TN_IN(x, list), TN_ATTRS(tn_int("axis", axis)));
}

void tn_mlx_pad(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *fill = node->inputs[1];
    int rank = tn_rank(b, x);
    tn_mlx_list axes = tn_mlx_axes_of(b, node, "axes", x);
    tn_mlx_list low = tn_mlx_sizes_of(b, node, "low", axes.count);
    tn_mlx_list high = tn_mlx_sizes_of(b, node, "high", axes.count);
    tn_dim pads[2 * TN_MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) {
        pads[axes.at[i]] = low.at[i];
        pads[axes.at[i] + rank] = high.at[i];
    }
    double number;
    bool is_zero = tn_mlx_uniform(fill, &number) && number == 0 && 1 / number > 0;
    fill = is_zero ? NULL : tn_reshape_sizes(b, fill, pads, 0);
    tn_set_output(b, 0, tn_mlx_pad_with(b, x, pads, fill));
}

/* ---- Slices ---------------------------------------------------------------------------------- */

typedef struct slice {
    tn_mlx_list starts, stops, steps;
    bool is_dense;
} slice;

static slice slice_of(tn_builder *b, const tn_node *node)
{
    int rank = tn_rank(b, node->inputs[0]);
    slice s = {.is_dense = true};
    s.starts = tn_mlx_list_of(b, node, "starts", rank);
    s.stops = tn_mlx_list_of(b, node, "stops", rank);
    s.steps = tn_mlx_list_of(b, node, "steps", rank);
    for (int i = 0; i < s.steps.count; i++) {
        tn_mlx_expect(b, s.steps.at[i] != 0, "the step on axis %d is 0", i);
        s.is_dense &= s.steps.at[i] == 1;
    }
    return s;
}

static tn_value *take_slice(tn_builder *b, tn_value *x, const slice *s)
{
    for (int i = 0; i < s->steps.count && b->status == TN_OK; i++)
        x = tn_mlx_slice_axis(b, x, i, s->starts.at[i], s->stops.at[i], s->steps.at[i]);
    return x;
}

void tn_mlx_slice(tn_builder *b, const tn_node *node)
{
    slice s = slice_of(b, node);
    tn_set_output(b, 0, take_slice(b, node->inputs[0], &s));
}

/* Puts what lies before and after the slice around the update, axis by axis. */
static tn_value *surround(tn_builder *b, tn_value *x, tn_value *update, const slice *s, int axis)
{
    if (axis == s->steps.count || b->status != TN_OK)
        return update;
    tn_dim start = s->starts.at[axis], stop = s->stops.at[axis];
    tn_value *inside = tn_mlx_slice_axis(b, x, axis, start, stop, 1), *parts[3];
    if (inside->tensor.dims[axis] == 0)
        return x;
    tn_value *before = tn_mlx_slice_axis(b, x, axis, 0, start, 1);
    tn_value *after = tn_mlx_slice_axis(b, x, axis, stop, INT64_MAX, 1);
    int count = 0;
    if (start != 0 && before->tensor.dims[axis] != 0)
        parts[count++] = before;
    parts[count++] = surround(b, inside, update, s, axis + 1);
    if (stop != x->tensor.dims[axis] && after->tensor.dims[axis] != 0)
        parts[count++] = after;
    return tn_concat(b, (tn_inputs){parts, count}, axis);
}

void tn_mlx_slice_update(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *update = node->inputs[1];
    const tn_tensor *whole = &x->tensor;
    slice s = slice_of(b, node);
    int64_t mode = tn_mlx_code(b, node, "mode", TN_MLX_REPLACE);
    tn_value *old = take_slice(b, x, &s);
    if (!tn_mlx_expect_shape(b, update, old->tensor.rank, old->tensor.dims, "the update"))
        return;
    update = tn_mlx_combine(b, mode, old, update);
    if (s.is_dense) {
        tn_value *joined = surround(b, x, update, &s, 0);
        tn_set_output(b, 0, tn_reshape_sizes(b, joined, whole->dims, whole->rank));
        return;
    }
    tn_value *all = tn_mlx_iota(b, tn_dim_product(tn_mlx_dims(b), whole->dims, whole->rank));
    tn_value *positions = take_slice(b, tn_reshape_sizes(b, all, whole->dims, whole->rank), &s);
    tn_set_output(b, 0, tn_mlx_scatter_flat(b, x, positions, update, TN_MLX_REPLACE));
}

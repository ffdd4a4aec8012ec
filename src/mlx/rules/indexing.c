/* Gathers and scatters. What ONNX has no operator for goes through positions in the flat tensor. */
#include <math.h>

#include "mlx/emit.h"

static tn_value *append_unit_axes(tn_builder *b, tn_value *x, int count)
{
    int64_t axes[TN_MAX_RANK];
    for (int i = 0; i < count; i++)
        axes[i] = i - count;
    return tn_unsqueeze(b, x, axes, count);
}

static tn_mlx_list strides_of(tn_builder *b, const tn_tensor *x)
{
    tn_mlx_list strides = {.count = x->rank};
    for (int i = 0; i < x->rank; i++)
        strides.at[i] = tn_dim_product(tn_mlx_dims(b), x->dims + i + 1, x->rank - i - 1);
    return strides;
}

/* For each of `corners`, the positions of a window that starts there. */
static tn_value *windows_at(tn_builder *b, tn_value *corners, const tn_mlx_list *sizes,
                            const tn_mlx_list *strides)
{
    for (int i = 0; i < sizes->count; i++) {
        tn_value *steps = tn_mlx_iota(b, sizes->at[i]);
        steps = tn_mul(b, steps, tn_size_value(b, strides->at[i]));
        corners = tn_add(b, append_unit_axes(b, corners, 1), steps);
    }
    return corners;
}

/* The same for windows of `x` that start at `indices` on `axes`, and at 0 elsewhere. */
static tn_value *indexed_windows(tn_builder *b, const tn_tensor *x, const tn_mlx_list *axes,
                                 tn_value *const *indices, const tn_mlx_list *sizes)
{
    tn_mlx_list strides = strides_of(b, x);
    tn_value *zero = tn_int_scalar(b, TN_INT64, 0), *corners = zero;
    for (int i = 0; i < axes->count; i++) {
        tn_value *index = tn_cast(b, indices[i], TN_INT64);
        if (tn_dtype_in(indices[i]->tensor.dtype, TN_TYPES_SIGNED)) {
            tn_value *from_end = tn_add(b, index, tn_size_value(b, x->dims[axes->at[i]]));
            index = tn_where(b, tn_binary(b, "Less", index, zero), from_end, index);
        }
        index = tn_mul(b, index, tn_size_value(b, strides.at[axes->at[i]]));
        corners = i > 0 ? tn_add(b, corners, index) : index;
    }
    return windows_at(b, corners, sizes, &strides);
}

static tn_value *gather_flat(tn_builder *b, tn_value *x, tn_value *positions)
{
    return tn_gather(b, tn_mlx_flat(b, x), positions, 0);
}

static bool check_window(tn_builder *b, const tn_value *x, const tn_mlx_list *sizes)
{
    for (int i = 0; i < sizes->count; i++)
        tn_mlx_expect(b, x->tensor.dims[i] < 0 || sizes->at[i] <= x->tensor.dims[i],
                      "the window is larger than its tensor on axis %d", i);
    return b->status == TN_OK;
}

static bool check_indices(tn_builder *b, const tn_mlx_list *axes, tn_value *const *indices,
                          int count)
{
    tn_mlx_expect(b, axes->count == count, "has %d index inputs for %d axes", count, axes->count);
    for (int i = 0; i < count; i++)
        tn_mlx_expect_shape(b, indices[i], tn_rank(b, indices[0]), indices[0]->tensor.dims,
                            "an index input");
    return b->status == TN_OK;
}

/* ---- Gathers --------------------------------------------------------------------------------- */

void tn_mlx_as_strided(tn_builder *b, const tn_node *node)
{
    tn_value *flat = tn_mlx_flat(b, node->inputs[0]);
    tn_mlx_list shape = tn_mlx_sizes_of(b, node, "shape", TN_MLX_ANY_COUNT);
    tn_mlx_list strides = tn_mlx_list_of(b, node, "strides", shape.count);
    tn_dim offset = tn_mlx_current(tn_mlx_dims(b), tn_attr_int(node, "offset"));
    tn_dim ends[] = {offset, offset};
    bool is_empty = false;
    for (int i = 0; i < shape.count; i++) {
        tn_dim reach = tn_dim_mul(NULL, tn_dim_sub(NULL, shape.at[i], 1), strides.at[i]);
        ends[reach > 0] = tn_dim_add(NULL, ends[reach > 0], reach);
        is_empty |= shape.at[i] == 0;
    }
    tn_dim size = flat->tensor.dims[0];
    tn_mlx_expect(b,
                  is_empty || size < 0 || ends[0] == TN_DIM_UNKNOWN ||
                      (ends[0] >= 0 && ends[1] < size && ends[1] != TN_DIM_INVALID),
                  "its strides reach outside the %" PRId64 " elements of its input", size);
    tn_value *positions = windows_at(b, tn_size_value(b, offset), &shape, &strides);
    tn_set_output(b, 0, tn_gather(b, flat, positions, 0));
}

/* ONNX leaves the axes of the indices in the place of the axis; MLX puts them in front. */
static tn_value *gather_one_axis(tn_builder *b, tn_value *x, tn_value *indices, int axis)
{
    int extra = indices->tensor.rank;
    tn_value *taken = tn_gather(b, x, tn_mlx_indices(b, indices), axis);
    taken = tn_unsqueeze(b, taken, TN_INTS(axis + extra));
    int64_t perm[TN_MAX_RANK];
    for (int i = 0; i < taken->tensor.rank; i++)
        perm[i] = i < extra ? axis + i : i < extra + axis ? i - extra : i;
    return axis && extra ? tn_transpose(b, taken, perm, taken->tensor.rank) : taken;
}

static tn_value *gather_several_axes(tn_builder *b, tn_value *x, tn_value *const *indices,
                                     const tn_mlx_list *axes)
{
    tn_value *columns[TN_MAX_RANK];
    int64_t perm[TN_MAX_RANK], units[TN_MAX_RANK];
    bool is_indexed[TN_MAX_RANK] = {0};
    for (int i = 0; i < axes->count; i++) {
        columns[i] = append_unit_axes(b, tn_cast(b, indices[i], TN_INT64), 1);
        perm[i] = axes->at[i];
        units[i] = indices[0]->tensor.rank + axes->at[i];
        is_indexed[axes->at[i]] = true;
    }
    for (int axis = 0, next = axes->count; axis < x->tensor.rank; axis++)
        if (!is_indexed[axis])
            perm[next++] = axis;
    tn_value *tuples = tn_concat(b, (tn_inputs){columns, axes->count}, -1);
    tn_value *taken = tn_binary(b, "GatherND", tn_transpose(b, x, perm, x->tensor.rank), tuples);
    return tn_unsqueeze(b, taken, units, axes->count);
}

void tn_mlx_gather(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *const *indices = node->inputs + 1;
    tn_mlx_list axes = tn_mlx_axes_of(b, node, "axes", x);
    tn_mlx_list sizes = tn_mlx_sizes_of(b, node, "sizes", tn_rank(b, x));
    if (!check_indices(b, &axes, indices, node->input_count - 1) || !check_window(b, x, &sizes))
        return;
    tn_tensor usual = x->tensor; /* the window of plain indexing */
    for (int i = 0; i < axes.count; i++)
        usual.dims[axes.at[i]] = 1;
    bool is_usual = axes.count > 0;
    for (int i = 0; i < sizes.count; i++)
        is_usual &= tn_dim_same(sizes.at[i], usual.dims[i]);

    if (!is_usual)
        x = gather_flat(b, x, indexed_windows(b, &x->tensor, &axes, indices, &sizes));
    else if (axes.count == 1)
        x = gather_one_axis(b, x, indices[0], (int)axes.at[0]);
    else
        x = gather_several_axes(b, x, indices, &axes);
    tn_set_output(b, 0, x);
}

void tn_mlx_gather_axis(tn_builder *b, const tn_node *node)
{
    tn_value *indices = tn_mlx_indices(b, node->inputs[1]);
    tn_emit_instead(b, node, "GatherElements", TN_IN(node->inputs[0], indices),
                    TN_ATTRS(tn_attr_of(node, "axis")));
}

/* Splits `starts` into one scalar for each of the node's axes. */
static tn_mlx_list read_starts(tn_builder *b, const tn_node *node, tn_value *starts, tn_value **out)
{
    tn_mlx_list axes = tn_mlx_axes_of(b, node, "axes", node->inputs[0]);
    starts = tn_cast(b, tn_mlx_flat(b, starts), TN_INT64);
    tn_mlx_expect_shape(b, starts, 1, &(tn_dim){axes.count}, "the input of starts");
    for (int i = 0; i < axes.count; i++)
        out[i] = tn_gather(b, starts, tn_int_scalar(b, TN_INT64, i), 0);
    return axes;
}

/* Slice would leave the sizes unknown until the model runs. */
void tn_mlx_dynamic_slice(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *given[TN_MAX_RANK], *starts[TN_MAX_RANK] = {0};
    tn_mlx_list axes = read_starts(b, node, node->inputs[1], given);
    tn_mlx_list sizes = tn_mlx_sizes_of(b, node, "sizes", tn_rank(b, x));
    check_window(b, x, &sizes);
    for (int i = 0; i < axes.count; i++)
        starts[axes.at[i]] = given[i];
    for (int i = 0; i < sizes.count && b->status == TN_OK; i++)
        x = starts[i] ? tn_gather(b, x, tn_add(b, starts[i], tn_mlx_iota(b, sizes.at[i])), i)
                      : tn_mlx_slice_axis(b, x, i, 0, sizes.at[i], 1);
    tn_set_output(b, 0, x);
}

/* ---- Scatters -------------------------------------------------------------------------------- */

/* ONNX Runtime combines neither float16 nor bool. */
static tn_value *scatter_elements(tn_builder *b, tn_value *x, tn_value *indices, tn_value *updates,
                                  int64_t axis, int64_t mode)
{
    static const char *const reductions[] = {"max", "min", "add", "mul", "none"};
    tn_dtype dtype = x->tensor.dtype, wide = dtype;
    if (mode != TN_MLX_REPLACE && (dtype == TN_FLOAT16 || dtype == TN_BOOL))
        wide = dtype == TN_BOOL ? TN_INT32 : TN_FLOAT32;
    x = tn_cast(b, x, wide);
    updates = tn_cast(b, updates, wide);
    tn_value *result =
        tn_emit(b, "ScatterElements", TN_IN(x, indices, updates),
                TN_ATTRS(tn_int("axis", axis), tn_str("reduction", reductions[mode])));
    return tn_cast(b, result, dtype);
}

/* MLX's scattered maximum or minimum takes an update unless what it holds is better. So a NaN
 * replaces all before it, and the next update replaces the NaN. Runtimes differ in what they make
 * of NaN, so none reaches their scatter. All three operands are flat. */
static tn_value *scatter_extremes(tn_builder *b, tn_value *x, tn_value *positions,
                                  tn_value *updates, int64_t mode)
{
    tn_value *turns = tn_cast(b, tn_mlx_iota(b, tn_mlx_last_size(b, updates)), TN_INT32);
    /* What the target holds at first has turn -1, and `never` is before that. */
    tn_value *start = tn_int_scalar(b, TN_INT32, -1), *never = tn_int_scalar(b, TN_INT32, -2);
    tn_value *starts = tn_binary(b, "Expand", start, tn_shape_of(b, x));
    tn_value *last = scatter_elements(b, starts, positions, turns, 0, TN_MLX_MAX);
    tn_value *nan_starts = tn_where(b, tn_unary(b, "IsNaN", x), start, never);
    tn_value *nan_turns = tn_where(b, tn_unary(b, "IsNaN", updates), turns, never);
    tn_value *last_nan = scatter_elements(b, nan_starts, positions, nan_turns, 0, TN_MLX_MAX);

    tn_value *worst = tn_scalar_like(b, x, mode == TN_MLX_MAX ? -INFINITY : INFINITY);
    x = tn_where(b, tn_binary(b, "Less", last_nan, start), x, worst);
    tn_value *counts = tn_binary(b, "Less", tn_gather(b, last_nan, positions, 0), turns);
    x = scatter_elements(b, x, positions, tn_where(b, counts, updates, worst), 0, mode);
    tn_value *ends_in_nan = tn_binary(b, "Equal", last, last_nan);
    return tn_where(b, ends_in_nan, tn_scalar_like(b, x, NAN), x);
}

/* Not ScatterND, which ONNX Runtime runs in parallel even where indices repeat. */
tn_value *tn_mlx_scatter_flat(tn_builder *b, tn_value *x, tn_value *positions, tn_value *updates,
                              int64_t mode)
{
    tn_value *flat = tn_mlx_flat(b, x);
    positions = tn_mlx_flat(b, positions);
    updates = tn_mlx_flat(b, updates);
    if (tn_dtype_is_float(x->tensor.dtype) && (mode == TN_MLX_MAX || mode == TN_MLX_MIN))
        flat = scatter_extremes(b, flat, positions, updates, mode);
    else
        flat = scatter_elements(b, flat, positions, updates, 0, mode);
    return tn_reshape_sizes(b, flat, x->tensor.dims, tn_rank(b, x));
}

static void scatter_windows(tn_builder *b, tn_value *x, const tn_mlx_list *axes,
                            tn_value *const *indices, tn_value *updates, int64_t mode)
{
    tn_mlx_list sizes = {.count = tn_rank(b, x)};
    int leading = tn_rank(b, updates) - sizes.count;
    if (!tn_mlx_expect(b, leading >= 0, "the updates have fewer axes than their target"))
        return;
    for (int i = 0; i < sizes.count; i++)
        sizes.at[i] = updates->tensor.dims[leading + i];
    tn_value *positions = indexed_windows(b, &x->tensor, axes, indices, &sizes);
    check_window(b, x, &sizes);
    tn_mlx_expect_shape(b, updates, positions->tensor.rank, positions->tensor.dims, "the update");
    tn_set_output(b, 0, tn_mlx_scatter_flat(b, x, positions, updates, mode));
}

void tn_mlx_scatter(tn_builder *b, const tn_node *node)
{
    tn_mlx_list axes = tn_mlx_axes_of(b, node, "axes", node->inputs[0]);
    if (check_indices(b, &axes, node->inputs + 1, node->input_count - 2))
        scatter_windows(b, node->inputs[0], &axes, node->inputs + 1,
                        node->inputs[node->input_count - 1],
                        tn_mlx_code(b, node, "mode", TN_MLX_REPLACE));
}

void tn_mlx_dynamic_slice_update(tn_builder *b, const tn_node *node)
{
    tn_value *starts[TN_MAX_RANK];
    tn_mlx_list axes = read_starts(b, node, node->inputs[2], starts);
    scatter_windows(b, node->inputs[0], &axes, starts, node->inputs[1], TN_MLX_REPLACE);
}

void tn_mlx_scatter_axis(tn_builder *b, const tn_node *node)
{
    int64_t mode = tn_mlx_code(b, node, "mode", 1) == 0 ? TN_MLX_ADD : TN_MLX_REPLACE;
    tn_value *indices = tn_mlx_indices(b, node->inputs[1]);
    tn_set_output(b, 0,
                  scatter_elements(b, node->inputs[0], indices, node->inputs[2],
                                   tn_attr_int(node, "axis"), mode));
}

static tn_value *as_rows(tn_builder *b, tn_value *x)
{
    tn_axis(b, x, 0);
    tn_dim rest = tn_dim_product(tn_mlx_dims(b), x->tensor.dims + 1, tn_rank(b, x) - 1);
    return tn_reshape_sizes(b, x, (tn_dim[]){x->tensor.dims[0], rest}, 2);
}

/* The running count of true places picks from the source, which gets one more value in front. */
void tn_mlx_masked_scatter(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *mask = node->inputs[1];
    tn_mlx_expect_shape(b, mask, tn_rank(b, x), x->tensor.dims, "the mask");
    tn_value *flags = tn_cast(b, as_rows(b, mask), TN_INT32);
    tn_value *counts = tn_binary(b, "CumSum", flags, tn_int_scalar(b, TN_INT64, 1));
    tn_value *source = as_rows(b, node->inputs[2]);
    source = tn_mlx_pad_with(b, source, (tn_dim[]){0, 1, 0, 0}, NULL);
    tn_value *picked =
        tn_emit(b, "GatherElements", TN_IN(source, counts), TN_ATTRS(tn_int("axis", 1)));
    picked = tn_reshape_sizes(b, picked, x->tensor.dims, tn_rank(b, x));
    tn_set_output(b, 0, tn_mlx_where(b, mask, picked, x));
}

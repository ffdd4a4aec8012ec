/* The primitives that a GPU trace keeps whole. They become what a CPU trace has in their place,
 * which is also what the runtime recognizes and fuses again. */
#include <math.h>

#include "mlx/emit.h"

/* A missing weight or bias is a scalar. */
static tn_value *as_row(tn_builder *b, tn_value *parameter, const tn_value *x)
{
    tn_dim size = tn_mlx_last_size(b, x);
    if (tn_rank(b, parameter) == 0)
        return tn_binary(b, "Expand", parameter, tn_sizes_value(b, &size, 1));
    tn_mlx_expect_shape(b, parameter, 1, &size, "a weight or bias");
    return parameter;
}

void tn_mlx_layer_norm(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_value *weight = as_row(b, node->inputs[1], x);
    tn_value *bias = as_row(b, node->inputs[2], x);
    tn_emit_instead(b, node, "LayerNormalization", TN_IN(x, weight, bias),
                    TN_ATTRS(tn_int("axis", -1), tn_float("epsilon", tn_attr_float(node, "eps"))));
}

void tn_mlx_rms_norm(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_mlx_precise(b, node->inputs[0]);
    tn_value *power = tn_reduce(b, "ReduceMean", tn_mul(b, x, x), TN_INTS(-1), TN_KEEP_DIMS);
    tn_value *root =
        tn_unary(b, "Sqrt", tn_with_number(b, "Add", power, tn_attr_float(node, "eps")));
    tn_value *normal = tn_cast(b, tn_div(b, x, root), node->inputs[0]->tensor.dtype);
    tn_set_output(b, 0, tn_mul(b, normal, node->inputs[1]));
}

/* ---- RoPE ------------------------------------------------------------------------------------ */

static tn_value *rates_of_turn(tn_builder *b, const tn_node *node, int64_t pairs)
{
    tn_value *periods = tn_input(node, 2);
    if (periods) {
        tn_mlx_expect_shape(b, periods, 1, &pairs, "the input of frequencies");
        return tn_unary(b, "Reciprocal", tn_cast(b, periods, TN_FLOAT32));
    }
    float decay = logf((float)tn_attr_float(node, "base")) / (float)pairs;
    tn_value *rates = tn_constant(b, TN_FLOAT32, 1, &pairs, NULL);
    for (int64_t i = 0; i < pairs && b->status == TN_OK; i++)
        tn_set_double(&rates->tensor, (size_t)i, exp((double)((float)-i * decay)));
    return rates;
}

/* [T, pairs], or [B, 1, ..., T, pairs] with an offset for each sequence. */
static tn_value *angles_of(tn_builder *b, const tn_node *node, int64_t pairs)
{
    const tn_tensor *x = &node->inputs[0]->tensor;
    tn_value *offset = tn_cast(b, node->inputs[1], TN_FLOAT32);
    if (tn_rank(b, offset) > 0) {
        tn_dim shape[TN_MAX_RANK] = {offset->tensor.dims[0]};
        for (int i = 1; i < x->rank - 1; i++)
            shape[i] = 1;
        offset = tn_reshape_sizes(b, offset, shape, x->rank - 1);
    }
    tn_value *positions = tn_cast(b, tn_mlx_iota(b, x->dims[x->rank - 2]), TN_FLOAT32);
    double scale = tn_attr_float(node, "scale") * (tn_attr_int(node, "forward") ? 1 : -1);
    positions = tn_with_number(b, "Mul", tn_add(b, positions, offset), scale);
    positions = tn_unsqueeze(b, positions, TN_INTS(-1));
    return tn_mul(b, positions, rates_of_turn(b, node, pairs));
}

void tn_mlx_rope(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    int64_t width = tn_fixed_size(b, x, -1), turned = tn_attr_int(node, "dims"), pairs = turned / 2;
    int last = tn_rank(b, x) - 1;
    if (!tn_mlx_expect(b, last >= 2 && turned > 0 && turned % 2 == 0 && turned <= width,
                       "needs at least 3 axes, and an even 'dims' within the last"))
        return;
    tn_value *angles = angles_of(b, node, pairs);
    tn_value *cos = tn_cast(b, tn_unary(b, "Cos", angles), x->tensor.dtype);
    tn_value *sin = tn_cast(b, tn_unary(b, "Sin", angles), x->tensor.dtype);

    bool alternates = tn_attr_int(node, "traditional");
    tn_value *p = tn_mlx_slice_axis(b, x, last, 0, alternates ? turned : pairs, 1 + alternates);
    tn_value *q = tn_mlx_slice_axis(b, x, last, alternates ? 1 : pairs, turned, 1 + alternates);
    tn_value *first = tn_mul(b, p, cos);
    first = tn_sub(b, first, tn_mul(b, q, sin));
    tn_value *second = tn_mul(b, p, sin);
    second = tn_add(b, second, tn_mul(b, q, cos));
    if (alternates) {
        first = tn_unsqueeze(b, first, TN_INTS(-1));
        second = tn_unsqueeze(b, second, TN_INTS(-1));
    }
    tn_tensor part = x->tensor;
    part.dims[last] = turned;
    tn_value *y = tn_reshape_sizes(b, tn_concat(b, TN_IN(first, second), -1), part.dims, part.rank);
    if (turned < width)
        y = tn_concat(b, TN_IN(y, tn_mlx_slice_axis(b, x, last, turned, width, 1)), -1);
    tn_set_output(b, 0, y);
}

/* ---- Attention ------------------------------------------------------------------------------- */

/* Gives heads that share their keys an axis of their own: [B, H, ...] to [B, G, H / G, ...]. */
static tn_value *group_heads(tn_builder *b, tn_value *x, int64_t groups, int64_t heads)
{
    const tn_dim *dims = x->tensor.dims;
    if (groups == heads || tn_rank(b, x) < 3)
        return x;
    int axis = x->tensor.rank - 3;
    if (dims[axis] != heads)
        return tn_unsqueeze(b, x, TN_INTS(-3));
    tn_dim shape[] = {axis > 0 ? dims[0] : 1, groups, heads / groups, dims[axis + 1],
                      dims[axis + 2]};
    return tn_reshape_sizes(b, x, shape, 5);
}

/* The last query sees the last key. */
static tn_value *causal_mask(tn_builder *b, tn_dim queries, tn_dim keys)
{
    tn_value *rows = tn_mlx_iota(b, queries);
    rows = tn_add(b, rows, tn_size_value(b, tn_dim_sub(tn_mlx_dims(b), keys, queries)));
    rows = tn_cast(b, tn_unsqueeze(b, rows, TN_INTS(1)), TN_INT32);
    return tn_binary(b, "GreaterOrEqual", rows, tn_cast(b, tn_mlx_iota(b, keys), TN_INT32));
}

static tn_value *apply_mask(tn_builder *b, tn_value *scores, tn_value *mask)
{
    tn_dtype dtype = scores->tensor.dtype;
    if (mask->tensor.dtype == TN_BOOL)
        return tn_where(b, mask, scores, tn_scalar(b, dtype, tn_dtype_lowest(dtype)));
    return tn_add(b, scores, tn_cast(b, mask, dtype));
}

static tn_value *softmax(tn_builder *b, tn_value *scores)
{
    return tn_emit(b, "Softmax", TN_IN(scores), TN_ATTRS(tn_int("axis", -1)));
}

/* A sink is one more score, whose weight is dropped. */
static tn_value *softmax_with_sinks(tn_builder *b, tn_value *scores, tn_value *sinks)
{
    tn_tensor column = scores->tensor;
    int last = tn_axis(b, scores, -1);
    column.dims[last] = 1;
    sinks = tn_cast(b, sinks, column.dtype);
    sinks = tn_binary(b, "Expand", sinks, tn_sizes_value(b, column.dims, column.rank));
    tn_value *weights = softmax(b, tn_concat(b, TN_IN(sinks, scores), -1));
    return tn_mlx_slice_axis(b, weights, last, 1, INT64_MAX, 1);
}

void tn_mlx_attention(tn_builder *b, const tn_node *node)
{
    tn_value *q = node->inputs[0], *k = node->inputs[1], *v = node->inputs[2];
    bool has_sinks = tn_attr_int(node, "has_sinks");
    int mask_count = node->input_count - 3 - has_sinks;
    if (tn_attr_int(node, "with_logsumexp") || node->output_count > 1)
        tn_builder_fail(b, TN_UNSUPPORTED, "it was traced for training; export the forward pass");
    tn_mlx_expect(
        b,
        tn_rank(b, q) == 4 && tn_rank(b, k) == 4 && tn_rank(b, v) == 4 &&
            (mask_count == 0 || (mask_count == 1 && tn_rank(b, node->inputs[3]) <= 4)),
        "needs queries, keys and values of 4 axes, at most one mask, and sinks if it says so");
    int64_t heads = tn_fixed_size(b, q, 1), groups = tn_fixed_size(b, k, 1);
    if (!tn_mlx_expect(b, groups > 0 && heads % groups == 0,
                       "%" PRId64 " key heads do not divide %" PRId64 " query heads", groups,
                       heads))
        return;
    tn_dim result[] = {q->tensor.dims[0], heads, q->tensor.dims[2], v->tensor.dims[3]};
    tn_dim key_count = k->tensor.dims[2];

    q = group_heads(b, tn_with_number(b, "Mul", q, tn_attr_float(node, "scale")), groups, heads);
    k = group_heads(b, tn_transpose(b, k, TN_INTS(0, 1, 3, 2)), groups, heads);
    tn_value *scores = tn_matmul(b, q, k);
    if (tn_attr_int(node, "causal"))
        scores = apply_mask(b, scores, causal_mask(b, result[2], key_count));
    if (mask_count)
        scores = apply_mask(b, scores, group_heads(b, node->inputs[3], groups, heads));
    if (has_sinks) {
        tn_value *sinks = tn_reshape(b, node->inputs[3 + mask_count], TN_INTS(heads, 1, 1));
        scores = softmax_with_sinks(b, scores, group_heads(b, sinks, groups, heads));
    } else {
        scores = softmax(b, scores);
    }
    tn_value *y = tn_matmul(b, scores, group_heads(b, v, groups, heads));
    tn_set_output(b, 0, tn_reshape_sizes(b, y, result, 4));
}

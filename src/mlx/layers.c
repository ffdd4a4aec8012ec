/* Finds layers again that MLX traces as several primitives with their sizes written in. */
#include "mlx/layers.h"

#include "mlx/emit.h"
#include "ops/constant.h"
#include "passes/driver.h"

/* ---- Broadcasts ------------------------------------------------------------------------------ */

static bool some_input_spans(const tn_node *node, int axis_from_end, tn_dim size)
{
    for (int i = 0; i < node->input_count; i++) {
        const tn_tensor *input = &node->inputs[i]->tensor;
        if (input->rank >= axis_from_end &&
            tn_dim_same(input->dims[input->rank - axis_from_end], size))
            return true;
    }
    return false;
}

static bool inputs_span_output(const tn_node *node)
{
    const tn_tensor *out = &node->outputs[0]->tensor;
    for (int i = 0; i < out->rank; i++)
        if (!some_input_spans(node, out->rank - i, out->dims[i]))
            return false;
    return out->rank >= 0;
}

static void drop_broadcast(tn_node *node, int index)
{
    tn_value *spread = node->inputs[index];
    if (!tn_mlx_made_by(spread, "Broadcast"))
        return;
    tn_node_set_input(node, index, spread->producer->inputs[0]);
    if (tn_mlx_is(node, "AddMM") || inputs_span_output(node))
        tn_remove_if_dead(spread);
    else
        tn_node_set_input(node, index, spread);
}

static void drop_broadcasts(tn_graph *graph)
{
    for (tn_node *node = graph->first; node; node = node->next) {
        if (tn_mlx_is(node, "AddMM"))
            drop_broadcast(node, 2);
        for (int i = 0; tn_mlx_is_elementwise(node) && i < node->input_count; i++)
            drop_broadcast(node, i);
    }
}

/* ---- Layers ---------------------------------------------------------------------------------- */

/* The Reduce of that code that made `value` from floats of a fixed shape. */
static const tn_node *made_by_reduction(const tn_value *value, int64_t code)
{
    const tn_node *reduce = tn_mlx_made_by(value, "Reduce");
    size_t count;
    return reduce && tn_attr_int(reduce, "code") == code && tn_attr_ints(reduce, "axes", &count) &&
                   count > 0 && tn_dtype_is_float(value->tensor.dtype) &&
                   tn_shape_is_known(&reduce->inputs[0]->tensor) &&
                   tn_shape_is_known(&value->tensor) && tn_count(&reduce->inputs[0]->tensor) > 0
               ? reduce
               : NULL;
}

/* Whether `factor` is 1 / count, as any of MLX's float types rounds it. */
static bool is_reciprocal(const tn_value *factor, size_t count)
{
    tn_dtype dtype = factor->tensor.dtype;
    double exact = 1.0 / (double)count, number;
    tn_dtype half = dtype == TN_FLOAT16 ? TN_FLOAT16 : TN_BFLOAT16;
    return tn_scalar_value(factor, &number) && number != 0 &&
           (number == exact || number == (float)exact ||
            number == tn_narrow_float_value(half, tn_narrow_float_bits(half, exact, false)));
}

static void find_mean(tn_builder *b, const tn_node *node)
{
    if (!tn_mlx_is(node, "Multiply") ||
        !tn_shape_same(&node->inputs[0]->tensor, &node->outputs[0]->tensor))
        return;
    const tn_node *squeeze = tn_mlx_made_by(node->inputs[0], "Squeeze");
    const tn_node *sum = made_by_reduction((squeeze ? squeeze : node)->inputs[0], TN_MLX_SUM);
    if (!sum || !is_reciprocal(node->inputs[1], tn_count(&sum->inputs[0]->tensor) /
                                                    tn_count(&sum->outputs[0]->tensor)))
        return;
    tn_mlx_list axes = tn_mlx_axes_of(b, sum, "axes", sum->inputs[0]);
    b->origin = sum->origin;
    tn_value *mean = tn_mlx_pooling(b, sum, false);
    if (!mean)
        mean = tn_reduce(b, "ReduceMean", sum->inputs[0], axes.at, axes.count, TN_KEEP_DIMS);
    if (squeeze)
        axes = tn_mlx_axes_of(b, squeeze, "axes", squeeze->inputs[0]);
    tn_set_output(b, 0, squeeze ? tn_squeeze(b, mean, axes.at, axes.count) : mean);
}

static void find_max_pooling(tn_builder *b, const tn_node *node)
{
    tn_value *pooled =
        made_by_reduction(node->outputs[0], TN_MLX_GREATEST) ? tn_mlx_pooling(b, node, true) : NULL;
    if (pooled)
        tn_set_output(b, 0, pooled);
}

/* [N, H, 1, W, 1, C] is broadcast to [N, H, a, W, b, C], and reshaped to [N, aH, bW, C]. */
static void find_upsampling(tn_builder *b, const tn_node *node)
{
    const tn_node *spread =
        tn_mlx_is(node, "Reshape") ? tn_mlx_made_by(node->inputs[0], "Broadcast") : NULL;
    const tn_node *opened = spread ? tn_mlx_made_by(spread->inputs[0], "Reshape") : NULL;
    const tn_tensor *x = opened ? &opened->inputs[0]->tensor : NULL;
    if (!x || x->rank != 4 || !tn_shape_is_known(x) || tn_count(x) == 0 ||
        (x->dtype != TN_FLOAT32 && x->dtype != TN_FLOAT16))
        return;
    const tn_dim *in = x->dims, *wide = spread->outputs[0]->tensor.dims;
    tn_tensor wanted[] = {{.rank = 6, .dims = {in[0], in[1], 1, in[2], 1, in[3]}},
                          {.rank = 6, .dims = {in[0], in[1], wide[2], in[2], wide[4], in[3]}},
                          {.rank = 4,
                           .dims = {in[0], tn_dim_mul(NULL, in[1], wide[2]),
                                    tn_dim_mul(NULL, in[2], wide[4]), in[3]}}};
    if (!tn_shape_same(&wanted[0], &opened->outputs[0]->tensor) ||
        !tn_shape_same(&wanted[1], &spread->outputs[0]->tensor) ||
        !tn_shape_same(&wanted[2], &node->outputs[0]->tensor) || wide[2] < 1 || wide[4] < 1)
        return;
    float factors[] = {1, 1, (float)wide[2], (float)wide[4]};
    tn_value *scales = tn_constant(b, TN_FLOAT32, 1, &(int64_t){4}, factors);
    /* Between pixel centres, no position lies on an edge that rounding could cross. */
    tn_value *resized =
        tn_emit(b, "Resize", TN_IN(tn_mlx_channels_first(b, opened->inputs[0]), NULL, scales),
                TN_ATTRS(tn_str("mode", "nearest")));
    tn_set_output(b, 0, tn_mlx_channels_last(b, resized));
}

/* exp(x - max(x)) over its sum, as a softmax over any axis but the last is traced. */
static void find_softmax(tn_builder *b, const tn_node *node)
{
    const tn_node *power =
        tn_mlx_is(node, "Divide") ? tn_mlx_made_by(node->inputs[0], "Exp") : NULL;
    const tn_node *shift = power ? tn_mlx_made_by(power->inputs[0], "Subtract") : NULL;
    const tn_node *max = shift ? made_by_reduction(shift->inputs[1], TN_MLX_GREATEST) : NULL;
    const tn_node *sum = max ? made_by_reduction(node->inputs[1], TN_MLX_SUM) : NULL;
    if (!sum || sum->inputs[0] != node->inputs[0] || max->inputs[0] != shift->inputs[0] ||
        !tn_attr_equal(tn_attr_given(sum, "axes"), tn_attr_given(max, "axes")))
        return;
    tn_mlx_list axes = tn_mlx_axes_of(b, sum, "axes", sum->inputs[0]);
    if (axes.count == 1)
        tn_emit_instead(b, node, "Softmax", TN_IN(max->inputs[0]),
                        TN_ATTRS(tn_int("axis", axes.at[0])));
}

/* If `value` is x shifted that way by that many bits, gives x. */
static tn_value *before_shift(const tn_value *value, int64_t code, int bits)
{
    const tn_node *shift = tn_mlx_made_by(value, "BitwiseBinary");
    double by;
    return shift && tn_attr_int(shift, "code") == code && tn_scalar_value(shift->inputs[1], &by) &&
                   by == bits && tn_shape_same(&shift->inputs[0]->tensor, &value->tensor)
               ? shift->inputs[0]
               : NULL;
}

/* Dequantizing is traced as two shifts for each code of a word. Folding would take those one by
 * one, and leave the weights unpacked; as one shift they grow too much for it. */
static void find_unpacking(tn_builder *b, const tn_node *node)
{
    const tn_tensor *out = &node->outputs[0]->tensor;
    int count = node->input_count;
    if (!tn_mlx_is(node, "Concatenate") || out->dtype != TN_UINT32 || count < 2 ||
        32 % count != 0 || out->rank < 1 || tn_attr_int(node, "axis") != out->rank - 1)
        return;
    int bits = 32 / count;
    tn_value *words = NULL;
    tn_attr last = tn_ints("axes", (const int64_t[]){out->rank - 1}, 1);
    for (int i = 0; i < count; i++) {
        const tn_node *opened = tn_mlx_made_by(node->inputs[i], "ExpandDims");
        if (!opened || !tn_attr_equal(tn_attr_given(opened, "axes"), &last))
            return;
        tn_value *high = before_shift(opened->inputs[0], TN_MLX_SHIFT_RIGHT, 32 - bits);
        tn_value *source = before_shift(high, TN_MLX_SHIFT_LEFT, 32 - bits * (i + 1));
        if (!source || (words && source != words))
            return;
        words = source;
    }
    tn_set_output(b, 0, tn_mlx_split_words(b, words, bits, count));
}

tn_status tn_mlx_find_layers(tn_graph *graph, tn_error *err)
{
    for (const tn_node *node = graph->first; node; node = node->next)
        if (tn_attr_given(node, TN_MLX_REFUSAL))
            return TN_OK; /* a layer must not hide it, and the model will not be written anyway */
    drop_broadcasts(graph);
    return tn_run_sweep(
        graph, TN_RULES(find_mean, find_max_pooling, find_upsampling, find_softmax, find_unpacking),
        err);
}

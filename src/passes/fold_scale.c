/* Folding a per-channel scale and shift into the layer before it. */
#include <math.h>

#include "ops/formula.h"
#include "passes/rules.h"

/* y = (x - mean) * scale + shift along axis 1. Each part is a vector, or NULL. */
typedef struct affine {
    tn_value *mean, *scale, *shift;
} affine;

static bool is_constant_or_absent(const tn_value *value)
{
    return !value || value->is_constant;
}

/* The axis of the layer's weights that counts output channels, or -1 if nothing can fold into it.
 */
static int channel_axis(const tn_node *layer)
{
    bool is_gemm = tn_is(layer, "Gemm");
    if (!is_gemm && !tn_is(layer, "Conv") && !tn_is(layer, "ConvTranspose"))
        return -1;
    const tn_tensor *out = &layer->outputs[0]->tensor;
    if (!tn_only_consumer(layer->outputs[0]) || layer->outputs[0]->is_constant ||
        !layer->inputs[1]->is_constant || !is_constant_or_absent(tn_input(layer, 2)) ||
        (out->dtype != TN_FLOAT32 && out->dtype != TN_FLOAT64) || out->rank < 2 || out->dims[1] < 1)
        return -1;
    if (is_gemm)
        return layer->opset < 7 || out->rank != 2 || tn_attr_float(layer, "beta") != 1
                   ? -1
                   : !tn_attr_int(layer, "transB");
    return tn_is(layer, "Conv") ? 0 : tn_attr_int(layer, "group") == 1 ? 1 : -1;
}

static bool is_per_channel(const tn_value *operand, const tn_tensor *out)
{
    const tn_tensor *tensor = &operand->tensor;
    if (!operand->is_constant || tensor->rank > out->rank)
        return false;
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->dims[i] != 1 &&
            (out->rank - tensor->rank + i != 1 || tensor->dims[i] != out->dims[1]))
            return false;
    return true;
}

static tn_value *as_vector(tn_builder *b, tn_value *value, const tn_tensor *out)
{
    tn_value *flat = tn_reshape(b, tn_cast(b, value, out->dtype), TN_INTS(-1));
    if (flat->tensor.dims[0] == out->dims[1])
        return flat;
    return tn_binary(b, "Expand", flat, tn_int_list(b, &out->dims[1], 1));
}

static bool read_batch_norm(tn_builder *b, const tn_node *node, affine *f)
{
    const tn_tensor *out = &node->inputs[0]->tensor;
    bool is_training = node->output_count > 1 || tn_attr_int(node, "training_mode") ||
                       (node->opset < 7 && !tn_attr_int(node, "is_test"));
    if (is_training || (node->opset < 9 && !tn_attr_int(node, "spatial")))
        return false;
    tn_value *parts[4];
    for (int i = 0; i < 4; i++)
        if (!node->inputs[1 + i]->is_constant || node->inputs[1 + i]->tensor.rank != 1)
            return false;
    for (int i = 0; i < 4; i++)
        parts[i] = as_vector(b, node->inputs[1 + i], out);
    tn_value *variance = tn_with_number(b, "Add", parts[3], tn_attr_float(node, "epsilon"));
    *f = (affine){parts[2], tn_div(b, parts[0], tn_unary(b, "Sqrt", variance)), parts[1]};
    return true;
}

static bool read_arithmetic(tn_builder *b, const tn_node *node, int side, affine *f)
{
    const tn_tensor *out = &node->inputs[side]->tensor;
    if (node->opset < 7 || !is_per_channel(node->inputs[!side], out))
        return false;
    tn_value *operand = as_vector(b, node->inputs[!side], out);
    if (tn_is(node, "Add"))
        f->shift = operand;
    else if (tn_is(node, "Sub"))
        f->mean = operand;
    else
        f->scale = tn_is(node, "Mul") ? operand : tn_div(b, tn_scalar_like(b, operand, 1), operand);
    return true;
}

/* Inside a sum, an infinite factor would turn infinities into NaN. */
static bool is_finite(tn_builder *b, tn_value *vector)
{
    if (!tn_constant_data(b, vector))
        return false;
    for (size_t i = 0; i < tn_count(&vector->tensor); i++)
        if (!isfinite(tn_get_double(&vector->tensor, i)))
            return false;
    return true;
}

static void rebuild(tn_builder *b, const tn_node *layer, const affine *f)
{
    tn_value *weights = layer->inputs[1], *bias = tn_input(layer, 2);
    if (f->mean)
        bias = bias ? tn_sub(b, bias, f->mean) : tn_unary(b, "Neg", f->mean);
    if (f->scale) {
        int64_t shape[TN_MAX_RANK];
        int axis = channel_axis(layer), rank = weights->tensor.rank;
        for (int i = 0; i < rank; i++)
            shape[i] = i == axis ? -1 : 1;
        weights = tn_mul(b, weights, tn_reshape(b, f->scale, shape, rank));
        bias = bias ? tn_mul(b, bias, f->scale) : NULL;
    }
    if (f->shift)
        bias = bias ? tn_add(b, bias, f->shift) : f->shift;
    if (!weights->is_constant || !is_constant_or_absent(bias))
        return;

    tn_value *output;
    b->origin = layer->origin;
    tn_node *made = tn_emit_like(b, layer, TN_IN(layer->inputs[0], weights, bias), &output);
    if (made)
        made->name = layer->name;
    tn_set_output(b, 0, output);
}

void tn_fold_scale(tn_builder *b, const tn_node *node)
{
    bool commutes = tn_is(node, "Mul") || tn_is(node, "Add");
    bool is_norm = tn_is(node, "BatchNormalization");
    if (!commutes && !is_norm && !tn_is(node, "Sub") && !tn_is(node, "Div"))
        return;
    int side = commutes && node->inputs[0]->is_constant;
    const tn_node *layer = node->inputs[side]->producer;
    if (channel_axis(layer) < 0)
        return;
    affine f = {0};
    bool is_affine = is_norm ? read_batch_norm(b, node, &f) : read_arithmetic(b, node, side, &f);
    if (is_affine && (!f.scale || is_finite(b, f.scale)))
        rebuild(b, layer, &f);
}

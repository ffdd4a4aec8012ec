/* Reading quantized operands out of a graph. */
#include "cpu/fuse/int8_operand.h"

#include "cpu/fuse/epilogue.h"

bool tn_is_bytes(const tn_value *value)
{
    return value->tensor.dtype == TN_INT8 || value->tensor.dtype == TN_UINT8;
}

bool tn_is_single(const tn_value *value)
{
    return !value || (tn_shape_is_known(&value->tensor) && tn_count(&value->tensor) == 1);
}

bool tn_read_dequantized(const tn_value *value, tn_quantized *out, int *axis)
{
    const tn_node *node = tn_made_by(value, "DequantizeLinear");
    if (!node || value->tensor.dtype != TN_FLOAT32 || node->inputs[1]->tensor.dtype != TN_FLOAT32 ||
        value->tensor.rank < 0)
        return false;
    *out = (tn_quantized){node->inputs[0], node->inputs[1], tn_input(node, 2)};
    int64_t along = tn_attr_int(node, "axis");
    *axis = tn_is_single(out->scale) ? -1 : (int)(along < 0 ? along + value->tensor.rank : along);
    return tn_is_single(out->scale)
               ? tn_is_single(out->zero)
               : tn_attr_int(node, "block_size") == 0 && tn_shape_is_known(&out->scale->tensor);
}

tn_coding tn_coding_of(tn_dtype dtype, const tn_tensor *scale, const tn_tensor *zero)
{
    uint8_t flip = dtype == TN_INT8 ? TN_SIGNED_FLIP : 0;
    return (tn_coding){scale ? (float)tn_get_double(scale, 0) : 1,
                       (zero ? (int)tn_get_int(zero, 0) : 0) + flip, flip};
}

bool tn_read_coding(tn_dtype dtype, const tn_value *scale, const tn_value *zero, tn_coding *out)
{
    if (!tn_is_single(scale) || !tn_is_single(zero) || !scale || !scale->tensor.data ||
        scale->tensor.dtype != TN_FLOAT32 || (zero && !zero->tensor.data))
        return false;
    *out = tn_coding_of(dtype, &scale->tensor, zero ? &zero->tensor : NULL);
    return out->scale >= 0x1p-40F && out->scale <= 0x1p30F;
}

tn_value *tn_match_quantizing(tn_value *x, tn_activation *clip, tn_coding *coding)
{
    x = tn_match_activation(x, clip);
    const tn_node *node = tn_only_consumer(x);
    bool matches =
        clip->kind <= TN_ACTIVATION_CLIP && tn_is(node, "QuantizeLinear") && node->inputs[0] == x &&
        tn_is_bytes(node->outputs[0]) && tn_attr_int(node, "precision") <= TN_FLOAT32 &&
        tn_read_coding(node->outputs[0]->tensor.dtype, node->inputs[1], tn_input(node, 2), coding);
    return matches ? node->outputs[0] : NULL;
}

double tn_entry_for(tn_builder *b, tn_value *list, size_t output, double absent)
{
    return tn_constant_data(b, list)
               ? tn_get_double(&list->tensor, output % tn_count(&list->tensor))
               : absent;
}

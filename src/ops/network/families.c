/* The families of network operators. */
#include "ops/table.h"

extern const tn_op_family tn_attention_ops;
extern const tn_op_family tn_conv_ops;
extern const tn_op_family tn_einsum_ops;
extern const tn_op_family tn_flex_attention_ops;
extern const tn_op_family tn_gguf_ops;
extern const tn_op_family tn_experimental_ops;
extern const tn_op_family tn_linear_attention_ops;
extern const tn_op_family tn_low_bit_ops;
extern const tn_op_family tn_matmul_ops;
extern const tn_op_family tn_microsoft_attention_ops;
extern const tn_op_family tn_microsoft_fused_ops;
extern const tn_op_family tn_microsoft_gather_ops;
extern const tn_op_family tn_microsoft_group_query_ops;
extern const tn_op_family tn_microsoft_quantized_ops;
extern const tn_op_family tn_microsoft_recurrent_ops;
extern const tn_op_family tn_normalization_ops;
extern const tn_op_family tn_pack_ops;
extern const tn_op_family tn_pool_ops;
extern const tn_op_family tn_quantize_ops;
extern const tn_op_family tn_quantized_ops;
extern const tn_op_family tn_recurrent_ops;
extern const tn_op_family tn_region_ops;
extern const tn_op_family tn_resize_ops;
extern const tn_op_family tn_sampling_ops;
extern const tn_op_family tn_signal_ops;
extern const tn_op_family tn_softmax_ops;
extern const tn_op_family tn_suppression_ops;

const tn_op_family *const tn_network_families[] = {
    &tn_attention_ops,
    &tn_conv_ops,
    &tn_einsum_ops,
    &tn_flex_attention_ops,
    &tn_gguf_ops,
    &tn_experimental_ops,
    &tn_linear_attention_ops,
    &tn_low_bit_ops,
    &tn_matmul_ops,
    &tn_microsoft_attention_ops,
    &tn_microsoft_fused_ops,
    &tn_microsoft_gather_ops,
    &tn_microsoft_group_query_ops,
    &tn_microsoft_quantized_ops,
    &tn_microsoft_recurrent_ops,
    &tn_normalization_ops,
    &tn_pack_ops,
    &tn_pool_ops,
    &tn_quantize_ops,
    &tn_quantized_ops,
    &tn_recurrent_ops,
    &tn_region_ops,
    &tn_resize_ops,
    &tn_sampling_ops,
    &tn_signal_ops,
    &tn_softmax_ops,
    &tn_suppression_ops,
    NULL,
};

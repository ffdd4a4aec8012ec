/* The families of this folder. */
#include "ops/table.h"

extern const tn_op_family tn_activation_ops;
extern const tn_op_family tn_arithmetic_ops;
extern const tn_op_family tn_arrange_ops;
extern const tn_op_family tn_cast_ops;
extern const tn_op_family tn_cumulative_ops;
extern const tn_op_family tn_gather_ops;
extern const tn_op_family tn_generate_ops;
extern const tn_op_family tn_join_ops;
extern const tn_op_family tn_logic_ops;
extern const tn_op_family tn_mask_ops;
extern const tn_op_family tn_math_ops;
extern const tn_op_family tn_ngram_ops;
extern const tn_op_family tn_optional_ops;
extern const tn_op_family tn_order_ops;
extern const tn_op_family tn_pad_ops;
extern const tn_op_family tn_random_ops;
extern const tn_op_family tn_reduce_ops;
extern const tn_op_family tn_scatter_ops;
extern const tn_op_family tn_sequence_ops;
extern const tn_op_family tn_shape_ops;
extern const tn_op_family tn_slice_ops;
extern const tn_op_family tn_text_ops;
extern const tn_op_family tn_unique_ops;

const tn_op_family *const tn_tensor_families[] = {
    &tn_activation_ops, &tn_arithmetic_ops, &tn_arrange_ops,  &tn_cast_ops,
    &tn_cumulative_ops, &tn_gather_ops,     &tn_generate_ops, &tn_join_ops,
    &tn_logic_ops,      &tn_mask_ops,       &tn_math_ops,     &tn_ngram_ops,
    &tn_optional_ops,   &tn_order_ops,      &tn_pad_ops,      &tn_random_ops,
    &tn_reduce_ops,     &tn_scatter_ops,    &tn_sequence_ops, &tn_shape_ops,
    &tn_slice_ops,      &tn_text_ops,       &tn_unique_ops,   NULL,
};

/* The families of this folder. */
#include "ops/table.h"

extern const tn_op_family tn_activation_ops;
extern const tn_op_family tn_arithmetic_ops;
extern const tn_op_family tn_arrange_ops;
extern const tn_op_family tn_cast_ops;
extern const tn_op_family tn_gather_ops;
extern const tn_op_family tn_generate_ops;
extern const tn_op_family tn_join_ops;
extern const tn_op_family tn_logic_ops;
extern const tn_op_family tn_math_ops;
extern const tn_op_family tn_pad_ops;
extern const tn_op_family tn_reduce_ops;
extern const tn_op_family tn_scatter_ops;
extern const tn_op_family tn_shape_ops;
extern const tn_op_family tn_slice_ops;

const tn_op_family *const tn_tensor_families[] = {
    &tn_activation_ops, &tn_arithmetic_ops, &tn_arrange_ops, &tn_cast_ops,  &tn_gather_ops,
    &tn_generate_ops,   &tn_join_ops,       &tn_logic_ops,   &tn_math_ops,  &tn_pad_ops,
    &tn_reduce_ops,     &tn_scatter_ops,    &tn_shape_ops,   &tn_slice_ops, NULL,
};

/* The families of network operators. */
#include "ops/table.h"

extern const tn_op_family tn_conv_ops;
extern const tn_op_family tn_matmul_ops;
extern const tn_op_family tn_normalization_ops;
extern const tn_op_family tn_pool_ops;
extern const tn_op_family tn_recurrent_ops;
extern const tn_op_family tn_softmax_ops;

const tn_op_family *const tn_network_families[] = {
    &tn_conv_ops,    &tn_matmul_ops, &tn_normalization_ops, &tn_pool_ops, &tn_recurrent_ops,
    &tn_softmax_ops, NULL,
};

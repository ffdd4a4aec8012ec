/* The operators that own subgraphs. */
#include "ops/table.h"

extern const tn_op_family tn_if_ops, tn_loop_ops, tn_scan_ops, tn_sequence_map_ops;

const tn_op_family *const tn_control_families[] = {
    &tn_if_ops, &tn_loop_ops, &tn_scan_ops, &tn_sequence_map_ops, NULL,
};
